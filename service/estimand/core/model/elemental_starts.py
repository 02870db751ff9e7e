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
# With more coefficients than this, hardly any subset is free of far rows.
MOST_COEFFICIENTS = 12


def elemental_steps(design: Design, residuals: Array) -> Array:
    """Changes (subsets, coefficients) that each take the `residuals` of a few rows to 0.

    The first is no change at all.
    """
    rng, columns = np.random.default_rng(0), design.dense()
    rows = rng.integers(len(residuals), size=(_SUBSETS, design.width))
    chosen = columns.T[rows]
    # The trace of ridge leaves a coefficient alone where no chosen row bears on it.
    gram = chosen.mT @ chosen + 1e-9 * np.eye(design.width)
    steps = np.linalg.solve(gram, chosen.mT @ residuals[rows][..., None])[..., 0]
    return np.vstack([np.zeros(design.width), steps])


def likeliest(heights: Array, rows: int) -> Index:
    """With many rows a climb is dear and modes are few, so a fit must beat no change at all."""
    better = np.flatnonzero(heights > (heights[0] if rows > SCORED_ROWS else -np.inf))
    return better[np.argsort(-heights[better])[:_CLIMBED]]
