"""Ends of profile intervals: the extremes of a quantity g where the log density ℓ ≥ a level."""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, Status, maximise
from estimand.core.engines.optimise.step import invert
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Expansion, Region, Target, of
from estimand.core.numerics.arrays import Array, Index, Mask, blocks

# Past this many coordinates and ends, the curvature at the maximum serves for every step.
_FEW = 16
_NEWTON_STEPS = 12
_BRACKET_STEPS = 60
_ARRIVED, _SHORT = 1e-6, 0.01
_FAR_OUT = 30.0
_UNBOUNDED = 1e6
_LEVEL = 50.0


@dataclass(frozen=True, slots=True)
class Ends:
    """B ends to find: of function `which` in problem `problems`, on the `side` −1 or +1."""

    target: Target
    region: Region
    optimum: Optimum
    quantity: Quantity
    problems: Index
    which: Index
    side: Array
    drop: Array
    """How far below its maximum ℓ may go."""
    spreads: Array
    """Standard errors of the quantity's inputs."""

    def take(self, kept: Index) -> "Ends":
        names = ("problems", "which", "side", "drop", "spreads")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    @property
    def level(self) -> Array:
        return self.optimum.value[self.problems] - self.drop

    def outward(self, points: Array, order: int) -> Expansion:
        """side × g, which is to be made as large as it can be."""
        found, side = self.quantity.expand(points, self.which, self.spreads, order), self.side
        hessian = found.hessian * side[:, None, None] if found.hessian.size else found.hessian
        return Expansion(found.value * side, found.gradient * side[:, None], hessian)


def solve_ends(
    ends: Ends, starts: Array, pulls: Array, tolerance: float, modified: float | None = None
) -> tuple[Array, Mask]:
    """Newton's method on {ℓ = level, ∇ℓ + λ∇g = 0} from `starts` and λ = `pulls`.

    With C the inverse curvature, the step C(∇ℓ + λ∇g) reaches the level of the quadratic model
    at λ² = (2(ℓ − level) + ∇ℓ·C∇ℓ) / ∇g·C∇g. Given `modified`, the level is where r* has that
    size, wherever r* exists. Returns the points, and which of them are ends.
    """
    region, order = ends.region.take(ends.problems), 2 if min(starts.shape) <= _FEW else 1
    found, solved, live = starts.copy(), np.zeros(len(starts), dtype=bool), np.arange(len(starts))
    points, previous = region.clip(starts), ends.optimum.point[ends.problems]
    for _ in range(_NEWTON_STEPS * (3 - order)):
        here, goal = ends.target.expand(points, order, ends.problems), ends.outward(points, order)
        held = region.holds(points, here.gradient + pulls[:, None] * goal.gradient)
        if order == 2:
            curvature = -here.hessian
            if goal.hessian.size:
                curvature -= pulls[:, None, None] * goal.hessian
            inverse = invert(curvature, held, region.unit)[0]
            uphill, outward = np.matvec(inverse, here.gradient), np.matvec(inverse, goal.gradient)
        else:
            (inverse,) = ends.optimum.covariance
            uphill, outward = here.gradient @ inverse, goal.gradient @ inverse
        room, rise = np.vecdot(outward, goal.gradient), np.vecdot(uphill, here.gradient)
        fallen, allowed = 2 * (ends.optimum.value[ends.problems] - here.value), 2 * ends.drop
        if modified is not None and order == 2:
            slope = -np.vecdot(uphill, goal.gradient) / room
            root = np.sqrt(fallen - rise + slope**2 * room)
            cut = modified - _modification(ends, curvature, goal.gradient, slope, root)
            allowed = np.where(np.isfinite(cut) & ~held.any(axis=1), cut**2, allowed)
        slack = allowed - fallen
        wanted = np.sqrt(np.maximum(slack + rise, 0) / room)
        pulls = np.where((room > 0) & (wanted < np.inf), wanted, pulls)
        step = uphill + pulls[:, None] * outward
        size = np.vecdot(step, here.gradient + pulls[:, None] * goal.gradient)
        moved = region.clip(points + step * np.minimum(1, np.sqrt(allowed / size))[:, None])
        on_level = (pulls > 0) & (slack**2 < 9 * allowed * tolerance)
        # With no room, g is at a bound of its own. That is its end if ℓ allows it.
        done = (size < tolerance) & np.where(room > 0, on_level, held.any(axis=1) & (slack >= 0))
        if (lost := ~np.isfinite(size + slack)).any():
            moved[lost], points[lost], done[lost] = (points + previous)[lost] / 2, previous[lost], 0
        points, previous = moved, points
        if done.any():
            found[live[done]], solved[live[done]] = points[done], True
            if done.all():
                break
            kept = np.flatnonzero(~done)
            ends, region = ends.take(kept), region.take(kept)
            points, previous, pulls, live = points[kept], previous[kept], pulls[kept], live[kept]
    return found, solved


def _modification(ends: Ends, curvature: Array, normal: Array, slope: Array, root: Array) -> Array:
    """r* − r = log(q / r) / r, in DiCiccio and Martin's form for a flat prior on the coordinates.

    q = λ √(−|W ∇g; ∇gᵀ 0| × |Σ|), for the curvature W here and the covariance Σ at the maximum.
    """
    count, size = normal.shape
    bordered = np.zeros((count, size + 1, size + 1))
    bordered[:, :size, :size] = curvature
    bordered[:, size, :size] = bordered[:, :size, size] = normal
    sign, log_here = np.linalg.slogdet(bordered)
    log_top = np.linalg.slogdet(of(ends.optimum.covariance, ends.problems))[1]
    change = (np.log(-sign * slope / root) + (log_here + log_top) / 2) / root
    return np.where(
        np.abs(change) < np.inf, np.clip(change, -3, 0.4 * np.sqrt(2 * ends.drop)), np.nan
    )


