"""Starts for a regression whose far rows cost so little that each subset of rows can make a mode.

An elemental fit passes exactly through as many rows as it has coefficients. Of many such fits, some
are through rows of the best mode alone (Rousseeuw and Leroy, 1987).
"""

import numpy as np

from estimand.core.design.matrix import Design
from estimand.core.numerics.arrays import Array, Index

# With a third of the rows astray and five coefficients, about a dozen of these hold none of them.
_SUBSETS = 100
# The likeliest of them that are climbed.
_CLIMBED = 16
# So many rows rank the fits well enough, at about a millisecond for all of them.
SCORED_ROWS = 256
# With more coefficients than this, the climbs would cost far more than the fit.
MOST_COEFFICIENTS = 30


def elemental_steps(design: Design, residuals: Array, weights: Array) -> Array:
    """Changes (subsets, problems, coefficients) that each take a few rows' `residuals` to 0.

    The first is no change at all.
    """
    count, length = residuals.shape
    columns, each = design.dense().reshape(count, design.width, length), np.arange(count)[:, None]
    # A problem's subsets depend only on how many rows it has before its padding.
    sizes, alike = np.unique(length - (weights[:, ::-1] > 0).argmax(axis=1), return_inverse=True)
    drawn = [np.random.default_rng(0).integers(n, size=(_SUBSETS, design.width)) for n in sizes]
    rows = np.stack(drawn, axis=1)[:, alike]
    steps = steps_through(columns.mT[each, rows], residuals[each, rows])
    return np.concatenate([np.zeros((1, count, design.width)), steps])


def steps_through(chosen: Array, residuals: Array) -> Array:
    """The least changes that take `residuals` (…, rows) to 0, in the design's `chosen` rows."""
    # The trace of ridge leaves a coefficient alone where no chosen row bears on it.
    gram = chosen.mT @ chosen + 1e-9 * np.eye(chosen.shape[-1])
    return np.linalg.solve(gram, chosen.mT @ residuals[..., None])[..., 0]


def likeliest(heights: Array, rows: int) -> Index:
    """The subsets to climb from, given `heights` (subsets, problems): (climbs, problems).

    With many rows a climb is dear and modes are few, so a fit must beat no change at all.
    """
    better = heights > (heights[0] if rows > SCORED_ROWS else -np.inf)
    order = np.argsort(np.where(better, -heights, np.inf), axis=0)
    order = order[: min(better.sum(axis=0).max(), _CLIMBED)]
    return np.where(np.take_along_axis(better, order, axis=0), order, order[:1])
