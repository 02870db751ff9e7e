"""Finding the header among a table's first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from estimand.api.problems import Malformed
from estimand.api.tables.numbers import MISSING, NUMBER
from estimand.api.tables.source import Wanted
from estimand.api.tables.spelling import fold
from estimand.core.errors import InvalidRequest, Path, unknown_name

HEAD_ROWS = 200
"""How far down a header is looked for."""
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True, slots=True)
class Header:
    """A row that may name the columns."""

    view: str
    """The delimiter or the sheet that gives these cells."""
    line: int
    """The line on which it ends."""
    cells: list[str]
    is_made_up: bool = False
    """The table has no header: its rows start after `line`, and its columns are numbered."""

    @property
    def names(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


def count_found(header: Header, wanted: Wanted) -> int:
    names = (*header.cells, *places_by_name(header.cells))
    return len(set(map(fold, wanted)).intersection(map(fold, names)))


def places_by_name(cells: Sequence[str]) -> dict[str, int]:
    """Each named column. Those that share a name are told apart as `x (column 2)`."""
    names = [cell.strip() for cell in cells]
    uses = Counter(names)
    return {
        name if uses[name] == 1 else _numbered(name, place): place
        for place, name in enumerate(names)
        if name
    }


def header_naming(rows: Sequence[Header], wanted: Wanted) -> Header:
    """The row that holds most of the names; among equals, one of the earliest view."""
    if not rows:
        raise Malformed("the table is empty")
    found = [count_found(row, wanted) for row in rows]
    most = max(found)
    best = [row for row, count in zip(rows, found, strict=True) if count == most]
    # A title may be just the column's name, so a line with several names comes first.
    return next((row for row in best if len(row.names) > 1), best[0])


def header_by_shape(rows: Sequence[Header]) -> Header:
    """The first row that is about as full as the rest; or numbers, if that row is data."""
    if not rows:
        raise Malformed("the table is empty")
    width = usual_width(rows)
    # R gives its row names no name.
    filled = Counter(len(row.names) for row in rows).most_common(1)[0][0]
    least = max(min(filled, 2), filled - 1)
    place = next(place for place, row in enumerate(rows) if _n_named(row) >= least)
    if len(rows[place].cells) < filled and _names_numbers(rows[place + 1 :]):
        place += 1  # a title that holds the delimiter
    first = rows[place]
    if not _is_data(first, rows[place + 1 :]):
        return first
    names = [f"column {number + 1}" for number in range(max(width, len(first.cells)))]
    return Header(first.view, first.line - 1, names, is_made_up=True)


def usual_width(rows: Sequence[Header]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width))


def find_column(names: Sequence[str], name: str, path: Path, note: str = "") -> int:
    """The place of the column called `name`: exactly, or else but for case and spacing."""
    for form in (str.strip, fold):
        key = form(name)
        places = [place for place, cell in enumerate(names) if form(cell) == key]
        if len(places) > 1:
            where = f"columns {places[0] + 1} and {places[1] + 1}"
            way_out = f"rename one, or ask for {_numbered(name, places[0])!r}"
            raise InvalidRequest(path, f"{where} are both called {name!r}; {way_out}{note}")
        if places:
            return places[0]
    for place, cell in enumerate(names):
        if fold(_numbered(cell, place)) == fold(name):
            return place
    known = [cell.strip()[:80] for cell in names if cell.strip()]
    raise InvalidRequest(path, f"{unknown_name(path, 'column', name, known)}{note}")


def looks_numeric(text: str) -> bool:
    """Under either decimal mark, and with or without a currency or a percent sign."""
    return any(pattern.fullmatch(text.strip("$€£% ")) for pattern in NUMBER.values())


def _numbered(name: str, place: int) -> str:
    return f"{name} (column {place + 1})"


def _n_named(row: Header) -> int:
    """With the index that pandas writes first, under no name."""
    has_index = len(row.names) == len(row.cells) - 1 and not row.cells[0].strip()
    return len(row.names) + has_index


def _names_numbers(rows: Sequence[Header]) -> bool:
    """Whether the first row is only words, and the second has a number."""
    has_number = [any(map(looks_numeric, row.names)) for row in rows[:2]]
    return has_number == [False, True] and not MISSING.intersection(rows[0].cells)


def _is_data(first: Header, below: Sequence[Header]) -> bool:
    """Whether a row is like those below it: numbers over numbers, or labels that recur."""
    is_like = []
    for place, cell in enumerate(map(str.strip, first.cells)):
        column = {row.cells[place].strip() for row in below if place < len(row.cells)} - MISSING
        if _YEAR.fullmatch(cell) and not any(map(_YEAR.fullmatch, column)) and place > 0:
            return False
        if cell and looks_numeric(cell):
            is_like.append(True)
        elif cell and column and all(map(looks_numeric, column)):
            return False
        elif cell:
            is_like.append(cell in column and all(row.names != first.names for row in below))
    recurs = len(first.cells) == 1 and any(row.names == first.names for row in below)
    return recurs or any(is_like)
