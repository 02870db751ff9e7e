"""A column of text, such as a CSV file holds, as numbers, booleans or labels."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimand.api import columns
from estimand.api.tables import spelling
from estimand.api.tables.amounts import are_quantities
from estimand.api.tables.numbers import (
    MISSING,
    MISSING_NUMBER,
    SEPARATOR,
    DecimalMarks,
    plain_numbers,
    read_numbers,
)
from estimand.api.tables.readings import ColumnKind
from estimand.api.tables.source import BadCell, NumberHints, ReadNumbers
from estimand.core.limits import Limits
from estimand.core.problem import Labels

_CODE = re.compile(r"[A-Z][A-Z&/-]{1,4}|(?:[A-Z][a-z]{0,2}){2}")  # EMEA, or LatAm
# R writes a bare NA for null among any labels, so only their meaning can show that it is a place.
_WORLD_REGION = re.compile(
    r"(?<![a-z])(europ[ae]|asi(a|en?)|afri[ck]a|oceania|middle east|(latin|south) america"
    r"|eu|emea|apac|apj|latam|mena|anz)(?![a-z])",
    re.IGNORECASE,
)
_NORTH_AMERICA = re.compile(r"(n(orth(ern)?|ord|\.)?[ _-]?|the )?am[eé]ri[ck]as?", re.IGNORECASE)
_SPREADSHEET_ERRORS = frozenset({"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"})
# Enough distinct cells to tell numbers from words; any that then do not fit are refused.
_CELLS_JUDGED = 2_000


@dataclass(frozen=True)
class TextColumn:
    joined: str
    n_rows: int
    marks: DecimalMarks
    limits: Limits
    quoted_na: bool | None = None
    """Whether NA stands in quotes, in a file that quotes its text and nothing else."""

    order = None
    is_typed = False

    def cells(self) -> list[str]:
        return list(map(str.strip, self.joined.split(SEPARATOR))) if self.n_rows else []

    def kind(self) -> ColumnKind:
        if self._plain is not None:
            return "number"
        cells = self.cells()
        distinct = [cell for cell in dict.fromkeys(cells) if cell not in MISSING_NUMBER]
        if distinct and all(text.lower() in spelling.BOOLEANS for text in distinct):
            return "boolean"
        n_filled = len(cells) - sum(map(MISSING_NUMBER.__contains__, cells))
        return "number" if are_quantities(distinct[:_CELLS_JUDGED], n_filled) else "text"

    def numbers(self, hints: NumberHints) -> ReadNumbers:
        if self._plain is not None:
            return self._plain
        cells = self.cells()
        value_of = dict.fromkeys(MISSING_NUMBER, np.nan)
        if hints.open_ended:
            value_of |= dict.fromkeys(filter(columns.is_open_end, set(cells)), np.inf)
        texts = [cell for cell in dict.fromkeys(cells) if cell not in value_of]
        try:
            read = read_numbers(texts, self.marks, hints)
        except BadCell as bad:
            bad.row = cells.index(texts[bad.row])
            raise
        value_of.update(zip(texts, read.values.tolist(), strict=True))
        return replace(read, values=np.fromiter(map(value_of.get, cells), float, len(cells)))

    def labels(self, declared: Collection[str]) -> Labels:
        found = columns.labels(self.cells(), self.limits)
        for error in _SPREADSHEET_ERRORS.intersection(found.names).difference(declared):
            row = spelling.first_row(found, found.names.index(error))
            raise BadCell(row, f"{error!r} is a formula's error; correct it, or empty the cell")
        kept = set(found.names) - MISSING.difference(declared)
        if "NA" in found.names and self._is_na_a_label(kept):
            kept.add("NA")
        if all(text.lower() in spelling.BOOLEANS for text in kept):
            return spelling.renamed(found, {text: text.lower() for text in kept})
        return spelling.renamed(found, {t: t if t in declared else spelling.tidy(t) for t in kept})

    def blanking(self, spellings: Collection[str]) -> "TextColumn":
        if not any(text in self.joined for text in spellings):
            return self
        blank = set(spellings)
        return replace(self, joined=SEPARATOR.join("" if c in blank else c for c in self.cells()))

    def _is_na_a_label(self, others: set[str]) -> bool:
        """As in quotes, beside codes such as EU, or beside regions that lack North America."""
        if any(text.lower() in spelling.FLAGS and len(text) > 2 for text in others):
            return False
        if self.quoted_na is not None:
            return self.quoted_na and not all(text[-1:].isdigit() for text in others)
        if any(map(_WORLD_REGION.search, others)):
            return not any(map(_NORTH_AMERICA.fullmatch, others))
        return bool(others) and all(map(_CODE.fullmatch, others))

    @cached_property
    def _plain(self) -> ReadNumbers | None:
        return plain_numbers(self.joined, self.marks.stated)
