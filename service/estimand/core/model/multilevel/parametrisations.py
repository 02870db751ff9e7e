"""The forms in which a point holds a factor's covariance Σ (Pinheiro and Bates, 1996).

Results report sds and correlations, climbs use a Cholesky factor, and Hessians are updated in the
entries of Σ. Each form gives Σ with exact derivatives.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

import numpy as np

from estimand.core.engines.target import of
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.jets import Jet
from estimand.core.parameters.covariance import RandomEffects

Covariances = Sequence[Array]
"""For each factor, the covariance Σ (q, q, B) of a level's effects on its orthonormal columns."""


@dataclass(frozen=True, slots=True)
class CovarianceJet:
    value: Array
    """(q, q, B)."""
    gradient: Array
    """(q, q, B, m), in the form's own m coordinates."""
    curvature: Callable[[Array], Array]
    """From a symmetric Γ (q, q, B), the Hessian (B, m, m) of tr(Γ Σ)."""

    @staticmethod
    def of(entries: Mapping[tuple[int, int], Jet], root: Array) -> "CovarianceJet":
        """R M Rᵀ, for the symmetric M that has these entries."""
        outer = np.array([np.outer(root[:, i], root[:, j]) / (1 + (i == j)) for i, j in entries])
        outer += outer.mT
        parts = ([getattr(jet, part) for jet in entries.values()] for part in Jet.__slots__)
        values, gradients, hessians = parts

        def curvature(weights: Array) -> Array:
            return np.einsum("eb,ebmn->bmn", np.tensordot(outer, weights), np.array(hessians))

        value, gradient = (
            np.tensordot(outer, np.array(own), (0, 0)) for own in (values, gradients)
        )
        return CovarianceJet(value, gradient, curvature)

    def gradient_in_point(self, form: "Parametrisation", size: int) -> Array:
        """(q, q, B, k)."""
        found = np.zeros((*self.value.shape, size))
        found[..., form.coordinates] = self.gradient
        return found


class Parametrisation(Protocol):
    @property
    def coordinates(self) -> slice:
        """Its own, in a point."""

    def covariance(self, points: Array, order: int, problems: Index | None = None) -> CovarianceJet:
        """Derivatives are there from order 1."""


@dataclass(frozen=True, slots=True)
class SdsAndCorrelations:
    """The caller's own standard deviations and correlations: `basis` @ coordinates + `shift`."""

    block: RandomEffects
    root: Array
    coordinates: slice
    basis: Array
    shift: Array
    floors: Array
    """Σ is level in an sd at 0, which would hold an optimiser there; so it is differentiated no
    lower than these."""
    is_confined: bool = False
    """A prior holds these parameters far more tightly than the rows do, so they suit it best."""

    @property
    def width(self) -> int:
        """How many effects a level has."""
        return len(self.root)

    @property
    def is_free(self) -> Mask:
        """For each sd and then each correlation, whether it is a coordinate."""
        return np.count_nonzero(self.basis, axis=1) > 0

    @property
    def is_sd(self) -> Mask:
        """For each of its coordinates."""
        return np.count_nonzero(self.basis[: self.width], axis=0) > 0

    def covariance(self, points: Array, order: int, problems: Index | None = None) -> CovarianceJet:
        values = points[:, self.coordinates] @ self.basis.T + self.shift
        if not order:
            return self._at(values, self.basis[:, :0])
        raised = np.where(self.is_free, np.maximum(values, self.floors), values)
        found = self._at(raised, self.basis)
        if (raised == values).all():
            return found
        return replace(found, value=self.covariance(points, 0).value)

    def coordinates_of(self, covariance: Array) -> Array:
        """(B, m) that give a Σ (q, q, B) or, where correlations are not free, its like."""
        if not self.is_sd.all():
            inverse = np.linalg.inv(self.root)
            raw = np.einsum("ik,klb,jl->ijb", inverse, covariance, inverse)
        else:
            sizes = np.linalg.norm(self.root, axis=0)
            raw = covariance / np.outer(sizes, sizes)[..., None]
        return self.block.values_of(raw) @ self.basis

    def principal_axes(self, point: Array) -> Array:
        """Of Σ, as columns, the widest first."""
        return np.linalg.eigh(self.covariance(point, 0).value[..., 0])[1][:, ::-1]

    def axes_from(self, effects: Sequence[int]) -> tuple[Array, Array]:
        """Orthonormal axes Q, and an upper triangular R whose columns are these effects on them."""
        order = [*effects, *(i for i in range(self.width) if i not in effects)]
        axes, loadings = np.linalg.qr(np.linalg.inv(self.root)[order].T)
        signs = np.sign(loadings.diagonal())
        return axes * signs, loadings * signs[:, None]

    def _at(self, values: Array, gradients: Array) -> CovarianceJet:
        return CovarianceJet.of(self.block.covariance(Jet.affine(values, gradients)), self.root)


