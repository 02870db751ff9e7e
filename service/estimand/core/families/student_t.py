"""Student's t family: f(x) ∝ (1 + z² / df)^(−(df + 1) / 2), with z = (x − loc) / scale.

Its shape argument is v = 1 / df, so that the normal is the ordinary point v = 0.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.families.base.as_prior import PriorTraits
from estimand.core.families.base.family import Shape, Start
from estimand.core.families.base.location_scale import LOC, SCALE, LocationScale, Standard
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.tails import tail_from_density
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.incomplete import UNDERFLOW, far_beta_tail
from estimand.core.numerics.links import RECIPROCAL
from estimand.core.numerics.quantiles import t_quantile
from estimand.core.numerics.special import (
    LOG_ROOT_TWO_PI,
    log1p,
    log1p_ratio,
    log_rising,
    off_zero,
    patch,
)

# A table that turns a ratio of quantiles into a start for 1 / df, from df = 50 down to 0.2.
_SHAPES = np.geomspace(0.02, 5, 40)
_TAIL_RATIOS = t_quantile(1 / _SHAPES, 0.95) / t_quantile(1 / _SHAPES, 0.75)
# Near the normal, a row's log probability is smooth over this much of 1 / df.
_FINEST_V = 0.02


class StandardT(Standard):
    def log_density(self, z: Array, v: Array) -> Array:
        v = off_zero(v)
        value = np.asarray(z * v)
        value *= z
        log1p(value, v)
        value *= -0.5 - 0.5 / v
        value += log_rising(0.5, 2 * v, 0)[0] - LOG_ROOT_TWO_PI
        return value

    def derivatives(self, z: Array, order: int, v: Array) -> Derivatives:
        """The log density is c(v) − (1 + v) / 2 × A, with A = log(1 + v z²) / v."""
        square, power = z * z, (1 + v) / 2
        u = v * square
        constant, ratio = log_rising(0.5, 2 * v, order), log1p_ratio(u, order)
        kernel = square * ratio[0]
        value = (constant[0] - LOG_ROOT_TWO_PI) - power * kernel
        if not order:
            return Derivatives(value)
        fourth, shrink = square * square, 1 / (1 + u)
        weight, kernel_in_v = -2 * power * shrink, fourth * ratio[1]
        first = [weight * z, 2 * constant[1] - 0.5 * kernel - power * kernel_in_v]
        if order < 2:
            return Derivatives(value, first)
        in_v = 4 * constant[2] - kernel_in_v - power * (fourth * ratio[2]) * square
        second = [[weight * (2 * shrink - 1)], [z * shrink * shrink * (square - 1), in_v]]
        return Derivatives(value, first, second)

    def log_cdf(self, z: Array, v: Array) -> Array:
        small = special.stdtr(1 / v, -np.abs(z), dtype=float)
        work.BETA_TAIL.charge(small.size)
        value = np.where(z < 0, np.log(small), np.log1p(-small)).astype(np.result_type(z, v))
        return patch(value, (small < UNDERFLOW) & (z < 0) & (z > -np.inf), _far_tail, z, v)

    def tail_derivatives(self, z: Array, order: int, upper: bool, v: Array) -> Derivatives:
        tail, density = self.log_sf if upper else self.log_cdf, self.derivatives(z, 1, v)
        return tail_from_density(tail, [z, v], order, density, not upper, [v + _FINEST_V], floor=0)

    def quantile(self, q: Array, v: Array) -> Array:
        return t_quantile(1 / v, q)

    def moments(self, v: Array) -> tuple[Array, Array]:
        return 0.0 / (v < 1), ((1 - 2 * v) * (v < 0.5)) ** -0.5

    def limited_mean(self, z: Array, v: Array) -> Array:
        below = (1 + v * z * z) / (v - 1) * np.exp(self.log_density(z, v))
        return np.where(v < 1, below + z * np.exp(self.log_sf(z, v)), -np.inf)


def _far_tail(z: Array, v: Array) -> Array:
    v = off_zero(v)
    log_odds = -np.log(v) - 2 * np.log(-z)
    return far_beta_tail(0.5 / v, np.full_like(v, 0.5), log_odds) - math.log(2)


class StudentT(LocationScale):
    name = "student_t"
    density = (
        "Γ((df + 1) / 2) / (Γ(df / 2) scale √(π df)) × (1 + z² / df)^(−(df + 1) / 2), "
        "with z = (x − loc) / scale"
    )
    scipy = "t(df=df, loc=loc, scale=scale)"
    r = "dt((x - loc) / scale, df = df) / scale"
    as_prior = PriorTraits(tail_index=lambda v: v["df"])
    standard = StandardT()
    parameters = (
        Parameter(
            "df",
            RECIPROCAL,
            # Over log df its slope is within ±½ from a Cauchy's tails to a normal's.
            {"family": "inverse_gamma", "shape": 0.5, "scale": 1.0, "over": "log"},
            attains=(False, True),
        ),
        LOC,
        SCALE,
    )
    argument_matrix = ((0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (1.0, 0.0, 0.0))
    regressed = "loc"
    unimodal = False
    tolerates_far_rows = True

    def draw(
        self, rng: np.random.Generator, size: Shape, loc: Array, log_scale: Array, v: Array
    ) -> Array:
        return loc + np.exp(log_scale) * rng.standard_t(1 / off_zero(v), size)

    def resolutions(self, loc: Array, log_scale: Array, v: Array) -> Sequence[Numeric]:
        return [np.exp(log_scale), 1.0, v + _FINEST_V]

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """Matched quantiles; the normal fit; and a heavy tail around the densest quarter."""
        lowest, low, median, high, highest = sample.quantiles(0.05, 0.25, 0.5, 0.75, 0.95)
        mean, sd = sample.moments()
        tail_ratio = np.fmin((highest - lowest) / (high - low), _TAIL_RATIOS[-1])
        df = fixed.get("df", 1 / np.interp(tail_ratio, _TAIL_RATIOS, _SHAPES))
        reach = np.where(high > low, (high - low) / 2, sd / 2)
        reach = np.hypot(reach, median - fixed.get("loc", median))
        dense = np.where(median - low < high - median, low, high)
        tight = np.maximum(np.abs(dense - median), reach / 100)
        return [
            (df, median, reach / t_quantile(df, 0.75)),
            (np.inf, mean, np.hypot(sd, mean - fixed.get("loc", mean))),
            (1.0, (dense + median) / 2, tight),
        ]
