"""The uniform family: f(x) = 1 / (upper − lower), for lower ≤ x ≤ upper."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families.base.as_prior import PriorTraits
from estimand.core.families.base.family import Family, Start
from estimand.core.families.base.parameter import FLAT, Parameter
from estimand.core.families.base.pivots import edge_reach
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import REAL
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import IDENTITY


class Uniform(Family):
    name = "uniform"
    density = "1 / (upper − lower), for lower ≤ x ≤ upper"
    scipy = "uniform(loc=lower, scale=upper - lower)"
    r = "dunif(x, min = lower, max = upper)"
    as_prior = PriorTraits(edges=("lower", "upper"))
    parameters = (
        Parameter("lower", IDENTITY, FLAT, edge_of_support=True),
        Parameter(
            "upper",
            IDENTITY,
            FLAT,
            # The limit of the conjugate prior: 1/upper.
            prior_from_zero=("lower", {"family": "pareto", "shape": 0.0, "scale": 0.0}),
            edge_of_support=True,
        ),
    )
    support = REAL
    regression_hint = (
        "an edge of the support that moved with them would rest on a few rows, and have no regular"
        " errors; use normal, or beta where the edges are known"
    )
    smooth = False

    def log_density(self, y: Array, lower: Array, upper: Array) -> Array:
        return np.where((y >= lower) & (y <= upper), -np.log(upper - lower), -np.inf)

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        height = 1 / (arguments[1] - arguments[0])
        curvature = height * height
        return Derivatives(
            self.log_density(y, *arguments),
            [height, -height],
            [[curvature], [-curvature, curvature]],
        )

    def derivatives_in_y(self, y: Array, arguments: Sequence[Array]) -> tuple[Numeric, Numeric]:
        return 0.0, 0.0

    def log_cdf(self, y: Array, lower: Array, upper: Array) -> Array:
        below, above = np.maximum(y - lower, 0), np.maximum(upper - y, 0)
        return np.where(upper > lower, -np.log1p(above / below), np.nan)

    def log_sf(self, y: Array, lower: Array, upper: Array) -> Array:
        return self.log_cdf(-y, -upper, -lower)

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives:
        """log(distance to the tail's own end) − log(upper − lower), and flat outside."""
        low, high = arguments
        inside = (y > low) & (y < high)
        height = np.where(inside, 1 / (high - low), 0)
        near = np.where(inside, 1 / (high - y if upper else y - low), 0)
        curvature, own = height * height, height * height - near * near
        if upper:
            value = self.log_sf(y, low, high)
            return Derivatives(value, [height, near - height], [[curvature], [-curvature, own]])
        value = self.log_cdf(y, low, high)
        return Derivatives(value, [height - near, -height], [[own], [-curvature, curvature]])

    def quantile(self, q: Array, lower: Array, upper: Array) -> Array:
        return lower + q * (upper - lower)

    def mean(self, lower: Array, upper: Array) -> Array:
        return (lower + upper) / 2

    def sd(self, lower: Array, upper: Array) -> Array:
        return (upper - lower) / math.sqrt(12)

    def limited_mean(self, x: Array, lower: Array, upper: Array) -> Array:
        covered = np.clip(x, lower, upper) - lower
        return np.minimum(x, upper) - covered * covered / (2 * (upper - lower))

    def units(self, lower: Array, upper: Array) -> Sequence[Numeric]:
        return [upper - lower] * 2

    def data_bounds(self, least: Array, greatest: Array) -> Mapping[str, tuple[Numeric, Numeric]]:
        return {"lower": (-np.inf, least), "upper": (greatest, np.inf)}

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        return [sample.extremes()]

    def condense(self, sample: Sample) -> Sample:
        return sample.halved_between(*sample.extremes())

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        least, greatest = sample.extremes()
        span = fixed.get("upper", greatest) - fixed.get("lower", least)
        reach = span * edge_reach(sample.n - (not fixed), level)
        limits = {"lower": (least - reach, least), "upper": (greatest, greatest + reach)}
        return {name: pair for name, pair in limits.items() if name not in fixed}
