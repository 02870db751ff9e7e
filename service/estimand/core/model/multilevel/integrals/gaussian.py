"""Normal rows, whose integral is exact and needs only their cross-products.

With V = W⁻¹ + Z Σ Zᵀ / σ², the log likelihood is −½ [n log 2πσ² + log |W V| + rᵀV⁻¹r / σ²]. The
restricted likelihood (Patterson and Thompson, 1971) adds −½ log |XᵀV⁻¹X / 2πσ²|.
"""

from dataclasses import dataclass

import numpy as np

from estimand.core.design.least_squares import least_squares
from estimand.core.engines.target import ABSENT
from estimand.core.families.base.family import LOG_SD
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.cross_products import (
    EffectsDesign,
)
from estimand.core.model.multilevel.elimination import Elimination
from estimand.core.model.multilevel.integrals.base import Conditional, Integrated, Integration
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.model.multilevel.weighted_columns import WeightedColumns
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.special import LOG_ROOT_TWO_PI

# Past this cost each difference takes milliseconds. The average information departs from the
# observed by a share of about 1 / √levels, which with fewer would slow Newton's method.
_COSTLY, _MANY_LEVELS = 15_000, 10


@dataclass(frozen=True)
class GaussianIntegral:
    columns: WeightedColumns
    crossed_residuals: Array
    """ZᵀW r (size,), for the residuals r of least squares, which are orthogonal to X."""
    squares: float
    """rᵀW r."""
    centre: Array
    """The coefficients of least squares."""
    n: float
    constant: float
    log_sd: Array
    """log σ is this @ (point, 1)."""
    least_variance: float
    """Stands for 0, as a share of σ²."""
    prior_precision: Array | None = None
    """Of the coefficients, where they are integrated out; 0 gives the restricted likelihood."""
    integration: Integration = "exact"

    @staticmethod
    def of(
        likelihood: Likelihood, effects: EffectsDesign, least_variance: float
    ) -> "GaussianIntegral":
        (term,) = likelihood.terms
        y = term.y_less_offset[0]
        weights, n = term.weights[0], float(term.weights.sum())
        constant = -n * LOG_ROOT_TWO_PI
        if (log_sds := term.offsets.get(LOG_SD)) is not None:
            constant -= float(weights @ log_sds[0])
            weights = weights * np.exp(-2 * log_sds[0])
        solution, arguments = least_squares(term.designs[0], y, weights), likelihood.arguments
        return GaussianIntegral(
            WeightedColumns.of(effects.weighted(weights[None]), term.designs[0], weights[None]),
            effects.transposed @ (weights * solution.residuals),
            float(weights @ solution.residuals**2),
            solution.coefficients,
            n,
            constant,
            np.append(arguments.matrix[LOG_SD], arguments.shift[LOG_SD]),
            least_variance * n / weights.sum(),
        )

    @property
    def restricted(self) -> bool:
        return self.prior_precision is not None

    @property
    def analytic(self) -> int:
        return len(self.centre)

    @property
    def cost(self) -> int:
        products = self.columns.products
        return products.own.size + products.coupling.size + products.rest.size

    @property
    def _is_large(self) -> bool:
        """Whether `_average_hessian` is to stand in for differences of the gradient."""
        factors = self.columns.products.design.factors
        return self.cost > _COSTLY and min(factor.levels for factor in factors) >= _MANY_LEVELS

    def evaluate(
        self, points: Array, covariances: Covariances, order: int, changes: Covariances = ()
    ) -> Integrated:
        columns, design = self.columns, self.columns.products.design
        log_sd, relative, system = self._eliminated(points, covariances)
        precision, gaps = np.exp(-2 * log_sd), points[:, : self.analytic] - self.centre
        crossed = self.crossed(points)
        modes, explained_by_gaps = system.solve(crossed), gaps @ columns.gram[0]
        squares = (
            self.squares + np.vecdot(gaps, explained_by_gaps) - np.vecdot(crossed, modes)[:, 0]
        )
        dof = self.n - self.analytic * self.restricted
        value = self.constant - dof * log_sd - (system.log_determinant + precision * squares) / 2
        hessian, is_averaged = ABSENT, order > 1 and self._is_large
        if self.restricted or (order > 1 and not is_averaged):
            information, explained = columns.information(system)
            hessian = -precision[:, None, None] * information
        if self.prior_precision is not None:
            prior = self.prior_precision / precision[:, None, None]
            information = information + prior
            value += self.analytic * LOG_ROOT_TWO_PI - np.linalg.slogdet(information)[1] / 2
        if not order:
            return Integrated(value, ABSENT, (), hessian)

        # In Σ / σ² the gradient is ½ (a aᵀ / σ² − ZᵀV⁻¹Z), with a = ZᵀV⁻¹r.
        scores = (crossed - columns.products.times(modes)) * np.sqrt(precision)[:, None, None]
        by_log_sd = precision * squares - dof
        if self.restricted:
            scores = np.hstack([scores, columns.restriction_scores(information, explained)])
            by_log_sd -= (np.linalg.inv(information) * prior).sum(axis=(1, 2))
        pairs = zip(design.outer_totals(scores, scores), system.precision_totals(), strict=True)
        by_relative = [(outer - total) / 2 for outer, total in pairs]
        by_log_sd -= 2 * sum(
            (a * b).sum(axis=(0, 1)) for a, b in zip(by_relative, relative, strict=True)
        )
        gradient = np.outer(by_log_sd, self.log_sd[:-1])
        unexplained = explained_by_gaps + modes[:, 0] @ columns.with_effects[0].T
        gradient[:, : self.analytic] -= precision[:, None] * unexplained
        if is_averaged:
            each = range(len(points))
            hessian = np.array(
                [self._average_hessian(b, points, covariances, changes) for b in each]
            )
        return Integrated(value, gradient, [precision * each for each in by_relative], hessian)

    def _average_hessian(
        self, which: int, points: Array, covariances: Covariances, gradients: Covariances
    ) -> Array:
        """At one of the points, with each Σ linear in it by these `gradients`.

        The variances' part is the average of the observed and the expected information, which is
        fᵀV⁻¹f / 2σ² for f = dV V⁻¹r, and so needs no traces (Gilmour, Thompson and Cullis, 1995).
        """
        columns, products, size = self.columns, self.columns.products, self.analytic
        point, covariances = points[[which]], [each[:, :, [which]] for each in covariances]
        log_sd, relative, system = self._eliminated(point, covariances)
        design, crossed, by_log_sd = products.design, self.crossed(point), self.log_sd[:-1]
        precision, gaps = np.exp(-2 * log_sd[0]), point[0, :size] - self.centre
        modes = system.solve(crossed)
        scores = crossed - products.times(modes)
        pairs = zip(gradients, relative, strict=True)
        changes = [
            precision * own[:, :, [which]] - 2 * now[..., None] * by_log_sd for own, now in pairs
        ]
        moved = design.block_products(changes, scores)
        weighted = products.times(moved[:, size:])
        solved = system.solve(weighted)
        moved, unexplained = moved[0, size:], (moved[:, size:] - solved)[0]
        squares = self.squares + gaps @ columns.gram[0] @ gaps - np.vdot(crossed, modes)
        with_sd = np.outer(moved @ scores[0, 0] + squares * by_log_sd[size:], by_log_sd[size:])
        between = columns.with_effects[0] @ unexplained.T
        variances = weighted[0] @ unexplained.T / 2 + with_sd + with_sd.T
        own = columns.information(system)[0][0]
        return -precision * np.block([[own, between], [between.T, variances]])

    def with_best_coefficients(self, point: Array, covariances: Covariances) -> Array:
        """One point, with those of generalised least squares."""
        system = self._eliminated(point, covariances)[2]
        information, explained = self.columns.information(system)
        found, crossed = point.copy(), explained[0] @ self.crossed_residuals
        found[0, : self.analytic] = self.centre - np.linalg.lstsq(information[0], crossed)[0]
        return found

    def modes(self, points: Array, covariances: Covariances) -> Array:
        """(B, 1, size)."""
        return self._eliminated(points, covariances)[2].solve(self.crossed(points))

    def conditionals(self, points: Array, covariances: Covariances) -> list[Conditional]:
        log_sd, _, system = self._eliminated(points, covariances)
        design, variance = self.columns.products.design, np.exp(2 * log_sd)[:, None]
        modes = design.in_given_order(design.split(system.solve(self.crossed(points))))
        pairs = zip(modes, system.level_covariances(), strict=True)
        return [Conditional(mode[:, :, 0], variance * covariance) for mode, covariance in pairs]

    def draw_effects(
        self, points: Array, covariances: Covariances, rng: np.random.Generator
    ) -> list[Array]:
        """One exact draw at each point: for each factor, (q, B, levels)."""
        log_sd, _, system = self._eliminated(points, covariances)
        modes, design = system.solve(self.crossed(points)), self.columns.products.design
        drawn = modes + np.exp(log_sd)[:, None, None] * system.root_times(
            rng.normal(size=modes.shape)
        )
        return design.in_given_order(design.split(drawn[:, 0]))

    def _eliminated(
        self, points: Array, covariances: Covariances
    ) -> tuple[Array, Covariances, Elimination]:
        log_sd = points @ self.log_sd[:-1] + self.log_sd[-1]
        relative = [covariance / np.exp(2 * log_sd) for covariance in covariances]
        return log_sd, relative, self.columns.eliminated(relative, self.least_variance)

    def crossed(self, points: Array) -> Array:
        """ZᵀW (y − X β): (B, 1, size)."""
        gaps = points[:, : self.analytic] - self.centre
        return (self.crossed_residuals - gaps @ self.columns.with_effects[0])[:, None]
