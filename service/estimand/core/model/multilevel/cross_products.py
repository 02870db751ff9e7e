"""ZᵀWZ for any number of factors, in the three parts that eliminating the largest one needs.

        [ A   C ]   A is block-diagonal: a q × q block for each level of the largest factor.
ZᵀWZ =  [ Cᵀ  D ]   C is sparse, and D is dense over the r effects of all other factors.

A vector of effects is (B, columns, size): the largest factor first, each as (q, levels).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from estimand.core.design.factors import Factor
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index, blocks

# Sparse products cost some thirty times as much for each value, and are made point by point.
_SPARSE_SHARE, _ALWAYS_DENSE = 1 / 8, 20_000
_HELD_VALUES = 2**20
# Longer vectors cost more to transpose, for one product, than to multiply one at a time.
_LONG = 4_000


def by_rows(places: Index, values: Array, size: int) -> Any:
    """The sparse (size, n) matrix whose column i has `values[…, i]` at `places[…, i]`."""
    count = values.shape[-1]
    each = values.size // count
    data, rows = (np.moveaxis(part, -1, 0).ravel() for part in (values, places))
    return sparse.csc_array((data, rows, each * np.arange(count + 1)), shape=(size, count))


def apply(matrix: Any, values: Array) -> Array:
    """A sparse matrix times each vector along the last axis of `values`."""
    flat = values.reshape(-1, values.shape[-1])
    is_long = flat.shape[1] > _LONG and len(flat) > 1
    found = np.array([matrix @ vector for vector in flat]) if is_long else (matrix @ flat.T).T
    return found.reshape(*values.shape[:-1], matrix.shape[0])


def stacked(matrices: Sequence[Array]) -> Array:
    """Along a new first axis. A single one, which may be megabytes, is not copied."""
    return matrices[0][None] if len(matrices) == 1 else np.array(matrices)


class EffectsDesign:
    """Z, and the linear maps from row weights to the entries of A, C and D."""

    def __init__(self, factors: Sequence[Factor]) -> None:
        self.factors = factors
        self.order = sorted(range(len(factors)), key=lambda f: -factors[f].size)
        self.largest, *self.others = ordered = [factors[f] for f in self.order]
        starts = np.cumsum([0, *(factor.size for factor in ordered)]).tolist()
        self.spans = [slice(*ends) for ends in pairwise(starts)]
        self.rest = starts[-1] - self.largest.size
        self._values = np.vstack([factor.columns for factor in ordered])
        self._places = np.vstack(
            [
                start + factor.codes + factor.levels * np.arange(factor.width)[:, None]
                for start, factor in zip(starts, ordered, strict=False)
            ]
        )
        self.transposed = by_rows(self._places, self._values, starts[-1])
        """Zᵀ."""
        self.matrix = self.transposed.T

    def in_given_order(self, parts: Sequence[Any]) -> list[Any]:
        """One thing for each factor, from the largest first to the order of `factors`."""
        return [parts[self.order.index(f)] for f in range(len(parts))]

    def split(self, effects: Array) -> list[Array]:
        """(B, columns, size) as (q, B, columns, levels) for each factor, the largest first."""
        pairs = zip(self.spans, (self.largest, *self.others), strict=True)
        return [as_blocks(effects[..., span], factor) for span, factor in pairs]

    def block_products(self, matrices: Sequence[Array], effects: Array) -> Array:
        """Each level's effects (B, columns, size) times each of its factor's m matrices.

        Those are (q, q, B, m), in the order of `factors`. The result is (B, m × columns, size).
        """
        pairs = zip((matrices[f] for f in self.order), self.split(effects), strict=True)
        found = as_vector([as_vector(np.einsum("ijbm,jbcl->ibmcl", *pair)) for pair in pairs])
        return found.reshape(len(found), -1, found.shape[-1])

    def outer_totals(self, left: Array, right: Array) -> list[Array]:
        """For each factor, Σ a bᵀ over its levels and the columns of two vectors of effects."""
        pairs = zip(self.split(left), self.split(right), strict=True)
        return self.in_given_order([np.einsum("ibcj,kbcj->ikb", a, b) for a, b in pairs])

    @cached_property
    def to_own(self) -> Any:
        z, width = self.largest.columns, self.largest.width
        entries = self.largest.levels * np.arange(width * width).reshape(width, width, 1)
        return by_rows(entries + self.largest.codes, z[:, None] * z, width * self.largest.size)

    @cached_property
    def _rest_by_row(self) -> tuple[Index, Array]:
        width = self.largest.width
        return self._places[width:] - self.largest.size, self._values[width:]

    @cached_property
    def to_rest(self) -> Any:
        places, z = self._rest_by_row
        return by_rows(places[:, None] * self.rest + places, z[:, None] * z, self.rest**2)

    @cached_property
    def _cells(self) -> tuple[Index, Index]:
        keys = self.largest.codes * self.rest + self._rest_by_row[0]
        cells, of_rows = np.unique(keys, return_inverse=True)
        return cells, of_rows.reshape(keys.shape)

    @cached_property
    def pattern(self) -> "Pattern":
        return Pattern(*np.divmod(self._cells[0], self.rest), (self.largest.levels, self.rest))

    @cached_property
    def to_coupling(self) -> Any:
        (cells, of_rows), z = self._cells, self.largest.columns
        places = of_rows + len(cells) * np.arange(len(z))[:, None, None]
        return by_rows(places, z[:, None] * self._rest_by_row[1], len(z) * len(cells))

    def weighted(self, weights: Array) -> "CrossProducts":
        """Under each row of `weights` (B, n)."""
        count, width = len(weights), self.largest.width
        own = apply(self.to_own, weights).reshape(count, width, width, -1).transpose(1, 2, 0, 3)
        if not self.rest:
            return CrossProducts(self, own, np.empty(0), np.empty(0))
        coupling = apply(self.to_coupling, weights).reshape(count, width, -1).swapaxes(0, 1)
        rest = apply(self.to_rest, weights).reshape(count, self.rest, self.rest)
        return CrossProducts(self, own, coupling, rest)


def as_blocks(effects: Array, factor: Factor) -> Array:
    split, last = effects.reshape(*effects.shape[:-1], factor.width, factor.levels), effects.ndim
    return split.transpose(last - 1, *range(last - 1), last)


def as_vector(effects: Array | Sequence[Array]) -> Array:
    """The inverse of `as_blocks`."""
    return effects[0] if len(effects) == 1 else np.concatenate(effects, axis=-1)


@dataclass(frozen=True)
class Pattern:
    """The cells of C that are not 0, level by level. Its values are (q, B, cells)."""

    levels: Index
    columns: Index
    shape: tuple[int, int]

    @cached_property
    def _starts(self) -> Index:
        return self.levels.searchsorted(np.arange(self.shape[0] + 1))

    @cached_property
    def _to_columns(self) -> Any:
        return by_rows(self.columns, np.ones(len(self.columns)), self.shape[1])

    @property
    def _is_full(self) -> bool:
        """Every level meets every other effect, as where all subjects take all items."""
        return len(self.levels) == self.shape[0] * self.shape[1]

    @property
    def _is_dense(self) -> bool:
        return self.shape[0] * self.shape[1] <= max(_ALWAYS_DENSE, len(self.levels) / _SPARSE_SHARE)

    def total(self, values: Array) -> Array:
        """Over each level's cells."""
        return np.add.reduceat(values, self._starts[:-1], axis=-1)

    def times(self, values: Array, rest: Array) -> Array:
        """C x, for x (B, columns, r): (q, B, columns, levels)."""
        if self._is_full:
            return rest @ values.reshape(*values.shape[:2], *self.shape).mT
        if self._is_worth_a_matrix(values, rest):
            return np.array([apply(self.as_sparse(own[0]), rest) for own in values])
        return self.total(values[:, :, None] * rest.take(self.columns, axis=-1))

    def transposed_times(self, values: Array, own: Array) -> Array:
        """Cᵀ x, for x (q, B, columns, levels): (B, columns, r)."""
        if self._is_full:
            return (own @ values.reshape(*values.shape[:2], *self.shape)).sum(axis=0)
        if self._is_worth_a_matrix(values, own[0]):
            pairs = zip(values, own, strict=True)
            return np.sum([apply(self.as_sparse(cells[0]).T, x) for cells, x in pairs], axis=0)
        cells = (values[:, :, None] * own.take(self.levels, axis=-1)).sum(axis=0)
        return apply(self._to_columns, cells)

    def _is_worth_a_matrix(self, values: Array, vectors: Array) -> bool:
        """All vectors share one C, and are enough to pay for building it."""
        return values.shape[1] == 1 and vectors[..., 0].size * len(self.levels) > _ALWAYS_DENSE

    def gram(self, values: Array) -> Array:
        """CᵀC: (B, r, r)."""
        if self._is_dense:
            matrix = self._dense(values)
            return (matrix.mT @ matrix).sum(axis=0)
        matrices = [[self.as_sparse(row) for row in own] for own in values.swapaxes(0, 1)]
        return stacked(
            [reduce(add, ((m.T.tocsr() @ m).toarray() for m in own)) for own in matrices]
        )

    def sampled_product(self, values: Array, square: Array) -> Array:
        """C K at the cells of C, for K (B, r, r)."""
        if self._is_dense:
            return (self._dense(values) @ square)[..., self.levels, self.columns]
        values = np.broadcast_to(values, (len(values), len(square), len(self.levels)))
        found = np.empty(values.shape)
        for effect, point in np.ndindex(values.shape[:2]):
            matrix = self.as_sparse(values[effect, point])
            for run in blocks(*self.shape, _HELD_VALUES):
                cells = slice(self._starts[run.start], self._starts[run.stop])
                places = self.levels[cells] - run.start, self.columns[cells]
                found[effect, point, cells] = (matrix[run] @ square[point])[places]
        return found

    def _dense(self, values: Array) -> Array:
        if self._is_full:
            return values.reshape(*values.shape[:-1], *self.shape)
        matrix = np.zeros((*values.shape[:-1], *self.shape))
        matrix[..., self.levels, self.columns] = values
        return matrix

    def as_sparse(self, values: Array) -> Any:
        return sparse.csr_array((values, self.columns, self._starts), shape=self.shape)


@dataclass(frozen=True)
class CrossProducts:
    """For B sets of weights, or for one that all points share."""

    design: EffectsDesign
    own: Array
    """A: (q, q, B, levels)."""
    coupling: Array
    """C: (q, B, cells)."""
    rest: Array
    """D: (B, r, r)."""

    def times(self, effects: Array) -> Array:
        """ZᵀWZ b, for b (B, columns, size)."""
        design = self.design
        own = as_blocks(effects[..., design.spans[0]], design.largest)
        first = small.times(self.own[:, :, :, None], own)
        if not design.rest:
            return as_vector(first)
        rest = effects[..., design.largest.size :]
        first += design.pattern.times(self.coupling, rest)
        second = design.pattern.transposed_times(self.coupling, own) + rest @ self.rest
        return np.concatenate([as_vector(first), second], axis=-1)
