"""log P(Y ≤ y) of a beta-binomial, which has no closed form: a sum if short, or else an integral.

`mirror` is trials − y − 1, the y at which the mirror image has the other tail. Past 2⁵³ trials a
small count cannot be had back from it, so both are kept.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from estimand.core.numerics.arrays import Array, Mask, blocks
from estimand.core.numerics.incomplete import log_beta_tail
from estimand.core.numerics.special import log1mexp, log_beta_kernel, log_sum_exp, patch, softplus

# About this many terms cost as much as the integral does.
_MOST_TRIALS_SUMMED = _MOST_TERMS_SUMMED = 500
# A sum is good to about 1e-13, so a complement of this size still has nine digits.
_LEAST_REST = 1e-4
# In the integrand's widths. The sinh below stretches 81 such steps to 40 widths each way.
_STEP = 0.3
_GRID = np.arange(-40, 41) * _STEP / 4
_HERMITE_NODES, _HERMITE_WEIGHTS = special.roots_hermitenorm(7)
# Rules for an integral over the line, as nodes and log weights. The second is for an integrand
# that is all but Gaussian, as when one variance is below `_SHARP` and `_SHARP` times the other.
_TRAPEZOID = 4 * np.sinh(_GRID), np.log(_STEP * np.cosh(_GRID))
_GAUSS_HERMITE = _HERMITE_NODES, np.log(_HERMITE_WEIGHTS) + _HERMITE_NODES**2 / 2
_SHARP = 1e-3


def log_beta_binomial_cdf(
    y: Array,
    mirror: Array,
    log_a: Array,
    log_b: Array,
    trials: Array,
    log_zero: Callable[..., Array],
) -> Array:
    """`log_zero`(log_a, log_b, trials) is log P(0), from which a side with few terms is summed."""
    at = (y, log_a, log_b, trials)
    value = np.zeros(np.broadcast_shapes(*map(np.shape, at)), np.result_type(*at))
    few = trials <= _MOST_TRIALS_SUMMED
    value = patch(value, few & (trials > 0), _summed_cdfs, *at)
    return patch(value, np.logical_not(few), partial(_cdfs_of_many_trials, log_zero), mirror, *at)


def _summed_cdfs(y: Array, log_a: Array, log_b: Array, trials: Array) -> Array:
    return _by_blocks(_summed_cdf, int(trials.max()) + 1, y, log_a, log_b, trials)


def _cdfs_of_many_trials(
    log_zero: Callable[..., Array],
    mirror: Array,
    y: Array,
    log_a: Array,
    log_b: Array,
    trials: Array,
) -> Array:
    """A side with few terms is summed, unless it leaves too little for the other to keep digits.

    An integral only saves those digits if it is the other side that it measures.
    """
    mirrored = mirror < y
    last, shapes = np.minimum(y, mirror), np.where(mirrored, [log_b, log_a], [log_a, log_b])
    add_up = partial(_by_blocks, partial(_first_terms, log_zero), _MOST_TERMS_SUMMED)
    few = last < _MOST_TERMS_SUMMED
    side = np.minimum(patch(np.zeros_like(y + log_a), few, add_up, last, *shapes, trials), 0)
    value = np.where(mirrored, log1mexp(side), side)
    same_side = mirrored != _is_below_mean(y, mirror, log_a, log_b)
    summed = (side < -_LEAST_REST) | (few & same_side & np.isfinite(side))
    return patch(value, ~summed, _integrated_cdfs, y, mirror, log_a, log_b)


def _is_below_mean(y: Array, mirror: Array, log_a: Array, log_b: Array) -> Mask:
    return (y + 1) * np.exp(log_b) < np.exp(log_a) * (mirror + 1)


def _first_terms(
    log_zero: Callable[..., Array], y: Array, log_a: Array, log_b: Array, trials: Array
) -> Array:
    """log Σ P(k) over k ≤ y."""
    terms = _log_ratios_to_zero(int(y.max()), log_a, log_b, trials)
    total = log_sum_exp(np.where(np.arange(terms.shape[1]) <= y, terms, -np.inf))
    return log_zero(log_a, log_b, trials)[:, 0] + total


def _log_ratios_to_zero(last: int, log_a: Array, log_b: Array, trials: Array) -> Array:
    """log P(k) / P(0) for k up to `last`, from the ratio of each probability to the one before."""
    k = np.arange(last, dtype=float)
    left = np.maximum(trials - k, 0)
    ratios = left * (k + np.exp(log_a)) / ((k + 1) * (np.maximum(left - 1, 0) + np.exp(log_b)))
    return np.concatenate([np.zeros_like(log_a), np.log(ratios).cumsum(axis=1)], axis=1)


def _integrated_cdfs(y: Array, mirror: Array, log_a: Array, log_b: Array) -> Array:
    variances = np.exp(-log_a) + np.exp(-log_b), 1 / (y + 1) + 1 / (mirror + 1)
    sharp = np.minimum(*variances) < _SHARP * np.minimum(np.maximum(*variances), 1)
    value = np.zeros_like(variances[0] + y)
    for chosen, rule in ((sharp, _GAUSS_HERMITE), (~sharp, _TRAPEZOID)):
        integrate = partial(_by_blocks, partial(_integrated_cdf, *rule), len(rule[0]))
        value = patch(value, chosen, integrate, y, mirror, log_a, log_b)
    return value


def _by_blocks(log_cdf: Callable[..., Array], width: int, *at: Array) -> Array:
    """Of columns `at`, a few at a time, since `log_cdf` spreads each over `width` values."""
    runs = blocks(len(at[0]), width)
    return np.concatenate([log_cdf(*(part[run, None] for part in at)) for run in runs])


def _summed_cdf(y: Array, log_a: Array, log_b: Array, trials: Array) -> Array:
    """Both sides are summed, so that P(0) cancels and each keeps its digits."""
    terms = _log_ratios_to_zero(int(trials.max()), log_a, log_b, trials)
    counted = np.arange(terms.shape[1]) <= y
    below, above = (log_sum_exp(np.where(side, terms, -np.inf)) for side in (counted, ~counted))
    return -softplus(above - below)


def _integrated_cdf(
    nodes: Array, log_weights: Array, y: Array, mirror: Array, log_a: Array, log_b: Array
) -> Array:
    """P(Y ≤ y) = P(p < U), where U, the (y + 1)th of n uniforms, is beta(y + 1, n − y).

    The side that is away from the mean is integrated, by the given rule over the logit of
    whichever of p and U is more concentrated.
    """
    a, b, c, d = np.exp(log_a), np.exp(log_b), y + 1, mirror + 1
    over_p = 1 / a + 1 / b < 1 / c + 1 / d
    lower_is_small = _is_below_mean(y, mirror, log_a, log_b)
    narrow, wide = np.where(over_p, [a, b, c, d], [c, d, a, b]).reshape(2, 2, -1, 1)
    width = np.sqrt(1 / (a + c) + 1 / (b + d))
    at = np.log((a + c) / (b + d)) + width * nodes
    above = over_p == lower_is_small
    wide = np.where(above, wide[::-1], wide)
    tail = log_beta_tail(wide[0], wide[1], np.where(above, -at, at))
    density = log_beta_kernel(np.log(narrow[0]), np.log(narrow[1]), at)
    density += np.log(width) + log_weights
    # So narrow a p is a point, and too narrow for a grid.
    small = np.where(width[:, 0] < 1e-11, tail[:, len(nodes) // 2], log_sum_exp(density + tail))
    small = np.minimum(small, 0)
    return np.where(lower_is_small[:, 0], small, log1mexp(small))
