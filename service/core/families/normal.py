"""The normal family: f(x) = exp(−(x − mu)² / (2 sigma²)) / (sigma √(2π))."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from service.core.arrays import Array
from service.core.differences import Derivatives
from service.core.families.base import FLAT, Alias, Parameter, Sample, Start
from service.core.families.location_scale import LocationScale, Standard
from service.core.links import IDENTITY, LOG

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class StandardNormal(Standard):
    def log_density(self, z: Array) -> Array:
        return -0.5 * z * z - _LOG_ROOT_TWO_PI

    def derivatives(self, z: Array) -> Derivatives:
        return Derivatives(self.log_density(z), [-z], [[-1.0]])

    def log_cdf(self, z: Array) -> Array:
        return special.log_ndtr(z)

    def quantile(self, q: Array) -> Array:
        return special.ndtri(q)


class Normal(LocationScale):
    name = "normal"
    density = "exp(−(x − mu)² / (2 sigma²)) / (sigma √(2π))"
    scipy = "norm(loc=mu, scale=sigma)"
    r = "dnorm(x, mean = mu, sd = sigma)"
    standard = StandardNormal()
    parameters = (
        Parameter("mu", IDENTITY, FLAT),
        Parameter(
            "sigma",
            LOG,
            {"family": "inverse_gamma", "shape": 0.0, "scale": 0.0},
            alias=Alias("variance", 2),
            prior_on_alias=True,
        ),
    )
    column = "std_errors"
    regressed = "mu"

    def mean(self, mu: Array, log_sigma: Array) -> Array:
        return mu

    def sd(self, mu: Array, log_sigma: Array) -> Array:
        return np.exp(log_sigma)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        mean, sd = sample.moments()
        return [(mean, np.hypot(sd, mean - fixed.get("mu", mean)))]

    def condense(self, sample: Sample) -> Sample:
        """Two rows at mean ± sd. The mean goes in the offset, where it costs the sd no digits."""
        mean, sd = sample.moments()
        pair = np.ones(2)
        return Sample(
            np.outer(sd, [-1, 1]), np.outer(sample.n / 2, pair), offset=np.outer(-mean, pair)
        )
