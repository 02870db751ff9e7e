"""What the two families of extreme values share: a shape ξ that generalises a standard one.

The reduced variate t = log(1 + ξ z) / ξ has the `base` distribution, and is z itself at ξ = 0.
"""

import numpy as np

from estimand.core.families.base.location_scale import Standard
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import IDENTITY
from estimand.core.numerics.special import log1p_ratio, off_zero

TAIL_SHAPE = Parameter(
    "shape",
    IDENTITY,
    # Its log density has a slope within ±1, so it does not hold back a heavy tail.
    {"family": "cauchy", "loc": 0.0, "scale": 1.0, "lower": -1.0},
    regular_above=-1.0,
)


class Generalised(Standard):
    base: Standard
    # A longer stride can jump a shallow maximum, onto the slope that leads to shape −1.
    shape_unit = 0.1

    def log_density(self, z: Array, shape: Array) -> Array:
        shape = off_zero(shape)
        log_stretch = np.asarray(shape * z)
        np.log1p(log_stretch, out=log_stretch)
        value = self.base.log_density(log_stretch * (1 / shape))
        value -= log_stretch
        return value

    def derivatives(self, z: Array, order: int, shape: Array) -> Derivatives:
        """The base's log density at t, less ξ t."""
        ratio = log1p_ratio(shape * z, order)
        t = z * ratio[0]
        base = self.base.derivatives(t, order)
        value = base.value - shape * t
        if not order:
            return Derivatives(value)
        outer = Derivatives(value, [base.first[0] - shape], base.second)
        return _through_reduced(outer, z, shape, ratio, is_density=True)

    def log_cdf(self, z: Array, shape: Array) -> Array:
        return self.base.log_cdf(to_reduced(z, shape))

    def log_sf(self, z: Array, shape: Array) -> Array:
        return self.base.log_sf(to_reduced(z, shape))

    def tail_derivatives(self, z: Array, order: int, upper: bool, shape: Array) -> Derivatives:
        value = self.log_sf(z, shape) if upper else self.log_cdf(z, shape)
        inside = shape * z > -1
        z = np.where(inside, z, 0)
        ratio = log1p_ratio(shape * z, max(order, 1))
        base = self.base.tail_derivatives(z * ratio[0], order, upper)
        assert base is not None
        second = [[row[0] * inside] for row in base.second]
        outer = Derivatives(value, [base.first[0] * inside], second)
        return _through_reduced(outer, z, shape, ratio, is_density=False)

    def quantile(self, q: Array, shape: Array) -> Array:
        return from_reduced(self.base.quantile(q), shape)


def to_reduced(z: Array, shape: Array) -> Array:
    """t, which is infinite past the end of the support."""
    shape = off_zero(shape)
    return np.log1p(np.maximum(shape * z, -1)) / shape


def from_reduced(t: Numeric, shape: Numeric) -> Array:
    """z = (exp(ξ t) − 1) / ξ."""
    return np.where(shape == 0, t, np.expm1(shape * t) / shape)


def shapes_to_try(guess: Array, sample: Sample, heavier: float) -> Array:
    """(3, G): a rough estimate, then a lighter and a heavier tail. Few rows leave more doubt."""
    rows = (sample.weights > 0).sum(axis=1)
    # Shrunk towards 0 as if by ten more rows, and kept well above the spike at −1.
    guess = np.clip(np.nan_to_num(guess) * rows / (rows + 10), -0.7, 4)
    doubt = np.minimum(1, np.sqrt(100 / rows))
    others = np.stack([np.clip(guess - 0.5, -0.8, 0), np.maximum(guess, 0) + heavier])
    return np.vstack([guess, guess + doubt * (others - guess)])


def held_inside(z: Array, shape: Array, rarest: Array) -> Array:
    """The extreme row's z, moved in to t = `rarest` if it is near or past the support's end."""
    crowded = (1 + shape * z < 0.5 * np.exp(shape * rarest)) & (shape * rarest < 0)
    return np.where(crowded, from_reduced(rarest, shape), z)


def _through_reduced(
    outer: Derivatives, z: Array, shape: Array, ratio: list[Array], is_density: bool
) -> Derivatives:
    """From derivatives in t = z L(ξ z) to those in (z, ξ); a density's −ξ t adds its own."""
    slope, square = outer.first[0], z * z
    by_z, by_shape = 1 / (1 + shape * z), square * ratio[1]
    first = [slope * by_z, slope * by_shape]
    if is_density:
        first[1] -= z * ratio[0]
    if len(ratio) < 3:
        return Derivatives(outer.value, first)
    curvature = outer.second[0][0]
    cross = curvature * by_shape - float(is_density)
    in_z = (curvature - slope * shape) * by_z * by_z
    mixed = (cross - first[0] * z) * by_z
    in_shape = (cross - float(is_density)) * by_shape + slope * square * z * ratio[2]
    return Derivatives(outer.value, first, [[in_z], [mixed, in_shape]])
