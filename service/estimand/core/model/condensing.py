"""Fewer rows with the same likelihood, up to a constant. Each density stays written once."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.design.least_squares import LeastSquares, least_squares
from estimand.core.design.matrix import Design, StackedDesign
from estimand.core.families.base.family import LOG_SD, Family
from estimand.core.families.base.sample import Sample
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.terms import Term, merge_duplicates
from estimand.core.numerics.arrays import Numeric

# Rows from which sorting them costs less than it saves. Tails cost far more than densities.
_WORTH_MERGING, _TAILS_WORTH_MERGING = 128, 6
# Up to this many rows are evaluated as fast as two.
_SHORT = 8


@dataclass(frozen=True, slots=True)
class Condensed:
    likelihood: Likelihood
    shortfall: Numeric | None = None
    """What to add to it for the value of the whole, where that is known without the rows."""
    least_squares: LeastSquares | None = None
    """For linear regression, each problem's solution, which its rows were condensed around."""
    fits_exactly: bool = False
    """All their residuals are no more than rounding error."""


def condense(whole: Likelihood, is_least_squares: bool) -> Condensed:
    if not any(term.designs for term in whole.terms):
        terms = [_shorten(term, whole.family) for term in whole.terms]
        unchanged = all(map(operator.is_, terms, whole.terms))
        return Condensed(whole, 0.0) if unchanged else Condensed(replace(whole, terms=terms))
    if is_least_squares and whole.rows and whole.arguments.regressions:
        return _condense_regression(whole)
    return Condensed(whole, 0.0)


def _shorten(term: Term, family: Family) -> Term:
    if term.kind == "exact" and term.offsets.keys() <= {0} and len(term) > _SHORT:
        sample = Sample(term.y, term.weights, term.trials, term.offset)
        if (sample.n > 0).all() and (few := family.condense(sample)) is not None:
            offsets = {} if few.offset is None else {0: few.offset}
            return Term("exact", few.y, few.weights, None, few.trials, offsets)
    counts = family.support.integer and len(term) >= _WORTH_MERGING
    if counts or (term.kind != "exact" and len(term) >= _TAILS_WORTH_MERGING):
        sampled = term.y[0, :: max(len(term) // 64, 1)]
        if term.offset is None and len(np.unique(sampled)) < len(sampled):
            return merge_duplicates(term)
    return term


def _condense_regression(whole: Likelihood) -> Condensed:
    """Σ w (y − Zu)² = ‖R(û − u)‖² + the residual sum of squares, where RᵀR = ZᵀWZ."""
    (term,) = whole.terms
    assert term.design is not None
    y, weights, shortfall = term.y_less_offset, term.weights, np.zeros(1)
    if (log_sds := term.offsets.get(LOG_SD)) is not None:
        shortfall = -np.vecdot(weights, log_sds)
        weights = weights * np.exp(-2 * log_sds)
    solution = least_squares(term.design, y, weights)
    squares = np.vecdot(weights, solution.residuals**2)
    rounding = (4 * np.finfo(float).eps) ** 2 * np.vecdot(weights, y**2)
    rounding[rounding == 0] = 1e-200

    values, vectors = np.linalg.eigh(solution.gram)
    count, width = values.shape
    shares = term.weights.sum(axis=1, keepdims=True) / (width + 1)
    roots = np.zeros((count, width, width + 1))
    roots[..., :-1] = vectors * np.sqrt(np.maximum(values, 0) / shares)[:, None]
    heights = np.vecmat(solution.coefficients, roots)
    heights[:, -1] = np.sqrt(np.maximum(squares, rounding) / shares[:, 0])
    design = Design(roots[0]) if count == 1 else StackedDesign(roots)
    few = Term("exact", heights, shares.repeat(width + 1, axis=1), designs=[design])
    is_exact = bool((squares <= rounding).all())
    return Condensed(replace(whole, terms=[few]), shortfall, solution, is_exact)
