"""A column of cells as numbers, booleans or labels."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from estimand.api import columns
from estimand.api.packed import Packed
from estimand.api.tables.header import SAVE_AS_UTF8, UNREADABLE, fold
from estimand.api.tables.numbers import MISSING, BadCell, has_amounts, plain_numbers, read_numbers
from estimand.api.tables.table import Table, summary_row
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Array
from estimand.core.problem import Labels

_BOOLEANS = {"true": 1.0, "false": 0.0}
_FLAGS = _BOOLEANS | {"1": 1.0, "0": 0.0}
_FLAGS |= dict.fromkeys(("t", "yes", "y"), 1.0) | dict.fromkeys(("f", "no", "n"), 0.0)
_ZERO_DECIMALS = re.compile(r"(-?\d+)[.,]00?")


@dataclass(frozen=True, slots=True)
class Cells:
    table: Table
    place: int
    decimal: str | None
    limits: Limits

    def numbers(self) -> Packed:
        values = self._plain_numbers()
        return self._checked(self._read_numbers() if values is None else values)

    def numbers_or_labels(self) -> Packed | Labels:
        values = self._plain_numbers()
        if values is not None:
            return self._checked(values)
        if has_amounts(self.table.cells(self.place)):
            return self._checked(self._read_numbers())
        found = self.labels(())
        return _spelled(found, _BOOLEANS) if set(found.names) <= _BOOLEANS.keys() else found

    def flags(self) -> Packed:
        found = self._as_written()
        found = self._renamed(found, {text: _key(text) for text in set(found.names) - MISSING})
        for code, name in enumerate(found.names):
            if name not in _FLAGS:
                way_out = 'name the column as {"column": NAME, "equals": LABEL}'
                row = int(np.argmax(found.codes == code))
                raise BadCell(row, f"{name[:40]!r} is neither true nor false; {way_out}")
        return _spelled(found, _FLAGS)

    def equal_to(self, label: str) -> Packed:
        found = self.labels([label])
        if label not in found.names:
            refusal = unknown_name((), "label", label, found.names)
            raise InvalidRequest(("equals",), f"no row has it: {refusal}, or leave the field out")
        return _spelled(found, {name: float(name == label) for name in found.names})

    def labels(self, declared: Collection[str]) -> Labels:
        """`declared` are the labels that the request spells out; they decide the spelling."""
        found = self._as_written()
        distinct = set(found.names) - MISSING.difference(declared)
        if {text.lower() for text in distinct} <= _BOOLEANS.keys():
            plain = {text: text.lower() for text in distinct}
        else:
            plain = {text: text if text in declared else _tidy(text) for text in distinct}
        found = self._renamed(found, plain)
        self._refuse_near_twins(found, declared)
        spelling = {_key(label): label for label in declared}
        names = (n if n in declared else spelling.get(_key(n), n) for n in found.names)
        return Labels(found.codes, tuple(names))

    def _renamed(self, found: Labels, names: dict[str, str]) -> Labels:
        """Labels that get the same name become one; those that get none are missing."""
        merged = columns.labels([*map(names.get, found.names), None], self.limits)
        return Labels(merged.codes[found.codes], merged.names)

    def _as_written(self) -> Labels:
        return columns.labels(self.table.cells(self.place), self.limits)

    def _refuse_near_twins(self, found: Labels, declared: Collection[str]) -> None:
        first: dict[str, int] = {}
        for code, name in enumerate(found.names):
            twin = first.setdefault(_key(name), code)
            if UNREADABLE in name:
                raise BadCell(int(np.argmax(found.codes == code)), SAVE_AS_UTF8)
            if twin != code and not (name in declared and found.names[twin] in declared):
                line = self.table.lines[np.argmax(found.codes == twin)]
                raise BadCell(
                    int(np.argmax(found.codes == code)),
                    f"{name!r} differs only in case, spacing or a full stop from "
                    f"{found.names[twin]!r} on line {line}; spell them alike, "
                    "or list both under `levels` or `categories`",
                )

    def _plain_numbers(self) -> Array | None:
        return plain_numbers(self.table.columns[self.place], self.table, self.decimal)

    def _read_numbers(self) -> Array:
        return read_numbers(self.table.cells(self.place), self.table, self.decimal)

    def _checked(self, values: Array) -> Packed:
        if (too_large := np.abs(values) > columns.LARGEST).any():
            raise BadCell(int(too_large.argmax()), columns.OUT_OF_RANGE)
        others = values[:-1][~np.isnan(values[:-1])]
        could_be_total = self.table.ends_in_gap and np.count_nonzero(others) > 2
        if could_be_total and np.isclose(values[-1], others.sum(), rtol=1e-6, atol=0):
            raise summary_row(int(self.table.lines[-1]), "holds the sum of its column")
        return Packed(values)


def _spelled(found: Labels, values: dict[str, float]) -> Packed:
    """The number that each label spells; the code −1 picks the NaN at the end."""
    return Packed(np.array([*(values[name] for name in found.names), np.nan])[found.codes])


def _tidy(text: str) -> str:
    """One spelling of what reads the same: 2.0 is 2, and é is one character."""
    match = _ZERO_DECIMALS.fullmatch(text)
    return match[1] if match else unicodedata.normalize("NFC", text)


def _key(text: str) -> str:
    return fold(_tidy(text)).replace(",", ".").rstrip(".")
