"""Functions of a point. Parameters, derived quantities and predictions are all of this kind."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.differences import differentiate
from estimand.core.numerics.links import IDENTITY, Link

# In standard errors: small enough for a smooth function, large enough to survive an offset of 1e9.
_STEP = 0.01


@dataclass(frozen=True, slots=True)
class Quantity:
    """m functions of the form link⁻¹(function(matrix @ point + shift)), each of s inputs.

    Intervals are built for the *coordinate*, function(…), and mapped to values by the link.
    """

    names: Sequence[str]
    links: Sequence[Link]
    matrix: Array
    """(m, s, k). A constant, such as the x of cdf(x), is an input with a row of zeros."""
    shift: Array
    """(m, s)."""
    function: Callable[..., Array] | None = None
    """Of s arrays; None passes a single input through."""
    stepped: bool = False
    """It moves in jumps, like a count's quantile or a comparison, so it has no derivative."""
    pivots: Sequence["Pivot"] = ()
    """Only a single function has any."""

    @staticmethod
    def linear(rows: Array) -> "Quantity":
        """The nameless functions `rows` @ point."""
        count = len(rows)
        return Quantity([""] * count, [IDENTITY] * count, rows[:, None], np.zeros((count, 1)))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def _rows(self) -> Array:
        return self.matrix.reshape(self.shift.size, self.matrix.shape[-1])

    def take(self, kept: Index) -> "Quantity":
        names, links = [self.names[i] for i in kept], [self.links[i] for i in kept]
        matrix, shift = self.matrix[kept], self.shift[kept]
        return replace(self, names=names, links=links, matrix=matrix, shift=shift)

    def coordinates(self, points: Array) -> Array:
        """Every function at every point: (B, k) to (B, m)."""
        inputs = (self._rows @ points.T).reshape(*self.shift.shape, len(points))
        inputs += self.shift[:, :, None]
        return self._apply(inputs.swapaxes(0, 1)).T

    def values(self, points: Array) -> Array:
        return self.to_values(self.coordinates(points))

    def to_values(self, coordinates: Array) -> Array:
        """Map an array whose last axis runs over the m functions."""
        values = np.empty_like(coordinates)
        for link, places in self.by_link():
            values[..., places] = link.to_value(coordinates[..., places])
        return values

    def by_link(self) -> Iterator[tuple[Link, slice]]:
        """The runs of functions that share a link."""
        start = 0
        for _, run in groupby(self.links, id):
            stop = start + len(list(run))
            yield self.links[start], slice(start, stop)
            start = stop

    def paired(self, points: Array, which: Index) -> Array:
        """The coordinate of function `which[i]` at point i."""
        return self._apply((np.matvec(self.matrix[which], points) + self.shift[which]).T)

    def spreads(self, covariance: Array) -> Array:
        """Standard errors (B, m, s) of the inputs, given covariances (B, k, k) of the points."""
        variance = np.vecdot(self._rows @ covariance, self._rows)
        return np.sqrt(np.maximum(variance, 0)).reshape(len(covariance), *self.shift.shape)

    def expand(
        self, points: Array, which: Index, spreads: Array, order: int, off_zero: bool = False
    ) -> Expansion:
        """`paired` with its derivatives, by steps in proportion to `spreads` (B, s).

        A function that is linear has no Hessian. With `off_zero`, no step takes an input below 0
        if none is there, since that may be a bound which a search must be able to reach and leave.
        """
        matrix = self.matrix[which]
        inputs = (np.matvec(matrix, points) + self.shift[which]).T
        if self.function is None:
            return Expansion(inputs[0], matrix[:, 0])
        varies = np.abs(self.matrix).sum(axis=(0, 2)) > 0
        if self.stepped or not varies.any():
            return Expansion(self._apply(inputs), np.zeros_like(points))
        sizes = np.maximum(np.where(spreads > 0, _STEP * spreads, 1e-5).T, 1e-14 * np.abs(inputs))
        steps = [size if moves else None for size, moves in zip(sizes, varies, strict=True)]
        known = spreads > 0
        floors = np.where((inputs >= 0).all(axis=1), 0, -np.inf).tolist() if off_zero else []
        found = differentiate(lambda *parts: self._apply(parts), list(inputs), steps, order, floors)
        # An input that is held on a bound may have no value past it, and does not vary.
        first = np.stack(np.broadcast_arrays(*found.first), axis=1)
        gradient = np.vecmat(np.where(known | np.isfinite(first), first, 0.0), matrix)
        if order < 2:
            return Expansion(found.value, gradient)
        second = np.empty((*first.shape, len(steps)))
        for i, row in enumerate(found.second):
            for j, entry in enumerate(row):
                second[:, i, j] = second[:, j, i] = entry
        second[~np.isfinite(second)] = 0
        return Expansion(found.value, gradient, matrix.mT @ second @ matrix)

    def _apply(self, inputs: Sequence[Array] | Array) -> Array:
        if self.function is None:
            return inputs[0]
        shape = np.broadcast_shapes(*(part.shape for part in inputs))
        return np.broadcast_to(self.function(*inputs), shape)


@dataclass(frozen=True, slots=True)
class Pivot:
    """A part of a function at whose zero it has a pole or turns back, such as a denominator."""

    part: Quantity
    limits: Sequence[Quantity]
    """The function as that part goes to 0, from below and from above."""
