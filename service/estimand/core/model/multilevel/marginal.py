"""The marginal likelihood as a `Target`: an integral, carried through each factor's form.

Integrals give exact gradients. The second derivatives that they lack are forward differences of
those, all in one batch, along directions in which Σ stays a covariance.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import cast

import numpy as np

from estimand.core import work
from estimand.core.engines.target import Expansion, Target
from estimand.core.model.multilevel.integrals.base import Conditional, Integral, Integrated
from estimand.core.model.multilevel.parametrisations import (
    CovarianceJet,
    Covariances,
    Parametrisation,
    SdsAndCorrelations,
)
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index, blocks

# In units of the parameter. A gradient's seven or eight digits then leave the Hessian nearly four.
_STEP = 2e-4
_HELD_VALUES = 2**20


@dataclass(frozen=True)
class MarginalLikelihood:
    integral: Integral
    forms: Sequence[Parametrisation]
    """Their coordinates come last in a point, in order."""
    noise: Sequence[float]
    """For each factor, about the variance with which a level's own rows measure its effects."""
    units: Array
    """Of the coordinates before the forms'."""
    prior: Target | None = None
    """A log density over the same points, which is added."""

    @property
    def reported(self) -> list[SdsAndCorrelations]:
        """Its `forms`, where none has been replaced by a Cholesky factor."""
        assert all(isinstance(form, SdsAndCorrelations) for form in self.forms)
        return cast("list[SdsAndCorrelations]", self.forms)

    def log_prior(self, points: Array, order: int, problems: Index | None) -> Expansion:
        """Differentiated where the forms are, so that both agree on whether an sd leaves 0."""
        if self.prior is None:
            return Expansion.zeros(len(points), points.shape[1], order)
        raised = points.copy()
        for form in self.forms if order else ():
            if isinstance(form, SdsAndCorrelations):
                own = form.coordinates
                raised[:, own] = np.maximum(points[:, own], form.floors[form.is_free])
        found = self.prior.expand(raised, order, problems)
        if (raised == points).all():
            return found
        return replace(found, value=self.prior.expand(points, 0, problems).value)

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        total = self.log_prior(points := points.astype(float), order, problems)
        copies = points.shape[1] - self.integral.analytic if order > 1 else 1
        for block in blocks(len(points), self.integral.cost * max(copies, 1), _HELD_VALUES):
            self._add_apart(total, block, points, order, problems)
        total.value[~(total.value < np.inf)] = -np.inf
        return total

    def covariances(self, points: Array) -> Covariances:
        return [form.covariance(points, 0).value for form in self.forms]

    def conditionals(self, points: Array) -> list[Conditional]:
        return self.integral.conditionals(points, self.covariances(points))

    def _add_apart(
        self, total: Expansion, block: slice, points: Array, order: int, problems: Index | None
    ) -> None:
        """Overflow at one point spoils a stacked factorisation, so halves are then tried apart."""
        own = None if problems is None else problems[block]
        try:
            self._add(total, block, points[block], order, own)
        except np.linalg.LinAlgError:
            start, stop, _ = block.indices(len(points))
            if stop == start + 1:
                total.value[block] = -np.inf
                return
            for ends in pairwise([start, (start + stop) // 2, stop]):
                self._add_apart(total, slice(*ends), points, order, problems)

    def _add(
        self, total: Expansion, block: slice, points: Array, order: int, problems: Index | None
    ) -> None:
        work.INTEGRAL.charge(len(points) * self.integral.cost * (1 + order))
        jets = [form.covariance(points, order, problems) for form in self.forms]
        pairs, size = zip(self.forms, jets, strict=True), points.shape[1]
        changes = [jet.gradient_in_point(form, size) for form, jet in pairs if order > 1]
        here = self.integral.evaluate(points, [jet.value for jet in jets], order, changes)
        if order > 1:
            is_whole = here.hessian.shape[-1] == size
            total.hessian[block] += (
                here.hessian if is_whole else self._differenced_hessian(points, jets, here)
            )
        total.value[block] += here.value
        if not order:
            return
        plain = len(self.units)
        total.gradient[block, :plain] += here.gradient[:, :plain]
        for form, jet, slope in zip(self.forms, jets, here.by_covariance, strict=True):
            own = form.coordinates
            total.gradient[block, own] += np.einsum("ijb,ijbm->bm", slope, jet.gradient)
            if order > 1:
                total.hessian[block, own, own] += jet.curvature(slope)

    def _differenced_hessian(
        self, points: Array, jets: Sequence[CovarianceJet], here: Integrated
    ) -> Array:
        """As if each Σ were linear in its form: Jᵀ H J, for H in local coordinates."""
        (count, size), known, plain = points.shape, self.integral.analytic, len(self.units)
        bases = [_LocalBasis.at(j.value, noise) for j, noise in zip(jets, self.noise, strict=True)]
        ends = plain + np.cumsum([0, *(basis.size for basis in bases)])
        spans = [slice(*pair) for pair in pairwise(ends)]

        steps = _STEP * np.append(self.units, np.ones(ends[-1] - plain))
        moves = np.diag(steps)[known:]
        moved = np.tile(points, (len(moves), 1))
        moved[:, :plain] += moves[:, :plain].repeat(count, axis=0)
        covariances = [
            np.tile(jet.value, len(moves)) + basis.change(moves[:, span])
            for jet, basis, span in zip(jets, bases, spans, strict=True)
        ]

        def local_gradient(found: Integrated) -> Array:
            slopes = (
                b.gradient(slope) for b, slope in zip(bases, found.by_covariance, strict=True)
            )
            own = found.gradient[:, :plain].reshape(len(found.value) // count, count, plain)
            return np.concatenate([own, *slopes], 2)

        changes = np.empty((len(moves), count, ends[-1]))
        for run in blocks(len(moves), count * self.integral.cost, _HELD_VALUES):
            own = slice(run.start * count, run.stop * count)
            found = self.integral.evaluate(moved[own], [each[..., own] for each in covariances], 1)
            changes[run] = local_gradient(found)
        rows = ((changes - local_gradient(here)) / steps[known:, None, None]).swapaxes(0, 1)
        local = np.empty((count, ends[-1], ends[-1]))
        local[:, :known, :known], local[:, known:] = here.hessian, rows
        local[:, :known, known:] = rows[:, :, :known].mT

        jacobian = np.zeros((count, ends[-1], size))
        jacobian[:, :plain, :plain] = np.eye(plain)
        for form, jet, basis, span in zip(self.forms, jets, bases, spans, strict=True):
            jacobian[:, span, form.coordinates] = basis.coordinates(jet.gradient)
        return jacobian.mT @ (local + local.mT) @ jacobian / 2


@dataclass(frozen=True, slots=True)
class _LocalBasis:
    """Changes of Σ by G Uᵢ Gᵀ, where G Gᵀ = Σ + noise is the likelihood's own scale."""

    root: Array
    directions: Array
    """(q, q, B, size)."""

    @staticmethod
    def at(covariance: Array, noise: float) -> "_LocalBasis":
        root = small.cholesky(small.plus_identity(covariance / noise), 1.0) * np.sqrt(noise)
        return _LocalBasis(root, np.einsum("ikb,dkl,jlb->ijbd", root, _unit(len(root))[0], root))

    @property
    def size(self) -> int:
        return self.directions.shape[-1]

    def change(self, moves: Array) -> Array:
        """(q, q, moves × B)."""
        change = np.einsum("ijbd,md->ijmb", self.directions, moves)
        return change.reshape(*change.shape[:2], -1)

    def gradient(self, by_covariance: Array) -> Array:
        """From (q, q, moves × B) to (moves, B, size)."""
        slopes = by_covariance.reshape(*self.root.shape[:2], -1, self.root.shape[2])
        return np.einsum("ijmb,ijbd->mbd", slopes, self.directions)

    def coordinates(self, changes: Array) -> Array:
        """Of changes (q, q, B, m) of Σ, in this basis: (B, size, m)."""
        inverse = small.lower_inverse(self.root)[..., None]
        whitened = small.times(inverse, small.times(changes, small.transposed(inverse)))
        return np.einsum("dij,ijbm->bdm", _unit(len(inverse))[1], whitened)


@cache
def _unit(width: int) -> tuple[Array, Array]:
    """The basis v vᵀ of symmetric matrices, for v = eᵢ and eᵢ + eⱼ; and its dual basis."""
    eye = np.eye(width)
    vectors = np.array([np.maximum(eye[i], eye[j]) for i in range(width) for j in range(i + 1)])
    basis = vectors[:, :, None] * vectors[:, None]
    return basis, np.linalg.pinv(basis.reshape(len(basis), -1)).T.reshape(basis.shape)
