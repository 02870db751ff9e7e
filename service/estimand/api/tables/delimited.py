"""Text files whose cells are parted by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import compress, islice, pairwise
from typing import Any

import numpy as np

from estimand.api.problems import Malformed
from estimand.api.tables.header import (
    HEAD_ROWS,
    Header,
    count_found,
    header_by_shape,
    header_naming,
    looks_numeric,
    usual_width,
)
from estimand.api.tables.numbers import SEPARATOR, DecimalMarks
from estimand.api.tables.options import TableOptions
from estimand.api.tables.readings import TableLayout
from estimand.api.tables.source import Wanted
from estimand.api.tables.text_grid import RowBlock, TextRow
from estimand.core.numerics.arrays import BLOCK_VALUES

NO_DELIMITER = "\x1f"
"""Stands as the delimiter of a table with one column, whose cells may hold any of the others."""

_NAMED_DELIMITERS = {"tab": "\t", "space": " ", "none": NO_DELIMITER}
# Those that cells themselves hold least often come first.
_DELIMITERS = "\t;|,"
# Spreadsheets of every language copy with tabs, so a tab says nothing of the decimal mark.
_USUAL_MARK = {",": ".", ";": ",", "|": ".", " ": ".", NO_DELIMITER: "."}
# Each delimiter is tried on this much, so that the choice costs the same in any file.
_HEAD_BYTES = 2**20
_LINE_BREAK = re.compile(r"\r\n|\r|\n")


class DelimitedText:
    def __init__(self, text: str, encoding: str, options: TableOptions) -> None:
        # The size of the body bounds a cell; the module's own limit is 128 KiB.
        csv.field_size_limit(2**31 - 1)
        self._content, self._encoding, self._decimal = text.encode(), encoding, options.decimal
        self._stated = options.delimiter and _NAMED_DELIMITERS.get(
            options.delimiter, options.delimiter
        )
        self._rows = {each: self._first_rows(each) for each in self._stated or _DELIMITERS + " "}

    def header(self, wanted: Wanted | None) -> Header:
        header = self._header_by_shape() if wanted is None else self._header_naming(wanted)
        for delimiter in self._rows if len(header.cells) == 1 else header.view:
            if self._has_row_names(header, delimiter):
                return Header(delimiter, header.line, ["", *header.cells])
        return replace(header, view=NO_DELIMITER) if len(header.cells) == 1 else header

    def blocks(self, header: Header) -> Iterator[RowBlock]:
        reader = self._reader(self._content, header.view, header.line)
        size, done, spans_lines = max(1, BLOCK_VALUES // 8 // len(header.cells)), 0, False
        try:
            while block := list(islice(reader, size)):
                heights = np.ones(len(block), np.intp)
                if reader.line_num - done > len(block):
                    heights += [len(_LINE_BREAK.findall(SEPARATOR.join(row))) for row in block]
                    spans_lines = True
                lines = header.line + done + 1 + heights.cumsum() - heights
                if header.view == " ":
                    _refuse_short_rows(block, lines.tolist(), header)
                yield block, lines
                done = reader.line_num
            if spans_lines:  # a stray quote would have swallowed rows without a word
                reader, done = self._reader(self._content, header.view, header.line, True), 0
                for _ in reader:
                    done = reader.line_num
        except csv.Error:
            line = header.line + done + 1
            raise Malformed(
                f"a quote on or after line {line} is not closed; close or remove it"
            ) from None

    def marks(self, header: Header, place: int) -> DecimalMarks:
        return DecimalMarks(self._decimal, _USUAL_MARK.get(self._stated or header.view))

    def quoted_na(self, header: Header, joined: str) -> bool | None:
        if "NA" not in joined or b'"' not in self._content:
            return None
        cells = joined.split(SEPARATOR)
        if self._content.count(b'"NA"') < cells.count("NA"):
            other = next((cell for cell in cells if cell not in ("", "NA")), "")
            return False if b'"%b"' % other.encode() in self._content else None
        first = next(
            (row for row in self._rows.get(header.view, ()) if row.line > header.line), None
        )
        quotes_all = first and all(b'"%b"' % c.encode() in self._content for c in first.cells)
        return None if quotes_all else True

    def layout(self, header: Header) -> TableLayout:
        delimiter = None if header.view == NO_DELIMITER else header.view
        return TableLayout(format="csv", rows=0, encoding=self._encoding, delimiter=delimiter)

    def _header_naming(self, wanted: Wanted) -> Header:
        rows = [row for view, rows in self._rows.items() if view != " " for row in rows]
        rows += [row for row in self._rows.get(" ", [])[:1] if self._has_row_names(row, " ")]
        rows.sort(key=lambda row: (row.line, -len(row.names)))
        named = header_naming(rows or self._rows.get(" ", []), wanted)
        if count_found(named, wanted) == len(wanted):
            return named
        # Spaces part the words of any title, so they count only where the rows bear them out.
        shaped = self._header_by_shape()
        return shaped if count_found(shaped, wanted) >= count_found(named, wanted) else named

    def _header_by_shape(self) -> Header:
        for first in self._rows.get(" ", [])[:1]:
            if len(first.cells) == 1 and self._has_row_names(first, " "):
                return first
        if self._stated:
            return header_by_shape(self._rows[self._stated])
        for delimiter, rows in self._rows.items():
            if rows and usual_width(rows) > 1 and self._parts_columns(delimiter):
                return header_by_shape(rows)
        return header_by_shape(self._first_rows(NO_DELIMITER))

    def _parts_columns(self, delimiter: str) -> bool:
        """False for the decimal comma, and the space between words, of a single column."""
        rows = self._rows[delimiter]
        if delimiter not in ", " or self._has_row_names(rows[0], delimiter):
            return True
        if all(looks_numeric(delimiter.join(row.cells)) for row in rows[1:]):
            return len(rows[0].cells) > 1 and not looks_numeric(delimiter.join(rows[0].cells))
        if delimiter == ",":
            return True
        below = [row for row in rows if row.line > header_by_shape(rows).line]
        has_numbers = any(looks_numeric(cell) for row in below[:1] for cell in row.cells)
        is_even = len({len(row.names) for row in below}) == 1 or b'"' in self._content
        return len(rows[0].cells) > 1 and has_numbers and is_even

    def _has_row_names(self, header: Header, delimiter: str) -> bool:
        """Whether each row has one cell more than the header, as R's write.table leaves them."""
        below = [row.cells for row in self._rows.get(delimiter, ()) if row.line > header.line]
        if {len(row) for row in below} != {len(header.cells) + 1} or header.is_made_up:
            return False
        if len({row[0] for row in below}) < len(below) or not any(r[-1].strip() for r in below):
            return False
        # Otherwise the extra cell may come of a decimal comma, or of a space within a cell.
        start = b'\n"%b"%b' % (below[0][0].encode(), delimiter.encode())
        is_quoted = start in self._content and b'"%b"' % header.cells[0].encode() in self._content
        if is_quoted or delimiter != " ":
            return is_quoted or delimiter == "\t"
        return self._has_bare_row_names(header, below)

    def _has_bare_row_names(self, header: Header, below: list[TextRow]) -> bool:
        """Between spaces and without quotes, where 1 150 may also be one number."""
        counts_rows = all(row[0] == str(number) for number, row in enumerate(below, 1))
        may_group = all(
            any(looks_numeric(" ".join(pair)) for pair in pairwise(row)) for row in below
        )
        if any(map(looks_numeric, header.cells)):
            return counts_rows and len(header.cells) > 1
        if self._stated:
            return counts_rows or not may_group or len(header.cells) == 1
        if len(header.cells) > 1:
            return counts_rows or not (may_group or _may_hold_phrases(below))
        if not all(name.isdecimal() and (looks_numeric(x) or x == "NA") for name, x in below):
            return False
        # R pads no number with zeros, so 1 050 is one number.
        if may_group and counts_rows and not any(x.startswith("0") for _, x in below):
            raise Malformed(
                f"{' '.join(below[0])!r} under line {header.line} may be one number, or a row's "
                "name and its value; send -F delimiter=none for the first, or -F delimiter=space"
            )
        return not may_group

    def _first_rows(self, delimiter: str) -> list[Header]:
        reader, rows = self._reader(self._content[:_HEAD_BYTES], delimiter), []
        with suppress(csv.Error):
            for cells in islice(reader, HEAD_ROWS):
                if "".join(cells).strip() and not cells[0].startswith("```"):
                    rows.append(Header(delimiter, reader.line_num, cells))
        is_cut = len(self._content) > _HEAD_BYTES and len(rows) > 1
        return rows[:-1] if is_cut else rows

    @staticmethod
    def _reader(content: bytes, delimiter: str, skip: int = 0, strict: bool = False) -> Any:
        """A csv reader after `skip` lines. A StringIO would take four bytes a character."""
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", errors="replace", newline="")
        return csv.reader(
            islice(lines, skip, None), delimiter=delimiter, skipinitialspace=True, strict=strict
        )


def _may_hold_phrases(rows: list[TextRow]) -> bool:
    """Whether each row's extra cell may be a second word, as in Ann Lee, or a unit, as in 5 kg."""
    columns = list(zip(*rows, strict=True))[1:]
    are_words = [not any(map(looks_numeric, column)) for column in columns]
    has_unit = any(len(set(column)) == 1 for column in compress(columns, are_words))
    return has_unit or all(are_words) or any(map(all, pairwise(are_words)))


def _refuse_short_rows(block: list[TextRow], lines: list[int], header: Header) -> None:
    """Between spaces an empty cell leaves no trace, so the cells after it would shift."""
    for row, line in zip(block, lines, strict=True):
        if any(row) and len(row) < len(header.names) and not row[0].startswith(("#", "```")):
            raise Malformed(f"line {line} has too few cells; write NA for each that is empty")
