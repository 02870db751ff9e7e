"""Derivatives in many arguments, of rows that each involve the first and two neighbours.

Row r involves arguments 0, `lower`[r] and `lower`[r] + 1, of which the last two may fall off either
end. Three entries a row then hold the gradient, and six the Hessian.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from estimand.core.numerics.arrays import Array, Index, Mask, Numeric
from estimand.core.numerics.differences import OnDemand


@dataclass(frozen=True, slots=True)
class Neighbours:
    lower: Index
    """From −1 to `size` − 1. Only the places from 1 to `size` − 1 are arguments here."""
    size: int

    def gradient(self, *entries: Array) -> "AmongNeighbours":
        """From each row's derivatives in its own three."""

        def entry(i: int) -> Numeric:
            return sum(entries[a] * rows for a, rows in self._slots(i)) if i else entries[0]

        return AmongNeighbours(self, [entries], OnDemand(self.size, entry))

    def hessian(self, triangle: Sequence[Sequence[Array]]) -> "AmongNeighbours":
        """From the lower triangle of each row's second derivatives in its own three."""

        def entry(i: int, j: int) -> Numeric:
            if not j:
                return sum(triangle[a][0] * at for a, at in self._slots(i)) if i else triangle[0][0]
            if i == j:
                return sum(triangle[a][a] * rows for a, rows in self._slots(i))
            return triangle[2][1] * (self.lower == j) if i == j + 1 else 0.0

        return AmongNeighbours(self, triangle, OnDemand.triangle(self.size, entry))

    def totals(self, as_lower: Array, as_upper: Array | None = None) -> Array:
        """Sums (…, `size` − 1) over rows, for each argument after the first."""
        found = self._by_lower(as_lower)[..., 2:]
        return found if as_upper is None else found + self._by_lower(as_upper)[..., 1:-1]

    def products(self, as_lower: Array, as_upper: Array, matrix: Any) -> Array:
        """`totals` of values (B, n) times each column of a dense or sparse (n, c) matrix."""
        (count, n), width = as_lower.shape, self.size + 2
        lower = (self.lower + np.arange(1, count * width, width)[:, None]).T
        places, values = np.stack([lower, lower + 1], -1), np.stack([as_lower.T, as_upper.T], -1)
        spread = (values.ravel(), places.ravel(), 2 * count * np.arange(n + 1))
        found = sparse.csc_array(spread, shape=(count * width, n)) @ matrix
        found = found.toarray() if sparse.issparse(found) else found
        return found.reshape(count, width, -1)[:, 2:-1]

    def _by_lower(self, values: Array) -> Array:
        width, count = self.size + 1, values[..., 0].size
        starts = np.arange(1, count * width, width).reshape(*values.shape[:-1], 1)
        totals = np.bincount((starts + self.lower).ravel(), values.ravel(), count * width)
        return totals.reshape(*values.shape[:-1], width).astype(float, copy=False)

    def _slots(self, i: int) -> list[tuple[int, Mask]]:
        return [(1, self.lower == i), (2, self.lower == i - 1)]


class AmongNeighbours(OnDemand):
    """Reads as any gradient or triangle does. The chain rule takes the compact `entries`."""

    def __init__(
        self, rows: Neighbours, entries: Sequence[Sequence[Array]], expanded: OnDemand
    ) -> None:
        super().__init__(len(expanded), expanded.__getitem__)
        self.rows, self.entries = rows, entries
