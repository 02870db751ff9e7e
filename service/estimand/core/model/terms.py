"""Rows split by what is known of them. Each kind has one formula, for every family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from estimand.core import work
from estimand.core.data.rows import Rows
from estimand.core.design.matrix import Design
from estimand.core.engines.target import of
from estimand.core.families.base.family import LOG_SD, Family
from estimand.core.numerics.arrays import Array, Index, Mask, as_indices
from estimand.core.numerics.differences import STEP, Derivatives, differentiate

Kind = Literal["exact", "above", "below", "between"]

# In a row's log probability. Rounding of this size is still far from making a mode of its own.
_MOST_ROUNDING = 0.01


@dataclass(frozen=True)
class Term:
    """Σ weight × log P(row). Truncation is a censored row with a negative weight."""

    kind: Kind
    y: Array
    weights: Array
    high: Array | None = None
    """The upper end, for rows between `y` and this."""
    trials: Array | None = None
    offsets: Mapping[int, Array] = field(default_factory=dict)
    """By argument, what each row adds to it: log `exposure`, log `std_errors`, fixed slopes."""
    designs: Sequence[Design] = ()
    """One for each equation."""
    places: Index | None = None
    """Which of one table's rows these are; None for all."""

    def __len__(self) -> int:
        return self.weights.shape[1]

    @cached_property
    def is_unweighted(self) -> bool:
        return len(self.weights) == 1 and bool((self.weights == 1).all())

    @property
    def offset(self) -> Array | None:
        """Of the first argument."""
        return self.offsets.get(0)

    @property
    def y_less_offset(self) -> Array:
        """What is left for a design to fit, where the first argument shifts y."""
        return self.y if self.offset is None else self.y - self.offset

    @property
    def design(self) -> Design | None:
        """Of the main equation."""
        return self.designs[0] if self.designs else None

    def map(self, change: Callable[[Array], Array], designs: Sequence[Design] = ()) -> "Term":
        high, trials = (None if a is None else change(a) for a in (self.high, self.trials))
        offsets = {argument: change(offset) for argument, offset in self.offsets.items()}
        y, weights, designs = change(self.y), change(self.weights), designs or self.designs
        return Term(self.kind, y, weights, high, trials, offsets, designs, self.places)

    def take(self, rows: Index | slice) -> "Term":
        return self.map(lambda array: array[:, rows], [each.take(rows) for each in self.designs])

    def astype(self, dtype: np.dtype[Any]) -> "Term":
        return self.map(lambda a: a.astype(dtype), [each.astype(dtype) for each in self.designs])

    def for_problems(self, problems: Index | slice) -> "Term":
        designs = [each.for_problems(problems) for each in self.designs]
        return self.map(lambda array: of(array, problems), designs)

    def completed(self, arguments: list[Array]) -> list[Array]:
        """The arguments with what each row adds to them."""
        for argument, offset in self.offsets.items():
            arguments[argument] = arguments[argument] + offset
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
        price = work.ROWS if self.kind == "exact" else work.CENSORED_ROWS
        price.charge(_count(arguments[0], len(self)) * len(arguments) * (1 + order))
        found = self._derivatives(family, arguments, order, varies, floors)
        if not self._has_windows:
            return found
        # A truncated row is the difference of two logarithms, which far out leave only rounding.
        # Its window then counts as having underflowed, and that rules the point out.
        is_lost = found.value < -_MOST_ROUNDING / np.finfo(found.value.dtype).eps
        return replace(found, value=np.where(is_lost, -np.inf, found.value))

    @cached_property
    def _has_windows(self) -> bool:
        return self.kind != "exact" and bool(self.weights.min(initial=0) < 0)

    def _derivatives(
        self,
        family: Family,
        arguments: list[Array],
        order: int,
        varies: Sequence[bool],
        floors: Sequence[float],
    ) -> Derivatives:
        if not order:
            return Derivatives(self._log_probability(family, *arguments))
        if self.kind == "exact":
            found = family.derivatives(self.y, arguments, order)
        elif self.high is not None:
            found = family.mass_derivatives(self.y, self.high, arguments, order)
        else:
            found = family.tail_derivatives(self.y, arguments, order, self.kind == "above")
        if found is not None:
            return found
        sizes = family.resolutions(*arguments)
        steps = [STEP * size if v else None for size, v in zip(sizes, varies, strict=False)]
        return differentiate(
            lambda *moved: self._log_probability(family, *moved), arguments, steps, order, floors
        )

    def _log_probability(self, family: Family, *arguments: Array) -> Array:
        if self.kind == "exact":
            return family.log_density(self.y, *arguments)
        if self.high is not None:
            return family.log_mass(self.y, self.high, *arguments)
        return (family.log_sf if self.kind == "above" else family.log_cdf)(self.y, *arguments)


