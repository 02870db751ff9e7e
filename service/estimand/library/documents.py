"""From keyword arguments and a table to the document that an `Operation` takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from estimand.api import columns
from estimand.api.tables.filling import FilledRequest, fill
from estimand.api.tables.references import COLUMN_FIELDS
from estimand.core.errors import InvalidRequest, Path
from estimand.core.limits import Limits
from estimand.library.answers import Answer
from estimand.library.frames import MemorySource, columns_of, is_frame, is_series
from estimand.library.values import JSON_SCALARS, is_from, json_cells, json_scalar, read_only


def read_request(
    request: Mapping[str, Any], table: Any, limits: Limits
) -> tuple[dict[str, Any], FilledRequest | None]:
    """The document and, if columns were filled in, what can place a fault among them."""
    converter = _Converter(limits)
    document = converter.convert(_with_needed_columns(request), ())
    if table is None and not converter.series:
        return document, None
    source = MemorySource(columns_of({} if table is None else table), converter.series, limits)
    filled = fill(document, source, limits, made_up=converter.series)
    return filled.document, filled


def _with_needed_columns(request: Mapping[str, Any]) -> Mapping[str, Any]:
    """A frame of new rows may have other columns than the predictors, as the table may."""
    predict, fit = request.get("predict"), request.get("fit")
    if not (isinstance(predict, Mapping) and is_frame(predict.get("predictors"))):
        return request
    model = fit.get("model") if isinstance(fit, Mapping) else request
    names = model.get("predictors") if isinstance(model, Mapping) else None
    names = columns_of(names).names if is_frame(names) else [names] if type(names) is str else names
    if not isinstance(names, list | tuple | Mapping):
        return request
    named = (each.get("column") if isinstance(each, Mapping) else each for each in names)
    names = {name for name in named if isinstance(name, str)}
    new = columns_of(predict["predictors"])
    needed = {name: new.at(place) for place, name in enumerate(new.names) if name in names}
    return {**request, "predict": {**predict, "predictors": needed}} if needed else request


@dataclass(frozen=True, slots=True)
class _Converter:
    """Copies a request in JSON's types. Columns of plain numbers stay in their arrays."""

    limits: Limits
    series: dict[str, Any] = field(default_factory=dict)
    """Typed columns, which are read as a table's are, by the names that take their place."""

    def convert(self, value: Any, path: Path) -> Any:
        if type(value) in JSON_SCALARS or isinstance(value, str | bytes | np.generic):
            return _setting(value, path)
        self.limits.check("max_nesting", len(path), "depth of nesting")
        if isinstance(value, Mapping):
            return self._object(value.items(), path)
        if isinstance(value, np.ndarray):
            return self._array(value, path)
        if isinstance(value, list | tuple):
            return self._list(value, path)
        if isinstance(value, Answer):
            raise InvalidRequest(path, "is a whole result; pass its `fit`, or its `posterior`")
        if is_frame(value):
            frame = columns_of(value)
            own = frame.names[: value.shape[1]]  # and no level of an index
            return self._object(((name, frame.at(i)) for i, name in enumerate(own)), path)
        if is_series(value) and _holds_column(path):
            self.series[name := f"<{len(self.series) + 1}: {str(path[-1])[:80]}>"] = value
            return name
        if is_from(value, "pandas", "Series") and value.index.inferred_type == "string":
            return self._object(value.items(), path)
        if isinstance(value, set | frozenset):
            raise InvalidRequest(path, "is a set, which has no order; give a list")
        return self._list(value, path) if isinstance(value, Iterable) else _setting(value, path)

    def _object(self, items: Iterable[tuple[Any, Any]], path: Path) -> dict[str, Any]:
        found = {}
        for key, item in items:
            name = (
                key if type(key) is str else columns.label(_setting(key, path), self.limits, path)
            )
            if name in found:
                raise InvalidRequest(path, f"has {name[:80]!r} twice; keep one")
            found[name] = self.convert(item, (*path, name))
        return found

    def _array(self, array: np.ndarray, path: Path) -> Any:
        if not np.ma.is_masked(array):
            array = np.asarray(array)
        has_rows = path[-1:] == ("predictors",) if array.ndim == 2 else _holds_column(path)
        if has_rows and array.ndim and array.size and columns.is_numeric_array(array):
            return read_only(array)
        if array.dtype.kind in "mM":
            raise InvalidRequest(path, f"holds dates or times ({array.dtype}); give numbers")
        return self.convert(array.tolist(), path)

    def _list(self, items: Iterable[Any], path: Path) -> list[Any]:
        """A list of cells, or else one of lists or objects, such as the rows of a matrix."""
        items = list(items)
        if _holds_column(path) or not any(map(_is_container, set(map(type, items)))):
            return json_cells(items, path)
        return [self.convert(item, (*path, place)) for place, item in enumerate(items)]


def _is_container(kind: type) -> bool:
    return kind not in JSON_SCALARS and issubclass(kind, Iterable) and not issubclass(kind, str)


def _setting(value: Any, path: Path) -> Any:
    """A lone value. As a null, NaN would quietly give a field its default."""
    value = json_scalar(value, path)
    if value != value:
        raise InvalidRequest(path, "is NaN; give a number, or None to leave it out")
    return value


def _holds_column(path: Path) -> bool:
    """Whether the field at `path` has one entry a row."""
    if path in COLUMN_FIELDS:
        return True
    patterns = ((*path[:i], "*", *path[i + 1 :]) for i, key in enumerate(path) if type(key) is str)
    return any(pattern in COLUMN_FIELDS for pattern in patterns)
