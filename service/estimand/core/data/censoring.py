"""Every kind of censoring, and truncation, as intervals (low, high]."""

from dataclasses import replace

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.data.table import Table
from estimand.core.errors import InvalidRequest
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array, Mask


def with_censoring(rows: Rows, table: Table, family: Family) -> Rows:
    """The rows with their truncation's window, and with an interval for each that is censored."""
    x, observations = rows.x[0], ("observations",)
    censored, low, high = _intervals(x, table)
    floor, ceiling = _window(table, family)
    if floor is not None and ceiling is not None:
        seen = (x > floor if family.support.integer else x >= floor) & (x <= ceiling)
        message = "is outside `truncation`, so could not have been seen; correct one of them"
        table.refuse(~censored & ~seen, observations, message)
        low, high = np.maximum(low, floor), np.minimum(high, ceiling)
        table.refuse(censored & (low >= high), observations, message)
        floor, ceiling = _within_support(floor, ceiling, rows, family)
        if np.isfinite(floor).any() or np.isfinite(ceiling).any():
            rows = replace(rows, floor=floor[None], ceiling=ceiling[None])
    if not censored.any():
        return rows

    low, high = _within_support(low, high, rows, family)
    lowest, highest = _ends(rows, family)
    impossible = (low >= highest) | (high <= lowest) | (low >= high) | (x < lowest)
    message = f"is censored outside the support of {family.name}, which needs {family.support.text}"
    table.refuse(censored & impossible, observations, message)
    return replace(rows, censored=censored[None], low=low[None], high=high[None])


def _intervals(x: Array, table: Table) -> tuple[Mask, Array, Array]:
    """Which rows are censored, and each row's two ends. Both of an exact row's are its value."""
    right, left = _flags(table, "right_censored"), _flags(table, "left_censored")
    if (right & left).any():
        table.refuse(right & left, ("left_censored",), "is set with right_censored; choose one")
    censored, low, high = right | left, x.copy(), x.copy()
    # Indices are several times as fast as a mask that follows no pattern.
    low[np.flatnonzero(left)], high[np.flatnonzero(right)] = -np.inf, np.inf
    if (upper := table.numbers("interval_upper")) is None:
        return censored, low, high
    # Equal ends are an exact value, and an infinite end repeats what `right_censored` says.
    binned = ~np.isnan(upper) & (upper != x) & ~(right & (upper == np.inf))
    path = ("interval_upper",)
    table.refuse(binned & censored, path, "is set on a censored row; make it null")
    table.refuse(upper < x, path, "is below the observation; the two are an interval's ends")
    return censored | binned, low, np.where(binned, upper, high)


def _flags(table: Table, name: str) -> Mask:
    column = table.numbers(name)
    if column is None:
        return np.zeros(table.length, dtype=bool)
    table.refuse((column != 0) & (column != 1), (name,), "must be true or false, or 0 or 1")
    return column == 1


def _window(table: Table, family: Family) -> tuple[Array | None, Array | None]:
    """`truncation` includes its lower end, so for counts and zeros the floor lies below that."""
    lower, upper = table.numbers("truncation", "lower"), table.numbers("truncation", "upper")
    if lower is not None and upper is not None:
        table.refuse(upper <= lower, ("truncation", "upper"), "must be above truncation's lower")
    if lower is None and upper is None:
        return None, None
    floor = np.full(table.length, -np.inf) if lower is None else lower
    ceiling = np.full(table.length, np.inf) if upper is None else upper
    if family.support.atom and table.length and (floor > 0).all():
        message = "leaves no zero to be seen, so nothing tells of `zeros`; remove one of them"
        raise InvalidRequest(("truncation", "lower"), message)
    if family.support.integer:
        return np.ceil(floor) - 1, ceiling
    return np.where(family.support.atom & (floor == 0), -np.inf, floor), ceiling


def _ends(rows: Rows, family: Family) -> tuple[float, Array | float]:
    """The support as (lowest, highest]."""
    highest = family.support.upper if rows.trials is None else rows.trials[0]
    return family.support.lower - (family.support.integer or family.support.atom), highest


def _within_support(low: Array, high: Array, rows: Rows, family: Family) -> tuple[Array, Array]:
    """An end at or past the edge of the support says nothing, and becomes infinite."""
    if family.support.integer:
        low, high = np.floor(low), np.floor(high)
    lowest, highest = _ends(rows, family)
    is_past = (high >= highest) & (high < np.inf)
    return np.where(low <= lowest, -np.inf, low), np.where(is_past, np.inf, high)
