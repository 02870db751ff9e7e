"""A smooth, costly function at thousands of points, from its values at a few hundred."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from estimand.core.numerics.arrays import Array
from estimand.core.numerics.polynomials import monomials

_FIRST_NODES = 12  # along each axis; enough for a log density that is nearly quadratic
# An axis gets more nodes while its last two Chebyshev coefficients add up to more than this.
_TOLERANCE = 5e-4
_LEFT_OUT = 0.01  # on each side of a box, so that a few far points do not stretch it

# The cheaper degree is tried first; points that the fit does not see must confirm it.
_DEGREES, _HELD_OUT = (4, 6), 24
_WORST_RESIDUAL = 0.02  # at the edge of the box; where the mass is, errors are ten times less


def interpolated(function: Callable[[Array], Array], points: Array) -> Array:
    """`function`, which maps points (2, N) to values (N,), to within a few parts in 10,000.

    A Chebyshev series stands in for it over the box that holds most of the points, once its last
    terms are negligible. The function itself is used outside the box, and wherever no series that
    is cheaper than it gets there.
    """
    count = points.shape[1]
    outer = int(_LEFT_OUT * count)
    low, high = np.sort(points, axis=1)[:, [outer, -outer - 1]].T[:, :, None]
    centre, reach = (high + low) / 2, (high - low) / 2
    sizes, spent = np.full(2, _FIRST_NODES), 0
    while (spent := spent + sizes.prod()) < count and reach.all():
        (first, to_first), (second, to_second) = map(chebyshev_nodes, sizes.tolist())
        grid = np.array([first.repeat(len(second)), np.tile(second, len(first))])
        heights = function(centre + reach * grid).reshape(sizes)
        if not np.isfinite(heights).all():
            break
        top = heights.max()
        series = to_first @ (heights - top) @ to_second.T
        rough = (
            np.array([np.abs(last).sum() for last in (series[-2:], series[:, -2:])]) > _TOLERANCE
        )
        if not rough.any():
            scaled = (points - centre) / reach
            outside = np.flatnonzero(~(np.abs(scaled) <= 1).all(axis=0))
            rows, columns = (chebvander(x, n - 1).T for x, n in zip(scaled, sizes, strict=True))
            values = top + ((series @ columns) * rows).sum(axis=0)
            values[outside] = function(points[:, outside])
            return values
        sizes = np.where(rough, sizes * 2, sizes)
    return function(points)


def regressed(function: Callable[[Array], Array], points: Array, smooth_in: Array) -> Array:
    """`function` at points (k, N), by a polynomial in their other coordinates `smooth_in` (k, N).

    In three dimensions or more a grid costs too much, so it is fitted at some of the points and
    checked at others. The function itself is used outside their box, and where no degree passes.
    """
    low, high = np.quantile(smooth_in, [2 * _LEFT_OUT, 1 - 2 * _LEFT_OUT], axis=1)[:, :, None]
    scaled = (2 * smooth_in - high - low) / (high - low)
    is_inside = (np.abs(scaled) <= 1).all(axis=0)
    inside = np.flatnonzero(is_inside)
    inside = inside[np.argsort(-(scaled[:, inside] ** 2).sum(axis=0))]
    for degree in _DEGREES:
        count = 2 * math.comb(len(points) + degree, degree) + _HELD_OUT
        if 2 * count > len(inside):
            break
        # Outer points are taken more densely, since a polynomial strays there first.
        order = np.arange(count)
        chosen = order + ((order / count) ** 3 * (len(inside) - count)).astype(np.intp)
        terms, heights = monomials(scaled[:, inside], degree).T, function(points[:, inside[chosen]])
        fitted, top = order % (count // _HELD_OUT) != 1, heights.max()
        if not np.isfinite(heights).all():
            break
        series = terms @ np.linalg.lstsq(terms[chosen[fitted]], heights[fitted] - top)[0] + top
        if np.abs(series[chosen] - heights).max() < _WORST_RESIDUAL:
            values = np.empty(len(is_inside))
            values[inside], values[~is_inside] = series, function(points[:, ~is_inside])
            return values
    return function(points)


@cache
def chebyshev_nodes(count: int) -> tuple[Array, Array]:
    """Chebyshev's nodes, and the map from values at them to the coefficients of a series."""
    nodes = chebpts1(count)
    return nodes, np.linalg.inv(chebvander(nodes, count - 1))
