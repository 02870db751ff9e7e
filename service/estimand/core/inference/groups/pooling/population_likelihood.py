"""The likelihood of the population's parameters, with every group integrated out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core import work
from estimand.core.engines.target import Expansion
from estimand.core.inference.groups.pooling.pool import Pool
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.differences import differentiate
from estimand.core.numerics.interpolation import interpolated, regressed
from estimand.core.parameters.frame import Frame

_STEP = 0.01  # of a unit: small beside the curvature, large beside a sum's rounding
_KINDS_AT_ONCE = 1_024  # kinds are in order of size, so each such run takes its fastest formula
# A series costs a few hundred evaluations, and as much at each point as this many kinds.
_FEW_POINTS, _FEW_KINDS = 400, 24
_MANY_KINDS = 200  # with fewer, the likelihood is too far from normal for a low degree


@dataclass(frozen=True)
class PopulationLikelihood:
    """Its logarithm, as a `Target`."""

    pool: Pool
    frame: Frame
    unit: Array

    @cached_property
    def kinds(self) -> Index:
        return np.flatnonzero(self.pool.has_rows)

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        columns = points.T.astype(float)
        if order:
            return self._with_derivatives(columns, order)
        is_costly = len(self.kinds) > _FEW_KINDS and len(points) > _FEW_POINTS
        if is_costly and len(columns) == 2:
            return Expansion(interpolated(self._value, columns))
        if is_costly and len(self.kinds) > _MANY_KINDS:
            regular = np.array(self.pool.regular(list(self._coordinates(columns))))
            return Expansion(regressed(self._value, columns, regular[list(self.frame.owners)]))
        return Expansion(self._value(columns))

    def _coordinates(self, columns: Array) -> Array:
        return self.frame.basis @ columns + self.frame.shift[:, None]

    def _with_derivatives(self, columns: Array, order: int) -> Expansion:
        def value(*moved: Array) -> Array:
            return self._value(np.reshape(moved, (len(moved), -1))).reshape(moved[0].shape)

        found = differentiate(value, list(columns), list(_STEP * self.unit), order)
        gradient = np.stack(found.first, axis=1)
        if order < 2:
            return Expansion(found.value, gradient)
        hessian = np.empty((*gradient.shape, len(columns)))
        for i, row in enumerate(found.second):
            for j, entry in enumerate(row):
                hessian[:, i, j] = hessian[:, j, i] = entry
        return Expansion(found.value, gradient, hessian)

    def _value(self, columns: Array) -> Array:
        """At points (k, N)."""
        pool, coordinates = self.pool, self._coordinates(columns)
        work.POOL.charge(columns.shape[1] * len(self.kinds))
        total = np.full(columns.shape[1], pool.constant) + pool.log_shared(list(coordinates))
        for run in blocks(len(self.kinds), values=_KINDS_AT_ONCE):
            kinds = self.kinds[run]
            repeats = pool.repeats[kinds].astype(float)
            for block in blocks(len(total), len(kinds)):
                each = pool.log_marginal(list(coordinates[:, block, None]), kinds)
                total[block] += each @ repeats
        return np.where(total < np.inf, total, -np.inf)
