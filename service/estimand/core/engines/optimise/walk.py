"""Profile ends where Newton's method fails: probe outwards, bracket each one, and close in."""

from dataclasses import dataclass

import numpy as np

from estimand.core.engines.optimise.bracket import Bracket
from estimand.core.engines.optimise.newton import FAR, FIRST_RADIUS
from estimand.core.engines.optimise.profile import Profiles
from estimand.core.engines.optimise.ridge import Ascents
from estimand.core.engines.optimise.tether import Tethered
from estimand.core.numerics.arrays import Array, Index, Mask, blocks

# Rounds of one probe's climb, and of a whole walk. A probe usually takes three or four.
_PROBE_ROUNDS, _MOST_ROUNDS = 25, 200
# A climb may leave this share of its gap to the cut, which tells its side and a level profile.
_LEFT_OF_GAP, _MOST_LEFT = 0.003, 0.05
# Probes that may run out of rounds, before a walk that is far out and still inside is left open.
_MOST_STALLS = 3
# An end is found where r is this near its cut, or its bracket is this narrow for its distance.
_ARRIVED, _NARROW = 1e-6, 1e-7
# Along an endless ridge the last gains come ever more slowly. This is 0.01% of an end's reach.
_ARRIVED_ON_RIDGE = 2e-4
# A walk whose r ends further than this below the cut was stopped by something else.
_WELL_INSIDE = 0.01
# A profile is continuous. One that is still well inside at this share of its distance from a probe
# that was outside has met a lower mode, or rounding.
_JUMP = 0.02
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
# In the region's units. A climb that has nothing left to gain from so long a step is on a plateau.
_LONG_STEP = 0.1
# The Hessians of one run of walks hold this many values (32 MB).
_HELD_VALUES = 2**22


def walk_to_ends(
    profiles: Profiles, cuts: Array, stride: Array, starts: Array | None = None
) -> tuple[Array, Mask]:
    """The last points within the cuts, and which profiles never come down to theirs.

    `stride` is a first guess at the distance in g from the top to the end. A walk may go on from
    one of the `starts`, a point of its profile within the cut, in place of the top.
    """
    starts = profiles.tops if starts is None else starts
    runs = blocks(len(profiles), starts.shape[1] ** 2, _HELD_VALUES)
    walks = (_Walk(profiles.take(run), cuts[run], stride[run], starts[run]).run() for run in runs)
    points, unbounded = zip(*walks, strict=True)
    return np.concatenate(points), np.concatenate(unbounded)


@dataclass(frozen=True, slots=True)
class _Probes:
    """Where the climbs of some walks have got to."""

    which: Index
    points: Array
    distance: Array
    """Of g from its value at the top."""
    shortfall: Array
    """Of g from the tether's aim."""
    height: Array
    """Of ℓ above its value at the cut."""

    def take(self, kept: Mask) -> "_Probes":
        return _Probes(*(getattr(self, name)[kept] for name in self.__slots__))


