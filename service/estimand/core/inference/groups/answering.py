"""Solving a request's batches of groups in turn. Each group fails alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from estimand.core import work
from estimand.core.errors import PAST_ARITHMETIC, InvalidRequest, NotConverged, Refusal, TooLarge
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.groups.workload import Projection
from estimand.core.numerics.arrays import Index

Found = TypeVar("Found")
Solver = Callable[[Index], Sequence[Found | Refusal | None]]
"""The answers of some groups. None leaves a group of a stack to a fit of its own."""


def answer_groups(
    partition: Partition, batches: Iterable[Index], solve: Solver[Found]
) -> dict[str, Found | Refusal]:
    """A fault that every group meets alike is the request's."""
    allowed = partition.workload.left
    reason = f"{work.current().reason} Its groups are also held to ESTIMAND_MAX_GROUP_WORK."
    budget = work.Budget(allowed, lambda: allowed, reason)
    try:
        with budget:
            found = _stacks_first(partition, list(batches), solve)
    except NotConverged:
        partition.workload.check(budget.spent)
        raise
    faults = all(isinstance(each, InvalidRequest | TooLarge) for each in found.values())
    if faults and len(set(map(str, found.values()))) == 1:
        assert isinstance(found[0], Refusal)
        raise found[0]
    return {label: found[group] for group, label in enumerate(partition.labels)}


def _stacks_first(
    partition: Partition, batches: Sequence[Index], solve: Solver[Found]
) -> dict[int, Found | Refusal]:
    """Then the groups that are in none, or that theirs left unanswered."""
    found = dict(_in_turn(partition, [groups for groups in batches if len(groups) > 1], solve))
    alone = [groups for groups in batches if len(groups) == 1]
    alone += [np.array([group]) for group, answer in found.items() if answer is None]
    found.update(_in_turn(partition, alone, solve))
    return {group: answer for group, answer in found.items() if answer is not None}


def _in_turn(
    partition: Partition, batches: Sequence[Index], solve: Solver[Found]
) -> Iterator[tuple[int, Found | Refusal | None]]:
    """It stops as soon as the batches that are left seem to need more work than is allowed."""
    kinds, budget = [_kind_of(partition, groups[0]) for groups in batches], work.current()
    projection = Projection(kinds, [len(groups) for groups in batches])
    for groups, kind in zip(batches, kinds, strict=True):
        before = budget.spent
        answers = _solved(partition, groups, solve, is_last=groups is batches[-1])
        yield from zip(groups.tolist(), answers, strict=True)
        rest = projection.after(kind, len(groups), budget.spent - before)
        partition.workload.check(budget.spent + rest)


def _kind_of(partition: Partition, group: int) -> tuple[int, int]:
    """Groups cost about the same if they are censored alike, and within a factor of two in size."""
    return partition.censoring[group], int(partition.sizes[group]).bit_length()


def _solved(
    partition: Partition, groups: Index, solve: Solver[Found], is_last: bool
) -> Sequence[Found | Refusal | None]:
    work.GROUPS.charge()
    try:
        if len(groups) > 1:
            return solve(groups)
        with work.share(is_last):
            return solve(groups)
    except (Refusal, np.linalg.LinAlgError) as error:
        if len(groups) > 1 and not isinstance(error, InvalidRequest):
            # One group may be the cause.
            return [None] * len(groups)
        refusal = error if isinstance(error, Refusal) else NotConverged(PAST_ARITHMETIC)
        refusal.__traceback__ = None
        return [partition.located(refusal, partition.labels[g]) for g in groups.tolist()]
