"""A marginal likelihood whose Hessians are updated from its gradients, where fresh ones cost more.

They are updated along each path in the entries of Σ, where the likelihood is smooth even at a
singular matrix. A Cholesky factor's own curvature is added exactly, so all axes share one Hessian.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.secant import Secant
from estimand.core.engines.target import Expansion
from estimand.core.model.multilevel.cholesky_coordinates import cholesky_forms
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.parametrisations import (
    CholeskyFactor,
    CovarianceEntries,
    CovarianceJet,
)
from estimand.core.numerics.arrays import Array, Index

_Jets = list[tuple[CovarianceEntries, CovarianceJet]]
"""Of each Cholesky factor: the form that is linear in its place, and its Σ."""

# Past this cost of an integral, updating a Hessian saves more than its extra steps take.
_COSTLY = 5_000


def is_costly(target: MarginalLikelihood) -> bool:
    return target.integral.cost > _COSTLY


@dataclass(frozen=True, slots=True)
class QuasiNewton:
    """Each problem follows one path."""

    target: MarginalLikelihood
    in_entries: Secant

    @staticmethod
    def of(target: MarginalLikelihood, starts: Array) -> tuple["QuasiNewton", Expansion]:
        """From `starts`, one a problem, that all give the same Σ. Also the derivatives there."""
        problems = np.arange(len(starts))
        jets = _jets(target, starts, problems)
        forms = [_linear(c) if isinstance(c, CholeskyFactor) else c for c in target.forms]
        linear, entries = replace(target, forms=forms, prior=None), _entries(starts, jets)
        first = linear.expand(entries[:1], 2).take(0 * problems)
        quasi_newton = QuasiNewton(target, Secant(linear, entries, first))
        return quasi_newton, quasi_newton._carried(first, starts, jets, problems)

    def if_worthwhile(self) -> "QuasiNewton | None":
        return self if is_costly(self.target) else None

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        if order < 2:
            return self.target.expand(points, order, problems)
        jets = _jets(self.target, points, problems)
        found = self.in_entries.expand(_entries(points, jets), 2, problems)
        return self._carried(found, points, jets, problems)

    def _carried(
        self, found: Expansion, points: Array, jets: _Jets, problems: Index | None
    ) -> Expansion:
        """The chain rule, from the entries to the points."""
        total = self.target.log_prior(points, 2, problems)
        jacobian = np.tile(np.eye(points.shape[1]), (len(points), 1, 1))
        for linear, jet in jets:
            own, moves = linear.coordinates, linear.moves
            jacobian[:, own, own] = linear.of(jet.gradient)
            slopes = moves / moves.sum(axis=(0, 1)) @ found.gradient[:, own].T
            total.hessian[:, own, own] += jet.curvature(slopes)
        return Expansion(
            total.value + found.value,
            total.gradient + np.vecmat(found.gradient, jacobian),
            total.hessian + jacobian.mT @ found.hessian @ jacobian,
        )


def _linear(form: CholeskyFactor) -> CovarianceEntries:
    return CovarianceEntries(form.axes.shape[1], form.coordinates)


def _jets(target: MarginalLikelihood, points: Array, problems: Index | None) -> _Jets:
    return [
        (_linear(form), form.covariance(points, 2, problems)) for form in cholesky_forms(target)
    ]


def _entries(points: Array, jets: _Jets) -> Array:
    found = points.copy()
    for linear, jet in jets:
        found[:, linear.coordinates] = linear.of(jet.value)
    return found
