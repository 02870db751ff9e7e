"""Maximum likelihood and MAP for each group."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.core.errors import NotConverged, Refusal
from estimand.core.inference.groups import stacking
from estimand.core.inference.groups.answering import answer_groups
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.maximum.bootstrap import check_bootstrap
from estimand.core.inference.maximum.sandwich import check_robust, sandwich_field
from estimand.core.inference.point_results import point_results
from estimand.core.numerics.arrays import Index
from estimand.core.problem import GroupsProblem
from estimand.core.results.groups import Groups
from estimand.core.results.point import MapResult, MleResult

_Answer = MleResult | MapResult | Refusal


def groups_mle(request: GroupsProblem) -> Groups[MleResult]:
    partition = Partition(request, with_prior=False)
    check_robust(request.problem, partition.whole)
    check_bootstrap(partition.whole)
    return _fit(partition, request)


def groups_map(request: GroupsProblem) -> Groups[MapResult]:
    return _fit(Partition(request, with_prior=True), request)


def _fit(partition: Partition, request: GroupsProblem) -> Groups[Any]:
    def solve(groups: Index) -> Sequence[_Answer | None]:
        if request.problem.interval_method == "bootstrap":
            return [_bootstrapped(partition, groups, request)]
        found = point_results(partition.model(groups), request.include)
        if len(groups) == 1 or partition.whole.encoding is None:
            return found
        # A search that stalls in the stack's basis may not in the group's own.
        return [None if isinstance(each, NotConverged) else each for each in found]

    found = answer_groups(partition, _batches(partition), solve)
    return Groups(groups=found, n_dropped=partition.whole.rows.n_dropped)


def _batches(partition: Partition) -> Iterable[Index]:
    problem, groups = partition.whole.problem, np.arange(len(partition.labels))
    is_single = problem.interval_method == "bootstrap" or sandwich_field(partition.whole)
    if is_single or problem.curves or problem.store or problem.marginal_effects:
        return stacking.alone(groups)
    parts = stacking.by_commonest_label(partition, stacking.by_prior(partition, groups))
    return (stack for part in parts for stack in stacking.stacks(partition, part))


def _bootstrapped(partition: Partition, groups: Index, request: GroupsProblem) -> _Answer:
    """One group draws from its own stream, and reports the request's seed."""
    model, seed = partition.model(groups), request.problem.seed or 0
    own = replace(model.problem, seed=partition.seed_of(groups[0], seed))
    (found,) = point_results(replace(model, problem=own), request.include)
    if isinstance(found, Refusal):
        return found
    return replace(found, diagnostics=replace(found.diagnostics, seed=seed))
