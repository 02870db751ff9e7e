"""The exponential family: f(x) = rate exp(−rate x).

Its one argument is log scale. It is written on x, not log x, so that 0 can be observed.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families.base.family import Family, Start
from estimand.core.families.base.location_scale import Standard
from estimand.core.families.base.parameter import RECIPROCAL_PRIOR, Alias, Parameter
from estimand.core.families.base.pivots import gamma_limits
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import NON_NEGATIVE_REAL
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import LOG
from estimand.core.numerics.special import log1mexp, patch

RATE = Parameter("rate", LOG, RECIPROCAL_PRIOR, alias=Alias("scale", -1))


class StandardExponential(Standard):
    def log_density(self, z: Array) -> Array:
        return patch(-z, z < 0, lambda: -np.inf)

    def derivatives(self, z: Array, order: int) -> Derivatives:
        return Derivatives(self.log_density(z), [-1.0], [[0.0]])

    def log_cdf(self, z: Array) -> Array:
        return log1mexp(self.log_sf(z))

    def log_sf(self, z: Array) -> Array:
        return -np.maximum(z, 0)

    def tail_derivatives(self, z: Array, order: int, upper: bool) -> Derivatives:
        if upper:
            return Derivatives(self.log_sf(z), [(z > 0) * -np.ones_like(z)], [[0.0]])
        slope = np.where(z > 0, 1 / np.expm1(z), 0)
        return Derivatives(self.log_cdf(z), [slope], [[-slope * (1 + slope)]])

    def quantile(self, q: Array) -> Array:
        return -np.log1p(-q)


_STANDARD = StandardExponential()


class Exponential(Family):
    name = "exponential"
    density = "rate exp(−rate x)"
    scipy = "expon(scale=1 / rate)"
    r = "dexp(x, rate = rate)"
    parameters = (RATE,)
    support = NON_NEGATIVE_REAL
    argument_matrix = ((-1.0,),)
    regressed = "rate"
    regression_link = "log"
    linked = "mean"

    def log_density(self, y: Array, log_scale: Array) -> Array:
        value = np.where(y < 0, np.inf, y) * -np.exp(-log_scale)
        value -= log_scale
        return value

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        z = y * np.exp(-arguments[0])
        return Derivatives(_STANDARD.log_density(z) - arguments[0], [z - 1], [[-z]])

    def derivatives_in_y(self, y: Array, arguments: Sequence[Array]) -> tuple[Numeric, Numeric]:
        return -np.exp(-arguments[0]), 0.0

    def log_cdf(self, y: Array, log_scale: Array) -> Array:
        return _STANDARD.log_cdf(y * np.exp(-log_scale))

    def log_sf(self, y: Array, log_scale: Array) -> Array:
        return np.maximum(y, 0) * -np.exp(-log_scale)

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives:
        z = np.maximum(y, 0) * np.exp(-arguments[0])
        if upper:
            return Derivatives(-z, [z], [[-z]])
        share = np.where(z > 0, z / np.expm1(z), 0)
        return Derivatives(log1mexp(-z), [-share], [[share * (1 - z - share)]])

    def quantile(self, q: Array, log_scale: Array) -> Array:
        return np.exp(log_scale) * _STANDARD.quantile(q)

    def mean(self, log_scale: Array) -> Array:
        return np.exp(log_scale)

    def sd(self, log_scale: Array) -> Array:
        return np.exp(log_scale)

    def limited_mean(self, x: Array, log_scale: Array) -> Array:
        return -np.exp(log_scale) * np.expm1(self.log_sf(x, log_scale))

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        return [(sample.n / _total_time(sample),)]

    def condense(self, sample: Sample) -> Sample:
        return Sample((_total_time(sample) / sample.n)[:, None], sample.n[:, None])

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        (low, high), time = gamma_limits(sample.n, level), _total_time(sample)
        return {"rate": (low / time, high / time)}


def _total_time(sample: Sample) -> Array:
    return sample.total(sample.y if sample.offset is None else sample.y * np.exp(-sample.offset))
