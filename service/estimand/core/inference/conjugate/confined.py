"""The laws of quantities that fixed values confine: to part of their range, or to a point."""

from dataclasses import dataclass

import numpy as np

from estimand.core.inference.conjugate.law import Ends, Law
from estimand.core.inference.conjugate.laws import BetaLaw
from estimand.core.numerics.arrays import Array, Numeric


@dataclass(frozen=True, slots=True)
class Share(Law):
    """`whole` × beta(alpha, beta)."""

    alpha: Array
    beta: Array
    whole: float

    @property
    def _unit(self) -> BetaLaw:
        return BetaLaw(self.alpha, self.beta)

    def mean(self) -> Array:
        return self.whole * self._unit.mean()

    def sd(self) -> Array:
        return self.whole * self._unit.sd()

    def density(self, x: Array) -> Array:
        return self._unit.density(x / self.whole) / self.whole

    def cdf(self, x: Array) -> Array:
        return self._unit.cdf(x / self.whole)

    def quantile(self, q: Numeric) -> Array:
        return self.whole * self._unit.quantile(q)

    def coordinates(self, rng: np.random.Generator, count: int) -> Array:
        return self.whole * self._unit.draw(rng, count)

    def hdi(self, level: float) -> Ends:
        low, high = self._unit.hdi(level)
        return self.whole * low, self.whole * high


@dataclass(frozen=True, slots=True)
class Certain(Law):
    """All the mass is at one value."""

    value: Array

    def mean(self) -> Array:
        return self.value

    def sd(self) -> Array:
        return 0 * self.value

    def density(self, x: Array) -> Array:
        return np.where(x == self.value, np.inf, 0.0)

    def cdf(self, x: Array) -> Array:
        return 1.0 * (x >= self.value)

    def quantile(self, q: Numeric) -> Array:
        return self.value + 0 * q

    def coordinates(self, rng: np.random.Generator, count: int) -> Array:
        return np.tile(self.value, (count, 1))
