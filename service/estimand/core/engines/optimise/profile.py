"""Profiles: the greatest log density ℓ at each value of a quantity g.

The *root* r = √(2(ℓ̂ − ℓ)) counts how many standard errors a profile has fallen from its top. An
interval's end is where r reaches a *cut*, so it is the extreme of g over the set where r ≤ cut.
There ∇ℓ + λ∇g = 0, for a Lagrange *multiplier* λ that is the profile's rate of fall.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from estimand.core import work
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.optimise.step import invert
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Expansion, Region, Target, of
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.roots import upper_root

# Newton's method takes three or four steps from a Wald end. One that takes twelve is lost.
_NEWTON_STEPS = 12


@dataclass(frozen=True, slots=True)
class Profiles:
    """B halves of profiles: of function `which` in problem `problems`, on the `side` −1 or +1."""

    target: Target
    region: Region
    optimum: Optimum
    quantity: Quantity
    problems: Index
    which: Index
    side: Array
    spreads: Array
    """Standard errors of the quantity's inputs, which size its finite differences."""

    def __len__(self) -> int:
        return len(self.problems)

    def take(self, kept: Index | slice) -> "Profiles":
        own = self.problems[kept], self.which[kept], self.side[kept], self.spreads[kept]
        return Profiles(self.target, self.region, self.optimum, self.quantity, *own)

    @property
    def tops(self) -> Array:
        """The points where ℓ is greatest."""
        return self.optimum.point[self.problems]

    def drop(self, points: Array) -> Array:
        """ℓ̂ − ℓ."""
        here = self.target.expand(points, 0, self.problems)
        return self.optimum.value[self.problems] - here.value

    def outward(self, points: Array, order: int = 0) -> Expansion:
        """side × g, which grows away from the top."""
        side = self.side
        if not order:
            return Expansion(side * self.quantity.paired(points, self.which))
        found = self.quantity.expand(points, self.which, self.spreads, order, off_zero=True)
        hessian = found.hessian * side[:, None, None] if found.hessian.size else found.hessian
        return Expansion(found.value * side, found.gradient * side[:, None], hessian)


@dataclass(frozen=True, slots=True)
class LocalModel:
    """The Lagrangian ℓ + λg to second order, at a point near each of B profiles."""

    points: Array
    gradient: Array
    """∇ℓ."""
    normal: Array
    """∇g."""
    deviance: Array
    """2(ℓ̂ − ℓ)."""
    held: Mask
    """Coordinates that are pressed against a bound."""
    curvature: Array | None
    """W = −∇²(ℓ + λg); None where that at the top stands in for it."""
    uphill: Array
    """W⁻¹∇ℓ."""
    outward: Array
    """W⁻¹∇g."""

    @staticmethod
    def at(profiles: Profiles, points: Array, multipliers: Array, order: int) -> "LocalModel":
        problems, region = profiles.problems, profiles.region.take(profiles.problems)
        here = profiles.target.expand(points, order, problems)
        goal = profiles.outward(points, order)
        held = region.holds(points, here.gradient + multipliers[:, None] * goal.gradient)
        curvature = None
        if order == 2:
            curvature = -here.hessian
            if goal.hessian.size:
                curvature -= multipliers[:, None, None] * _straightened(profiles, goal)
            inverse = _inverse(profiles, curvature, held, region.unit)
            uphill, outward = np.matvec(inverse, here.gradient), np.matvec(inverse, goal.gradient)
        else:
            uphill, outward = np.empty((2, *points.shape))
            # A problem at a time, or each of its ends would hold a copy of its covariance.
            for problem in np.unique(problems):
                own, inverse = problems == problem, profiles.optimum.covariance[problem]
                uphill[own] = here.gradient[own] @ inverse
                outward[own] = goal.gradient[own] @ inverse
        deviance = 2 * (profiles.optimum.value[problems] - here.value)
        return LocalModel(
            points, here.gradient, goal.gradient, deviance, held, curvature, uphill, outward
        )

    @property
    def variance(self) -> Array:
        """Of g: ∇g·W⁻¹∇g. It is 0 where bounds hold g still."""
        return np.vecdot(self.outward, self.normal)

    @property
    def decrement(self) -> Array:
        """∇ℓ·W⁻¹∇ℓ: the deviance that a free Newton step would win back."""
        return np.vecdot(self.uphill, self.gradient)

    @property
    def multiplier(self) -> Array:
        """λ of the profile at this value of g."""
        return -np.vecdot(self.uphill, self.normal) / self.variance

    @property
    def root(self) -> Array:
        """r of the profile at this value of g."""
        return np.sqrt(self.deviance - self.decrement + self.multiplier**2 * self.variance)


