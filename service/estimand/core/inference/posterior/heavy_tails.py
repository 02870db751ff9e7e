"""Coordinates for coefficients that the data leaves to a heavy-tailed prior, as separation does.

Such a tail runs along the caller's own coefficients, which centred predictors turn aslant.
"""

from dataclasses import dataclass

import numpy as np

from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.target import Expansion, Region, Target
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index

# Lighter tails than this have a fourth moment, and the samplers follow them unaided.
_HEAVY_INDEX = 5
# A posterior sd of this share of the prior's scale shows that the data has not pinned it down.
_LOOSE = 0.3


@dataclass(frozen=True, slots=True)
class Uncentred:
    """The density of v, for points `matrix` @ v; the matrix has determinant 1."""

    target: Target
    matrix: Array
    starts: Array
    region: Region
    tails: Array
    """The scale of each coordinate's prior where that is heavy-tailed, and 0 elsewhere."""

    def to_points(self, uncentred: Array) -> Array:
        return uncentred @ self.matrix.T

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found = self.target.expand(self.to_points(points).astype(points.dtype), order, problems)
        gradient = found.gradient @ self.matrix if order else found.gradient
        hessian = self.matrix.T @ found.hessian @ self.matrix if order > 1 else found.hessian
        return Expansion(found.value, gradient, hessian)


def uncentred(model: Model, target: Target, starts: Array) -> Uncentred | None:
    """None where no coefficient is left to such a prior."""
    layout = model.layout
    if model.encoding is None or not model.family.support.integer:
        return None
    basis, tails = model.frame.square, np.zeros(layout.size)
    for own, place in enumerate(model.frame.owners):
        if layout.parameters[place].is_coefficient and place in model.prior.scalars:
            prior = model.prior.scalars[place].prior
            if (
                prior.kind.traits.tail_index
                and prior.kind.traits.tail_index(prior.values) < _HEAVY_INDEX
            ):
                tails[own] = prior.values["scale"] / abs(basis[own, own])
    if not tails.any():
        return None
    mode = maximise(target, starts[:1], model.region, precision=0.02, max_iterations=30)
    if not (mode.covariance[0].diagonal() > (_LOOSE * tails) ** 2)[tails > 0].any():
        return None
    matrix = np.linalg.solve(basis, np.diag(basis.diagonal()))
    return Uncentred(target, matrix, np.linalg.solve(matrix, starts.T).T, model.region, tails)
