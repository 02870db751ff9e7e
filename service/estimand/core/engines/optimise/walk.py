"""Profile ends where Newton's method fails: bracket each one, and close in by false position."""

from dataclasses import dataclass

import numpy as np

from estimand.core.engines.optimise.newton import Status, maximise
from estimand.core.engines.optimise.profile import Profiles
from estimand.core.engines.optimise.tether import Tethered
from estimand.core.numerics.arrays import Array, Index, Mask, blocks

# Enough to triple a distance up to `_UNBOUNDED`, and then to halve a bracket down to rounding.
_MOST_STEPS = 60
# Each climb that fails costs as much as ten that do not. So many in a row have left `_FAR_OUT`
# behind, or narrowed a bracket a thousandfold.
_MOST_STALLS = 14
# An end is found where r is this near its cut, or its bracket is this narrow for its distance.
_ARRIVED, _NARROW = 1e-6, 1e-7
# A walk whose r ends further than this below the cut was stopped by something else.
_WELL_INSIDE = 0.01
# In first strides: where a level profile is taken to stay level, and where any walk gives up.
_FAR_OUT, _UNBOUNDED = 30.0, 1e6
# A linear g has no turning point to stop at, and along a logarithm rounding sets in much sooner.
_FAR_OUT_IF_LINEAR = 3.0
# A profile is level if this many more doublings of the distance would not bring it to the cut.
_DOUBLINGS = 50.0
# The tether may fall short by this share of a stride. A stiffer one would slow Newton's method.
_STRETCH = 0.01
# A probe that gains less than this share of its stride has met a bound or a turning point of g.
_NO_PROGRESS = 1e-4
# The Hessians of one run of walks hold this many values (32 MB).
_HELD_VALUES = 2**22


def walk_to_ends(profiles: Profiles, cuts: Array, stride: Array) -> tuple[Array, Mask]:
    """The last points within the cuts, and which profiles never come down to theirs.

    `stride` is a first guess at the distance in g from the top to the end.
    """
    runs = blocks(len(profiles), profiles.optimum.point.shape[1] ** 2, _HELD_VALUES)
    walks = (_Walk(profiles.take(run), cuts[run], stride[run]).run() for run in runs)
    points, unbounded = zip(*walks, strict=True)
    return np.concatenate(points), np.concatenate(unbounded)


@dataclass(frozen=True, slots=True)
class _Probe:
    """A point of each profile that is still being walked."""

    points: Array
    distance: Array
    """Of g from its value at the top."""
    excess: Array
    """r − cut."""
    status: Index
    """Of the climb. Where that was still running along a ridge, r may truly be less."""

    @property
    def inside(self) -> Mask:
        return self.excess < _ARRIVED


class _Bracket:
    """Distances on the near and the far side of each root of r − cut, with its values there."""

    def __init__(self, cuts: Array) -> None:
        self.near, self.near_excess = np.zeros(len(cuts)), -cuts
        self.far, self.far_excess = np.full((2, len(cuts)), np.inf)
        self._last_moved = np.zeros(len(cuts))

    @property
    def is_open(self) -> Mask:
        return np.isinf(self.far)

    def add(self, live: Index, probe: _Probe) -> None:
        inside = probe.inside
        nearer, farther = live[inside], live[~inside]
        self.near[nearer], self.near_excess[nearer] = probe.distance[inside], probe.excess[inside]
        self.far[farther], self.far_excess[farther] = probe.distance[~inside], probe.excess[~inside]
        # The Illinois rule: a side that stays put twice counts for half.
        self.far_excess[nearer[self._last_moved[nearer] < 0]] /= 2
        self.near_excess[farther[self._last_moved[farther] > 0]] /= 2
        self._last_moved[nearer], self._last_moved[farther] = -1, 1

    def next_distance(self, cuts: Array, stride: Array) -> Array:
        """Three times as far while open. Then bisection, until r is near enough to be linear."""
        share = np.clip(self.near_excess / (self.near_excess - self.far_excess), 1e-3, 1 - 1e-3)
        is_linear = np.isfinite(self.far_excess) & (self.near_excess > -0.4 * cuts)
        between = self.near + np.where(is_linear, share, 0.5) * (self.far - self.near)
        return np.where(np.isfinite(self.far), between, 3 * np.maximum(self.near, stride))


