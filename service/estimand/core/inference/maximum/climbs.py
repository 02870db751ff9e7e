"""Climbs from several starts at once, and what to make of where they end."""

from collections.abc import Callable, Iterator

import numpy as np

from estimand.core.engines.optimise.derivative_free import maximise_pinned
from estimand.core.engines.optimise.newton import (
    MAX_ITERATIONS,
    Optimum,
    Status,
    maximise,
)
from estimand.core.engines.target import Region, Target, of
from estimand.core.families.base.parameter import Parameter
from estimand.core.model.arguments import LinearPredictor
from estimand.core.model.model import Model
from estimand.core.model.regions import data_bounds
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.parameters.layout import EDGE

# A step this much smaller than the largest only follows the others, as a profile does.
_REAL_PART = 0.2
# A loss of log likelihood that rounding explains, with counts in the millions.
_NO_LOSS = 1e-6
# It moves the end of the support in by a thousandth. A regular maximum keeps its rows further off.
_STRETCH = 1.001

NEAR_IRREGULAR = 1e-3
"""A search that ends this close to a parameter's `regular_above` was sliding down to it."""


def climb(
    model: Model,
    target: Target,
    region: Region,
    starts: Array,
    owners: Index,
    precision: float,
    steps: int = MAX_ITERATIONS,
    is_on_spike: Callable[[Array, Index], Mask] | None = None,
) -> Optimum:
    """From each start, on the rows of its problem in `owners`. The caller may know more spikes."""

    def is_of_no_use(points: Array, own: Index) -> Mask:
        found = _is_below_regular(model, points) | _equation_spikes(model, target, points, own)
        return found | is_on_spike(points, own) if is_on_spike else found

    found = maximise(
        target,
        starts,
        region.take(owners),
        owners,
        precision=precision,
        max_iterations=steps,
        is_on_spike=is_of_no_use,
    )
    found.status[_is_below_regular(model, found.point)] = Status.SPIKE
    if model.layout.with_role("shift"):
        found.status[shift_is_at_least_row(model, found.point, owners)] = Status.SPIKE
    return found


def _is_below_regular(model: Model, points: Array) -> Mask:
    least = [parameter.regular_above + NEAR_IRREGULAR for parameter in model.owners]
    return (points <= least).max(axis=1, initial=False)


def _equation_spikes(model: Model, target: Target, points: Array, owners: Index) -> Mask:
    """An equation is below `regular_above` in some row, and a row is at the end of the support.

    The first alone can be true of a regular maximum. The second is shown by a slight stretch of
    the equation, which then makes the rows impossible.
    """
    is_below, stretched = np.zeros(len(points), dtype=bool), points.copy()
    for parameter, predictor, values in equation_values(model, points, owners):
        if parameter.regular_above > -np.inf:
            is_below |= values.min(axis=1, initial=np.inf) < parameter.regular_above
            stretched[:, predictor.inputs] *= _STRETCH
    if is_below.any():
        is_below &= target.expand(stretched, 0, owners).value == -np.inf
    return is_below


def equation_values(
    model: Model, points: Array, owners: Index
) -> Iterator[tuple[Parameter, LinearPredictor, Array]]:
    """Each parameter that has one of `equations`, with its argument's values (points, rows)."""
    for predictor in model.arguments.regressions:
        assert predictor.design is not None
        block, regression = (
            model.layout.coefficient_blocks[predictor.design][0],
            model.regressions[predictor.design],
        )
        if block.replaces is not None:
            values = regression.design.for_problems(owners).predict(points[:, predictor.inputs])
            values += model.arguments.scalars(points).get(predictor.argument, 0.0)
            if regression.offset is not None:
                values += of(regression.offset, owners)
            yield block.replaces, predictor, values


def starts_of(model: Model, target: Target, region: Region) -> Array:
    """A likelihood with one mode nearly always has a feasible first guess: do not pay to check."""
    if model.with_prior or not model.family.unimodal:
        return model.starts_for(target, region)
    return model.guesses[:1]


def shift_is_at_least_row(model: Model, points: Array, owners: Index) -> Mask:
    """Ends at which the shift has come as near to the least row as it may."""
    (place,) = model.layout.with_role("shift")
    bounds = data_bounds(model.family, model.rows)
    _, nearest = bounds.get(model.layout.parameters[place].name, (-np.inf, np.inf))
    return points[:, model.frame.owners.index(place)] >= of(np.atleast_1d(nearest), owners)


def best_first(found: Optimum, count: int) -> Index:
    """The places (starts, problems) of each of `count` problems' ends: by status, then height."""
    rank = np.lexsort((-found.value.reshape(-1, count), found.status.reshape(-1, count)), 0)
    return rank * count + np.arange(count)


def settle_on_edges(
    target: Target, region: Region, best: Optimum, owners: Index | None = None
) -> Optimum:
    """A runaway towards an edge that the family attains has its maximum there.

    `owners` gives the problem of each end, where that is not its place.
    """
    if best.converged.all():
        return best
    owners = np.arange(len(best.value)) if owners is None else owners
    _move_to_edge(target, region, best, owners, leading_signs(best.heading), -np.inf)
    # Where the function is level to its rounding, the last step may point anywhere.
    bounds = region.take(owners)
    closed = 1.0 * (bounds.upper == EDGE) - (bounds.lower == -EDGE) + 0 * best.point
    _move_to_edge(target, region, best, owners, closed, best.value - _NO_LOSS)
    return best


def leading_signs(heading: Array) -> Array:
    """±1 for each coordinate that takes a real part in a step, and 0 for the rest."""
    size = np.abs(heading)
    return np.sign(heading) * (size > _REAL_PART * size.max(axis=-1, keepdims=True))


def _move_to_edge(
    target: Target, region: Region, best: Optimum, owners: Index, signs: Array, least: Array | float
) -> None:
    """Carry runaways along `signs` to the first edge, and keep those that reach `least` there."""
    bounds = region.take(owners)
    wall = np.where(signs > 0, bounds.upper, bounds.lower)
    closed = ((signs == 0) | (np.abs(wall) == EDGE)).all(axis=1) & signs.any(axis=1)
    lost = np.flatnonzero((best.status == Status.RUNAWAY) & closed)
    if not lost.size:
        return
    room = np.where(signs == 0, np.inf, (wall - best.point) * signs)[lost]
    first = room == room.min(axis=1, keepdims=True)
    points = best.point[lost] + room.min(axis=1, keepdims=True) * signs[lost]
    found = maximise_pinned(
        target, np.where(first, wall[lost], points), region, first, owners[lost]
    )
    kept = np.flatnonzero(found.value >= np.broadcast_to(least, len(signs))[lost])
    best.put(lost[kept], found.take(kept))
