"""Laplace's approximation, for crossed and nested factors.

Each row's likelihood is replaced by a normal *site*, which has its slope and curvature at the
effects' mode. Under the sites the effects are exactly normal.
"""

from dataclasses import dataclass

import numpy as np

from estimand.core.design.matrix import Design
from estimand.core.engines.target import ABSENT
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.cross_products import EffectsDesign, apply
from estimand.core.model.multilevel.elimination import Elimination
from estimand.core.model.multilevel.integrals.base import Conditional, Integrated, Integration
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.model.multilevel.shifted_rows import ShiftedRows
from estimand.core.model.multilevel.weighted_columns import WeightedColumns
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array

# Only a bound on the work: each loop ends as soon as it has settled.
MOST_STEPS = 60
# The third derivative's step, in posterior sds: it balances truncation against rounding.
_STEP = 1e-3


@dataclass(frozen=True, slots=True)
class Sites:
    """Row i's site is exp(−`precision` sᵢ² / 2 + `linear` sᵢ), in its shift s = Z b."""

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

    def evaluate(
        self, points: Array, covariances: Covariances, order: int, changes: Covariances = ()
    ) -> Integrated:
        rows = ShiftedRows.at(self.likelihood, points)
        posterior, value = self._fit_sites(rows, self._start(points, covariances), covariances)
        if len(points) == 1 and np.isfinite(value).all():
            self._last = points[:, : self.analytic], posterior.sites
        if not order:
            return Integrated(value, ABSENT, (), ABSENT)

        gradient, extra = self._gradient(rows, posterior)
        scores, extra = (self._crossed(part) for part in (posterior.scores, extra))
        outer = self.effects.outer_totals(scores, scores + 2 * extra)
        pairs = zip(outer, posterior.system.precision_totals(), strict=True)
        by_covariance = [(a + small.transposed(a)) / 4 - total / 2 for a, total in pairs]
        if order < 2:
            return Integrated(value, gradient, by_covariance, ABSENT)
        # The coefficients' information is that of the sites' own linear model, XᵀV⁻¹X.
        products, weights = posterior.system.products, posterior.sites.precision
        columns = WeightedColumns.of(products, self.design, weights)
        return Integrated(value, gradient, by_covariance, -columns.information(posterior.system)[0])

    def posterior(self, points: Array, covariances: Covariances) -> SitePosterior:
        """Under the sites that this method gives the rows."""
        rows = ShiftedRows.at(self.likelihood, points)
        return self._fit_sites(rows, self._start(points, covariances), covariances)[0]

    def conditionals(self, points: Array, covariances: Covariances) -> list[Conditional]:
        rows = ShiftedRows.at(self.likelihood, points)
        posterior = self._find_mode(rows, self._start(points, covariances), covariances)[0]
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

    def _find_mode(
        self, rows: ShiftedRows, start: SitePosterior | None, covariances: Covariances
    ) -> tuple[SitePosterior, Array]:
        """Newton's method on the effects, with halved steps. Gives the log integral too."""
        zero = np.zeros((covariances[0].shape[2], self.effects.matrix.shape[0]))
        # The penalty bᵀΣ⁻¹b is shift · dual, where b = Σ Zᵀ dual.
        here = np.array([zero, zero] if start is None else [start.shift, start.scores])
        best, height = np.array([zero, zero]), np.full(len(zero), -np.inf)
        for _ in range(MOST_STEPS):
            value, score, information = rows.in_shift(here[0])
            reached, precision = (
                value.sum(axis=1) - np.vecdot(*here) / 2,
                np.maximum(information, 0),
            )
            finite = np.isfinite((score + precision).sum(axis=1))
            rose = (reached >= height - 1e-10 * np.abs(reached)) & finite
            best[:, rose], height[rose] = here[:, rose], reached[rose]
            precision, score = (np.where(rose[:, None], part, 0.0) for part in (precision, score))
            posterior = self._posterior(Sites(precision, score + precision * here[0]), covariances)
            moved = (precision * (posterior.shift - here[0]) ** 2).max(axis=1)
            if np.where(rose, moved < self.tolerance**2, (here == best).all(axis=(0, 2))).all():
                break
            here = np.where(rose[:, None], [posterior.shift, posterior.scores], (here + best) / 2)
        return posterior, height - posterior.system.log_determinant / 2

    _fit_sites = _find_mode

    def _gradient(self, rows: ShiftedRows, posterior: SitePosterior) -> tuple[Array, Array]:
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
