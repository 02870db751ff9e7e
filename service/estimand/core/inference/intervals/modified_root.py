"""Barndorff-Nielsen's r* = r + log(q / r) / r, which is far nearer to normal than r is."""

from functools import partial

import numpy as np
from scipy import special

from estimand.core.engines.optimise.profile import LocalModel, Profiles, Recut
from estimand.core.engines.target import of
from estimand.core.inference.intervals.calibration import (
    cut_on_root,
    has_nuisance_shape,
    is_textbook,
)
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array

# The expansion is not believed past these: a cut more than 3 above z, or less than 0.6 z.
_MOST_ADDED, _MOST_TAKEN = 3.0, 0.4


def uses_modified_root(fit: Fit) -> bool:
    """Its expansion fails near an edge that the family attains."""
    layout = fit.model.layout
    attains = any(any(layout.parameters[place].attains) for place in layout.free)
    return has_nuisance_shape(fit) and not (attains or fit.model.with_prior or is_textbook(fit))


def recut_for(fit: Fit, tail: Array) -> Recut | None:
    """What moves each end to where r* leaves this tail; None where r is used as it is."""
    if not uses_modified_root(fit):
        return None
    return partial(_modified_cut, -special.ndtri(tail), cut_on_root(fit, tail))


def _modified_cut(z: Array, cuts: Array, profiles: Profiles, local: LocalModel) -> Array:
    """The r at which r* would be z, if r* − r stayed as it is here. NaN where there is no r*."""
    most = _MOST_TAKEN * of(cuts, profiles.problems)
    return of(z, profiles.problems) - np.clip(_adjustment(profiles, local), -_MOST_ADDED, most)


def _adjustment(profiles: Profiles, local: LocalModel) -> Array:
    """r* − r, in DiCiccio and Martin's form for a flat prior on the coordinates.

    q = λ √(−|W ∇g; ∇gᵀ 0| × |Σ|), for the curvature W here and the covariance Σ at the top.
    """
    count, size = local.normal.shape
    bordered = np.zeros((count, size + 1, size + 1))
    bordered[:, :size, :size] = local.curvature
    bordered[:, size, :size] = bordered[:, :size, size] = local.normal
    sign, log_here = np.linalg.slogdet(bordered)
    log_top = np.linalg.slogdet(of(profiles.optimum.covariance, profiles.problems))[1]
    root = local.root
    found = (np.log(-sign * local.multiplier / root) + (log_here + log_top) / 2) / root
    return np.where(np.isfinite(found) & ~local.held.any(axis=1), found, np.nan)
