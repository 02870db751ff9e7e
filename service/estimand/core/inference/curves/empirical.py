"""The data's own distribution function, allowing for censoring and delayed entry."""

import numpy as np

from estimand.core.data.rows import Rows
from estimand.core.numerics.arrays import Array, Mask

# EM converges slowly, and this is only a plot: its steps, and steps × distinct rows, are bounded.
_TURNBULL_STEPS = 2000
_TURNBULL_CELLS = 20_000_000
# A step of the CDF that is far below a pixel.
_TURNBULL_CHANGE = 1e-6


def empirical_cdf(rows: Rows, x: Array) -> Array | None:
    """The nonparametric maximum likelihood estimate at x, given the widest `truncation`.

    None where it would take more than Kaplan–Meier's or Turnbull's estimator.
    """
    values, weights = rows.x[0], rows.weights[0]
    floor = np.full(len(rows), -np.inf) if rows.floor is None else rows.floor[0]
    ceiling = np.full(len(rows), np.inf) if rows.ceiling is None else rows.ceiling[0]
    if rows.summarised or not len(rows) or ceiling.min() < ceiling.max():
        return None
    exact, low, high = np.ones(len(rows), dtype=bool), values, values
    if rows.censored is not None and rows.low is not None and rows.high is not None:
        exact = ~rows.censored[0]
        low, high = np.where(exact, values, rows.low[0]), np.where(exact, values, rows.high[0])
    if (exact | (high >= ceiling)).all():
        return _kaplan_meier(low, exact, floor, weights, x)
    return _turnbull(low, high, exact, weights, x) if floor.min() == floor.max() else None


def _kaplan_meier(times: Array, exact: Mask, entries: Array, weights: Array, x: Array) -> Array:
    """1 − Π (1 − events / at risk), over the times of events up to x."""
    steps, places = np.unique(times[exact], return_inverse=True)
    events = np.bincount(places, weights[exact], len(steps))
    # A row is at risk just after it enters. Where any fails on entering, so may all who enter then.
    prompt = np.isin(entries, times[exact & (times == entries)])
    entries = np.where(prompt, entries, np.nextafter(entries, np.inf))
    entered = np.bincount(steps.searchsorted(entries), weights, len(steps) + 1)
    left = np.bincount(steps.searchsorted(times, "right"), weights, len(steps) + 1)
    at_risk = (entered - left).cumsum()[:-1]
    surviving = np.cumprod(np.clip(1 - events / at_risk, 0, 1))
    return 1 - np.append(1.0, surviving)[steps.searchsorted(x, "right")]


def _turnbull(low: Array, high: Array, exact: Mask, weights: Array, x: Array) -> Array | None:
    """Self-consistency by EM. The mass of each innermost interval is shown at its upper end."""
    ends = np.unique(high)
    first = np.where(exact, ends.searchsorted(low), ends.searchsorted(low, "right"))
    kinds, places = np.unique(first * len(ends) + ends.searchsorted(high), return_inverse=True)
    (first, last), shares = np.divmod(kinds, len(ends)), np.bincount(places, weights)
    total, size = weights.sum(), len(ends) + 1
    opened = np.bincount(first, minlength=len(ends)) > 0
    reached = np.append(0.0, opened.cumsum() / opened.sum())
    for _ in range(min(_TURNBULL_STEPS, _TURNBULL_CELLS // len(kinds))):
        ratios = shares / total / (reached[last + 1] - reached[first])
        # For each interval, the sum of those ratios over the rows that could lie in it.
        changes = np.bincount(first, ratios, size) - np.bincount(last + 1, ratios, size)
        masses = np.diff(reached) * changes.cumsum()[:-1]
        previous, reached = reached, np.append(0.0, masses.cumsum())
        if np.abs(reached - previous).max() < _TURNBULL_CHANGE:
            return np.clip(reached[ends.searchsorted(x, "right")], 0, 1)
    return None
