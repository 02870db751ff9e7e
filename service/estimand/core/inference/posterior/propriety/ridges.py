"""Parameters that run off together, as when a truncated normal tends to an exponential.

One parameter is held further and further out, and the rest are integrated by Laplace's
approximation. That gives its marginal posterior, whose tail must fall.
"""

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.target import Target
from estimand.core.inference.maximum.existence import has_no_spread
from estimand.core.inference.posterior.propriety.verdict import (
    NEGLIGIBLE_DEPTH,
    Refusals,
    flat_locations,
    improper,
    maximise_others,
    stops_falling,
)
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.links import IDENTITY

# From the mode, on a log scale. Further out, the other parameters' maximum is lost to rounding.
_DISTANCES = np.array([3.0, 5.0, 7.0, 10.0])
_STEPS = np.concatenate([[0.0], _DISTANCES, -_DISTANCES])
_SIDES = (slice(1, 1 + len(_DISTANCES)), slice(1 + len(_DISTANCES), None))
# Each uncensored row beyond one a parameter makes a scale's tail fall by one more power, and no
# default prior rises by as many as this.
_SPARE_ROWS = 5


def ridges(model: Model, target: Target, problems: Index) -> Refusals:
    found: Refusals = {}
    if not (problems := problems[_may_have_a_ridge(model)[problems]]).size:
        return found
    # Over these coordinates a bounded parameter is on a log or a logit scale.
    free = Unconstrained(target, model.region, model.posterior_starts[0, problems])
    region = free.region.take(problems)
    modes = maximise(free, free.starts, region, problems, precision=1e-3, max_iterations=40)
    centres = np.where(modes.converged[:, None], modes.point, free.starts)
    for own, place in enumerate(model.frame.owners):
        if not problems.size or (steps := _steps(model, place, region.unit[0, own])) is None:
            continue
        held = np.arange(model.layout.size) == own
        starts = centres[:, None] + np.outer(steps, held)
        paths = maximise_others(free, starts, free.region, held, problems)
        places = np.arange(len(paths.value)).reshape(len(problems), -1)
        is_ridge = np.array([_is_ridge(model, place, paths.take(path), held) for path in places])
        refusal = improper(model, place, "other parameters can make up for any value of it")
        found |= dict.fromkeys(problems[is_ridge].tolist(), refusal)
        problems, centres = problems[~is_ridge], centres[~is_ridge]
    return found


def _is_ridge(model: Model, place: int, path: Optimum, held: Mask) -> bool:
    log_masses = _laplace_log_masses(path, held)
    return any(
        _stays_level(log_masses, side) or _stays_high(model, place, path, side) for side in _SIDES
    )


def _may_have_a_ridge(model: Model) -> Mask:
    """The search takes several fits, so it is left out where the other checks suffice."""
    rows, parameters = model.rows, model.layout.parameters
    found = np.zeros(model.n_problems, dtype=bool)
    if model.layout.size < 2:
        return found
    if not model.family.is_location_scale:
        # Such a family collapses onto constant rows along a ridge, whatever the prior.
        found = has_no_spread(model)
    if model.prior.proper or model.is_least_squares:
        return found
    uncensored = rows.weights if rows.censored is None else rows.weights * ~rows.censored
    has_few_rows = uncensored.sum(axis=1) < model.layout.size + _SPARE_ROWS
    has_own_improper_prior = any(
        not placed.prior.proper and not placed.is_default and parameters[place].link is not IDENTITY
        for place, placed in model.prior.scalars.items()
    )
    return found | has_few_rows | (has_own_improper_prior or rows.floor is not None)


def _steps(model: Model, place: int, unit: float) -> Array | None:
    """Where to hold a parameter, from its mode; None if it cannot lead a ridge."""
    parameter = model.layout.parameters[place]
    placed = model.prior.scalars.get(place)
    if parameter.role in ("effect_sd", "effect_correlation") and (
        not placed or placed.prior.proper
    ):
        return None
    if parameter.link is not IDENTITY or parameter.edge_of_support:
        return _STEPS
    if _is_truncated_sample(model) and place in flat_locations(model):
        # Only a far tail is then seen, and that has much the same shape wherever the location is.
        return np.sinh(_STEPS) * unit
    return None


def _is_truncated_sample(model: Model) -> bool:
    return model.rows.floor is not None and model.encoding is None


def _laplace_log_masses(path: Optimum, held: Mask) -> Array:
    """log height + ½ log |covariance of the others|; NaN where their maximum was not found."""
    log_volumes = np.linalg.slogdet(path.covariance[:, ~held][:, :, ~held])[1] / 2
    return np.where(path.converged, path.value + log_volumes, np.nan)


def _stays_level(log_masses: Array, side: slice) -> bool:
    """Judged at the furthest two points that the search reached."""
    reached = log_masses[side][~np.isnan(log_masses[side])]
    if len(reached) < 2 or not reached[-1] > log_masses[0] - NEGLIGIBLE_DEPTH:
        return False
    return bool(stops_falling(reached[-2], reached[-1], distance=np.diff(_DISTANCES).min()))


def _stays_high(model: Model, place: int, path: Optimum, side: slice) -> bool:
    """A truncated sample's ridge, from its height alone, where the prior along it is improper.

    That must do where the search fails. It also catches a ridge that falls too slowly to sample,
    where the prior is a default and so can give way to a proper one.
    """
    placed = model.prior.scalars.get(place)
    if not _is_truncated_sample(model) or placed is None or placed.prior.proper:
        return False
    is_high = (path.value > path.value[0] - NEGLIGIBLE_DEPTH)[side]
    return bool((is_high & ~path.converged[side])[1:].any() or (is_high[-1] and placed.is_default))
