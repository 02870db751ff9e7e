"""Maximum likelihood and MAP for each group."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.core.errors import Refusal
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.groups.streams import own_seed
from estimand.core.inference.maximum.bootstrap import check_bootstrap
from estimand.core.inference.maximum.sandwich import check_robust, sandwich_field
from estimand.core.inference.point_results import point_results
from estimand.core.numerics.arrays import Index
from estimand.core.problem import GroupsProblem
from estimand.core.results.groups import Groups
from estimand.core.results.point import MapResult, MleResult


def groups_mle(request: GroupsProblem) -> Groups[MleResult]:
    partition = Partition(request, with_prior=False)
    check_robust(request.problem, partition.whole)
    check_bootstrap(partition.whole)
    return _fit(partition, request)


def groups_map(request: GroupsProblem) -> Groups[MapResult]:
    return _fit(Partition(request, with_prior=True), request)


def _fit(partition: Partition, request: GroupsProblem) -> Groups[Any]:
    problem = request.problem

    def solve(groups: Index) -> Sequence[MleResult | MapResult | Refusal]:
        model = partition.model(groups)
        if problem.interval_method != "bootstrap":
            return point_results(model, request.include)
        seed = problem.seed or 0
        own = replace(model.problem, seed=own_seed(seed, partition.labels[groups[0]]))
        (found,) = point_results(replace(model, problem=own), request.include)
        if isinstance(found, Refusal):
            return [found]
        return [replace(found, diagnostics=replace(found.diagnostics, seed=seed))]

    found = partition.answers(_batches(partition), solve)
    return Groups(groups=found, n_dropped=partition.whole.rows.n_dropped)


def _batches(partition: Partition) -> list[Index]:
    model, problem = partition.whole, partition.whole.problem
    resampled = problem.interval_method == "bootstrap"
    sandwiched = sandwich_field(model) is not None
    has_extras = problem.curves or problem.store
    if model.encoding or resampled or sandwiched or has_extras:
        return list(np.arange(len(partition.labels))[:, None])
    parts = (part for alike in partition.by_prior() for part in partition.by_commonest_label(alike))
    return [stack for part in parts for stack in partition.stacks(part)]
