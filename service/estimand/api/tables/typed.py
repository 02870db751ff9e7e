"""Columns that already have a type: NumPy's numbers and booleans, or labels."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from estimand.api import columns
from estimand.api.tables import spelling
from estimand.api.tables.readings import ColumnKind
from estimand.api.tables.source import BadCell, NumberHints, ReadNumbers
from estimand.core.limits import Limits
from estimand.core.problem import Labels


@dataclass(frozen=True, slots=True)
class StoredNumbers:
    values: NDArray[np.generic]
    """Of any numeric type, so that long integers stay distinct as labels. NaN is null."""
    limits: Limits
    nulls: NDArray[np.bool_] | None = None

    order = None
    is_typed = True

    def kind(self) -> ColumnKind:
        return "boolean" if self.values.dtype == bool else "number"

    def numbers(self, hints: NumberHints) -> ReadNumbers:
        values = self.values.astype(float, copy=False)
        return ReadNumbers(values if self.nulls is None else np.where(self.nulls, np.nan, values))

    def labels(self, declared: Collection[str]) -> Labels:
        present = self.values == self.values
        present = present if self.nulls is None else present & ~self.nulls
        distinct, first, inverse = np.unique(
            self.values[present], return_index=True, return_inverse=True
        )
        by_appearance = np.argsort(first)
        codes = np.full(len(self.values), -1, np.intp)
        codes[present] = np.argsort(by_appearance)[inverse]
        names = (columns.label(item, self.limits) for item in distinct[by_appearance].tolist())
        return Labels(codes, tuple(names))

    def blanking(self, spellings: Collection[str]) -> "StoredNumbers":
        nulls = np.zeros(len(self.values), bool) if self.nulls is None else self.nulls
        for text in spellings:
            with suppress(ValueError):
                nulls = nulls | (self.values == float(text))
        return replace(self, nulls=nulls)


@dataclass(frozen=True, slots=True)
class StoredLabels:
    found: Labels
    order: tuple[str, ...] | None = None

    is_typed = True

    def kind(self) -> ColumnKind:
        return "text"

    def numbers(self, hints: NumberHints) -> ReadNumbers:
        values = []
        for code, name in enumerate(self.found.names):
            try:
                values.append(float(name))
            except ValueError:
                row = spelling.first_row(self.found, code)
                raise BadCell(row, f"{name[:40]!r} is not a number; store numbers") from None
        return ReadNumbers(spelling.by_label(self.found, values))

    def labels(self, declared: Collection[str]) -> Labels:
        return self.found

    def blanking(self, spellings: Collection[str]) -> "StoredLabels":
        kept = {name: name for name in set(self.found.names).difference(spellings)}
        return replace(self, found=spelling.renamed(self.found, kept))
