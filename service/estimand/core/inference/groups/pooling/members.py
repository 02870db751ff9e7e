"""The groups of a sampled population: their summaries, and their draws."""

from collections.abc import Sequence

import numpy as np

from estimand.core.engines.diagnostics.summaries import summarise
from estimand.core.engines.draws import Posterior
from estimand.core.engines.quantity import Quantity
from estimand.core.inference.groups.pooling.cells import Axis
from estimand.core.inference.groups.pooling.conditionals import mixtures
from estimand.core.inference.groups.pooling.population import SPREAD, Population
from estimand.core.inference.posterior.marginals import marginals
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.links import IDENTITY
from estimand.core.results.curves import ParameterCurve
from estimand.core.results.posterior import Marginal

_DRAWS_AT_ONCE = 2**17


class Members:
    """`model` is that of the rows: its points are a group's parameter, then a free sigma."""

    def __init__(
        self, model: Model, population: Population, found: Posterior, rng: np.random.Generator
    ) -> None:
        self._model, self._pool, self._found, self._rng = model, population.pool, found, rng
        self._values = population.values(found.points)
        layout, columns = (
            population.layout,
            dict(zip(population.layout.free, found.points.T, strict=True)),
        )
        # The spread comes first: how far the mean may stray depends on it.
        self._axes = [
            Axis(columns[place], layout.parameters[place].link is not IDENTITY)
            for place in sorted(columns, key=lambda place: place != SPREAD)
        ]
        sds = dict(zip(population.parameters.names, found.summary.sd, strict=True))
        self.have_moments = self._pool.has_rows & np.isfinite(sds.get("sigma", 0.0))
        """By kind. Rows hold a group's parameter in, however wide the population may be."""

    def posteriors(self) -> tuple[list[Marginal], dict[int, ParameterCurve]]:
        """For each kind of group, the parameter's summaries and, if asked for, its density."""
        problem, draws = self._model.problem, self._found.draws
        found: dict[int, Marginal] = {}
        curves: dict[int, ParameterCurve] = {}
        held, loose = np.flatnonzero(self.have_moments), np.flatnonzero(~self.have_moments)
        if held.size:
            for mixed in mixtures(self._pool, held, self._values, self._axes, draws, problem):
                kinds = mixed.kinds.tolist()
                found.update(zip(kinds, marginals(mixed.summary), strict=True))
                if problem.curves:
                    rows = zip(kinds, *(part.tolist() for part in mixed.grid.curves()), strict=True)
                    curves |= {kind: ParameterCurve(x=x, posterior=y) for kind, x, y in rows}
        if loose.size:
            own = self._model.parameters.take(np.array([0]))
            found.update(zip(loose.tolist(), self.drawn_marginals(own, loose), strict=True))
        return [found[kind] for kind in range(len(found))], curves

    def drawn_marginals(self, quantity: Quantity, kinds: Index) -> list[Marginal]:
        problem, draws, found = self._model.problem, self._found.draws, []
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
        points = self.points(kinds, chosen)
        flat = points.reshape(-1, points.shape[2])
        return [quantity.values(flat)[:, 0].reshape(len(kinds), -1) for quantity in quantities]

    def points(self, kinds: Index, chosen: Index | slice = slice(None)) -> Array:
        """(kinds, N, k)."""
        pool, values = self._pool, [value[chosen] for value in self._values]
        moments = pool.moments(values, kinds)
        points = np.empty((*moments.mean.shape, self._model.layout.size))
        points[..., 0] = pool.conditional.draw(self._rng, points.shape[:2], *pool.matched(moments))
        if points.shape[2] > 1:
            points[..., 1] = np.log(values[2])
        return points
