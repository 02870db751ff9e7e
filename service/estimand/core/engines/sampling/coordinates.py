"""A target over a region, as a density over all of ℝᵏ."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from estimand.core.engines.target import Expansion, Kinks, Region, Target
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import LOG, LOGIT, Link
from estimand.core.numerics.special import log_sum_exp

# In units. Measuring from a bound further off than this would cost digits, so it only cuts.
_FAR = 1e6
_NUDGE = 0.03


class Chart(Protocol):
    """A smooth map from free coordinates y onto the region's x."""

    def to_points(self, free: Array) -> Array: ...

    def to_free(self, points: Array) -> Array:
        """The inverse, after moving points off the boundary."""

    def pull_back(self, free: Array, found: Expansion, order: int) -> Expansion:
        """From log p in x to log p + log |dx/dy| in y."""


class _Sinh(Link):
    """Linear near 0 and exponential beyond, which turns a power-law tail into a light one."""

    def to_coordinate(self, value: Array) -> Array:
        return np.arcsinh(value)

    def to_value(self, coordinate: Array) -> Array:
        return np.sinh(coordinate)

    def log_jacobian(self, coordinate: Array) -> tuple[Array, Array, Array]:
        slope = np.tanh(coordinate)
        return np.log(np.cosh(coordinate)), slope, 1 - slope**2


_SINH = _Sinh()


@dataclass(frozen=True, slots=True)
class _Stretch:
    """x = origin + span × link⁻¹(y), in some of the coordinates."""

    link: Link
    places: Index
    origin: Array
    span: Array
    nudge: Array


class _Box:
    """Logarithms of the distance from one bound, logits between two, and asinh for `tails`."""

    def __init__(self, lower: Array, upper: Array, unit: Array, tails: Array) -> None:
        low, high = np.isfinite(lower), np.isfinite(upper)
        heavy = (tails > 0) & ~low & ~high
        origin = np.where(heavy, 0.0, np.where(low, lower, upper))
        span = np.where(
            low & high, upper - lower, np.where(low, unit, np.where(high, -unit, tails))
        )
        nudge = _NUDGE * np.minimum(unit / np.abs(span), 1)
        self.stretches = [
            _Stretch(link, at, origin[at], span[at], nudge[at])
            for link, chosen in ((LOG, low ^ high), (LOGIT, low & high), (_SINH, heavy))
            if (at := np.flatnonzero(chosen)).size
        ]

    def to_points(self, free: Array) -> Array:
        points = free.copy(order="K")
        for part in self.stretches:
            share = part.link.to_value(free[:, part.places])
            points[:, part.places] = part.origin + part.span * share
        return points

    def to_free(self, points: Array) -> Array:
        free = points.copy()
        for part in self.stretches:
            share = (points[:, part.places] - part.origin) / part.span
            if part.link is not _SINH:
                share = np.where(share > 1e-12 * part.nudge, share, part.nudge)
                share = np.where(share < part.link.range[1], share, 1 - part.nudge)
            free[:, part.places] = part.link.to_coordinate(share)
        return free

    def pull_back(self, free: Array, found: Expansion, order: int) -> Expansion:
        value, gradient, hessian = found.value, found.gradient.copy(), found.hessian.copy()
        for part in self.stretches:
            at = part.places
            log_slope, first, second = part.link.log_jacobian(free[:, at])
            value = value + log_slope.sum(axis=1) + np.log(np.abs(part.span)).sum()
            if order == 0:
                continue
            slope = part.span * np.exp(log_slope)
            pull = gradient[:, at] * slope
            gradient[:, at] = pull + first
            if order == 2:
                hessian[:, at] *= slope[:, :, None]
                hessian[:, :, at] *= slope[:, None, :]
                hessian[:, at, at] += pull * first + second
        return Expansion(value, gradient, hessian)


@dataclass(frozen=True, slots=True)
class _Simplex:
    """Log ratios to the probability that is left over: x = total × eʸ / (1 + Σ eʸ)."""

    total: float

    def to_points(self, free: Array) -> Array:
        return self.total * np.exp(free - self._log_sum(free))

    def to_free(self, points: Array) -> Array:
        least = _NUDGE * self.total / (points.shape[1] + 1)
        rest = self.total - points.sum(axis=1, keepdims=True)
        return np.log(np.where(points > 0, points, least) / np.where(rest > 1e-12, rest, least))

    def pull_back(self, free: Array, found: Expansion, order: int) -> Expansion:
        size, log_sum = free.shape[1], self._log_sum(free)
        log_jacobian = free.sum(axis=1) - (size + 1) * log_sum[:, 0] + size * np.log(self.total)
        if order == 0:
            return Expansion(found.value + log_jacobian)
        shares = np.exp(free - log_sum)
        slopes = self.total * found.gradient
        pull = shares * (slopes - np.vecdot(slopes, shares)[:, None] - (size + 1))
        if order == 1:
            return Expansion(found.value + log_jacobian, pull + 1)
        across = shares[:, :, None] * shares[:, None, :]
        jacobian = self.total * (shares[:, :, None] * np.eye(size) - across)
        cross = pull[:, :, None] * shares[:, None, :]
        bend = pull[:, :, None] * np.eye(size) - cross - cross.mT - (size + 1) * across
        hessian = jacobian @ found.hessian @ jacobian + bend
        return Expansion(found.value + log_jacobian, pull + 1, hessian)

    @staticmethod
    def _log_sum(free: Array) -> Array:
        """log(1 + Σ eʸ), as a column."""
        return log_sum_exp(np.hstack((free, np.zeros((len(free), 1), free.dtype))))[:, None]


class Unconstrained:
    """A `Target` in free coordinates, Jacobian included, so that its integral is unchanged."""

    def __init__(
        self, target: Target, region: Region, starts: Array, tails: Array | None = None
    ) -> None:
        self._target, self._bounds = target, region
        lower, upper, unit = region.lower[0], region.upper[0], region.unit[0]
        tails = np.zeros_like(unit) if tails is None else tails
        self._chart: Chart | None = None
        low, high = starts[0] - lower < _FAR * unit, upper - starts[0] < _FAR * unit
        if region.simplex is not None:
            self._chart = _Simplex(region.simplex)
            self._cuts = bool((lower > 0).any() or (upper < region.simplex).any())
            low = high = np.ones_like(low)
        else:
            self._cuts = bool(((np.isfinite(lower) ^ low) | (np.isfinite(upper) ^ high)).any())
            if low.any() or high.any() or tails.any():
                near = np.where(low, lower, -np.inf), np.where(high, upper, np.inf)
                self._chart = _Box(*near, unit, tails)
        self.starts = starts if self._chart is None else self._chart.to_free(starts)
        mapped, kinks = low | high | (tails > 0), region.kinks
        if kinks is not None:
            kinks = Kinks(kinks.at, np.where(mapped, 0.0, kinks.slope))
        everywhere = np.full((1, len(unit)), np.inf)
        self.region = Region(-everywhere, everywhere, np.where(mapped, 1.0, unit)[None], kinks)

    def to_points(self, free: Array) -> Array:
        return free if self._chart is None else self._chart.to_points(free)

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        """Keeps the precision of `points`."""
        inside = self.to_points(points)
        found = self._target.expand(inside, order, problems)
        if self._chart is not None:
            found = self._chart.pull_back(points, found, order)
        valid = found.value < np.inf
        if self._cuts:
            valid &= ((inside >= self._bounds.lower) & (inside <= self._bounds.upper)).all(axis=1)
        return Expansion(np.where(valid, found.value, -np.inf), found.gradient, found.hessian)
