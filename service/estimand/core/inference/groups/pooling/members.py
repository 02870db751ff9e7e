"""The groups of a sampled population: their summaries, and their draws."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.diagnostics.summaries import summarise
from estimand.core.engines.draws import Posterior
from estimand.core.engines.quantity import Quantity
from estimand.core.inference.groups.pooling.grid import Integrals
from estimand.core.inference.groups.pooling.population import Population
from estimand.core.inference.posterior.marginals import marginals
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.results.curves import ParameterCurve
from estimand.core.results.posterior import Marginal

_DRAWS_AT_ONCE = 2**17  # enough to spread the fixed cost of a summary over dozens of groups


class Members:
    """`model` is that of the rows. Lists have an entry for each kind of group."""

    def __init__(
        self, model: Model, population: Population, found: Posterior, rng: np.random.Generator
    ) -> None:
        self._model, self._pool, self._rng = model, population.pool, rng
        self._population = population.draws_of(found)
        reported = list(model.parameters.names)
        self.own = [model.parameters.take(np.array([reported.index(n)])) for n in self._pool.names]
        """The parameters that each group has for itself."""
        sds = dict(zip(population.parameters.names, found.summary.sd, strict=True))
        self.have_moments = self._pool.has_rows & np.isfinite(sds.get("sigma", 0.0))
        """Rows hold a group's parameter in, however wide the population may be."""
        self.marginals: list[dict[str, Marginal]] = [{} for _ in self._pool.repeats]
        self.curves: list[dict[str, ParameterCurve]] = [{} for _ in self._pool.repeats]
        self._quantile_tables: dict[int, tuple[Array, Array]] = {}
        self._summarise()

    def _summarise(self) -> None:
        """By integration where the moments exist; from draws, which show the tails, elsewhere."""
        held, loose = np.flatnonzero(self.have_moments), np.flatnonzero(~self.have_moments)
        if held.size:
            for found in self._pool.posteriors(held, self._population, self._model.problem):
                self._keep(found)
        for name, quantity in zip(self._pool.names, self.own, strict=True):
            for kind, marginal in zip(loose, self.drawn_marginals(quantity, loose), strict=True):
                self.marginals[kind][name] = marginal

    def _keep(self, found: Integrals) -> None:
        problem, grid, kinds = self._model.problem, found.grid, found.kinds.tolist()
        for kind, marginal in zip(kinds, marginals(found.summary), strict=True):
            self.marginals[kind][found.name] = marginal
        if problem.curves:
            for kind, x, y in zip(kinds, *(part.tolist() for part in grid.curves()), strict=True):
                self.curves[kind][found.name] = ParameterCurve(x=x, posterior=y)
        if problem.predict and found.name == self._pool.names[0]:
            tables = zip(grid.scores, grid.edges + grid.centre, strict=True)
            self._quantile_tables.update(zip(kinds, tables, strict=True))

    def drawn_marginals(self, quantity: Quantity, kinds: Index) -> list[Marginal]:
        problem, draws, found = self._model.problem, self._population.draws, []
        low, high = quantity.links[0].range
        for block in blocks(len(kinds), len(draws.weights), _DRAWS_AT_ONCE):
            (values,) = self.values([quantity], kinds[block])
            bounded = np.full(len(values), high - low < np.inf)
            summary = summarise(values.T, draws, problem.level, problem.quantiles, bounded)
            found += marginals(summary)
        return found

    def values(
        self, quantities: Sequence[Quantity], kinds: Index, chosen: Index | slice = slice(None)
    ) -> list[Array]:
        """Each quantity at one fresh draw for each of the population's `chosen`: (kinds, N)."""
        points = self._points(kinds, chosen)
        flat = points.reshape(-1, points.shape[2])
        return [quantity.values(flat)[:, 0].reshape(len(kinds), -1) for quantity in quantities]

    def stratified_points(self, kind: int) -> Array:
        """Draws (N, k) whose pooled parameter is moved to the integrated quantile of its rank.

        That keeps its dependence on the others, and takes away the noise of drawing it.
        """
        (points,) = self._points(np.array([kind]))
        if kind in self._quantile_tables:
            ranking = RankedDraws.of(points[None, :, 0], self._population.draws.weights)
            scores = special.ndtri(ranking.mid_ranks()[0].clip(0, 1))
            points[ranking.order[0], 0] = np.interp(scores, *self._quantile_tables[kind])
        return points

    def _points(self, kinds: Index, chosen: Index | slice = slice(None)) -> Array:
        """(kinds, N, k)."""
        values = [value[chosen] for value in self._population.values]
        coordinates = self._pool.draw(values, kinds, self._rng)
        return np.stack([coordinates[place] for place in self._model.layout.free], axis=2)
