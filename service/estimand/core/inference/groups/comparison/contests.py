"""The largest of many quantities, from draws that arrive a few groups at a time.

Values are (groups, runs, draws in a run), and larger is better. Every figure is given for each
run, so that the runs' spread is its Monte Carlo error. Memory does not grow with the groups.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from estimand.core.numerics.arrays import Array, Index

# Its multiples, modulo 1, spread more evenly than random numbers do.
_GOLDEN = 0.6180339887498949
_NO_CHANCE = -36.0  # the log of a probability that is lost beside 1


@dataclass(frozen=True, slots=True)
class Standings:
    chances: Array
    """(groups, runs): the probability of being the largest."""
    expected_best: Array
    """(runs,)."""


class Contest(Protocol):
    def enter(self, groups: Index, values: Array) -> None: ...

    def beats(self, values: Array, baseline: Array) -> Array:
        """P(value > baseline) + P(value = baseline) / 2, as (groups, runs)."""

    def outcome(self, count: int) -> Standings: ...


class Paired:
    """Groups that depend on each other: draw i of every group belongs to one joint draw."""

    def __init__(self, weights: Array, rng: np.random.Generator) -> None:
        """`weights` (runs, draws in a run) add up to 1 in each run."""
        self._weights, self._rng = weights, rng
        self._best = np.full(weights.shape, -np.inf)
        self._winner = np.zeros(weights.shape, dtype=np.intp)
        self._tied = np.zeros(weights.shape)

    def enter(self, groups: Index, values: Array) -> None:
        """Of the groups that tie in a draw, each is as likely as any other to keep it."""
        best = np.maximum(self._best, values.max(axis=0))
        level = values == best
        newcomers = level.sum(axis=0)
        self._tied = np.where(best > self._best, 0, self._tied) + newcomers
        lot = self._rng.random(best.shape) * self._tied
        taken = lot < newcomers
        chosen = (level[:, taken].cumsum(axis=0) > lot[taken]).argmax(axis=0)
        self._best, self._winner[taken] = best, groups[chosen]

    def beats(self, values: Array, baseline: Array) -> Array:
        return np.vecdot((values > baseline) + 0.5 * (values == baseline), self._weights)

    def outcome(self, count: int) -> Standings:
        runs = zip(self._winner, self._weights, strict=True)
        chances = np.stack([np.bincount(winner, weights, count) for winner, weights in runs], 1)
        return Standings(chances.astype(float), np.vecdot(self._best, self._weights))


@dataclass(frozen=True, slots=True)
class _Leaders:
    """The draws of one run that could be the largest, in falling order."""

    values: Array
    lots: Array
    """Evenly spread over each group's draws, to order equal values."""
    ranks: Array
    """How many of its own group's draws it is at least."""
    groups: Index

    def joined(self, other: "_Leaders") -> "_Leaders":
        values, lots, ranks, groups = (
            np.concatenate((getattr(self, name), getattr(other, name))) for name in self.__slots__
        )
        order = np.argsort(-values)
        if (values[order[1:]] == values[order[:-1]]).any():
            order = np.lexsort((lots, -values))
        joined = _Leaders(values[order], lots[order], ranks[order], groups[order])
        kept = joined.log_none_above() > _NO_CHANCE
        return _Leaders(*(getattr(joined, name)[kept] for name in self.__slots__))

    def log_none_above(self) -> Array:
        """log Πⱼ Fⱼ at each draw: passing a draw of rank r scales its own F by (r − 1) / r."""
        return np.concatenate(([0.0], np.log1p(-1 / self.ranks[:-1]).cumsum()))


class IndependentContest:
    """Independent groups with equally weighted draws: every combination of draws counts.

    A draw x of group i is the largest with probability Πⱼ Fⱼ(x) / n over the other groups j. With
    stratified draws each F is good to 1 / n, where pairing draws off would give 1 / √n.
    """

    def __init__(self, runs: int, rng: np.random.Generator) -> None:
        nothing = np.empty(0)
        self._leaders = [_Leaders(nothing, nothing, nothing, nothing.astype(np.intp))] * runs
        self._rng = rng

    def enter(self, groups: Index, values: Array) -> None:
        ordered, length = np.sort(values, axis=2), values.shape[2]
        lots = (np.arange(length) * _GOLDEN + self._rng.random((*values.shape[:2], 1))) % 1
        if (ordered[..., 1:] == ordered[..., :-1]).any():
            lots = np.take_along_axis(lots, np.lexsort((-lots, ordered)), axis=2)
        for run, leaders in enumerate(self._leaders):
            least = leaders.values[-1] if len(leaders.values) else -np.inf
            own, place = np.nonzero(ordered[:, run] >= max(least, ordered[:, run, 0].max()))
            if len(own):
                at = (own, run, place)
                entered = _Leaders(ordered[at], lots[at], place + 1.0, groups[own])
                self._leaders[run] = leaders.joined(entered)

    def beats(self, values: Array, baseline: Array) -> Array:
        ordered, against = np.sort(values, axis=2), np.sort(baseline, axis=1)
        below = [
            own.searchsorted(ordered[:, run], "left") + own.searchsorted(ordered[:, run], "right")
            for run, own in enumerate(against)
        ]
        return np.stack([count.mean(axis=1) for count in below], axis=1) / (2 * values.shape[2])

    def outcome(self, count: int) -> Standings:
        chances, best = [], []
        for leaders in self._leaders:
            each = np.exp(leaders.log_none_above()) / leaders.ranks
            each /= each.sum()
            chances.append(np.bincount(leaders.groups, each, count))
            best.append(each @ leaders.values)
        return Standings(np.stack(chances, axis=1), np.array(best))
