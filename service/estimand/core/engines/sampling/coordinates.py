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
# A start on a bound would map to infinity, so it is moved this share of a unit inside.
_NUDGE = 0.03


class Chart(Protocol):
    """A smooth map from some free coordinates y onto the region's x. It leaves the others alone."""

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


class _Softplus(Link):
    """Exponential below 0 and linear above, so that only values near a bound are stretched."""

    def to_coordinate(self, value: Array) -> Array:
        return value + np.log(-np.expm1(-value))

    def to_value(self, coordinate: Array) -> Array:
        return np.logaddexp(0, coordinate)

    def log_jacobian(self, coordinate: Array) -> tuple[Array, Array, Array]:
        log_slope = -np.logaddexp(0, -coordinate)
        rest = -np.expm1(log_slope)
        return log_slope, rest, rest * (rest - 1)


_SINH, _SOFTPLUS = _Sinh(), _Softplus(range=LOG.range)


@dataclass(frozen=True, slots=True)
class _Stretch:
    """x = origin + span × link⁻¹(y), in some of the coordinates."""

    link: Link
    places: Index
    origin: Array
    span: Array
    nudge: Array


class _Box:
    """Logarithms of the distance from one bound, logits between two, and asinh for `tails`.

    Where `knees` is positive, the logarithm gives way to a straight line that far from the bound.
    """

    def __init__(self, lower: Array, upper: Array, unit: Array, tails: Array, knees: Array) -> None:
        low, high = np.isfinite(lower), np.isfinite(upper)
        heavy, soft = (tails > 0) & ~low & ~high, knees > 0
        origin, unit = (
            np.where(heavy, 0.0, np.where(low, lower, upper)),
            np.where(soft, knees, unit),
        )
        span = np.where(
            low & high, upper - lower, np.where(low, unit, np.where(high, -unit, tails))
        )
        nudge = _NUDGE * np.minimum(unit / np.abs(span), 1)
        links = {LOG: (low ^ high) & ~soft, _SOFTPLUS: soft, LOGIT: low & high, _SINH: heavy}
        self.stretches = [
            _Stretch(link, at, origin[at], span[at], nudge[at])
            for link, chosen in links.items()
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
            chained = gradient[:, at] * slope
            gradient[:, at] = chained + first
            if order == 2:
                hessian[:, at] *= slope[:, :, None]
                hessian[:, :, at] *= slope[:, None, :]
                hessian[:, at, at] += chained * first + second
        return Expansion(value, gradient, hessian)


@dataclass(frozen=True, slots=True)
class _Simplex:
    """Log ratios to the probability that is left over: x = total × eʸ / (1 + Σ eʸ)."""

    total: float
    places: slice

    def to_points(self, free: Array) -> Array:
        points, own = free.copy(order="K"), free[:, self.places]
        points[:, self.places] = self.total * np.exp(own - self._log_sum(own))
        return points

    def to_free(self, points: Array) -> Array:
        free, own = points.copy(), points[:, self.places]
        least = _NUDGE * self.total / (own.shape[1] + 1)
        rest = self.total - own.sum(axis=1, keepdims=True)
        ratios = np.where(own > 0, own, least) / np.where(rest > 1e-12, rest, least)
        free[:, self.places] = np.log(ratios)
        return free

    def pull_back(self, free: Array, found: Expansion, order: int) -> Expansion:
        at, own = self.places, free[:, self.places]
        size, log_sum = own.shape[1], self._log_sum(own)
        value = found.value + own.sum(axis=1) - (size + 1) * log_sum[:, 0]
        value += size * np.log(self.total)
        if order == 0:
            return Expansion(value)
        shares, gradient = np.exp(own - log_sum), found.gradient.copy()
        slopes = self.total * gradient[:, at]
        chained = shares * (slopes - np.vecdot(slopes, shares)[:, None] - (size + 1))
        gradient[:, at] = chained + 1
        if order == 1:
            return Expansion(value, gradient)
        across, hessian = shares[:, :, None] * shares[:, None, :], found.hessian.copy()
        jacobian = self.total * (shares[:, :, None] * np.eye(size) - across)
        hessian[:, at] = jacobian @ hessian[:, at]
        hessian[:, :, at] = hessian[:, :, at] @ jacobian
        cross = chained[:, :, None] * shares[:, None, :]
        hessian[:, at, at] += chained[:, :, None] * np.eye(size) - cross - cross.mT
        hessian[:, at, at] -= (size + 1) * across
        return Expansion(value, gradient, hessian)

    @staticmethod
    def _log_sum(free: Array) -> Array:
        """log(1 + Σ eʸ), as a column."""
        return log_sum_exp(np.hstack((free, np.zeros((len(free), 1), free.dtype))))[:, None]


class Unconstrained:
    """A `Target` in free coordinates, Jacobian included, so that its integral is unchanged.

    Stacked problems must share their bounds, and the units of the coordinates that have any.
    """

    def __init__(
        self,
        target: Target,
        region: Region,
        starts: Array,
        tails: Array | None = None,
        knees: Array | None = None,
    ) -> None:
        self._target, self._bounds, self._tails = target, region, tails
        lower, upper, unit = region.lower[0], region.upper[0], region.unit[0]
        tails, knees = (np.zeros_like(unit) if own is None else own for own in (tails, knees))
        self._charts: list[Chart] = []
        is_share = np.zeros(len(unit), dtype=bool)
        if region.simplex is not None:
            is_share[region.shares] = True
            self._charts.append(_Simplex(region.simplex, region.shares))
        low = (starts[0] - lower < _FAR * unit) & ~is_share
        high = (upper - starts[0] < _FAR * unit) & ~is_share
        self.logged = np.flatnonzero((low ^ high) & (knees == 0))
        """The coordinates that are logarithms of the distance from a bound."""
        if low.any() or high.any() or tails.any():
            near = np.where(low, lower, -np.inf), np.where(high, upper, np.inf)
            self._charts.append(_Box(*near, unit, tails, knees * (low ^ high)))
        unmapped = (np.isfinite(lower) ^ low) | (np.isfinite(upper) ^ high)
        within_simplex = (lower > 0) | (upper < (region.simplex or 0))
        self._cuts = bool(np.where(is_share, within_simplex, unmapped).any())
        self.starts = starts
        for chart in self._charts:
            self.starts = chart.to_free(self.starts)
        mapped, kinks = low | high | is_share | (tails > 0), region.kinks
        if kinks is not None:
            kinks = Kinks(kinks.at, np.where(mapped, 0.0, kinks.slope))
        everywhere = np.full((1, len(unit)), np.inf)
        self.region = Region(-everywhere, everywhere, np.where(mapped, 1.0, region.unit), kinks)

    def softened(self, free: Array, places: Index, sds: Array) -> "Unconstrained":
        """Linear in some `logged` coordinates, up to half an sd from the bound; started at `free`.

        `sds` are those of the logarithms there.
        """
        (point,), knees = self.to_points(free[None]), np.zeros_like(free)
        gaps = np.minimum(point - self._bounds.lower[0], self._bounds.upper[0] - point)
        knees[places] = gaps[places] * sds / 2
        return Unconstrained(self._target, self._bounds, point[None], self._tails, knees)

    def to_points(self, free: Array) -> Array:
        for chart in self._charts:
            free = chart.to_points(free)
        return free

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        """Keeps the precision of `points`."""
        inside = self.to_points(points)
        found = self._target.expand(inside, order, problems)
        for chart in self._charts:
            found = chart.pull_back(points, found, order)
        valid = found.value < np.inf
        if self._cuts:
            valid &= ((inside >= self._bounds.lower) & (inside <= self._bounds.upper)).all(axis=1)
        return Expansion(np.where(valid, found.value, -np.inf), found.gradient, found.hessian)
