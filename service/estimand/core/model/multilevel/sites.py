"""Crossed and nested factors, where each row's likelihood is replaced by a normal *site*.

Laplace's approximation matches each site to the row's curvature at the effects' mode. Expectation
propagation (Minka, 2001; Hall and others, 2020) matches it to the row's mean and variance instead,
which removes most of Laplace's bias on small levels of binary rows, at several times the cost.
"""

from dataclasses import dataclass

import numpy as np

from estimand.core.design.matrix import Design
from estimand.core.engines.target import ABSENT
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.cross_products import EffectsDesign, apply
from estimand.core.model.multilevel.elimination import Elimination
from estimand.core.model.multilevel.integral import (
    Conditional,
    Covariances,
    Integrated,
    Integration,
)
from estimand.core.model.multilevel.nodes import normal_grid
from estimand.core.model.multilevel.normal_rows import WeightedColumns, outer_totals
from estimand.core.model.multilevel.shifted_rows import RowValues, ShiftedRows, node_mean
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array

# Only a bound on the work: each loop ends as soon as it has settled.
_MOST_STEPS = 60
# The third derivative's step, in posterior sds: it balances truncation against rounding.
_STEP = 1e-3
# Enough for a site against a posterior sd of 3 on the logit scale.
_SITE_NODES = 21


@dataclass(frozen=True, slots=True)
class Sites:
    """Row i's stand-in is exp(−`precision` sᵢ² / 2 + `linear` sᵢ), in its shift s = Z b."""

    precision: Array
    linear: Array


@dataclass(frozen=True, slots=True)
class SitePosterior:
    """The effects' normal posterior under some sites."""

    sites: Sites
    system: Elimination
    effects: Array
    """Its mean b: (B, 1, size)."""
    shift: Array
    """Z b: (B, n)."""

    @property
    def scores(self) -> Array:
        """Each site's gradient at the mean: Σ⁻¹ b is Zᵀ of these."""
        return self.sites.linear - self.sites.precision * self.shift


