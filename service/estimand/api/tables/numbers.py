"""Numbers as spreadsheets write them, with either decimal mark and with thousands grouped."""

import re
from dataclasses import dataclass

import numpy as np
import orjson

from estimand.api.tables.amounts import AS_TEXT, SPACES, seconds, split_amounts
from estimand.api.tables.source import BadCell, MarkInDoubt, NumberHints, ReadNumbers
from estimand.core.numerics.arrays import Array

SEPARATOR = "\0"
"""Joins the cells of a column, which takes far less room than a list of them."""

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
"""In any column."""
MISSING_NUMBER = MISSING | {"na", "Na", "NAN", "Null", "None", "none", "n.a.", "-", "–", "—", "."}

_OTHER_MARK = {".": ",", ",": "."}
_TO_JSON = bytes.maketrans(b"," + SEPARATOR.encode(), b".,")
# East Asian keyboards type these in place of the ASCII digits and signs.
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# Text is parsed in pieces that stay in the processor's cache.
_BLOCK_BYTES = 2**16
_AS_NUMBER = 'name the column as {"column": NAME, "as": "number"}'


def _pattern(mark: str) -> re.Pattern[str]:
    group = f"[{_OTHER_MARK[mark]}{SPACES}]"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+{lakhs})"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


NUMBER = {mark: _pattern(mark) for mark in _OTHER_MARK}
# A mark that cannot group thousands: three digits do not follow it, or a 0 or four precede it.
_DECIMAL_MARK = re.compile(rb"\.(?:(?!\d{3}(?!\d))|(?<=[,-]0\.)|(?<=\d{4}\.))")


@dataclass(frozen=True, slots=True)
class DecimalMarks:
    """What the file says of its decimal mark."""

    stated: str | None = None
    usual: str | None = None
    """The mark that goes with its delimiter."""


def plain_numbers(joined: str, stated: str | None) -> ReadNumbers | None:
    """The quick way, where each cell is empty, NA or a JSON number under one evident mark."""
    marks = [mark for mark in _OTHER_MARK if mark in joined]
    array = b",%b," % joined.encode().translate(_TO_JSON)
    if not joined or len(marks) > 1 or array.translate(None, b"0123456789.,-+eE NA"):
        return None
    if marks and not (stated == marks[0] if stated else _DECIMAL_MARK.search(array)):
        return None
    for gap in (b",,", b",NA,") * 2:  # twice, since neighbours share a comma
        array = array.replace(gap, b",null,")
    try:
        values = _json_numbers(array)
    except orjson.JSONDecodeError:
        return None
    is_complete = len(values) == joined.count(SEPARATOR) + 1
    return ReadNumbers(values, marks[0] if marks else None) if is_complete else None


def read_numbers(texts: list[str], marks: DecimalMarks, hints: NumberHints) -> ReadNumbers:
    """The value of each text. None of them is a blank."""
    if texts and seconds(texts[0]) is not None:
        return _durations(texts, hints)
    numbers, unit = texts, None
    if not any(all(map(pattern.fullmatch, texts)) for pattern in NUMBER.values()):
        amounts = split_amounts([text.translate(_FULL_WIDTH) for text in texts])
        numbers, unit = amounts.numbers, amounts.unit
    if unit == "%" and not hints.insisted:
        way_out = f"to read 10% as 0.1, {_AS_NUMBER}; {AS_TEXT}"
        raise BadCell(0, f"{texts[0][:40]!r} is not a number; {way_out}")
    mark = _decimal_mark(numbers, texts, marks, hints)
    joined = SEPARATOR.join(numbers)
    for separator in _OTHER_MARK[mark or "."] + SPACES:
        joined = joined.replace(separator, "")
    values = np.array(joined.replace(",", ".").split(SEPARATOR) if texts else [], float)
    return ReadNumbers(values / 100 if unit == "%" else values, mark, unit)


def _json_numbers(array: bytes) -> Array:
    """Parses ",1,2,3," in blocks, so that few Python floats exist at once."""
    blocks, start = [], 0
    while start < len(array) - 1:
        stop = array.find(b",", min(start + _BLOCK_BYTES, len(array) - 1))
        blocks.append(np.array(orjson.loads(b"[%b]" % array[start + 1 : stop]), float))
        start = stop
    return np.concatenate(blocks)


def _durations(texts: list[str], hints: NumberHints) -> ReadNumbers:
    if not hints.insisted:
        way_out = f"to read it as seconds, {_AS_NUMBER}; {AS_TEXT}"
        raise BadCell(0, f"{texts[0][:40]!r} is a time, not a number; {way_out}")
    values = [seconds(text) for text in texts]
    if None in values:
        row = values.index(None)
        raise BadCell(row, f"{texts[row][:40]!r} is not a time like the others; write h:mm:ss")
    return ReadNumbers(np.array(values), unit="s")


def _decimal_mark(
    numbers: list[str], texts: list[str], marks: DecimalMarks, hints: NumberHints
) -> str | None:
    """None where no number holds a point or a comma."""
    fits = {
        mark: np.fromiter(map(NUMBER[mark].fullmatch, numbers), bool, len(numbers))
        for mark in marks.stated or _OTHER_MARK
    }
    fitting = [mark for mark in fits if fits[mark].all()]
    if not fitting:
        row = int(max(fits.values(), key=np.count_nonzero).argmin())
        cause = f"is not a number; write a plain number, or leave the cell empty; {AS_TEXT}"
        if any(pattern.fullmatch(numbers[row]) for pattern in NUMBER.values()):
            cause = "has another decimal mark than its column; use one mark throughout"
        raise BadCell(row, f"{texts[row][:40]!r} {cause}")
    marked = next((row for row, text in enumerate(numbers) if "." in text or "," in text), None)
    if marked is None:
        return None
    if len(fitting) == 1:
        return fitting[0]
    text = numbers[marked]
    if mark := _mark_from_context("." if "." in text else ",", numbers, marks.usual, hints):
        return mark
    whole = text.replace(".", "").replace(",", "")
    raise MarkInDoubt(
        marked,
        f"{text!r} may mean {whole} or have three decimals; state the decimal mark in the form, "
        "as -F decimal=. or -F decimal=, does",
    )


def _mark_from_context(
    seen: str, numbers: list[str], usual: str | None, hints: NumberHints
) -> str | None:
    """The decimal mark, where every `seen` in a column is followed by exactly three digits."""
    if hints.other_marks is None:
        return None
    other, parts = _OTHER_MARK[seen], [text.lstrip("-+").partition(seen) for text in numbers]
    marked = [(head, tail) for head, mark, tail in parts if mark]
    if hints.whole and seen not in hints.other_marks and any(t != "000" for _, t in marked):
        return other
    if hints.other_marks == {other}:
        return None if usual == seen else other
    # 987 beside 1.234 suggests thousands, whatever the rest of the file says.
    largest = max((float(text) for text in numbers if text.isdigit()), default=0)
    if largest >= 100 and all(float(head) < largest / 10 for head, _ in marked):
        return other if hints.whole else None
    return seen if (hints.other_marks or {usual}) == {seen} else None