@dataclass(frozen=True, slots=True)
class CholeskyFactor:
    """The lower triangle of L, row by row, for Σ = Q L Lᵀ Qᵀ on the orthonormal columns.

    Nothing bounds it and a singular Σ is an ordinary point, so a climb here cannot be trapped.
    """

    axes: Array
    """Q, for each problem: (problems, q, q)."""
    reported: SdsAndCorrelations
    """The form whose coordinates it takes over."""

    @property
    def coordinates(self) -> slice:
        return self.reported.coordinates

    @property
    def places(self) -> Index:
        """(q, q): where in a point each entry of the lower triangle is."""
        found = np.zeros(self.axes.shape[1:], dtype=np.intp)
        found[_lower(len(found))] = range(self.coordinates.start, self.coordinates.stop)
        return found

    def as_reported(self, values: Array, problems: Index | None = None) -> Array:
        """From its own coordinates (B, m) to those of `reported`."""
        raw = np.linalg.inv(self.reported.root) @ self._factor(values, problems)[1]
        return self.reported.block.values_of(np.moveaxis(raw @ raw.mT, 0, -1)) @ self.reported.basis

    def covariance(self, points: Array, order: int, problems: Index | None = None) -> CovarianceJet:
        """Entry (a, b) of L moves Σ by qₐ f_bᵀ and its transpose, for the columns of Q and Q L."""
        axes, factor = self._factor(points[:, self.coordinates], problems)
        rows, columns = _lower(axes.shape[1]) if order else _lower(0)
        half = axes[:, :, None, rows] * factor[:, None, :, columns]

        def curvature(weights: Array) -> Array:
            rotated = axes.mT @ np.moveaxis(weights, -1, 0) @ axes
            return 2 * rotated[:, rows[:, None], rows] * (columns[:, None] == columns)

        value, gradient = factor @ factor.mT, half + half.swapaxes(1, 2)
        return CovarianceJet(value.transpose(1, 2, 0), gradient.transpose(1, 2, 0, 3), curvature)

    def _factor(self, values: Array, problems: Index | None) -> tuple[Array, Array]:
        """Q and Q L."""
        axes = self.axes[:1] if problems is None else of(self.axes, problems)
        triangle = np.zeros((len(values), *axes.shape[1:]))
        triangle[:, *_lower(axes.shape[1])] = values
        return axes, axes @ triangle


@dataclass(frozen=True, slots=True)
class CovarianceEntries:
    """The lower triangle of Σ itself, row by row."""

    width: int
    coordinates: slice

    @property
    def moves(self) -> Array:
        """(q, q, m): what each adds to Σ."""
        rows, columns = _lower(self.width)
        found, each = np.zeros((self.width, self.width, len(rows))), np.arange(len(rows))
        found[rows, columns, each] = found[columns, rows, each] = 1
        return found

    def of(self, covariance: Array) -> Array:
        """From (q, q, B, …) to (B, m, …)."""
        return covariance[_lower(self.width)].swapaxes(0, 1)

    def covariance(self, points: Array, order: int, problems: Index | None = None) -> CovarianceJet:
        moves = self.moves
        gradient = moves[:, :, None].repeat(len(points) * (order > 0), axis=2)
        return CovarianceJet(moves @ points[:, self.coordinates].T, gradient, lambda _: np.zeros(1))


@cache
def _lower(width: int) -> tuple[Index, Index]:
    rows, columns = np.tril_indices(width)
    return rows, columns
