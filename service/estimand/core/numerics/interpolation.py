"""A smooth, costly function at thousands of points, from its values at a few hundred."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from estimand.core.numerics.arrays import GOLDEN, Array
from estimand.core.numerics.polynomials import monomials

_FIRST_NODES = 12  # along each axis; enough for a log density that is nearly quadratic
# An axis gets more nodes while its last two Chebyshev coefficients add up to more than this.
_TOLERANCE = 5e-4
_LEFT_OUT = 0.01  # on each side of a box, so that a few far points do not stretch it

# The cheaper degree is tried first; points that the fit does not see must confirm it.
_DEGREES, _HELD_OUT = (3, 4, 5, 6), 24
_OUTSIDE = 0.003  # on each side of its box. In four dimensions these cost as much as a cubic's fit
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
    low, high = np.quantile(smooth_in, [_OUTSIDE, 1 - _OUTSIDE], axis=1)[:, :, None]
    scaled = (2 * smooth_in - high - low) / (high - low)
    is_inside = (np.abs(scaled) <= 1).all(axis=0)
    inside = np.flatnonzero(is_inside)
    # Outer points come sooner, since a polynomial strays there first. Each degree adds to the last.
    ranks = np.argsort(-(scaled[:, inside] ** 2).sum(axis=0))
    turns = np.arange(1, len(inside) + 1)
    inside = inside[ranks[np.argsort((turns * GOLDEN % 1) * turns ** (2 / 3))]]
    values, known = np.empty(len(is_inside)), 0
    for degree in _DEGREES:
        count = 2 * math.comb(len(points) + degree, degree) + _HELD_OUT
        if 2 * count > len(inside):
            break
        values[inside[known:count]], known = function(points[:, inside[known:count]]), count
        heights, fitted = values[inside[:count]], np.arange(count) % (count // _HELD_OUT) != 1
        if not np.isfinite(heights).all():
            break
        terms, drops = monomials(scaled[:, inside[:count]], degree).T, heights - heights.max()
        series = np.linalg.lstsq(terms[fitted], drops[fitted])[0]
        if np.abs(terms @ series - drops).max() < _WORST_RESIDUAL:
            values[inside] = heights.max() + series @ monomials(scaled[:, inside], degree)
            known = len(inside)
            break
    left = np.concatenate([inside[known:], np.flatnonzero(~is_inside)])
    values[left] = function(points[:, left])
    return values


@cache
def chebyshev_nodes(count: int) -> tuple[Array, Array]:
    """Chebyshev's nodes, and the map from values at them to the coefficients of a series."""
    nodes = chebpts1(count)
    return nodes, np.linalg.inv(chebvander(nodes, count - 1))
