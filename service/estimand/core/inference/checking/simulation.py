"""Each row's fitted distribution, given its truncation; and new tables drawn from those."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from estimand.core.errors import InvalidRequest
from estimand.core.families.base.distribution import Distribution
from estimand.core.model.model import Model
from estimand.core.model.terms import log_mass
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.special import log1mexp

# Past this, 1 − F(floor) has too few digits for inversion to draw above the floor.
_LEAST_INVERTIBLE = 1e-10
# By this many rows A² and √n D have their limiting laws, to well within a bootstrap's own error.
_LIMITING_ROWS = 10_000
# Weights can stand for any number of counts. A table of this many takes about 100 MB to refit.
_MOST_COUNTS = 500_000


@dataclass(frozen=True, slots=True)
class FittedRows:
    """Methods broadcast over (points, rows)."""

    whole: Distribution
    window: tuple[Array, Array] | None
    """Only values in (floor, ceiling] can be seen."""

    def log_cdf(self, x: Array) -> Array:
        if self.window is None:
            return self.whole.log_tail(x, upper=False)
        return self._log_share(self.window[0], np.clip(x, *self.window))

    def log_odds(self, x: Array) -> Array:
        """logit F(x), with the digits of both tails."""
        below = self.log_cdf(x)
        if self.window is not None:
            return below - self._log_share(x, self.window[1])
        return below - (log1mexp(below) if below.max() < -1e-250 else self.whole.log_tail(x, True))

    def quantile(self, q: Array) -> Array:
        if self.window is None:
            return self.whole.quantile(q)
        low, high = (self.whole.cdf(end) for end in self.window)
        x = self.whole.quantile(
            np.where(low < 1 - _LEAST_INVERTIBLE, low + q * (high - low), np.nan)
        )
        return np.clip(x, self.window[0] + self.whole.family.support.integer, self.window[1])

    def _log_share(self, low: Array, high: Array) -> Array:
        assert self.window is not None
        family, arguments = self.whole.family, self.whole.arguments
        link = family.transform
        low, high, floor, ceiling = (
            link.to_coordinate(np.clip(end, *link.range)) for end in (low, high, *self.window)
        )
        part = np.fmax(log_mass(family, low, high, arguments), -np.inf)
        return np.minimum(part - log_mass(family, floor, ceiling, arguments), 0)


def fitted_rows(model: Model, points: Array, places: Index | None) -> FittedRows:
    """The rows at `places` (None for all) of a table with no censoring, under each point."""
    rows, exact = model.rows, model.likelihood.terms[0]
    kept = slice(None) if places is None else places
    arguments = replace(model.likelihood, terms=[exact.take(kept)]).row_arguments(points)
    window = None
    if rows.floor is not None and rows.ceiling is not None:
        window = rows.floor[:, kept], rows.ceiling[:, kept]
    return FittedRows(Distribution(model.family, arguments), window)


@dataclass(frozen=True, slots=True)
class RowByRow:
    """A row of weight w becomes about w rows, each with a value of its own."""

    places: Index
    weights: Array
    fitted: FittedRows
    share: float
    """The size of these tables over that of the data: below 1 where a smaller one serves."""

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Values and weights of `count` tables."""
        size, fitted = (count, len(self.places)), self.fitted
        x = fitted.quantile(rng.random(size)) if fitted.window else fitted.whole.draw(rng, size)
        return x, np.tile(self.weights, (count, 1))


@dataclass(frozen=True, slots=True)
class Tallied:
    """Every count that could come up has a row, and it is the weights that are drawn."""

    places: Index
    values: Array
    chances: Array
    """(kinds of row, values)."""
    draws: Index
    shares: Array
    """The weight of one draw, for each kind of row."""
    share: ClassVar[float] = 1.0

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        tallies = rng.multinomial(self.draws, self.chances, (count, len(self.draws)))
        return np.tile(self.values, (count, 1)), (tallies * self.shares[:, None]).reshape(count, -1)


def plan_simulation(
    model: Model, point: Array, places: Index, totals: Array, count: int
) -> RowByRow | Tallied:
    """The cheaper way to draw `count` tables with weight `totals` like the rows at `places`."""
    draws = np.maximum(np.round(totals), 1)
    wanted, given = draws.sum(), len(model.rows)
    if not model.family.support.integer and wanted > (enough := max(_LIMITING_ROWS, 2 * given)):
        draws = np.maximum(np.round(draws * (enough / wanted)), 1)
    rows, shares, fitted = draws.sum(), totals / draws, fitted_rows(model, point, places)
    low, span = np.zeros(1), np.inf
    if model.family.support.integer and rows > 8 * len(places) and rows < 2**62:
        rare = max(1e-4 / rows, 1e-15)
        low, high = fitted.quantile(np.array([[rare], [1 - rare]]))
        span = (high - low).max() + 1
    tallied = span * len(places) < rows
    length = span * len(places) if tallied else rows
    if length > max(_MOST_COUNTS, 10 * given):
        raise InvalidRequest(
            ("bootstrap",),
            f"would simulate tables of {length:.3g} different counts for {model.family.name},"
            " since the weights are so large; leave it out, and judge the fit by chi_square",
        )
    cells = count * length * max(model.layout.size, 1)
    what = f"refits × rows × parameters for {model.family.name}"
    model.problem.limits.check("max_bootstrap_cells", float(cells), what)
    if not tallied:
        kinds = np.arange(len(places)).repeat(draws.astype(np.intp))
        fitted = fitted_rows(model, point, places[kinds])
        # Kish's effective size, since rounding leaves the rows with unequal weights.
        share = float(totals.sum() / (totals @ shares)) if rows < wanted else 1.0
        return RowByRow(places[kinds], shares[kinds], fitted, share)
    values = np.broadcast_to(low + np.arange(span)[:, None], (int(span), len(places)))
    chances = np.exp(fitted.whole.log_density(values))
    if fitted.window is not None:
        chances *= values <= fitted.window[1]
    values = np.where(chances > 0, values, low).T
    chances = (chances / chances.sum(axis=0)).T
    return Tallied(places.repeat(int(span)), values.ravel(), chances, draws.astype(np.intp), shares)
