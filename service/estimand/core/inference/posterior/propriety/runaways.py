"""Parameters that run off towards an end at which their prior has infinite mass."""

from collections.abc import Iterator

import numpy as np

from estimand.core.engines.optimise.newton import Status
from estimand.core.engines.target import Target
from estimand.core.inference.maximum.existence import refuse_if_collinear, refuse_if_no_maximum
from estimand.core.inference.posterior.propriety.verdict import (
    FAR_OUT,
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
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY, LOG, LOGIT

_TOO_FEW_ROWS = "too few rows, or too few uncensored ones, limit it"


def check_flat_coefficients(model: Model, target: Target) -> None:
    """Collinearity and separation, where the way out need not be along any one coefficient.

    A strict maximum rules out both, and costs less to find than the proof of separation.
    """
    if model.regression is None:
        return
    refuse_if_collinear(model)
    levels = [part for part in model.prior.slopes if part.n_flat]
    if model.is_least_squares or not (levels or len(_flat_coefficients(model)) > 1):
        return
    mode = find_mode(model, target)
    if not mode.converged[0]:
        refuse_if_no_maximum(model)
    if levels and mode.status[0] == Status.RUNAWAY:
        raise improper(model, levels[0].places[0], "the outcomes do not limit their common level")


def check_each_parameter(model: Model, target: Target) -> None:
    """Follow each parameter alone towards each of its open ends, all in one evaluation."""
    ends = list(_open_ends(model))
    if not ends:
        return
    paths = [_far_points(model, place, direction) for place, direction in ends]
    densities = target.expand(np.concatenate([points for points, _ in paths])).value.reshape(-1, 2)
    for (place, _), (points, log_growth), (near, far) in zip(ends, paths, densities, strict=True):
        if place == free_scale(model):
            # Integrating out a flat location gives a factor of the scale.
            log_growth += len(flat_locations(model)) + sum(p.n_flat for p in model.prior.slopes)
        is_open = stops_falling(near, far + log_growth) and is_allowed(model, points)
        if is_open and not _is_negligible_shelf(model, target, place, points[:1]):
            raise improper(model, place, _TOO_FEW_ROWS)


def _is_negligible_shelf(model: Model, target: Target, place: int, far: Array) -> bool:
    """The density levels off however many rows there are, but far below its peak.

    It does so for truncated rows, and as an inverse Gaussian's mean grows. No proper prior on an
    intercept could stand in without making the fit depend on the predictors' origins.
    """
    if model.rows.floor is not None:
        height = target.expand(far).value[0]
    elif (
        model.layout.parameters[place].role == "intercept" and model.prior.scalars[place].is_default
    ):
        held = np.equal(model.frame.owners, place)
        height = maximise_others(target, far, model.region, held).value[0]
    else:
        return False
    return bool(height < find_mode(model, target).value[0] - NEGLIGIBLE_DEPTH)


def _flat_coefficients(model: Model) -> list[int]:
    return [p for p in model.layout.with_role("intercept", "slope") if model.prior.is_flat(p)]


def _open_ends(model: Model) -> Iterator[tuple[int, float]]:
    """Places, each with the sign of its coordinate's way out."""
    layout, scale, flat = model.layout, free_scale(model), _flat_coefficients(model)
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
        if layout.size == 1 and model.rows.censored is not None and model.rows.censored.all():
            # With no exact row, nothing stops it shrinking inside an interval.
            yield scale, -wider


def _far_points(model: Model, place: int, direction: float) -> tuple[Array, float]:
    """Two points far out, and the log of how much longer a stretch the second stands for."""
    start, link, owners = model.starts()[0], model.layout.parameters[place].link, model.frame.owners
    own = owners.index(place)
    # The step in the frame that moves this parameter's coordinate and no other's.
    step = direction * np.linalg.solve(model.frame.basis[list(owners)], np.eye(len(owners))[own])
    if link is LOG or link is LOGIT:
        return start + np.outer(FAR_OUT, step), 0.0
    if link is not IDENTITY and direction < 0:
        # The coordinate ends at 0, as a dispersion does.
        points = np.tile(start, (2, 1))
        points[:, own] = np.exp(-FAR_OUT)
        return points, -1.0
    one_unit = step / np.abs(step / model.region.unit[0]).max()
    return start + np.outer(np.exp(FAR_OUT), one_unit), 1.0
