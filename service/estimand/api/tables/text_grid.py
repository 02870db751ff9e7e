"""Rows of text under a header, from a text file or a workbook, as a source of columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress
from operator import itemgetter
from typing import Protocol

import numpy as np

from estimand.api.problems import Malformed
from estimand.api.tables.cells import TextColumn
from estimand.api.tables.header import Header, find_column, places_by_name
from estimand.api.tables.numbers import SEPARATOR, DecimalMarks
from estimand.api.tables.options import TableOptions
from estimand.api.tables.readings import TableLayout
from estimand.api.tables.source import SourceTable, Wanted
from estimand.api.tables.totals import find_totals
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Index

TextRow = list[str]
RowBlock = tuple[list[TextRow], Index]
"""A run of rows, and the line on which each starts."""

# Up to this many cells, every column helps to find totals. Past it, reading them all would take
# longer than most fits, so only the first, which labels the rows, joins those in use.
_CELLS_ALL_KEPT = 50_000


class TextGrid(Protocol):
    def header(self, wanted: Wanted | None) -> Header: ...

    def blocks(self, header: Header) -> Iterator[RowBlock]: ...

    def marks(self, header: Header, place: int) -> DecimalMarks: ...

    def quoted_na(self, header: Header, joined: str) -> bool | None: ...

    def layout(self, header: Header) -> TableLayout: ...


@dataclass(frozen=True, slots=True)
class GridSource:
    grid: TextGrid
    options: TableOptions
    limits: Limits

    def read(self, wanted: Wanted | None) -> SourceTable:
        grid, header = self.grid, self.grid.header(wanted)
        line = None if header.is_made_up else header.line
        if wanted is None:
            self.limits.check("max_parameters", len(header.names), "columns in the table")
            places = places_by_name(header.cells)
        else:
            note = _how_read(line, header, grid.layout(header).encoding)
            places = {n: find_column(header.cells, n, path, note) for n, path in wanted.items()}
        texts, lines = self._gather(header, set(places.values()))
        columns = {
            place: TextColumn(text, len(lines), grid.marks(header, place), self.limits)
            for place, text in texts.items()
        }
        totals = [] if self.options.totals == "keep" else find_totals(list(columns.values()))
        total_lines = lines[totals].tolist()
        if totals and self.options.totals is None:
            raise Malformed(explain_totals(total_lines))
        used = {}
        for name, place in places.items():
            column = _without_rows(columns[place], totals) if totals else columns[place]
            is_quoted = grid.quoted_na(header, column.joined)
            used[name] = column if is_quoted is None else replace(column, quoted_na=is_quoted)
        layout = replace(
            grid.layout(header),
            rows=len(lines) - len(totals),
            header_line=line,
            total_lines=total_lines or None,
        )
        return SourceTable(used, layout, np.delete(lines, totals))

    def _gather(self, header: Header, used: set[int]) -> tuple[dict[int, str], Index]:
        """The joined cells of each column that is kept, and the line of each row."""
        width, n_rows = len(header.cells), 0
        pieces: dict[int, list[str]] = {place: [] for place in range(width)}
        lines = [np.empty(0, np.intp)]
        for block, numbers in self.grid.blocks(header):
            rows, numbers = _data_rows(block, numbers, header)
            if not rows:
                continue
            n_rows += len(rows)
            self.limits.check("max_design_cells", n_rows * len(used), "rows × columns in use")
            if n_rows * width > _CELLS_ALL_KEPT:
                pieces = {place: pieces[place] for place in sorted({0, *used})}
            for place, texts in pieces.items():
                texts.append(SEPARATOR.join(map(itemgetter(place), rows)))
            lines.append(numbers)
        joined = {place: SEPARATOR.join(pieces.pop(place)) for place in list(pieces)}
        return joined, np.concatenate(lines)


def explain_totals(lines: list[int]) -> str:
    others = f" (and {len(lines) - 1} more, down to line {lines[-1]})" if len(lines) > 1 else ""
    return (
        f"line {lines[0]} holds the sum or average of other rows{others}; delete such rows, "
        "or send -F totals=skip to leave them out, or -F totals=keep if they are observations"
    )


def _how_read(line: int | None, header: Header, encoding: str | None) -> str:
    """What may explain a name that is not found."""
    note = "" if line is None else f" (taking line {line} as the header)"
    if encoding and not encoding.startswith("utf") and not "".join(header.cells).isascii():
        note += f"; if the file is not in {encoding}, name its encoding"
        note += ", as -F encoding=windows-1250 does"
    return note


def _without_rows(column: TextColumn, rows: list[int]) -> TextColumn:
    keep = np.ones(column.n_rows, bool)
    keep[rows] = False
    joined = SEPARATOR.join(compress(column.cells(), keep))
    return replace(column, joined=joined, n_rows=column.n_rows - len(rows))


def _data_rows(block: list[TextRow], lines: Index, header: Header) -> RowBlock:
    """Without empty rows, comments and repeats of the header, and as wide as the header."""
    width, first_name = len(header.cells), header.cells[0].strip()
    firsts = SEPARATOR.join(["", *map(itemgetter(0), filter(None, block)), ""])
    doubtful = (SEPARATOR * 2, "#", "```", "\t", "\xa0", first_name or SEPARATOR * 2)
    if set(map(len, block)) == {width} and not any(mark in firsts for mark in doubtful):
        return block, lines
    keep = [_is_data(row, header) for row in block]
    rows, lines = list(compress(block, keep)), lines[np.array(keep)]
    for row, line in zip(rows, lines, strict=True):
        if "".join(row[width:]).strip():
            raise Malformed(
                f"line {line} has {len(row)} cells and the header on line {header.line} has "
                f"{width}; put quotes around any cell that holds {header.view!r}"
            )
        row += [""] * (width - len(row))
    return rows, lines


def _is_data(row: TextRow, header: Header) -> bool:
    if not "".join(row).strip() or row[0].startswith("```"):
        return False
    if row[0].startswith("# ") and len(row) < len(header.cells):
        return False
    if row[0].strip("\ufeff ") != header.cells[0].strip():
        return True
    names = [name for cell in row if (name := cell.strip("\ufeff "))]
    return names != header.names
