"""The log-logistic family: F(x) = 1 / (1 + (x / scale)^−shape), so that log x is logistic."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families.base.family import Start
from estimand.core.families.base.location_scale import ShapeScale
from estimand.core.families.base.sample import Sample
from estimand.core.families.logistic import StandardLogistic, fit_logistic
from estimand.core.numerics.arrays import Array


class Loglogistic(ShapeScale):
    name = "loglogistic"
    density = "shape u / (x (1 + u)²), with u = (x / scale)^shape"
    scipy = "fisk(c=shape, scale=scale)"
    r = "flexsurv::dllogis(x, shape = shape, scale = scale)"
    standard = StandardLogistic()
    regressed = "scale"

    def mean(self, loc: Array, log_scale: Array, *_: Array) -> Array:
        return np.where(log_scale < 0, np.exp(loc) / np.sinc(np.exp(log_scale)), np.inf)

    def sd(self, loc: Array, log_scale: Array, *_: Array) -> Array:
        angle = math.pi * np.exp(log_scale)
        series = angle**2 * (1 / 3 + angle**2 * 2 / 15)
        # Below this the direct form has lost six digits.
        relative = np.where(angle < 2e-3, series, np.tan(angle) / angle - 1)
        return np.where(angle < math.pi / 2, self.mean(loc, log_scale) * np.sqrt(relative), np.inf)

    def limited_mean(self, x: Array, *arguments: Array) -> None:
        """The standard distribution's is that of log x."""

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        loc, scale = fit_logistic(sample, math.log(fixed["scale"]) if "scale" in fixed else None)
        return [(1 / scale, np.exp(loc))]
