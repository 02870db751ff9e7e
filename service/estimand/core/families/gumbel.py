"""The Gumbel family, for maxima: F(x) = exp(−exp(−(x − loc) / scale))."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from estimand.core.families.base.family import Start
from estimand.core.families.base.location_scale import LocationScale, Standard
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.special import log1mexp

_SD = math.pi / math.sqrt(6)


class SmallestExtreme(Standard):
    """S(z) = exp(−eᶻ): the logarithm of an exponential variable."""

    def log_density(self, z: Array) -> Array:
        value = np.asarray(np.exp(z))
        return np.subtract(z, value, out=value)

    def derivatives(self, z: Array, order: int) -> Derivatives:
        fall = -np.exp(z)
        return Derivatives(z + fall, [1 + fall], [[fall]])

    def log_cdf(self, z: Array) -> Array:
        # Below −40, 1 − exp(−eᶻ) is eᶻ to every digit.
        return np.where(z < -40, z, log1mexp(-np.exp(z)))

    def log_sf(self, z: Array) -> Array:
        return -np.exp(z)

    def tail_derivatives(self, z: Array, order: int, upper: bool) -> Derivatives | None:
        if not upper:
            return super().tail_derivatives(z, order, upper)
        fall = -np.exp(z)
        return Derivatives(fall, [fall], [[fall]])

    def quantile(self, q: Array) -> Array:
        return np.log(-np.log1p(-q))


_SMALLEST = SmallestExtreme()


class LargestExtreme(Standard):
    """The mirror image of `SmallestExtreme`."""

    def log_density(self, z: Array) -> Array:
        return _SMALLEST.log_density(-z)

    def derivatives(self, z: Array, order: int) -> Derivatives:
        return _mirrored(_SMALLEST.derivatives(-z, order))

    def log_cdf(self, z: Array) -> Array:
        return _SMALLEST.log_sf(-z)

    def log_sf(self, z: Array) -> Array:
        return _SMALLEST.log_cdf(-z)

    def tail_derivatives(self, z: Array, order: int, upper: bool) -> Derivatives | None:
        found = _SMALLEST.tail_derivatives(-z, order, not upper)
        return found and _mirrored(found)

    def quantile(self, q: Array) -> Array:
        return -np.log(-np.log(q))

    def moments(self) -> tuple[float, float]:
        return np.euler_gamma, _SD


def _mirrored(found: Derivatives) -> Derivatives:
    return Derivatives(found.value, [-found.first[0]], found.second)


class Gumbel(LocationScale):
    name = "gumbel"
    density = "exp(−z − exp(−z)) / scale, with z = (x − loc) / scale"
    scipy = "gumbel_r(loc=loc, scale=scale)"
    r = "evd::dgumbel(x, loc = loc, scale = scale)"
    standard = LargestExtreme()
    regressed = "loc"

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        mirrored_loc = -fixed["loc"] if "loc" in fixed else None
        loc, scale = fit_smallest(replace(sample, y=-sample.y), mirrored_loc, fixed.get("scale"))
        return [(-loc, scale)]


def fit_smallest(sample: Sample, loc: float | None, scale: float | None) -> tuple[Array, Array]:
    """Location and scale of `SmallestExtreme`, given either that is known.

    From the moments, Newton steps on the profile likelihood solve scale = E y − mean y, where E
    weights rows by exp(y / scale).
    """
    (mean, sd), top = sample.moments(), sample.extremes()[1]
    if loc is not None:
        reach = np.maximum(np.hypot(sd, mean - loc) / _SD, (top - loc) / np.log(2 + sample.n))
        return np.full_like(mean, loc), reach
    below = np.minimum(sample.y - top[:, None], 0)
    fitted = sd / _SD if scale is None else np.full_like(sd, scale)
    for remaining in range(3 if scale is None else 0, -1, -1):
        tilted = sample.weights * np.exp(below / fitted[:, None])
        total = tilted.sum(axis=1)
        if remaining:
            tilted *= below
            first = tilted.sum(axis=1) / total
            variance = np.vecdot(tilted, below) / total - first * first
            fitted = fitted + (first + (top - mean) - fitted) / (1 + variance / fitted**2)
    return top + fitted * np.log(total / sample.n), fitted
