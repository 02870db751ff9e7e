"""An average over many rows at many points, without visiting every row at every point.

Many rows make the draws lie close together, where the average is nearly quadratic. So it is its
Taylor polynomial over all rows, plus the remainder of that polynomial over a few. The result is
checked against all rows, at the points where it is likeliest to fail.
"""

from collections.abc import Callable
from typing import Protocol, Self

import numpy as np

from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, Index, spread_rows

# The Hessian and the checks cost about 60 points' worth, and fewer cells take a few milliseconds.
_FEW_POINTS, _FEW_CELLS = 200, 500_000
# Of each kind: lowest, highest, furthest out, and ordinary.
_CHECKS = 5
# As a share of the draws' spread, or of a far draw's own distance: a quarter of the Monte Carlo
# error of a mean at the default `min_ess`.
_TOLERANCE = 0.005
_FIRST_ROWS, _GROWTH = 32, 4


class RowAverage(Protocol):
    def __len__(self) -> int: ...

    def take(self, rows: Index) -> Self: ...

    def expand(self, points: Array, order: int = 0) -> Expansion: ...


def at_many_points(average: RowAverage, points: Array) -> Array:
    if len(points) < _FEW_POINTS or len(points) * len(average) < _FEW_CELLS:
        return average.expand(points).value
    centre = np.median(points, axis=0)
    quadratic = _taylor(average, centre)(points)
    checked, middle = _hardest(points - centre, quadratic), np.median(quadratic)
    exact = average.expand(points[checked]).value
    spread = np.maximum(np.median(np.abs(quadratic - middle)), np.abs(exact - middle))
    count = _FIRST_ROWS
    while count * _GROWTH <= len(average):
        few = average.take(spread_rows(len(average), count))
        polynomial = _taylor(few, centre)
        remainder = few.expand(points[checked]).value - polynomial(points[checked])
        if (np.abs(quadratic[checked] + remainder - exact) <= _TOLERANCE * spread).all():
            return quadratic + few.expand(points).value - polynomial(points)
        count *= _GROWTH
    return average.expand(points).value


def _taylor(average: RowAverage, centre: Array) -> Callable[[Array], Array]:
    top = average.expand(centre[None], 2)

    def polynomial(points: Array) -> Array:
        steps = points - centre
        return top.value + np.vecdot(top.gradient + steps @ top.hessian[0] / 2, steps)

    return polynomial


def _hardest(steps: Array, values: Array) -> Index:
    scale = np.median(np.abs(steps), axis=0)
    furthest = np.argsort(np.abs(steps / np.where(scale > 0, scale, 1.0)).max(axis=1))[-_CHECKS:]
    by_value = np.argsort(values)
    ordinary = by_value[spread_rows(len(values), _CHECKS)]
    return np.unique([*by_value[:_CHECKS], *by_value[-_CHECKS:], *furthest, *ordinary])
