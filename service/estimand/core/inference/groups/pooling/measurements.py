"""A normal population of means, for groups that share one sigma or know their own errors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from estimand.core import work
from estimand.core.errors import NoEstimate
from estimand.core.families import FAMILIES
from estimand.core.families.base.parameter import FLAT, Parameter
from estimand.core.inference.groups.pooling.conjugate_pool import ConditionalMoments, ConjugatePool
from estimand.core.inference.groups.pooling.grid import Extent
from estimand.core.inference.groups.pooling.pool import group_totals
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import IDENTITY, LOG
from estimand.core.numerics.special import LOG_ROOT_TWO_PI
from estimand.core.priors.scalar import ScalarPrior

# The default prior on the population's sd falls as sd^−(1 + this). The power 1 would give exact
# t and chi-square intervals where the groups are precise; a little more makes the prior proper.
_SD_TAIL = 0.05

POPULATION_MEAN = Parameter("population_mean", IDENTITY, FLAT)
NO_SPREAD = (
    "No group has two different observations, so nothing shows how large sigma is. "
    "Give `std_errors`, fix sigma, or give it a lognormal or inverse_gamma prior."
)


@dataclass(frozen=True, slots=True)
class GroupMeans:
    """Each group's sufficient statistics. A row of `std_errors` counts as 1 / std_error² rows."""

    sizes: Array
    means: Array
    squares: Array
    """The sum of squares about the group's own mean."""

    @staticmethod
    def of(model: Model, count: int) -> "GroupMeans":
        rows = model.rows
        assert rows.groups is not None
        precision = 1.0 if rows.std_errors is None else rows.std_errors**-2
        sizes = group_totals(model, precision, count)
        if not sizes.any():
            raise NoEstimate("Every weight / std_error² is too small for arithmetic. Rescale them.")
        # Distances from one of the group's own rows are exactly 0 where its rows are equal.
        anchors = np.zeros(count)
        anchors[rows.groups] = rows.x[0]
        distances = rows.x - anchors[rows.groups]
        shifts = group_totals(model, precision * distances, count) / np.where(sizes > 0, sizes, 1)
        squares = group_totals(model, precision * (distances - shifts[rows.groups]) ** 2, count)
        return GroupMeans(sizes, anchors + shifts, squares)

    def population_sd(self, sigma: float) -> Parameter:
        """Its default prior is about 1 / √(sd² + se²), for a median group's standard error se."""
        error = sigma / math.sqrt(np.median(self.sizes[self.sizes > 0]))
        prior = {"family": "half_student_t", "df": _SD_TAIL, "scale": error / math.sqrt(_SD_TAIL)}
        return Parameter("population_sd", LOG, prior)

    def rough_population(self, sigma: float) -> tuple[float, float, float]:
        """A guess at the mean and the sd, and the standard error of that mean."""
        means, sizes = self.means[self.sizes > 0], self.sizes[self.sizes > 0]
        errors, count = sigma**2 / sizes, len(means)
        noise = sigma**2 / sizes.mean()
        # Means weighted by their precision, with the noise taken out as far as it can be told.
        variances = means.var() + noise + errors
        weights = variances.min() / variances  # at most 1, or their squares could underflow
        mean = np.average(means, weights=weights)
        excess = np.average((means - mean) ** 2 - errors, weights=weights**2)
        variance = max(excess, 0) + noise / math.sqrt(count)
        return float(mean), math.sqrt(variance), math.sqrt((variance + noise) / count)


