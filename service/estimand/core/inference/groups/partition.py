"""One table cut into groups, and the groups gathered into stacks that are fitted side by side."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from estimand.core import work
from estimand.core.errors import (
    Fault,
    InvalidRequest,
    Refusal,
)
from estimand.core.inference.groups import stacking
from estimand.core.inference.groups.include import checked_answer_size
from estimand.core.inference.groups.workload import Workload, work_of_answer
from estimand.core.inference.posterior.matching import censored_powers
from estimand.core.model.building import read_layout
from estimand.core.model.model import Model, build_model
from estimand.core.model.pilot_priors import widened
from estimand.core.numerics.arrays import Index, blocks
from estimand.core.priors.placement import Prior
from estimand.core.problem import GroupsProblem, Problem

_TRUNCATED = 3  # added to a group's kind of censoring: 0 for none, 1 for right, 2 for other
_SHORT = 8  # padding a group to this many rows costs less than a stack of its own
# A stack is large enough to spread NumPy's fixed costs, and small enough to stay in the cache.
_STACK_CELLS, _STACK_GROUPS = 2**18, 4_096


class Partition:
    """Groups are numbered in the order of `labels`; those that have only a prior come last."""

    def __init__(
        self, request: GroupsProblem, with_prior: bool, is_posterior: bool = False
    ) -> None:
        self.whole = built = build_model(_with_stored_categories(request), with_prior)
        column, codes = request.problem.data.groups, built.rows.groups
        assert column is not None
        assert codes is not None
        self.labels = list(dict.fromkeys((*column.names, *request.group_priors)))
        self.workload = Workload(request.problem.limits, len(built.rows))
        size = checked_answer_size(request, built, len(self.labels))
        self.workload.foresee(work_of_answer(*size, is_posterior))
        self._own_priors, self._compares = request.group_priors, request.compare is not None
        self.priors = self._read_priors()
        self._codes, self._order = codes, np.argsort(codes, kind="stable")
        self.sizes = np.bincount(codes, minlength=len(self.labels))
        self._starts = self.sizes.cumsum() - self.sizes

    def _read_priors(self) -> list[Prior]:
        """Priors that are written alike are one object. Defaults scale to the whole table."""
        priors, known = [self.whole.prior] * len(self.labels), {}
        for group, label in enumerate(self.labels if self._own_priors else ()):
            if (given := self._own_priors.get(label)) is not None:
                if (text := repr(given)) not in known:
                    try:
                        known[text] = self.whole.read_prior(given)
                    except InvalidRequest as refusal:
                        raise self.located(refusal, label) from None
                priors[group] = known[text]
        return priors

    def kind_of(self, group: int) -> tuple[int, int]:
        """Groups of one kind are censored alike, and within a factor of two in size."""
        return self._censoring[group], int(self.sizes[group]).bit_length()

    def by_prior(self, groups: Index) -> list[Index]:
        return _split(groups, np.array([id(self.priors[group]) for group in groups.tolist()]))

    def by_commonest_label(self, groups: Index) -> list[Index]:
        """A stack of categorical fits writes one label as what the others leave: never a 0."""
        if not (self.whole.family.multinomial and self.whole.layout.free):
            return [groups]
        return _split(groups, self._commonest[groups])

    @cached_property
    def _commonest(self) -> Index:
        rows = self.whole.rows
        counts = np.zeros((len(self.labels), len(rows.categories)))
        np.add.at(counts, (self._codes, rows.x[0].astype(np.intp)), rows.weights[0])
        return counts[:, self.whole.layout.free].argmax(axis=1)

    def by_censoring(self, groups: Index) -> list[Index]:
        """What is exact depends on whether rows are truncated, and on how they are censored."""
        return _split(groups, self._censoring[groups])

    def by_censored_power(self, stack: Index) -> list[Index]:
        """A sampled posterior's default prior on a scale depends on how many rows are censored."""
        if not self._censoring[stack[0]]:
            return [stack]
        return _split(stack, censored_powers(self._observed(stack)))

    @cached_property
    def _censoring(self) -> Index:
        rows, kinds = self.whole.rows, np.zeros(len(self.labels), dtype=np.intp)
        if rows.censored is not None and rows.high is not None:
            kinds[self._codes[rows.censored[0]]] = 1
            kinds[self._codes[(rows.censored & np.isfinite(rows.high))[0]]] = 2
        if rows.floor is not None and rows.ceiling is not None:
            truncated = np.isfinite(rows.floor[0]) | np.isfinite(rows.ceiling[0])
            kinds[np.unique(self._codes[truncated])] += _TRUNCATED
        return kinds

    def stacks(self, groups: Index) -> Iterator[Index]:
        """Groups that are censored alike, and within a factor of two in size; then the others."""
        if len(groups) == 1:
            yield groups
            return
        whole, sizes = self.whole, self.sizes
        is_stacked = sizes[groups] <= stacking.most_stacked_rows(whole)
        is_stacked &= (sizes[groups] > 0) | (whole.encoding is None)
        for censored in self.by_censoring(groups[is_stacked]):
            octaves = np.ceil(np.log2(sizes[censored].clip(_SHORT))) * (sizes[censored] > 0)
            for alike in _split(censored, octaves):
                cells = sizes[alike].max() * stacking.values_per_row(whole)
                width = max(cells, _STACK_CELLS // _STACK_GROUPS) + whole.layout.size**2
                for block in blocks(len(alike), width, _STACK_CELLS):
                    yield from self._sharing_a_basis(alike[block])
        yield from groups[~is_stacked, None]

    def _sharing_a_basis(self, groups: Index) -> Iterator[Index]:
        """Stacks whose basis suits all their groups, and lone groups that none would."""
        if self.whole.encoding is None or len(groups) == 1:
            yield groups
            return
        work.GROUPS.charge()
        parts = stacking.parts_by_basis(self._observed(groups))
        for part in parts:
            yield from self._sharing_a_basis(groups[part]) if len(parts) > 1 else [groups]

    def model(self, groups: Index) -> Model:
        """Of one group, or of a stack; under the first one's prior."""
        model = widened(self._observed(groups))
        if self._compares or len(groups) > 1:
            return model
        return self._with_own_levels(model, self.labels[groups[0]])

    def _observed(self, groups: Index) -> Model:
        starts, sizes = self._starts[groups, None], self.sizes[groups, None]
        places = np.arange(sizes.max())
        real = places < sizes
        index = self._order[starts + places * real]
        table = self.whole.rows
        rows = table.take(index[0]) if len(groups) == 1 else table.stack(index, real)
        if rows.floor is not None and self._censoring[groups[0]] < _TRUNCATED:
            rows = replace(rows, floor=None, ceiling=None)
        return replace(self.whole, rows=rows).under(self.priors[groups[0]])

    def _with_own_levels(self, model: Model, label: str) -> Model:
        """Only a prior could settle the coefficient of a level that the group lacks."""
        layout, problem, rows = model.layout, model.problem, model.rows
        if not (model.encoding and model.encoding.levels and len(rows)):
            return model
        coefficients = (place for _, places in layout.coefficient_blocks for place in places)
        if not all(map(model.prior.is_flat, coefficients)):
            return model
        own_layout = read_layout(problem, model.family, rows)
        if own_layout.encoding == model.encoding:
            return model
        problem = replace(problem, prior=self._own_priors.get(label, problem.prior))
        own = Model(problem, replace(model.specification, layout=own_layout), rows)
        return own.under(own.read_prior(problem.prior)) if model.with_prior else own

    def located(self, refusal: Refusal, label: str) -> Refusal:
        """A fault in a group's own prior points to where that was written."""
        if not isinstance(refusal, InvalidRequest) or label not in self._own_priors:
            return refusal
        first, *others = (
            Fault(("group_priors", label, *fault.path[1:]), fault.message)
            if fault.path[:1] == ("prior",)
            else fault
            for fault in refusal.faults
        )
        return InvalidRequest(first.path, first.message, others)


def _split(groups: Index, keys: np.ndarray) -> list[Index]:
    """The groups that share each key, in the order of their first members."""
    order = np.argsort(keys, kind="stable")
    parts = np.split(groups[order], np.flatnonzero(np.diff(keys[order])) + 1)
    return sorted((part for part in parts if len(part)), key=lambda part: part[0])


def _with_stored_categories(request: GroupsProblem) -> Problem:
    """Labels that a group's stored posterior names are categories, as those of `prior` are."""
    problem = request.problem
    if problem.data.categories or not request.group_priors:
        return problem
    priors = (problem.prior, *request.group_priors.values())
    alphas = (prior.get("p", {}).get("alpha") for prior in priors)
    named = {label: 1.0 for alpha in alphas if isinstance(alpha, dict) for label in alpha}
    if not named:
        return problem
    probe = build_model(replace(problem, prior={"p": {"alpha": named}}), with_prior=False)
    return replace(problem, data=replace(problem.data, categories=probe.family.labels or None))
