"""Bias-corrected percentile intervals, from the bootstrap refits of a single problem."""

import numpy as np
from scipy import special

from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.numerics.arrays import Array, Index
from estimand.core.parameters.layout import EDGE

# In standard errors. Counts and rounded rows give many refits the estimate's own value, but only to
# the precision of their climbs, which must not decide on which side they fall.
_TIED = 0.01


def bootstrap_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """The refits' quantiles at Φ(2z₀ ∓ z).

    NaN where they do not vary, or where an end is only the stand-in for an edge.
    """
    fit, (values, bias) = linearised.fit, _refitted(linearised, cases)
    shares = special.ndtr(2 * bias + np.outer([1, -1], special.ndtri(tail)))
    ranks = np.clip(np.round(shares * (len(values) + 1)).astype(np.intp) - 1, 0, len(values) - 1)
    ends = np.take_along_axis(np.sort(values, axis=0), ranks, axis=0).T
    usable = ends[:, 0] < ends[:, 1]
    usable &= (np.abs(ends) < 0.8 * EDGE).all(axis=1) | ~fit.far_out(fit.refits).any()
    return np.where(usable[:, None], ends, np.nan)


def bootstrap_p_values(linearised: Linearised, cases: Index, nulls: Array) -> Array:
    """By the z at which an end's rank passes the null's, which is at least half a rank."""
    values, bias = _refitted(linearised, cases)
    counts = np.stack([(values <= nulls).sum(axis=0), (values < nulls).sum(axis=0)])
    low, high = special.ndtri((counts + 0.5) / (len(values) + 1)) - 2 * bias
    return np.minimum(2 * special.ndtr(np.minimum(low, -high)), 1)


def _refitted(linearised: Linearised, cases: Index) -> tuple[Array, Array]:
    """The values (refits, cases), and z₀: the normal score of the share below the estimate.

    Those that equal it count as half.
    """
    values = linearised.quantity.coordinates(linearised.fit.refits)[:, cases]
    centre = linearised.centre[cases]
    tied = _TIED * np.nan_to_num(linearised.error[cases], posinf=0)
    below = ((values < centre - tied).sum(axis=0) + (values <= centre + tied).sum(axis=0) + 1) / 2
    return values, special.ndtri(below / (len(values) + 1))
