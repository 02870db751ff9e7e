"""Ends of profile intervals: the extremes of a quantity g where the log density ℓ ≥ a level."""

from dataclasses import dataclass, replace

import numpy as np

from service.core.arrays import Array, Index, Mask, blocks
from service.core.engines.newton import Optimum, maximise
from service.core.engines.quantity import Quantity
from service.core.engines.step import invert
from service.core.engines.target import Expansion, Region, Target

# Past this many coordinates, the curvature at the maximum serves for every step.
_FEW = 16
_NEWTON_STEPS = 12
_BRACKET_STEPS = 60
_UNBOUNDED = 1e6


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


def solve_ends(ends: Ends, starts: Array, pulls: Array, tolerance: float) -> tuple[Array, Mask]:
    """Newton's method on {ℓ = level, ∇ℓ + λ∇g = 0} from `starts` and λ = `pulls`.

    With C the inverse curvature, the step C(∇ℓ + λ∇g) reaches the level of the quadratic model
    at λ² = (2(ℓ − level) + ∇ℓ·C∇ℓ) / ∇g·C∇g. Returns the points, and which of them are ends.
    """
    region, order = ends.region.take(ends.problems), 2 if starts.shape[1] <= _FEW else 1
    found, solved = starts.copy(), np.zeros(len(starts), dtype=bool)
    points, previous, live = (
        region.clip(starts),
        ends.optimum.point[ends.problems],
        np.arange(len(starts)),
    )
    for _ in range(_NEWTON_STEPS * (3 - order)):
        here, goal = ends.target.expand(points, order, ends.problems), ends.outward(points, order)
        pull = here.gradient + pulls[:, None] * goal.gradient
        held = ((points <= region.lower) & (pull <= 0)) | ((points >= region.upper) & (pull >= 0))
        if order == 2:
            bend = pulls[:, None, None] * goal.hessian if goal.hessian.size else 0.0
            inverse, _ = invert(-(here.hessian + bend), held, region.unit)
            uphill, outward = np.matvec(inverse, here.gradient), np.matvec(inverse, goal.gradient)
        else:
            (inverse,) = ends.optimum.covariance
            uphill, outward = here.gradient @ inverse, goal.gradient @ inverse
        slack, room = 2 * (here.value - ends.level), np.vecdot(outward, goal.gradient)
        wanted = np.sqrt(np.maximum(slack + np.vecdot(uphill, here.gradient), 0) / room)
        pulls = np.where(room > 0, wanted, pulls)
        step = uphill + pulls[:, None] * outward
        size = np.vecdot(step, here.gradient + pulls[:, None] * goal.gradient)
        # With no room, g is at a bound of its own. That is its end if ℓ allows it.
        done = (size < tolerance) & np.where(room > 0, pulls > 0, held.any(axis=1) & (slack >= 0))
        moved = region.clip(points + step * np.minimum(1, np.sqrt(2 * ends.drop / size))[:, None])
        lost = ~np.isfinite(size + slack)[:, None]
        points, previous = (
            np.where(lost, (points + previous) / 2, moved),
            np.where(lost, previous, points),
        )
        pulls = np.where(np.isfinite(pulls), pulls, 0.0)
        done &= ~lost[:, 0]
        if done.any():
            found[live[done]], solved[live[done]] = points[done], True
            if done.all():
                break
            kept = np.flatnonzero(~done)
            ends, region = ends.take(kept), region.take(kept)
            points, previous, pulls, live = points[kept], previous[kept], pulls[kept], live[kept]
    return found, solved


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
    count, region, cut = len(reach), ends.region.take(ends.problems), np.sqrt(2 * ends.drop)
    inside = ends.optimum.point[ends.problems].copy()
    centre = ends.side * ends.quantity.paired(inside, ends.which)
    # Distances of g from its estimate, and signed roots √(2(ℓ̂ − ℓ)), on each side of the level.
    near, near_root = np.zeros(count), np.zeros(count)
    far, far_root = np.full(count, np.inf), np.full(count, np.inf)
    aim, lag, live = reach.copy(), np.zeros(count), np.flatnonzero(np.isfinite(centre + reach))
    unbounded = np.zeros(count, dtype=bool)
    for step in range(_BRACKET_STEPS):
        if not live.size:
            break
        width = np.minimum(aim, 8 * (far - near))
        tethered = _Tethered(ends, centre + aim + lag * width**2, 0.03 * width)
        found = maximise(
            tethered, inside[live], region.take(live), live, precision=1e-4, max_iterations=40
        ).point
        part = ends.take(live)
        distance = part.side * part.quantity.paired(found, part.which) - centre[live]
        value = ends.target.expand(found, 0, part.problems).value
        root = np.sqrt(2 * np.maximum(ends.optimum.value[part.problems] - value, 0))
        arrived = np.abs(root - cut[live]) < 1e-6
        within = (root <= cut[live]) | arrived
        stuck = within & (distance - near[live] <= 1e-3 * (aim[live] - near[live]))
        inside[live[within]] = found[within]
        near[live[within]], near_root[live[within]] = distance[within], root[within]
        far[live[~within]], far_root[live[~within]] = distance[~within], root[~within]

        closed = np.isfinite(far)
        share = np.clip(np.nan_to_num((cut - near_root) / (far_root - near_root)), 1e-3, 1 - 1e-3)
        share = np.where((step % 4 == 3) | np.isinf(far_root), 0.5, share)
        aim = np.where(closed, near + share * (far - near), 4 * np.maximum(aim, near))
        # The tether stretches by slope × slack², so aim that much further.
        lag = np.where(
            closed, np.nan_to_num(0.03**2 * cut * (far_root - near_root) / (far - near)), 0
        )
        lag = np.where(np.isfinite(far_root) & (lag * (far - near) < 0.01), lag, 0)
        unbounded[live] = ~closed[live] & (near[live] > _UNBOUNDED * reach[live])
        narrow = closed[live] & (far[live] - near[live] <= 1e-7 * np.abs(far[live]))
        live = live[~(arrived | (stuck & ~closed[live]) | unbounded[live] | narrow)]
    return inside, unbounded
