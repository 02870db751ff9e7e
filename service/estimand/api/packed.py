"""Long arrays of numbers, read out of a JSON body a block at a time.

Parsed whole, each number is a Python object that takes five times the room of a float64 and has
left the cache before it is copied. Blocks avoid both. An array that is anything but plain numbers,
booleans or equal rows of numbers is left in the body for the ordinary parser and its messages.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np
import orjson

from estimand.core.numerics.arrays import Array

EXACT_INTEGERS = 2**53
"""Past this, float64 would merge integers that are distinct labels."""

_SHORTEST = 4_096
_BLOCK_BYTES = 32_768
_ARRAY_VALUE = re.compile(rb'"\s*:\s*(\[)\s*(\[?)')


@dataclass(frozen=True, slots=True)
class Packed:
    """Stands in a decoded request for a list of numbers (n,) or of rows (columns, n)."""

    values: Array
    """Nulls are NaN."""
    booleans: bool = False

    def unpack(self) -> list[Any]:
        """The list that this stands for."""
        values = self.values.T
        items = (values == 1 if self.booleans else values).astype(object)
        items[np.isnan(values)] = None
        return items.tolist()


@dataclass(frozen=True, slots=True)
class Span:
    start: int
    stop: int
    array: Packed


def to_array(items: list[Any]) -> Array:
    """Numbers, booleans and nulls as float64, by the quickest route that takes them."""
    try:
        return np.frombuffer(bytes(items), np.uint8).astype(float)
    except (TypeError, ValueError):
        values = np.empty(len(items))
    try:
        struct.Struct(f"{len(items)}d").pack_into(values.data, 0, *items)
    except struct.error:
        return np.array(items, float)
    return values


def long_arrays(body: bytes) -> Iterator[Span]:
    """Each long array of numbers that is the value of a key: it lies between two quotes."""
    position = _SHORTEST
    while position < len(body):
        before, after = body.rfind(b'"', 0, position), _find(body, b'"', position, len(body))
        position = after + _SHORTEST
        opening = after - before >= _SHORTEST and _ARRAY_VALUE.match(body, max(before, 0), after)
        if not opening:
            continue
        start = opening.start(1)
        end = body.rfind(b"]", start, _find(body, b"}", start, after))
        try:
            array = (_rows if opening[2] else read_column)(body, start + 1, end)
        except (ValueError, TypeError):
            continue
        yield Span(start, end + 1, array)


def read_column(body: bytes, start: int, stop: int) -> Packed:
    """The items between two places in `body`; ValueError unless they can be packed."""
    booleans = _has_booleans(body, start, stop)
    if booleans and any(body.find(digit, start, stop) >= 0 for digit in b"0123456789"):
        raise ValueError("booleans among numbers")
    if body.find(b"[", start, stop) >= 0:
        raise ValueError("arrays among numbers")
    blocks = [_exact(to_array(items)) for items in _blocks(body, start, stop, b"")]
    return Packed(np.concatenate(blocks), booleans)


def _rows(body: bytes, start: int, stop: int) -> Packed:
    if _has_booleans(body, start, stop):
        raise ValueError("booleans in rows")
    blocks = []
    for rows in _blocks(body, start, stop, b"]"):
        (width,) = set(map(len, rows))
        values = to_array(reduce(iadd, rows, []))
        if values.ndim > 1:
            raise ValueError("arrays in rows")
        blocks.append(_exact(values).reshape(len(rows), width).T)
    columns = np.empty((len(blocks[0]), sum(block.shape[1] for block in blocks)))
    return Packed(np.concatenate(blocks, axis=1, out=columns))


def _blocks(body: bytes, start: int, stop: int, item_end: bytes) -> Iterator[list[Any]]:
    """The items of an array in runs, each cut at a comma that follows `item_end`."""
    while True:
        cut = _find(body, b",", _find(body, item_end, start + _BLOCK_BYTES, stop), stop)
        items = orjson.loads(b"[%b]" % body[start:cut]) if start < cut else None
        if not items:
            raise ValueError("an item is missing")
        yield items
        if cut == stop:
            return
        start = cut + 1


def _exact(values: Array) -> Array:
    if np.fmax.reduce(np.abs(values)) >= EXACT_INTEGERS:
        raise ValueError("too large to pack")
    return values


def _has_booleans(body: bytes, start: int, stop: int) -> bool:
    return body.find(b"t", start, stop) >= 0 or body.find(b"f", start, stop) >= 0


def _find(body: bytes, mark: bytes, start: int, stop: int) -> int:
    found = body.find(mark, start, stop)
    return stop if found < 0 else found
