"""The generalised extreme value family: F(x) = exp(−(1 + shape z)^(−1 / shape)).

Here z = (x − loc) / scale. A positive shape is the heavy tail, and shape 0 is the Gumbel.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from estimand.core.families.base.extremes import (
    TAIL_SHAPE,
    Generalised,
    from_reduced,
    held_inside,
    shapes_to_try,
)
from estimand.core.families.base.family import Start
from estimand.core.families.base.location_scale import LOC, SCALE, LocationScale
from estimand.core.families.base.sample import Sample
from estimand.core.families.gumbel import LargestExtreme
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.special import log_gamma_remainder

# Equal steps on the Gumbel scale that stay within the bulk: levels 0.09, 0.64 and 0.92.
_SPACING = 1.7
_GUMBEL_POINTS = (-0.9, -0.9 + _SPACING, -0.9 + 2 * _SPACING)
_LEVELS = [math.exp(-math.exp(-t)) for t in _GUMBEL_POINTS]


class StandardGev(Generalised):
    base = LargestExtreme()

    def moments(self, shape: Array) -> tuple[Array, Array]:
        """From E (1 + ξ Z)ᵏ = Γ(1 − k ξ), in forms that are smooth through ξ = 0."""
        remainder = log_gamma_remainder(-shape)
        # log Γ(1 − ξ) / ξ, and log(Γ(1 − 2ξ) / Γ(1 − ξ)²) / ξ².
        reduced_mean = np.euler_gamma + shape * remainder
        excess = 4 * log_gamma_remainder(-2 * shape) - 2 * remainder
        mean = from_reduced(reduced_mean, shape)
        sd = np.exp(shape * reduced_mean) * np.sqrt(excess * special.exprel(shape**2 * excess))
        return np.where(shape < 1, mean, np.inf), np.where(shape < 0.5, sd, np.inf)


class Gev(LocationScale):
    name = "gev"
    density = "u^(shape + 1) exp(−u) / scale, with u = (1 + shape (x − loc) / scale)^(−1 / shape)"
    scipy = "genextreme(c=-shape, loc=loc, scale=scale)"
    r = "evd::dgev(x, loc = loc, scale = scale, shape = shape)"
    standard = StandardGev()
    parameters = (LOC, SCALE, TAIL_SHAPE)
    regressed = "loc"
    unimodal = False

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """Three quantiles give the shape; a lighter and a heavier tail are tried too."""
        low, middle, high = sample.quantiles(*_LEVELS)
        least, greatest = sample.extremes()
        shapes = shapes_to_try(np.log((high - middle) / (middle - low)) / _SPACING, sample, 0.4)
        if "shape" in fixed:
            shapes = np.full_like(shapes[:2], fixed["shape"])
        first, second, last = (from_reduced(t, shapes) for t in _GUMBEL_POINTS)
        scale = np.where(high > low, high - low, greatest - least) / (last - first)
        if "shape" in fixed:
            scale[1] *= 3
        scale = np.full_like(scale, fixed.get("scale", scale))
        # The row nearest the end of the support pins loc down more than a central one.
        loc = np.where(shapes > 0.3, low - scale * first, middle - scale * second)
        loc = np.full_like(loc, fixed.get("loc", loc))
        extreme = np.where(shapes > 0, least, greatest)
        rarest = np.where(shapes > 0, -np.log(np.log(sample.n + 3)), np.log(sample.n + 3))
        z = held_inside((extreme - loc) / scale, shapes, rarest)
        if "loc" in fixed:
            scale = np.where(z == 0, scale, (extreme - loc) / z)
        else:
            loc = extreme - scale * z
        return list(zip(loc, scale, shapes, strict=True))
