"""Hessians that are updated from changes in the gradient, where fresh ones are dear."""

from dataclasses import dataclass

import numpy as np

from estimand.core.engines.target import Expansion, Target
from estimand.core.numerics.arrays import Array, Index

# The usual guard of the update: it is skipped where its denominator is this near to cancelling.
_CANCELS = 1e-3


@dataclass(frozen=True, slots=True)
class Secant:
    """Each problem follows one path, and keeps its last point, gradient and Hessian.

    The update is the symmetric one of rank one, H + r rᵀ / rᵀs for r = y − H s, which unlike BFGS
    can follow a function to where it is not concave.
    """

    target: Target
    points: Array
    last: Expansion

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found = self.target.expand(points, min(order, 1), problems)
        if order < 2:
            return found
        own = slice(None) if problems is None else problems
        step, hessian = points - self.points[own], self.last.hessian[own]
        missed = found.gradient - self.last.gradient[own] - np.matvec(hessian, step)
        along = np.vecdot(missed, step)
        usable = np.abs(along) > _CANCELS * np.abs(missed * step).sum(axis=1)
        update = missed[:, :, None] * missed[:, None] / along[:, None, None]
        hessian = hessian + np.where(usable[:, None, None], update, 0.0)
        self.points[own], self.last.gradient[own] = points, found.gradient
        self.last.hessian[own] = hessian
        return Expansion(found.value, found.gradient, hessian)
