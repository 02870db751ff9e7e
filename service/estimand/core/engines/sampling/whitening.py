"""The affine map under which a posterior is about standard normal, and its fit to draws."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array


class Differentiable(Protocol):
    def expand(self, points: Array, order: int) -> Expansion: ...


@dataclass(frozen=True, slots=True)
class Whitening:
    """x = centre + factor @ z. The factor may cover only the first coordinates, and leave the rest.

    The type of `centre` sets the precision of the arithmetic.
    """

    centre: Array
    factor: Array
    """In double precision, for fitting the next."""
    _to_points: Array
    _to_whitened: Array
    _to_gradients: Array

    @staticmethod
    def of(centre: Array, factor: Array, kind: np.dtype[Any]) -> "Whitening":
        matrices = factor.T, np.linalg.inv(factor).T, factor
        laid_out = (np.ascontiguousarray(matrix, kind) for matrix in matrices)
        return Whitening(centre.astype(kind), factor, *laid_out)

    def to_points(self, whitened: Array) -> Array:
        return self.centre + times_leading(whitened, self._to_points)

    def to_whitened(self, points: Array) -> Array:
        return times_leading(points - self.centre, self._to_whitened)

    def whitened_gradients(self, gradients: Array) -> Array:
        """Gradients in z, from gradients in x."""
        return times_leading(gradients.astype(self.centre.dtype, copy=False), self._to_gradients)

    def point_gradients(self, gradients: Array) -> Array:
        """Gradients in x, from gradients in z."""
        return times_leading(gradients, self._to_whitened.T)

    def refitted(self, whitened: Array, gradients: Array) -> tuple["Whitening", float]:
        """A better map, from draws and gradients in z; and the draws' typical sd under it.

        The covariance Σ solves Σ Cov(∇ log p) Σ = Cov(z), which is exact for a Gaussian from any
        sample, and so needs far fewer draws than Cov(z) alone.
        """
        count, size = len(whitened), len(self.factor)
        # So many draws' worth of the present map keep both covariances positive definite.
        ridge = np.eye(size) * (1 + size / 10)
        of_draws, of_gradients = (
            (_scatter(rows[:, :size]) + ridge) / count for rows in (whitened, gradients)
        )
        root = np.linalg.cholesky(of_gradients + 1e-14 * of_gradients.trace() * np.eye(size))
        squares, axes = np.linalg.eigh(root.T @ of_draws @ root)
        variances = np.sqrt(np.maximum(squares, 1e-12))
        change = np.linalg.solve(root.T, axes * np.sqrt(variances))
        centre = self.to_points(whitened.mean(axis=0, dtype=float, keepdims=True))[0]
        better = Whitening.of(centre, self.factor @ change, self.centre.dtype)
        return better, max(1.0, float(np.sqrt(variances.mean())))


@dataclass(frozen=True, slots=True)
class Whitened:
    """A density over z. Its values are those over x: the constant Jacobian is left out."""

    density: Differentiable
    whitening: Whitening

    def expand(self, points: Array, order: int) -> Expansion:
        found = self.density.expand(self.whitening.to_points(points), 1)
        return Expansion(found.value, self.whitening.whitened_gradients(found.gradient))


def times_leading(vectors: Array, matrix: Array) -> Array:
    """`vectors` @ `matrix`, which may cover only their first coordinates and leave the others."""
    if len(matrix) == vectors.shape[1]:
        return vectors @ matrix
    return np.hstack([vectors[:, : len(matrix)] @ matrix, vectors[:, len(matrix) :]])


def _scatter(rows: Array) -> Array:
    centred = rows.astype(float)
    centred -= centred.mean(axis=0)
    return centred.T @ centred
