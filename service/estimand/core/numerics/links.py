"""Monotone maps between a value and the coordinate that computations use in its place."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class Link:
    """The identity, and the base of the other links."""

    range: tuple[float, float] = (-np.inf, np.inf)
    """Where values lie."""
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """Where coordinates lie."""
    sign: float = 1.0
    """−1 where the value falls as the coordinate rises."""

    def to_coordinate(self, value: Array) -> Array:
        return value

    def to_value(self, coordinate: Array) -> Array:
        return coordinate

    def log_jacobian(self, coordinate: Array) -> tuple[Array, Array, Array]:
        """log |d value / d coordinate|, and its first two derivatives."""
        zero = np.zeros_like(coordinate)
        return zero, zero, zero

    def log_slope(self, coordinate: Array) -> Array:
        """The first of those alone."""
        return self.log_jacobian(coordinate)[0]

    def slope(self, coordinate: Array) -> Array:
        """d value / d coordinate."""
        return self.sign * np.exp(self.log_slope(coordinate))

    def to_values(self, low: Array, high: Array) -> tuple[Array, Array]:
        """An interval of coordinates as an interval of values."""
        ends = self.to_value(low), self.to_value(high)
        return ends if self.sign > 0 else (ends[1], ends[0])


class Log(Link):
    def to_coordinate(self, value: Array) -> Array:
        return np.log(value)

    def to_value(self, coordinate: Array) -> Array:
        return np.exp(coordinate)

    def log_jacobian(self, coordinate: Array) -> tuple[Array, Array, Array]:
        zero = np.zeros_like(coordinate)
        return coordinate, zero + 1, zero

    def log_slope(self, coordinate: Array) -> Array:
        return coordinate


class Logit(Link):
    def to_coordinate(self, value: Array) -> Array:
        return special.logit(value)

    def to_value(self, coordinate: Array) -> Array:
        return special.expit(coordinate)

    def log_jacobian(self, coordinate: Array) -> tuple[Array, Array, Array]:
        distance = np.abs(coordinate)
        log_slope = -distance - 2 * np.log1p(np.exp(-distance))
        return log_slope, -np.tanh(coordinate / 2), -2 * np.exp(log_slope)


class Reciprocal(Link):
    def to_coordinate(self, value: Array) -> Array:
        return np.divide(1.0, value)

    def to_value(self, coordinate: Array) -> Array:
        return np.divide(1.0, coordinate)

    def log_jacobian(self, coordinate: Array) -> tuple[Array, Array, Array]:
        return -2 * np.log(coordinate), -2 / coordinate, 2 / coordinate**2


IDENTITY = Link()
LOG = Log(range=(0.0, np.inf))
LOGIT = Logit(range=(0.0, 1.0))

# These keep an edge of the range (a share of 0, df = ∞) at a coordinate that can be reached.
SHARE = Link(range=(0.0, 1.0), bounds=(0.0, 1.0))
CORRELATION = Link(range=(-1.0, 1.0), bounds=(-1.0, 1.0))
NON_NEGATIVE = Link(range=(0.0, np.inf), bounds=(0.0, np.inf))
RECIPROCAL = Reciprocal(range=(0.0, np.inf), bounds=(0.0, np.inf), sign=-1.0)


class FisherZ(Link):
    def to_coordinate(self, value: Array) -> Array:
        return np.arctanh(value)

    def to_value(self, coordinate: Array) -> Array:
        return np.tanh(coordinate)

    def log_jacobian(self, coordinate: Array) -> tuple[Array, Array, Array]:
        value, first, second = LOGIT.log_jacobian(2 * coordinate)
        return value + np.log(4), 2 * first, 4 * second


_UNBOUNDED = {link.range: link for link in (LOG, LOGIT, FisherZ(range=CORRELATION.range))}


def unbounded(link: Link) -> Link:
    """The link that maps this one's range of values onto the whole line."""
    return _UNBOUNDED.get(link.range, IDENTITY)
