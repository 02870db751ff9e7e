"""The likelihood of the population's parameters, with every group integrated out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core import work
from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.target import ABSENT, Expansion, Region, Sum, Target
from estimand.core.inference.groups.pooling.pool import Pool
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.differences import differentiate
from estimand.core.numerics.interpolation import interpolated, regressed
from estimand.core.parameters.frame import Frame

_STEP = 0.1  # of a unit: small beside the curvature, large beside the error of a quadrature
_KINDS_AT_ONCE = 1_024  # kinds are in order of size, so each such run takes its fastest formula
# A series costs a few hundred evaluations, and as much at each point as this many kinds.
_FEW_POINTS, _FEW_KINDS = 400, 24
_MANY_KINDS = 200  # with fewer, the likelihood is too far from normal for a low degree
# A quadratic is expanded again until the mode is this near, in log density: within two sds.
_NEAR_ENOUGH, _MOST_EXPANSIONS = 2.0, 6
_LONGEST_LOG_STEP = 2.0  # a quadratic that is not yet concave would send a spread to infinity


@dataclass(frozen=True)
class PopulationLikelihood:
    """Its logarithm less the pool's `constant`, as a `Target`."""

    pool: Pool
    frame: Frame
    unit: Array

    @cached_property
    def kinds(self) -> Index:
        return np.flatnonzero(self.pool.has_rows)

    @property
    def is_nearly_normal(self) -> bool:
        """In regular coordinates, which only a pool of over two parameters needs."""
        return len(self.kinds) > _MANY_KINDS and len(self.unit) > 2

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        columns = points.T.astype(float)
        if order:
            return self._with_derivatives(columns, order)
        is_costly = len(self.kinds) > _FEW_KINDS and len(points) > _FEW_POINTS
        if is_costly and len(columns) == 2:
            return Expansion(interpolated(self._value, columns))
        if is_costly and self.is_nearly_normal:
            return Expansion(regressed(self._value, columns, _regular(points, self._powers).T))
        return Expansion(self._value(columns))

    def quadratic_near(
        self, prior: Target, start: Array, region: Region
    ) -> tuple[Target, Array] | None:
        """A cheap stand-in, and the posterior's mode under it."""
        for _ in range(_MOST_EXPANSIONS):
            quadratic = _Quadratic.of(self.expand(start, 2), start, self._powers)
            posterior = Sum([quadratic, prior])
            mode = maximise(posterior, start, region, precision=1e-3, max_iterations=30)
            if mode.converged[0] and mode.value - posterior.expand(start).value < _NEAR_ENOUGH:
                return quadratic, mode.point
            reach = np.where(self._powers, _LONGEST_LOG_STEP, np.inf)
            start = mode.point.clip(start - reach, start + reach)
        return None

    @property
    def _powers(self) -> Array:
        return np.array(self.pool.regular_powers)[list(self.frame.owners)]

    def _coordinates(self, columns: Array) -> Array:
        return self.frame.basis @ columns + self.frame.shift[:, None]

    def _with_derivatives(self, columns: Array, order: int) -> Expansion:
        def value(*moved: Array) -> Array:
            return self._value(np.reshape(moved, (len(moved), -1))).reshape(moved[0].shape)

        found = differentiate(value, list(columns), list(_STEP * self.unit), order)
        return Expansion(found.value, found.gradients(), found.hessians() if order > 1 else ABSENT)

    def _value(self, columns: Array) -> Array:
        """At points (k, N)."""
        pool, coordinates = self.pool, self._coordinates(columns)
        work.POOL.charge(columns.shape[1] * len(self.kinds))
        total = np.zeros(columns.shape[1]) + pool.log_shared(list(coordinates))
        for run in blocks(len(self.kinds), values=_KINDS_AT_ONCE):
            kinds = self.kinds[run]
            repeats = pool.repeats[kinds].astype(float)
            for block in blocks(len(total), len(kinds)):
                each = pool.log_marginal(list(coordinates[:, block, None]), kinds)
                total[block] += each @ repeats
        return np.where(total < np.inf, total, -np.inf)


def _regular(points: Array, powers: Array) -> Array:
    """exp(power × x) / power, or x itself where the power is 0."""
    return np.where(powers, np.exp(powers * points) / powers, points)


@dataclass(frozen=True, slots=True)
class _Quadratic:
    """A log likelihood that is quadratic in the regular coordinates."""

    centre: Array
    gradient: Array
    hessian: Array
    powers: Array

    @staticmethod
    def of(found: Expansion, point: Array, powers: Array) -> "_Quadratic":
        """From the derivatives at one point, in the points' own coordinates."""
        (slopes,), (gradient,) = np.exp(powers * point), found.gradient
        hessian = (found.hessian[0] - np.diag(powers * gradient)) / np.outer(slopes, slopes)
        return _Quadratic(_regular(point, powers), gradient / slopes, hessian, powers)

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        steps, slopes = _regular(points, self.powers) - self.centre, np.exp(self.powers * points)
        change = steps @ self.hessian
        value = np.nan_to_num(np.vecdot(self.gradient + change / 2, steps), nan=-np.inf)
        if not order:
            return Expansion(value)
        gradient = (self.gradient + change) * slopes
        hessian = self.hessian * slopes[:, None] * slopes[:, :, None]
        return Expansion(value, gradient, hessian + gradient[:, None] * np.diag(self.powers))
