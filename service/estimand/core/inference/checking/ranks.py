"""Where each row falls in its own fitted distribution: its probability integral transform.

A row known to lie in (low, high] has its rank spread evenly from F(low) to F(high). That serves
exact, discrete, censored and binned rows alike (Czado, Gneiting and Held, 2009): under a true
model, any range of ranks is expected to hold a share of the rows equal to its length.
"""

from dataclasses import dataclass

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.families.composed.truncation import Truncated
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask, spread_rows

# A row whose ranks span less than this counts as a point: dividing by the span would cost digits.
_NARROW = 1e-9
# A probability costs about a tenth of a tail, so a table of this many a row is still the cheaper.
_TABLE_PER_ROW = 8


@dataclass(frozen=True, slots=True)
class RowRanks:
    """Arrays (problems, rows)."""

    fitted: Truncated
    weights: Array
    low: Array
    high: Array
    start: Array
    """F(low)."""
    end: Array
    """F(high)."""

    def weight_below(self, levels: Array, bins: Index, count: int) -> Array:
        """The weight ranked under each of some rising `levels`, in each of `count` bins of rows."""
        width = len(levels) + 1
        offsets = width * bins

        def cells_of(ranks: Array) -> Index:
            return (offsets + levels.searchsorted(ranks)).ravel()

        def totals(cells: Index, values: Array) -> Array:
            return np.bincount(cells, values.ravel(), count * width).astype(float, copy=False)

        def running(*steps: Array) -> Array:
            return np.array(steps).reshape(-1, count, width).cumsum(axis=2)[..., :-1]

        last = cells_of(self.end)
        ended = totals(last, self.weights)
        if self.start is self.end:
            return running(ended)[0]
        # Between its two ends, a row adds slope × (level − start).
        first, span = cells_of(self.start), self.end - self.start
        slope = self.weights / np.where(span > _NARROW, span, np.inf)
        steps = (totals(first, own) - totals(last, own) for own in (slope, slope * self.start))
        whole, slopes, intercepts = running(ended, *steps)
        return whole + levels * slopes - intercepts

    def share_one_distribution(self) -> Mask:
        parts = (*self.fitted.whole.arguments, *(self.fitted.window or ()))
        alike = np.ones(len(self.weights), dtype=bool)
        for part in parts:
            alike &= (part == part[:, :1]).all(axis=1)
        return alike


def rank_rows(model: Model, points: Array, most: int, rounded: bool = False) -> RowRanks:
    """Of `most` observations at most. If `rounded`, a value stands for all that round to it."""
    rows, places, weights = model.rows, None, model.rows.weights
    if len(rows) > most:
        places, weights = _spread_sample(rows.weights, most)
        rows = rows.pick(places)
    fitted, is_count = model.row_distributions(points, places), model.family.support.integer
    low = high = rows.x
    if is_count:
        low = high - 1
    elif rounded:
        reach = _rounding_step(rows) / 2
        low, high = low - reach, high + reach
    if model.family.support.atom and not is_count:
        # A zero spans the ranks of the whole atom, and no other row rounds into it.
        is_zero = rows.x == 0
        low, high = np.where(is_zero, -1.0, np.maximum(low, 0)), np.where(is_zero, 0.0, high)
    if rows.censored is not None and rows.low is not None and rows.high is not None:
        low, high = np.where(rows.censored, rows.low, low), np.where(rows.censored, rows.high, high)

    if low is high:
        start = end = np.exp(fitted.log_cdf(high))
    elif is_count and _is_worth_a_table(fitted, high):
        start, end = _tabulated(fitted, np.array([low, high]))
    else:
        start, end = np.exp(fitted.log_cdf(np.array([low, high])))
    return RowRanks(fitted, weights, low, high, start, end)


def _spread_sample(weights: Array, count: int) -> tuple[Index, Array]:
    """The rows of `count` evenly spread observations in each problem, and the weight of each."""
    totals = weights.sum(axis=1, keepdims=True)
    each = np.minimum(totals / count, 1).repeat(count, axis=1)
    if weights.min() == weights.max():
        return spread_rows(weights.shape[1], count)[None], each
    shares = spread_rows(count**2, count) / count**2
    pairs = zip(weights.cumsum(axis=1), totals * shares, strict=True)
    return np.array([reached.searchsorted(goals, "right") for reached, goals in pairs]), each


def _rounding_step(rows: Rows) -> Array:
    """The least gap between two exact values of each problem, or 0 if there is none."""
    exact = rows.x if rows.censored is None else np.where(rows.censored, np.nan, rows.x)
    gaps = np.diff(np.sort(exact, axis=1), axis=1)
    least = gaps.min(axis=1, where=gaps > 0, initial=np.inf, keepdims=True)
    return np.where(least < np.inf, least, 0.0)


def _is_worth_a_table(fitted: Truncated, counts: Array) -> bool:
    is_shared = fitted.window is None and all(a.shape[1] == 1 for a in fitted.whole.arguments)
    return is_shared and counts.max() < _TABLE_PER_ROW * counts.shape[1]


def _tabulated(fitted: Truncated, counts: Array) -> Array:
    """F at `counts` (…, problems, rows), from the sums of each problem's probabilities."""
    table = np.exp(fitted.log_density(np.arange(-1.0, counts.max() + 1))).cumsum(axis=1)
    return table[np.arange(len(table))[:, None], np.maximum(counts + 1, 0).astype(np.intp)]
