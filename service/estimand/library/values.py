"""Python's and NumPy's values as those of JSON."""

import sys
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from numbers import Integral, Real
from types import NoneType
from typing import Any

import numpy as np

from estimand.core.errors import InvalidRequest, Path

JSON_SCALARS = frozenset({NoneType, bool, int, float, str})


def is_from(value: object, library: str, *classes: str) -> bool:
    """An `isinstance` that imports nothing: whoever holds such a value has loaded its library."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, c) for c in classes))


def json_scalar(value: Any, path: Path) -> Any:
    """Every library's null is None. NaN is kept, since it is null only within a column."""
    if type(value) in JSON_SCALARS:
        return value
    if isinstance(value, Enum):
        return json_scalar(value.value, path)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Real | Decimal) and not isinstance(value, np.timedelta64):
        return int(value) if isinstance(value, Integral) else float(value)
    if is_from(value, "pyarrow", "Scalar"):
        return json_scalar(value.as_py(), path)
    if value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return None
    kind = type(value).__name__
    raise InvalidRequest(path, f"is of type {kind}; give a number, text or a boolean")


def json_cells(cells: Iterable[Any], path: Path) -> list[Any]:
    """A column's cells, with None for NaN."""
    found = list(cells)
    types = set(map(type, found))
    if not types <= JSON_SCALARS:
        found = [json_scalar(cell, (*path, row)) for row, cell in enumerate(found)]
    if types <= JSON_SCALARS - {float}:
        return found
    return [None if cell != cell else cell for cell in found]


def read_only(array: np.ndarray) -> np.ndarray:
    """A view through which nothing can change the caller's data."""
    view = array.view()
    view.flags.writeable = False
    return view
