"""From predictors, levels and interactions to named columns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from estimand.core.data.columns import as_labels, positions, present, refuse_repeats, refuse_rows
from estimand.core.data.rows import Rows
from estimand.core.data.table import is_number
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array, Index
from estimand.core.problem import Column, Labels, Problem


class TermColumns(NamedTuple):
    """The columns of one term. Row i has `values[i]` in column `places[i]`, and 0 in the rest."""

    width: int
    values: Array | None
    """None for all ones."""
    places: Index | None
    """None for a single column; −1 for a row at a reference level."""
    sign: float = 1.0
    """What a single column with no `values` holds in every row."""

    @property
    def is_numeric(self) -> bool:
        return self.places is None and self.values is not None

    def take(self, rows: slice) -> "TermColumns":
        values = None if self.values is None else self.values[rows]
        places = None if self.places is None else self.places[rows]
        return TermColumns(self.width, values, places, self.sign)


@dataclass(frozen=True)
class Encoding:
    intercept: bool
    terms: tuple[tuple[str, ...], ...]
    """Each predictor, then each interaction."""
    levels: Mapping[str, list[str]]
    saturated: str | None
    """The text predictor that keeps its first level, in a model with no intercept."""
    named: bool = True
    """False where the predictors came as rows of a matrix."""

    inferred: frozenset[str] = frozenset()
    """The predictors whose levels nobody stated, so that they are whatever these rows have."""
    given: tuple[str, ...] = ()
    """Every predictor of the model, where `equations` leave some out of these terms."""
    subtracts_intercept: bool = False
    """The intercept's column is −1, as a cut's is."""

    @cached_property
    def predictors(self) -> list[str]:
        return list(self.given or dict.fromkeys(name for term in self.terms for name in term))

    @property
    def names(self) -> list[str]:
        """What goes in `coef[…]`, for each column after the intercept."""
        return [name for term in self.terms for name in self.names_of(term)]

    @property
    def intercept_columns(self) -> list[TermColumns]:
        sign = -1.0 if self.subtracts_intercept else 1.0
        return [TermColumns(1, None, None, sign)] if self.intercept else []

    def names_of(self, term: tuple[str, ...]) -> Iterator[str]:
        parts = (
            [f"{name}={level}" for level in self.levels[name][self._skipped(name, term) :]]
            if name in self.levels
            else [name]
            for name in term
        )
        return map(":".join, product(*parts))

    def width(self, term: tuple[str, ...]) -> int:
        counts = (len(self.levels[n]) - self._skipped(n, term) for n in term if n in self.levels)
        return math.prod(max(count, 0) for count in counts)

    def _skipped(self, name: str, term: tuple[str, ...]) -> int:
        return 0 if term == (self.saturated,) == (name,) else 1

    def blocks(
        self, predictors: Mapping[str, Column], path: Path, source: Index | None = None
    ) -> list[TermColumns]:
        """The intercept's columns, then each term's. Errors point under `path`."""
        codes = {}
        for name, levels in self.levels.items():
            labels = as_labels(predictors[name])
            codes[name] = positions(labels, levels)
            if (unseen := codes[name] < 0).any():
                label = labels.names[labels.codes[unseen.argmax()]]
                message = f"is not a level of {name!r} (the first such is {label!r})"
                refuse_rows(unseen, (*path, name), f"{message}; use one of its `levels`", source)
        found = self.intercept_columns
        for term in self.terms:
            values, places, width = None, None, 1
            for name in term:
                column = predictors[name]
                if name in codes:
                    skipped = self._skipped(name, term)
                    own, count = codes[name] - skipped, len(self.levels[name]) - skipped
                    both = own if places is None else places * count + own
                    width *= max(count, 0)
                    places = (
                        both if places is None else np.where((places < 0) | (own < 0), -1, both)
                    )
                elif isinstance(column, Labels):
                    raise InvalidRequest((*path, name), "has text, where numbers are needed")
                else:
                    values = column if values is None else values * column
            found.append(TermColumns(width, values, places))
        return found


def dense(terms: list[TermColumns], count: int) -> Array:
    """The terms as one matrix with a row for each column."""
    matrix = np.empty((sum(term.width for term in terms), count))
    start = 0
    for term in terms:
        if term.places is None:
            matrix[start] = term.sign if term.values is None else term.values
        else:
            matrix[start : start + term.width] = 0
            rows = np.flatnonzero(term.places >= 0)
            values = 1.0 if term.values is None else term.values[rows]
            matrix[start + term.places[rows], rows] = values
        start += term.width
    return matrix


def read_encoding(problem: Problem, family: Family, rows: Rows) -> Encoding:
    data, levels = problem.data, {}
    for name, column in rows.predictors.items():
        if name in data.levels:
            levels[name] = list(data.levels[name])
            refuse_repeats(levels[name], ("levels", name))
        elif isinstance(column, Labels):
            levels[name] = sorted(present(column))
            _refuse_numbers_in_text(name, levels[name], problem)
    for i, term in enumerate(data.interactions):
        for j, name in enumerate(term):
            if name not in rows.predictors:
                raise unknown_name(("interactions", i, j), "predictor", name, rows.predictors)
    intercept = data.intercept is not False
    terms = (*((name,) for name in rows.predictors), *map(tuple, data.interactions))
    saturated = None if intercept else next(iter(levels), None)
    inferred = frozenset(levels.keys() - data.levels.keys())
    named = data.predictors is None or data.predictors.named
    encoding = Encoding(intercept, terms, levels, saturated, named, inferred, (), family.ordered)

    equations = len(family.predicted)
    widths = {term: encoding.width(term) for term in terms}
    count = intercept + sum(widths[term] for term in terms)
    widest = ":".join(max(widths, key=widths.__getitem__, default=()))
    what = f"coefficients, after levels and interactions expand ({widest!r} makes the most)"
    problem.limits.check("max_parameters", count * equations, what)
    problem.limits.check("max_design_cells", count * equations * len(rows), "rows × coefficients")
    if not count:
        raise InvalidRequest(("predictors",), "leave no coefficient to estimate; add a predictor")
    names = encoding.names
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        field = "interactions" if data.interactions else "predictors"
        raise InvalidRequest((field,), f"coef[{twice}] would appear twice; remove or rename one")
    return encoding


def _refuse_numbers_in_text(name: str, levels: list[str], problem: Problem) -> None:
    problem.limits.check("max_parameters", len(levels) - 1, f"levels of the predictor {name!r}")
    if any(map(is_number, levels)):
        message = "mixes numbers and text, or has numbers in quotes; send plain numbers"
        raise InvalidRequest(("predictors", name), f"{message}, or list its `levels`")
