"""The bounds, units and kinks of a model's coordinates."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from estimand.core.engines.target import Kinks, Region
from estimand.core.errors import NoEstimate
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Term
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import EDGE

if TYPE_CHECKING:
    from estimand.core.model.model import Model


def build_region(model: "Model") -> Region:
    layout, size = model.layout, model.layout.size
    if layout.is_simplex:
        room, ones = 1 - sum(layout.fixed.values()), np.ones((1, size))
        return Region(0 * ones, room * ones, ones, simplex=room)
    from_data = {}
    if not model.family.smooth and len(model.rows):
        at_most, at_least = model.rows.extents()
        from_data = dict(model.family.data_bounds(at_most.min(axis=1), at_least.max(axis=1)))
    count = len(model.rows.weights) if from_data else 1
    lower, upper = np.full((count, size), -np.inf), np.full((count, size), np.inf)
    at, slope = np.zeros(size), np.zeros(size)
    for j, place in enumerate(layout.free):
        parameter, placed = layout.parameters[place], model.prior.scalars.get(place)
        link, stretch = parameter.link, model.frame.basis[place, j]
        limits: list[tuple[Term, Term, float]] = []
        if link.bounds != IDENTITY.bounds:
            limits.append((*link.range, 1.0))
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
        if placed is not None and placed.prior.spec["family"] == "laplace" and link is IDENTITY:
            at[j] = placed.prior.values["loc"] / stretch
            slope[j] = stretch / placed.prior.values["scale"]
    return Region(lower, upper, _units(model), Kinks(at, slope) if slope.any() else None)


def _units(model: "Model") -> Array:
    arguments, guess = model.arguments, model.guesses[0]
    unit = np.ones((1, model.layout.size))
    if all(parameter.link is not IDENTITY for parameter in model.layout.parameters):
        return unit
    scalars = arguments.matrix @ guess.T + arguments.shift[:, None]
    sizes = model.family.units(*scalars)
    unit = np.ones(guess.shape)
    for i, span in arguments.spans:
        own = span if isinstance(span, slice) else np.flatnonzero(arguments.matrix[i])
        unit[:, own] = np.reshape(sizes[i], (-1, 1))
    return np.where((unit > 0) & (unit < np.inf), unit, 1.0)


def regular_region(model: "Model") -> Region:
    """Where a maximum may be: edges that the family attains are closed, and spikes cut off."""
    region, layout = model.region, model.layout
    if layout.is_simplex:
        return region
    lower, upper = region.lower.copy(), region.upper.copy()
    for j, place in enumerate(layout.free):
        parameter = layout.parameters[place]
        if parameter.regular_above > -np.inf:
            lower[:, j] = np.minimum(np.maximum(lower[:, j], parameter.regular_above), upper[:, j])
        if any(parameter.attains):
            at_low, at_high = parameter.attains[:: int(parameter.link.sign)]
            lower[:, j] = np.maximum(lower[:, j], -EDGE if at_low else -np.inf)
            upper[:, j] = np.minimum(upper[:, j], EDGE if at_high else np.inf)
    return replace(region, lower=lower, upper=upper)