@dataclass
class LaplaceIntegral:
    likelihood: Likelihood
    effects: EffectsDesign
    design: Design
    """Of the main equation, over all rows."""
    least_variance: float
    tolerance: float = 1e-8
    """In posterior sds of a row's shift. Gradients are differenced, so they need eight digits."""
    integration: Integration = "laplace"
    _last: tuple[Array, Sites] | None = None
    """The last point's coefficients and sites, to start from."""

    @property
    def analytic(self) -> int:
        return self.design.width

    @property
    def cost(self) -> int:
        return 10 * self.effects.transposed.nnz + self.effects.rest**2

    def for_intervals(self) -> "LaplaceIntegral":
        return self

    def evaluate(
        self, points: Array, covariances: Covariances, order: int, changes: Covariances = ()
    ) -> Integrated:
        rows = ShiftedRows.at(self.likelihood, self.effects.transposed.shape[1], points)
        posterior, value, found = self._settle(rows, self._start(points, covariances), covariances)
        if len(points) == 1 and np.isfinite(value).all():
            self._last = points[:, : self.analytic], posterior.sites
        if not order:
            return Integrated(value, ABSENT, (), ABSENT)

        gradient, extra = self._gradient(rows, posterior, found)
        scores, extra = (self._crossed(part) for part in (posterior.scores, extra))
        outer = outer_totals(self.effects, scores, scores + 2 * extra)
        pairs = zip(outer, posterior.system.precision_totals(), strict=True)
        by_covariance = [(a + small.transposed(a)) / 4 - total / 2 for a, total in pairs]
        if order < 2:
            return Integrated(value, gradient, by_covariance, ABSENT)
        # The coefficients' information is that of the sites' own linear model, XᵀV⁻¹X.
        products, weights = posterior.system.products, posterior.sites.precision
        columns = WeightedColumns.of(products, self.design, weights)
        return Integrated(value, gradient, by_covariance, -columns.information(posterior.system)[0])

    def posterior(self, points: Array, covariances: Covariances) -> SitePosterior:
        """At the effects' mode."""
        rows = ShiftedRows.at(self.likelihood, self.effects.transposed.shape[1], points)
        return LaplaceIntegral._settle(self, rows, self._start(points, covariances), covariances)[0]

    def conditionals(self, points: Array, covariances: Covariances) -> list[Conditional]:
        posterior = self.posterior(points, covariances)
        modes = self.effects.in_given_order(self.effects.split(posterior.effects))
        pairs = zip(modes, posterior.system.level_covariances(), strict=True)
        return [Conditional(mode[:, :, 0], covariance) for mode, covariance in pairs]

    def _crossed(self, values: Array) -> Array:
        return apply(self.effects.transposed, values)[:, None]

    def _spread(self, effects: Array) -> Array:
        return apply(self.effects.matrix, effects[:, 0])

    def _posterior(self, sites: Sites, covariances: Covariances) -> SitePosterior:
        products = self.effects.weighted(sites.precision)
        system = Elimination(products, covariances, self.least_variance)
        effects = system.solve(self._crossed(sites.linear))
        return SitePosterior(sites, system, effects, self._spread(effects))

    def _start(self, points: Array, covariances: Covariances) -> SitePosterior | None:
        if self._last is None:
            return None
        coefficients, sites = self._last
        moved = self.design.predict(points[:, : self.analytic] - coefficients)
        sites = Sites(sites.precision, sites.linear - sites.precision * moved)
        return self._posterior(sites, covariances)

    def _settle(
        self, rows: ShiftedRows, start: SitePosterior | None, covariances: Covariances
    ) -> tuple[SitePosterior, Array, RowValues]:
        """Newton's method on the effects, with halved steps. Gives the log integral too."""
        zero = np.zeros((covariances[0].shape[2], rows.count))
        # The penalty bᵀΣ⁻¹b is shift · dual, where b = Σ Zᵀ dual.
        here = np.array([zero, zero] if start is None else [start.shift, start.scores])
        best, height = np.array([zero, zero]), np.full(len(zero), -np.inf)
        for _ in range(_MOST_STEPS):
            found = rows.evaluate(here[0], 2)
            reached = found.value().sum(axis=1) - np.vecdot(*here) / 2
            score, precision = found.score(), np.maximum(found.information(), 0)
            finite = np.isfinite((score + precision).sum(axis=1))
            rose = (reached >= height - 1e-10 * np.abs(reached)) & finite
            best[:, rose], height[rose] = here[:, rose], reached[rose]
            precision, score = (np.where(rose[:, None], part, 0.0) for part in (precision, score))
            posterior = self._posterior(Sites(precision, score + precision * here[0]), covariances)
            moved = (precision * (posterior.shift - here[0]) ** 2).max(axis=1)
            if np.where(rose, moved < self.tolerance**2, (here == best).all(axis=(0, 2))).all():
                break
            here = np.where(rose[:, None], [posterior.shift, posterior.scores], (here + best) / 2)
        return posterior, height - posterior.system.log_determinant / 2, found

    def _gradient(
        self, rows: ShiftedRows, posterior: SitePosterior, found: RowValues
    ) -> tuple[Array, Array]:
        """In the point; and what the log determinant's dependence on the mode adds to the scores.

        A row's score ℓ′ in any argument becomes ℓ′ + m ∂ℓ′ + v ∂²ℓ′ / 2, in its shift: v is that
        shift's variance, and m is how far the skewness v ℓ‴ / 2 of all rows moves its mean.
        """
        variances, precision = posterior.system.row_variances(), posterior.sites.precision
        step = _STEP / np.sqrt(precision + 1 / np.maximum(variances, self.least_variance))
        step = np.maximum(step, _STEP * np.sqrt(1 / precision.max(axis=1, keepdims=True)))
        around = rows.evaluate(posterior.shift + np.array([-step, 0 * step, step]), 2)
        below, _, above = around.information()
        skewness = np.where(precision > 0, variances * (below - above) / (4 * step), 0.0)
        moved = self._spread(posterior.system.solve(self._crossed(skewness)))
        slope, curve = moved / (2 * step), variances / (2 * step**2)
        weights = np.array([curve - slope, 1 - 2 * curve, curve + slope])
        return around.mean_gradient(weights), skewness - precision * moved


