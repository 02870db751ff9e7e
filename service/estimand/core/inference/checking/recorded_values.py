"""A model's log likelihood for values as they were recorded: as probabilities, which all compare.

A density has units, and so cannot be weighed against the probability of a count, or of a zero.
The probability that it gives to all that would be rounded to a row's value can.
"""

from dataclasses import replace

import numpy as np

from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

# Values with more decimals than this are taken to have this many, where a difference of two tails
# still has the digits that a comparison needs.
_MOST_DECIMALS = 8
# As a share of the step. Decimal fractions miss their grid by a few units of rounding.
_OFF_GRID = 1e-6


def recording_step(x: Array) -> float:
    """1 for whole numbers, 0.01 for amounts in cents, and so on."""
    for decimals in range(_MOST_DECIMALS):
        scaled = x * 10.0**decimals
        if np.abs(scaled - np.round(scaled)).max(initial=0) < _OFF_GRID:
            return 10.0**-decimals
    return 10.0**-_MOST_DECIMALS * min(float(np.abs(x).max()), 1.0)


def rounded_log_likelihood(model: Model, point: Array) -> float:
    """Rows that are counts, ranges or zeros are left as they are."""
    rows, support = model.rows, model.family.support
    if support.integer:
        return model.log_likelihood(point).item()
    was_censored = np.zeros(rows.x.shape, dtype=bool) if rows.censored is None else rows.censored
    step = recording_step(rows.x[~was_censored])
    # The cell of a large value must stay wider than its rounding error.
    half = np.maximum(step / 2, 10.0**-_MOST_DECIMALS * np.abs(rows.x))
    low, high = rows.x - half, rows.x + half
    if support.atom:
        # What is above 0 is recorded as above 0, however small.
        low = np.where(low < step, 0.0, low)
    else:
        low = np.where(low <= support.lower, -np.inf, low)
    high = np.where(high >= support.upper, np.inf, high)
    if rows.floor is not None and rows.ceiling is not None:
        low, high = np.maximum(low, rows.floor), np.minimum(high, rows.ceiling)
    if rows.low is not None and rows.high is not None:
        low, high = np.where(was_censored, rows.low, low), np.where(was_censored, rows.high, high)
    censored = was_censored | ~(support.atom & (rows.x == 0))
    rounded = replace(rows, censored=censored, low=low, high=high)
    widened = np.where(censored & ~was_censored, np.log(2 * half / step), 0.0)
    excess = float(np.vdot(rows.weights, widened))
    return replace(model, rows=rounded).log_likelihood(point).item() - excess
