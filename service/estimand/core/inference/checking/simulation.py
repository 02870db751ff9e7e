"""New tables drawn from a fit."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from estimand.core.errors import InvalidRequest
from estimand.core.families.composed.truncation import Truncated
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index

# By this many rows A² and √n D have their limiting laws, to well within a bootstrap's own error.
_LIMITING_ROWS = 10_000
# Weights can stand for any number of counts. A table of this many takes about 100 MB to refit.
_MOST_COUNTS = 500_000
# A tally lists at least this many counts for each kind of row, so pays only with more rows of each.
_WORTH_TALLYING = 8
# NumPy draws multinomials of a 64-bit size.
_MOST_DRAWS = 2**62
# A tally leaves out counts that come up once in this share of tables, or that 1 − q cannot reach.
_UNLISTED, _LEAST_TAIL = 1e-4, 1e-15


@dataclass(frozen=True, slots=True)
class RowByRow:
    """A row of weight w becomes about w rows, each with a value of its own."""

    places: Index
    weights: Array
    fitted: Truncated
    share: float
    """The size of these tables over that of the data: below 1 where a smaller one serves."""

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Values and weights of `count` tables."""
        x = self.fitted.draw(rng, (count, len(self.places)))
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
    rows, shares, fitted = draws.sum(), totals / draws, model.row_distributions(point, places[None])
    low, span = np.zeros(1), np.inf
    if model.family.support.integer and _WORTH_TALLYING * len(places) < rows < _MOST_DRAWS:
        rare = max(_UNLISTED / rows, _LEAST_TAIL)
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
        fitted = model.row_distributions(point, places[kinds][None])
        # Kish's effective size, since rounding leaves the rows with unequal weights.
        share = float(totals.sum() / (totals @ shares)) if rows < wanted else 1.0
        return RowByRow(places[kinds], shares[kinds], fitted, share)
    values = np.broadcast_to(low + np.arange(span)[:, None], (int(span), len(places)))
    chances = np.exp(fitted.log_density(values))
    values = np.where(chances > 0, values, low).T
    chances = (chances / chances.sum(axis=0)).T
    return Tallied(places.repeat(int(span)), values.ravel(), chances, draws.astype(np.intp), shares)
