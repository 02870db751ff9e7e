"""The cells under a header, as text."""

import csv
import re
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress, islice
from operator import itemgetter

import numpy as np

from estimand.api.problems import Malformed
from estimand.api.tables.header import Header, read_rows
from estimand.core.numerics.arrays import BLOCK_VALUES, Index

SEPARATOR = "\0"
Row = list[str]

_SAMPLE_CELLS = 5_000
_LAST_ROWS = 5
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_SUMMARY_WORD = re.compile(
    r"(grand |sub-? ?|overall )?totals?|totale|totaal|sum|summe|somme|suma|gesamt(summe)?"
    r"|average|avg|mean|median|mittelwert|moyenne|合计|合計|итого",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"sub-? ?total|grand total|zwischensumme|sous-total", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Table:
    header: Header
    columns: dict[int, str]
    """The cells of each column in use, joined by SEPARATOR: far smaller than a list of them."""
    lines: Index
    """The file's line for each row."""
    sample: list[str]
    """Cells from the first rows, of every column."""
    ends_in_gap: bool
    """The last row leaves a cell empty that the others fill, as an unlabelled total does."""

    def cells(self, place: int) -> list[str]:
        return list(map(str.strip, self.columns[place].split(SEPARATOR))) if len(self.lines) else []


def read_table(content: bytes, header: Header, places: Collection[int]) -> Table:
    pieces: dict[int, list[str]] = {place: [] for place in places}
    lines = [np.empty(0, np.intp)]
    sample: list[str] = []
    last: deque[Row] = deque(maxlen=4 * _LAST_ROWS)
    for block, numbers in _blocks(content, header):
        rows, numbers = _data_rows(block, numbers, header)
        if not rows:
            continue
        sample = sample or [cell.strip() for row in rows for cell in row][:_SAMPLE_CELLS]
        for place, texts in pieces.items():
            texts.append(SEPARATOR.join(map(itemgetter(place), rows)))
        lines.append(numbers)
        last.extend(rows[-4 * _LAST_ROWS :])
    columns = {place: SEPARATOR.join(pieces.pop(place)) for place in places}
    numbers = np.concatenate(lines)
    if any(text.count(SEPARATOR) >= max(1, len(numbers)) for text in columns.values()):
        raise Malformed("the table holds NUL characters, so it is not text")
    tail = list(last)
    _refuse_summary_rows(tail, numbers[len(numbers) - len(tail) :])
    filled = [[bool(cell.strip()) for cell in row[: len(header.cells)]] for row in tail]
    gap = any(all(cells[:-1]) and not cells[-1] for cells in zip(*filled, strict=True))
    return Table(header, columns, numbers, sample, gap)


def _blocks(content: bytes, header: Header) -> Iterator[tuple[list[Row], Index]]:
    """Runs of rows, with the line on which each row starts."""
    reader = read_rows(content, header.delimiter, header.line)
    size, done, spans_lines = max(1, BLOCK_VALUES // 8 // len(header.cells)), 0, False
    try:
        while block := list(islice(reader, size)):
            heights = np.ones(len(block), np.intp)
            if reader.line_num - done > len(block):
                heights += [len(_LINE_BREAK.findall(SEPARATOR.join(row))) for row in block]
                spans_lines = True
            yield block, header.line + done + 1 + heights.cumsum() - heights
            done = reader.line_num
        if spans_lines:  # a stray quote would have swallowed rows without a word
            reader, done = read_rows(content, header.delimiter, header.line, strict=True), 0
            for _ in reader:
                done = reader.line_num
    except csv.Error:
        line = header.line + done + 1
        raise Malformed(
            f"a quote on or after line {line} is not closed; close or remove it"
        ) from None


def _data_rows(block: list[Row], lines: Index, header: Header) -> tuple[list[Row], Index]:
    """Without empty rows, comments and repeats of the header, and as wide as the header."""
    width, first_name = len(header.cells), header.cells[0].strip()
    firsts = SEPARATOR.join(["", *map(itemgetter(0), filter(None, block)), ""])
    doubtful = (SEPARATOR * 2, "#", "\t", "\xa0", first_name)
    if set(map(len, block)) == {width} and not any(mark in firsts for mark in doubtful):
        if "total" in firsts.lower() or "summe" in firsts:
            _refuse_subtotals(block, lines)
        return block, lines
    keep = [_is_data(row, header) for row in block]
    rows, lines = list(compress(block, keep)), lines[np.array(keep)]
    for row, line in zip(rows, lines, strict=True):
        if "".join(row[width:]).strip():
            raise Malformed(
                f"line {line} has {len(row)} cells and the header on line {header.line} has "
                f"{width}; put quotes around any cell that holds {header.delimiter!r}"
            )
        row += [""] * (width - len(row))
    _refuse_subtotals(rows, lines)
    return rows, lines


def _is_data(row: Row, header: Header) -> bool:
    if not "".join(row).strip():
        return False
    if row[0].startswith("# ") and len(row) < len(header.cells):
        return False
    if row[0].strip("\ufeff ") != header.cells[0].strip():
        return True
    names = [name for cell in row if (name := cell.strip("\ufeff "))]
    return names != header.names


def _refuse_subtotals(rows: list[Row], lines: Index) -> None:
    for row, line in zip(rows, lines, strict=True):
        if _SUBTOTAL.match(row[0]):
            raise summary_row(int(line), f"is labelled {row[0][:40]!r}")


def _refuse_summary_rows(rows: list[Row], lines: Index) -> None:
    """A word such as Total in a last row, unless it is a label that other rows have too."""
    for row, line in list(zip(rows, lines, strict=True))[-_LAST_ROWS:]:
        place, word = next((i, cell.strip(" :*")) for i, cell in enumerate(row) if cell.strip())
        repeated = sum(other[place] == row[place] for other in rows) > 1
        if _SUMMARY_WORD.fullmatch(word) and not repeated:
            raise summary_row(int(line), f"is labelled {word!r}")


def summary_row(line: int, sign: str) -> Malformed:
    return Malformed(
        f"line {line} {sign}, so it seems to sum up other rows; "
        "delete it, or if it is an observation, relabel it or move it up"
    )
