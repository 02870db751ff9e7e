"""The logistic family: F(x) = 1 / (1 + exp(−(x − loc) / scale))."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from estimand.core.families.base.family import Start
from estimand.core.families.base.location_scale import LocationScale, Standard
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.special import softplus, softplus_derivatives


class StandardLogistic(Standard):
    def log_density(self, z: Array) -> Array:
        value = softplus(z)
        value *= -2
        value += z
        return value

    def derivatives(self, z: Array, order: int) -> Derivatives:
        soft, chance, *curvature = softplus_derivatives(z, order)
        return Derivatives(z - 2 * soft, [1 - 2 * chance], [[-2 * part] for part in curvature])

    def log_cdf(self, z: Array) -> Array:
        return -softplus(-z)

    def tail_derivatives(self, z: Array, order: int, upper: bool) -> Derivatives:
        soft, chance, *curvature = softplus_derivatives(z if upper else -z, order)
        return Derivatives(-soft, [-chance if upper else chance], [[-part] for part in curvature])

    def quantile(self, q: Array) -> Array:
        return special.logit(q)

    def moments(self) -> tuple[float, float]:
        return 0.0, math.pi / math.sqrt(3)

    def limited_mean(self, z: Array) -> Array:
        return self.log_cdf(z)


class Logistic(LocationScale):
    name = "logistic"
    regressed = "loc"
    binary_regression = "bernoulli"
    density = "exp(−z) / (scale (1 + exp(−z))²), with z = (x − loc) / scale"
    scipy = "logistic(loc=loc, scale=scale)"
    r = "dlogis(x, location = loc, scale = scale)"
    standard = StandardLogistic()

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        return [fit_logistic(sample, fixed.get("loc"))]


def fit_logistic(sample: Sample, known_loc: float | None) -> tuple[Array, Array]:
    """Location and scale from the mean and the mean deviation, which is log 4 scales."""
    loc = sample.mean(sample.y) if known_loc is None else np.full_like(sample.n, known_loc)
    return loc, sample.mean(np.abs(sample.y - loc[:, None])) / math.log(4)
