"""Gauss–Hermite rules for a standard normal of a few dimensions."""

from functools import cache

import numpy as np

from estimand.core.numerics.arrays import Array
from estimand.core.numerics.hermite import gauss_hermite

NODE_COUNTS = {
    1: (5, 7, 9, 13, 19, 27, 41, 61, 91, 135),
    2: (5, 7, 9, 13, 19, 27),
    3: (4, 5, 7, 9, 12),
}
"""By a level's effects, the nodes to try along each. Four effects would need thousands in all."""
# The corners of a product rule that weigh less than e to this power, 3e-10, are left out.
_LEAST_LOG_WEIGHT = -22.0


@cache
def normal_grid(count: int, dimensions: int) -> tuple[Array, Array]:
    """Nodes (dimensions, N) and log weights (N,), from `count` nodes along each axis."""
    nodes, weights = gauss_hermite(count)
    places = np.indices((count,) * dimensions).reshape(dimensions, -1)
    log_weights = np.log(weights)[places].sum(axis=0)
    kept = log_weights > (_LEAST_LOG_WEIGHT if dimensions > 1 else -np.inf)
    return nodes[places[:, kept]], log_weights[kept]
