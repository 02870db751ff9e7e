"""The log likelihood as a `Target`: rows' derivatives, carried through links and the design."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from estimand.core.engines.target import Expansion
from estimand.core.families.base.family import Family
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import BLOCK_VALUES, Array, Index, blocks, spread_rows
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.differences import Term as Entry

ROUGH_ROWS = 4096
"""Enough rows for a start, or for the shape of a likelihood."""

_TILE_ROWS = 512


@dataclass(frozen=True)
class Arguments:
    """How a point gives the family's arguments.

    The first `equations` are linear predictors, each from the next `width` coordinates. The rest
    are `matrix` @ point + `shift`.
    """

    matrix: Array
    shift: Array
    equations: int
    width: int
    floors: Sequence[float]
    """The least value that each may take."""

    @cached_property
    def varies(self) -> list[bool]:
        scalars = (np.abs(self.matrix).sum(axis=1) > 0).tolist()
        return [self.width > 0] * self.equations + scalars[self.equations :]

    @cached_property
    def spans(self) -> list[tuple[int, slice | int]]:
        """Each argument that varies, with its place among those that derivatives are summed in."""
        lines = [(i, slice(i * self.width, (i + 1) * self.width)) for i in range(self.equations)]
        scalars = [i for i in range(self.equations, len(self.matrix)) if self.varies[i]]
        first = self.equations * self.width
        return [*(lines if self.width else []), *((i, first + j) for j, i in enumerate(scalars))]

    @cached_property
    def jacobian(self) -> Array:
        """Those places, as functions of the point."""
        lines = np.eye(self.equations * self.width, self.matrix.shape[1])
        return np.vstack([lines, self.matrix[[i for i, at in self.spans if isinstance(at, int)]]])

    @cached_property
    def is_direct(self) -> bool:
        return np.array_equal(self.jacobian, np.eye(self.matrix.shape[1]))


@dataclass(frozen=True)
class Likelihood:
    """Σ weight × log P(row), less the family's `log_constant`. It keeps its points' precision."""

    family: Family
    terms: Sequence[Term]
    arguments: Arguments
    _tiles: dict[Any, list[Term]] = field(default_factory=dict, init=False)

    @cached_property
    def rows(self) -> int:
        return sum(map(len, self.terms))

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        layout = self.arguments
        total = Expansion.zeros(len(points), len(layout.jacobian), order)
        scalars = self._scalars(points)
        for tile in self._tiled(len(points), points.dtype):
            stacked = len(tile.weights) > 1
            for block in blocks(len(points), len(tile) * (1 + order), self._block_values(points)):
                part = tile
                if stacked:
                    part = tile.for_problems(block if problems is None else problems[block])
                found = self._evaluate(part, points[block], scalars[:, block], order)
                total.value[block] += _total(found.value, part.weights)
                if order:
                    self._add_derivatives(total, block, part, found, order)
        total.value[~(total.value < np.inf)] = -np.inf
        if not order or layout.is_direct:
            return total
        hessian = (
            layout.jacobian.T @ total.hessian @ layout.jacobian if order > 1 else total.hessian
        )
        return Expansion(total.value, total.gradient @ layout.jacobian, hessian)

    def pointwise(self, points: Array, rows: slice, count: int) -> Array:
        """The term of one observation in each of `rows`, of a table of `count`: (B, rows)."""
        start, stop, _ = rows.indices(count)
        values = np.zeros((len(points), stop - start))
        scalars = self._scalars(points)
        for term in self.terms:
            places = np.arange(start, stop) if term.places is None else term.places
            own = rows if term.places is None else slice(*places.searchsorted([start, stop]))
            part, columns = term.take(own), (places if term.places is None else places[own]) - start
            for block in blocks(len(points), len(part)) if len(part) else ():
                found = self._evaluate(part, points[block], scalars[:, block], 0)
                values[block, columns] += found.value * np.sign(part.weights)
        return values

    def scores(self, point: Array, count: int) -> Array:
        """One observation's derivative in each argument, for each of `count` rows: (S, count)."""
        scores = np.zeros((len(self.arguments.matrix), count))
        for term in self.terms:
            found = self._evaluate(term, point[None], self._scalars(point[None]), 1)
            for i, _ in self.arguments.spans:
                places = slice(None) if term.places is None else term.places
                scores[i, places] += (found.first[i] * np.sign(term.weights))[0]
        return scores

    def row_arguments(self, points: Array) -> list[Array]:
        """The family's arguments in each row, where no row is censored or truncated."""
        (term,) = self.terms
        return self._arguments(term, points, self._scalars(points))

    @cached_property
    def thinned(self) -> "Likelihood | None":
        """Much the same function from a few rows of each kind; None if there are few already."""
        wanted, terms = max(ROUGH_ROWS, 100 * self.arguments.matrix.shape[1]), []
        if self.rows < 4 * wanted:
            return None
        for term in self.terms:
            if len(term) > 2 * wanted:
                rows, share = thin(term.y, term.weights, wanted)
                term = replace(term.take(rows), weights=share)
            terms.append(term)
        return Likelihood(self.family, terms, self.arguments)

    def _scalars(self, points: Array) -> Array:
        if len(self.arguments.matrix) == self.arguments.equations and self.arguments.width:
            return np.empty((self.arguments.equations, len(points), 0))
        found = self.arguments.matrix @ points.T + self.arguments.shift[:, None]
        return found.astype(points.dtype, copy=False)[:, :, None]

    @staticmethod
    def _block_values(points: Array) -> int:
        return BLOCK_VALUES * 8 // points.itemsize

    def _tiled(self, count: int, dtype: np.dtype[Any]) -> list[Term]:
        """The terms in runs of rows: long for a few points, and short for many."""
        longest = 16 if self.arguments.width else 32
        length = _TILE_ROWS * (1 if count > 16 else 4 if count > 2 else longest)
        if (length, dtype) not in self._tiles:
            self._tiles[length, dtype] = [
                tile if dtype == np.float64 else tile.astype(dtype)
                for term in self.terms
                for tile in _cut(term, length)
            ]
        return self._tiles[length, dtype]

    def _evaluate(self, term: Term, points: Array, scalars: Array, order: int) -> Derivatives:
        layout, arguments = self.arguments, self._arguments(term, points, scalars)
        return term.evaluate(self.family, arguments, order, layout.varies, layout.floors)

    def _arguments(self, term: Term, points: Array, scalars: Array) -> list[Array]:
        layout, arguments = self.arguments, list(scalars)
        if term.design is not None:
            for i in range(layout.equations):
                coefficients = points[:, i * layout.width : (i + 1) * layout.width]
                arguments[i] = term.design.predict(coefficients)
        return term.completed(arguments)

    def _add_derivatives(
        self, total: Expansion, block: slice, term: Term, found: Derivatives, order: int
    ) -> None:
        weights, design, spans = term.weights, term.design, self.arguments.spans
        shape = (block.stop - block.start, len(term))

        def weighted(entry: Entry) -> Array:
            product = entry * weights
            return product if product.shape == shape else np.broadcast_to(product, shape)

        def reduce(entry: Entry, over_design: bool) -> Array:
            if design is not None and over_design:
                return design.pull(weighted(entry))
            return _total(entry, weights)

        for position, (i, row) in enumerate(spans):
            total.gradient[block, row] += reduce(found.first[i], isinstance(row, slice))
            for j, column in spans[: position + 1] if order > 1 else ():
                if design is not None and isinstance(row, slice):
                    entry = design.gram(weighted(found.second[i][j]))
                else:
                    entry = reduce(found.second[i][j], isinstance(column, slice))
                total.hessian[block, row, column] += entry
                if i != j:
                    total.hessian[block, column, row] += entry