class NormalPool(ConjugatePool):
    """mu ~ normal(mean, sd); a group's mean is normal(mu, sigma / √size)."""

    names = ("mu",)
    conditional = FAMILIES["normal"]
    regular_powers = (0, 2, 0)
    cost = work.POOL_OF_MEANS
    scaled_defaults = frozenset({"population_sd"})

    def __init__(self, model: Model, count: int) -> None:
        rows, groups = model.rows, GroupMeans.of(model, count)
        super().__init__(groups.sizes, groups.means)
        (self._means,), seen = self.statistics, groups.sizes > 0
        self._squares, self._df = float(groups.squares.sum()), float(rows.n[0] - seen.sum())
        self.constant = -self._df * LOG_ROOT_TWO_PI - float(np.log(groups.sizes[seen]).sum()) / 2
        if rows.std_errors is not None:
            self.constant -= float(np.vdot(rows.weights, np.log(rows.std_errors)))
        within = math.sqrt(self._squares / max(self._df, 1))
        sigma = model.layout.fixed.get("sigma") or within or float(groups.means[seen].std()) or 1.0
        mean, sd, self.unit = groups.rough_population(sigma)
        self.guess = np.array([mean, math.log(sd), math.log(sigma)])
        spread = groups.population_sd(sigma)
        self.parameters = (POPULATION_MEAN, spread, self.conditional.parameters[1])

    def log_marginal(self, coordinates: Sequence[Array], kinds: Index) -> Array:
        mean, log_sd, log_sigma = coordinates
        variance = np.exp(2 * log_sd) + np.exp(2 * log_sigma) / self.size[kinds]
        return self.conditional.log_density(self._means[kinds], mean, 0.5 * np.log(variance))

    def log_shared(self, coordinates: Sequence[Array]) -> Array:
        _, _, log_sigma = coordinates
        return -self._df * log_sigma - 0.5 * self._squares * np.exp(-2 * log_sigma)

    def moments(self, values: Sequence[Array], kinds: Index) -> ConditionalMoments:
        mean, sd, sigma = values
        return shrunk(self._means[kinds, None], self.size[kinds, None] / sigma**2, mean, sd)

    def matched(self, moments: ConditionalMoments) -> list[Array]:
        return [moments.mean, 0.5 * np.log(np.maximum(moments.variance, 1e-300))]

    def extent(self, arguments: Sequence[Array], depth: Array) -> Extent:
        mean, sd = arguments[0], np.exp(arguments[1])
        reach = sd * np.sqrt(2 * depth)
        return Extent(mean, sd, mean - reach, mean + reach)

    def draw(self, values: Sequence[Array], kinds: Index, rng: np.random.Generator) -> list[Array]:
        (mu,), (_, _, sigma) = super().draw(values, kinds, rng), values
        return [mu, np.broadcast_to(np.log(sigma), mu.shape)]

    def decays(
        self, priors: Mapping[str, ScalarPrior], fixed: Mapping[str, float]
    ) -> Sequence[tuple[float, float]]:
        if "sigma" in priors and not self._squares:
            self._refuse_vanishing_sigma(priors["sigma"])
        groups = self.groups_beyond_mean(priors)
        within = math.inf if self._squares else -self._df
        return [(math.inf, math.inf), (0, groups), (within, groups + self._df)]

    def _refuse_vanishing_sigma(self, prior: ScalarPrior) -> None:
        """The likelihood of equal rows grows as sigma^−df, so the prior must fall faster."""
        holds_off = prior.bounds[0] > 0 or _power_near_zero(prior) > self._df
        if prior.open_ends[0] or not holds_off:
            raise NoEstimate(NO_SPREAD)


def _power_near_zero(prior: ScalarPrior) -> float:
    """The power of x in the prior's mass below x, at x = e⁻¹⁰⁰."""
    if prior.family is None or prior.transform is not LOG:
        return 1.0
    y = np.array([-101.0, -100.0])
    log = (
        prior.limit_kernel(y)[0]
        if prior.is_limit
        else prior.family.log_density(y, *prior.arguments)
    )
    return float(np.nan_to_num(log[1] - log[0], nan=np.inf))


def shrunk(own: Array, precision: Array, mean: Array, sd: Array) -> ConditionalMoments:
    """Of mu ~ normal(mean, sd), given an estimate `own` that has this precision."""
    shrinkage = 1 / (1 + precision * sd**2)
    return ConditionalMoments(own + shrinkage * (mean - own), shrinkage * sd**2)
