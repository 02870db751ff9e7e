"""Which fields of a request are columns, and how a request names one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from estimand.api import columns
from estimand.core.errors import InvalidRequest, Path
from estimand.core.limits import Limits


class ColumnRole(Enum):
    OUTCOME = auto()
    PREDICTOR = auto()
    NUMBERS = auto()
    COUNTS = auto()
    UPPER_BOUNDS = auto()
    """Numbers, among which infinity is an open end."""
    FLAGS = auto()
    LABELS = auto()


# Paths in a request, in which `*` is any key, and what the column at each holds.
COLUMN_FIELDS: Mapping[tuple[str, ...], ColumnRole] = {
    ("observations",): ColumnRole.OUTCOME,
    ("predictors", "*"): ColumnRole.PREDICTOR,
    ("weights",): ColumnRole.NUMBERS,
    ("sampling_weights",): ColumnRole.NUMBERS,
    ("trials",): ColumnRole.COUNTS,
    ("exposure",): ColumnRole.NUMBERS,
    ("std_errors",): ColumnRole.NUMBERS,
    ("offset",): ColumnRole.NUMBERS,
    ("right_censored",): ColumnRole.FLAGS,
    ("left_censored",): ColumnRole.FLAGS,
    ("interval_upper",): ColumnRole.UPPER_BOUNDS,
    ("truncation", "lower"): ColumnRole.NUMBERS,
    ("truncation", "upper"): ColumnRole.NUMBERS,
    ("summary", "n"): ColumnRole.COUNTS,
    ("summary", "mean"): ColumnRole.NUMBERS,
    ("summary", "sd"): ColumnRole.NUMBERS,
    ("histogram", "upper"): ColumnRole.UPPER_BOUNDS,
    ("histogram", "counts"): ColumnRole.NUMBERS,
    ("groups",): ColumnRole.LABELS,
    ("clusters",): ColumnRole.LABELS,
    ("random", "*", "labels"): ColumnRole.LABELS,
    ("predict", "predictors", "*"): ColumnRole.PREDICTOR,
    ("predict", "trials"): ColumnRole.COUNTS,
    ("predict", "exposure"): ColumnRole.NUMBERS,
    ("predict", "offset"): ColumnRole.NUMBERS,
    ("predict", "random", "*"): ColumnRole.LABELS,
}

_KEYS = ("column", "equals", "as", "blank", "levels", "missing")


@dataclass(frozen=True, slots=True)
class ColumnReference:
    """A field's request for a column."""

    path: Path
    role: ColumnRole
    column: str
    equals: tuple[str, ...] = ()
    """The labels that make a row true."""
    read_as: str | None = None
    blank: float | None = None
    """The number that a blank stands for."""
    levels: tuple[str, ...] = ()
    """Labels that are meant as they are spelt."""
    missing: tuple[str, ...] = ()
    """Further spellings of null."""


def find_references(document: dict[str, Any], limits: Limits) -> Iterator[ColumnReference]:
    """The fields that name a column. A list of predictors becomes an object on the way."""
    for pattern, role in COLUMN_FIELDS.items():
        if role is ColumnRole.PREDICTOR:
            for path, value in _matches(document, pattern[:-1], (), limits):
                holder(document, path)[path[-1]] = _by_name(value, path)
        for path, value in _matches(document, pattern, (), limits):
            if type(value) in (str, dict):
                yield _reference(path, role, value, limits)


def holder(document: dict[str, Any], path: Path) -> Any:
    """The object that holds the field at `path`."""
    node: Any = document
    for key in path[:-1]:
        node = node[key]
    return node


def copy_objects(node: Any) -> Any:
    """A document whose fields can be replaced without changing the caller's."""
    return {key: copy_objects(item) for key, item in node.items()} if type(node) is dict else node


def _matches(
    node: Any, pattern: tuple[str, ...], path: Path, limits: Limits
) -> Iterator[tuple[Path, Any]]:
    if not pattern:
        yield path, node
    elif type(node) is dict and pattern[0] == "*":
        limits.check("max_parameters", len(node), f"columns under {path[-1]}")
        for key, item in node.items():
            yield from _matches(item, pattern[1:], (*path, key), limits)
    elif type(node) is dict and pattern[0] in node:
        yield from _matches(node[pattern[0]], pattern[1:], (*path, pattern[0]), limits)


def _by_name(value: Any, path: Path) -> Any:
    """["age", {"column": "zip", …}] as {"age": "age", "zip": {"column": "zip", …}}."""
    items = [value] if type(value) is str else value
    if type(items) is not list:
        return value
    names = [item.get("column") if type(item) is dict else item for item in items]
    if not all(type(name) is str for name in names):
        return value
    if len(set(names)) < len(names):
        raise InvalidRequest(path, "names a column twice; name each once")
    return dict(zip(names, items, strict=True)) or None


def _reference(path: Path, role: ColumnRole, value: Any, limits: Limits) -> ColumnReference:
    given = {"column": value} if type(value) is str else value
    if type(given.get("column")) is not str or not given.keys() <= set(_KEYS):
        forms = f'a column\'s name, or {{"column": NAME}} with any of {", ".join(_KEYS[1:])}'
        raise InvalidRequest(path, f"must be {forms}")
    if given.get("as") not in (None, "number", "text"):
        raise InvalidRequest((*path, "as"), 'must be "number" or "text"')

    def labels_of(key: str) -> tuple[str, ...]:
        items = [] if given.get(key) is None else given[key]
        items = items if type(items) is list else [items]
        limits.check("max_groups", len(items), f"labels under {key}")
        return tuple(columns.label(item, limits, (*path, key)) for item in items)

    blank = given.get("blank")
    return ColumnReference(
        path,
        role,
        columns.label(given["column"], limits),
        labels_of("equals"),
        given.get("as"),
        None if blank is None else columns.number(blank, (*path, "blank")),
        labels_of("levels"),
        labels_of("missing"),
    )
