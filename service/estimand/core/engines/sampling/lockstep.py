"""Samplers that run side by side, so that their draws are examined in one batch.

Each problem draws from its own stream, and decides for itself what to try next. Examining draws
takes hundreds of NumPy calls, however many there are, so a sampler is a generator that pauses
there: it yields a `Candidate`, and is sent its `Findings`. A lone sampler is a batch of one.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from estimand.core import work
from estimand.core.engines.diagnostics.summaries import summarise
from estimand.core.engines.diagnostics.tails import MAX_PARETO_K, pareto_k
from estimand.core.engines.draws import Draws, DrawSummary, Goal
from estimand.core.errors import NotConverged
from estimand.core.numerics.arrays import Array

Found = TypeVar("Found")


@dataclass(frozen=True, slots=True)
class Candidate:
    """Weighted draws, enough of which are effective. Goals may differ only in their `values`."""

    goal: Goal
    points: Array
    draws: Draws
    far_draws: Callable[[], tuple[Array, Array]]
    """Values and weights from further into the tails."""


@dataclass(frozen=True, slots=True)
class Findings:
    """Of a candidate whose weights have a tail that is light enough to trust."""

    pareto_k: float
    values: Array
    summary: DrawSummary


Sampling = Generator[Candidate, Findings | None, Found]


def run_alone(sampling: Sampling[Found]) -> Found:
    (found,) = run_together([sampling])
    if isinstance(found, NotConverged):
        raise found
    return found


@np.errstate(all="ignore")
def run_together(samplings: Sequence[Sampling[Found]]) -> list[Found | NotConverged]:
    """Each fails alone, and none may use up the work that the others need."""
    found: dict[int, Found | NotConverged] = {}
    replies: dict[int, Findings | None] = dict.fromkeys(range(len(samplings)))
    while replies:
        batches: dict[tuple[int, int], dict[int, Candidate]] = defaultdict(dict)
        for place, reply in replies.items():
            try:
                with work.share() if len(samplings) > 1 else nullcontext():
                    candidate = samplings[place].send(reply)
                batches[len(candidate.points), candidate.draws.runs][place] = candidate
            except StopIteration as end:
                found[place] = end.value
            except NotConverged as failure:
                found[place] = failure.with_traceback(None)
        replies = {}
        for batch in batches.values():
            replies.update(zip(batch, _examine([*batch.values()]), strict=True))
    return [found[place] for place in range(len(samplings))]


def _examine(candidates: Sequence[Candidate]) -> list[Findings | None]:
    """They have the same number of draws, in the same number of runs."""
    weights = np.array([each.draws.weights for each in candidates])
    shapes = pareto_k(weights)
    places = np.flatnonzero(~(shapes > MAX_PARETO_K))
    findings: list[Findings | None] = [None] * len(candidates)
    if not places.size:
        return findings
    trusted = [candidates[place] for place in places.tolist()]
    values = [each.goal.values(each.points) for each in trusted]
    goal, width = trusted[0].goal, values[0].shape[1]

    def far_draws(column: int) -> tuple[Array, Array]:
        far, far_weights = trusted[column // width].far_draws()
        return far[:, column % width], far_weights

    if len(trusted) == 1:
        columns, draws = values[0], trusted[0].draws
    else:
        columns = np.concatenate([own.T for own in values]).T
        draws = replace(trusted[0].draws, weights=weights[places.repeat(width)])
    bounded = None if goal.bounded is None else np.tile(goal.bounded, len(trusted))
    summary = summarise(columns, draws, goal.level, goal.quantiles, bounded, far_draws)
    for rank, place in enumerate(places):
        own = summary.take(slice(rank * width, (rank + 1) * width))
        findings[place] = Findings(float(shapes[place]), values[rank], own)
    return findings
