"""The ways in which a point gives each factor's covariance Σ, with exact derivatives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Protocol

import numpy as np

from estimand.core.engines.target import of
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.jets import Jet
from estimand.core.parameters.covariance import RandomEffects


@dataclass(frozen=True, slots=True)
class CovarianceJet:
    value: Array
    """(q, q, B)."""
    gradient: Array
    """(q, q, B, m), in the chart's own m coordinates."""
    hessian: Array
    """(q, q, B, m, m)."""

    @staticmethod
    def of(entries: Mapping[tuple[int, int], Jet], root: Array) -> "CovarianceJet":
        """R M Rᵀ, for the symmetric M that has these entries."""
        outer = np.array([np.outer(root[:, i], root[:, j]) / (1 + (i == j)) for i, j in entries])
        outer += outer.mT
        parts = ([getattr(jet, part) for jet in entries.values()] for part in Jet.__slots__)
        return CovarianceJet(*(np.tensordot(outer, np.array(part), (0, 0)) for part in parts))

    def gradient_in_point(self, which: int, chart: "CovarianceChart", size: int) -> Array:
        """(q, q, k), at one of the B points."""
        found = np.zeros((*self.value.shape[:2], size))
        found[..., chart.coordinates] = self.gradient[:, :, min(which, self.gradient.shape[2] - 1)]
        return found


class CovarianceChart(Protocol):
    @property
    def coordinates(self) -> slice:
        """Its own, in a point."""

    def covariance(self, points: Array, order: int, problems: Index | None = None) -> CovarianceJet:
        """Derivatives are there from order 1."""


@dataclass(frozen=True, slots=True)
class Reported:
    """The caller's own standard deviations and correlations: `basis` @ coordinates + `shift`."""

    block: RandomEffects
    root: Array
    coordinates: slice
    basis: Array
    shift: Array
    floors: Array
    """Σ is level in an sd at 0, which would hold an optimiser there; so it is differentiated no
    lower than these."""

    def covariance(self, points: Array, order: int, problems: Index | None = None) -> CovarianceJet:
        values = points[:, self.coordinates] @ self.basis.T + self.shift
        if not order:
            return self._at(values, self.basis[:, :0])
        raised = np.where(self.basis.any(axis=1), np.maximum(values, self.floors), values)
        found = self._at(raised, self.basis)
        if (raised == values).all():
            return found
        return CovarianceJet(self.covariance(points, 0).value, found.gradient, found.hessian)

    def coordinates_of(self, covariance: Array) -> Array:
        """(B, m) that give a Σ (q, q, B) or, where correlations are not free, its like."""
        if self.basis[len(self.root) :].any():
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
        order = [*effects, *(i for i in range(len(self.root)) if i not in effects)]
        axes, loadings = np.linalg.qr(np.linalg.inv(self.root)[order].T)
        signs = np.sign(loadings.diagonal())
        return axes * signs, loadings * signs[:, None]

    def _at(self, values: Array, gradients: Array) -> CovarianceJet:
        return CovarianceJet.of(self.block.covariance(Jet.affine(values, gradients)), self.root)


@dataclass(frozen=True, slots=True)
class Cholesky:
    """The lower triangle of L, row by row, for Σ = Q L Lᵀ Qᵀ on the orthonormal columns.

    Nothing bounds it and a singular Σ is an ordinary point, so a climb here cannot be trapped.
    """

    axes: Array
    """Q, for each problem: (problems, q, q)."""
    reported: Reported
    """The chart that it stands in for."""

    @property
    def coordinates(self) -> slice:
        return self.reported.coordinates

    @property
    def places(self) -> Index:
        """(q, q): where in a point each entry of the lower triangle is."""
        found = np.zeros(self.axes.shape[1:], dtype=np.intp)
        found[np.tril_indices(len(found))] = range(self.coordinates.start, self.coordinates.stop)
        return found

    def as_reported(self, values: Array, problems: Index | None = None) -> Array:
        """From its own coordinates (B, m) to those of `reported`."""
        factor = np.zeros((len(values), *self.axes.shape[1:]))
        factor[:, *np.tril_indices(factor.shape[1])] = values
        factor = (self.axes[:1] if problems is None else of(self.axes, problems)) @ factor
        raw = np.linalg.inv(self.reported.root) @ factor
        return self.reported.block.values_of(np.moveaxis(raw @ raw.mT, 0, -1)) @ self.reported.basis

    def covariance(self, points: Array, order: int, problems: Index | None = None) -> CovarianceJet:
        values, width = points[:, self.coordinates], self.axes.shape[1]
        jets = Jet.affine(values, np.eye(values.shape[1], values.shape[1] * (order > 0)))
        rows = [jets[i * (i + 1) // 2 :][: i + 1] for i in range(width)]
        entries = {
            (i, j): reduce(add, map(Jet.__mul__, rows[i], rows[j]))
            for j in range(width)
            for i in range(j + 1)
        }
        if problems is None or len(self.axes) == 1:
            return CovarianceJet.of(entries, self.axes[0])
        own, axes = CovarianceJet.of(entries, np.eye(width)), self.axes[problems]
        parts = (getattr(own, part) for part in Jet.__slots__)
        return CovarianceJet(*(np.einsum("bik,klb...,bjl->ijb...", axes, p, axes) for p in parts))


@dataclass(frozen=True, slots=True)
class Entries:
    """The upper triangle of Σ itself, row by row."""

    width: int
    coordinates: slice

    def covariance(self, points: Array, order: int, problems: Index | None = None) -> CovarianceJet:
        values = points[:, self.coordinates]
        jets = Jet.affine(values, np.eye(values.shape[1], values.shape[1] * (order > 0)))
        pairs = combinations_with_replacement(range(self.width), 2)
        return CovarianceJet.of(dict(zip(pairs, jets, strict=True)), np.eye(self.width))
