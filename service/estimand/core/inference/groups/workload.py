"""The bound on the work of many groups, which refuses a request as soon as it can be foreseen.

Some work follows from the request alone. That of fitting depends on the rows, so it is counted on
the first batches and projected to those like them.
"""

import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from estimand.core.limits import Limits
from estimand.core.problem import GroupsProblem

# In units of work, as in `core/work.py`: to cut out and check a row, to build and encode one
# summary of an answer, and one entry of its lists.
_A_ROW, _A_SUMMARY, _AN_ENTRY = 0.3, 0.6, 0.1
# An answer is sized as if it had a posterior's summaries, and an estimate has about this share.
_OF_AN_ESTIMATE = 0.5
# For each draw of a group: to summarise a quantity, to find one value of a prediction, to rank the
# group, and to summarise its difference and lift.
_TO_SUMMARISE, _TO_PREDICT, _TO_RANK, _FROM_BASELINE = 0.04, 0.2, 0.03, 0.09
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
        self._foreseen = _A_ROW * rows

    @property
    def left(self) -> float:
        return self._limits.max_group_work - self._foreseen

    def foresee(self, work: float) -> None:
        self._foreseen += work
        self.check(0)

    def check(self, more: float) -> None:
        self._limits.check("max_group_work", self._foreseen + more, _WHAT)


def work_of_answer(summaries: int, entries: int, is_posterior: bool) -> float:
    return _A_SUMMARY * summaries * (1 if is_posterior else _OF_AN_ESTIMATE) + _AN_ENTRY * entries


def work_of_comparing(request: GroupsProblem, groups: int, a_draw: float = 0.0) -> float:
    """`a_draw` is the work of making each one, beyond looking up a quantile."""
    if request.compare is None:
        return 0.0
    each = a_draw + _TO_RANK + _FROM_BASELINE * (request.compare.baseline is not None)
    return groups * _draws(request) * each


def work_of_members(request: GroupsProblem, kinds: int, predicted: int, a_draw: float) -> float:
    """Of pooled groups' `derived`, and of the `predicted` values of each."""
    each = len(request.problem.derived) * (a_draw + _TO_SUMMARISE)
    each += a_draw + predicted * _TO_PREDICT if predicted else 0.0
    return kinds * _draws(request) * each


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

    def after(self, kind: Hashable, count: int, work: float) -> float:
        """Of the batches of this kind, once another with `count` groups has taken `work`."""
        self._left[kind] -= count
        self._done[kind] += count
        self._rates[kind].append(work / count)
        if self._done[kind] < _TELLING_GROUPS:
            return 0.0
        return self._left[kind] * statistics.median_low(self._rates[kind][-_RECENT_BATCHES:])
