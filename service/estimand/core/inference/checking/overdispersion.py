"""Whether rows vary more about their means than a family with no parameter for that allows."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from estimand.core.families.base.distribution import Distribution
from estimand.core.inference.maximum.search import find_maximum
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.results.common import ModelWarning

# With a fifth more variance, errors are a tenth too small and a 95% interval covers under 93%.
_MATERIAL_RATIO = 1.2
# The chance of warning of a model that is right, which must be rare for the warning to be read.
_FALSE_ALARMS = 1e-3
# A variance below this is that of a fit on the edge of its range, where every residual is 0.
_LEAST_VARIANCE = 1e-60
# The step in the first argument, a log or a logit, over which V(mean) is all but straight.
_STEP = 1e-4


def has_known_variance(model: Model) -> bool:
    """Whether each row's mean settles its variance, or `std_errors` give that."""
    is_known = model.family.overdispersed_form is not None or model.rows.std_errors is not None
    return is_known and model.rows.complete


class Dispersion:
    """Pearson's X² = Σ weight × (x − mean)² / V for each stacked problem, at a point for each."""

    def __init__(self, model: Model, points: Array) -> None:
        self._model, rows = model, model.rows
        self._fitted = fitted = model.row_distributions(points).whole
        self._mean = fitted.family.mean(*fitted.arguments)
        self._variance = fitted.family.sd(*fitted.arguments) ** 2
        self._residuals = rows.x - self._mean
        self._varies = (self._variance > _LEAST_VARIANCE) | (rows.std_errors is not None)
        self._squares = np.where(self._varies, self._residuals**2 / self._variance, 0.0)
        self._statistic = np.vecdot(rows.weights, self._squares)
        self._dof = rows.n - model.layout.size

    def suspected(self) -> Mask:
        return _is_high(self._statistic, self._dof)

    def warnings(self, problems: Index) -> dict[int, ModelWarning]:
        """For those of `problems` that are overdispersed beyond doubt."""
        certain = self.suspected() & (_score_p_value(*self._score()) < _FALSE_ALARMS)
        return {
            g: _warning(self._model, self._statistic[g], self._dof[g])
            for g in problems[certain[problems]].tolist()
        }

    def totals(self) -> Array:
        """X², its degrees of freedom and the score's terms, added over independent problems."""
        return np.array([self._statistic, self._dof, *self._score()])[:, self._dof > 0].sum(axis=1)

    def _score(self) -> tuple[Array, Array, Array]:
        """A score and two cumulants, for a test that holds for small counts, where X² is not χ².

        With r the Pearson residual and γ the skewness, h = r² − 1 − γr is not moved by an error in
        the mean. Its variance is at most 2 and its third cumulant about 8 + 4γ². Rows are weighted
        by 1 / (1 + γ²), so that the rarest counts do not decide, and the sum is referred to the χ²
        with the same three cumulants. With γ = 0 this is the test of X², or of Cochran's Q.
        """
        weights, size = self._model.rows.weights, self._model.layout.size
        slope = self._variance_slope()
        skewness_squared = np.where(self._varies, slope**2 / self._variance, 0.0)
        excess = self._squares - 1 - slope * self._residuals / self._variance
        share, n = self._varies / (1 + skewness_squared), self._model.rows.n
        # Fitting takes about 1 from Σ r² for each parameter.
        total = np.vecdot(weights, np.where(self._varies, share * (excess + size / n[:, None]), 0))
        second = 2 * (weights * share**2).sum(axis=1) * self._dof / n
        third = (weights * share**3 * (8 + 4 * skewness_squared)).sum(axis=1) * self._dof / n
        return total, second, third

    def _variance_slope(self) -> Array:
        """dV / d mean, which in an exponential family is γ √V."""
        first, *others = self._fitted.arguments
        moved = Distribution(self._fitted.family, [first + _STEP, *others])
        return np.nan_to_num((moved.sd() ** 2 - self._variance) / (moved.mean() - self._mean))


def joint_warning(stacks: Sequence[Model]) -> ModelWarning | None:
    """For groups that are overdispersed together, though each has too few rows to show it."""
    if not stacks:
        return None
    statistic, dof, *_ = np.sum([Dispersion(m, m.guesses[0]).totals() for m in stacks], axis=0)
    if not _is_high(statistic, dof):
        return None
    fits = [Dispersion(m, find_maximum(m, m.kernel, m.regular_region).point) for m in stacks]
    statistic, dof, *score = np.sum([fit.totals() for fit in fits], axis=0)
    is_certain = _is_high(statistic, dof) and _score_p_value(*score) < _FALSE_ALARMS
    return _warning(stacks[0], statistic, dof) if is_certain else None


def _is_high(statistic: Array, dof: Array) -> Mask:
    """X² is materially above its degrees of freedom, and far out in its χ² limit."""
    high = (dof >= 1) & (statistic > _MATERIAL_RATIO * dof)
    return high & (special.chdtrc(dof, statistic) < _FALSE_ALARMS)


def _score_p_value(total: Array, second: Array, third: Array) -> Array:
    dof = 8 * second**3 / third**2
    return special.chdtrc(dof, np.maximum(dof + total * np.sqrt(2 * dof / second), 0))


def _warning(model: Model, statistic: float, dof: float) -> ModelWarning:
    # Random effects go with neither a sandwich nor partial pooling.
    has_effects = bool(model.problem.data.random)
    if model.rows.std_errors is None:
        found = f"The counts vary {statistic / dof:.3g} times as much as {model.family.name} allows"
        advice = f"Try {model.family.overdispersed_form}"
        advice += "" if has_effects else ", or `robust` under /v1/mle"
    else:
        found = (
            f"The estimates vary {statistic / dof:.3g} times as much as their `std_errors` "
            f"allow (Cochran's Q is {statistic:.4g} on {dof:g} degrees of freedom)"
        )
        advice = "Make each row a group under partial `pooling`, or try `robust` under /v1/mle"
        advice = "Add a factor with a level for each row to `random`" if has_effects else advice
    message = f"{found}, so errors and intervals are too narrow. {advice}."
    return ModelWarning("overdispersion", message)
