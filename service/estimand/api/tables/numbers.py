"""Numbers as spreadsheets write them, with either decimal mark and with thousands grouped."""

import re
from collections.abc import Iterable

import numpy as np

from estimand.api.packed import read_column
from estimand.api.tables.table import SEPARATOR, Table
from estimand.core.numerics.arrays import Array

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
"""In any column."""

_MISSING_NUMBER = MISSING | {"na", "Na", "NAN", "Null", "None", "none", "n.a.", "-", "–", "—", "."}
_SPACES = " '’\xa0\u202f\u2009"
_CURRENCIES = "$€£¥₹"
_OTHER_MARK = {".": ",", ",": "."}
_USUAL_MARK = {",": ".", ";": ","}


def _pattern(mark: str) -> re.Pattern[str]:
    group = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_NUMBER = {mark: _pattern(mark) for mark in _OTHER_MARK}
_TO_JSON = bytes.maketrans(b"," + SEPARATOR.encode(), b".,")
_SAMPLE_CHARACTERS = 2_000
_AMOUNT = re.compile(rf"[-+−(<>~≈'={_CURRENCIES} ]*\d[\d.,{_SPACES}]*([%{_CURRENCIES})-]| \w+)?")


class BadCell(Exception):
    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


def plain_numbers(text: str, table: Table, decimal: str | None) -> Array | None:
    """The quick way, where each cell is empty, NA or a JSON number under one decimal mark."""
    marks = [mark for mark in _OTHER_MARK if mark in text]
    array = b",%b," % text.encode().translate(_TO_JSON)
    if not text or len(marks) > 1 or array.translate(None, b"0123456789.,-+eE NA"):
        return None
    for gap in (b",,", b",NA,") * 2:  # twice, since neighbours share a comma
        array = array.replace(gap, b",null,")
    try:
        if marks and _mark_near(text.index(marks[0]), text, table, decimal) != marks[0]:
            return None
        return read_column(array, 1, len(array) - 1).values
    except (BadCell, ValueError):
        return None


def _mark_near(position: int, text: str, table: Table, decimal: str | None) -> str:
    """The decimal mark, judged from the cells around `position`."""
    start = text.rfind(SEPARATOR, 0, max(0, position - _SAMPLE_CHARACTERS)) + 1
    stop = text.find(SEPARATOR, position + _SAMPLE_CHARACTERS)
    cells = map(str.strip, text[start : stop if stop > 0 else None].split(SEPARATOR))
    texts = [cell for cell in cells if cell not in MISSING]
    return _decimal_mark(texts, table, decimal)


def has_amounts(cells: Iterable[str]) -> bool:
    """Whether any cell is a number, or one dressed with a unit, such as 12% or 3 kg."""
    return any(_AMOUNT.fullmatch(cell) or _NUMBER["."].fullmatch(cell) for cell in set(cells))


def read_numbers(cells: list[str], table: Table, decimal: str | None) -> Array:
    missing = np.fromiter(map(_MISSING_NUMBER.__contains__, cells), bool, len(cells))
    rows = np.flatnonzero(~missing)
    texts = _without_currency([cell for cell in cells if cell not in _MISSING_NUMBER])
    values = np.full(len(cells), np.nan)
    try:
        mark = _decimal_mark(texts, table, decimal)
    except BadCell as bad:
        raise BadCell(int(rows[bad.row]), str(bad)) from None
    if texts:
        plain = SEPARATOR.join(texts).replace("−", "-")
        for separator in _OTHER_MARK[mark] + _SPACES:
            plain = plain.replace(separator, "")
        values[rows] = list(map(float, plain.replace(",", ".").split(SEPARATOR)))
    return values


def _without_currency(texts: list[str]) -> list[str]:
    """One currency's sign throughout a column is only its unit."""
    for sign in _CURRENCIES:
        if texts and all(text.count(sign) == 1 for text in texts):
            return [re.sub(rf"^([-−]?)\{sign}\s*|\s*\{sign}$", r"\1", text) for text in texts]
    return texts


def _decimal_mark(texts: list[str], table: Table, decimal: str | None) -> str:
    misfits = {mark: _first_misfit(texts, mark) for mark in decimal or _OTHER_MARK}
    fitting = [mark for mark, row in misfits.items() if row is None]
    if not fitting:
        row = max(row or 0 for row in misfits.values())
        cause = "is not a number; write a plain number, or leave the cell empty"
        if any(pattern.fullmatch(texts[row]) for pattern in _NUMBER.values()):
            cause = "has another decimal mark than its column; use one mark throughout"
        raise BadCell(row, f"{texts[row][:40]!r} {cause}")
    marked = [row for row, text in enumerate(texts) if "." in text or "," in text]
    if len(fitting) == 1 or not marked:
        return fitting[0]
    text = texts[marked[0]]
    if mark := _mark_from_context("." if "." in text else ",", texts, table):
        return mark
    whole = text.replace(".", "").replace(",", "")
    raise BadCell(
        marked[0],
        f"{text!r} may mean {whole} or have three decimals; state the decimal mark in the form, "
        "as -F decimal=. or -F decimal=, does",
    )


def _first_misfit(texts: list[str], mark: str) -> int | None:
    fits = _NUMBER[mark].fullmatch
    return None if all(map(fits, texts)) else next(i for i, t in enumerate(texts) if not fits(t))


def _mark_from_context(seen: str, texts: list[str], table: Table) -> str | None:
    """The decimal mark, where every `seen` in a column is followed by exactly three digits."""
    usual = _USUAL_MARK.get(table.header.delimiter)
    fits = ([mark for mark in _NUMBER if _NUMBER[mark].fullmatch(cell)] for cell in table.sample)
    elsewhere = {marks[0] for marks in fits if len(marks) == 1}
    if elsewhere == {_OTHER_MARK[seen]}:
        return None if usual == seen else _OTHER_MARK[seen]
    # 987 beside 1.234 suggests thousands, whatever the rest of the file says.
    largest = max((float(text) for text in texts if text.isdigit()), default=0)
    heads = (text.partition(seen)[0].lstrip("-+−") for text in texts if seen in text)
    if largest >= 100 and all(head.isdigit() and int(head) < largest / 10 for head in heads):
        return None
    return seen if elsewhere == {seen} or (not elsewhere and seen == (usual or ".")) else None
