"""Stand-ins for a likelihood of very many rows, for searches that take many of its values."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.target import Sum, Target
from estimand.core.model.corrected import Corrected
from estimand.core.model.likelihood import ROUGH_ROWS, Likelihood, thin
from estimand.core.model.model import Model
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import Array, blocks
from estimand.core.numerics.binning import bin_values

# Rows within this many scales of a corner stay as they are: a few bins' worth, and at least this
# many standard errors.
_REACH, _ERRORS = 0.04, 12.0
# On each side of those.
_BINS = 128


def from_few_rows(model: Model, target: Target, point: Array) -> Target:
    """The target from binned or sampled rows, corrected to its own value and gradient at `point`.

    Over an interval of so many rows, what is left is their error in the curvature. It is the
    target itself where the rows are few already.
    """
    kernel, parts = model.kernel, target.parts if isinstance(target, Sum) else [target]
    others = [part for part in parts if part is not kernel]
    if model.n_problems > 1 or len(others) == len(parts) or not isinstance(kernel, Likelihood):
        return target
    if model.has_corners_at_rows or (few := kernel.thinned) is None:
        return target
    if model.family.rounded(1.0) is not None:
        centre, reach = corner_window(model, point)
        terms = [part for term in kernel.terms for part in _beside(kernel, term, centre, reach)]
        few = replace(kernel, terms=terms)
    near = Corrected.at(point, kernel, few)
    return Sum([near, *others]) if near.is_finite else target


def with_sharpest_rows(kernel: Likelihood, point: Array) -> Likelihood:
    """The rows whose curvature is greatest at `point` as they are, and a sample of the others.

    Near a corner of the density, or an end of its support, a few rows hold most of the curvature.
    """
    terms = []
    for term in kernel.terms:
        if len(term) < 4 * ROUGH_ROWS:
            terms.append(term)
            continue
        parts = map(term.take, blocks(len(term)))
        curvatures = np.hstack([_curvatures(kernel, part, point) for part in parts])
        is_sharp = np.zeros(len(term), dtype=bool)
        is_sharp[curvatures.argpartition(-ROUGH_ROWS)[-ROUGH_ROWS:]] = True
        others = np.flatnonzero(~is_sharp)
        sampled, weights = thin(term.y[:, others], term.weights[:, others], ROUGH_ROWS)
        sample = replace(term.take(others[sampled]), weights=weights)
        terms += [term.take(np.flatnonzero(is_sharp)), sample]
    return replace(kernel, terms=terms)


def _curvatures(kernel: Likelihood, term: Term, point: Array) -> Array:
    """Of each row, in the first argument; infinite for a row that `point` rules out."""
    found = kernel.by_row(term, point, 2)
    return np.where(found.value > -np.inf, np.abs(found.second[0][0] * term.weights), np.inf)[0]


def corner_window(model: Model, point: Array) -> tuple[float, float]:
    """Of a density with a corner: its location, and how far from there no corner is binned away."""
    location, log_scale = (part.item() for part in model.arguments.scalars(point).values())
    return location, np.exp(log_scale) * max(_REACH, _ERRORS / np.sqrt(len(model.rows)))


def _beside(kernel: Likelihood, term: Term, centre: float, reach: float) -> list[Term]:
    """The rows within reach, and bins of those on each side."""
    if not kernel.can_bin(term):
        return [term]
    sides = np.digitize(term.y[0], [centre - reach, centre + reach])
    below, within, above = (term.take(np.flatnonzero(sides == side)) for side in range(3))
    return [
        within,
        *(
            Term(term.kind, *bin_values(part.y, part.weights, _BINS))
            if len(part) > 2 * _BINS
            else part
            for part in (below, above)
        ),
    ]
