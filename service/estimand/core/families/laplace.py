"""The Laplace family: f(x) = exp(−|x − loc| / scale) / (2 scale)."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families.base.family import Start
from estimand.core.families.base.location_scale import LocationScale, Standard
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Derivatives, Term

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


class Laplace(LocationScale):
    name = "laplace"
    density = "exp(−|x − loc| / scale) / (2 scale)"
    scipy = "laplace(loc=loc, scale=scale)"
    r = "extraDistr::dlaplace(x, mu = loc, sigma = scale)"
    standard = StandardLaplace()
    regression_hint = (
        "its likelihood has a corner at every row, and often no single maximum; use student_t or"
        " logistic, which resist outliers too"
    )
    smooth = False

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        """All the curvature in loc sits in the corners, so its expected value stands in."""
        found = super().derivatives(y, arguments, order)
        if order < 2:
            return found
        second: list[list[Term]] = [[-np.exp(-2 * arguments[1])], [0.0, found.second[1][1]]]
        return Derivatives(found.value, found.first, second)

    def slopes(self, y: Array, arguments: Sequence[Array]) -> tuple[Term, Term]:
        return np.sign(arguments[0] - y) * np.exp(-arguments[1]), 0.0

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        loc = np.full_like(sample.n, fixed["loc"]) if "loc" in fixed else sample.quantile(0.5)
        return [(loc, sample.mean(np.abs(sample.y - loc[:, None])))]
