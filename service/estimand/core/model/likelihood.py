"""The log likelihood as a `Target`: terms evaluated in tiles that fit the processor's cache."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from estimand.core import work
from estimand.core.engines.target import Expansion
from estimand.core.families.base.family import Family
from estimand.core.model.arguments import Arguments
from estimand.core.model.chain_rule import add_gradient, add_hessian, weighted_total
from estimand.core.model.terms import Term
from estimand.core.numerics.arrays import BLOCK_VALUES, Array, Index, blocks, spread_rows
from estimand.core.numerics.binning import bin_values
from estimand.core.numerics.differences import Derivatives

ROUGH_ROWS = 4096
"""Enough rows for a start, or for the shape of a likelihood."""
# The shortest run of rows over which NumPy's cost for each call no longer matters.
_TILE_ROWS = 512
# With fewer rows, a second pass of the chain rule costs more than working out both formulas.
_WORTH_SPLITTING = 64
# With so many, a maximum is within a hundredth of a standard error of the rows' own.
_BINS = 256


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
        arguments, values = self.arguments, BLOCK_VALUES * 8 // points.itemsize
        total = Expansion.zeros(len(points), len(arguments.jacobian), order, points.dtype)
        work.LIKELIHOOD.charge(points.size * self.rows * (1 + order))
        scalars = arguments.scalars(points)
        for tile in self._tiled(len(points), points.dtype):
            stacked = len(tile.weights) > 1
            for block in blocks(len(points), len(tile) * (1 + order), values):
                part = tile
                if stacked:
                    part = tile.for_problems(block if problems is None else problems[block])
                found = self._evaluate(part, points, scalars, order, block)
                total.value[block] += weighted_total(found.value, part.weights)
                if order > 0:
                    add_gradient(total.gradient[block], part, arguments.predictors, found.first)
                if order > 1:
                    add_hessian(total.hessian[block], part, arguments.predictors, found.second)

        total.value[~(total.value < np.inf)] = -np.inf
        if not order or arguments.is_direct:
            return total
        jacobian = arguments.jacobian
        hessian = jacobian.T @ total.hessian @ jacobian if order > 1 else total.hessian
        return Expansion(total.value, total.gradient @ jacobian.astype(points.dtype), hessian)

    def pointwise(self, points: Array, rows: Index) -> Array:
        """The term of one observation in each of the table's `rows`: (B, rows)."""
        values, scalars = np.zeros((len(points), len(rows))), self.arguments.scalars(points)
        for term in self.terms:
            columns: Index | slice = slice(None)
            own = rows
            if term.places is not None:
                own = term.places.searchsorted(rows)
                columns = np.flatnonzero(term.places.take(own, mode="clip") == rows)
                own = own[columns]
            part = term.take(own)
            signs = np.sign(part.weights)
            if _has_one_value(part):
                part = part.take(slice(1))
            for block in blocks(len(points), len(part)) if len(part) else ():
                found = self._evaluate(part, points, scalars, 0, block)
                values[block, columns] += found.value * signs
        return values

    def by_row(self, term: Term, points: Array, order: int) -> Derivatives:
        """Each of a term's rows' log probability, with derivatives in the family's arguments."""
        return self._evaluate(term, points, self.arguments.scalars(points), order)

    def row_arguments(self, points: Array) -> list[Array]:
        """The family's arguments in each row, where no row is censored or truncated."""
        (term,) = self.terms
        return self._arguments(term, points, self.arguments.scalars(points), slice(None))

    @property
    def _sample_size(self) -> int:
        """A hundred rows for each coordinate give a Hessian to about a fifth."""
        return max(ROUGH_ROWS, 100 * self.arguments.matrix.shape[1])

    @property
    def is_long(self) -> bool:
        """It has enough rows to repay work on a sample of them."""
        return self.rows >= 4 * self._sample_size

    @cached_property
    def thinned(self) -> "Likelihood | None":
        """Much the same function from a few rows of each kind; None if there are few already."""
        # A mixture is climbed from so many starts that bins repay far fewer rows.
        bins_pay = self.family.n_components > 1 and any(map(self._repays_bins, self._parts))
        if not (self.is_long or bins_pay):
            return None
        terms = [self._thinned(term, self._sample_size) for term in self._parts]
        return Likelihood(self.family, terms, self.arguments)

    @cached_property
    def _parts(self) -> Sequence[Term]:
        """The terms, with the rows at an atom apart: they have a formula of their own."""
        if not self.family.support.atom:
            return self.terms
        return [part for term in self.terms for part in _zeros_apart(term)]

    def can_bin(self, term: Term) -> bool:
        """Its rows differ only in y, which may take any value between theirs."""
        support = self.family.support
        is_plain = not (term.designs or term.offsets or support.integer)
        return is_plain and term.high is None and not (support.atom and (term.y == 0).any())

    def _repays_bins(self, term: Term) -> bool:
        return self.can_bin(term) and len(term) > 4 * _BINS

    def _thinned(self, term: Term, wanted: int) -> Term:
        """Bins where they can be: a sample is noisy, and could miss a small component."""
        if self._repays_bins(term):
            return Term(term.kind, *bin_values(term.y, term.weights, _BINS))
        if len(term) <= 2 * wanted:
            return term
        rows, share = thin(term.y, term.weights, wanted)
        return replace(term.take(rows), weights=share)

    def _tiled(self, count: int, dtype: np.dtype[Any]) -> list[Term]:
        """The terms in runs of rows: long for a few points, and short for many."""
        longest = 16 if self.arguments.regressions else 32
        length = _TILE_ROWS * (1 if count > 16 else 4 if count > 2 else longest)
        if (length, dtype) not in self._tiles:
            self._tiles[length, dtype] = [
                tile if dtype == np.float64 else tile.astype(dtype)
                for term in self._parts
                for tile in _cut(term, length)
            ]
        return self._tiles[length, dtype]

    def _evaluate(
        self,
        term: Term,
        points: Array,
        scalars: Mapping[int, Array],
        order: int,
        block: slice = slice(None),
    ) -> Derivatives:
        found, arguments = self._arguments(term, points, scalars, block), self.arguments
        return term.evaluate(self.family, found, order, arguments.varies, arguments.floors)

    def _arguments(
        self, term: Term, points: Array, scalars: Mapping[int, Array], block: slice
    ) -> list[Array]:
        found = {argument: scalar[block] for argument, scalar in scalars.items()}
        for predictor in self.arguments.regressions:
            assert predictor.design is not None
            own = term.designs[predictor.design].predict(points[block, predictor.inputs])
            if predictor.argument in found:
                own += found[predictor.argument]
            found[predictor.argument] = own
        return term.completed([found[argument] for argument in range(len(found))])


