"""How a table was read, as replies report it."""

from dataclasses import dataclass
from typing import Literal

ColumnKind = Literal["number", "boolean", "text"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ColumnReading:
    """How one column was read."""

    name: str
    """As the request, or else the header, spells it."""
    kind: ColumnKind
    """What its cells were taken for."""
    blanks: int
    """Cells that hold no value, whether or not they were counted as 0."""
    decimal: str | None = None
    """The decimal mark, where the cells are text and hold a point or a comma."""
    unit: str | None = None
    """The currency or unit that was written beside the numbers."""
    minimum: float | None = None
    """The least number."""
    maximum: float | None = None
    """The greatest number; null where that is infinite."""
    whole: bool | None = None
    """Whether every number is whole."""
    n_labels: int | None = None
    """How many distinct labels it has."""
    labels: dict[str, int] | None = None
    """The rows that have each label, for the 50 commonest."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TableLayout:
    format: Literal["csv", "xlsx", "parquet", "arrow"]
    """What the content showed the file to be; `csv` is any text."""
    rows: int
    """Rows of data."""
    encoding: str | None = None
    """The encoding of a text file."""
    delimiter: str | None = None
    """Absent where the file has one column."""
    sheet: str | None = None
    """The sheet of a workbook."""
    header_line: int | None = None
    """Absent where no line names the columns."""
    total_lines: list[int] | None = None
    """Lines that sum up other rows, and were left out."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TableReading(TableLayout):
    """How an uploaded table was read."""

    columns: list[ColumnReading]
    """Those that the request names."""


@dataclass(frozen=True, slots=True)
class Ambiguity:
    """Something that the table leaves in doubt."""

    code: Literal["decimal", "kind", "spelling", "totals", "delimiter"]
    """What is in doubt."""
    message: str
    """The cause, and the way out."""
    line: int | None = None
    """The first line that shows it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ColumnDescription(ColumnReading):
    """What one column holds. Where it is ambiguous, it is described as text."""

    looks_like_id: bool
    """Whether it seems to name or number the rows, and so to measure nothing."""
    zeros: int | None = None
    """How many of its numbers are 0."""
    nonzero_median: float | None = None
    """The median of its other numbers."""
    ambiguity: Ambiguity | None = None
    """What must be settled before the column is used."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TableDescription(TableLayout):
    """The columns of a table."""

    columns: list[ColumnDescription]
    """Each that has a name, from left to right."""
    ambiguities: list[Ambiguity]
    """Those that bear on the whole table."""
