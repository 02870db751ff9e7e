"""A table's columns, described with no model in view."""

import re
from dataclasses import asdict
from typing import Literal

import numpy as np

from estimand.api.tables import spelling
from estimand.api.tables.readings import (
    Ambiguity,
    ColumnDescription,
    ColumnReading,
    TableDescription,
)
from estimand.api.tables.source import (
    BadCell,
    ColumnSource,
    MarkInDoubt,
    Misspelt,
    NumberHints,
    ReadNumbers,
    SourceColumn,
    SourceTable,
)
from estimand.api.tables.summaries import reading_of_labels, reading_of_numbers
from estimand.api.tables.text_grid import explain_totals
from estimand.core.errors import InvalidRequest, TooLarge
from estimand.core.numerics.arrays import Array
from estimand.core.problem import Labels

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|index|row|no|nr)\.?$)|[a-z]I[Dd]$|^#$")
# Among more labels, such as names, two that differ by a letter are seldom a slip.
_MOST_LABELS_COMPARED = 12


def describe(source: ColumnSource) -> TableDescription:
    table = source.read(None)
    layout, ambiguities = table.layout, []
    if layout.total_lines:
        ambiguities.append(
            Ambiguity("totals", explain_totals(layout.total_lines), layout.total_lines[0])
        )
    columns = [_describe(name, column, table) for name, column in table.columns.items()]
    if layout.format == "csv" and layout.header_line is None and columns[0].decimal == ",":
        message = "the comma was read as a decimal mark; if it parts columns, send -F delimiter=,"
        ambiguities += [] if layout.delimiter else [Ambiguity("delimiter", message)]
    return TableDescription(**asdict(layout), columns=columns, ambiguities=ambiguities)


def _describe(name: str, column: SourceColumn, table: SourceTable) -> ColumnDescription:
    """No other column settles the decimal mark, since any of them may go unused."""
    doubt = None
    try:
        kind = column.kind()
        if kind == "number":
            hints = NumberHints(open_ended=True, other_marks=frozenset())
            return _describe_numbers(name, column.numbers(hints))
    except BadCell as bad:
        kind, doubt = "text", _ambiguity(bad, table)
    reading, is_id = ColumnReading(name=name, kind=kind, blanks=0), False
    try:
        found = column.labels(())
        reading = reading_of_labels(name, found, kind)
        is_id = doubt is None and 2 < len(found.names) == len(found)
        if not column.is_typed:
            _refuse_misspellings(found)
    except BadCell as bad:
        doubt = doubt or _ambiguity(bad, table)
    except (InvalidRequest, TooLarge) as refusal:
        doubt = doubt or Ambiguity("kind", f"it cannot be used as labels: {refusal}")
    return ColumnDescription(**asdict(reading), looks_like_id=is_id, ambiguity=doubt)


def _describe_numbers(name: str, read: ReadNumbers) -> ColumnDescription:
    reading, values = reading_of_numbers(name, read), read.values
    nonzero = values[np.isfinite(values) & (values != 0)]
    return ColumnDescription(
        **asdict(reading),
        looks_like_id=bool(reading.whole) and _numbers_rows(name, values),
        zeros=int(np.count_nonzero(values == 0)),
        nonzero_median=float(np.median(nonzero)) if len(nonzero) else None,
    )


def _numbers_rows(name: str, values: Array) -> bool:
    """Whether whole numbers count the rows, or are all distinct under a name such as `user_id`."""
    if len(values) > 2 and np.array_equal(values[1:], values[:-1] + 1):
        return True
    return bool(_ID_NAME.search(name)) and len(np.unique(values)) == len(values)


def _refuse_misspellings(found: Labels) -> None:
    spelling.refuse_twins(found, ())
    if len(found.names) <= _MOST_LABELS_COMPARED:
        counts = spelling.label_counts(found)
        common = [name for name, count in zip(found.names, counts, strict=True) if count > 1]
        spelling.refuse_slips(found, common, common)


def _ambiguity(bad: BadCell, table: SourceTable) -> Ambiguity:
    codes: dict[type, Literal["decimal", "spelling"]] = {
        MarkInDoubt: "decimal",
        Misspelt: "spelling",
    }
    line = None if table.lines is None else int(table.lines[bad.row])
    return Ambiguity(codes.get(type(bad), "kind"), str(bad), line)
