"""How strongly a number's being the sum, the mean or the median of others suggests that it is one.

Evidence is counted in powers of ten: −log₁₀ of the chance that an ordinary value would look so.
"""

from collections.abc import Iterator
from math import log10, sqrt

import numpy as np

from estimand.core.numerics.arrays import Array

# An ordinary row is often close to the mean, and more often still equals the median.
_STATISTICS = ((np.mean, -0.4), (np.median, -1.0))
# The most by which rounding is taken to part a total from its terms, as a share of it.
_ROUNDING = 1 / 200
# A value with more is taken as not rounded.
_MOST_DECIMALS = 6
# In its last digit's units. Below it, two numbers and their sum are too common to look closer.
_SMALL_COUNT = 50
# Candidates for a subtotal. Each costs a pass over its rows, and a true one is among the first.
_MOST_IN_A_WINDOW = 6

SAMPLE_ROWS = 500
"""Enough to show what an ordinary row is like, at a cost that does not grow with the table."""


def sums_of_all_before(values: Array) -> Iterator[int]:
    """Places whose value is about the sum of all before, sought in windows that grow."""
    start, stop = 1, 64
    while start < len(values):
        window = values[:stop]
        before = np.cumsum(window) - window
        is_close = (np.abs(window - before) <= _ROUNDING * np.abs(window)) & (window != 0)
        yield from (start + np.flatnonzero(is_close[start:])[:_MOST_IN_A_WINDOW]).tolist()
        start, stop = stop, 8 * stop


def evidence_of_sum(value: float, terms: Array) -> float | None:
    """The evidence in `value` being the sum of `terms`; None if it is not."""
    miss = abs(value - terms.sum())
    if not value or miss > _ROUNDING * abs(value):
        return None
    sample, step, spread = _scales(value, terms)
    # Terms that were rounded after they were summed miss their total by a few steps.
    if miss > 0.6 * step * sqrt(len(terms) + 1) + 1e-12 * abs(value):
        return None
    # Tails as heavy as a t distribution's with 2 degrees of freedom.
    remoteness = 1.5 * log10(1 + ((value - sample.mean()) / spread) ** 2)
    return _rarity(step, spread) + remoteness - log10(1 + 2 * miss / step)


def evidence_of_average(value: float, terms: Array) -> float | None:
    """The evidence in `value` being the mean or median of `terms`; None if it is neither."""
    if not value or not len(terms) or terms.min() == terms.max():
        return None
    sample, step, spread = _scales(value, terms)
    rounding = 10.0 ** -_decimals(np.append(sample, value))
    for statistic, prior in _STATISTICS[: 1 if len(terms) > SAMPLE_ROWS else None]:
        if abs(value - statistic(terms)) <= 0.51 * rounding:
            # A value that other rows have is common, however finely the column is written.
            return prior + (0 if (sample == value).sum() > 1 else _rarity(step, spread))
    return None


def _scales(value: float, terms: Array) -> tuple[Array, float, float]:
    """Some of the terms that are not 0, the step between possible values, and their sd."""
    sample = terms[terms != 0][:SAMPLE_ROWS]
    step = _resolution(np.append(sample, value))
    return sample, step, max(float(sample.std(ddof=1)) if len(sample) > 1 else 0, step)


def _rarity(step: float, spread: float) -> float:
    """Of any one value near the middle of a normal distribution, whose density is 1 / 2.5 sd."""
    return log10(2.5 * spread / step)


def _decimals(values: Array) -> int:
    for decimals in range(_MOST_DECIMALS):
        if np.array_equal(values.round(decimals), values):
            return decimals
    return _MOST_DECIMALS


def _resolution(values: Array) -> float:
    """The greatest step of which every value is a multiple: 10, 20, 30 are as small as 1, 2, 3."""
    scale = 10.0 ** _decimals(values)
    if np.abs(values).max() * scale >= 2**53:
        return float(np.abs(values).max() / 2**53)
    whole = np.abs(np.rint(values * scale)).astype(np.int64)
    step = max(int(np.gcd.reduce(whole)), 1)
    # Two numbers often share a factor by chance, as 120 and 75 do 15, and their sum then must.
    if len(whole) <= 3 and step not in whole and whole.max() >= _SMALL_COUNT:
        step = _round_factor(step)
    return step / scale


def _round_factor(number: int) -> int:
    """The greatest of 1, 5, 10, 25, 50, 100, 250, … that divides it."""
    steps = (first * 10**power for power in range(len(str(number))) for first in (1, 5, 25))
    return max(step for step in steps if number % step == 0)
