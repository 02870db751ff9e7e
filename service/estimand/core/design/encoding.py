"""From predictors, levels and interactions to named columns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from operator import mul

import numpy as np

from estimand.core.data.columns import as_labels, positions, present, refuse_repeats, refuse_rows
from estimand.core.data.rows import Rows
from estimand.core.data.table import is_number
from estimand.core.design.columns import TermColumns
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array, Index
from estimand.core.problem import Column, Labels, Problem


@dataclass(frozen=True)
class Encoding:
    """Which columns an equation has. A text predictor has an indicator for each level but one."""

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
        """How many of a predictor's first levels have no column in this term."""
        return 0 if term == (self.saturated,) == (name,) else 1

    def columns(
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
            numbers = [_numbers(predictors, name, path) for name in term if name not in codes]
            places, width = None, 1
            for name in filter(codes.__contains__, term):
                skipped = self._skipped(name, term)
                own, count = codes[name] - skipped, max(len(self.levels[name]) - skipped, 0)
                if places is not None:
                    own = np.where((places < 0) | (own < 0), -1, places * count + own)
                places, width = own, width * count
            found.append(TermColumns(width, reduce(mul, numbers) if numbers else None, places))
        return found


def _numbers(predictors: Mapping[str, Column], name: str, path: Path) -> Array:
    if isinstance(column := predictors[name], Labels):
        raise InvalidRequest((*path, name), "has text, where numbers are needed")
    return column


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
