"""Rows split by what is known of them. Each kind has one formula, for every family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.design.matrix import Design
from estimand.core.engines.target import of
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array, Index, Mask, as_indices
from estimand.core.numerics.differences import Derivatives, differentiate

Kind = Literal["exact", "above", "below", "between"]

_STEP = 0.004
_ARRAYS = ("y", "weights", "high", "trials", "offset", "log_sigma")


@dataclass(frozen=True, slots=True)
class Term:
    """Σ weight × log P(row). Truncation is a censored row with a negative weight."""

    kind: Kind
    y: Array
    weights: Array
    high: Array | None = None
    """The upper end, for rows between `y` and this."""
    trials: Array | None = None
    offset: Array | None = None
    log_sigma: Array | None = None
    design: Design | None = None
    places: Index | None = None
    """Which of one table's rows these are; None for all."""

    def __len__(self) -> int:
        return self.weights.shape[1]

    def map(self, change: Callable[[Array], Array], design: Design | None = None) -> "Term":
        optional = (self.high, self.trials, self.offset, self.log_sigma)
        high, trials, offset, log_sigma = [None if a is None else change(a) for a in optional]
        y, weights, design = change(self.y), change(self.weights), design or self.design
        return Term(self.kind, y, weights, high, trials, offset, log_sigma, design, self.places)

    def take(self, rows: Index | slice) -> "Term":
        return self.map(lambda array: array[:, rows], self.design and self.design.take(rows))

    def astype(self, dtype: np.dtype[Any]) -> "Term":
        return self.map(lambda a: a.astype(dtype), self.design and self.design.astype(dtype))

    def for_problems(self, problems: Index | slice) -> "Term":
        return self.map(lambda array: of(array, problems))

    def completed(self, arguments: list[Array]) -> list[Array]:
        """The arguments with what each row adds to them."""
        if self.offset is not None:
            arguments[0] = arguments[0] + self.offset
        if self.log_sigma is not None:
            arguments[1] = arguments[1] + self.log_sigma
        if self.trials is not None:
            arguments.append(self.trials)
        return arguments

    def evaluate(
        self,
        family: Family,
        arguments: list[Array],
        order: int,
        varies: Sequence[bool],
        floors: Sequence[float],
    ) -> Derivatives:
        """Each row's log probability. Differencing is only in the arguments that `varies` marks."""
        if not order:
            return Derivatives(self._log_probability(family, *arguments))
        found = None
        if self.kind == "exact":
            found = family.derivatives(self.y, arguments, order)
        elif self.kind != "between":
            found = family.tail_derivatives(self.y, arguments, order, self.kind == "above")
        if found is not None:
            return found
        sizes = family.resolutions(*arguments)
        steps = [_STEP * size if v else None for size, v in zip(sizes, varies, strict=False)]
        return differentiate(
            lambda *moved: self._log_probability(family, *moved), arguments, steps, order, floors
        )

    def _log_probability(self, family: Family, *arguments: Array) -> Array:
        if self.kind == "exact":
            return family.log_density(self.y, *arguments)
        if self.high is not None:
            return log_mass(family, self.y, self.high, arguments)
        return (family.log_sf if self.kind == "above" else family.log_cdf)(self.y, *arguments)


def log_mass(family: Family, low: Array, high: Array, arguments: Sequence[Array]) -> Array:
    """log P(low < Y ≤ high), from whichever tail keeps the digits."""
    below_low, below_high = family.log_cdf(low, *arguments), family.log_cdf(high, *arguments)
    upper = below_low > -0.1
    whole, rest = below_high, below_low
    if upper.any():
        whole = np.where(upper, family.log_sf(low, *arguments), whole)
        rest = np.where(upper, family.log_sf(high, *arguments), rest)
    return whole + np.log(-np.expm1(rest - whole))


def split(rows: Rows, family: Family, design: Design | None) -> list[Term]:
    to_y = family.transform.to_coordinate
    log_sigma = None if rows.std_errors is None else np.log(rows.std_errors)
    whole = Term(
        "exact", to_y(rows.x), rows.weights, None, rows.trials, rows.offset, log_sigma, design
    )
    if rows.complete:
        return [whole]
    terms = [whole] if rows.censored is None else _select(whole, ~rows.censored)
    intervals = (
        (rows.low, rows.high, rows.censored, rows.weights),
        (rows.floor, rows.ceiling, True, -rows.weights),
    )
    for low, high, applies, weights in intervals:
        if low is None or high is None or applies is None:
            continue
        has_low, has_high = applies & np.isfinite(low), applies & np.isfinite(high)
        base = replace(whole, y=to_y(low), weights=weights)
        terms += _select(replace(base, kind="above"), has_low & ~has_high)
        terms += _select(replace(base, kind="below", y=to_y(high)), has_high & ~has_low)
        terms += _select(replace(base, kind="between", high=to_y(high)), has_low & has_high)
    return terms


def _select(term: Term, chosen: Mask) -> list[Term]:
    """The chosen rows as a term, if there are any. Stacked problems are padded to the longest."""
    counts = chosen.sum(axis=1)
    if not counts.any():
        return []
    if len(chosen) == 1:
        places = np.flatnonzero(chosen[0])
        return [replace(term.take(places), places=places)]
    order = np.argsort(~chosen, axis=1, kind="stable")[:, : counts.max()]
    real = np.arange(order.shape[1]) < counts[:, None]
    order = np.where(real, order, order[:, :1])
    # A problem with no such row borrows its padding from one that has.
    lender = np.where(counts > 0, np.arange(len(counts)), counts.argmax())
    packed = term.map(lambda array: array[lender[:, None], order[lender]])
    return [replace(packed, weights=packed.weights * real)]


def merge_duplicates(term: Term) -> Term:
    """One row for each distinct row of a problem, with their weights added."""
    keys = [a for n in _ARRAYS if n != "weights" and (a := getattr(term, n)) is not None]
    keys = [key for key in keys if (key != key[:, :1]).any()]
    count, size = term.weights.shape
    problems = np.arange(count)[:, None]
    codes = _codes(keys) if keys else np.zeros((count, size), dtype=np.intp)
    width = codes.max() + 1
    totals = np.bincount((codes + width * problems).ravel(), term.weights.ravel(), count * width)
    totals, example = totals.reshape(count, width), np.zeros((count, width), dtype=np.intp)
    example[problems, codes] = np.arange(size)
    used = np.flatnonzero(totals.any(axis=0))
    merged = term.map(lambda array: array[problems, example[:, used]])
    return replace(merged, weights=totals[:, used].astype(float), places=None)


def _codes(keys: list[Array]) -> Index:
    """Small numbers that are equal, within each problem, where all `keys` are."""
    key = keys[0]
    if len(keys) == 1 and (small := as_indices(key, key.shape[1])) is not None:
        return small
    order = np.lexsort(keys) if len(keys) > 1 else key.argsort()
    ordered = np.take_along_axis(np.array(keys), order[None], axis=2)
    changes = (ordered[:, :, 1:] != ordered[:, :, :-1]).any(axis=0)
    codes = np.zeros_like(order)
    np.put_along_axis(codes, order[:, 1:], changes.cumsum(axis=1), axis=1)
    return codes
