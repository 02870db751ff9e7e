"""A marginal likelihood whose Hessians cost one gradient each, where fresh ones cost several.

They are updated along each path in the entries of Σ, where the likelihood is smooth even at a
singular matrix. A Cholesky factor's own curvature is added exactly, so all axes share one Hessian.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.secant import Secant
from estimand.core.engines.target import Expansion
from estimand.core.model.multilevel.charts import Cholesky, CovarianceJet, Entries
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.recharting import factored
from estimand.core.numerics.arrays import Array, Index

_Jets = list[tuple[Entries, CovarianceJet]]
"""Of each Cholesky factor: the chart that is linear in its place, and its Σ."""

# Past this cost of an integral, updating a Hessian saves more than its extra steps take.
_DEAR = 5_000


def is_dear(target: MarginalLikelihood) -> bool:
    return target.integral.cost > _DEAR


@dataclass(frozen=True, slots=True)
class Steered:
    """Each problem follows one path."""

    target: MarginalLikelihood
    in_entries: Secant

    @staticmethod
    def of(target: MarginalLikelihood, starts: Array) -> tuple["Steered", Expansion]:
        """From `starts`, one a problem, that all give the same Σ. Also the derivatives there."""
        problems = np.arange(len(starts))
        jets = _jets(target, starts, problems)
        charts = [_linear(c) if isinstance(c, Cholesky) else c for c in target.charts]
        linear, entries = replace(target, charts=charts, prior=None), _entries(starts, jets)
        first = linear.expand(entries[:1], 2).take(0 * problems)
        steered = Steered(target, Secant(linear, entries, first))
        return steered, steered._carried(first, starts, jets, problems)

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


def _linear(chart: Cholesky) -> Entries:
    return Entries(chart.axes.shape[1], chart.coordinates)


def _jets(target: MarginalLikelihood, points: Array, problems: Index | None) -> _Jets:
    return [(_linear(chart), chart.covariance(points, 2, problems)) for chart in factored(target)]


def _entries(points: Array, jets: _Jets) -> Array:
    found = points.copy()
    for linear, jet in jets:
        found[:, linear.coordinates] = linear.of(jet.value)
    return found
