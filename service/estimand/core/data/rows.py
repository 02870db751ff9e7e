"""The checked data: one table, or a stack of tables that are fitted side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from estimand.core.data.columns import take
from estimand.core.families.base.family import Family
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import ANY_AMOUNT
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.problem import Column, Labels

_PER_ROW = ("x", "weights", "unweighted", "trials", "offset", "std_errors", "censored")
_PER_ROW_BOUNDS = ("low", "high", "floor", "ceiling")


@dataclass(frozen=True, slots=True, kw_only=True)
class Rows:
    """Arrays are (G, n) for G stacked problems, or (1, n). Only padding has weight 0."""

    x: Array
    """The observation; for `categorical`, its place in `categories`."""
    weights: Array
    """Of each row in the likelihood: its frequency, times its sampling weight if it has one."""
    unweighted: Array | None = None
    """The frequencies alone, where there are sampling weights."""
    trials: Array | None = None
    offset: Array | None = None
    """`offset` + log `exposure`, added to the family's first argument."""
    std_errors: Array | None = None
    censored: Mask | None = None
    """Rows known only to lie in (`low`, `high`]; an end that says nothing is infinite."""
    low: Array | None = None
    high: Array | None = None
    floor: Array | None = None
    """Only values in (`floor`, `ceiling`] could have been seen."""
    ceiling: Array | None = None

    predictors: Mapping[str, Column] = field(default_factory=dict)
    """In a stack, each has the G × n rows one problem after another."""
    factors: Mapping[str, Labels] = field(default_factory=dict)
    """The labels of each entry of `random`."""
    clusters: Index | None = None
    groups: Index | None = None
    """Each row's place in `Data.groups.names`."""
    source: Index | None = None
    """Each row's number in the request, where that is not its place here."""
    categories: tuple[str, ...] = ()
    failure: str | None = None
    """The label that counts as 0, beside `success`."""
    n_dropped: int | None = None
    summarised: bool = False
    """The rows stand in for a `summary`: two for each, at mean ± sd, with half the weight."""

    def __len__(self) -> int:
        return self.weights.shape[1]

    @property
    def n(self) -> Array:
        """The sum of weights of each problem."""
        return self.weights.sum(axis=1)

    @property
    def frequencies(self) -> Array:
        """How many observations each row is."""
        return self.weights if self.unweighted is None else self.unweighted

    @property
    def complete(self) -> bool:
        """Nothing is censored or truncated."""
        return self.censored is None and self.floor is None

    @property
    def at_zero(self) -> Mask:
        """Rows that are known to be exactly 0."""
        return self.x == 0 if self.censored is None else (self.x == 0) & ~self.censored

    def off_zero(self) -> "Rows":
        """With the zeros made padding: each takes its problem's greatest value."""
        greatest = self.x.max(axis=1, keepdims=True, initial=0.0)
        x = np.where(self.at_zero, np.where(greatest > 0, greatest, ANY_AMOUNT), self.x)
        return replace(self, x=x, weights=self.weights * ~self.at_zero)

    def take(self, rows: Index) -> "Rows":
        """Some rows of one table."""
        clusters, groups = (None if c is None else c[rows] for c in (self.clusters, self.groups))
        return replace(
            self.stack(rows[None]),
            factors={name: Labels(c.codes[rows], c.names) for name, c in self.factors.items()},
            clusters=clusters,
            groups=groups,
            source=rows if self.source is None else self.source[rows],
        )

    def stack(self, rows: Index, real: Mask | None = None) -> "Rows":
        """A stack whose problem g has the rows `rows[g]`; where not `real`, they are padding."""
        columns = self._changed(lambda column: column[0][rows])
        if real is not None:
            columns["weights"] *= real
        if "censored" in columns and not columns["censored"].any():
            del columns["censored"], columns["low"], columns["high"]
        return self._with(columns, self._predictors_at(rows.ravel()))

    def alone(self, problem: int) -> "Rows":
        """One problem of a stack, without its padding."""
        table = self._with(self._changed(lambda column: column.reshape(1, -1)), self.predictors)
        return table.stack(problem * len(self) + np.flatnonzero(self.weights[problem])[None])

    def pick(self, places: Index) -> "Rows":
        """Some rows of each stacked problem: `places` is (G, m), or (1, m) for the same in all."""
        return self._with(self._changed(lambda column: np.take_along_axis(column, places, 1)), {})

    def for_problems(self, problems: Index) -> "Rows":
        """Some problems of a stack."""
        places = (problems[:, None] * len(self) + np.arange(len(self))).ravel()
        columns = self._changed(lambda column: column[problems])
        return self._with(columns, self._predictors_at(places))

    def _changed(self, change: Callable[[Any], Any]) -> dict[str, Any]:
        columns = {name: getattr(self, name) for name in _PER_ROW + _PER_ROW_BOUNDS}
        return {name: change(column) for name, column in columns.items() if column is not None}

    def _predictors_at(self, places: Index) -> dict[str, Column]:
        return {name: take(column, places) for name, column in self.predictors.items()}

    def _with(self, columns: dict[str, Any], predictors: Mapping[str, Column]) -> "Rows":
        return Rows(
            **columns, predictors=predictors, categories=self.categories, summarised=self.summarised
        )

    def extents(self) -> tuple[Array, Array]:
        """For each row, a number that its value is at most, and one that it is at least."""
        if self.censored is None or self.low is None or self.high is None:
            return self.x, self.x
        return np.where(self.censored, self.high, self.x), np.where(self.censored, self.low, self.x)

    def has_fixed_limits(self) -> Mask:
        """Problems with censored rows, other than tests stopped at a failure (type II)."""
        if self.censored is None or self.low is None or self.high is None or self.floor is not None:
            return np.zeros(len(self.weights), dtype=bool)
        # As complex numbers, the pairs (problem, value) can be looked up all at once.
        count, real = len(self.weights), self.weights > 0
        pairs = self.x if count == 1 else np.arange(count)[:, None] + 1j * self.x
        at_a_failure = np.isin(pairs, pairs[real & ~self.censored]) & np.isinf(self.high - self.low)
        return (real & self.censored & ~at_a_failure).max(axis=1, initial=False)

    def sample(self, family: Family) -> Sample:
        """The rows on the family's scale. A censored row takes a value that it could have had."""
        if self.censored is None or self.low is None or self.high is None:
            y = family.transform.to_coordinate(self.x)
            return Sample(y, self.weights, self.trials, self.offset)
        at, x = np.flatnonzero(self.censored), self.x.copy()
        low, high = self.low.take(at) + family.support.integer, self.high.take(at)
        middle = np.where(np.isinf(low), high, np.where(np.isinf(high), low, (low + high) / 2))
        x.put(at, np.floor(middle) if family.support.integer else middle)
        y = family.transform.to_coordinate(x)
        known = np.isfinite(y)
        return Sample(np.where(known, y, 0.0), self.weights * known, self.trials, self.offset)
