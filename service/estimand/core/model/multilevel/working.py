"""The linear mixed model that matches a fit at its effects' mode. For normal rows it is the fit.

Each row becomes a normal one, of weight W = −ℓ″ there (Breslow and Clayton, 1993). That gives the
information XᵀV⁻¹X of the coefficients, and the effects' posterior, under any covariance Σ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimand.core.model.multilevel.cross_products import EffectsDesign, apply, as_vector
from estimand.core.model.multilevel.elimination import Elimination
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.multilevel.integrals.base import Integral
from estimand.core.model.multilevel.integrals.gaussian import GaussianIntegral
from estimand.core.model.multilevel.integrals.quadrature import Quadrature
from estimand.core.model.multilevel.integrals.restricted import RestrictedIntegral
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.model.multilevel.shifted_rows import ShiftedRows
from estimand.core.model.multilevel.weighted_columns import WeightedColumns
from estimand.core.numerics.arrays import Array


@dataclass(frozen=True)
class WorkingModel:
    """Its weights and covariances are relative to a variance σ², which only normal rows have."""

    target: MarginalLikelihood
    columns: WeightedColumns
    response: Array
    """ZᵀW (y − X β), for the working y: (1, 1, size)."""
    modes: Array
    """(1, 1, size)."""
    log_sd: Array
    """log σ is this @ (point, 1)."""
    least_variance: float
    discarded: float = 0.0
    """The rows' negative curvature, which the weights leave out, as a share of the positive."""

    @staticmethod
    def of(hierarchy: Hierarchy, target: MarginalLikelihood, point: Array) -> "WorkingModel":
        effects, integral = hierarchy.effects, target.integral
        if isinstance(integral, GaussianIntegral):
            modes = integral.modes(point, target.covariances(point))
            parts = integral.columns, integral.crossed(point), modes, integral.log_sd
            return WorkingModel(target, *parts, integral.least_variance)
        conditionals = target.conditionals(point)
        modes = as_vector([as_vector(conditionals[f].mode[:, :, None]) for f in effects.order])
        shift = apply(effects.matrix, modes[:, 0])
        _, score, information = ShiftedRows.at(hierarchy.likelihood, point).in_shift(shift)
        # An outlier under heavy tails has a negative curvature, and counts for nothing.
        weights = np.maximum(information, 0)
        discarded = float(1 - information.sum() / weights.sum())
        columns = WeightedColumns.of(
            effects.weighted(weights), hierarchy.regression.design, weights
        )
        response = apply(effects.transposed, score + weights * shift)[:, None]
        no_sd = np.zeros(point.shape[1] + 1)
        return WorkingModel(
            target, columns, response, modes, no_sd, hierarchy.least_variance, discarded
        )

    @property
    def effects(self) -> EffectsDesign:
        return self.columns.products.design

    def shift(self, effects: Array) -> Array:
        """What effects (1, 1, size) add to each row: (1, n)."""
        return apply(self.effects.matrix, effects[:, 0])

    def restricted(self, prior_precision: Array, for_intervals: bool = True) -> Integral:
        """With the coefficients integrated out too. Intervals may do with fewer nodes."""
        integral = self.target.integral
        if isinstance(integral, GaussianIntegral):
            return replace(integral, prior_precision=prior_precision)
        if isinstance(integral, Quadrature):
            nodes = integral.interval_nodes or integral.nodes
            nodes = nodes if for_intervals else max(nodes, integral.nodes)
            integral = replace(integral, nodes=nodes)
        return RestrictedIntegral(integral, self.columns, prior_precision, self.least_variance)

    def at(self, point: Array, covariances: Covariances | None = None) -> "WorkingFit":
        """`covariances` take the place of the point's own."""
        return WorkingFit(self, point, covariances or self.target.covariances(point))


@dataclass(frozen=True)
class WorkingFit:
    """At one point."""

    model: WorkingModel
    point: Array
    covariances: Covariances

    @cached_property
    def variance(self) -> float:
        """σ²."""
        return float(np.exp(2 * (self.point @ self.model.log_sd[:-1] + self.model.log_sd[-1]))[0])

    @cached_property
    def system(self) -> Elimination:
        relative = [covariance / self.variance for covariance in self.covariances]
        return self.model.columns.eliminated(relative, self.model.least_variance)

    @cached_property
    def _information(self) -> tuple[Array, Array]:
        return self.model.columns.information(self.system)

    @cached_property
    def covariance_gradients(self) -> list[Array]:
        """Of each Σ, in the point: (q, q, k)."""
        forms, size = self.model.target.forms, self.point.shape[1]
        jets = ((form, form.covariance(self.point, 1)) for form in forms)
        return [jet.gradient_in_point(form, size)[:, :, 0] for form, jet in jets]

    @cached_property
    def _relative_gradients(self) -> list[Array]:
        """Of each Σ / σ²."""
        pairs = zip(self.covariance_gradients, self.covariances, strict=True)
        return [(own - 2 * now * self.model.log_sd[:-1]) / self.variance for own, now in pairs]

    @property
    def information(self) -> Array:
        """XᵀV⁻¹X."""
        return self._information[0][0] / self.variance

    def information_along(self, directions: Array) -> Array:
        """Its derivatives (m, p, p) along the columns of `directions` (k, m)."""
        changes = [gradient @ directions for gradient in self._relative_gradients]
        by_log_variance = 2 * self.model.log_sd[:-1] @ directions
        return self.information_changes(changes, by_log_variance)

    def information_changes(self, changes: Sequence[Array], by_log_variance: Array) -> Array:
        """Likewise, for these changes (q, q, m) of each Σ / σ², and (m,) of log σ²."""
        found = -by_log_variance[:, None, None] * self.information
        for crossed, change in zip(self._crossed_with_effects, changes, strict=True):
            found -= np.tensordot(change, crossed, ((0, 1), (0, 1))) / self.variance
        return found

    @cached_property
    def _crossed_with_effects(self) -> list[Array]:
        """For each factor, Σ a aᵀ over its levels, for a = XᵀV⁻¹Z: (q, q, p, p)."""
        columns, design = self.model.columns, self.model.effects
        left = design.split(columns.left_by(self._information[1]))
        return design.in_given_order([own[:, 0, None] @ own[:, 0].mT for own in left])

    def traces(self, prior_precision: Array) -> list[Array]:
        """For each factor, the sum (q, q) over its levels of their block of σ² ZᵀPZ.

        P is V⁻¹ with the coefficients integrated out.
        """
        (information, explained), model = self._information, self.model
        information = information + self.variance * prior_precision
        scores = model.columns.restriction_scores(information, explained)
        outer = model.effects.outer_totals(scores, scores)
        return [(a - b)[..., 0] for a, b in zip(self.system.precision_totals(), outer, strict=True)]

    def mode_gradients(self) -> Array:
        """Of the effects' modes in the point: (k, size).

        They are b = Σ a for a = ZᵀV⁻¹r, so a change of Σ moves them by (I + Σ ZᵀWZ)⁻¹ dΣ a.
        """
        products, explained = self.model.columns.products, self._information[1][0]
        scores = self.model.response - products.times(self.system.solve(self.model.response))
        changes = [gradient[:, :, None] for gradient in self._relative_gradients]
        moved = self.model.effects.block_products(changes, scores)
        found = (moved - self.system.solve(products.times(moved)))[0]
        found[: len(explained)] -= explained
        return found
