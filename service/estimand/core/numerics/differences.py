"""Derivatives of a row-by-row function in its few arguments, and the one differencer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np

from estimand.core import work
from estimand.core.numerics.arrays import Array, Numeric

STEP = 0.004
"""As a share of the distance over which a function is smooth. At fourth order its truncation
error, STEP⁴ / 30, is as small as a second difference's rounding, 1e-16 / STEP²."""


@dataclass(frozen=True, slots=True)
class Derivatives:
    """Arrays that broadcast over (points, rows). Orders that were not asked for may be empty."""

    value: Array
    first: Sequence[Numeric] = ()
    """One entry for each argument."""
    second: Sequence[Sequence[Numeric]] = ()
    """The lower triangle: `second[i][j]` for j ≤ i."""

    def gradients(self) -> Array:
        """With the arguments along a last axis."""
        return np.stack(np.broadcast_arrays(*self.first), axis=-1)

    def hessians(self) -> Array:
        """Whole matrices, along two last axes."""
        found = np.empty((*self.value.shape, len(self.second), len(self.second)))
        for i, row in enumerate(self.second):
            for j, entry in enumerate(row):
                found[..., i, j] = found[..., j, i] = entry
        return found


def entrywise(function: Callable[..., Any], *parts: Derivatives) -> Derivatives:
    """`function` of the parts' values, and of each of their derivatives in turn."""
    first = list(map(function, *(part.first for part in parts)))
    triangles = zip(*(part.second for part in parts), strict=False)
    second = [list(map(function, *rows)) for rows in triangles]
    return Derivatives(function(*(part.value for part in parts)), first, second)


def unstack(found: Derivatives) -> list[Derivatives]:
    """Along the value's leading axis. Derivatives that lack that axis are common to all."""
    axes = found.value.ndim

    def layer(index: int, entry: Any) -> Any:
        return entry[index % len(entry)] if getattr(entry, "ndim", 0) == axes else entry

    return [entrywise(partial(layer, index), found) for index in range(len(found.value))]


class OnDemand(Sequence[Any]):
    """Entries that are worked out when read: callers need only those of arguments that vary."""

    def __init__(self, length: int, entry: Callable[[int], Any]) -> None:
        self._length, self._entry = length, entry

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._length)[index]
        return list(map(self._entry, chosen)) if isinstance(chosen, range) else self._entry(chosen)

    @staticmethod
    def triangle(size: int, entry: Callable[[int, int], Numeric]) -> "OnDemand":
        """`entry`(i, j) at [i][j], for j ≤ i."""
        return OnDemand(size, lambda i: OnDemand(i + 1, partial(entry, i)))


class SparsePlusRankOne(OnDemand):
    """Second derivatives that are a few `entries` of the lower triangle, plus `sign` × v vᵀ.

    Their sum over rows then takes one matrix product, and not a pass for each pair of arguments.
    """

    def __init__(
        self,
        size: int,
        entries: Mapping[tuple[int, int], Numeric],
        vector: Sequence[Numeric] = (),
        sign: float = 1.0,
    ) -> None:
        """An empty `vector` stands for 0."""

        def entry(i: int, j: int) -> Numeric:
            outer = sign * vector[i] * vector[j] if vector else 0.0
            return outer + entries[i, j] if (i, j) in entries else outer

        super().__init__(size, lambda i: OnDemand(i + 1, partial(entry, i)))
        self.entries, self.vector, self.sign = entries, vector, sign


@cache
def _stencil(size: int) -> Array:
    """The centre; ±1 and ±2 along each axis; the same along each pair's diagonal."""
    axes = np.eye(size)
    directions = [*axes, *(axes[i] + axes[j] for j, i in combinations(range(size), 2))]
    steps = (reach * direction for direction in directions for reach in (-2, -1, 1, 2))
    return np.array([np.zeros(size), *steps])


def differentiate(
    function: Callable[..., Array],
    arguments: Sequence[Array],
    steps: Sequence[Numeric | None],
    order: int,
    floors: Sequence[float] = (),
) -> Derivatives:
    """Fourth-order central differences, from one call of `function` over a new leading axis.

    The first argument fixes the number of axes. An argument whose step is None is left alone and
    gets derivatives of 0. Within two steps of its entry in `floors`, the stencil is moved up
    and the gradient is carried back along the Hessian.
    """
    moved = {i: step for i, step in enumerate(steps) if step is not None}
    lifts = {
        i: np.maximum(floors[i] + 2 * moved[i] - arguments[i], 0)
        for i in moved
        if i < len(floors) and np.any(arguments[i] < floors[i] + 2 * moved[i])
    }
    stencil = _stencil(len(moved))
    if order < 2 and not lifts:
        stencil = stencil[: 1 + 4 * len(moved)]
    stencil = stencil.reshape(*stencil.shape, *[1] * np.ndim(arguments[0]))
    shifted = list(arguments)
    for axis, (i, step) in enumerate(moved.items()):
        shifted[i] = arguments[i] + lifts.get(i, 0.0) + stencil[:, axis] * step
    values = function(*shifted)
    work.DIFFERENCES.charge(values.size)
    changes = (values[1:] - values[0]).reshape(-1, 4, *values.shape[1:])
    slopes = (8 * (changes[:, 2] - changes[:, 1]) - (changes[:, 3] - changes[:, 0])) / 12
    curvatures = (16 * (changes[:, 2] + changes[:, 1]) - (changes[:, 3] + changes[:, 0])) / 12

    first: list[Numeric] = [0.0] * len(steps)
    second: list[list[Numeric]] = [[0.0] * (i + 1) for i in range(len(steps))]
    for axis, (i, step) in enumerate(moved.items()):
        first[i], second[i][i] = slopes[axis] / step, curvatures[axis] / step**2
    pairs = combinations(enumerate(moved), 2)
    for curvature, ((a, j), (b, i)) in zip(curvatures[len(moved) :], pairs, strict=False):
        second[i][j] = (curvature - curvatures[a] - curvatures[b]) / (2 * moved[i] * moved[j])
    for j, lift in lifts.items():
        for i in moved:
            first[i] = first[i] - lift * second[max(i, j)][min(i, j)]
    return Derivatives(function(*arguments) if lifts else values[0], first, second)
