"""A request's columns at one length, less the rows that are left out."""

import re
from collections.abc import Mapping

import numpy as np

from estimand.core.data.columns import (
    as_labels,
    common_length,
    has_missing,
    is_missing,
    refuse_rows,
    take,
)
from estimand.core.errors import InvalidRequest, Path
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.problem import Column, Data, Labels

_COLUMNS = (
    *("observations", "weights", "sampling_weights", "trials", "exposure", "std_errors", "offset"),
    *("right_censored", "left_censored", "interval_upper", "clusters", "groups"),
)


class Table:
    """Columns by their paths in the request. A single number stands for a whole column."""

    def __init__(self, data: Data) -> None:
        self.given = given = given_columns(data)
        self.length = length_of(given)
        self.source: Index | None = None
        self.n_dropped: int | None = None
        columns = (path for path, c in given.items() if not isinstance(c, float | int))
        self._leave_out([path for path in columns if path != ("interval_upper",)], data)

    def _leave_out(self, needed: list[Path], data: Data) -> None:
        """Rows that say nothing and, if asked, rows with nulls. Other nulls are refused."""
        unused = _without_information(data)
        dropped = None
        for path in needed:
            if not has_missing(column := self.column(path)):
                continue
            missing = is_missing(column)
            missing = missing if unused is None else missing & ~unused
            if not data.drop_missing:
                refuse_rows(missing, path, "is null; give a value, or set drop_missing to true")
            else:
                dropped = missing if dropped is None else dropped | missing
        if data.drop_missing:
            self.n_dropped = 0 if dropped is None else int(dropped.sum())
        masks = [mask for mask in (unused, dropped) if mask is not None and mask.any()]
        if masks:
            self.source = np.flatnonzero(~np.logical_or.reduce(masks))
            self.length = len(self.source)

    def column(self, path: Path) -> Column:
        given = self.given[path]
        if isinstance(given, float | int):
            return np.full(self.length, float(given))
        return given if self.source is None else take(given, self.source)

    def numbers(self, *path: str) -> Array | None:
        if path not in self.given:
            return None
        column = self.column(path)
        if not isinstance(column, Labels):
            return column
        is_text = np.array([not is_number(name) for name in column.names], dtype=bool)
        self.refuse(is_text[column.codes], path, "is text, where a number is needed")
        if self.length:
            raise InvalidRequest(path, "has numbers in quotes; send them as numbers")
        return np.empty(0)

    def codes(self, name: str) -> Index | None:
        return as_labels(self.column((name,))).codes if (name,) in self.given else None

    def refuse(self, bad: Mask, path: Path, message: str) -> None:
        if isinstance(self.given[path], float | int) and bad.any():
            raise InvalidRequest(path, message)
        refuse_rows(bad, path, message, self.source)


def _without_information(data: Data) -> Mask | None:
    """Rows of weight 0, and counts of 0 at an exposure of 0, which have probability 1."""
    zeros = [column == 0 for column in (data.weights, data.sampling_weights) if column is not None]
    unused = np.logical_or.reduce(zeros) if zeros else None
    if not (isinstance(data.exposure, np.ndarray) and isinstance(data.observations, np.ndarray)):
        return unused
    certain = (data.exposure == 0) & (data.observations == 0)
    # These two would say that the count is above 0.
    if data.right_censored is not None:
        certain &= data.right_censored == 0
    if data.interval_upper is not None:
        certain &= ~(data.interval_upper > 0)
    return certain if unused is None else certain | unused


def is_number(text: str) -> bool:
    return (
        re.fullmatch(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*", text) is not None
    )


def length_of(given: Mapping[Path, Column | float]) -> int:
    """The number of rows, on which all columns must agree."""
    lengths = {path: len(c) for path, c in given.items() if not isinstance(c, float | int)}
    return common_length(lengths, "every column needs one entry a row")


def given_columns(data: Data) -> dict[Path, Column | float]:
    found: dict[Path, Column | float | None] = {(n,): getattr(data, n) for n in _COLUMNS}
    if summary := data.summary:
        found = {("summary", part): getattr(summary, part) for part in ("n", "mean", "sd")} | found
    if histogram := data.histogram:
        found = {("histogram", p): getattr(histogram, p) for p in ("upper", "counts")} | found
    if truncation := data.truncation:
        found |= {("truncation", end): getattr(truncation, end) for end in ("lower", "upper")}
    if data.predictors:
        found |= {("predictors", name): c for name, c in data.predictors.columns.items()}
    found |= {("random", name, "labels"): entry.labels for name, entry in data.random.items()}
    return {path: column for path, column in found.items() if column is not None}
