"""Rows that sum up other rows, known by their arithmetic and by being unlike the rest.

Evidence is in powers of ten, as in `sums.py`. No word is looked for, so the table's language does
not matter.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import dropwhile
from math import inf, log10

import numpy as np

from estimand.api.columns import LARGEST, is_open_end
from estimand.api.tables.cells import TextColumn
from estimand.api.tables.numbers import MISSING_NUMBER, SEPARATOR
from estimand.api.tables.source import BadCell, NumberHints
from estimand.api.tables.sums import (
    SAMPLE_ROWS,
    evidence_of_average,
    evidence_of_sum,
    sums_of_all_before,
)
from estimand.core.numerics.arrays import Array, Index

# One chance in 200: 3, 4, 5 and 12 beside names end in a total, and 1, 2, 3 and 6 do not.
_ENOUGH = 2.3
# A label that breaks its column's pattern makes even a small sum enough.
_UNLIKE = 2.0
# A row with no label, or with an id like the others', needs a sum that is 16 times rarer.
_UNREMARKABLE = -1.2
# Totals come last more often than first, and a subtotal could stand on any of many lines.
_ON_TOP = -0.5
_ANYWHERE = -1.0
# Room for a total, a mean, a count and a few more.
_FOOTER_ROWS = 6
# Levels of subtotals, each of which costs a pass over the rows.
_DEEPEST_NESTING = 4
_DIGITS, _LETTERS = re.compile(r"\d+"), re.compile(r"[^\W\d_]{2,}")


def find_totals(columns: Sequence[TextColumn]) -> list[int]:
    """The rows that hold totals, subtotals or averages."""
    if not columns or columns[0].n_rows < 3:
        return []
    judge, rows = _Judge(columns), np.arange(columns[0].n_rows)
    found: list[int] = []
    for _ in range(_DEEPEST_NESTING):
        totals = (
            judge.subtotals(rows, 0)
            or judge.footer(rows)
            or judge.subtotals(rows[::-1], _ON_TOP)
            or judge.grand_total(rows[::-1], _ON_TOP)
        )
        if not totals:
            break
        found += totals
        rows = rows[~np.isin(rows, totals)]
    return sorted(found)


class _Judge:
    """Its methods take rows in the order in which totals follow what they sum up."""

    def __init__(self, columns: Sequence[TextColumn]) -> None:
        self.numbers: list[Array] = []
        self.labels: list[_LabelPattern] = []
        for column in columns:
            if (values := _numbers(column)) is None:
                self.labels.append(_LabelPattern(column))
            else:
                self.numbers.append(values)

    def footer(self, rows: Index) -> list[int]:
        """The last rows, from the first of them that sums up or describes all the rows above."""
        for start in range(max(2, len(rows) - _FOOTER_ROWS), len(rows)):
            above, footer = rows[:start], rows[start:].tolist()
            rest = list(dropwhile(partial(self._is_count_or_extreme, run=above), footer))
            # Data may well repeat an extreme, so only a sum that leaves it out shows it is none.
            if len(rest) < len(footer) and not (rest and self._evidence(rest[0], above) >= _ENOUGH):
                rest = footer
            if self._sums_up(rest[0], above) and all(
                self._sums_up(row, above) or self._is_note(row, above) for row in rest[1:]
            ):
                return footer
        return []

    def grand_total(self, rows: Index, prior: float) -> list[int]:
        is_total = len(rows) > 2 and prior + self._evidence(rows[-1], rows[:-1]) >= _ENOUGH
        return [int(rows[-1])] if is_total else []

    def subtotals(self, rows: Index, prior: float) -> list[int]:
        """A chain of rows, each the sum of those since the last."""
        for values in self.numbers:
            chain, evidence, start = [], prior, 0
            for_rows = np.nan_to_num(values[rows])
            while link := self._next_subtotal(rows[start:], for_rows[start:]):
                chain.append(int(rows[start + link[0]]))
                evidence += link[1] + _ANYWHERE
                start += link[0] + 1
            # A lone sum in the midst of a table needs more than one that closes it.
            if chain and evidence + (_ANYWHERE if len(chain) == 1 else 0) >= _ENOUGH:
                return chain
        return []

    def _next_subtotal(self, rows: Index, values: Array) -> tuple[int, float] | None:
        for place in sums_of_all_before(values):
            evidence = self._evidence(rows[place], rows[:place])
            if evidence + _ANYWHERE > 0:
                return place, evidence
        return None

    def _sums_up(self, row: int, run: Index) -> bool:
        return self._evidence(row, run, averages=True) >= _ENOUGH

    def _is_note(self, row: int, run: Index) -> bool:
        """Whether a row under a total is no observation either, as a maximum or a source is."""
        is_empty = all(np.isnan(values[row]) for values in self.numbers)
        return is_empty or self._unlikeness(row, run) > 0 or self._is_count_or_extreme(row, run)

    def _is_count_or_extreme(self, row: int, run: Index) -> bool:
        """Zeros are left aside, since a sum is the same with them or without."""
        pairs = [(v[row], _present(v, run)) for v in self.numbers if abs(v[row]) > 0]
        return bool(pairs) and all(
            len(terms) and value in (len(terms), terms.min(), terms.max()) for value, terms in pairs
        )

    def _evidence(self, row: int, run: Index, averages: bool = False) -> float:
        filled = [values for values in self.numbers if not np.isnan(values[row])]
        # 0, 1, 2, 3 is a count, and no sum; but 43, 86, 129 is as likely the one as the other.
        measures = [v for v in filled if len(run) < 3 or not _is_serial(v, row, run)]
        pairs = [(values[row], _present(values, run)) for values in measures]
        matches = [each for pair in pairs if (each := evidence_of_sum(*pair)) is not None]
        if averages and not matches:
            matches = [each for pair in pairs if (each := evidence_of_average(*pair)) is not None]
            # A row of averages has one in most columns; a row of sums may hold rates too.
            matches = matches if 2 * len(matches) > len(pairs) else []
        if not matches:
            return -inf
        # Among many columns, some will match by chance.
        evidence = sum(matches) - len(matches) * log10(1 + len(filled) - len(matches))
        unlikeness = self._unlikeness(row, run)
        if len(measures) < len(filled):
            unlikeness = unlikeness + _UNREMARKABLE if self.labels and unlikeness >= 0 else -inf
        if len(run) == 1 and not any(label.extends(row, run[0]) for label in self.labels):
            return -inf
        return evidence + unlikeness

    def _unlikeness(self, row: int, run: Index) -> float:
        sample = run[-SAMPLE_ROWS:]
        # Such as the id of a row that has none.
        if any(np.isnan(v[row]) and _is_serial(v, run[-1], run[:-1]) for v in self.numbers):
            return _UNLIKE
        each = [label.unlikeness(row, sample) for label in self.labels]
        if _UNLIKE in each:
            return _UNLIKE / 2 if -inf in each else _UNLIKE
        # Each label is free text (0), is shaped like the others, or is one of them (−∞).
        return max(min(each, default=_UNREMARKABLE), min(max(each, default=0), _UNREMARKABLE))


class _LabelPattern:
    def __init__(self, column: TextColumn) -> None:
        self._column = column

    @cached_property
    def _cells(self) -> list[str]:
        return self._column.cells()

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self._cells)

    def extends(self, row: int, other: int) -> bool:
        """As "North Total" does "North"."""
        label, base = self._cells[row], self._cells[other]
        is_longer = bool(base) and label != base and self._counts[label] == 1
        return is_longer and f" {base} " in f" {label} "

    def unlikeness(self, row: int, run: Index) -> float:
        label, others = self._cells[row], Counter(self._cells[other] for other in run.tolist())
        # The open bucket of a cumulative histogram holds the whole count, and is data.
        if label in others or is_open_end(label):
            return -inf
        if not label or self.extends(row, run[-1]) or self.extends(row, run[0]):
            return _UNLIKE
        shapes = set(map(_shape, others))
        if len(shapes) == 1 and _shape(label) not in shapes and shapes != {"word"}:
            return _UNLIKE
        if _shape(label) in shapes - {"word"}:
            return _UNREMARKABLE
        others_recur = len(others) > 1 and min(others.values()) > 1
        return _UNLIKE if others_recur and self._counts[label] == 1 else 0.0


def _numbers(column: TextColumn) -> Array | None:
    """Read with whichever decimal mark will do: a wrong one scales a total with its terms."""
    with suppress(BadCell):
        first = column.joined[:200].split(SEPARATOR)[:-1]
        if any(cell.strip() not in MISSING_NUMBER and not _DIGITS.search(cell) for cell in first):
            return None
        hints = NumberHints(whole=True, insisted=True, other_marks=frozenset())
        values = column.numbers(hints).values
        return None if (np.abs(values) > LARGEST).any() else values
    return None


def _shape(label: str) -> str:
    """Equal for P7 and P12, for two dates, for two letters, and for any two phrases."""
    if not _DIGITS.search(label):
        return "letter" if len(label) == 1 else "word"
    return _LETTERS.sub("w", _DIGITS.sub("9", label))


def _present(values: Array, run: Index) -> Array:
    """The run's values, less blanks. A run without gaps is taken as a slice, which is free."""
    low, high = sorted((run[0], run[-1]))
    taken = values[low : high + 1] if high - low + 1 == len(run) else values[run]
    return taken[~np.isnan(taken)] if np.isnan(taken.sum()) else taken


def _is_serial(values: Array, row: int, run: Index) -> bool:
    """Whether the row carries on a count, such as 1, 2, 3 or 2010, 2015, 2020."""
    steps = np.diff(values[[*run[-_FOOTER_ROWS:], row]])
    return len(steps) > 1 and bool(steps[0] != 0 and (steps == steps[0]).all())
