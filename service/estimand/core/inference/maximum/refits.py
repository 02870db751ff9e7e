"""Refits of one model, as one batch, to tables that differ from its own in weights or values."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.newton import MAX_ITERATIONS, PRECISION, maximise
from estimand.core.inference.maximum.existence import has_no_spread
from estimand.core.inference.maximum.search import find_maximum
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask


def refit_tables(
    model: Model,
    start: Array,
    weights: Array,
    places: Index | None = None,
    x: Array | None = None,
    *,
    precision: float = PRECISION,
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Array, Mask]:
    """Each table's maximum (tables, k), and whether it has one.

    Tables have the model's rows at `places` (None for all), with their own `weights` (tables, rows)
    and, if no row is censored, their own values `x`. A regression climbs from `start`.
    """
    if model.encoding is None:
        return _refit_as_stack(model, weights, places, x)
    model = model.rounded()
    likelihood = model.likelihood
    if places is not None:
        likelihood = model.likelihood_of(model.rows.pick(places[None]), places[None])
    terms = []
    for term in likelihood.terms:
        own = weights if term.places is None else weights[:, term.places]
        y = term.y if x is None or term.kind != "exact" else model.family.transform.to_coordinate(x)
        terms.append(replace(term, y=y, weights=np.sign(term.weights) * own))
    target, starts = replace(likelihood, terms=terms), start.repeat(len(weights), axis=0)
    found = maximise(
        target, starts, model.regular_region, precision=precision, max_iterations=max_iterations
    )
    return found.point, found.converged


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
