"""Families where z = (y − loc) / scale has a standard distribution, perhaps with a shape."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from estimand.core.families.base.family import Family
from estimand.core.families.base.parameter import FLAT, RECIPROCAL_PRIOR, SHAPE_PRIOR, Parameter
from estimand.core.families.base.support import POSITIVE, REAL
from estimand.core.families.base.tails import tail_from_density
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import IDENTITY, LOG

LOC = Parameter("loc", IDENTITY, FLAT)
SCALE = Parameter("scale", LOG, RECIPROCAL_PRIOR)
SHAPE = Parameter("shape", LOG, SHAPE_PRIOR)
# A power under 0.1 spreads the rows over tens of decades, and with few failures only the prior can
# say so.
POWER = Parameter("shape", LOG, {**SHAPE_PRIOR, "scale": 0.3})


class Standard(ABC):
    """A distribution with location 0 and scale 1."""

    shape_unit: float = 1.0
    """A change in its shape that is neither slight nor drastic."""

    @abstractmethod
    def log_density(self, z: Array, *shape: Any, **_: Any) -> Array:
        """A new array, which the caller may change in place."""

    @abstractmethod
    def derivatives(self, z: Array, order: int, *shape: Any, **_: Any) -> Derivatives:
        """`log_density` with its derivatives in z, then in the shape."""

    @abstractmethod
    def log_cdf(self, z: Array, *shape: Any, **_: Any) -> Array: ...

    def log_sf(self, z: Array, *shape: Any, **_: Any) -> Array:
        """By symmetry, unless overridden."""
        return self.log_cdf(-z, *shape)

    @abstractmethod
    def quantile(self, q: Array, *shape: Any, **_: Any) -> Array: ...

    def tail_derivatives(
        self, z: Array, order: int, upper: bool, *shape: Any, **_: Any
    ) -> Derivatives | None:
        """Of `log_sf` (if `upper`) or `log_cdf`. One with a shape must say how to difference it."""
        if shape:
            return None
        tail = self.log_sf if upper else self.log_cdf
        return tail_from_density(tail, [z], order, self.derivatives(z, 1), rises=not upper)

    def moments(self, *shape: Any, **_: Any) -> tuple[Numeric, Numeric]:
        """Mean and standard deviation; inf or NaN where there is none."""
        return np.nan, np.nan

    def limited_mean(self, z: Array, *shape: Any, **_: Any) -> Array | None:
        """E min(Z, z), where it has a closed form."""
        return None


class LocationScale(Family):
    """Arguments: loc, log scale, and the standard distribution's shape if it has one."""

    standard: Standard
    parameters: tuple[Parameter, ...] = (LOC, SCALE)
    support = REAL
    additive = True
    scale_sign = 1.0

    @property
    def is_location_scale(self) -> bool:
        return True

    def log_density(self, y: Array, loc: Array, log_scale: Array, *shape: Array) -> Array:
        value = self.standard.log_density(_standardise(y, loc, log_scale), *shape)
        value -= log_scale
        return value

    def log_cdf(self, y: Array, loc: Array, log_scale: Array, *shape: Array) -> Array:
        return self.standard.log_cdf(_standardise(y, loc, log_scale), *shape)

    def log_sf(self, y: Array, loc: Array, log_scale: Array, *shape: Array) -> Array:
        return self.standard.log_sf(_standardise(y, loc, log_scale), *shape)

    def quantile(self, q: Array, loc: Array, log_scale: Array, *shape: Array) -> Array:
        return loc + np.exp(log_scale) * self.standard.quantile(q, *shape)

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        loc, log_scale, *shape = arguments
        z = _standardise(y, loc, log_scale)
        inner = self.standard.derivatives(z, order, *shape)
        return _chain(inner, z, log_scale, order, is_density=True)

    def tail_derivatives(
        self, y: Array, arguments: Sequence[Array], order: int, upper: bool
    ) -> Derivatives | None:
        loc, log_scale, *shape = arguments
        z = _standardise(y, loc, log_scale)
        tail = self.standard.tail_derivatives(z, order, upper, *shape)
        return None if tail is None else _chain(tail, z, log_scale, order, is_density=False)

    # A family with a `transform` overrides the next three, which are of x itself.

    def mean(self, loc: Array, log_scale: Array, *shape: Array) -> Array:
        return loc + np.exp(log_scale) * self.standard.moments(*shape)[0]

    def sd(self, loc: Array, log_scale: Array, *shape: Array) -> Array:
        return np.exp(log_scale) * self.standard.moments(*shape)[1]

    def limited_mean(self, x: Array, loc: Array, log_scale: Array, *shape: Array) -> Array | None:
        limited = self.standard.limited_mean(_standardise(x, loc, log_scale), *shape)
        return None if limited is None else loc + np.exp(log_scale) * limited

    def units(self, loc: Array, log_scale: Array, *shape: Array) -> Sequence[Numeric]:
        return [np.exp(log_scale), 1.0, *[self.standard.shape_unit] * len(shape)]


class ShapeScale(LocationScale):
    """Positive values, where (x / scale) ** shape has a standard distribution.

    So log x has location log scale, and scale 1 / shape.
    """

    parameters: tuple[Parameter, ...] = (POWER, SCALE)
    support = POSITIVE
    transform = LOG
    argument_matrix = ((0.0, 1.0), (-1.0, 0.0))
    regression_link = "log"


def _standardise(y: Array, loc: Array, log_scale: Array) -> Array:
    return (y - loc) * np.exp(-log_scale)


def _chain(
    inner: Derivatives, z: Array, log_scale: Array, order: int, is_density: bool
) -> Derivatives:
    """From (z, shape) to (loc, log scale, shape): ∂z/∂loc = −1/scale and ∂z/∂log scale = −z."""
    by_loc, slope = -np.exp(-log_scale), inner.first[0]
    value = inner.value - log_scale if is_density else inner.value
    first = [slope * by_loc, -float(is_density) - slope * z, *inner.first[1:]]
    if order < 2:
        return Derivatives(value, first)
    curvature = inner.second[0][0]
    mixed = curvature * z + slope
    second: list[list[Numeric]] = [[curvature * by_loc**2], [mixed * -by_loc, mixed * z]]
    second += [[row[0] * by_loc, -(row[0] * z), *row[1:]] for row in inner.second[1:]]
    return Derivatives(value, first, second)
