"""A scale that shrinks to 0 onto some rows, whose density then grows as 1 / scale each."""

import numpy as np

from estimand.core.design.least_squares import least_squares
from estimand.core.engines.target import Target
from estimand.core.errors import NoEstimate
from estimand.core.inference.posterior.propriety.verdict import (
    FAR_OUT,
    LOCATION,
    LOG_SCALE,
    NEGLIGIBLE_DEPTH,
    Refusals,
    find_modes,
    flat_locations,
    free_scale,
    improper,
    is_allowed,
    log_densities,
    maximise_others,
    stops_falling,
)
from estimand.core.model.model import Model
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import Array, Index, Mask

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


def exact_fits(model: Model, target: Target, problems: Index) -> Refusals:
    """Where the uncensored rows can be fitted exactly, follow the scale towards 0."""
    scale = free_scale(model)
    exact = next((term for term in model.likelihood.terms if term.kind == "exact"), None)
    if scale is None or exact is None:
        return {}
    points, ranks, is_exact = _best_fits(model, exact)
    if not (problems := problems[is_exact[problems]]).size:
        return {}
    own, paths = model.frame.owners.index(scale), points[problems, None].repeat(2, axis=1)
    sizes = np.abs(exact.y_less_offset[problems]).max(axis=1, keepdims=True)
    log_scales = np.log(np.where(sizes > 0, sizes, 1.0)) - _LOG_SHRINKAGE - FAR_OUT
    paths[..., own] = log_scales / model.arguments.matrix[LOG_SCALE, own]
    near, far = log_densities(target, paths, problems).T
    # Each location that the rows determine has a width in proportion to the scale.
    collapses = stops_falling(near, far - ranks[problems]) & is_allowed(model, paths, problems)
    name = model.layout.parameters[scale].name
    refusal = NoEstimate(
        f"The posterior of {name} is improper: the rows are constant or are fitted exactly, so "
        f"its mass gathers without limit. Give {name} a prior that keeps the spread away from "
        "0, such as a lognormal one, or fix it."
    )
    return dict.fromkeys(problems[collapses].tolist(), refusal)


def _best_fits(model: Model, exact: Term) -> tuple[Array, Index, Mask]:
    """For each problem: a point, the locations that the rows determine, and if it fits them all."""
    points, y, has_rows = (
        model.posterior_starts[0].copy(),
        exact.y_less_offset,
        exact.weights.any(axis=1),
    )
    if not model.arguments.regressions:
        locations = np.flatnonzero(model.arguments.matrix[LOCATION])
        points[:, locations] = y[:, :1]
        return points, np.full(len(y), len(locations)), has_rows & (np.ptp(y, axis=1) == 0)
    solution = model.condensed.least_squares or least_squares(exact.designs[0], y, exact.weights)
    points[:, model.arguments.regressions[0].inputs] = solution.coefficients
    sizes = np.abs(np.hstack([y, solution.coefficients])).max(axis=1)
    is_exact = has_rows & ~(np.abs(solution.residuals).max(axis=1) > _ROUNDING * sizes)
    ranks = np.zeros(len(y), dtype=np.intp)
    if is_exact.any():
        ranks[is_exact] = np.linalg.matrix_rank(solution.gram[is_exact], hermitian=True)
    return points, ranks, is_exact


def fits_by_effects(model: Model, target: Target, problems: Index) -> Refusals:
    """Random effects may fit normal rows exactly, as when each level has one row or one value."""
    scale, hierarchy = free_scale(model), model.hierarchy
    if scale is None or hierarchy is None or not hierarchy.is_gaussian:
        return {}
    own, points = model.frame.owners.index(scale), model.region.clip(hierarchy.guess).repeat(2, 0)
    points[:, own] -= _LOG_FALLS_BESIDE_EFFECTS
    marginal, width = hierarchy.first_target(), hierarchy.regression.design.width
    try:
        found = marginal.integral.evaluate(points, marginal.covariances(points), 2)
    except np.linalg.LinAlgError:
        return {}
    # The log likelihood is quadratic in the coefficients, so one step reaches their maximum.
    gradient, spread = found.gradient[:, :width], np.linalg.pinv(-found.hessian, hermitian=True)
    log_masses = found.value + np.vecdot(gradient, np.matvec(spread, gradient)) / 2
    near, far = log_masses + model.log_prior_of_points.expand(points).value
    # Under an improper prior the mass is level, rises or plunges, so rounding can be allowed for.
    placed = model.prior.scalars.get(scale)
    slack = 0.5 * (placed is not None and not placed.prior.proper)
    if stops_falling(near, far + slack) and is_allowed(model, points[None], problems)[0]:
        return {0: improper(model, scale, "the random effects can fit every row exactly")}
    return {}


def ties(model: Model, target: Target, problems: Index) -> Refusals:
    """Follow a heavy-tailed family as it shrinks onto a value that many rows share.

    The other rows become outliers, at little cost. A spike behind a deep valley is ignored: it is
    an artefact of rounding, and no draw gets there.
    """
    scale, locations = free_scale(model), flat_locations(model)
    if scale is None or model.family.unimodal or model.encoding is not None or not locations:
        return {}
    quantiles = model.sample.quantiles(*_LEVELS)[:, problems]
    is_tie = quantiles[2:] - quantiles[:-2] <= _ROUNDING * np.ptp(quantiles[1:-1], axis=0)
    if not (tied := np.flatnonzero(is_tie.any(axis=0))).size:
        return {}

    problems, owners = problems[tied], model.frame.owners
    starts = model.posterior_starts[0, problems, None].repeat(len(_LOG_FALLS), axis=1)
    starts[..., owners.index(locations[0])] = quantiles[2 + is_tie.argmax(axis=0)[tied], tied, None]
    starts[..., owners.index(scale)] -= _LOG_FALLS
    held = np.isin(owners, [scale, *locations])
    heights = maximise_others(target, starts, model.region, held, problems).value
    # The location's own width shrinks with the scale.
    log_masses = heights.reshape(len(problems), -1) - _LOG_FALLS
    is_open = stops_falling(log_masses[:, -2], log_masses[:, -1])
    if not (is_open := is_open & is_allowed(model, starts, problems)).any():
        return {}

    problems, log_masses = problems[is_open], log_masses[is_open]
    modes = find_modes(model, target, problems)
    peaks = np.where(modes.converged, modes.value, log_masses[:, 0])
    is_reachable = log_masses[:, 1:].min(axis=1) > peaks - NEGLIGIBLE_DEPTH
    refusal = improper(model, scale, "it can shrink without limit onto rows that are tied")
    return dict.fromkeys(problems[is_reachable].tolist(), refusal)
