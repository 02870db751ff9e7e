"""The design matrix, and its products with coefficients and with weights on rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estimand.core.numerics.arrays import Array, Index, blocks

# Products over many rows are taken in runs of this many values (1 MB), which stay in the cache.
_CACHED_VALUES = 2**17
# With fewer values than this, choosing a cheaper product takes longer than it saves.
_WORTH_CHOOSING = 30_000


@dataclass(frozen=True, slots=True)
class Design:
    """A matrix Z of n rows and c columns, held as its transpose: an array, or CSC if sparse."""

    columns: Any

    @property
    def width(self) -> int:
        return self.columns.shape[-2]

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.columns, np.ndarray)

    def take(self, rows: Index | slice) -> "Design":
        if isinstance(rows, slice) or self.is_sparse:
            return Design(self.columns[:, rows])
        return Design(self.columns.take(rows, axis=1))

    def pick(self, places: Index, problems: Index | None = None) -> "Design":
        """The rows `places` (G, m) of each of `problems`, which by default are all."""
        return self.take(places[0])

    def for_problems(self, problems: Index | slice) -> "Design":
        return self

    def astype(self, dtype: np.dtype[Any]) -> "Design":
        return replace(self, columns=self.columns.astype(dtype, copy=False))

    def dense(self) -> Array:
        """Zᵀ as an array."""
        return self.columns.toarray() if self.is_sparse else self.columns

    def is_constant(self, column: int) -> bool:
        """It has one value in every row, other than 0, and so serves as an intercept."""
        values = self.columns[..., column : column + 1, :]
        values = values.toarray() if self.is_sparse else values
        return bool(values.min() == values.max() != 0)

    def predict(self, coefficients: Array) -> Array:
        """Z u for each u: (B, c) to (B, n)."""
        return coefficients @ self.columns

    def transposed_times(self, values: Array) -> Array:
        """Zᵀ v for each v: (B, n) to (B, c)."""
        return values @ self.columns.T

    def quadratic_forms(self, matrices: Array) -> Array:
        """zᵀ M z for each row z, with one M (c, c) for each problem: (problems, n)."""
        runs = blocks(self.columns.shape[1], self.width, 8 * _CACHED_VALUES)
        parts = (self.take(rows).columns for rows in runs)
        return np.concatenate([(part * (matrices[0] @ part)).sum(axis=0) for part in parts])[None]

    def cross(self, weights: Array, other: "Design") -> Array:
        """Zᵀ diag(w) Z′ for each w: (B, n) to (B, c, c′)."""
        if other is self:
            return self.gram(weights)
        if self.is_sparse:
            products = [self.columns.multiply(w) @ other.columns.T for w in weights]
            return np.array([p.toarray() if other.is_sparse else p for p in products])
        if other.is_sparse:
            return other.cross(weights, self).mT
        return (self.columns * weights[:, None, :]) @ other.columns.T

    def triangle(
        self, weights: Array, chosen: Index | slice = slice(None), added: Array | None = None
    ) -> Array:
        """Upper triangular R with RᵀR = Zᵀ diag(w) Z + addedᵀ added, over the `chosen` columns.

        By QR, a block of rows at a time: long enough that carrying R along costs little.
        """
        width = len(np.arange(self.width)[chosen])
        triangle: Any = np.zeros((width, width))
        if added is not None:
            triangle = np.linalg.qr(np.vstack([added, triangle]), mode="r")
        for rows in blocks(len(weights), values=max(1024, 8 * width)):
            part = self.take(rows).dense()[chosen] * np.sqrt(weights[rows])
            triangle = np.linalg.qr(np.vstack([triangle, part.T]), mode="r")
        return triangle

    def gram(self, weights: Array) -> Array:
        """Zᵀ diag(w) Z for each w: (B, n) to (B, c, c)."""
        if self.is_sparse:
            return np.array(
                [(self.columns.multiply(w) @ self.columns.T).toarray() for w in weights]
            )
        if len(weights) > 1 or self.columns.size < _WORTH_CHOOSING:
            return (self.columns * weights[:, None, :]) @ self.columns.T
        if weights.min() == weights.max():
            return (self.columns @ self.columns.T * weights[0, 0])[None]
        # Weights of one sign allow a symmetric product, at half the cost.
        sign = -1.0 if weights[0, 0] < 0 else 1.0
        roots = np.sqrt(sign * weights[0]) if (sign * weights).min() >= 0 else None
        total = np.zeros((self.width, self.width))
        # A wide design keeps runs of 2,048 rows, since shorter ones would slow the product itself.
        for rows in blocks(weights.shape[1], min(self.width, 64), _CACHED_VALUES):
            part = self.columns[:, rows]
            if roots is None:
                total += (part * weights[0, rows]) @ part.T
            else:
                scaled = part * roots[rows]
                total += sign * (scaled @ scaled.T)
        return total[None]


@dataclass(frozen=True, slots=True)
class StackedDesign(Design):
    """A dense matrix for each problem: (problems, c, n). Entry i of a batch is problem i's."""

    def take(self, rows: Index | slice) -> Design:
        return StackedDesign(self.columns[..., rows])

    def pick(self, places: Index, problems: Index | None = None) -> Design:
        columns = self.columns if problems is None else self.columns[problems]
        return StackedDesign(np.take_along_axis(columns, places[:, None], axis=2))

    def for_problems(self, problems: Index | slice) -> Design:
        return self if len(self.columns) == 1 else StackedDesign(self.columns[problems])

    def predict(self, coefficients: Array) -> Array:
        return np.vecmat(coefficients, self.columns)

    def transposed_times(self, values: Array) -> Array:
        return np.matvec(self.columns, values)

    def quadratic_forms(self, matrices: Array) -> Array:
        return (self.columns * (matrices @ self.columns)).sum(axis=1)

    def cross(self, weights: Array, other: Design) -> Array:
        return (self.columns * weights[:, None, :]) @ other.columns.mT

    def gram(self, weights: Array) -> Array:
        return self.cross(weights, self)
