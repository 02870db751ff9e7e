"""Barndorff-Nielsen's r* = r + log(q / r) / r, which is far nearer to normal than r is.

q needs the derivatives of ℓ in the data, and three forms stand in for those. All use
D = −|W ∇g; ∇gᵀ 0| × |Σ|, for the curvature W on the profile and the covariance Σ at its top.
"""

from functools import partial

import numpy as np
from scipy import special

from estimand.core.engines.optimise.profile import LocalModel, Profiles, Recut
from estimand.core.engines.target import of
from estimand.core.inference.intervals.calibration import (
    estimated_parameters,
    has_nuisance_shape,
    is_textbook,
)
from estimand.core.inference.intervals.row_scores import score_covariances
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Mask, Numeric
from estimand.core.numerics.links import IDENTITY

# The expansion is not believed where it would add more than 3 to a cut, or take 40% off it. The
# second limit also keeps the estimate within its interval at every level.
_MOST_ADDED, _MOST_TAKEN = 3.0, 0.4
# Over √(n − k), as each coefficient adds 1. With it, shifted families of 25 to 60 rows miss about
# 2.5% on their long side; with none they miss 5%, and with no limit 0.1%.
_BIAS_OF_SHAPES = 2.0
# Each further coefficient inflates a logistic slope. Two keep the usual likelihood-ratio test.
_BIASED_COEFFICIENTS = 3


def uses_modified_root(fit: Fit) -> bool:
    """Where small samples bias a shape or a slope, and for a skewed posterior of one parameter.

    The expansion is poor near an edge that the family attains. There it is used only against the
    bias of many coefficients, and only where that edge is a finite coordinate. No form of q serves
    rows that are both censored and truncated, whose terms do not come one to a row. Truncation
    alone spoils the flat prior's q, which then also serves only against that bias.
    """
    model, layout = fit.model, fit.model.layout
    if layout.effect_blocks:
        return False
    if (model.with_prior and layout.size == 1) or _is_count_regression(fit):
        return True
    is_biased = model.arguments.n_coefficients >= _BIASED_COEFFICIENTS
    if model.rows.floor is not None and (model.rows.censored is not None or not is_biased):
        return False
    # The zeros among amounts are counted apart, so their chance's edge does not disturb the rest.
    apart = () if model.family.support.integer else ("atom",)
    edges = [p.link for p in estimated_parameters(layout) if any(p.attains) and p.role not in apart]
    usable = all(is_biased and link.bounds != IDENTITY.bounds for link in edges)
    return has_nuisance_shape(fit) and usable and not is_textbook(fit)


def _is_count_regression(fit: Fit) -> bool:
    """An MLE for counts or labels, with no shape and enough coefficients to be biased."""
    model = fit.model
    support, is_alone = model.family.support, len(model.layout.coefficient_blocks) == 1
    is_discrete = is_alone and not support.atom and (support.integer or bool(model.family.labels))
    # Later cuts count as further intercepts.
    count = model.arguments.n_coefficients + len(model.layout.gaps) * (model.encoding is not None)
    many = _BIASED_COEFFICIENTS <= count == model.layout.size
    return (
        is_discrete and many and model.rows.complete and not (model.with_prior or is_textbook(fit))
    )


def recut_for(fit: Fit, tail: Array) -> Recut | None:
    """What moves each end to where r* leaves this tail; None where r is used as it is."""
    if not uses_modified_root(fit):
        return None
    return partial(_modified_cut, fit, fit.model.rows.has_fixed_limits(), -special.ndtri(tail))


def modified_root(fit: Fit, profiles: Profiles, local: LocalModel) -> Array:
    """r* at these points, within the limits that the cuts have. NaN where there is none."""
    root, found = local.root, _adjustment(fit, fit.model.rows.has_fixed_limits(), profiles, local)
    return np.clip(
        root + np.maximum(found, -_most_added(fit, profiles)), 0, root / (1 - _MOST_TAKEN)
    )


def _modified_cut(
    fit: Fit, fixed_limits: Mask, z: Array, profiles: Profiles, local: LocalModel
) -> Array:
    """The r at which r* would be z, if r* − r stayed as it is here."""
    z, found = of(z, profiles.problems), _adjustment(fit, fixed_limits, profiles, local)
    return z - np.clip(found, -_most_added(fit, profiles), _MOST_TAKEN * z)


def _most_added(fit: Fit, profiles: Profiles) -> Numeric:
    """Less where the likelihood may level off along a ridge, as under a shift or truncation.

    The ridge's volume then swells q without bound, where r* − r should be of order 1 / √n.
    """
    model = fit.model
    if model.rows.floor is None and not model.layout.with_role("shift"):
        return _MOST_ADDED
    n, size = model.rows_and_parameters
    dof = np.maximum(n[profiles.problems] - size, 1)
    return np.minimum(
        (_BIAS_OF_SHAPES + model.arguments.n_coefficients) / np.sqrt(dof), _MOST_ADDED
    )


def _adjustment(fit: Fit, fixed_limits: Mask, profiles: Profiles, local: LocalModel) -> Array:
    """r* − r; NaN at a bound.

    DiCiccio and Martin's q = λ √D is that of a flat prior on the coordinates. It is exact to third
    order for a location and a scale, unless rows are censored at fixed limits. Counts take
    q = |g − ĝ| / √D, which is the form for an exponential family under its canonical link.
    """
    assert local.curvature is not None
    log_bordered = _log_bordered(local.curvature, local.normal, local.normal)
    log_root_d = (log_bordered + of(_log_covariance(fit), profiles.problems)) / 2
    log_q = np.log(local.multiplier) + log_root_d
    if _is_count_regression(fit):
        log_q = np.log(np.vecdot(local.normal, local.points - profiles.tops)) - log_root_d
    elif (chosen := np.flatnonzero(fixed_limits[profiles.problems])).size:
        on_profile = local.points + local.uphill + local.multiplier[:, None] * local.outward
        found = _severini(fit, profiles.take(chosen), on_profile[chosen], local.normal[chosen])
        log_q[chosen] = found - log_root_d[chosen]
    root = local.root
    adjustment = (log_q - np.log(root)) / root
    return np.where(np.isfinite(adjustment) & ~local.held.any(axis=1), adjustment, np.nan)


def _severini(fit: Fit, profiles: Profiles, points: Array, normal: Array) -> Array:
    """log(q √D) in Skovgaard's form, with Severini's covariances over the rows.

    q √D = ∇g·S⁻¹d × |S| / |I|. Here I, S and d are the covariances of the scores at the top with
    themselves, with the scores here, and with the change in log likelihood.
    """
    information, crossed, change = score_covariances(fit.model, profiles, points)
    return _log_bordered(crossed, change, normal) - np.linalg.slogdet(information)[1]


def _log_bordered(matrix: Array, column: Array, row: Array) -> Array:
    """log(−|M c; rᵀ 0|), which is log(r·M⁻¹c × |M|); NaN where that is not real."""
    count, size = row.shape
    bordered = np.zeros((count, size + 1, size + 1))
    bordered[:, :size, :size] = matrix
    bordered[:, :size, size], bordered[:, size, :size] = column, row
    sign, log_size = np.linalg.slogdet(bordered)
    return np.where(sign < 0, log_size, np.nan)


def _log_covariance(fit: Fit) -> Array:
    """log |Σ| of the likelihood itself, without least squares' factor of n / (n − k)."""
    found = np.linalg.slogdet(fit.optimum.covariance)[1]
    if fit.dof is None:
        return found
    n = fit.model.rows.n
    return found - (n - fit.dof) * np.log(n / fit.dof)
