"""The columns of a regression's terms in the caller's units, their moments, and their matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from estimand.core.design.matrix import Design
from estimand.core.numerics.arrays import Array, Index, Mask, Numeric

ROUNDING = 3e-14
"""A spread this small beside the size of some values is their rounding: about a hundred units."""

# Sparse products cost some thirty times as much for each value that they touch.
_SPARSE_FROM = 12
# A variance that is this small a share of the mean square has lost four digits to cancellation.
_CANCELLED = 1e-4


class TermColumns(NamedTuple):
    """The columns of one term. Row i has `values[i]` in column `places[i]`, and 0 in the rest."""

    width: int
    values: Array | None
    """None for all ones."""
    places: Index | None
    """None for a single column; −1 for a row at a reference level."""
    sign: float = 1.0
    """What a single column with no `values` holds in every row."""

    @property
    def is_numeric(self) -> bool:
        return self.places is None and self.values is not None

    def take(self, rows: slice) -> "TermColumns":
        values = None if self.values is None else self.values[rows]
        places = None if self.places is None else self.places[rows]
        return TermColumns(self.width, values, places, self.sign)


@dataclass(frozen=True, slots=True)
class Moments:
    """The weighted mean and standard deviation of each column."""

    mean: Array
    sd: Array

    @property
    def size(self) -> Array:
        """The root mean square."""
        return np.hypot(self.mean, self.sd)

    @property
    def varies(self) -> Mask:
        """Columns that are not constant, to within their rounding."""
        return self.sd > ROUNDING * self.size


def column_moments(terms: list[TermColumns], weights: Array) -> Moments:
    shares = weights / weights.sum() if len(weights) else weights
    are_equal = len(weights) > 0 and weights.min() == weights.max()
    found: list[tuple[Numeric, Numeric]] = []
    for term in terms:
        if term.places is not None:
            found.append(_by_level(term.places, term.width, term.values, shares))
        elif term.values is not None:
            found.append(_of_numbers(term.values, shares, are_equal))
        else:
            found.append((term.sign, 0.0))
    means, variances = zip(*found, strict=True)
    return Moments(np.hstack(means), np.sqrt(np.hstack(variances)))


def _of_numbers(values: Array, shares: Array, are_equal: bool) -> tuple[float, float]:
    """The mean and variance, from sums about 0 or, where those cancel, about the mean."""

    def about(centre: float) -> tuple[float, float]:
        moved = values - centre if centre else values
        squares = moved @ moved * shares[0] if are_equal else moved @ (moved * shares)
        mean = moved @ shares
        return float(centre + mean), float(max(squares - mean * mean, 0.0))

    mean, variance = about(0.0)
    return (mean, variance) if _CANCELLED * mean * mean < variance < np.inf else about(mean)


def _by_level(
    places: Index, width: int, values: Array | None, shares: Array
) -> tuple[Array, Array]:
    """The means and variances of columns that are each 0 outside the rows of their own level."""
    entries, places, bins = 1.0 if values is None else values, places + 1, width + 1
    mean = np.bincount(places, shares * entries, bins).astype(float)
    inside = np.bincount(places, shares * (entries - mean[places]) ** 2, bins)
    outside = np.maximum(1 - np.bincount(places, shares, bins), 0) * mean**2
    return mean[1:], (inside + outside)[1:]


def dense(terms: list[TermColumns], count: int) -> Array:
    """The terms as one matrix with a row for each column."""
    matrix = np.empty((sum(term.width for term in terms), count))
    start = 0
    for term in terms:
        if term.places is None:
            matrix[start] = term.sign if term.values is None else term.values
        else:
            matrix[start : start + term.width] = 0
            rows = np.flatnonzero(term.places >= 0)
            values = 1.0 if term.values is None else term.values[rows]
            matrix[start + term.places[rows], rows] = values
        start += term.width
    return matrix


def assemble(terms: list[TermColumns], count: int, centre: Array, scale: Array) -> Design:
    """Z = (X − centre) / scale. Only single numeric columns may have a centre."""
    width = len(scale)
    if width >= _SPARSE_FROM * len(terms) and width * count > 100_000:
        return _assemble_sparse(terms, count, centre, scale)
    columns, start = np.empty((width, count)), 0
    for term in terms:
        if term.places is None:
            values = term.sign if term.values is None else term.values
            np.subtract(values, centre[start], out=columns[start])
            columns[start] *= 1 / scale[start]
        else:
            places, rows, entries = _entries(term, start, count, centre, scale)
            columns[start : start + term.width] = 0
            columns[places, rows] = entries
        start += term.width
    return Design(columns)


def _assemble_sparse(terms: list[TermColumns], count: int, centre: Array, scale: Array) -> Design:
    starts = np.cumsum([0, *(term.width for term in terms)])
    placed = zip(terms, starts.tolist(), strict=False)
    found = [_entries(term, start, count, centre, scale) for term, start in placed]
    places, rows, entries = (np.concatenate(part) for part in zip(*found, strict=True))
    return Design(sparse.csc_array((entries, (places, rows)), shape=(len(scale), count)))


def _entries(
    term: TermColumns, start: int, count: int, centre: Array, scale: Array
) -> tuple[Index, Index, Array]:
    """The column, row and value of each entry of a term whose columns begin at `start`."""
    own = np.zeros(count, dtype=np.intp) if term.places is None else term.places
    rows = np.flatnonzero(own >= 0)
    places = start + own[rows]
    values = term.sign if term.values is None else term.values[rows]
    return places, rows, (values - centre[places]) / scale[places]


def numeric_columns(terms: Sequence[TermColumns]) -> Mask:
    """Which columns hold a predictor's own numbers, and not indicators or ones."""
    return np.repeat([term.is_numeric for term in terms], [term.width for term in terms])
