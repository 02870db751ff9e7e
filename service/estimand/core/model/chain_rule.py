"""From each row's derivatives in the family's arguments, to their sums in the predictors' inputs.

With Jₐ the design of predictor a (or a column of ones), the gradient is Jₐᵀ (w ℓₐ), and the
Hessian's blocks are Jₐᵀ diag(w ℓₐ,ᵦ) Jᵦ.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from estimand.core import work
from estimand.core.model.arguments import LinearPredictor
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import Array, Numeric, blocks
from estimand.core.numerics.differences import SparsePlusRankOne
from estimand.core.numerics.neighbours import AmongNeighbours

# The rank-one part is summed over runs of rows that hold this many values (8 MB) at a time.
_HELD_VALUES = 2**20


def add_gradient(
    gradient: Array, term: Term, predictors: Sequence[LinearPredictor], first: Sequence[Numeric]
) -> None:
    if isinstance(first, AmongNeighbours):
        ((of_first, *of_neighbours),), later = first.entries, _later_inputs(first, gradient)
        weighted = (_weighted(term, entry, len(gradient)) for entry in of_neighbours)
        gradient[:, later:] += first.rows.totals(*weighted)
        predictors, first = [own for own in predictors if not own.argument], [of_first]
    for own in predictors:
        if not _is_zero(entry := first[own.argument]):
            gradient[:, own.inputs] += _first_moment(term, own, entry, len(gradient))


def add_hessian(
    hessian: Array,
    term: Term,
    predictors: Sequence[LinearPredictor],
    second: Sequence[Sequence[Numeric]],
) -> None:
    if isinstance(second, SparsePlusRankOne):
        _add_entries(hessian, term, predictors, second.entries)
        if second.vector:
            hessian += second.sign * _rank_one(hessian.shape, term, predictors, second.vector)
        return
    if isinstance(second, AmongNeighbours):
        predictors = [own for own in predictors if not own.argument]
        _add_neighbours(hessian, term, predictors, second)
        second = second.entries
    for position, own in enumerate(predictors):
        for other in predictors[: position + 1]:
            low, high = sorted((own.argument, other.argument))
            _add_block(hessian, term, own, other, second[high][low])


def weighted_total(entry: Numeric, weights: Array) -> Array:
    """Σ weight × entry over rows. What padding holds does not count, even if it is not finite."""
    if isinstance(entry, float) or entry.ndim == 0 or entry.shape[-1] != weights.shape[1]:
        return np.ravel(entry) * weights.sum(axis=1)
    if len(weights) == 1:
        return entry @ weights[0]
    total = np.vecdot(entry, weights)
    if np.isnan(total).any():
        return np.vecdot(np.where(weights == 0, 0.0, entry), weights)
    return total


def _is_zero(entry: Numeric) -> bool:
    """A family marks with a plain 0 what these rows do not depend on."""
    return isinstance(entry, float) and entry == 0


def _weighted(term: Term, entry: Numeric, count: int) -> Array:
    shape = count, len(term)
    product = np.asarray(entry) if term.is_unweighted else entry * term.weights
    return product if product.shape == shape else np.broadcast_to(product, shape)


def _first_moment(term: Term, predictor: LinearPredictor, entry: Numeric, count: int) -> Array:
    """Jᵀ (w × entry), for each of `count` points."""
    if predictor.design is None:
        return weighted_total(entry, term.weights)[:, None]
    return term.designs[predictor.design].transposed_times(_weighted(term, entry, count))


def _add_block(
    hessian: Array, term: Term, own: LinearPredictor, other: LinearPredictor, entry: Numeric
) -> None:
    """`other` comes no later than `own`, so it has a design if `own` does."""
    if _is_zero(entry):
        return
    work.HESSIAN_BLOCK.charge(len(hessian) * len(term))
    if own.design is None or other.design is None:
        block = _first_moment(term, other, entry, len(hessian))[:, None]
    else:
        weights = _weighted(term, entry, len(hessian))
        block = term.designs[own.design].cross(weights, term.designs[other.design])
    hessian[:, own.inputs, other.inputs] += block
    if own is not other:
        hessian[:, other.inputs, own.inputs] += block.mT


def _later_inputs(found: AmongNeighbours, totals: Array) -> int:
    """Where the arguments after the first begin. Each is one number, and one input, at the end."""
    return totals.shape[1] - (found.rows.size - 1)


def _add_neighbours(
    hessian: Array, term: Term, of_first: Sequence[LinearPredictor], second: AmongNeighbours
) -> None:
    """The tridiagonal block of the later arguments, and their border with the first's inputs."""
    rows, later = second.rows, _later_inputs(second, hessian)
    (with_lower, in_lower), (with_upper, across, in_upper) = (
        [_weighted(term, entry, len(hessian)) for entry in row] for row in second.entries[1:]
    )
    at, beside = np.arange(later, hessian.shape[1]), rows.totals(across)[:, :-1]
    hessian[:, at, at] += rows.totals(in_lower, in_upper)
    hessian[:, at[1:], at[:-1]] += beside
    hessian[:, at[:-1], at[1:]] += beside
    for own in of_first:
        if own.design is None:
            border = rows.totals(with_lower, with_upper)[:, :, None]
        else:
            border = rows.products(with_lower, with_upper, term.designs[own.design].columns.T)
        hessian[:, later:, own.inputs] += border
        hessian[:, own.inputs, later:] += border.mT


def _add_entries(
    hessian: Array,
    term: Term,
    predictors: Sequence[LinearPredictor],
    entries: Mapping[tuple[int, int], Numeric],
) -> None:
    places = defaultdict(list)
    for place, own in enumerate(predictors):
        places[own.argument].append(place)
    for (i, j), entry in entries.items():
        for a, b in product(places[i], places[j]):
            if i != j or a >= b:
                _add_block(hessian, term, predictors[max(a, b)], predictors[min(a, b)], entry)


def _rank_one(
    shape: tuple[int, ...], term: Term, predictors: Sequence[LinearPredictor], vector: Sequence[Any]
) -> Array:
    """Σ w v vᵀ over rows, where v stacks each predictor's row of J times its entry of `vector`."""
    (count, size, _), total = shape, np.zeros(shape)
    work.HESSIAN_BLOCK.charge(count * size * len(term))
    for rows in blocks(len(term), count * size, _HELD_VALUES):
        weights = term.weights[:, None, rows]
        stacked = np.empty((count, size, weights.shape[2]))
        for own in predictors:
            entry = np.atleast_2d(vector[own.argument])
            entry = entry[:, None, rows if entry.shape[1] > 1 else slice(None)]
            if own.design is None:
                stacked[:, own.inputs] = entry
            else:
                columns = term.designs[own.design].take(rows).dense()
                np.multiply(entry, columns, out=stacked[:, own.inputs])
        if not weights.all():
            # What padding holds does not count, even if it is not finite.
            np.copyto(stacked, 0, where=weights == 0)
        total += (stacked if term.is_unweighted else stacked * weights) @ stacked.mT
    return total
