"""The normal family: f(x) = exp(−(x − mu)² / (2 sigma²)) / (sigma √(2π))."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from scipy import special

from estimand.core.families.base.as_prior import PriorTraits
from estimand.core.families.base.family import Shape, Start
from estimand.core.families.base.location_scale import LocationScale, Standard
from estimand.core.families.base.parameter import FLAT, Alias, Parameter
from estimand.core.families.base.pivots import gamma_limits
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import IDENTITY, LOG
from estimand.core.numerics.quantiles import t_quantile
from estimand.core.numerics.special import LOG_ROOT_TWO_PI


class StandardNormal(Standard):
    def log_density(self, z: Array) -> Array:
        value = z * z
        value *= -0.5
        value -= LOG_ROOT_TWO_PI
        return value

    def derivatives(self, z: Array, order: int) -> Derivatives:
        return Derivatives(self.log_density(z), [-z], [[-1.0]])

    def log_cdf(self, z: Array) -> Array:
        return special.log_ndtr(z)

    def quantile(self, q: Array) -> Array:
        return special.ndtri(q)

    def moments(self) -> tuple[float, float]:
        return 0.0, 1.0

    def limited_mean(self, z: Array) -> Array:
        return z * special.ndtr(-z) - np.exp(self.log_density(z))


class Normal(LocationScale):
    name = "normal"
    density = "exp(−(x − mu)² / (2 sigma²)) / (sigma √(2π))"
    scipy = "norm(loc=mu, scale=sigma)"
    r = "dnorm(x, mean = mu, sd = sigma)"
    as_prior = PriorTraits(is_gaussian=True)
    standard = StandardNormal()
    parameters = (
        Parameter("mu", IDENTITY, FLAT, role="mean"),
        Parameter(
            "sigma",
            LOG,
            {"family": "inverse_gamma", "shape": 0.0, "scale": 0.0},
            alias=Alias("variance", 2),
            prior_on_alias=True,
            role="sd",
        ),
    )
    column: Literal["std_errors"] | None = "std_errors"
    own_fields: tuple[Literal["summary"], ...] = ("summary",)
    regressed = "mu"
    gaussian = True

    def draw(self, rng: np.random.Generator, size: Shape, mu: Array, log_sigma: Array) -> Array:
        return mu + np.exp(log_sigma) * rng.standard_normal(size)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        mean, sd = sample.moments()
        return [(mean, np.hypot(sd, mean - fixed.get("mu", mean)))]

    def condense(self, sample: Sample) -> Sample:
        return Sample.pair(*sample.moments(), sample.n)

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        """Student's t or the normal for mu, and chi-square for sigma."""
        n, (mean, sd), tail = sample.n, sample.moments(), (1 - level) / 2
        if "sigma" in fixed:
            reach = -special.ndtri(tail) * fixed["sigma"] / np.sqrt(n)
            return {} if "mu" in fixed else {"mu": (mean - reach, mean + reach)}
        low, high = gamma_limits((n - ("mu" not in fixed)) / 2, level)
        spread = np.hypot(sd, mean - fixed.get("mu", mean)) * np.sqrt(n / 2)
        limits = {"sigma": (spread / np.sqrt(high), spread / np.sqrt(low))}
        if "mu" not in fixed:
            reach = -t_quantile(n - 1, tail) * sd / np.sqrt(n - 1)
            limits["mu"] = (mean - reach, mean + reach)
        return limits