@dataclass(frozen=True, slots=True)
class _Tethered:
    """ℓ − ((g − aim) / slack)² / 2. Whatever the slack, its maximum is a point of the profile."""

    ends: Ends
    aim: Array
    slack: Array

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        assert problems is not None
        ends, stiffness = self.ends.take(problems), self.slack[problems] ** -2.0
        here = ends.target.expand(points, order, ends.problems)
        if not order:
            gap = ends.side * ends.quantity.paired(points, ends.which) - self.aim[problems]
            return Expansion(np.nan_to_num(here.value - stiffness * gap**2 / 2, nan=-np.inf))
        goal = ends.outward(points, order)
        gap = goal.value - self.aim[problems]
        hessian = goal.gradient[:, :, None] * goal.gradient[:, None, :]
        if goal.hessian.size:
            hessian = hessian + gap[:, None, None] * goal.hessian
        return Expansion(
            here.value - stiffness * gap**2 / 2,
            here.gradient - (stiffness * gap)[:, None] * goal.gradient,
            here.hessian - stiffness[:, None, None] * hessian,
        )


def bracket_ends(ends: Ends, reach: Array) -> tuple[Array, Mask]:
    """Walk out along the profile, first by `reach`, until ℓ is below the level; then close in.

    Returns the last points inside, and which walks never came to the level.
    """
    size = ends.optimum.point.shape[1]
    runs = [np.arange(b.start, b.stop) for b in blocks(len(reach), size**2, 2**22)]
    points, unbounded = zip(*(_bracket(ends.take(run), reach[run]) for run in runs), strict=True)
    return np.concatenate(points), np.concatenate(unbounded)


def _bracket(ends: Ends, reach: Array) -> tuple[Array, Mask]:
    count, cut = len(reach), np.sqrt(2 * ends.drop)
    inside = ends.optimum.point[ends.problems].copy()
    centre = ends.side * ends.quantity.paired(inside, ends.which)
    # Distances of g from its estimate, and how far √(2(ℓ̂ − ℓ)) is from the cut, on each side.
    near, near_gap = np.zeros(count), -cut
    far, far_gap = np.full(count, np.inf), np.full(count, np.inf)
    aim, slope, last_side = reach.copy(), cut**2 / reach, np.zeros(count)
    live = np.flatnonzero(np.isfinite(centre + reach))
    levelled, fell, short = np.zeros((3, count), dtype=bool)
    for _ in range(_BRACKET_STEPS):
        if not live.size:
            break
        # The tether stretches by the profile's slope × slack²: a hundredth of this step.
        part, stride = ends.take(live), (aim - near)[live]
        tethered = _Tethered(part, (centre + aim)[live], np.sqrt(0.01 * stride / slope[live]))
        region = part.region.take(part.problems)
        climbed = maximise(tethered, inside[live], region, precision=1e-4, max_iterations=25)
        found = climbed.point
        distance = part.side * part.quantity.paired(found, part.which) - centre[live]
        drop = part.optimum.value[part.problems] - part.target.expand(found, 0, part.problems).value
        gap = np.sqrt(2 * np.maximum(drop, 0)) - cut[live]
        felt = np.clip((aim[live] - distance) / tethered.slack**2, 0, 10 * slope[live])
        slope[live] = np.maximum(felt, cut[live] ** 2 / (4 * aim[live]))

        within = gap < _ARRIVED
        stuck = within & (distance - near[live] <= 1e-4 * stride)
        # Far out, a profile that no longer falls will meet only rounding error.
        doubled = distance > np.maximum(2 * near[live], _FAR_OUT * reach[live])
        still = _LEVEL * np.abs(gap - near_gap[live]) < np.minimum(-gap, gap + cut[live])
        levelled[live] = doubled & still & np.isinf(far[live])
        came, went = live[within], live[~within]
        inside[came], near[came], near_gap[came] = found[within], distance[within], gap[within]
        far[went], far_gap[went] = distance[~within], gap[~within]
        # A climb that is still running along a ridge does not show that the profile fell.
        fell[went] |= climbed.status[~within] != Status.RUNAWAY
        short[came] = gap[within] < -_SHORT
        # The Illinois rule: an end that stays put twice counts for half.
        far_gap[came[last_side[came] < 0]] /= 2
        near_gap[went[last_side[went] > 0]] /= 2
        last_side[came], last_side[went] = -1, 1

        share = np.clip(near_gap / (near_gap - far_gap), 1e-3, 1 - 1e-3)
        share = np.where(np.isfinite(far_gap) & (near_gap > -0.4 * cut), share, 0.5)
        aim = np.where(np.isfinite(far), near + share * (far - near), 3 * np.maximum(near, reach))
        narrow = (far - near <= 1e-7 * near) | (near > _UNBOUNDED * reach)
        live = live[~((np.abs(gap) < _ARRIVED) | stuck | (narrow | levelled)[live])]
    # A walk that ends far out with ℓ still high was stopped by rounding, not by the likelihood.
    at_bound = ends.region.take(ends.problems).on_bound(inside).any(axis=1)
    far_out = near > np.where(at_bound, _UNBOUNDED, _FAR_OUT) * reach
    lost = np.where(np.isinf(far), (near_gap < -_ARRIVED) & far_out, short & ~fell)
    return inside, levelled | lost
