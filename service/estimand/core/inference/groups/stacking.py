"""Which groups may share a stack. With predictors, they share a basis for their coefficients."""

import numpy as np

from estimand.core.model.elemental_starts import SCORED_ROWS
from estimand.core.model.likelihood import ROUGH_ROWS
from estimand.core.model.model import Model
from estimand.core.model.regions import data_bounds
from estimand.core.numerics.arrays import Index, Mask

# With more coordinates a fit is mostly arithmetic, and its profiles share one Hessian.
_MOST_COORDINATES = 16
# Of a group's Gram matrix in the shared basis. It leaves estimates ten digits.
_WORST_CONDITION = 1e5
# Past this it is singular to rounding, and most likely would be in any basis.
_SINGULAR = 1e13
# With fewer groups that a basis does not suit, fitting each is as cheap as seeking another.
_WORTH_HALVING = 8
# Residuals below this share of the rows' size may be an exact fit, which that basis would blur.
_LEAST_RESIDUAL = 1e-9
# A heavy-tailed regression ranks a hundred starts, and climbs from a score of them.
_VALUES_OF_STARTS = 25


def most_stacked_rows(model: Model) -> float:
    """A group with more goes alone, since its own request would work from a sample of its rows.

    It is −1 for the models that only ever take one problem.
    """
    family, layout = model.family, model.layout
    if model.encoding is None:
        return np.inf
    is_single = family.ordered or family.n_components > 1 or model.has_corners_at_rows
    if is_single or layout.effect_blocks or layout.size > _MOST_COORDINATES:
        return -1
    if any(
        len(places) and not layout.free_among(places) for _, places in layout.coefficient_blocks
    ):
        return -1
    return SCORED_ROWS if family.tolerates_far_rows else 2 * ROUGH_ROWS


def values_per_row(model: Model) -> int:
    """About how many numbers a stack holds for each of its rows."""
    if model.encoding is None:
        return 1
    return _VALUES_OF_STARTS if model.family.tolerates_far_rows else model.layout.size


def parts_by_basis(stack: Model) -> list[Index]:
    """The problems that its basis suits; any that are to go alone; and the rest, in two halves.

    The rest have predictors that lie apart, as successive periods do, and may suit a nearer basis.
    """
    weights, conditions = stack.rows.weights, np.ones(stack.n_problems)
    for regression in stack.regressions:
        values = np.linalg.eigvalsh(np.nan_to_num(regression.design.gram(weights)))
        conditions = np.maximum(conditions, values[:, -1] / np.abs(values[:, 0]))
    suits, is_apart = conditions < _WORST_CONDITION, conditions < _SINGULAR
    is_apart &= ~suits
    if suits.all():
        suits = ~_fit_all_but_exactly(stack)
    parts = [np.flatnonzero(suits)]
    if is_apart.sum() >= _WORTH_HALVING:
        means = stack.regressions[0].design.transposed_times(weights / stack.rows.n[:, None])[
            is_apart
        ]
        parts += np.array_split(
            np.flatnonzero(is_apart)[means[:, means.var(axis=0).argmax()].argsort()], 2
        )
    alone = np.setdiff1d(np.arange(stack.n_problems), np.concatenate(parts))
    return [*filter(len, parts), *alone[:, None]]


def _fit_all_but_exactly(stack: Model) -> Mask:
    """The problems of least squares that leave next to no residual."""
    if (solution := stack.condensed.least_squares) is None:
        return np.zeros(stack.n_problems, dtype=bool)
    size = np.abs(stack.sample.y).max(axis=1)
    return ~(np.abs(solution.residuals).max(axis=1) > _LEAST_RESIDUAL * size)


def can_sample_together(model: Model) -> bool:
    """Whether its checks of propriety, and its search for modes, take a stack."""
    family, problem = model.family, model.problem
    is_single = family.n_components > 1 or family.multinomial or family.support.atom
    is_single |= problem.store or bool(problem.marginal_effects) or model.rows.floor is not None
    return bool(model.layout.size) and not (is_single or data_bounds(family, model.rows))


def share_coordinates(stack: Model) -> bool:
    """Samplers measure a bounded coordinate from its bound, in its unit, which must be the same."""
    region = stack.region
    is_bounded = np.isfinite([region.lower[0], region.upper[0]]).any(axis=0)
    return not np.ptp(region.unit[:, is_bounded], axis=0).any()
