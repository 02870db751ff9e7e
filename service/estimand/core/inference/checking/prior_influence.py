"""The warning `prior_dominates`.

A prior dominates a parameter if it supplies most of the posterior's precision, or if it is a
default and moves the estimate by more than its error. A conjugate prior may be a returned
`posterior`, which rightly outweighs a new batch. So that must also be at odds with the batch.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.target import Sum
from estimand.core.errors import Refusal, listed
from estimand.core.inference import conjugate
from estimand.core.inference.conjugate import ExactPosterior
from estimand.core.inference.maximum.fit import Fit, fit_model
from estimand.core.inference.posterior.corners import prior_curvature
from estimand.core.model.model import Model
from estimand.core.model.multilevel.cholesky_coordinates import free_matrices, under_prior
from estimand.core.model.multilevel.climbing import climb_in_cholesky
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.priors.density import log_prior
from estimand.core.priors.effects import WhitenedHalfT
from estimand.core.priors.placement import NO_PRIOR
from estimand.core.results.common import ModelWarning

Warnings = dict[int, list[ModelWarning]]
"""By problem, for those that have any."""

# A prior with more than this share of the precision outweighs the data.
_MOST = 0.5
# How often a true prior may seem at odds with the rows: a stream has many batches.
_FALSE_ALARMS = 1e-3
# A fit without the defaults is paid for only where they seem to move an estimate by this much ...
_SUSPECT_ERRORS = 0.5
# ... or have this share of its precision, since under separation that first-order move is far too
# small. Their share is then 1 / |log odds| at the mode, and 1 − 2 / π of the half-normal posterior.
_SUSPECT_SHARE_AT_MODE, _SUSPECT_SHARE_OF_DRAWS = 0.04, 0.15
# Estimates are compared to within an error, and from so near a maximum takes three or four steps.
_PRECISION, _MAX_ITERATIONS = 0.02, 8
# A search that is still going by then has no maximum. It has moved the parameters that run away by
# 8 in the log odds, which is more than this many errors.
_RUNNING = 0.25


def of_exact(exact: ExactPosterior) -> Warnings:
    return _warnings(exact.model, _outweighs_and_conflicts(exact) | exact.rests_on_prior())


def of_mode(fit: Fit) -> Warnings:
    model = fit.model
    if not (model.with_prior and model.layout.size):
        return {}
    if conjugate.applies(model):
        # The conjugate defaults are flat, or nearly so, over the quantities that they name.
        exact = conjugate.match_stack(model) if model.prior.has_given else None
        if exact is None:
            return {}
        return _warnings(model, _outweighs_and_conflicts(exact) & exact.proper[:, None])
    covariances = np.where(fit.optimum.converged[:, None, None], fit.optimum.covariance, np.nan)
    density = _unwhitened(model, jacobian=False)
    shares, errors_moved = _local_influence(model, density, fit.optimum.point, covariances)
    dominated = shares > _MOST
    if (suspects := _suspects(model, shares > _SUSPECT_SHARE_AT_MODE, errors_moved)).size:
        mode = fit.optimum.take(suspects)
        dominated[suspects] |= _moved_by_defaults(model, mode, mode.covariance, suspects)
    return _warnings(model, dominated)


def of_draws(model: Model, points: Array, covariances: Array) -> Warnings:
    """From each problem's posterior mean and covariance in its frame."""
    if (exact := conjugate.match_stack(model)) is not None:
        return of_exact(exact)
    density = _unwhitened(model, jacobian=True)
    shares, errors_moved = _local_influence(model, density, points, covariances)
    dominated = shares > _MOST
    if (suspects := _suspects(model, shares > _SUSPECT_SHARE_OF_DRAWS, errors_moved)).size:
        # Modes are compared, since a skewed posterior's mean is off its mode under any prior.
        mode = _maximum(model, model.log_prior, points[suspects], suspects)
        moved = _moved_by_defaults(model, mode, covariances[suspects], suspects)
        dominated[suspects] |= moved & mode.converged[:, None]
    return _warnings(model, dominated)


def _unwhitened(model: Model, jacobian: bool) -> Sum:
    """Without any prior on whitened effects, of which the caller's own sds say little."""
    effects = [part for part in model.prior.effects if not isinstance(part, WhitenedHalfT)]
    if len(effects) == len(model.prior.effects):
        return model.log_prior_of_points if jacobian else model.log_prior
    return log_prior(replace(model.prior, effects=effects), model.layout, model.frame, jacobian)


