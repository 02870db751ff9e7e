"""Refits of one model, as one batch, to tables that differ from its own in weights or values."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from estimand.core.engines.optimise.newton import MAX_ITERATIONS, PRECISION, Optimum
from estimand.core.engines.target import Region
from estimand.core.inference.maximum.climbs import climb
from estimand.core.inference.maximum.corners import corner_coordinates
from estimand.core.inference.maximum.existence import has_no_spread
from estimand.core.inference.maximum.interpolated_rows import interpolate_rows
from estimand.core.inference.maximum.rounding import sharpen
from estimand.core.inference.maximum.search import find_maximum
from estimand.core.model.chain_rule import add_gradient
from estimand.core.model.condensing import condense
from estimand.core.model.labelling import Labelling
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask

# With this many rows for each parameter, a resample keeps the mode that the rows have, and is far
# from having too few distinct values for an estimate.
_ROWS_A_PARAMETER = 50
# Of the furthest start's distance from the top. Few tables end beyond this.
_REACH = 1.25


def refit_tables(
    model: Model,
    top: Optimum,
    weights: Array,
    places: Index | None = None,
    x: Array | None = None,
    *,
    precision: float = PRECISION,
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Array, Mask]:
    """Each table's maximum (tables, k), and whether it has one.

    Tables have the model's rows at `places` (None for all), with their own `weights` (tables, rows)
    and, if no row is censored, their own values `x`. They climb from near the model's own `top`
    or, where a family's starts are safer, from those.
    """
    if model.encoding is None and (places is not None or not _stays_near(model, top)):
        return _refit_as_stack(model, weights, places, x)
    model = model.rounded()
    likelihood = _likelihood_of_tables(model, weights, places, x)
    starts = top.point + _gradients_at(likelihood, top.point, len(weights)) @ top.covariance[0]
    climb_on = partial(_climb_tables, model, precision, max_iterations)
    if model.encoding is None:
        found = _climb_on_few_rows(climb_on, likelihood, model.regular_region, top.point, starts)
    else:
        found = climb_on(likelihood, starts, np.arange(len(starts)))
    exists = found.converged
    if model.family.n_components > 1 and model.encoding is None:
        exists &= Labelling(model).is_ordered(found.point)
    if (lost := np.flatnonzero(~exists)).size and model.encoding is None:
        found.point[lost], exists[lost] = _refit_as_stack(model, weights[lost], None, None)
    elif lost.size:
        again = climb_on(likelihood, top.point.repeat(len(lost), axis=0), lost)
        found.point[lost], exists[lost] = again.point, again.converged
    return found.point, exists


def _stays_near(model: Model, top: Optimum) -> bool:
    """A climb from the model's own maximum reaches each table's, and is the cheaper way to it."""
    rows, family = model.rows, model.family
    # Corners at the rows have a formula if those are complete, and a peak at each if truncated.
    has_one_corner = family.rounded(1.0) is not None and not rows.complete and rows.floor is None
    can_climb = has_one_corner or not (family.multinomial or corner_coordinates(model).any())
    has_rows = rows.n[0] >= _ROWS_A_PARAMETER * model.layout.size > 0
    return can_climb and has_rows and not top.held.any()


def _climb_tables(
    model: Model, precision: float, steps: int, likelihood: Likelihood, starts: Array, tables: Index
) -> Optimum:
    region = model.regular_region
    if not corner_coordinates(model).any():
        return climb(model, likelihood, region, starts, tables, precision, steps)

    def climb_at(width: float, points: Array, within: float) -> Optimum:
        rounded = replace(likelihood, family=model.family.rounded(width) or model.family)
        return climb(model, rounded, region, points, tables, within)

    return sharpen(climb_at, starts, finest=precision**2)


def _climb_on_few_rows(
    climb_on: Callable[[Likelihood, Array, Index], Optimum],
    likelihood: Likelihood,
    region: Region,
    top: Array,
    starts: Array,
) -> Optimum:
    """On rows interpolated for a box around the starts. A table that leaves it goes on with all."""
    outermost = starts[np.append(starts.argmin(axis=0), starts.argmax(axis=0))]
    probes = region.clip(top + _REACH * (outermost - top))
    few = interpolate_rows(likelihood, probes)
    found = climb_on(few, starts, np.arange(len(starts)))
    inside = ((found.point >= probes.min(axis=0)) & (found.point <= probes.max(axis=0))).all(axis=1)
    if few is not likelihood and (left := np.flatnonzero(found.converged & ~inside)).size:
        found.put(left, climb_on(likelihood, found.point[left], left))
    return found


def _likelihood_of_tables(
    model: Model, weights: Array, places: Index | None, x: Array | None
) -> Likelihood:
    """The tables share the rows, and are the problems on the batch axis."""
    likelihood = model.likelihood
    if places is not None:
        likelihood = model.likelihood_of(model.rows.pick(places[None]), places[None])
    terms = []
    for term in likelihood.terms:
        own = weights if term.places is None else weights.take(term.places, axis=1)
        y = term.y if x is None or term.kind != "exact" else model.family.transform.to_coordinate(x)
        terms.append(replace(term, y=y, weights=np.sign(term.weights) * own))
    return condense(replace(likelihood, terms=terms), is_least_squares=False).likelihood


def _gradients_at(likelihood: Likelihood, point: Array, count: int) -> Array:
    """Of each table, from one pass over the rows: a first Newton step that costs almost nothing."""
    arguments = likelihood.arguments
    found = np.zeros((count, len(arguments.jacobian)))
    for term in likelihood.terms:
        add_gradient(found, term, arguments.predictors, likelihood.by_row(term, point, 1).first)
    return found @ arguments.jacobian


def _refit_as_stack(
    model: Model, weights: Array, places: Index | None, x: Array | None
) -> tuple[Array, Mask]:
    """Each table is a problem of its own, with the family's starts and its own data's bounds."""
    # A row that is not in a table must not mark its support, so one that is takes its place.
    present = weights > 0
    columns = np.where(present, np.arange(weights.shape[1]), present.argmax(axis=1)[:, None])
    rows = replace(
        model.rows.stack(columns if places is None else places[columns]), weights=weights
    )
    if x is not None:
        rows = replace(rows, x=np.take_along_axis(x, columns, axis=1))
    stack = replace(model, rows=rows)
    found = find_maximum(stack, stack.kernel, stack.regular_region)
    # A simplex may leave out another label in the stack than in the model.
    coordinates = found.point @ stack.frame.basis.T + stack.frame.shift
    return coordinates[:, list(model.frame.owners)], found.converged & ~has_no_spread(stack)
