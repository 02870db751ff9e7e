"""One table cut into groups, each with its rows, its prior and its random numbers."""

from dataclasses import replace
from functools import cached_property
from hashlib import blake2b

import numpy as np

from estimand.core.errors import Fault, InvalidRequest, Refusal
from estimand.core.inference.groups.answer_size import checked_answer_size
from estimand.core.inference.groups.workload import Workload, work_of_answer
from estimand.core.model.building import read_layout
from estimand.core.model.model import Model, build_model
from estimand.core.model.pilot_priors import widened
from estimand.core.numerics.arrays import Index
from estimand.core.priors.placement import Prior
from estimand.core.problem import GroupsProblem, Problem

# The bits of a group's `censoring`. Right censoring is apart, since some conjugate pairs take it.
_CENSORED, _NOT_ONLY_RIGHT, _TRUNCATED = 1, 2, 4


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
        self.codes, self._order = codes, np.argsort(codes, kind="stable")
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

    def seed_of(self, group: int, seed: int) -> int:
        """From its label, so that a group's answer does not depend on which others there are."""
        text = f"{seed}:{self.labels[group]}".encode(errors="surrogatepass")
        return int.from_bytes(blake2b(text, digest_size=16).digest())

    @cached_property
    def censoring(self) -> Index:
        """A code for each group, which is 0 where no row is censored or truncated."""
        rows, bits = self.whole.rows, np.zeros(len(self.labels), dtype=np.intp)
        if rows.censored is not None and rows.high is not None:
            bits[self.codes[rows.censored[0]]] |= _CENSORED
            bits[self.codes[(rows.censored & np.isfinite(rows.high))[0]]] |= _NOT_ONLY_RIGHT
        if rows.floor is not None and rows.ceiling is not None:
            truncated = np.isfinite(rows.floor[0]) | np.isfinite(rows.ceiling[0])
            bits[self.codes[truncated]] |= _TRUNCATED
        return bits

    def model(self, groups: Index) -> Model:
        """Of one group, or of a stack; under the first one's prior."""
        model = widened(self.observed(groups))
        if self._compares or len(groups) > 1:
            return model
        return self._with_own_levels(model, self.labels[groups[0]])

    def observed(self, groups: Index) -> Model:
        """As `model`, but before the pilot fits that widen a default prior."""
        starts, sizes = self._starts[groups, None], self.sizes[groups, None]
        places = np.arange(sizes.max())
        real = places < sizes
        index = self._order[starts + places * real]
        table = self.whole.rows
        rows = table.take(index[0]) if len(groups) == 1 else table.stack(index, real)
        if rows.floor is not None and not self.censoring[groups[0]] & _TRUNCATED:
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
