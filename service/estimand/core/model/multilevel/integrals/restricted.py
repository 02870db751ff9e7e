"""An integral over the coefficients too, as Laplace's method has it (Cox and Reid, 1987).

That adds −½ log |XᵀV⁻¹X + P|, for a prior's precision P. The rows' weights stay as they were at the
maximum, so the addition depends on Σ alone.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.model.multilevel.elimination import Elimination
from estimand.core.model.multilevel.integrals.base import (
    Conditional,
    Integral,
    Integrated,
    Integration,
)
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.model.multilevel.weighted_columns import WeightedColumns
from estimand.core.numerics.arrays import Array


@dataclass(frozen=True)
class RestrictedIntegral:
    whole: Integral
    columns: WeightedColumns
    prior_precision: Array
    least_variance: float

    @property
    def integration(self) -> Integration:
        return self.whole.integration

    @property
    def analytic(self) -> int:
        return self.whole.analytic

    @property
    def cost(self) -> int:
        return self.whole.cost + self.columns.with_effects.size

    def evaluate(
        self, points: Array, covariances: Covariances, order: int, changes: Covariances = ()
    ) -> Integrated:
        found, columns = self.whole.evaluate(points, covariances, order, changes), self.columns
        system = columns.eliminated(covariances, self.least_variance)
        information, explained = columns.information(system)
        information = information + self.prior_precision
        found = replace(found, value=found.value - np.linalg.slogdet(information)[1] / 2)
        if not order:
            return found
        scores = columns.restriction_scores(information, explained)
        if order > 1 and found.hessian.shape[-1] > (first := self.analytic):
            own = [change[..., first:] for change in changes]
            found.hessian[:, first:, first:] += _restriction_hessian(system, scores, own)
        outer = columns.products.design.outer_totals(scores, scores)
        pairs = zip(found.by_covariance, outer, strict=True)
        return replace(found, by_covariance=[own + added / 2 for own, added in pairs])

    def conditionals(self, points: Array, covariances: Covariances) -> list[Conditional]:
        return self.whole.conditionals(points, covariances)


def _restriction_hessian(system: Elimination, scores: Array, changes: Covariances) -> Array:
    """½ tr(Aᵀ Δ A Aᵀ Δ′ A) − tr(Aᵀ Δ ZᵀV⁻¹Z Δ′ A), for the `scores` A and two `changes` of Σ."""
    products, shape = system.products, (len(scores), changes[0].shape[-1], -1)
    moved = products.design.block_products(changes, scores)
    crossed = (moved @ scores.mT).reshape(shape)
    weighted = products.times(moved - system.solve(products.times(moved)))
    return crossed @ crossed.mT / 2 - moved.reshape(shape) @ weighted.reshape(shape).mT
