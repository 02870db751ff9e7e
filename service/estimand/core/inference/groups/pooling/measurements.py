"""A normal population of means."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.errors import NoEstimate
from estimand.core.families import FAMILIES
from estimand.core.families.base.family import FLAT, Parameter
from estimand.core.inference.groups.pooling.pool import Extent, Moments, Pool, group_totals
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import IDENTITY, LOG
from estimand.core.numerics.special import LOG_ROOT_TWO_PI
from estimand.core.priors.scalar import ScalarPrior

_VANISH_AT_ZERO = ("inverse_gamma", "lognormal")


class NormalPool(Pool):
    """mu ~ normal(mean, sd); a group's weighted mean is normal(mu, sigma / √size).

    With `std_errors`, sigma is 1 and a row adds 1 / std_error² to its group's size.
    """

    conditional = FAMILIES["normal"]
    scaled_defaults = frozenset({"population_sd"})

    def __init__(self, model: Model, count: int) -> None:
        rows = model.rows
        assert rows.groups is not None
        errors = np.ones_like(rows.x) if rows.std_errors is None else rows.std_errors
        precision = errors**-2
        sizes = group_totals(model, precision, count)
        seen = sizes > 0
        # Distances from one of the group's own rows are exactly 0 where its rows are equal.
        anchors = np.zeros(count)
        anchors[rows.groups] = rows.x[0]
        distances = rows.x - anchors[rows.groups]
        shifts = group_totals(model, precision * distances, count) / np.where(seen, sizes, 1)
        super().__init__(anchors + shifts, sizes)
        means, sizes = (anchors + shifts)[seen], sizes[seen]

        self._squares = float(
            np.vdot(rows.weights * precision, (distances - shifts[rows.groups]) ** 2)
        )
        self._freedom = float(rows.n[0]) - len(means)
        self.constant = float(
            -self._freedom * LOG_ROOT_TWO_PI
            - np.vdot(rows.weights, np.log(errors))
            - np.log(sizes).sum() / 2
        )
        sigma = model.layout.fixed.get("sigma") or (
            math.sqrt(self._squares / max(self._freedom, 1)) or float(means.std()) or 1.0
        )
        scale = math.sqrt(means.var() + sigma**2 / sizes.mean())
        self.guess = np.array([means.mean(), math.log(scale), math.log(sigma)])
        self.unit = scale / math.sqrt(len(means))
        self.parameters = (
            Parameter("population_mean", IDENTITY, FLAT),
            Parameter(
                "population_sd", LOG, {"family": "half_student_t", "df": 3.0, "scale": scale}
            ),
            self.conditional.parameters[1],
        )

    def log_marginal(self, coordinates: Sequence[Array], kinds: Index) -> Array:
        mean, log_sd, log_sigma = coordinates
        variance = np.exp(2 * log_sd) + np.exp(2 * log_sigma) / self.size[kinds]
        return self.conditional.log_density(self.statistic[kinds], mean, 0.5 * np.log(variance))

    def log_shared(self, coordinates: Sequence[Array]) -> Array:
        log_sigma = coordinates[2]
        return -self._freedom * log_sigma - 0.5 * self._squares * np.exp(-2 * log_sigma)

    def moments(self, values: Sequence[Array], kinds: Index) -> Moments:
        mean, sd, sigma = values
        shrinkage = 1 / (1 + self.size[kinds, None] * (sd / sigma) ** 2)
        own = self.statistic[kinds, None]
        return Moments(own + shrinkage * (mean - own), shrinkage * sd**2)

    def matched(self, moments: Moments) -> list[Array]:
        return [moments.mean, 0.5 * np.log(np.maximum(moments.variance, 1e-300))]

    def extent(self, arguments: Sequence[Array], depth: Array) -> Extent:
        mean, sd = arguments[0], np.exp(arguments[1])
        reach = sd * np.sqrt(2 * depth)
        return Extent(mean, sd, mean - reach, mean + reach)

    def decays(
        self, priors: Mapping[str, ScalarPrior], fixed: Mapping[str, float]
    ) -> Sequence[tuple[float, float]]:
        if "sigma" in priors and not self._squares:
            self._refuse_vanishing_sigma(priors["sigma"])
        location = priors.get("population_mean")
        groups = self.count(self.has_rows) - (location is not None and not location.proper)
        within = math.inf if self._squares else -self._freedom
        return [(math.inf, math.inf), (0, groups), (within, groups + self._freedom)]

    def _refuse_vanishing_sigma(self, prior: ScalarPrior) -> None:
        holds_off = prior.bounds[0] > 0 or prior.spec["family"] in _VANISH_AT_ZERO
        if prior.open_ends[0] or (self._freedom > 0 and not holds_off):
            raise NoEstimate(
                "No group has two different observations, so nothing shows how large sigma is. "
                "Give `std_errors`, fix sigma, or give it a lognormal or inverse_gamma prior."
            )
