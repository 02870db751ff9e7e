"""The Weibull family: S(x) = exp(−(x / scale)^shape), so that log x is a smallest extreme."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from estimand.core.families.base.family import Start
from estimand.core.families.base.location_scale import ShapeScale
from estimand.core.families.base.sample import Sample
from estimand.core.families.gumbel import SmallestExtreme, fit_smallest
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.incomplete import log_gamma_tail
from estimand.core.numerics.special import log_gamma_remainder


class Weibull(ShapeScale):
    name = "weibull"
    density = "shape u exp(−u) / x, with u = (x / scale)^shape"
    scipy = "weibull_min(c=shape, scale=scale)"
    r = "dweibull(x, shape = shape, scale = scale)"
    standard = SmallestExtreme()
    regressed = "scale"

    def mean(self, loc: Array, log_scale: Array, *_: Array) -> Array:
        return np.exp(loc + special.gammaln(1 + np.exp(log_scale)))

    def sd(self, loc: Array, log_scale: Array, *_: Array) -> Array:
        power = np.exp(log_scale)
        excess = power**2 * (4 * log_gamma_remainder(2 * power) - 2 * log_gamma_remainder(power))
        return self.mean(loc, log_scale) * np.sqrt(np.expm1(excess))

    def limited_mean(self, x: Array, loc: Array, log_scale: Array, *_: Array) -> Array:
        power = np.exp(log_scale)
        share = log_gamma_tail(log_scale, (np.log(x) - loc) / power - log_scale, upper=False)
        return np.exp(loc + special.gammaln(1 + power) + share)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        loc, scale = fit_smallest(
            sample,
            math.log(fixed["scale"]) if "scale" in fixed else None,
            1 / fixed["shape"] if "shape" in fixed else None,
        )
        return [(1 / scale, np.exp(loc))]
