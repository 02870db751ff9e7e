"""Excel's .xlsx files, streamed by openpyxl."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import openpyxl

from estimand.api.problems import Malformed
from estimand.api.tables.header import HEAD_ROWS, Header, header_by_shape, header_naming
from estimand.api.tables.numbers import DecimalMarks
from estimand.api.tables.options import TableOptions
from estimand.api.tables.readings import TableLayout
from estimand.api.tables.source import Wanted
from estimand.api.tables.text_grid import RowBlock, TextRow
from estimand.core.errors import Refusal, unknown_name
from estimand.core.limits import Limits

# Rows held as Python objects at one time.
_BLOCK_ROWS = 1_000
# The most that a sheet can have, whatever a file claims.
_EXCEL_ROWS = 2**20


class Workbook:
    def __init__(self, content: bytes, options: TableOptions, limits: Limits) -> None:
        self._decimal, self._limits = options.decimal, limits
        self._with_fractions: set[int] = set()
        with _reading():
            # zipfile inflates no member past the size that it declares.
            size = sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(content)).infolist())
            limits.check("max_body_bytes", size, "bytes in the workbook once inflated")
            self._book = openpyxl.load_workbook(
                io.BytesIO(content), read_only=True, data_only=True, keep_links=False
            )
        sheets = {sheet.title: sheet.sheet_state for sheet in self._book.worksheets}
        if options.sheet is not None and options.sheet not in sheets:
            raise Malformed(str(unknown_name((), "sheet", options.sheet, sheets)))
        visible = [title for title, state in sheets.items() if state == "visible"]
        self._sheets = visible if options.sheet is None else [options.sheet]

    def header(self, wanted: Wanted | None) -> Header:
        heads = [self._first_rows(sheet) for sheet in self._sheets]
        if wanted is None:
            tables = (rows for rows in heads if any(len(row.names) > 1 for row in rows))
            return header_by_shape(next(tables, max(heads, key=len, default=[])))
        shaped = [header_by_shape(rows) for rows in heads if rows]
        made_up = [header for header in shaped if header.is_made_up]
        return header_naming([*(row for rows in heads for row in rows), *made_up], wanted)

    def blocks(self, header: Header) -> Iterator[RowBlock]:
        line, width = header.line + 1, len(header.cells)
        with _reading():
            # A cell that is beside the table, under no name, shifts nothing.
            rows = self._values(header.view, min_row=line, max_col=width)
            while block := list(islice(rows, _BLOCK_ROWS)):
                self._limits.check("max_design_cells", line * width, "cells in the sheet")
                self._with_fractions.update(
                    place for row in block for place, x in enumerate(row) if _is_fraction(x)
                )
                yield [_texts(row) for row in block], np.arange(line, line + len(block))
                line += len(block)

    def marks(self, header: Header, place: int) -> DecimalMarks:
        """Stored numbers are written out with a point; only those typed as text are in doubt."""
        return DecimalMarks("." if place in self._with_fractions else self._decimal)

    def quoted_na(self, header: Header, joined: str) -> bool | None:
        return None

    def layout(self, header: Header) -> TableLayout:
        return TableLayout(format="xlsx", rows=0, sheet=header.view)

    def _first_rows(self, sheet: str) -> list[Header]:
        with _reading():
            rows = map(_texts, islice(self._values(sheet), HEAD_ROWS))
            return [Header(sheet, line, row) for line, row in enumerate(rows, 1) if any(row)]

    def _values(self, title: str, **bounds: int) -> Iterator[tuple[Any, ...]]:
        sheet = self._book[title]
        sheet.reset_dimensions()  # many writers state them wrongly
        return islice(sheet.iter_rows(values_only=True, **bounds), _EXCEL_ROWS)


@contextmanager
def _reading() -> Iterator[None]:
    """openpyxl has no exception of its own for a damaged file, and warns of mere styles."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (Refusal, MemoryError):
        raise
    except Exception:
        raise Malformed("the file is no .xlsx workbook, or is damaged; save it again") from None


def _is_fraction(value: Any) -> bool:
    return type(value) is float and not value.is_integer()


def _texts(row: tuple[Any, ...]) -> TextRow:
    return [_text(value) for value in row]


def _text(value: Any) -> str:
    if type(value) is float:
        return repr(value).removesuffix(".0")
    if type(value) is datetime.timedelta:
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    if type(value) is datetime.datetime:
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