def _outweighs_and_conflicts(exact: ExactPosterior) -> Mask:
    """2 (greatest log likelihood − log evidence) is about χ², for a strong prior that is true."""
    outweighs, model = exact.prior_shares() > _MOST, exact.model
    if not outweighs.any():
        return outweighs
    # An improper prior has no evidence, and cannot be a returned posterior.
    conflicts = np.isnan(exact.log_evidence)
    try:
        fit = fit_model(model.under(NO_PRIOR))
    except Refusal:
        return outweighs & conflicts[:, None]
    deviance = 2 * (fit.model.log_likelihood(fit.optimum.point) - exact.log_evidence)
    if model.layout.with_role("sd"):
        # A few rows can be fitted almost exactly. Bartlett's factor, the share of them that is
        # left to measure the sd, gives the deviance the tail of a χ² again.
        n = model.rows.n
        deviance *= np.maximum(n - (model.layout.size - 1), 0) / n
    # With half the precision, the prior's own width adds up to log 2 for each parameter.
    limit = special.chdtri(model.layout.size, _FALSE_ALARMS) + model.layout.size * np.log(2)
    conflicts |= fit.optimum.converged & (deviance > limit) & np.isfinite(deviance)
    return outweighs & conflicts[:, None]


def _local_influence(
    model: Model, log_density: Sum, points: Array, covariances: Array
) -> tuple[Array, Array]:
    """For each free parameter, the prior's share of its precision, and the errors it moves it by.

    For a coordinate aᵀθ, posterior covariance Σ, and the log prior's gradient g and curvature P,
    these are aᵀΣPΣa / aᵀΣa and, to first order, |aᵀΣg| / √(aᵀΣa).
    """
    rows = model.frame.basis[list(model.layout.free)]
    spread = rows @ covariances
    variances = np.vecdot(spread, rows)
    shares = np.vecdot(spread @ prior_curvature(model, log_density, points), spread) / variances
    shifts = np.vecdot(spread, log_density.expand(points, 1).gradient[:, None])
    return shares, np.abs(shifts) / np.sqrt(variances)


def _suspects(model: Model, has_share: Mask, errors_moved: Array) -> Index:
    """Problems in which the defaults may have moved an estimate far."""
    prior = model.prior
    defaults = (p for p in prior.scalars.values() if p.is_default and p.prior.family is not None)
    if not len(model.rows) or not (prior.slopes or any(defaults)):
        return np.empty(0, dtype=np.intp)
    return np.flatnonzero((has_share | (errors_moved > _SUSPECT_ERRORS)).any(1))


def _moved_by_defaults(model: Model, mode: Optimum, covariances: Array, problems: Index) -> Mask:
    """Which parameters are over an error from where they would be with no default prior."""
    given = log_prior(model.prior.without_defaults(), model.layout, model.frame, jacobian=False)
    without = _maximum(model, given, mode.point, problems)
    rows = model.frame.basis[list(model.layout.free)]
    errors = np.sqrt(np.vecdot(rows @ covariances, rows))
    moved = np.abs((without.point - mode.point) @ rows.T) / errors
    return moved > np.where(without.converged, 1.0, _RUNNING)[:, None]


def _maximum(model: Model, log_density: Sum, starts: Array, problems: Index) -> Optimum:
    target, region = Sum([model.kernel, log_density]), model.regular_region.take(problems)
    if model.pilot is not None and free_matrices(model.pilot.target):
        return climb_in_cholesky(
            under_prior(model.pilot.target, log_density, starts), starts, region
        )
    return maximise(
        target, starts, region, problems, precision=_PRECISION, max_iterations=_MAX_ITERATIONS
    )


def _warnings(model: Model, dominated: Mask) -> Warnings:
    """`dominated` is (problems, free parameters)."""
    found, layout = {}, model.layout
    for problem in dict.fromkeys(dominated.nonzero()[0].tolist()):
        names = [layout.free_parameters[j].name for j in np.flatnonzero(dominated[problem])]
        shown = listed(names)
        message = f"The prior says more about {shown} than the data does. Check it, or add rows."
        found[problem] = [ModelWarning("prior_dominates", message)]
    return found