def thin(y: Array, weights: Array, wanted: int) -> tuple[Index, Array]:
    """Some rows, and weights that let them stand for all.

    The least and the greatest stand only for themselves: they are there to mark the support.
    """
    rows = np.append(spread_rows(weights.shape[1], wanted), [y[0].argmin(), y[0].argmax()])
    kept = weights[:, rows]
    kept[:, :-2] *= np.nan_to_num(weights.sum(axis=1) / kept[:, :-2].sum(axis=1))[:, None]
    return rows, kept


def _cut(term: Term, length: int) -> Iterator[Term]:
    pieces = round(len(term) / length)
    if pieces <= 1 or (term.design is not None and term.design.is_sparse):
        return iter([term] if len(term) else [])
    return map(term.take, blocks(len(term), values=-(-len(term) // pieces)))


def _total(entry: Entry, weights: Array) -> Array:
    """Σ weight × entry over rows. What padding holds does not count, even if it is not finite."""
    if isinstance(entry, float) or entry.ndim == 0 or entry.shape[-1] != weights.shape[1]:
        return np.ravel(entry) * weights.sum(axis=1)
    if len(weights) == 1:
        return entry @ weights[0]
    total = np.vecdot(entry, weights)
    if np.isnan(total).any():
        return np.vecdot(np.where(weights == 0, 0.0, entry), weights)
    return total


@dataclass(frozen=True, slots=True)
class Multinomial:
    """Σ countⱼ log pⱼ, for p = `basis` @ point + `shift`: a categorical or a Dirichlet."""

    counts: Array
    """(1, labels), or one row for each stacked problem."""
    basis: Array
    shift: Array

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        counts = self.counts if problems is None or len(self.counts) == 1 else self.counts[problems]
        p = points @ self.basis.T + self.shift
        p[(p < 0) & (p > -1e-13)] = 0
        value = np.where((p >= 0).all(axis=1), special.xlogy(counts, p).sum(axis=1), -np.inf)
        if not order:
            return Expansion(value)
        p = np.where(counts == 0, 1.0, p)
        gradient = (counts / p) @ self.basis
        if order < 2:
            return Expansion(value, gradient)
        return Expansion(value, gradient, -(self.basis.T * (counts / p**2)[:, None]) @ self.basis)
