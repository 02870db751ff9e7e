"""A `fit` as JSON values: its format, its checksum, and how its arrays are written."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from estimand.core.errors import InvalidRequest, Path
from estimand.core.numerics.arrays import Array
from estimand.core.problem import FitDocument

# Raise it with any change that an earlier release would misread.
FORMAT = 1

Part = Mapping[str, Any]
"""An object within a `fit`, whose types have been checked and whose sizes have not."""


def sealed(parts: Part) -> FitDocument:
    """A whole `fit`. Parts that are None or empty are left out."""
    fit = {"format": FORMAT, **without_blanks(parts)}
    return FitDocument(fit | {"checksum": checksum(fit)})


def without_blanks(parts: Part) -> dict[str, Any]:
    return {key: value for key, value in parts.items() if not _is_blank(value)}


def checksum(fit: Part) -> str:
    """Of what the JSON means: the order of keys and the spelling of numbers do not count."""
    content = {key: value for key, value in fit.items() if key != "checksum"}
    return hashlib.sha256(b"".join(_canonical(content))).hexdigest()[:32]


def check_seal(fit: Part) -> None:
    if checksum(fit) != fit["checksum"]:
        message = (
            "does not match: the fit was edited, or its numbers were rounded on the way. Send it "
            "as it was returned, with every digit"
        )
        raise InvalidRequest(("fit", "checksum"), message)


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, dict | list | tuple) and not value)


def _canonical(node: Any) -> Iterator[bytes]:
    if isinstance(node, Mapping):
        yield b"{"
        for key in sorted(without_blanks(node)):
            yield from _canonical(key)
            yield from _canonical(node[key])
        yield b"}"
    elif isinstance(node, str):
        text = node.encode(errors="surrogatepass")
        yield b"%d:%s" % (len(text), text)
    elif np.isscalar(node) or (len(node) and isinstance(node[0], int | float | np.number)):
        # Adding 0 turns −0 into the 0 that JavaScript writes for it.
        yield b"#%d:%s" % (np.size(node), (np.asarray(node, dtype=float) + 0.0).astype("<f8").data)
    else:
        yield b"["
        for item in node:
            yield from _canonical(item)
        yield b"]"


def vector(part: Part, key: str, size: int, path: Path) -> Array:
    values = np.asarray(part.get(key, ()), dtype=float)
    if len(values) != size:
        raise damaged((*path, key), f"has {len(values)} numbers, where this model needs {size}")
    return values


def packed(lower: Array) -> list[float]:
    """A lower triangle, row by row."""
    return lower[np.tril_indices(len(lower))].tolist()


def triangle(part: Part, key: str, size: int, path: Path) -> Array:
    """The inverse of `packed`."""
    entries, lower = vector(part, key, size * (size + 1) // 2, path), np.zeros((size, size))
    lower[np.tril_indices(size)] = entries
    return lower


def lower_root(columns: Array) -> Array:
    """Lower triangular L with L Lᵀ = C Cᵀ. That product itself would lose twice the digits."""
    size = len(columns)
    upper: Any = np.linalg.qr(np.vstack([columns.T, np.zeros((size, size))]), mode="r")
    return upper.T * np.where(upper.diagonal() < 0, -1.0, 1.0)


def damaged(path: Path, fault: str) -> InvalidRequest:
    return InvalidRequest(path, f"{fault}; send the fit as it was returned")