class Propagation(LaplaceIntegral):
    @staticmethod
    def after(laplace: LaplaceIntegral) -> "Propagation":
        """It starts from the sites that Laplace's approximation last had."""
        return Propagation(**vars(laplace))

    def matched(self, points: Array, covariances: Covariances) -> SitePosterior:
        """About the effects' mean, where `posterior` is about their mode."""
        rows = ShiftedRows.at(self.likelihood, self.effects.transposed.shape[1], points)
        return self._settle(rows, self._start(points, covariances), covariances)[0]

    @property
    def cost(self) -> int:
        return _SITE_NODES * super().cost

    def _settle(
        self, rows: ShiftedRows, start: SitePosterior | None, covariances: Covariances
    ) -> tuple[SitePosterior, Array, RowValues]:
        """Update every site at once, from the moments of posterior × likelihood / site."""
        posterior = start or super()._settle(rows, None, covariances)[0]
        before: Array | float = np.inf
        for iteration in range(_MOST_STEPS):
            sites, sd = posterior.sites, np.sqrt(posterior.system.row_variances())
            found = rows.evaluate(self._shifts(posterior, sd), 1)
            weights, log_ratios = self._tilted(posterior, sd, found)
            z = normal_grid(_SITE_NODES, 1)[0][0, :, None, None]
            mean = node_mean(weights, z)
            variance = node_mean(weights, z * z) - mean**2
            change = np.maximum((1 / variance - 1) / sd**2, -sites.precision)
            # Sites that all move at once can overshoot together, so later steps are damped.
            damping = 1.0 if iteration < 12 else 0.6
            # Many slight changes add up within a level, so the posterior itself must be at rest.
            gaps = np.abs([mean, change * sd**2, (posterior.shift - before) / sd])
            if not (gaps > self.tolerance).any():
                break
            before = posterior.shift
            linear = change * (posterior.shift + sd * mean) + mean / sd
            change, linear = (damping * np.nan_to_num(part) for part in (change, linear))
            moved = Sites(sites.precision + change, sites.linear + linear)
            posterior = self._posterior(moved, covariances)
        penalty = np.vecdot(posterior.shift, posterior.scores) + posterior.system.log_determinant
        return posterior, log_ratios.sum(axis=1) - penalty / 2, found

    def _gradient(
        self, rows: ShiftedRows, posterior: SitePosterior, found: RowValues
    ) -> tuple[Array, Array]:
        """At a fixed point the sites' own movement adds nothing."""
        weights = self._tilted(posterior, np.sqrt(posterior.system.row_variances()), found)[0]
        return found.mean_gradient(weights), np.zeros_like(posterior.shift)

    @staticmethod
    def _shifts(posterior: SitePosterior, sd: Array) -> Array:
        return posterior.shift + sd * normal_grid(_SITE_NODES, 1)[0][0, :, None, None]

    @staticmethod
    def _tilted(posterior: SitePosterior, sd: Array, found: RowValues) -> tuple[Array, Array]:
        """Each row's weights on its nodes, and log E[likelihood / site], the site being 1 at b."""
        z, log_weights = normal_grid(_SITE_NODES, 1)
        gap = sd * z[0, :, None, None]
        site = gap * (posterior.scores - posterior.sites.precision * gap / 2)
        log_masses = np.fmax(found.value() - site + log_weights[:, None, None], -np.inf)
        top = log_masses.max(axis=0)
        masses = np.exp(log_masses - top)
        total = masses.sum(axis=0)
        return masses / total, top + np.log(total)
