"""A smooth, costly function at thousands of points, from its values at a few hundred."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from estimand.core.numerics.arrays import Array

_FIRST_NODES = 12
_TOLERANCE = 5e-4
_LEFT_OUT = 0.01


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


@cache
def chebyshev_nodes(count: int) -> tuple[Array, Array]:
    """Chebyshev's nodes, and the map from values at them to the coefficients of a series."""
    nodes = chebpts1(count)
    return nodes, np.linalg.inv(chebvander(nodes, count - 1))
