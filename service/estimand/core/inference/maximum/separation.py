"""Prove separation: a direction d along which no row's likelihood falls, and some row's rises."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from estimand.core import work
from estimand.core.design.columns import assemble, numeric_columns
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask, spread_rows

# A linear program over this many rows takes milliseconds, and few rows decide its answer.
_FIRST_ROWS = 1000
# How far below 0 a margin may round, with columns of size 1 and |d| ≤ 1.
_SLACK = 1e-8
# A total margin below this is a hundred slacks, and no direction.
_LEAST_GAIN = 1e-6
# A column with less than this share of the largest entry of d is not named as a cause.
_NAMED_SHARE = 0.02
# A smaller column is left unscaled, since its reciprocal would be near overflow.
_LEAST_SCALE = 1e-300


def separating_columns(model: Model) -> list[int]:
    """The places of flat-prior coefficients that can grow for ever at no cost, largest first.

    They are of one equation: the main one, or that of the chance of a zero.
    """
    for equation, (block, _) in enumerate(model.layout.coefficient_blocks):
        is_chance = block.replaces is not None and block.replaces.role in ("atom", "inflation")
        if (not equation or is_chance) and (found := _separating(model, equation)):
            return found
    return []


def _separating(model: Model, equation: int) -> list[int]:
    layout, columns = model.layout, model.columns[equation]
    terms, moments, (_, own) = columns.terms, columns.moments, layout.coefficient_blocks[equation]
    flat = np.array([place for place in layout.free_among(own) if model.prior.is_flat(place)])
    if not flat.size or not len(model.rows):
        return []
    numeric = numeric_columns(terms)
    levels = [layout.parameters[place].role == "intercept" for place in flat]
    centre = np.where(numeric & any(levels) & (moments.sd > 0), moments.mean, 0.0)
    scale = np.hypot(moments.mean - centre, moments.sd)
    design = assemble(terms, len(model.rows), centre, np.where(scale > _LEAST_SCALE, scale, 1.0))
    margins = _margins(model, sparse.csr_array(design.columns.T), equation)
    # The later cuts, where there are any, have the last columns.
    gaps = [j for j, place in enumerate(layout.gaps, len(own)) if model.prior.is_flat(place)]
    margins = margins[:, [*(flat - own.start), *gaps]]
    # Where the intercepts alone can do it, the outcomes never vary, and no predictor is to blame.
    direction: Array = np.zeros(len(flat))
    if any(levels):
        direction[levels] = np.abs(_widest_direction(margins[:, np.flatnonzero(levels)]))
    if not direction.any():
        direction = np.abs(_widest_direction(margins))[: len(flat)]
    return [
        int(flat[j])
        for j in np.argsort(-direction)
        if direction[j] > _NAMED_SHARE * direction.max()
    ]


def _margins(model: Model, design: sparse.csr_array, equation: int) -> sparse.csr_array:
    """A matrix A such that no row's likelihood falls along d exactly where A d ≥ 0."""
    if model.family.ordered:
        return _ordered_margins(model, design)
    if model.rows.categories:
        labels = len(model.rows.categories)
        own, contrasts = model.rows.x[0].astype(np.intp), np.eye(labels)[:, 1:]
        return sparse.vstack(
            [
                sparse.hstack(
                    [design.multiply(sign[:, None]) for sign in (contrasts[own] - other).T]
                )
                for other in contrasts
            ],
            format="csr",
        )
    may_rise, may_fall = _free_directions_of_zeros(model) if equation else _free_directions(model)
    return sparse.vstack([design[~may_fall], -design[~may_rise]], format="csr")


def _ordered_margins(model: Model, design: sparse.csr_array) -> sparse.csr_array:
    """No cut may close in on a row, or on the cut below it.

    The columns are the design's, for xβ − cut[1], and the later cuts' distances from cut[1].
    """
    own, count = model.rows.x[0].astype(np.intp), len(model.layout.cuts)
    distances = sparse.eye_array(count, count - 1, k=-1, format="csr")
    has_above, has_below = own < count, own > 0
    parts = [
        [-design[has_above], distances[own[has_above]]],
        [design[has_below], -distances[own[has_below] - 1]],
        [None, distances[1:] - distances[:-1]],
    ]
    return sparse.block_array(parts, format="csr")


def _free_directions_of_zeros(model: Model) -> tuple[Mask, Mask]:
    """A row that may be 0 gains as the chance of a zero rises, and any other as it falls."""
    rows = model.rows
    may_be_zero = rows.extents()[1] < 0 if rows.censored is not None else False
    is_zero = (rows.at_zero | may_be_zero)[0]
    return is_zero, ~is_zero


def _free_directions(model: Model) -> tuple[Mask, Mask]:
    """Rows whose likelihood never falls as the linear predictor rises; and as it falls."""
    rows, support = model.rows, model.family.support
    at_most, at_least = rows.extents()
    top: Array | float = support.upper if rows.trials is None else rows.trials
    bottom: Array | float = support.lower
    if rows.floor is not None and rows.ceiling is not None:
        top, bottom = (
            np.minimum(top, rows.ceiling),
            np.maximum(bottom, rows.floor + support.integer),
        )
    if rows.censored is not None:
        # A censored count is above its low end, so at least 1 more.
        at_least = at_least + support.integer * rows.censored
    exact = True if rows.censored is None else ~rows.censored
    pinned = exact & np.bool_(not support.integer)
    # A hurdle's zeros say nothing of the main equation, and its least count is 1.
    silent = rows.at_zero & model.family.hurdle
    if model.family.hurdle and support.integer:
        bottom = np.maximum(bottom, 1)
    may_rise, may_fall = (at_most >= top) & ~pinned, (at_least <= bottom) & ~pinned
    return (may_rise | silent)[0], (may_fall | silent)[0]


def _widest_direction(margins: sparse.csr_array) -> Array:
    """Maximise Σ A d over A d ≥ 0 and |d| ≤ 1, adding rows only as they turn out to matter."""
    count, gain = margins.shape[0], margins.sum(axis=0)
    used: Index = spread_rows(count, _FIRST_ROWS) if count > _FIRST_ROWS else np.arange(count)
    options = {"primal_feasibility_tolerance": _SLACK / 10}
    while count:
        work.LINEAR_PROGRAM.charge(len(used) * len(gain))
        found = linprog(-gain, -margins[used], np.zeros(len(used)), bounds=(-1, 1), options=options)
        if not found.success or -found.fun < _LEAST_GAIN:
            break
        slack = margins @ found.x
        broken = np.setdiff1d(np.flatnonzero(slack < -_SLACK), used)
        if not broken.size:
            return found.x
        used = np.concatenate([used, broken[np.argsort(slack[broken])[:_FIRST_ROWS]]])
    return np.zeros(margins.shape[1])
