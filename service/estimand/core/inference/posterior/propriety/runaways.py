"""Parameters that run off towards an end at which their prior has infinite mass."""

from collections.abc import Iterator

import numpy as np

from estimand.core.engines.optimise.newton import Status
from estimand.core.engines.target import Target, of
from estimand.core.errors import NoEstimate
from estimand.core.inference.maximum.existence import known_cause, refuse_if_collinear
from estimand.core.inference.posterior.propriety.verdict import (
    FAR_OUT,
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
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.links import IDENTITY, LOG, LOGIT


def flat_coefficients(model: Model, target: Target, problems: Index) -> Refusals:
    """Collinearity and separation, where the way out need not be along any one coefficient.

    A strict maximum rules out both, and costs less to find than the proof of separation.
    """
    if model.regression is None:
        return {}
    refuse_if_collinear(model)
    levels = [part for part in model.prior.slopes if part.n_flat]
    if model.is_least_squares or not (levels or len(_flat_places(model)) > 1):
        return {}
    modes, found = find_modes(model, target, problems), {}
    for problem, status in zip(problems.tolist(), modes.status, strict=True):
        if status != Status.CONVERGED and (cause := known_cause(model.alone(problem))):
            found[problem] = cause
        elif levels and status == Status.RUNAWAY:
            reason = "the outcomes do not limit their common level"
            found[problem] = improper(model, levels[0].places[0], reason)
    return found


def lone_parameters(model: Model, target: Target, problems: Index) -> Refusals:
    """Follow each parameter alone towards each of its open ends, all in one evaluation."""
    ends = list(_open_ends(model))
    found: Refusals = {}
    if not ends:
        return found
    paths = [_far_points(model, place, direction, problems) for place, direction in ends]
    densities = log_densities(target, np.hstack([points for points, _ in paths]), problems)
    for (place, _), (points, log_growth), (near, far) in zip(
        ends, paths, densities.T.reshape(len(ends), 2, -1), strict=True
    ):
        if place == free_scale(model):
            # Integrating out a flat location gives a factor of the scale.
            log_growth += len(flat_locations(model)) + sum(p.n_flat for p in model.prior.slopes)
        if (is_open := stops_falling(near, far + log_growth)).any():
            is_open = is_open & is_allowed(model, points, problems) & ~np.isin(problems, [*found])
            own = problems[is_open]
            own = own[~_is_negligible_shelf(model, target, place, points[is_open, :1], own)]
            found |= dict.fromkeys(own.tolist(), _refusal(model, place))
    return found


def _refusal(model: Model, place: int) -> NoEstimate:
    parameter = model.layout.parameters[place]
    if parameter.edge_of_support and model.rows.floor is not None:
        return NoEstimate(
            f"The posterior of {parameter.name} is improper: the truncation hides that end of the "
            "distribution, so every value beyond the limit fits the rows equally well. Fix "
            f"{parameter.name} at the limit, or give it a proper prior."
        )
    return improper(model, place, "too few rows, or too few uncensored ones, limit it")


def _is_negligible_shelf(
    model: Model, target: Target, place: int, far: Array, problems: Index
) -> Mask:
    """The density levels off however many rows there are, but far below its peak.

    It does so for truncated rows, and as an inverse Gaussian's mean grows. No proper prior on an
    intercept could stand in without making the fit depend on the predictors' origins.
    """
    is_intercept = model.layout.parameters[place].role == "intercept"
    if problems.size and model.rows.floor is not None:
        heights = log_densities(target, far, problems)[:, 0]
    elif problems.size and is_intercept and model.prior.scalars[place].is_default:
        held = np.equal(model.frame.owners, place)
        heights = maximise_others(target, far, model.region, held, problems).value
    else:
        return np.zeros(len(problems), dtype=bool)
    return heights < find_modes(model, target, problems).value - NEGLIGIBLE_DEPTH


def _flat_places(model: Model) -> list[int]:
    return [p for p in model.layout.with_role("intercept", "slope") if model.prior.is_flat(p)]


def _open_ends(model: Model) -> Iterator[tuple[int, float]]:
    """Places, each with the sign of its coordinate's way out."""
    layout, scale, flat = model.layout, free_scale(model), _flat_places(model)
    checked_together = set(flat) if len(flat) > 1 else set()
    for place, placed in model.prior.scalars.items():
        if place != scale and place not in checked_together:
            up = np.sign(placed.power) * layout.parameters[place].link.sign
            ends = zip((-up, up), placed.prior.open_ends, strict=True)
            yield from ((place, direction) for direction, is_open in ends if is_open)
    if scale is not None:
        # Flat locations can make even a proper prior on the scale too weak, so always look.
        wider = layout.loadings[LOG_SCALE, scale]
        yield scale, wider
        censored = model.rows.censored
        if layout.size == 1 and censored is not None and censored.all(axis=1).any():
            # With no exact row, nothing stops it shrinking inside an interval.
            yield scale, -wider


def _far_points(model: Model, place: int, direction: float, problems: Index) -> tuple[Array, float]:
    """Points (problems, 2, k) far out, and the log of how much longer the second's stretch is."""
    start = model.posterior_starts[0, problems, None]
    link, owners = model.layout.parameters[place].link, model.frame.owners
    own = owners.index(place)
    # The step in the frame that moves this parameter's coordinate and no other's.
    step = direction * np.linalg.solve(model.frame.basis[list(owners)], np.eye(len(owners))[own])
    if link is LOG or link is LOGIT:
        return start + np.outer(FAR_OUT, step), 0.0
    if link is not IDENTITY and direction < 0:
        # The coordinate ends at 0, as a dispersion does.
        points = start.repeat(2, axis=1)
        points[..., own] = np.exp(-FAR_OUT)
        return points, -1.0
    one_unit = step / np.abs(step / of(model.region.unit, problems)).max(axis=1, keepdims=True)
    return start + np.exp(FAR_OUT)[:, None] * one_unit[:, None], 1.0
