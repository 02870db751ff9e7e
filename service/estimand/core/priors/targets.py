"""The kinds of `Target` that a log prior is a sum of."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from estimand.core import work
from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, Index, Numeric
from estimand.core.numerics.links import IDENTITY, Link
from estimand.core.priors.scalar import ScalarPrior

# How far below its centre, on the log scale, a density stands in for its limit at a closed edge.
_NEAR_EDGE = 14.0


@dataclass(frozen=True, slots=True)
class IndependentPriors:
    """Priors of one family on coordinates v = `matrix` @ point + `shift` that share a link."""

    first: ScalarPrior
    arguments: Sequence[Array]
    """The family's arguments, with an entry for each coordinate."""
    link: Link
    matrix: Array
    shift: Array
    jacobian: bool
    constant: float

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        # Only priors on coefficients come in numbers that repay single precision throughout.
        kind = points.dtype if self.link is IDENTITY and len(self.shift) > 1 else np.dtype(float)
        matrix = self.matrix.astype(points.dtype, copy=False)
        v = points @ matrix.T + self.shift.astype(kind, copy=False)
        value, first, second = self._by_coordinate(v, order)
        work.PRIOR.charge(value.size * (1 + order))
        total = np.add(value @ np.ones(len(self.shift), kind), self.constant, dtype=float)
        total[~(total < np.inf)] = -np.inf
        if not order:
            return Expansion(total)
        slopes = np.empty(value.shape, points.dtype)
        slopes[:] = first
        # Unlike `@`, `dot` is fast for a single coordinate too.
        gradient = np.dot(slopes, matrix)
        if order < 2:
            return Expansion(total, gradient)
        diagonal = (second + np.zeros(value.shape))[:, None]
        return Expansion(total, gradient, (self.matrix.T * diagonal) @ self.matrix)

    def _by_coordinate(self, v: Array, order: int) -> tuple[Array, Numeric, Numeric]:
        """The family gives a density of y = transform(θ), where θ = link⁻¹(v).

        That of θ is this over dθ/dy, and that of v is then dθ/dv times as much.
        """
        link, transform = self.link, self.first.transform
        over_y = self.first.over_log and not self.jacobian
        if link is transform and (self.jacobian or over_y or link is IDENTITY):
            return self._kernel(v, order)
        y = v if link is transform else transform.to_coordinate(link.to_value(v))
        if link is not transform and not self.first.is_limit and transform is not IDENTITY:
            inside = transform.to_coordinate(np.array(self.first.centre))
            at_edge = np.isinf(y) & np.isfinite(link.to_value(v)) & (not (self.jacobian or over_y))
            y = np.where(at_edge, inside + np.sign(y) * _NEAR_EDGE, y)
        by_v, by_y = link.log_jacobian(v), transform.log_jacobian(y)
        value, first, second = self._kernel(y, order)
        if not over_y:
            value, first, second = value - by_y[0], first - by_y[1], second - by_y[2]
        if order and self.first.family is not None:
            dy_dv = link.sign * np.exp(by_v[0] - by_y[0])
            second = (second * dy_dv + first * (by_v[1] - by_y[1] * dy_dv)) * dy_dv
            first = first * dy_dv
        if self.jacobian:
            return value + by_v[0], first + by_v[1], second + by_v[2]
        return value, first, second

    def _kernel(self, y: Array, order: int) -> tuple[Array, Numeric, Numeric]:
        family = self.first.family
        if family is None:
            return np.zeros_like(y), 0.0, 0.0
        if self.first.is_limit:
            return self.first.limit_kernel(y)
        if any(self.first.kind.traits.edges):
            # A point on the edge of the support must not fall off it by rounding.
            inside = y.clip(*family.transform.to_coordinate(np.array(self.first.bounds)))
            y = np.where(np.abs(inside - y) < 1e-14 * np.abs(y), inside, y)
        arguments = [argument.astype(y.dtype, copy=False) for argument in self.arguments]
        value = family.log_density(y, *arguments)
        if not order:
            return value, 0.0, 0.0
        first, second = family.derivatives_in_y(y, arguments)
        return value, first, second if family.smooth else 0.0


@dataclass(frozen=True, slots=True)
class Gaussian:
    """−‖r‖² / (2v) − (rank / 2) log(2πv) + log |R|, where r = `matrix` @ point + `shift`."""

    matrix: Array
    shift: Array
    constant: float
    log_variance: Array | None = None
    """log v = this @ point; by default v is 1."""
    _copies: dict[Any, list[Array]] = field(default_factory=dict, init=False)

    def _in_precision(self, kind: np.dtype[Any]) -> list[Array]:
        """−`matrix`, `matrix`ᵀ and `shift`, laid out for products."""
        if kind not in self._copies:
            parts = -self.matrix, self.matrix.T, self.shift
            self._copies[kind] = [np.ascontiguousarray(part, kind) for part in parts]
        return self._copies[kind]

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        negated, transposed, shift = self._in_precision(points.dtype)
        residuals = points @ transposed
        residuals += shift
        work.GAUSSIAN_PRIOR.charge(residuals.size * (1 + order))
        spread = 0.5 * np.vecdot(residuals, residuals).astype(float, copy=False)
        if (along := self.log_variance) is None:
            if not order:
                return Expansion(self.constant - spread)
            gradient = residuals @ negated
            if order < 2:
                return Expansion(self.constant - spread, gradient)
            hessian = -(self.matrix.T @ self.matrix)[None].repeat(len(points), axis=0)
            return Expansion(self.constant - spread, gradient, hessian)
        log_variance, half_rank = points @ along, len(self.matrix) / 2
        precision = np.exp(-log_variance)
        spread *= precision
        value = self.constant - spread - half_rank * log_variance
        value[~(value < np.inf)] = -np.inf
        if not order:
            return Expansion(value)
        weighted = precision[:, None] * (residuals @ self.matrix)
        gradient = np.outer(spread - half_rank, along) - weighted
        if order < 2:
            return Expansion(value, gradient)
        cross = weighted[:, :, None] * along
        hessian = cross + cross.mT - precision[:, None, None] * (self.matrix.T @ self.matrix)
        return Expansion(value, gradient, hessian - spread[:, None, None] * np.outer(along, along))


@dataclass(frozen=True, slots=True)
class Widened:
    """A normal density whose standard deviations are multiplied by a factor for each problem."""

    normal: Gaussian
    factors: Array

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found, constant = self.normal.expand(points, order), self.normal.constant
        factors = self.factors if problems is None else self.factors[problems]
        value = constant + (found.value - constant) / factors**2
        return Expansion(
            value - len(self.normal.matrix) * np.log(factors),
            found.gradient / factors[:, None] ** 2 if order else found.gradient,
            found.hessian / factors[:, None, None] ** 2 if order > 1 else found.hessian,
        )


@dataclass(frozen=True, slots=True)
class Tilt:
    """`gradient` @ point, where that is (k,) or (problems, k)."""

    gradient: Array

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found = Expansion.zeros(len(points), points.shape[1], order)
        gradient = self.gradient
        if gradient.ndim == 1:
            found.value[:] = points @ gradient
        else:
            gradient = gradient if problems is None else gradient[problems]
            found.value[:] = np.vecdot(points, gradient)
        if order > 0:
            found.gradient[:] = gradient
        return found
