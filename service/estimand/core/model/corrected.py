"""A likelihood of a few rows, made to agree at one point with that of all the rows."""

from dataclasses import dataclass

import numpy as np

from estimand.core.engines.target import Expansion, Target
from estimand.core.numerics.arrays import Array, Index


@dataclass(frozen=True, slots=True)
class Corrected:
    """`few`, plus the Taylor polynomial at `centre` of what it lacks."""

    few: Target
    centre: Array
    lack: Expansion
    reach: Array | None
    """Of a quadratic, in each coordinate. Beyond it that keeps its value. None for a plane."""

    @staticmethod
    def at(centre: Array, whole: Target, few: Target, reach: Array | None = None) -> "Corrected":
        order = 1 if reach is None else 2
        exact, rough = whole.expand(centre, order), few.expand(centre, order)
        gradient, hessian = exact.gradient - rough.gradient, exact.hessian - rough.hessian
        return Corrected(
            few, centre, Expansion(exact.value - rough.value, gradient, hessian), reach
        )

    @property
    def is_finite(self) -> bool:
        """False where some row rules `centre` out."""
        return bool(np.isfinite(self.lack.value + self.lack.gradient.sum()))

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        # Weighted up to so many rows, a sum in single precision would lose what matters.
        points = points.astype(float, copy=False)
        found, lack = self.few.expand(points, order), self.lack
        steps, change = points - self.centre, np.zeros(1)
        if self.reach is not None:
            steps = steps.clip(-self.reach, self.reach)
            change = steps @ lack.hessian[0]
        found.value[:] += lack.value + np.vecdot(steps, lack.gradient + change / 2)
        if order > 0:
            found.gradient[:] += lack.gradient + change
        if order > 1 and self.reach is not None:
            found.hessian[:] += lack.hessian
        return found
