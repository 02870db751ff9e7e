"""Points of a profile by an ordinary maximisation, with a penalty in place of the constraint."""

from dataclasses import dataclass

import numpy as np

from estimand.core import work
from estimand.core.engines.optimise.profile import Profiles
from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, Index


@dataclass(frozen=True, slots=True)
class Tethered:
    """ℓ − ((side × g − aim) / slack)² / 2, with one problem for each profile.

    Whatever the slack, its maximum is a point of the profile. It falls short of the aim by
    λ × slack², where λ is the profile's rate of fall there.
    """

    profiles: Profiles
    aim: Array
    slack: Array

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        chosen = slice(None) if problems is None else problems
        profiles, stiffness = self.profiles.take(chosen), self.slack[chosen] ** -2.0
        here = profiles.target.expand(points, order, profiles.problems)
        work.TETHER.charge(points.size)
        goal = profiles.outward(points, order)
        gap = goal.value - self.aim[chosen]
        value = here.value - stiffness * gap**2 / 2
        if not order:
            return Expansion(np.nan_to_num(value, nan=-np.inf))
        gradient = here.gradient - (stiffness * gap)[:, None] * goal.gradient
        if order < 2:
            return Expansion(value, gradient)
        hessian = goal.gradient[:, :, None] * goal.gradient[:, None, :]
        if goal.hessian.size:
            hessian = hessian + gap[:, None, None] * goal.hessian
        return Expansion(value, gradient, here.hessian - stiffness[:, None, None] * hessian)
