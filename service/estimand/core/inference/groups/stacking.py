"""Which groups may share a stack. With predictors, they share a basis for their coefficients."""

from collections.abc import Iterable, Iterator

import numpy as np

from estimand.core import work
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.posterior.matching import censored_powers
from estimand.core.model.elemental_starts import SCORED_ROWS
from estimand.core.model.likelihood import ROUGH_ROWS
from estimand.core.model.model import Model
from estimand.core.model.regions import data_bounds
from estimand.core.numerics.arrays import Index, Mask, blocks

_SHORT = 8  # padding a group to this many rows costs less than a stack of its own
# A stack is large enough to spread NumPy's fixed costs, and small enough to stay in the cache.
_STACK_CELLS, _STACK_GROUPS = 2**18, 4_096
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


def stacks(partition: Partition, groups: Index) -> Iterator[Index]:
    """Groups that are censored alike, and within a factor of two in size; then the others."""
    if len(groups) == 1:
        yield groups
        return
    whole, sizes = partition.whole, partition.sizes
    is_stacked = sizes[groups] <= most_stacked_rows(whole)
    is_stacked &= (sizes[groups] > 0) | (whole.encoding is None)
    for censored in by_censoring(partition, groups[is_stacked]):
        octaves = np.ceil(np.log2(sizes[censored].clip(_SHORT))) * (sizes[censored] > 0)
        for alike in _split(censored, octaves):
            cells = sizes[alike].max() * _values_per_row(whole)
            width = max(cells, _STACK_CELLS // _STACK_GROUPS) + whole.layout.size**2
            for block in blocks(len(alike), width, _STACK_CELLS):
                yield from _sharing_a_basis(partition, alike[block])
    yield from alone(groups[~is_stacked])


def alone(groups: Index) -> Iterable[Index]:
    """Each in a batch of its own."""
    return groups[:, None]


def by_prior(partition: Partition, groups: Index) -> list[Index]:
    return _split(groups, np.array([id(partition.priors[group]) for group in groups.tolist()]))


def by_censoring(partition: Partition, groups: Index) -> list[Index]:
    """What is exact depends on whether rows are truncated, and on how they are censored."""
    return _split(groups, partition.censoring[groups])


def by_censored_power(partition: Partition, stack: Index) -> list[Index]:
    """A sampled posterior's default prior on a scale depends on how many rows are censored."""
    if not partition.censoring[stack[0]]:
        return [stack]
    return _split(stack, censored_powers(partition.observed(stack)))


def by_commonest_label(partition: Partition, parts: Iterable[Index]) -> Iterable[Index]:
    """A stack of categorical fits writes one label's chance as what the others leave: never 0."""
    rows, free = partition.whole.rows, partition.whole.layout.free
    if not (partition.whole.family.multinomial and free):
        return parts
    counts = np.zeros((len(partition.labels), len(rows.categories)))
    np.add.at(counts, (partition.codes, rows.x[0].astype(np.intp)), rows.weights[0])
    commonest = counts[:, free].argmax(axis=1)
    return [alike for groups in parts for alike in _split(groups, commonest[groups])]


def _split(groups: Index, keys: np.ndarray) -> list[Index]:
    """The groups that share each key, in the order of their first members."""
    order = np.argsort(keys, kind="stable")
    parts = np.split(groups[order], np.flatnonzero(np.diff(keys[order])) + 1)
    return sorted((part for part in parts if len(part)), key=lambda part: part[0])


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


def _values_per_row(model: Model) -> int:
    """About how many numbers a stack holds for each of its rows."""
    if model.encoding is None:
        return 1
    return _VALUES_OF_STARTS if model.family.tolerates_far_rows else model.layout.size


def _sharing_a_basis(partition: Partition, groups: Index) -> Iterator[Index]:
    """Stacks whose basis suits all their groups, and lone groups that none would."""
    if partition.whole.encoding is None or len(groups) == 1:
        yield groups
        return
    work.GROUPS.charge()
    parts = _parts_by_basis(partition.observed(groups))
    for part in parts:
        yield from _sharing_a_basis(partition, groups[part]) if len(parts) > 1 else [groups]


def _parts_by_basis(stack: Model) -> list[Index]:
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
        # They are halved along the predictor whose mean differs most between them.
        design = stack.regressions[0].design
        means = design.transposed_times(weights / stack.rows.n[:, None])[is_apart]
        order = means[:, means.var(axis=0).argmax()].argsort()
        parts += np.array_split(np.flatnonzero(is_apart)[order], 2)
    others = np.setdiff1d(np.arange(stack.n_problems), np.concatenate(parts))
    return [*filter(len, parts), *alone(others)]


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
