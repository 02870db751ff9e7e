"""Maximum likelihood and MAP for each group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.core.errors import NotConverged, Refusal
from estimand.core.inference.groups.answering import answer_groups
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.groups.streams import own_seed
from estimand.core.inference.maximum.bootstrap import check_bootstrap
from estimand.core.inference.maximum.fit import fit_model
from estimand.core.inference.maximum.sandwich import check_robust, sandwich_field
from estimand.core.inference.point_results import point_results
from estimand.core.model.model import Model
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
    def solve(groups: Index) -> Sequence[MleResult | MapResult | Refusal | None]:
        model = partition.model(groups)
        if len(groups) > 1:
            return _of_stack(model, request)
        return [_of_one(model, request, partition.labels[groups[0]])]

    found = answer_groups(partition, _batches(partition), solve)
    return Groups(groups=found, n_dropped=partition.whole.rows.n_dropped)


def _batches(partition: Partition) -> Iterator[Index]:
    groups = np.arange(len(partition.labels))
    if sandwich_field(partition.whole) is not None:
        return iter(groups[:, None])
    parts = (
        part for alike in partition.by_prior(groups) for part in partition.by_commonest_label(alike)
    )
    return (stack for part in parts for stack in partition.stacks(part))


def _of_stack(model: Model, request: GroupsProblem) -> list[MleResult | MapResult | Refusal | None]:
    """Where the answers take one problem at a time, the stack still finds the groups with none."""
    problem = request.problem
    found: list[MleResult | MapResult | Refusal | None]
    resampled = problem.interval_method == "bootstrap"
    if resampled or problem.curves or problem.store or problem.marginal_effects:
        refusals = fit_model(model).refusals
        found = [refusals.get(place) for place in range(model.n_problems)]
    else:
        found = [*point_results(model, request.include)]
    if model.encoding is None:
        return found
    # A search that stalls in the stack's basis may not in the group's own.
    return [None if isinstance(each, NotConverged) else each for each in found]


def _of_one(model: Model, request: GroupsProblem, label: str) -> MleResult | MapResult | Refusal:
    if model.problem.interval_method != "bootstrap":
        return point_results(model, request.include)[0]
    seed = request.problem.seed or 0
    own = replace(model.problem, seed=own_seed(seed, label))
    (found,) = point_results(replace(model, problem=own), request.include)
    if isinstance(found, Refusal):
        return found
    return replace(found, diagnostics=replace(found.diagnostics, seed=seed))
