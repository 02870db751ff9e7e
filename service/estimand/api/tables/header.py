"""Finding the header: the line, and the delimiter, that yield the names in the request."""

import csv
import io
import json
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from estimand.api.problems import Malformed
from estimand.core.errors import InvalidRequest, Path, unknown_name

NO_DELIMITER = "\x1f"
"""Stands as the delimiter of a table with one column, whose cells may hold any of the others."""

UNREADABLE = "\ufffd"
SAVE_AS_UTF8 = 'the file is not UTF-8; save it as "CSV UTF-8"'

_DELIMITERS = ",;\t|"
_HEAD_BYTES = 2**20
_HEAD_ROWS = 200


@dataclass(frozen=True, slots=True)
class Header:
    delimiter: str
    line: int
    """The line on which it ends."""
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def fold(text: str) -> str:
    """Text without its differences of case, spacing and Unicode form."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("\u200b", "").split())


def read_rows(content: bytes, delimiter: str, skip: int = 0, strict: bool = False) -> Any:
    """A csv reader over the file, after `skip` lines."""
    encoding = json.detect_encoding(content)
    lines = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace", newline="")
    return csv.reader(
        islice(lines, skip, None), delimiter=delimiter, skipinitialspace=True, strict=strict
    )


def find_header(content: bytes, wanted: Mapping[str, Path]) -> Header:
    """`wanted` gives, for each column's name, the field that names it."""
    folded = {fold(name) for name in wanted}
    rows = _first_rows(content)
    if not rows:
        raise Malformed("the table is empty")
    found = [len(folded.intersection(map(fold, row.cells))) for row in rows]
    most = max(found)
    best = [row for row, count in zip(rows, found, strict=True) if count == most]
    # A title may be just the column's name, so a line with several names comes first.
    header = min(best, key=lambda row: (len(row.names) == 1, row.line, -len(row.names)))
    if most < len(folded):
        for name, path in wanted.items():
            find_column(header, name, path)
    if len(header.cells) == 1:
        return Header(NO_DELIMITER, header.line, header.cells)
    return header


def find_column(header: Header, name: str, path: Path) -> int:
    """The place of the column called `name`: exactly, or else but for case and spacing."""
    for form in (str.strip, fold):
        key = form(name)
        places = [place for place, cell in enumerate(header.cells) if form(cell) == key]
        if len(places) > 1:
            where = f"columns {places[0] + 1} and {places[1] + 1} of line {header.line}"
            raise InvalidRequest(path, f"{where} are both called {name!r}; rename one")
        if places:
            return places[0]
    if any(UNREADABLE in cell for cell in header.cells) and not name.isascii():
        raise Malformed(f"the column {name!r} cannot be found, as {SAVE_AS_UTF8}")
    refusal = unknown_name(path, "column", name, [known[:80] for known in header.names])
    raise InvalidRequest(path, f"{refusal} (taking line {header.line} as the header)")


def _first_rows(content: bytes) -> list[Header]:
    """The rows at the top of the file, under each delimiter."""
    rows = []
    for delimiter in _DELIMITERS:
        reader = read_rows(content[:_HEAD_BYTES], delimiter)
        with suppress(csv.Error):  # under the wrong delimiter, a cell may be endless
            for cells in islice(reader, _HEAD_ROWS):
                if any("\0" in cell for cell in cells):
                    raise Malformed("the table is not text; export a workbook as CSV first")
                if "".join(cells).strip():
                    rows.append(Header(delimiter, reader.line_num, cells))
    return rows
