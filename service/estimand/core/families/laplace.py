"""The Laplace family: f(x) = exp(−|x − loc| / scale) / (2 scale)."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families.base.as_prior import PriorTraits
from estimand.core.families.base.family import Family, Start
from estimand.core.families.base.location_scale import LocationScale, Standard
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives

_LOG_HALF = math.log(0.5)


class StandardLaplace(Standard):
    def log_density(self, z: Array) -> Array:
        return _LOG_HALF - np.abs(z)

    def derivatives(self, z: Array, order: int) -> Derivatives:
        return Derivatives(self.log_density(z), [-np.sign(z)], [[0.0]])

    def log_cdf(self, z: Array) -> Array:
        return np.where(z < 0, z + _LOG_HALF, np.log1p(-0.5 * np.exp(-np.abs(z))))

    def quantile(self, q: Array) -> Array:
        return np.where(q < 0.5, np.log(2 * q), -np.log(2 * (1 - q)))

    def moments(self) -> tuple[float, float]:
        return 0.0, math.sqrt(2)

    def limited_mean(self, z: Array) -> Array:
        return np.minimum(z, 0) - 0.5 * np.exp(-np.abs(z))


class HyperbolicCorner(StandardLaplace):
    """With √(z² + width²) for |z| in the density. The tails have no corner to round."""

    def __init__(self, width: float) -> None:
        self._width = width

    def log_density(self, z: Array) -> Array:
        return _LOG_HALF - np.hypot(z, self._width)

    def derivatives(self, z: Array, order: int) -> Derivatives:
        size = np.hypot(z, self._width)
        return Derivatives(_LOG_HALF - size, [-z / size], [[-((self._width / size) ** 2) / size]])

    def tail_derivatives(self, z: Array, order: int, upper: bool) -> Derivatives | None:
        return StandardLaplace().tail_derivatives(z, order, upper)


class Laplace(LocationScale):
    name = "laplace"
    density = "exp(−|x − loc| / scale) / (2 scale)"
    scipy = "laplace(loc=loc, scale=scale)"
    r = "extraDistr::dlaplace(x, mu = loc, sigma = scale)"
    as_prior = PriorTraits(has_kink=True)
    standard: Standard = StandardLaplace()
    regressed = "loc"
    smooth = False

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        """All the curvature in loc sits in the corners, so its expected value stands in."""
        found = super().derivatives(y, arguments, order)
        if order < 2 or self.smooth:
            return found
        second: list[list[Numeric]] = [[-np.exp(-2 * arguments[1])], [0.0, found.second[1][1]]]
        return Derivatives(found.value, found.first, second)

    def rounded(self, width: float) -> Family | None:
        return RoundedLaplace(width) if not self.smooth else None

    def derivatives_in_y(self, y: Array, arguments: Sequence[Array]) -> tuple[Numeric, Numeric]:
        return np.sign(arguments[0] - y) * np.exp(-arguments[1]), 0.0

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        loc = np.full_like(sample.n, fixed["loc"]) if "loc" in fixed else sample.quantile(0.5)
        return [(loc, sample.mean(np.abs(sample.y - loc[:, None])))]


class RoundedLaplace(Laplace):
    smooth = True

    def __init__(self, width: float) -> None:
        self.standard = HyperbolicCorner(width)
