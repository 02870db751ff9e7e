"""The ends of profiles that have been found about one batch of maxima, kept for later ones.

Parameters, curves, predictions and p-values follow the same profiles, so a search can go on from
an earlier one. And each end is a point of the confidence region, which every interval must reach.
Newton's method and a walk follow one branch of a profile; where a ridge leads away from the top
there can be another, which the end of some other function has gone along.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from estimand.core.engines.optimise.profile import Profiles
from estimand.core.numerics.arrays import Array, Index, Mask, blocks

# Cuts this close differ by the rounding in a round trip through their level.
_SAME_CUT = 1e-9


@dataclass(frozen=True, slots=True)
class Witnesses:
    """Known points, each beyond a given value of one profile."""

    places: Index
    """Among the profiles."""
    points: Array
    outward: Array
    """side × g."""
    is_open: Mask
    """The point is on a plateau, where the profile that led to it had levelled off."""


@dataclass(slots=True)
class KnownEnds:
    _searched: dict[bytes, dict[float, tuple[Array, bool]]] = field(default_factory=dict)
    """By profile and cut: the point, and if it is unbounded."""
    _ends: list[tuple[Index, Array, Mask]] = field(default_factory=list)
    """Problems, points, and which are unbounded."""

    @property
    def has_searched(self) -> bool:
        return bool(self._searched)

    def add(self, profiles: Profiles, points: Array, unbounded: Mask) -> None:
        self._ends.append((profiles.problems, points.copy(), unbounded.copy()))

    def add_search(
        self, profiles: Profiles, is_recut: bool, cuts: Array, points: Array, unbounded: Mask
    ) -> None:
        for key, cut, *end in zip(_keys(profiles, is_recut), cuts, points, unbounded, strict=False):
            self._searched.setdefault(key, {})[cut] = end[0], end[1]

    def searches(
        self, profiles: Profiles, is_recut: bool, cuts: Array
    ) -> Iterator[tuple[int, Array, bool, bool]]:
        """The furthest within each cut: its place, point, if unbounded, and if at this very cut."""
        for place, key in enumerate(_keys(profiles, is_recut) if self._searched else ()):
            cut, earlier = cuts[place], self._searched.get(key, {})
            if nearest := max((own for own in earlier if own <= cut + _SAME_CUT), default=None):
                yield place, *earlier[nearest], nearest >= cut - _SAME_CUT

    def beyond(self, profiles: Profiles, values: Array) -> Witnesses | None:
        """Every known point of a profile's problem at which side × g is past its value."""
        if not self._ends:
            return None
        problems, points, unbounded = map(np.concatenate, zip(*self._ends, strict=True))
        places, known = _matches(profiles.problems, problems)
        outward = np.empty(len(places))
        for run in blocks(len(places), points.shape[1]):
            outward[run] = profiles.take(places[run]).outward(points[known[run]]).value
        if not (past := np.flatnonzero(outward > values[places])).size:
            return None
        return Witnesses(places[past], points[known[past]], outward[past], unbounded[known[past]])


def _keys(profiles: Profiles, is_recut: bool) -> list[bytes]:
    """A profile depends on the problem and on g's direction. A curved g has no keys."""
    if profiles.quantity.function is not None:
        return []
    ways = profiles.side[:, None] * profiles.quantity.matrix[profiles.which, 0]
    ways /= np.abs(ways).max(axis=1, keepdims=True)
    # Adding 0 makes −0 the same as 0.
    keys = np.column_stack([profiles.problems, np.full(len(profiles), is_recut), ways]) + 0.0
    return [key.tobytes() for key in keys]


def _matches(left: Index, right: Index) -> tuple[Index, Index]:
    """Every (i, j) with left[i] = right[j]."""
    order = right.argsort(kind="stable")
    first, last = (right[order].searchsorted(left, side) for side in ("left", "right"))
    places = np.arange(len(left)).repeat(last - first)
    within = np.arange(len(places)) - places.searchsorted(places)
    return places, order[first[places] + within]
