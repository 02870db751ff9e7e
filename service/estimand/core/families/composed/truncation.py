"""A distribution given that its value is in (floor, ceiling]: f(x) / P(floor < X ≤ ceiling)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Shape
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.incomplete import UNDERFLOW
from estimand.core.numerics.special import log1mexp

# Past this, 1 − F(floor) has too few digits for inversion to draw above the floor.
_LEAST_INVERTIBLE = 1e-10


@dataclass(frozen=True)
class Truncated:
    """Every method broadcasts its input against the arguments and the window."""

    whole: Distribution
    window: tuple[Array, Array] | None
    """(floor, ceiling), either of which may be infinite. None leaves the distribution whole."""

    def log_density(self, x: Array) -> Array:
        value = self.whole.log_density(x)
        if self.window is None:
            return value
        # A continuous value may sit on its floor, as a failure on the day of entry does.
        floor, ceiling = self.window
        above = x > floor if self.whole.family.support.integer else x >= floor
        return np.where(above & (x <= ceiling), value - self._log_window, -np.inf)

    def log_cdf(self, x: Array) -> Array:
        if self.window is None:
            return self.whole.log_tail(x, upper=False)
        below = self._log_between(self.window[0], np.clip(x, *self.window))
        return np.minimum(below - self._log_window, 0)

    def log_odds(self, x: Array) -> Array:
        """logit F(x), with the digits of both tails."""
        if self.window is not None:
            return self._log_between(self.window[0], x) - self._log_between(x, self.window[1])
        below = self.log_cdf(x)
        # Nearer to 0, log F has underflowed and no longer gives log(1 − F).
        above = log1mexp(below) if below.max() < -UNDERFLOW else self.whole.log_tail(x, upper=True)
        return below - above

    def quantile(self, q: Array) -> Array:
        if self.window is None:
            return self.whole.quantile(q)
        low, high = (self.whole.cdf(end) for end in self.window)
        levels = np.where(low < 1 - _LEAST_INVERTIBLE, low + q * (high - low), np.nan)
        least = self.window[0] + self.whole.family.support.integer
        return np.clip(self.whole.quantile(levels), least, self.window[1])

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        if self.window is None:
            return self.whole.draw(rng, shape)
        return self.quantile(rng.random(shape))

    @cached_property
    def _log_window(self) -> Array:
        assert self.window is not None
        return self._log_between(*self.window)

    def _log_between(self, low: Array, high: Array) -> Array:
        """log P(low < X ≤ high) under the whole distribution."""
        whole, link = self.whole, self.whole.family.transform
        if np.all(low == -np.inf):
            return whole.log_tail(high, upper=False)
        if np.all(high == np.inf):
            return whole.log_tail(low, upper=True)
        low, high = (link.to_coordinate(np.clip(end, *link.range)) for end in (low, high))
        return np.fmax(whole.family.log_mass(low, high, *whole.arguments), -np.inf)
