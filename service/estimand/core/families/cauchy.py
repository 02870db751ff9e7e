"""The Cauchy family: f(x) = 1 / (π scale (1 + z²)), with z = (x − loc) / scale."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families.base.as_prior import PriorTraits
from estimand.core.families.base.family import Start
from estimand.core.families.base.location_scale import LocationScale, Standard
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Derivatives


class StandardCauchy(Standard):
    def log_density(self, z: Array) -> Array:
        return -math.log(math.pi) - np.log1p(z * z)

    def derivatives(self, z: Array, order: int) -> Derivatives:
        weight = -2 / (1 + z * z)
        second = [[weight * (-1 - weight)]] if order > 1 else []
        return Derivatives(self.log_density(z), [weight * z], second)

    def log_cdf(self, z: Array) -> Array:
        small = np.arctan2(1, np.abs(z)) / math.pi
        return np.where(z < 0, np.log(small), np.log1p(-small))

    def quantile(self, q: Array) -> Array:
        far = np.sign(q - 0.5) / np.tan(math.pi * np.minimum(q, 1 - q))
        return np.where(np.abs(q - 0.5) < 0.25, np.tan(math.pi * (q - 0.5)), far)

    def limited_mean(self, z: Array) -> Array:
        return np.full_like(z, -np.inf)


class Cauchy(LocationScale):
    name = "cauchy"
    density = "1 / (π scale (1 + z²)), with z = (x − loc) / scale"
    scipy = "cauchy(loc=loc, scale=scale)"
    r = "dcauchy(x, location = loc, scale = scale)"
    as_prior = PriorTraits(tail_index=lambda _: 1.0)
    standard = StandardCauchy()
    regressed = "loc"
    unimodal = False
    tolerates_far_rows = True

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """The median and the quartiles; with a small fixed scale, each cluster is a maximum."""
        low, median, high = sample.quantiles(0.25, 0.5, 0.75)
        reach = np.where(high > low, (high - low) / 2, sample.mean(np.abs(sample.y - low[:, None])))
        reach = np.hypot(reach, median - fixed.get("loc", median))
        return [(median, reach), (low, reach / 2), (high, reach / 2)]
