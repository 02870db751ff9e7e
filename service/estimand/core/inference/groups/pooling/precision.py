"""The density of a normal group's log precision, given the population and with mu integrated out.

For u = log λ, where λ = (population_sigma / sigma)², it is proportional to

    exp(prior_shape × (u − λ + 1)) × λ^half_df exp(−half_squares × λ) × √(λ B) exp(−gap × λ B):

the gamma prior, the rows about their mean, and that mean about the population's. B is the
shrinkage, 1 / (1 + ratio × λ).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from estimand.core.inference.groups.pooling.grid import Extent
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.special import log_sum_exp

# The trapezoid rule is good to 1e-4 with this step, in widths of the peak, and this depth of tail.
_STEP, _DEPTH = 1.35, 9.0
# Like groups have like errors, which add up. Past this many, the rule is refined to offset that.
_MANY_GROUPS = 100
# Each integral takes the least of these counts that keeps to that step. The greatest serves a
# mean that lies hundreds of errors out, where the population's posterior has no mass.
_NODE_COUNTS = (9, 12, 15, 19, 25, 36, 160)
_BRACKET_STEPS = 3  # the bracket closes quadratically, and nodes make up for what is left


@dataclass(frozen=True, slots=True)
class LogPrecision:
    """Arrays of one shape, with an entry for each group and population."""

    prior_shape: Array
    half_df: Array
    half_squares: Array
    """Half the group's sum of squares / population_sigma²."""
    ratio: Array
    """size × population_sd² / population_sigma²."""
    gap: Array
    """size × (the group's mean − population_mean)² / (2 population_sigma²)."""

    def take(self, index: Any) -> "LogPrecision":
        return LogPrecision(*(getattr(self, name)[index] for name in self.__slots__))

    def log_density(self, u: Array) -> Array:
        precision = np.exp(u)
        inflation = self.ratio * precision
        inflation += 1
        log = (self.prior_shape + self.half_df + 0.5) * u
        log += self.prior_shape
        precision *= self.gap / inflation + (self.prior_shape + self.half_squares)
        log -= precision
        log -= 0.5 * np.log(inflation, out=inflation)
        return log

    def extent(self, depth: Array | float) -> Extent:
        """Beyond its modes the density falls at least as fast as a log gamma's, of this shape."""
        shape = self.prior_shape + self.half_df
        # Far enough below the modes B is 1, which adds ½ to a shape too small to end the tail.
        least = np.maximum(shape, shape / 2 + 0.25)
        low, high = self._bracket(least, shape + 0.5)
        reach = np.sqrt(2 * depth / least) + depth / least
        return Extent((low + high) / 2, (shape + 1.5) ** -0.5, low - reach, high + np.log1p(reach))

    def _bracket(self, least_shape: Array, most_shape: Array) -> tuple[Array, Array]:
        """Bounds on the modes, which solve λ = (shape + B / 2) / (rate + gap × B²).

        There can be two: a distant mean is either a far member, or a noisy one.
        """
        rate = self.prior_shape + self.half_squares
        low, high = least_shape / (rate + self.gap), most_shape / rate
        for _ in range(_BRACKET_STEPS):
            low = least_shape / (rate + self.gap / (1 + self.ratio * low) ** 2)
        high = most_shape / (rate + self.gap / (1 + self.ratio * high) ** 2)
        return np.log(low), np.log(high)

    def log_integral(self, groups: int = 1) -> Array:
        """`groups` is how many such integrals will be multiplied together."""
        depth = _DEPTH + np.log(max(groups / _MANY_GROUPS, 1))
        found = np.full(self.gap.size, -np.inf)
        for entries, nodes, log_density in self._quadratures(depth):
            found[entries] = log_sum_exp(log_density, axis=0) + np.log(nodes[1] - nodes[0])
        return found.reshape(self.gap.shape)

    def random_nodes(self, rng: np.random.Generator) -> Array:
        """One node of each quadrature, drawn by its weight."""
        found = np.zeros(self.gap.size)
        for entries, nodes, log_density in self._quadratures(_DEPTH):
            reached = np.exp(log_density - log_density.max(axis=0)).cumsum(axis=0)
            chosen = (reached < rng.random(len(entries)) * reached[-1]).sum(axis=0)
            found[entries] = nodes[chosen, np.arange(len(entries))]
        return found.reshape(self.gap.shape)

    def _quadratures(self, depth: float) -> Iterator[tuple[Index, Array, Array]]:
        """Some flat entries, their evenly spaced nodes (nodes, entries), and the density there."""
        flat = LogPrecision(*(getattr(self, name).ravel() for name in self.__slots__))
        extent = flat.extent(depth)
        # The rule's log error falls as 1 / step² at a normal peak, and as 1 / step at a skewed one.
        span, step = extent.high - extent.low, _STEP * (_DEPTH / depth) ** 0.75
        tiers = np.searchsorted(_NODE_COUNTS[:-1], span / (step * extent.width))
        tiers[~np.isfinite(span)] = -1
        for tier, count in enumerate(_NODE_COUNTS):
            alike = np.flatnonzero(tiers == tier)
            shares = (np.arange(count)[:, None] + 0.5) / count
            for block in blocks(len(alike), count):
                entries = alike[block]
                nodes = extent.low[entries] + span[entries] * shares
                yield entries, nodes, flat.take(entries).log_density(nodes)