class _Walk:
    def __init__(self, profiles: Profiles, cuts: Array, stride: Array) -> None:
        self.profiles, self.cuts, self.stride = profiles, cuts, stride
        self.bracket, self.last_inside = _Bracket(cuts), profiles.tops
        self.origin = profiles.outward(self.last_inside).value
        self.multiplier, self.stalls = cuts**2 / stride, np.zeros(len(cuts))
        self.levelled, self.crossed_cut, self.well_inside = np.zeros((3, len(cuts)), dtype=bool)

    def run(self) -> tuple[Array, Mask]:
        bracket, aims = self.bracket, self.stride
        live = np.flatnonzero(np.isfinite(self.origin + self.stride))
        for _ in range(_MOST_STEPS):
            if not live.size:
                break
            probe = self._probe(live, aims[live])
            gain, hoped = probe.distance - bracket.near[live], (aims - bracket.near)[live]
            stuck = probe.inside & (gain <= _NO_PROGRESS * hoped)
            self._record(live, probe)
            aims = bracket.next_distance(self.cuts, self.stride)
            over = self.levelled | (bracket.far - bracket.near <= _NARROW * bracket.near)
            over |= (bracket.near > _UNBOUNDED * self.stride) | (self.stalls >= _MOST_STALLS)
            live = live[~((np.abs(probe.excess) < _ARRIVED) | stuck | over[live])]
        return self.last_inside, self.levelled | self._stopped_by_rounding()

    def _probe(self, live: Index, aims: Array) -> _Probe:
        profiles, cuts, multiplier = (
            self.profiles.take(live),
            self.cuts[live],
            self.multiplier[live],
        )
        slack = np.sqrt(_STRETCH * (aims - self.bracket.near[live]) / multiplier)
        tethered = Tethered(profiles, self.origin[live] + aims, slack)
        region = profiles.region.take(profiles.problems)
        top = maximise(tethered, self.last_inside[live], region, precision=1e-4, max_iterations=25)
        distance = profiles.outward(top.point).value - self.origin[live]
        # The tether's stretch measures λ for the next probe. Limits keep one bad climb from
        # leaving the next tether rigid or limp.
        measured = np.clip((aims - distance) / slack**2, 0, 10 * multiplier)
        self.multiplier[live] = np.maximum(measured, cuts**2 / (4 * aims))
        excess = np.sqrt(2 * np.maximum(profiles.drop(top.point), 0)) - cuts
        return _Probe(top.point, distance, excess, top.status)

    def _record(self, live: Index, probe: _Probe) -> None:
        inside = probe.inside
        self.levelled[live] = self._has_levelled(live, probe)
        self.last_inside[live[inside]] = probe.points[inside]
        self.well_inside[live[inside]] = probe.excess[inside] < -_WELL_INSIDE
        self.crossed_cut[live[~inside]] |= probe.status[~inside] != Status.RUNAWAY
        self.stalls[live] = (self.stalls[live] + 1) * (probe.status != Status.CONVERGED)
        self.bracket.add(live, probe)

    def _has_levelled(self, live: Index, probe: _Probe) -> Mask:
        """Far out, r has all but stopped changing, beside both itself and its way to the cut."""
        bracket = self.bracket
        doubled = probe.distance > np.maximum(2 * bracket.near[live], _FAR_OUT * self.stride[live])
        change, root = (
            np.abs(probe.excess - bracket.near_excess[live]),
            probe.excess + self.cuts[live],
        )
        is_level = _DOUBLINGS * change < np.minimum(-probe.excess, root)
        return doubled & is_level & bracket.is_open[live]

    def _stopped_by_rounding(self) -> Mask:
        """Walks that ended with ℓ still high, and not for a bound or a true fall beyond."""
        bracket, profiles = self.bracket, self.profiles
        at_bound = profiles.region.take(profiles.problems).on_bound(self.last_inside).any(axis=1)
        least = _FAR_OUT if profiles.quantity.function is not None else _FAR_OUT_IF_LINEAR
        far_out = bracket.near > np.where(at_bound, _UNBOUNDED, least) * self.stride
        never_fell = (bracket.near_excess < -_ARRIVED) & far_out
        return np.where(bracket.is_open, never_fell, self.well_inside & ~self.crossed_cut)
