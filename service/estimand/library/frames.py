"""The caller's tables and columns as a `ColumnSource`. Neither pandas nor Polars is imported."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from types import NoneType
from typing import Any

import numpy as np

from estimand.api import columns
from estimand.api.tables.header import find_column
from estimand.api.tables.readings import TableLayout
from estimand.api.tables.source import SourceColumn, SourceTable, Wanted
from estimand.api.tables.typed import StoredLabels, StoredNumbers
from estimand.core.errors import InvalidRequest, Path
from estimand.core.limits import Limits
from estimand.library.values import is_from, json_cells, read_only


@dataclass(frozen=True, slots=True)
class CallerTable:
    names: Sequence[str]
    at: Callable[[int], Any]
    """The column at a place. Those that no field names are never touched."""


def is_frame(value: object) -> bool:
    return (
        is_from(value, "pandas", "DataFrame")
        or is_from(value, "polars", "DataFrame")
        or is_from(value, "pyarrow", "Table", "RecordBatch")
    )


def is_series(value: object) -> bool:
    """A column that has types of its own, such as nulls among integers, or ordered categories."""
    return (
        is_from(value, "pandas", "Series", "Index", "Categorical")
        or is_from(value, "pandas.api.extensions", "ExtensionArray")
        or is_from(value, "polars", "Series")
        or is_from(value, "pyarrow", "Array", "ChunkedArray")
    )


def columns_of(table: Any) -> CallerTable:
    if isinstance(table, Mapping):
        return CallerTable([*map(str, table)], [*table.values()].__getitem__)
    if is_from(table, "pandas", "DataFrame"):
        return _of_pandas(table)
    if is_from(table, "polars", "DataFrame"):
        return CallerTable(table.columns, table.to_series)
    if is_from(table, "pyarrow", "Table", "RecordBatch"):
        return CallerTable(table.column_names, table.column)
    kinds = "a pandas or Polars DataFrame, an Arrow table or a mapping of columns"
    way_out = "pass a single column as `observations`"
    raise InvalidRequest((), f"the table must be {kinds}, not {type(table).__name__}; {way_out}")


def _of_pandas(frame: Any) -> CallerTable:
    """The named levels of its index are columns too, after the others."""
    own = frame.columns.tolist()
    levels = [name for name in frame.index.names if name is not None and name not in own]

    def at(place: int) -> Any:
        if place < len(own):
            return frame.iloc[:, place]
        return frame.index.get_level_values(levels[place - len(own)])

    return CallerTable([*map(str, own), *map(str, levels)], at)


@dataclass(frozen=True, slots=True)
class MemorySource:
    table: CallerTable
    given: Mapping[str, Any]
    """Columns that stood in the request itself, by the names that took their place."""
    limits: Limits

    def read(self, wanted: Wanted | None) -> SourceTable:
        paths = dict.fromkeys(self.table.names, ()) if wanted is None else wanted
        found = {name: self._find(name, path) for name, path in paths.items()}
        _refuse_unaligned([(paths[name], values) for name, values in found.items()])
        typed = {name: _typed(values, paths[name], self.limits) for name, values in found.items()}
        rows = max(map(len, found.values()), default=0)
        return SourceTable(typed, TableLayout(format="arrow", rows=rows))

    def _find(self, name: str, path: Path) -> Any:
        if name in self.given:
            return self.given[name]
        values = self.table.at(find_column(self.table.names, name, path))
        is_vector = isinstance(values, np.ndarray) and values.ndim == 1
        if not (is_vector or isinstance(values, list | tuple | range) or is_series(values)):
            message = f"column {name!r} must be a list, a Series or an array of one dimension"
            raise InvalidRequest(path, message)
        return values


def _refuse_unaligned(found: Sequence[tuple[Path, Any]]) -> None:
    """Rows are matched by position, which is wrong for Series whose indexes say otherwise."""
    firsts: dict[tuple[bool, int], tuple[Path, Any]] = {}
    for path, values in found:
        if is_from(values, "pandas", "Series"):
            rows = ("predict" in path[:1], len(values))
            other, index = firsts.setdefault(rows, (path, values.index))
            if not index.equals(values.index):
                cause = f"has another index than {'/'.join(map(str, other))}"
                way_out = "align them, or pass .to_numpy() to match rows by position"
                raise InvalidRequest(path, f"{cause}; {way_out}")


def _typed(values: Any, path: Path, limits: Limits) -> SourceColumn:
    if is_from(values, "pandas", "Series", "Index") and isinstance(values.dtype, np.dtype):
        values = values.to_numpy()
    if columns.is_numeric_array(values):
        return StoredNumbers(read_only(values), limits)
    if is_series(values) or (type(values) is np.ndarray and values.dtype.kind in "mM"):
        if (column := _by_arrow(values, path, limits)) is not None:
            return column
        values = values.to_list() if hasattr(values, "to_list") else values
    return _of_objects(values.tolist() if isinstance(values, np.ndarray) else values, path, limits)


def _of_objects(items: Any, path: Path, limits: Limits) -> SourceColumn:
    """As JSON's arrays are read: any text makes labels of them all."""
    if isinstance(next(iter(items), None), date) and (dates := _by_arrow(items, path, limits)):
        return dates
    cells = json_cells(items, path)
    types = set(map(type, cells)) - {NoneType}
    if str in types:
        return StoredLabels(columns.labels(cells, limits, path))
    if types in ({bool}, {int}):  # as labels, true is not 1, and long integers stay distinct
        with suppress(OverflowError):
            whole = np.array([cell or 0 for cell in cells], bool if bool in types else np.int64)
            return StoredNumbers(whole, limits, np.array([cell is None for cell in cells]))
    return StoredNumbers(columns.numbers(cells, path), limits)


def _by_arrow(values: Any, path: Path, limits: Limits) -> SourceColumn | None:
    """None where Arrow has no type for them."""
    import pyarrow as pa

    from estimand.api.tables.arrow import ArrowColumn

    is_predictor = "predictors" in path[:2]
    if is_from(getattr(values, "dtype", None), "pandas", "PeriodDtype", "IntervalDtype"):
        values = values.astype("category")
    if is_from(getattr(values, "dtype", None), "pandas", "CategoricalDtype"):
        values = getattr(values, "array", values)
        if values.categories.inferred_type in ("interval", "period", "mixed", "mixed-integer"):
            values = values.rename_categories(str)
        # As in statsmodels and R, the first category is the reference, ordered or not.
        values = values.as_ordered() if is_predictor else values
    try:
        if is_from(values, "polars", "Series") and not values.dtype.is_object():
            values = values.to_arrow()
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = pa.array(values, from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        return None
    array = values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    is_unordered = pa.types.is_dictionary(array.type) and not array.type.ordered
    if is_unordered and not is_predictor and pa.types.is_primitive(array.type.value_type):
        array = array.cast(array.type.value_type)  # an outcome of 0 and 1 is still numbers
    return ArrowColumn(array, limits)
