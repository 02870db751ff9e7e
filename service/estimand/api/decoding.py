"""From the bytes of a JSON body to dicts and lists, within the limits on its shape."""

import gzip
import io
import json
import re
import zlib
from collections import Counter
from typing import Any

import numpy as np
import orjson
import pydantic_core

from estimand.api.long_bodies import parse_long
from estimand.api.problems import Malformed
from estimand.core.limits import Limits

# Bytes. The limit is checked after each piece, so a body can overshoot it by no more than this.
_INFLATED_AT_ONCE = 2**18
# In a shorter body the numbers are too few to repay a walk in Python through its keys.
_LONG_BYTES = 2**13
# Likewise where the keys are many: the walk costs as much for each as some 50 numbers save.
_LONG_BYTES_A_KEY = 2**10
# From here on the room that numbers take as objects counts for more than the time.
_ALWAYS_LONG_BYTES = 2**18
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}:'))
_STRING = re.compile(rb'"[^"]*"')
_DEPTH_STEPS = bytes.maketrans(b"[{]}:", b"\x01\x01\xff\xff\x00")


def inflate(body: bytes, limits: Limits) -> bytes:
    """A gzipped body, inflated no further than the limit on its size."""
    inflated = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(body)) as stream:
            while piece := stream.read(_INFLATED_AT_ONCE):
                inflated.write(piece)
                limits.check("max_body_bytes", inflated.tell(), "bytes inflated so far")
    except (OSError, EOFError, zlib.error):
        raise Malformed("what was sent as gzip is not whole gzip; compress it again") from None
    return inflated.getvalue()


def decode_json(body: bytes, limits: Limits) -> Any:
    """The document in `body`. A long array of numbers may come as a NumPy array."""
    if not body.startswith(b'{"'):
        body = _as_utf8(body)
    keys, containers = _check_structure(body, limits)
    long_from = min(max(_LONG_BYTES, _LONG_BYTES_A_KEY * keys), _ALWAYS_LONG_BYTES)
    document = parse_long(body, containers) if len(body) > long_from else None
    if document is None:
        try:
            document = _parse(body)
        except orjson.JSONDecodeError as error:
            raise Malformed(_explain(error)) from None
    if _count_keys(document) < keys:
        json.loads(body, object_pairs_hook=_refuse_repeats, parse_int=len, parse_float=len)
    return document


def _as_utf8(body: bytes) -> bytes:
    encoding = json.detect_encoding(body)
    try:
        return body if encoding == "utf-8" else body.decode(encoding).encode()
    except UnicodeError:
        raise Malformed("the body is not JSON: save it as UTF-8") from None


def _check_structure(text: bytes, limits: Limits) -> tuple[int, int]:
    """The number of keys, and of arrays and objects, counted outside strings and held to limits."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = text.translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    if b'"' in marks:
        marks = _STRING.sub(b"", marks).partition(b'"')[0]
    keys = marks.count(b":")
    containers = marks.count(b"[") + marks.count(b"{")
    limits.check("max_keys", keys, "keys in the request")
    limits.check("max_arrays", containers, "arrays and objects in the request")
    if containers > limits.max_nesting:
        steps = np.frombuffer(marks.translate(_DEPTH_STEPS), np.int8)
        limits.check("max_nesting", int(steps.cumsum(dtype=np.int32).max()), "depth of nesting")
    return keys, containers


def _parse(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "infinity" not in error.msg:
            raise
        # 1e999 is good JSON and a bad number. This parser lets it through to be refused by name.
        try:
            return pydantic_core.from_json(text, allow_inf_nan=False)
        except ValueError:
            raise error from None


def _explain(error: orjson.JSONDecodeError) -> str:
    if error.doc.startswith(("NaN", "Infinity", "-Infinity"), max(error.pos, 0)):
        cause = "NaN and Infinity are not JSON; send null for a missing value"
        cause += ', and "Infinity" in quotes for an open `interval_upper`'
    elif "UTF-8" in error.msg:
        return "the body is not JSON: save it as UTF-8"
    elif error.pos == 0 and error.doc:
        cause = "send an object or, for a file, a form with the parts `table` and `request`"
    else:
        cause = error.msg
    return f"the body is not JSON at line {error.lineno}, column {error.colno}: {cause}"


def _count_keys(document: Any) -> int:
    """Looks only into lists that start with an object, so as not to walk every column."""
    count, nodes = 0, [document]
    for node in nodes:
        if type(node) is dict:
            count += len(node)
            nodes += node.values()
        elif type(node) is list and node and type(node[0]) is dict:
            nodes += node
    return count


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise Malformed(f"the key {key[:80]!r} appears twice in one object; keep one")
