"""An average over many rows at many points, without visiting every row at every point.

Many rows make the draws lie close together, where the average is nearly quadratic. So it is its
Taylor polynomial over all rows, plus the remainder of that polynomial over a few. That is checked
against all rows, and the draws that lie too far out for it get more rows.
"""

from collections.abc import Callable
from typing import Protocol, Self

import numpy as np

from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, Index, spread_rows

# The Hessian and the checks cost about 60 points' worth, and the remainder some hundreds of rows.
_FEW_POINTS, _FEW_ROWS = 200, 1_500
# Spaced geometrically from the hardest point, so that most lie where failure is likeliest.
_CHECKS = 28
# As a share of the draws' spread, or of a far draw's own distance: a quarter of the Monte Carlo
# error of a mean at the default `min_ess`.
_TOLERANCE = 0.005
# Rows in the first sample, and the factor by which each next one is larger: all cost little more
# than the last.
_FIRST_ROWS, _GROWTH = 32, 4


class RowAverage(Protocol):
    def __len__(self) -> int: ...

    def take(self, rows: Index) -> Self: ...

    def expand(self, points: Array, order: int = 0) -> Expansion: ...


def at_many_points(average: RowAverage, points: Array) -> Array:
    if len(points) < _FEW_POINTS or len(average) < _FEW_ROWS:
        return average.expand(points).value
    centre = np.median(points, axis=0)
    quadratic = _taylor(average, centre)(points)
    order = _hardest_first(points - centre, _remainder(average, _FIRST_ROWS, centre)(points))
    ranks = np.unique(np.geomspace(1, len(points), _CHECKS).round().astype(np.intp)) - 1
    checked, middle = order[ranks], np.median(quadratic)
    exact = average.expand(points[checked]).value
    spread = np.maximum(np.median(np.abs(quadratic - middle)), np.abs(exact - middle))

    found, pending, count = quadratic.copy(), len(points), _FIRST_ROWS
    while pending and count * _GROWTH <= len(average):
        remainder = _remainder(average, count, centre)
        errors = np.abs(quadratic[checked] + remainder(points[checked]) - exact)
        # One check can pass by luck, so a failure also holds back what the next would settle.
        failed = np.flatnonzero(~(errors <= _TOLERANCE * spread))
        held_back = ranks[failed.max(initial=-2) + 2 :].min(initial=pending)
        if (settled := order[held_back:pending]).size:
            found[settled] += remainder(points[settled])
        pending, count = pending - len(settled), count * _GROWTH
    if pending:
        found[order[:pending]] = average.expand(points[order[:pending]]).value
    return found


def _remainder(average: RowAverage, count: int, centre: Array) -> Callable[[Array], Array]:
    """What its Taylor polynomial leaves of the average over `count` of the rows."""
    few = average.take(spread_rows(len(average), count))
    polynomial = _taylor(few, centre)
    return lambda points: few.expand(points).value - polynomial(points)


def _taylor(average: RowAverage, centre: Array) -> Callable[[Array], Array]:
    top = average.expand(centre[None], 2)

    def polynomial(points: Array) -> Array:
        steps = points - centre
        return top.value + np.vecdot(top.gradient + steps @ top.hessian[0] / 2, steps)

    return polynomial


def _hardest_first(steps: Array, remainders: Array) -> Index:
    """By a rough remainder or, for rare rows that it lacks, by distance: whichever ranks higher."""
    scale = np.median(np.abs(steps), axis=0)
    distances = np.abs(steps / np.where(scale > 0, scale, 1.0)).max(axis=1)
    ranks = np.argsort(np.argsort([np.abs(remainders), distances]))
    return np.argsort(-ranks.max(axis=0))
