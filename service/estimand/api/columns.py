"""From JSON values and NumPy arrays to the core's columns."""

from collections import defaultdict
from collections.abc import Callable, Container
from itertools import chain, count
from types import NoneType
from typing import Any

import numpy as np

from estimand.core.data.table import is_number
from estimand.core.errors import Fault, InvalidRequest, Path
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Array, Index, as_indices
from estimand.core.problem import Column, Labels, Predictors

LARGEST = 1e100
"""Squares and products of larger numbers would overflow."""
EXACT_INTEGERS = 2**53
"""Past this, float64 would merge integers that are distinct labels."""

# Up to this length a column costs less to convert than to set out on.
_SHORT_COLUMN = 64
# Entries of a table of labels, for each row. A longer one would cost more than it saves.
_SPARSEST = 4
_NUMBER_TYPES: frozenset[type] = frozenset({int, float, bool, NoneType})
_LABEL_TYPES: frozenset[type] = _NUMBER_TYPES | {str}
_KINDS = {
    str: "text",
    list: "an array",
    np.ndarray: "an array",
    dict: "an object",
    bool: "a boolean",
    NoneType: "null",
}
OUT_OF_RANGE = f"must be finite and within ±{LARGEST:g}; rescale it"


def kind_of(value: object) -> str:
    return _KINDS.get(type(value), "a number")


def is_numeric_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biuf"


def as_list(value: Any) -> Any:
    """A NumPy array as the list that JSON would give, with None for NaN; anything else as it is."""
    if type(value) is not np.ndarray:
        return value
    items = value.astype(object)
    items[value != value] = None
    return items.tolist()


def number(value: Any, path: Path = ()) -> float:
    if type(value) not in (int, float):
        raise InvalidRequest(path, f"must be a number, not {kind_of(value)}")
    if abs(value) > LARGEST:
        raise InvalidRequest(path, OUT_OF_RANGE)
    return float(value)


def label(value: Any, limits: Limits, path: Path = ()) -> str:
    """A label as text: 1, 1.0 and "1" are one label, and booleans are "true" and "false"."""
    if type(value) is str:
        limits.check("max_label_length", len(value), "characters in a label or name")
        return value
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) not in (int, float):
        raise InvalidRequest(path, f"must be text, a number or a boolean, not {kind_of(value)}")
    if abs(value) >= (2**64 if type(value) is int else EXACT_INTEGERS):
        raise InvalidRequest(path, "is too large a number to be a label; put it in quotes")
    return str(int(value)) if value == int(value) else repr(value)


def numbers(value: Any, path: Path = ()) -> Array:
    """A column of numbers. Booleans count as 0 and 1, but not beside other numbers."""
    if is_numeric_array(value) and value.ndim == 1:
        return _in_range(value.astype(float, copy=False), path)
    items = _items(value, path)
    return _numbers(items, set(map(type, items)), path)


def upper_ends(value: Any) -> Array:
    """A column of numbers in which an open end is spelled out, or is a number past `LARGEST`."""
    try:
        return numbers(value)
    except InvalidRequest:
        items = _items(value, ())
    is_open = list(map(is_open_end, items))
    closed = numbers([None if skip else item for item, skip in zip(items, is_open, strict=True)])
    return np.where(is_open, np.inf, closed)


def bucket_bounds(value: Any) -> Array:
    """Upper ends that may be numbers in quotes, since Prometheus's `le` labels are text."""
    items = _items(value, ())
    return upper_ends([float(i) if type(i) is str and is_number(i) else i for i in items])


def is_open_end(item: Any) -> bool:
    """JSON has no infinity, so callers write "Infinity", "inf", "+Inf" or a huge number."""
    if type(item) is str:
        return item.strip().lower().removeprefix("+") in ("inf", "infinity", "∞")
    return type(item) in (int, float) and item > LARGEST


def number_or_column(value: Any) -> Array | float:
    return numbers(value) if type(value) in (list, np.ndarray) else number(value)


def labels(value: Any, limits: Limits, path: Path = ()) -> Labels:
    """A column of labels, named in the order in which they first appear."""
    if type(value) is Labels:
        return value
    if is_numeric_array(value) and value.ndim == 1 and value.dtype.kind != "b":
        places = as_indices(value, _SPARSEST * len(value))
        if places is not None:
            return _whole_labels(places)
    items = _items(value, path)
    try:
        distinct, places = _numbered(items)
    except TypeError:
        distinct = items
    # Nothing but text equals text, so such a column needs no second pass.
    if set(map(type, distinct)) != {str}:
        if not (types := set(map(type, items))) <= _LABEL_TYPES:
            _refuse_types(items, _LABEL_TYPES, "text, a number, a boolean or null", path)
        if bool in types and types & {int, float}:  # as keys of a dict, True and 1 are one
            items = [label(item, limits) if type(item) is bool else item for item in items]
            distinct, places = _numbered(items)
    names: dict[str, int] = {}
    codes = []
    try:
        for item in distinct:
            codes.append(-1 if item is None else names.setdefault(label(item, limits), len(names)))
    except InvalidRequest as refusal:
        raise InvalidRequest((*path, items.index(item)), str(refusal)) from None
    return Labels(np.array(codes, np.intp)[places], tuple(names))


