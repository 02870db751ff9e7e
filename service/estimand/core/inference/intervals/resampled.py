"""Bootstrap intervals, from the refits of a single problem."""

import numpy as np

from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.maximum.bootstrap import percentile_ends
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.layout import EDGE


def bootstrap_ends(line: Linearised, cases: Index, tail: Array) -> Array:
    """NaN where the refits do not vary, or where an end is only the stand-in for an edge."""
    fit = line.fit
    values = line.quantity.coordinates(fit.refits)
    ends = percentile_ends(values, line.centre, 1 - 2 * tail.item())[cases]
    usable = ends[:, 0] < ends[:, 1]
    usable &= (np.abs(ends) < 0.8 * EDGE).all(axis=1) | ~fit.far_out(fit.refits).any()
    return np.where(usable[:, None], ends, np.nan)
