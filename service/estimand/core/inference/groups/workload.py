"""The bound on the work of many groups, which refuses a request as soon as it can be foreseen.

Some work follows from the request alone. That of fitting depends on the rows, so it is counted on
the first batches and projected to those like them.
"""

import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from estimand.core import work
from estimand.core.limits import Limits
from estimand.core.problem import GroupsProblem

# An answer is sized as if it had a posterior's summaries, and an estimate has about this share.
_OF_AN_ESTIMATE = 0.5
# Lattices give about this many draws for each effective one that is asked for.
_DRAWS_AN_EFFECTIVE_ONE = 1.5
# One hard group says nothing of the rest. A median of three does, and so does a stack.
_TELLING_GROUPS = 3
_RECENT_BATCHES = 25  # enough for a steady median, and few enough to sort after each

_WHAT = "work of the groups, in about microseconds (send fewer at a time, or ask less of each)"


class Workload:
    """What a request's groups are known to need, beside the fits themselves."""

    def __init__(self, limits: Limits, rows: int) -> None:
        self._limits = limits
        self._foreseen = work.A_GROUPED_ROW * rows

    @property
    def left(self) -> float:
        return self._limits.max_group_work - self._foreseen

    def foresee(self, more: float) -> None:
        self._foreseen += more
        self.check(0)

    def check(self, more: float) -> None:
        self._limits.check("max_group_work", self._foreseen + more, _WHAT)


def work_of_answer(summaries: int, entries: int, is_posterior: bool) -> float:
    share = 1 if is_posterior else _OF_AN_ESTIMATE
    return work.A_SUMMARY_SENT * summaries * share + work.AN_ENTRY_SENT * entries


def work_of_comparing(request: GroupsProblem, groups: int, a_draw: float) -> float:
    """`a_draw` is the work of making each draw, beyond looking up a quantile."""
    if request.compare is None:
        return 0.0
    # A difference and a lift.
    summaries = 0 if request.compare.baseline is None else 2
    each = a_draw + work.A_DRAW_RANKED + summaries * work.SUMMARY.value
    return groups * _draws(request) * each


def work_of_pooling(
    request: GroupsProblem, kinds: int, predicted: int, cost: work.PoolCost
) -> float:
    """Of so many kinds of group, with their `derived` and the `predicted` values of each."""
    each = len(request.problem.derived) * (cost.draw + work.SUMMARY.value)
    each += cost.draw + predicted * work.A_DRAW_PREDICTED if predicted else 0.0
    return kinds * (cost.kind + _draws(request) * each)


def _draws(request: GroupsProblem) -> float:
    return _DRAWS_AN_EFFECTIVE_ONE * request.problem.min_ess


class Projection:
    """The work that batches still need. Those of one kind take about as much for each group."""

    def __init__(self, kinds: Sequence[Hashable], counts: Sequence[int]) -> None:
        self._left: Counter[Hashable] = Counter()
        for kind, count in zip(kinds, counts, strict=True):
            self._left[kind] += count
        self._done: Counter[Hashable] = Counter()
        self._rates: dict[Hashable, list[float]] = defaultdict(list)

    def after(self, kind: Hashable, count: int, spent: float) -> float:
        """Of the batches of this kind, once another with `count` groups has taken `spent`."""
        self._left[kind] -= count
        self._done[kind] += count
        self._rates[kind].append(spent / count)
        if self._done[kind] < _TELLING_GROUPS:
            return 0.0
        return self._left[kind] * statistics.median_low(self._rates[kind][-_RECENT_BATCHES:])
