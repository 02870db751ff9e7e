"""The test that every check of propriety ends in, and the parts of a model that they share."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.target import Region, Target
from estimand.core.errors import NoEstimate
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask, Numeric

FAR_OUT = np.array([16.0, 17.0])
"""Two distances on a log scale. By e¹⁶ a density follows its limiting power law to seven digits,
and rounding has not yet spoilt it."""
NEGLIGIBLE_DEPTH = 15.0
"""A path whose log mass is this far below the peak's is ignored. A proper prior would have to be
millions of times as wide as the peak to give it any weight, and no draw gets there."""
# Log mass must fall by this for each unit of log distance. Any slower, and most of the mass would
# lie beyond e¹⁰⁰, where nothing can be computed.
_LEAST_DECAY = 0.01

LOCATION, LOG_SCALE = 0, 1
"""The arguments of a location–scale family."""


Refusals = dict[int, NoEstimate]
"""By stacked problem, for those whose posterior is improper."""


def stops_falling(near: Numeric, far: Numeric, distance: float = 1.0) -> Mask:
    """Given the log mass of two stretches that are `distance` apart. False if either is NaN."""
    return np.asarray(far - near > -_LEAST_DECAY * distance)


def improper(model: Model, place: int, cause: str) -> NoEstimate:
    name = model.layout.parameters[place].name
    return NoEstimate(
        f"The posterior of {name} is improper: {cause}. Give {name} a proper prior, fix it, or "
        "add rows."
    )


def is_allowed(model: Model, paths: Array, problems: Index) -> Mask:
    """No bound of a range or a prior cuts these paths (problems, points, k) off."""
    points = paths.swapaxes(0, 1)
    return (model.region.take(problems).clip(points) == points).all(axis=(0, 2))


def log_densities(target: Target, paths: Array, problems: Index) -> Array:
    """(problems, points)."""
    count, length, size = paths.shape
    return target.expand(paths.reshape(-1, size), 0, problems.repeat(length)).value.reshape(
        count, length
    )


def find_modes(model: Model, target: Target, problems: Index) -> Optimum:
    starts, region = model.posterior_starts[0, problems], model.region.take(problems)
    # A mode takes about ten steps; more are only spent on a runaway.
    return maximise(target, starts, region, problems, max_iterations=60)


def maximise_others(
    target: Target, paths: Array, region: Region, held: Mask, problems: Index
) -> Optimum:
    """From each point of paths (problems, points, k), with the `held` coordinates kept there."""
    starts, owners = paths.reshape(-1, paths.shape[2]), problems.repeat(paths.shape[1])
    region = region.take(owners)
    lower, upper = np.where(held, starts, region.lower), np.where(held, starts, region.upper)
    pinned = replace(region, lower=lower, upper=upper)
    # Log masses are compared to 0.01, and a height is good to the square of this precision.
    return maximise(target, starts, pinned, owners, precision=1e-3, max_iterations=30)


def free_scale(model: Model) -> int | None:
    """The place of the parameter that sets a location–scale family's scale, if that is free."""
    if not model.family.is_location_scale:
        return None
    return next((p for p in model.layout.free if model.layout.loadings[LOG_SCALE, p]), None)


def flat_locations(model: Model) -> list[int]:
    """The coefficients, or the location, whose spread no prior limits as the scale grows."""
    layout, joint, scalars = model.layout, model.prior.joint, model.prior.scalars
    if joint is not None and joint.variance_place is not None:
        # This prior is itself in units of the scale.
        return list(joint.places)
    return [
        place
        for place, placed in scalars.items()
        if not placed.prior.proper
        and (layout.parameters[place].is_coefficient or layout.loadings[LOCATION, place])
    ]
