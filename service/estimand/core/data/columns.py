"""Small operations on columns, and the refusal of bad rows."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.errors import MAX_FAULTS, Fault, InvalidRequest, Path
from estimand.core.numerics.arrays import Index, Mask
from estimand.core.problem import Column, Labels


def refuse_rows(bad: Mask, path: Path, message: str, source: Index | None = None) -> None:
    """Refuse the rows where `bad` holds; `source` has their numbers where rows were dropped."""
    if bad.any():
        rows = np.flatnonzero(bad)[:MAX_FAULTS]
        first, *others = (rows if source is None else source[rows]).tolist()
        raise InvalidRequest((*path, first), message, (Fault((*path, r), message) for r in others))


def common_length(lengths: Mapping[Path, int], way_out: str, under: Path = ()) -> int:
    """That of all these columns; 1 where there is none."""
    first, count = next(iter(lengths.items()), ((), 1))
    for path, length in lengths.items():
        if length != count:
            message = f"has {length} rows, but {'/'.join(map(str, first))} has {count}"
            raise InvalidRequest((*under, *path), f"{message}; {way_out}")
    return count


def is_missing(column: Column) -> Mask:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def has_missing(column: Column) -> bool:
    if isinstance(column, Labels):
        return bool(is_missing(column).any())
    # Only a NaN makes a sum of squares NaN, and it is far quicker than a mask, long or short.
    return math.isnan(column.dot(column))


def take(column: Column, rows: Index) -> Column:
    return Labels(column.codes[rows], column.names) if isinstance(column, Labels) else column[rows]


def as_labels(column: Column) -> Labels:
    """Numbers as text, so that 1 and "1" are one label. The column has no nulls."""
    if isinstance(column, Labels):
        return column
    values, codes = np.unique(column, return_inverse=True)
    return Labels(codes, tuple(str(int(v)) if v.is_integer() else repr(v) for v in values.tolist()))


def present(labels: Labels) -> list[str]:
    """The labels that some row has."""
    counts = np.bincount(labels.codes, minlength=len(labels.names))
    return [labels.names[code] for code in np.flatnonzero(counts)]


def positions(labels: Labels, order: Sequence[str]) -> Index:
    """Each row's place in `order`, or −1 where its label is not there."""
    place = {name: i for i, name in enumerate(order)}
    return np.array([place.get(name, -1) for name in labels.names], dtype=np.intp)[labels.codes]


def refuse_repeats(names: Sequence[str], path: Path) -> None:
    seen: set[str] = set()
    for i, name in enumerate(names):
        if name in seen:
            raise InvalidRequest((*path, i), f"{name!r} is listed twice; list each label once")
        seen.add(name)
