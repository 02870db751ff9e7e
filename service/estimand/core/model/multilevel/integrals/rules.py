"""Quadrature rules for a standard normal of a few dimensions.

Gauss–Hermite rules are the best for a level whose posterior is nearly normal. One that needs many
nodes has a cliff or a long tail, and takes the trapezoid rule in t for z = a sinh(t / a). Its 61
nodes are about as accurate there as 135 of Gauss's, and far more so on truncated rows.
"""

from functools import cache

import numpy as np

from estimand.core.numerics.arrays import Array
from estimand.core.numerics.hermite import gauss_hermite
from estimand.core.numerics.special import LOG_ROOT_TWO_PI

NODE_COUNTS = {
    1: (5, 7, 9, 13, 19, 27, 41, 61, 91, 135),
    2: (5, 7, 9, 13, 19, 27),
    3: (4, 5, 7, 9, 12),
}
"""By a level's effects, the nodes to try along each. Four effects would need thousands in all."""
# The corners of a product rule that weigh less than e to this power, 3e-10, are left out.
_LEAST_LOG_WEIGHT = -22.0
_MOST_GAUSSIAN_NODES = 27
# a, and the outermost z for each node. They were the best on levels of zeros, of Cauchy rows and of
# truncated rows, with effects up to 20 times as wide as the rows.
_EVEN_WITHIN, _REACH_A_NODE = 1.5, 2 / 3


@cache
def normal_grid(count: int, dimensions: int) -> tuple[Array, Array]:
    """Nodes (dimensions, N) and log weights (N,), from `count` nodes along each axis."""
    nodes, log_weights = _rule(count)
    places = np.indices((count,) * dimensions).reshape(dimensions, -1)
    log_weights = log_weights[places].sum(axis=0)
    kept = log_weights > (_LEAST_LOG_WEIGHT if dimensions > 1 else -np.inf)
    return nodes[places[:, kept]], log_weights[kept]


def _rule(count: int) -> tuple[Array, Array]:
    if count <= _MOST_GAUSSIAN_NODES:
        nodes, weights = gauss_hermite(count)
        return nodes, np.log(weights)
    end = np.arcsinh(_REACH_A_NODE * count / _EVEN_WITHIN)
    t, step = np.linspace(-end, end, count, retstep=True)
    nodes = _EVEN_WITHIN * np.sinh(t)
    return nodes, np.log(_EVEN_WITHIN * np.cosh(t) * step) - nodes**2 / 2 - LOG_ROOT_TWO_PI