def _count(argument: Array, rows: int) -> int:
    """How many values there are, once an argument is spread over the rows."""
    return argument.size * rows if argument.shape[-1:] in ((), (1,)) else argument.size


def split(
    rows: Rows, family: Family, designs: Sequence[Design], known: Mapping[int, Array]
) -> list[Term]:
    """`known` is what fixed coefficients add to each row, by argument."""
    to_y, offsets = family.transform.to_coordinate, dict(known)
    if rows.offset is not None:
        offsets[0] = rows.offset + offsets[0] if 0 in offsets else rows.offset
    if rows.std_errors is not None:
        offsets[LOG_SD] = np.log(rows.std_errors)
    whole = Term("exact", to_y(rows.x), rows.weights, None, rows.trials, offsets, designs)
    if rows.complete:
        return [whole]
    terms = [whole] if rows.censored is None else _select(whole, ~rows.censored)
    intervals = (
        (rows.low, rows.high, rows.censored, rows.weights),
        (rows.floor, rows.ceiling, True, -rows.weights),
    )
    tails: list[Term] = []
    for low, high, applies, weights in intervals:
        if low is None or high is None or applies is None:
            continue
        has_low, has_high = applies & np.isfinite(low), applies & np.isfinite(high)
        base = replace(whole, y=low, weights=weights)
        tails += _select(replace(base, kind="above"), has_low & ~has_high)
        tails += _select(replace(base, kind="below", y=high), has_high & ~has_low)
        tails += _select(replace(base, kind="between", high=high), has_low & has_high)
    # Ends are transformed only once they are chosen, since the logarithm of an infinity is slow.
    for own in tails:
        terms.append(replace(own, y=to_y(own.y), high=None if own.high is None else to_y(own.high)))
    return terms


def _select(term: Term, chosen: Mask) -> list[Term]:
    """The chosen rows as a term, if there are any. Stacked problems are padded to the longest."""
    if not chosen.any():
        return []
    if len(chosen) == 1:
        places = np.flatnonzero(chosen[0])
        return [replace(term.take(places), places=places)]
    counts = chosen.sum(axis=1)
    order = np.argsort(~chosen, axis=1, kind="stable")[:, : counts.max()]
    real = np.arange(order.shape[1]) < counts[:, None]
    order = np.where(real, order, order[:, :1])
    # A problem with no such row borrows its padding from one that has.
    lender = np.where(counts > 0, np.arange(len(counts)), counts.argmax())
    designs = [each.pick(order[lender], lender) for each in term.designs]
    packed = term.map(lambda array: array[lender[:, None], order[lender]], designs)
    return [replace(packed, weights=packed.weights * real)]


def merge_duplicates(term: Term) -> Term:
    """One row for each distinct row of a problem, with their weights added. Rows may be shared."""
    keys = [a for a in (term.y, term.high, term.trials, *term.offsets.values()) if a is not None]
    keys = [key for key in keys if (key != key[:, :1]).any()]
    count, size = term.weights.shape
    problems, tables = np.arange(count)[:, None], np.arange(len(term.y))[:, None]
    codes = _codes(keys) if keys else np.zeros(term.y.shape, dtype=np.intp)
    width = codes.max() + 1
    totals = np.bincount((codes + width * problems).ravel(), term.weights.ravel(), count * width)
    totals, example = totals.reshape(count, width), np.zeros((len(tables), width), dtype=np.intp)
    example[tables, codes] = np.arange(size)
    used = np.flatnonzero(totals.any(axis=0))
    merged = term.map(lambda array: array[tables, example[:, used]])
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