def _inverse(profiles: Profiles, curvature: Array, held: Mask, unit: Array) -> Array:
    """An indefinite W is made positive in standard errors, so that no step depends on the frame."""
    inverse, concave = invert(curvature, held, unit)
    if concave.all():
        return inverse
    top = profiles.optimum
    own = np.flatnonzero(~concave & ~(held | top.held[profiles.problems]).any(axis=1))
    roots = upper_root(top.covariance[profiles.problems[own]])
    whitened = invert(roots.mT @ curvature[own] @ roots, held[own], np.ones((1, 1)))[0]
    inverse[own] = roots @ whitened @ roots.mT
    return inverse


def _straightened(profiles: Profiles, goal: Expansion) -> Array:
    """∇²g, less any convexity along the profile itself, which could make W indefinite.

    A multiple of ∇g∇gᵀ changes neither the profile nor the curvature across it.
    """
    normal = goal.gradient
    along = np.matvec(of(profiles.optimum.covariance, profiles.problems), normal)
    convexity = np.vecdot(along, np.matvec(goal.hessian, along)) / np.vecdot(along, normal) ** 2
    excess = np.where((convexity > 0) & (convexity < np.inf), convexity, 0.0)
    return goal.hessian - excess[:, None, None] * normal[:, :, None] * normal[:, None, :]


Recut = Callable[[Profiles, LocalModel], Array]
"""Cuts that depend on where the ends are, as those of r* do; NaN leaves a cut as it was."""


def solve_ends(
    profiles: Profiles,
    cuts: Array,
    starts: Array,
    multipliers: Array,
    *,
    tolerance: float,
    order: int = 2,
    recut: Recut | None = None,
) -> tuple[Array, Mask]:
    """Newton's method on {r = cut, ∇ℓ + λ∇g = 0} (Venzon and Moolgavkar, 1988).

    With `order` 1 the curvature at the top of each problem serves for every step, and twice as
    many are allowed. Returns the points, and which of them are ends.
    """
    found, solved, live = starts.copy(), np.zeros(len(starts), dtype=bool), np.arange(len(starts))
    points, previous = profiles.region.take(profiles.problems).clip(starts), profiles.tops
    for _ in range(_NEWTON_STEPS * (3 - order)):
        local, aims = LocalModel.at(profiles, points, multipliers, order), cuts
        if recut is not None:
            aims = np.where(np.isfinite(new := recut(profiles, local)), new, cuts)
        work.PROFILE_STEP.charge(len(points) * points.shape[1] ** order)
        step, multipliers, done = step_to_cut(local, aims, multipliers, tolerance)
        region = profiles.region.take(profiles.problems)
        moved = region.clip(points + step)
        if (outside := ~np.isfinite(step.sum(axis=1) + local.deviance)).any():
            # The last step left the support. Half of it is taken back or, where it only ran
            # into a bound at which ℓ is −∞, a tenth.
            share = np.where(region.on_bound(points).any(axis=1, keepdims=True), 0.1, 0.5)
            moved[outside] = (points + share * (previous - points))[outside]
            points[outside] = previous[outside]
            done &= ~outside
        points, previous = moved, points
        if done.any():
            found[live[done]], solved[live[done]] = points[done], True
            if done.all():
                break
            kept = np.flatnonzero(~done)
            profiles, points, previous = profiles.take(kept), points[kept], previous[kept]
            cuts, multipliers, live = cuts[kept], multipliers[kept], live[kept]
    return found, solved


def step_to_cut(
    local: LocalModel, cuts: Array, multipliers: Array, tolerance: float
) -> tuple[Array, Array, Mask]:
    """The step W⁻¹(∇ℓ + λ∇g), its λ, and whether it is the last that is needed.

    It reaches the cut of the quadratic model at λ² = (cut² − deviance + decrement) / variance.
    """
    shortfall, variance = cuts**2 - local.deviance, local.variance
    wanted = np.sqrt(np.maximum(shortfall + local.decrement, 0) / variance)
    multipliers = np.where((variance > 0) & (wanted < np.inf), wanted, multipliers)
    step = local.uphill + multipliers[:, None] * local.outward
    length_squared = np.vecdot(step, local.gradient + multipliers[:, None] * local.normal)
    # r misses the cut by shortfall / (2 cut), which may be 1.5 times as long as the last step.
    at_cut = (multipliers > 0) & (shortfall**2 < 9 * cuts**2 * tolerance)
    # Where bounds stop g before ℓ has fallen to the cut, they are its end.
    at_bound = local.held.any(axis=1) & (shortfall >= 0)
    done = (length_squared < tolerance) & np.where(variance > 0, at_cut, at_bound)
    # The quadratic model is trusted for as many standard errors as the interval is long.
    return step * np.minimum(1, np.sqrt(cuts**2 / length_squared))[:, None], multipliers, done
