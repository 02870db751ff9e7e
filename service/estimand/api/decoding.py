"""From the bytes of a JSON body to dicts and lists, within the limits on its shape."""

import gzip
import io
import json
import re
import secrets
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import pydantic_core

from estimand.api.packed import Packed, long_arrays
from estimand.api.problems import Malformed
from estimand.core.limits import Limits

_INFLATED_AT_ONCE = 2**18
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}:'))
_STRING = re.compile(rb'"[^"]*"')
_DEPTH_STEPS = bytes.maketrans(b"[{]}:", b"\x01\x01\xff\xff\x00")
_PLACEHOLDER = secrets.token_hex(8)


def inflate(body: bytes, limits: Limits) -> bytes:
    """A gzipped body, inflated no further than the limit on its size."""
    inflated = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(body)) as stream:
            while piece := stream.read(_INFLATED_AT_ONCE):
                inflated.write(piece)
                limits.check("max_body_bytes", inflated.tell(), "bytes inflated so far")
    except (OSError, EOFError, zlib.error):
        raise Malformed("the body is not whole gzip, as its Content-Encoding says it is") from None
    return inflated.getvalue()


def decode_json(body: bytes, limits: Limits) -> Any:
    """The document in `body`, with a `Packed` in place of each long array of numbers."""
    if not body.startswith(b'{"'):
        body = _as_utf8(body)
    outline, arrays = _lift_arrays(body)
    keys = _check_structure(outline, limits)
    try:
        document = _parse(outline)
    except orjson.JSONDecodeError as error:
        raise Malformed(_explain(error, bool(arrays))) from None
    if _restore_arrays(document, arrays) < keys:
        json.loads(outline, object_pairs_hook=_refuse_repeats, parse_int=len, parse_float=len)
    return document


def _as_utf8(body: bytes) -> bytes:
    encoding = json.detect_encoding(body)
    try:
        return body if encoding == "utf-8" else body.decode(encoding).encode()
    except UnicodeError:
        raise Malformed("the body is not JSON: save it as UTF-8") from None


def _lift_arrays(body: bytes) -> tuple[bytes, dict[str, Packed]]:
    """The body with a placeholder for each long array, and the array behind each."""
    pieces, arrays, position = [], {}, 0
    for index, span in enumerate(long_arrays(body)):
        name = f"packed{_PLACEHOLDER}{index}"
        arrays[name] = span.array
        pieces += [body[position : span.start], b'"%b"' % name.encode()]
        position = span.stop
    return b"".join([*pieces, body[position:]]) if arrays else body, arrays


def _check_structure(text: bytes, limits: Limits) -> int:
    """Hold the brackets and colons outside strings to the limits; return the number of keys."""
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
    return keys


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


def _explain(error: orjson.JSONDecodeError, lifted: bool) -> str:
    if error.doc.startswith(("NaN", "Infinity", "-Infinity"), max(error.pos, 0)):
        cause = "NaN and Infinity are not JSON; send null for a missing value"
    elif "UTF-8" in error.msg:
        return "the body is not JSON: save it as UTF-8"
    else:
        cause = error.msg
    caveat = ", not counting long arrays of numbers" if lifted else ""
    return f"the body is not JSON at line {error.lineno}, column {error.colno}{caveat}: {cause}"


def _restore_arrays(node: Any, arrays: Mapping[str, Packed]) -> int:
    """Put the arrays in their placeholders' places; return the number of keys passed."""
    if type(node) is list and node and type(node[0]) is dict:
        return sum(_restore_arrays(item, arrays) for item in node)
    if type(node) is not dict:
        return 0
    keys = len(node)
    for key, value in node.items():
        if type(value) in (dict, list):
            keys += _restore_arrays(value, arrays)
        elif arrays and value in arrays:
            node[key] = arrays[value]
    return keys


def _refuse_repeats(pairs: list[tuple[str, Any]]) -> None:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise Malformed(f"the key {key[:80]!r} appears twice in one object; keep one")
