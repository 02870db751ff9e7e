"""A histogram's counts beside those that a fit expects."""

import math

import numpy as np
from scipy import special

from estimand.core.data.histogram import read_buckets
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.results.selection import GoodnessOfFit

LEAST_EXPECTED = 5.0
"""Cochran's rule, under which X² is near its χ² limit."""


def goodness_on_buckets(model: Model, point: Array) -> GoodnessOfFit:
    """Pearson's X². The fit is to these same counts, so its limit is χ², and needs no refits."""
    counts, fitted, series = _counts(model, point)
    cells = _pooled(fitted, series)
    observed, expected = np.bincount(cells, counts), np.bincount(cells, fitted)
    statistic = float(((observed - expected) ** 2 / expected).sum())
    dof = len(observed) - len(np.unique(series)) - model.layout.size
    p_value = float(special.chdtrc(dof, statistic)) if dof > 0 else math.nan
    return GoodnessOfFit(chi_square=statistic, degrees_of_freedom=max(dof, 0), p_value=p_value)


def _counts(model: Model, point: Array) -> tuple[Array, Array, Index]:
    """Observed and expected counts, and their histogram, in rising order.

    Each histogram ends in one more, empty, bucket for whatever is above its last bound.
    """
    buckets, rows = read_buckets(model.problem.data), model.rows
    source = np.arange(len(rows)) if rows.source is None else rows.source
    used, row_of = np.unique(buckets.series[source], return_index=True)
    kept = np.isin(buckets.series, used)
    series = np.append(used.searchsorted(buckets.series[kept]), np.arange(len(used)))
    high = np.append(buckets.high[kept], np.full(len(used), np.inf))
    observed = np.append(buckets.counts[kept], np.zeros(len(used)))
    order = np.lexsort((high, series))
    series, high, observed = series[order], high[order], observed[order]

    reached = np.exp(model.row_distributions(point, row_of[series][None]).log_cdf(high[None]))[0]
    is_first = np.diff(series, prepend=-1) > 0
    shares = np.maximum(np.where(is_first, reached, np.diff(reached, prepend=0)), 0)
    return observed, shares * np.bincount(series, observed)[series], series


def _pooled(expected: Array, series: Index) -> Index:
    """Each bucket's cell. Neighbours share one until it expects enough, and leaves enough over."""
    totals = np.bincount(series, expected)
    cells, cell, current, held, left = np.empty_like(series), -1, -1, 0.0, 0.0
    for place, (own, count) in enumerate(zip(series.tolist(), expected.tolist(), strict=True)):
        if own != current:
            cell, current, held, left = cell + 1, own, 0.0, totals[own]
        elif min(held, left) >= LEAST_EXPECTED:
            cell, held = cell + 1, 0.0
        cells[place], held, left = cell, held + count, left - count
    return cells