def _numbered(items: list[Any]) -> tuple[list[Any], Index]:
    """The distinct items as they first appear, and each item's place among them."""
    seen: defaultdict[Any, int] = defaultdict(count().__next__)
    places = np.fromiter(map(seen.__getitem__, items), np.intp, len(items))
    return list(seen), places


def _whole_labels(places: Index) -> Labels:
    """Small whole numbers, as identifiers mostly are, index a table: none need become an object."""
    rows = np.arange(len(places))
    table = np.full(places.max() + 1, len(rows))
    np.minimum.at(table, places, rows)
    distinct = places[table[places] == rows]
    table[distinct] = rows[: len(distinct)]
    return Labels(table[places], tuple(map(str, distinct.tolist())))


def column(value: Any, as_labels: bool, limits: Limits, path: Path = ()) -> Column:
    """Labels where they are called for or the column holds any text, and otherwise numbers."""
    if as_labels or type(value) is Labels:
        return labels(value, limits, path)
    if is_numeric_array(value):
        return numbers(value, path)
    items = _items(value, path)
    types = set(map(type, items))
    return labels(items, limits, path) if str in types else _numbers(items, types, path)


def predictors(value: Any, categorical: Container[str], limits: Limits) -> Predictors:
    """Named columns, or the rows of a matrix."""
    if type(value) is dict:
        limits.check("max_parameters", len(value), "predictors")
        if not any(name in categorical for name in value) and (short := _as_block(value, limits)):
            return Predictors(short)
        columns = {
            label(name, limits): column(items, name in categorical, limits, (name,))
            for name, items in value.items()
        }
        return Predictors(columns)
    columns = {}
    for index, items in enumerate(_transpose(value, limits)):
        name = f"x{index + 1}"
        try:
            columns[name] = column(items, name in categorical, limits)
        except InvalidRequest as refusal:
            faults = (Fault((*fault.path, index), fault.message) for fault in refusal.faults)
            raise InvalidRequest.of(faults) from None
    return Predictors(columns, named=False)


def _as_block(named: dict[Any, Any], limits: Limits) -> dict[str, Column] | None:
    """Short columns of plain numbers, read as one; None leaves any other to be read by itself."""
    lists = named.values()
    if set(map(type, named)) != {str} or set(map(type, lists)) != {list}:
        return None
    length, *others = set(map(len, lists))
    if others or length > _SHORT_COLUMN:
        return None
    cells = list(chain.from_iterable(lists))
    if not (types := set(map(type, cells))) <= {int, float}:
        return None
    try:
        values = _numbers(cells, types, ())
    except InvalidRequest:
        return None
    label(max(named, key=len), limits)
    return dict(zip(named, values.reshape(len(named), length), strict=True))


def _transpose(rows: Any, limits: Limits) -> list[Any]:
    if type(rows) is np.ndarray and rows.ndim == 2:
        limits.check("max_parameters", rows.shape[1], "predictors")
        return list(np.ascontiguousarray(rows.T))
    if type(rows) is not list or (rows and type(rows[0]) is not list):
        shapes = 'named columns, as in {"x": [1, 2]}, or rows, as in [[1], [2]]'
        raise InvalidRequest((), f"must be {shapes}")
    width = len(rows[0]) if rows else 0
    limits.check("max_parameters", width, "predictors")
    if rows and (set(map(type, rows)) != {list} or set(map(len, rows)) != {width}):
        message = f"must be an array of length {width}, like the first row"
        _refuse_items(rows, lambda row: type(row) is not list or len(row) != width, message, ())
    cells = list(chain.from_iterable(rows))
    return [cells[index::width] for index in range(width)]


def _items(value: Any, path: Path) -> list[Any]:
    value = as_list(value)
    if type(value) is not list:
        hint = "; a column's name needs an uploaded `table`" if type(value) is str else ""
        message = f"must be an array with one entry a row, not {kind_of(value)}{hint}"
        raise InvalidRequest(path, message)
    return value


def _numbers(items: list[Any], types: set[type], path: Path) -> Array:
    if not types <= _NUMBER_TYPES:
        _refuse_types(items, _NUMBER_TYPES, "a number or null", path)
    try:
        values = _in_range(np.array(items, float), path)
    except OverflowError:
        _refuse_items(items, lambda item: abs(item or 0) > LARGEST, OUT_OF_RANGE, path)
    if bool in types and not set(items) <= {0, 1, None}:
        message = "is a boolean among numbers other than 0 and 1; send a number"
        _refuse_items(items, lambda item: type(item) is bool, message, path)
    return values


def _in_range(values: Array, path: Path) -> Array:
    # A sum of squares that is small enough clears every value, with no temporary.
    with np.errstate(all="ignore"):
        if values @ values <= LARGEST:
            return values
    too_large = np.abs(values) > LARGEST
    if too_large.any():
        raise InvalidRequest.of(
            Fault((*path, int(row)), OUT_OF_RANGE) for row in too_large.nonzero()[0]
        )
    return values


def _refuse_types(items: list[Any], types: Container[type], wanted: str, path: Path) -> None:
    raise InvalidRequest.of(
        Fault((*path, row), f"must be {wanted}, not {kind_of(item)}")
        for row, item in enumerate(items)
        if type(item) not in types
    )


def _refuse_items(items: list[Any], is_bad: Callable[[Any], bool], why: str, path: Path) -> None:
    raise InvalidRequest.of(
        Fault((*path, row), why) for row, item in enumerate(items) if is_bad(item)
    )
