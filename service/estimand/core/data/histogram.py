"""A histogram's buckets, as weighted rows that are each known to lie in (low, high]."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.data.columns import refuse_rows
from estimand.core.data.table import given_columns, length_of
from estimand.core.errors import Fault, InvalidRequest
from estimand.core.families.base.support import Support
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.problem import Data, Labels

_UPPER, _COUNTS = ("histogram", "upper"), ("histogram", "counts")
_REPLACED = (
    *("observations", "summary", "success", "categories", "weights", "sampling_weights"),
    *("right_censored", "left_censored", "interval_upper"),
)
# As a share of a running total: sums of rates that should be equal differ by this much rounding.
_ROUNDING = 1e-11
# Counts of this many buckets that rise all the way to an open one are almost surely running totals.
_TELLING_BUCKETS = 5


@dataclass(frozen=True, slots=True)
class Buckets:
    """In the order of the request."""

    low: Array
    high: Array
    counts: Array
    """Of each bucket alone."""
    series: Index
    """Which histogram each is in. Its buckets agree in every other column, as `groups`."""


def read_buckets(data: Data) -> Buckets:
    histogram = data.histogram
    assert histogram is not None
    for name in _REPLACED:
        if getattr(data, name) is not None:
            raise InvalidRequest((name,), "cannot go with `histogram`; send one or the other")
    series, given = _series(data), histogram.counts
    refuse_rows(np.isnan(given), _COUNTS, "is null; give 0 for an empty bucket")
    refuse_rows(given < 0, _COUNTS, "is negative; give 0 or more")
    high = _with_open_ends(histogram.upper, series)
    below = _bucket_below(high, series)
    low, previous = np.where(below < 0, -np.inf, high[below]), np.where(below < 0, 0, given[below])
    message = "is there twice; add up its counts, or tell the histograms apart by `groups`"
    refuse_rows(low == high, _UPPER, message)

    counts = given - previous
    counts[np.abs(counts) <= _ROUNDING * given] = 0
    if histogram.cumulative:
        message = "is less than the count of the bucket below, so these are not `cumulative`"
        refuse_rows(counts < 0, _COUNTS, f"{message}; correct one of them")
        return Buckets(low, high, counts, series)
    is_long = np.bincount(series, minlength=1).max() >= _TELLING_BUCKETS and np.isinf(high).any()
    if histogram.cumulative is None and is_long and (counts >= 0).all() and given.any():
        message = "is needed, since the counts never fall: true if each includes those below it"
        raise InvalidRequest(("histogram", "cumulative"), f"{message}, as in Prometheus")
    return Buckets(low, high, given, series)


def as_censored_rows(data: Data, support: Support) -> Data:
    """A bucket with room for one value only is that value, exactly."""
    buckets = read_buckets(data)
    low, high = buckets.low, buckets.high
    is_first = low < support.lower if support.integer or support.atom else low <= support.lower
    is_first |= low == -np.inf
    message = "leaves every value in one bucket, which says nothing of them; give finer buckets"
    refuse_rows(is_first & np.isinf(high) & (buckets.counts > 0), _UPPER, message)
    if support.integer:
        is_exact = np.floor(high) - np.maximum(np.floor(low), support.lower - 1) == 1
    else:
        is_exact = is_first & (high == 0) & support.atom
    return replace(
        data,
        histogram=None,
        observations=np.where(is_exact, np.floor(high), np.where(is_first, high, low)),
        weights=buckets.counts,
        left_censored=1.0 * (is_first & ~is_exact),
        interval_upper=np.where(is_first | is_exact, np.nan, high),
    )


@contextmanager
def faults_in_buckets() -> Iterator[None]:
    """A fault in the rows that buckets became points to the bucket."""
    try:
        yield
    except InvalidRequest as refusal:
        raise InvalidRequest.of(map(_in_bucket, refusal.faults)) from None


def _in_bucket(fault: Fault) -> Fault:
    if fault.path[0] not in _REPLACED:
        return fault
    if len(fault.path) == 1:
        return Fault(("histogram",), fault.message)
    predicate = fault.message.removeprefix("is ").removeprefix("censored ")
    return Fault((*_UPPER, *fault.path[1:]), f"ends a bucket that has counts, but is {predicate}")


def _series(data: Data) -> Index:
    given = given_columns(data)
    series = np.zeros(length_of(given), dtype=np.intp)
    for path, column in given.items():
        if path not in (_UPPER, _COUNTS) and not isinstance(column, float | int):
            values = column.codes if isinstance(column, Labels) else column
            pairs = series * len(series) + np.unique(values, return_inverse=True)[1]
            series = np.unique(pairs, return_inverse=True)[1]
    return series


def _with_open_ends(upper: Array, series: Index) -> Array:
    """A null is infinity, where it is the last of its histogram."""
    is_last: Mask = np.zeros(len(upper), dtype=bool)
    is_last[len(upper) - 1 - np.unique(series[::-1], return_index=True)[1]] = True
    message = 'is null, which only the last may be; give a bound, or "+Inf"'
    refuse_rows(np.isnan(upper) & ~is_last, _UPPER, message)
    return np.where(np.isnan(upper), np.inf, upper)


def _bucket_below(high: Array, series: Index) -> Index:
    """For each bucket, the place of the next lower one in its histogram, or −1."""
    order, below = np.lexsort((high, series)), np.full(len(high), -1)
    follows = np.diff(series[order]) == 0
    below[order[1:][follows]] = order[:-1][follows]
    return below