def thin(y: Array, weights: Array, wanted: int) -> tuple[Index, Array]:
    """Some rows, and weights that let them stand for all.

    The least and the greatest stand only for themselves: they are there to mark the support.
    """
    rows = np.append(spread_rows(weights.shape[1], wanted), [y[0].argmin(), y[0].argmax()])
    kept = weights[:, rows]
    kept[:, :-2] *= np.nan_to_num(weights.sum(axis=1) / kept[:, :-2].sum(axis=1))[:, None]
    return rows, kept


def _zeros_apart(term: Term) -> list[Term]:
    if term.high is not None or len(term.y) > 1 or len(term) < _WORTH_SPLITTING:
        return [term]
    sides = (np.flatnonzero(term.y[0] == 0), np.flatnonzero(term.y[0]))
    return [term.take(rows) for rows in sides if len(rows)]


def _cut(term: Term, length: int) -> Iterator[Term]:
    pieces = round(len(term) / length)
    if pieces <= 1 or any(design.is_sparse for design in term.designs):
        return iter([term] if len(term) else [])
    return map(term.take, blocks(len(term), values=-(-len(term) // pieces)))


def _has_one_value(term: Term) -> bool:
    """Its rows all have the same probability, as those of a truncation at one limit do."""
    columns = (term.y, term.high, term.trials, *term.offsets.values())
    return not term.designs and all(c is None or (c == c[:, :1]).all() for c in columns)
