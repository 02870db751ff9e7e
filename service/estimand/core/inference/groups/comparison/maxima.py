"""The largest of many quantities, from draws that arrive a few groups at a time.

Values are (groups, runs, draws in a run), and larger is better. Every figure is given for each
run, so that the runs' spread is its Monte Carlo error. Memory does not grow with the groups.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from estimand.core.numerics.arrays import GOLDEN, Array, Index

_NO_CHANCE = -36.0  # the log of a probability that is lost beside 1


@dataclass(frozen=True, slots=True)
class Largest:
    chances: Array
    """(groups, runs): the probability of being the largest."""
    expected_best: Array
    """(runs,)."""


class RunningMaximum(Protocol):
    def add(self, groups: Index, values: Array) -> None: ...

    def beats(self, values: Array, baseline: Array) -> Array:
        """P(value > baseline) + P(value = baseline) / 2, as (groups, runs)."""

    def largest(self, count: int) -> Largest: ...


class JointMaximum:
    """Groups that depend on each other: draw i of every group belongs to one joint draw."""

    def __init__(self, weights: Array, rng: np.random.Generator) -> None:
        """`weights` (runs, draws in a run) add up to 1 in each run."""
        self._weights, self._rng = weights, rng
        self._best = np.full(weights.shape, -np.inf)
        self._argmax = np.zeros(weights.shape, dtype=np.intp)
        self._tied = np.zeros(weights.shape)

    def add(self, groups: Index, values: Array) -> None:
        """Of the groups that tie in a draw, each is as likely as any other to keep it."""
        best = np.maximum(self._best, values.max(axis=0))
        is_best = values == best
        added = is_best.sum(axis=0)
        self._tied = np.where(best > self._best, 0, self._tied) + added
        pick = self._rng.random(best.shape) * self._tied
        is_new = pick < added
        chosen = (is_best[:, is_new].cumsum(axis=0) > pick[is_new]).argmax(axis=0)
        self._best, self._argmax[is_new] = best, groups[chosen]

    def beats(self, values: Array, baseline: Array) -> Array:
        return np.vecdot((values > baseline) + 0.5 * (values == baseline), self._weights)

    def largest(self, count: int) -> Largest:
        runs = zip(self._argmax, self._weights, strict=True)
        chances = np.stack([np.bincount(argmax, weights, count) for argmax, weights in runs], 1)
        return Largest(chances.astype(float), np.vecdot(self._best, self._weights))


@dataclass(frozen=True, slots=True)
class _TopDraws:
    """The draws of one run that could be the largest, in falling order."""

    values: Array
    tie_breakers: Array
    """Evenly spread over each group's draws, to order equal values."""
    ranks: Array
    """How many of its own group's draws it is at least."""
    groups: Index

    def joined(self, other: "_TopDraws") -> "_TopDraws":
        values, tie_breakers, ranks, groups = (
            np.concatenate((getattr(self, name), getattr(other, name))) for name in self.__slots__
        )
        order = np.argsort(-values)
        if (values[order[1:]] == values[order[:-1]]).any():
            order = np.lexsort((tie_breakers, -values))
        joined = _TopDraws(values[order], tie_breakers[order], ranks[order], groups[order])
        kept = joined.log_none_above() > _NO_CHANCE
        return _TopDraws(*(getattr(joined, name)[kept] for name in self.__slots__))

    def log_none_above(self) -> Array:
        """log Πⱼ Fⱼ at each draw: passing a draw of rank r scales its own F by (r − 1) / r."""
        return np.concatenate(([0.0], np.log1p(-1 / self.ranks[:-1]).cumsum()))


class IndependentMaximum:
    """Independent groups with equally weighted draws: every combination of draws counts.

    A draw x of group i is the largest with probability Πⱼ Fⱼ(x) / n over the other groups j. With
    stratified draws each F is good to 1 / n, where pairing draws off would give 1 / √n.
    """

    def __init__(self, runs: int, rng: np.random.Generator) -> None:
        nothing = np.empty(0)
        self._tops = [_TopDraws(nothing, nothing, nothing, nothing.astype(np.intp))] * runs
        self._rng = rng

    def add(self, groups: Index, values: Array) -> None:
        ordered, length = np.sort(values, axis=2), values.shape[2]
        tie_breakers = (np.arange(length) * GOLDEN + self._rng.random((*values.shape[:2], 1))) % 1
        if (ordered[..., 1:] == ordered[..., :-1]).any():
            tie_breakers = np.take_along_axis(
                tie_breakers, np.lexsort((-tie_breakers, ordered)), axis=2
            )
        for run, top in enumerate(self._tops):
            least = top.values[-1] if len(top.values) else -np.inf
            own, place = np.nonzero(ordered[:, run] >= max(least, ordered[:, run, 0].max()))
            if len(own):
                at = (own, run, place)
                added = _TopDraws(ordered[at], tie_breakers[at], place + 1.0, groups[own])
                self._tops[run] = top.joined(added)

    def beats(self, values: Array, baseline: Array) -> Array:
        ordered, against = np.sort(values, axis=2), np.sort(baseline, axis=1)
        below = [
            own.searchsorted(ordered[:, run], "left") + own.searchsorted(ordered[:, run], "right")
            for run, own in enumerate(against)
        ]
        return np.stack([count.mean(axis=1) for count in below], axis=1) / (2 * values.shape[2])

    def largest(self, count: int) -> Largest:
        chances, best = [], []
        for top in self._tops:
            each = np.exp(top.log_none_above()) / top.ranks
            each /= each.sum()
            chances.append(np.bincount(top.groups, each, count))
            best.append(each @ top.values)
        return Largest(np.stack(chances, axis=1), np.array(best))
