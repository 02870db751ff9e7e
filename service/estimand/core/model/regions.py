"""The bounds, units and kinks of a model's coordinates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from estimand.core import work
from estimand.core.data.rows import Rows
from estimand.core.engines.target import Kinks, Region
from estimand.core.errors import NoEstimate
from estimand.core.families.base.family import Family
from estimand.core.model.specification import Parameterised
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.frame import Frame
from estimand.core.parameters.layout import EDGE, Layout
from estimand.core.priors.placement import Prior

Bounds = Mapping[str, tuple[Numeric, Numeric]]
"""By a parameter's name, its least and greatest value: a number, or one for each problem."""

# A shift stays this share of the first spacing clear of the least row. That caps the spike there,
# and is nearer than the regular maximum of any shape that can be told from 1.
_CLEARANCE = 1e-4


def build_region(
    layout: Layout, frame: Frame, prior: Prior, units: Array, from_data: Bounds | None = None
) -> Region:
    """Where each parameter is within its range, its prior's bounds and the data's."""
    work.REGION.charge(layout.size)
    from_data = from_data or {}
    count = max((np.size(end) for ends in from_data.values() for end in ends), default=1)
    lower, upper = np.full((count, layout.size), -np.inf), np.full((count, layout.size), np.inf)
    kink_at, kink_slope = np.zeros(layout.size), np.zeros(layout.size)
    for j, place in enumerate(frame.owners):
        parameter, placed = layout.parameters[place], prior.scalars.get(place)
        link, stretch = parameter.link, frame.basis[place, j]

        # Each limit is on the parameter raised to a power.
        limits: list[tuple[Numeric, Numeric, float]] = []
        if link.bounds != IDENTITY.bounds:
            limits.append((0.0, layout.room, 1.0) if place in layout.shares else (*link.range, 1.0))
        if place in layout.gaps:
            limits.append((0.0, np.inf, 1.0))
        if parameter.name in from_data:
            limits.append((*from_data[parameter.name], 1.0))
        if placed is not None and placed.prior.bounds != link.range:
            limits.append((*placed.prior.bounds, placed.power))
        for low, high, power in limits:
            ends = [link.to_coordinate(np.clip(end, *link.range)) / power for end in (low, high)]
            lower[:, j] = np.maximum(lower[:, j], np.minimum(*ends) / stretch)
            upper[:, j] = np.minimum(upper[:, j], np.maximum(*ends) / stretch)
        if count == 1 and lower[0, j] > upper[0, j]:
            message = f"The prior on {parameter.name} rules out every value that the data allows"
            raise NoEstimate(f"{message}. Widen the prior.")

        if placed is not None and placed.prior.kind.traits.has_kink and link is IDENTITY:
            kink_at[j] = placed.prior.values["loc"] / stretch
            kink_slope[j] = stretch / placed.prior.values["scale"]
    kinks = Kinks(kink_at, kink_slope) if kink_slope.any() else None
    shares = [j for j, place in enumerate(frame.owners) if place in layout.shares]
    if not shares:
        return Region(lower, upper, units, kinks)
    return Region(lower, upper, units, kinks, layout.room, slice(shares[0], shares[-1] + 1))


def data_bounds(family: Family, rows: Rows) -> Bounds:
    """Where the support moves with a parameter, it must hold every row."""
    has_shift = any(parameter.role == "shift" for parameter in family.parameters)
    if (family.smooth and not has_shift) or not len(rows):
        return {}
    at_most, at_least = (rows.off_zero() if family.support.atom else rows).extents()
    if family.support.atom:
        # A row that may be a zero says nothing of where the other values begin.
        at_most = np.where(at_least == -np.inf, np.inf, at_most)
    least = at_most.min(axis=1)
    if has_shift:
        next_least = at_most.min(axis=1, where=at_most > least[:, None], initial=np.inf)
        spacing = np.where(next_least < np.inf, next_least - least, np.abs(least) + 1)
        least = np.fmin(least - _CLEARANCE * spacing, np.nextafter(least, -np.inf))
    return family.data_bounds(least, at_least.max(axis=1))


def coordinate_units(model: Parameterised, guess: Array) -> Array:
    """A coordinate takes the unit of the argument that it moves, near `guess` (problems, k)."""
    if all(parameter.link is not IDENTITY for parameter in model.layout.parameters):
        return np.ones((1, model.layout.size))
    arguments, units = model.arguments, np.ones(guess.shape)
    typical = arguments.matrix @ guess.T + arguments.shift[:, None]
    if model.encoding is not None and model.encoding.intercept and 0 in model.layout.free:
        # In a centred design, the intercept's entry is the linear predictor of an average row.
        typical[0] += guess[:, 0]
    sizes = model.family.units(*typical)
    for predictor in arguments.predictors:
        moved = np.flatnonzero(arguments.jacobian[predictor.inputs].any(axis=0))
        units[:, moved] = np.reshape(sizes[predictor.argument], (-1, 1))
    return np.where((units > 0) & (units < np.inf), units, 1.0)


def close_region(region: Region, layout: Layout, frame: Frame) -> Region:
    """Close the edges that the family attains, and cut off where its likelihood has spikes."""
    lower, upper = region.lower.copy(), region.upper.copy()
    for j, place in enumerate(frame.owners):
        parameter = layout.parameters[place]
        if parameter.regular_above > -np.inf:
            lower[:, j] = np.minimum(np.maximum(lower[:, j], parameter.regular_above), upper[:, j])
        if any(parameter.attains):
            at_low, at_high = parameter.attains[:: int(parameter.link.sign)]
            lower[:, j] = np.maximum(lower[:, j], -EDGE if at_low else -np.inf)
            upper[:, j] = np.minimum(upper[:, j], EDGE if at_high else np.inf)
    return replace(region, lower=lower, upper=upper)
