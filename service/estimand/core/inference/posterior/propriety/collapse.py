"""A scale that shrinks to 0 onto some rows, whose density then grows as 1 / scale each."""

import numpy as np

from estimand.core.design.conditioning import least_squares
from estimand.core.engines.target import Target
from estimand.core.errors import NoEstimate
from estimand.core.inference.posterior.propriety.verdict import (
    FAR_OUT,
    LOCATION,
    LOG_SCALE,
    NEGLIGIBLE_DEPTH,
    find_mode,
    flat_locations,
    free_scale,
    improper,
    is_allowed,
    maximise_others,
    stops_falling,
)
from estimand.core.model.model import Model
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import Array

# Residuals under this share of the largest value are fifty units of rounding: an exact fit.
_ROUNDING = 1e-14
# With FAR_OUT, scales of 1e-10 of the largest value: far below any prior's, far above rounding.
_LOG_SHRINKAGE = 6.0
# Falls in the log scale. They are close at first, where a valley before the spike would lie.
_LOG_FALLS = np.array([0.0, 1.0, 2.0, 3.0, 5.0, 8.0, 12.0])
# Variances then differ by 1e10, and the effects' elimination still has five digits.
_LOG_FALLS_BESIDE_EFFECTS = np.array([11.0, 12.0])
# Three of these quantiles in a row agree, to rounding, where a quarter of the rows are tied.
_LEVELS = np.linspace(0.01, 0.99, 9)


def check_exact_fit(model: Model, target: Target) -> None:
    """Where the uncensored rows can be fitted exactly, follow the scale towards 0."""
    scale = free_scale(model)
    exact = next((term for term in model.likelihood.terms if term.kind == "exact"), None)
    if scale is None or exact is None:
        return
    y = (exact.y if exact.offset is None else exact.y - exact.offset)[0]
    if (fit := _exact_fit(model, exact, y)) is None:
        return
    point, rank = fit
    own, points = model.frame.owners.index(scale), np.tile(point, (2, 1))
    log_scales = np.log(np.abs(y).max() or 1.0) - _LOG_SHRINKAGE - FAR_OUT
    points[:, own] = log_scales / model.arguments.matrix[LOG_SCALE, own]
    near, far = target.expand(points).value
    # Each location that the rows determine has a width in proportion to the scale.
    if stops_falling(near, far - rank) and is_allowed(model, points):
        name = model.layout.parameters[scale].name
        raise NoEstimate(
            f"The posterior of {name} is improper: the rows are constant or are fitted exactly, so "
            f"its mass gathers without limit. Give {name} a prior that keeps the spread away from "
            "0, such as a lognormal one, or fix it."
        )


def _exact_fit(model: Model, exact: Term, y: Array) -> tuple[Array, int] | None:
    """A point that leaves no residual, and how many locations the rows determine."""
    point = model.starts()[0].copy()
    if not model.arguments.regressions:
        locations = np.flatnonzero(model.arguments.matrix[LOCATION])
        point[locations] = y[0]
        return (point, len(locations)) if y.min() == y.max() else None
    solution = model.condensed.least_squares or least_squares(
        exact.designs[0], y[None], exact.weights
    )
    if np.abs(solution.residuals).max() > _ROUNDING * np.abs(y).max():
        return None
    point[model.arguments.regressions[0].inputs] = solution.coefficients[0]
    return point, int(np.linalg.matrix_rank(solution.gram[0], hermitian=True))


def check_fit_by_effects(model: Model) -> None:
    """Random effects may fit normal rows exactly, as when each level has one row or one value."""
    scale, hierarchy = free_scale(model), model.hierarchy
    if scale is None or hierarchy is None or not hierarchy.is_gaussian:
        return
    own, points = model.frame.owners.index(scale), model.region.clip(hierarchy.guess).repeat(2, 0)
    points[:, own] -= _LOG_FALLS_BESIDE_EFFECTS
    marginal, width = hierarchy.first_target(), hierarchy.regression.design.width
    try:
        found = marginal.integral.evaluate(points, marginal.covariances(points), 2)
    except np.linalg.LinAlgError:
        return
    # The log likelihood is quadratic in the coefficients, so one step reaches their maximum.
    gradient, spread = found.gradient[:, :width], np.linalg.pinv(-found.hessian, hermitian=True)
    log_masses = found.value + np.vecdot(gradient, np.matvec(spread, gradient)) / 2
    near, far = log_masses + model.log_prior_of_points.expand(points).value
    # Under an improper prior the mass is level, rises or plunges, so rounding can be allowed for.
    placed = model.prior.scalars.get(scale)
    slack = 0.5 * (placed is not None and not placed.prior.proper)
    if stops_falling(near, far + slack) and is_allowed(model, points):
        raise improper(model, scale, "the random effects can fit every row exactly")


def check_ties(model: Model, target: Target) -> None:
    """Follow a heavy-tailed family as it shrinks onto a value that many rows share.

    The other rows become outliers, at little cost. A spike behind a deep valley is ignored: it is
    an artefact of rounding, and no draw gets there.
    """
    scale = free_scale(model)
    if scale is None or model.family.unimodal or model.encoding is not None:
        return
    quantiles, locations = model.sample.quantiles(*_LEVELS)[:, 0], flat_locations(model)
    ties = quantiles[2:][quantiles[2:] - quantiles[:-2] <= _ROUNDING * np.ptp(quantiles[1:-1])]
    if not (ties.size and locations):
        return

    owners, starts = model.frame.owners, model.starts()[:1].repeat(len(_LOG_FALLS), axis=0)
    starts[:, owners.index(locations[0])] = ties[0]
    starts[:, owners.index(scale)] -= _LOG_FALLS
    path = maximise_others(target, starts, model.region, np.isin(owners, [scale, *locations]))
    # The location's own width shrinks with the scale.
    log_masses = path.value - _LOG_FALLS

    mode = find_mode(model, target)
    peak = mode.value[0] if mode.converged[0] else path.value[0]
    is_reachable = is_allowed(model, starts) and log_masses[1:].min() > peak - NEGLIGIBLE_DEPTH
    if is_reachable and stops_falling(log_masses[-2], log_masses[-1]):
        raise improper(model, scale, "it can shrink without limit onto rows that are tied")
