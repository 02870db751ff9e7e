"""What filling a request needs of a table, whatever its format."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from estimand.api.tables.readings import ColumnKind, TableLayout
from estimand.core.errors import Path
from estimand.core.numerics.arrays import Array, Index
from estimand.core.problem import Labels

Wanted = Mapping[str, Path]
"""The names of columns, each with the field that asks for it."""


class BadCell(Exception):
    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class MarkInDoubt(BadCell):
    """A column's own cells do not show its decimal mark."""


class Misspelt(BadCell):
    """A label may be another, spelt differently."""


@dataclass(frozen=True, slots=True)
class NumberHints:
    """What is known of a column of numbers, beyond its cells."""

    whole: bool = False
    insisted: bool = False
    """The caller said `"as": "number"`, so percentages and durations are converted."""
    open_ended: bool = False
    """Infinity, spelt out, is a value."""
    other_marks: frozenset[str] | None = None
    """The decimal marks that the other columns in use have shown; None until they are read."""


@dataclass(frozen=True, slots=True)
class ReadNumbers:
    values: Array
    decimal: str | None = None
    unit: str | None = None


class SourceColumn(Protocol):
    @property
    def order(self) -> tuple[str, ...] | None:
        """The labels from least to greatest, where the table states that."""

    def kind(self) -> ColumnKind: ...

    def numbers(self, hints: NumberHints) -> ReadNumbers: ...

    def labels(self, declared: Collection[str]) -> Labels:
        """`declared` are the labels that the request spells out."""

    @property
    def is_typed(self) -> bool:
        """Whether a program wrote the labels, so that two spellings are two labels."""

    def blanking(self, spellings: Collection[str]) -> "SourceColumn":
        """The column with these values made null."""


@dataclass(frozen=True, slots=True)
class SourceTable:
    columns: Mapping[str, SourceColumn]
    layout: TableLayout
    lines: Index | None = None
    """The file's line for each row, where it has lines."""

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"


class ColumnSource(Protocol):
    def read(self, wanted: Wanted | None) -> SourceTable:
        """The columns of those names, or all of them."""