class _Walk:
    """A *probe* is a climb with g tethered at some distance. Each walk goes at its own pace."""

    def __init__(self, profiles: Profiles, cuts: Array, stride: Array, starts: Array) -> None:
        self.profiles, self.cuts, self.stride = profiles, cuts, stride
        self.bracket, self.last_inside = Bracket(cuts, stride), starts.copy()
        self.origin = profiles.outward(profiles.tops).value
        self.height_at_cut = profiles.optimum.value[profiles.problems] - cuts**2 / 2
        reached = profiles.outward(starts).value - self.origin
        first = np.where(reached > 0, reached, stride)
        self.tether = Tethered(profiles, self.origin + first, np.sqrt(_STRETCH) * first / cuts)
        region = profiles.region.take(profiles.problems)
        self.ascents = Ascents(self.tether, self.last_inside, region)
        self.multiplier, self.stalls = cuts**2 / first, np.zeros(len(cuts))
        self.over, self.levelled, self.crossed_cut, self.retried = np.zeros((4, len(cuts)), bool)

    def run(self) -> tuple[Array, Mask]:
        ascents, self.over = self.ascents, ~np.isfinite(self.origin + self.stride)
        for _ in range(_MOST_ROUNDS):
            if not (live := np.flatnonzero(~self.over)).size:
                break
            ascents.advance(live)
            cut_short = ascents.rounds[live] >= _PROBE_ROUNDS
            if (due := cut_short | ascents.is_done(live, _MOST_LEFT)).any():
                probes = self._measure(live[due])
                if (ended := cut_short[due] | self._has_settled(probes)).any():
                    self._end(probes.take(ended))
        return self.last_inside, self.levelled | self._never_falls()

    def _measure(self, which: Index) -> _Probes:
        points = self.ascents.points[which]
        value = self.profiles.take(which).outward(points).value
        shortfall = self.tether.aim[which] - value
        height = self.ascents.value[which] + (shortfall / self.tether.slack[which]) ** 2 / 2
        height = np.fmax(height - self.height_at_cut[which], -np.inf)
        return _Probes(which, points, value - self.origin[which], shortfall, height)

    def _has_settled(self, probes: _Probes) -> Mask:
        """Only a concave climb can vouch that it will stay outside."""
        is_sure = (probes.height > 0) | self.ascents.concave[probes.which]
        left = np.where(is_sure, _LEFT_OF_GAP * np.abs(probes.height), 0)
        return self.ascents.is_done(probes.which, np.maximum(left, _ARRIVED))

    def _end(self, probes: _Probes) -> None:
        """Record them, and start the next of each walk that is not over."""
        bracket, which = self.bracket, probes.which
        over = self._record(probes)
        near, width = bracket.near[which], bracket.far[which] - bracket.near[which]
        over |= (width <= _NARROW * near) | (near > _UNBOUNDED * self.stride[which])
        jumps = (width < _JUMP * near) & self._stays_well_inside(which)
        self.crossed_cut[which] &= ~(jumps & (near > _FAR_OUT_IF_LINEAR * self.stride[which]))
        is_lost = (jumps & self.retried[which]) | (self.stalls[which] >= _MOST_STALLS)
        if is_lost.any():
            over |= is_lost & self._never_falls()[which]
        self.over[which] = over
        self._start(which[~over], (jumps & ~self.retried[which])[~over])

    def _record(self, probes: _Probes) -> Mask:
        """Returns which are at their end, can go no further, or have levelled off."""
        bracket, ascents, which = self.bracket, self.ascents, probes.which
        cuts, cut_short = self.cuts[which], ascents.rounds[which] >= _PROBE_ROUNDS
        excess = np.sqrt(np.maximum(cuts**2 - 2 * probes.height, 0)) - cuts
        on_ridge = cut_short | (ascents.step_length(which) > _LONG_STEP)
        arrived = np.abs(excess) < np.where(on_ridge, _ARRIVED_ON_RIDGE, _ARRIVED)
        inside, gain = arrived | (excess < 0), probes.distance - bracket.near[which]
        stuck = inside & (gain <= _NO_PROGRESS * (gain + probes.shortfall))
        stuck &= ~cut_short | (self.stalls[which] >= _MOST_STALLS)
        # A climb that was still running along a ridge or a plateau might yet have come inside.
        ran_off = self._units(which, probes.points - self.last_inside[which]) > FAR
        ran_off |= ~cut_short & (on_ridge | ~ascents.concave[which])

        self.levelled[which] = inside & self._has_levelled(which, probes.distance, excess)
        self.crossed_cut[which] |= ~inside & ~ran_off
        self.stalls[which] += cut_short
        self.last_inside[which[inside]] = probes.points[inside]
        bracket.add(which, probes.distance, np.where(arrived, 0, excess), inside)
        # The tether's stretch measures λ for the next probe. Limits keep one bad climb from
        # leaving the next tether rigid or limp.
        last = self._stiffness(which, probes.distance + probes.shortfall)
        measured = probes.shortfall / self.tether.slack[which] ** 2
        self.multiplier[which] = np.clip(measured, 0, np.where(cut_short, last, 10 * last))
        return arrived | stuck | self.levelled[which]

    def _start(self, which: Index, again: Mask) -> None:
        """Where a profile seems to jump, the far side is tried once `again`, from close by."""
        bracket, starts = self.bracket, self.last_inside[which]
        wanted = np.where(again, bracket.far[which], bracket.next_distance(which))
        if again.any():
            self.retried[which[again]], self.crossed_cut[which[again]] = True, False
            bracket.reopen(which[again])
        variance = _STRETCH * (wanted - bracket.near[which]) / self._stiffness(which, wanted)
        self.tether.slack[which] = np.sqrt(variance)
        self.tether.aim[which] = self.origin[which] + wanted + self.multiplier[which] * variance
        travelled = self._units(which, starts - self.profiles.tops[which])
        self.ascents.restart(which, starts, np.maximum(2 * travelled, FIRST_RADIUS))

    def _stiffness(self, which: Index, distance: Array) -> Array:
        """λ, but no less than a quarter of a quadratic's that ends at this distance."""
        return np.fmax(self.multiplier[which], self.cuts[which] ** 2 / (4 * distance))

    def _units(self, which: Index, moves: Array) -> Array:
        return (np.abs(moves) / self.ascents.region.take(which).unit).max(axis=1)

    def _stays_well_inside(self, which: Index) -> Mask:
        """At its present slope, r would not cover a tenth of its way to the cut in the bracket."""
        bracket = self.bracket
        excess, width = bracket.near_excess[which], bracket.far[which] - bracket.near[which]
        rise = width * self.multiplier[which] / (excess + self.cuts[which])
        return (excess < -_WELL_INSIDE) & (10 * rise < -excess)

    def _has_levelled(self, which: Index, distance: Array, excess: Array) -> Mask:
        """Far out, r has all but stopped changing, beside both itself and its way to the cut."""
        bracket = self.bracket
        doubled = distance > np.maximum(2 * bracket.near[which], _FAR_OUT * self.stride[which])
        change = np.abs(excess - bracket.near_excess[which])
        is_level = _DOUBLINGS * change < np.minimum(-excess, excess + self.cuts[which])
        return doubled & is_level & np.isinf(bracket.far[which])

    def _never_falls(self) -> Mask:
        """Walks that ended with ℓ still high, and not for a bound or a true fall beyond."""
        bracket, profiles = self.bracket, self.profiles
        at_bound = self.ascents.region.on_bound(self.last_inside).any(axis=1)
        least = _FAR_OUT if profiles.quantity.function is not None else _FAR_OUT_IF_LINEAR
        far_out = bracket.near > np.where(at_bound, _UNBOUNDED, least) * self.stride
        well_inside = (bracket.near > 0) & (bracket.near_excess < -_WELL_INSIDE)
        ran_off = self._units(np.arange(len(profiles)), self.last_inside - profiles.tops) > FAR
        never_fell = (bracket.near_excess < 0) & (far_out | (ran_off & well_inside & ~at_bound))
        return np.where(np.isinf(bracket.far), never_fell, well_inside & ~self.crossed_cut)
