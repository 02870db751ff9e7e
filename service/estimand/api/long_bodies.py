"""Long JSON bodies, whose arrays of numbers go straight to NumPy.

As a Python object, a number takes four times the room of a float64, and twice the time to read.
"""

from typing import Any

import numpy as np
import simdjson

from estimand.api.columns import EXACT_INTEGERS
from estimand.core.numerics.arrays import Array, Mask

# Below this a list is as quick.
_FEWEST_NUMBERS = 256
# simdjson finds a key by scanning its object, so reading them all takes quadratic time.
_MOST_KEYS = 1_024


def parse_long(body: bytes, containers: int) -> Any:
    """The document, which has so many arrays and objects; None leaves it to the ordinary parser."""
    reader = _BodyReader()
    try:
        document = reader.read(simdjson.Parser().parse(body))
    except (ValueError, RuntimeError):
        return None
    # A buffer flattens nested arrays in silence, and then they are missing from the count.
    return document if reader.containers == containers else None


class _BodyReader:
    def __init__(self) -> None:
        self.containers = 0

    def read(self, node: Any) -> Any:
        if type(node) is simdjson.Object:
            if len(node) > _MOST_KEYS:
                raise ValueError("too many keys")
            self.containers += 1
            return {key: self._read_field(node[key]) for key in node}
        if type(node) is not simdjson.Array:
            return node
        self.containers += 1
        items = list(node)
        is_flat = {simdjson.Object, simdjson.Array}.isdisjoint(map(type, items))
        return items if is_flat else [self.read(item) for item in items]

    def _read_field(self, node: Any) -> Any:
        if type(node) is not simdjson.Array or not len(node):
            return self.read(node)
        values = _as_flags(node) if type(node[0]) is bool else _as_numbers(node)
        if values is None:
            return self.read(node)
        self.containers += 1 if values.ndim == 1 else 1 + len(values)
        return values


def _as_flags(node: Any) -> Mask | None:
    """A long list of booleans; None for any other."""
    items = node.as_list()
    if len(items) < _FEWEST_NUMBERS or set(map(type, items)) != {bool}:
        return None
    return np.frombuffer(bytearray(items), bool)


def _as_numbers(node: Any) -> Array | None:
    """A long list of numbers, or of equal rows of them; None for any other."""
    try:
        values = np.frombuffer(node.as_buffer(of_type="d"))
        if values.size < _FEWEST_NUMBERS or max(values.max(), -values.min()) >= EXACT_INTEGERS:
            return None
        if type(node[0]) is not simdjson.Array:
            return values
        (width,) = set(map(len, node))
        return values.reshape(-1, width)
    except (TypeError, ValueError):
        return None
