"""The inverse gamma family: 1 / x is gamma, with `scale` as its rate."""

import numpy as np

from estimand.core.families.base.as_prior import Exponents, PriorTraits
from estimand.core.families.base.location_scale import SCALE, SHAPE
from estimand.core.families.gamma import GammaPower
from estimand.core.numerics.arrays import Array


class InverseGamma(GammaPower):
    name = "inverse_gamma"
    density = "scale^shape x^(−shape − 1) exp(−scale / x) / Γ(shape)"
    scipy = "invgamma(a=shape, scale=scale)"
    r = "actuar::dinvgamma(x, shape = shape, scale = scale)"
    as_prior = PriorTraits(exponents=lambda v: Exponents(-v["shape"], scale=v["scale"]))
    sign = -1.0
    parameters = (SHAPE, SCALE)
    argument_matrix = ((-1.0, 1.0), (1.0, 0.0))
    regressed = "scale"
    regression_link = "log"
    linked = "scale / shape"

    def mean(self, loc: Array, log_shape: Array) -> Array:
        return np.where(log_shape > 0, -np.exp(loc) / np.expm1(-log_shape), np.inf)

    def sd(self, loc: Array, log_shape: Array) -> Array:
        return self.mean(loc, log_shape) / np.sqrt(np.maximum(np.exp(log_shape) - 2, 0))
