"""The beta-binomial family: P(x) = C(n, x) B(x + alpha, n − x + beta) / B(alpha, beta).

Its arguments are log alpha, log beta and the trials n. It is also the law of one negative binomial
count given its sum with another, which lends it that family's care with large counts.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from scipy import special

from estimand.core.families.base.discrete import Discrete, are_large
from estimand.core.families.base.family import Family, Shape, Start
from estimand.core.families.base.parameter import SHAPE_PRIOR, Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import SUCCESSES
from estimand.core.families.beta import Beta
from estimand.core.families.binomial import Binomial, log_best_chance, log_binomial_peak, outcomes
from estimand.core.families.composed.regression_forms import MeanAndPrecision
from estimand.core.families.negative_binomial import NegativeBinomial
from estimand.core.numerics.arrays import Array, Mask, Numeric, blocks
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.incomplete import log_beta_tail
from estimand.core.numerics.links import LOG
from estimand.core.numerics.special import (
    log1mexp,
    log_beta_kernel,
    log_rising,
    log_sum_exp,
    patch,
    softplus,
)

_COUNT = NegativeBinomial()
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


class BetaBinomial(Discrete):
    name = "beta_binomial"
    density = "C(trials, x) B(x + alpha, trials − x + beta) / B(alpha, beta)"
    scipy = "betabinom(n=trials, a=alpha, b=beta)"
    r = "extraDistr::dbbinom(x, size = trials, alpha = alpha, beta = beta)"
    parameters = (
        Parameter("alpha", LOG, SHAPE_PRIOR, attains=(False, True)),
        Parameter("beta", LOG, SHAPE_PRIOR, attains=(False, True)),
    )
    support = SUCCESSES
    column = "trials"
    counts_successes = True

    def for_regression(self) -> Family:
        return MeanAndPrecision(self)

    def log_density(self, y: Array, log_a: Array, log_b: Array, trials: Array) -> Array:
        if are_large(trials):
            a, b, both = (_COUNT.log_density(*at) for at in _counts(y, log_a, log_b, trials))
            return a + b - both
        log_p, log_q, failures = -softplus(log_b - log_a), -softplus(log_a - log_b), trials - y
        value = y * log_p + failures * log_q
        value += log_rising(y, np.exp(-log_a), 0)[0]
        value += log_rising(failures, np.exp(-log_b), 0)[0]
        value -= log_rising(trials, np.exp(log_p - log_a), 0)[0]
        value -= log_best_chance(y, trials)
        return value

    def log_constant(self, y: Array, trials: Array | None) -> Array:
        assert trials is not None
        return log_binomial_peak(y, trials)

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        """The counts' derivatives in their means cancel to one score, which is formed directly."""
        log_a, log_b, trials = arguments
        a, b, both = (_in_log_size(order, *at) for at in _counts(y, log_a, log_b, trials))
        p, q = special.expit(log_a - log_b), special.expit(log_b - log_a)
        trials_per_size = trials * p * np.exp(-log_a)
        shrink = 1 / (1 + trials_per_size)
        score = (y * q - (trials - y) * p) * shrink
        value = a[0] + b[0] - both[0]
        first = [score + a[1] - p * both[1], b[1] - q * both[1] - score]
        if order < 2:
            return Derivatives(value, first)
        cross = p * q * (both[1] - both[2] + trials * shrink)
        own = score * trials_per_size * shrink
        in_a, in_b = a[2] - p * both[2] + own - cross, b[2] - q * both[2] - own - cross
        some = trials > 0
        return Derivatives(value, first, [[in_a * some], [cross * some, in_b * some]])

    def largest(self, log_a: Array, log_b: Array, trials: Array) -> Array:
        return trials

    def log_tail(self, y: Array, upper: bool, log_a: Array, log_b: Array, trials: Array) -> Array:
        # Past 2⁵³ trials, a small count cannot be had back from its mirror image, so both are kept.
        mirror = trials - y - 1
        if upper:
            y, mirror, log_a, log_b = mirror, y, log_b, log_a
        at = (y, log_a, log_b, trials)
        value = np.zeros(np.broadcast_shapes(*map(np.shape, at)), np.result_type(*at))
        few = trials <= _MOST_TRIALS_SUMMED
        value = patch(value, few & (trials > 0), _summed_cdfs, *at)
        return patch(value, np.logical_not(few), _cdfs_of_many_trials, mirror, *at)

    def mean(self, log_a: Array, log_b: Array, trials: Array) -> Array:
        return trials * special.expit(log_a - log_b)

    def sd(self, log_a: Array, log_b: Array, trials: Array) -> Array:
        inflation = 1 + (trials - 1) / (1 + np.exp(log_a) + np.exp(log_b))
        return np.sqrt(self.mean(log_a, log_b, trials) * special.expit(log_b - log_a) * inflation)

    def size_biased(self, log_a: Array, log_b: Array, trials: Array) -> Sequence[Array]:
        return [softplus(log_a), log_b, trials - 1]

    def draw(
        self, rng: np.random.Generator, size: Shape, log_a: Array, log_b: Array, trials: Array
    ) -> Array:
        return Binomial().draw(rng, size, Beta().draw(rng, size, log_a, log_b), trials)

    def resolutions(self, log_a: Array, log_b: Array, trials: Array) -> Sequence[Numeric]:
        binomial_variance = Binomial().sd(log_a - log_b, trials) ** 2
        spread = np.sqrt(1 / (1 + binomial_variance) + np.exp(-log_a) + np.exp(-log_b))
        return [np.minimum(spread, 1), np.minimum(spread, 1), 1.0]

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """Moments of the rows' shares, weighted by their precision under the last estimate."""
        assert sample.trials is not None
        y, trials = np.broadcast_arrays(sample.y, sample.trials)
        successes, failures = outcomes(sample)
        p = ((successes + 0.01) / (successes + failures + 0.02))[:, None]
        correlation = np.full_like(p, 0.1)
        for _ in range(3):
            precision = 1 / (1 + np.maximum(trials - 1, 0) * correlation)
            excess = ((y - trials * p) ** 2 / (p * (1 - p)) - trials) / np.maximum(trials, 1)
            pairs = np.maximum(trials - 1, 0) * precision**2
            found = sample.total(excess * pairs) / sample.total((trials - 1) * pairs)
            least = 0.03 / np.maximum(sample.mean(trials), 1)
            correlation = np.fmin(np.fmax(found, least), 0.9)[:, None]
            share = (sample.total(y * precision) + 1e-9) / (sample.total(trials * precision) + 2e-9)
            p = share[:, None]
        size, p = 1 / correlation[:, 0] - 1, p[:, 0]
        if "alpha" in fixed or "beta" in fixed:
            size = fixed["alpha"] / p if "alpha" in fixed else fixed["beta"] / (1 - p)
        return [(size * p, size * (1 - p))]


def _counts(y: Array, log_a: Array, log_b: Array, trials: Array) -> list[tuple[Array, ...]]:
    """Successes, failures and trials as negative binomial counts: (count, log mean, dispersion)."""
    log_trials = np.log(np.maximum(trials, 1))
    log_p, log_q = -softplus(log_b - log_a), -softplus(log_a - log_b)
    return [
        (y, log_trials + log_p, np.exp(-log_a)),
        (trials - y, log_trials + log_q, np.exp(-log_b)),
        (trials, log_trials, np.exp(log_p - log_a)),
    ]


def _in_log_size(order: int, y: Array, log_mean: Array, d: Array) -> list[Array]:
    """A negative binomial's log density, and its derivatives in log(1 / d) at a fixed mean."""
    found = _COUNT.derivatives(y, [log_mean, d], order)
    in_log_d = d * found.first[1]
    parts = [found.value, -in_log_d]
    return parts if order < 2 else [*parts, d * d * found.second[1][1] + in_log_d]


def _summed_cdfs(y: Array, log_a: Array, log_b: Array, trials: Array) -> Array:
    return _by_blocks(_summed_cdf, int(trials.max()) + 1, y, log_a, log_b, trials)


def _cdfs_of_many_trials(
    mirror: Array, y: Array, log_a: Array, log_b: Array, trials: Array
) -> Array:
    """A side with few terms is summed, unless it leaves too little for the other to keep digits.

    An integral only saves those digits if it is the other side that it measures.
    """
    mirrored = mirror < y
    last, shapes = np.minimum(y, mirror), np.where(mirrored, [log_b, log_a], [log_a, log_b])
    add_up = partial(_by_blocks, _first_terms, _MOST_TERMS_SUMMED)
    few = last < _MOST_TERMS_SUMMED
    side = np.minimum(patch(np.zeros_like(y + log_a), few, add_up, last, *shapes, trials), 0)
    value = np.where(mirrored, log1mexp(side), side)
    same_side = mirrored != _is_below_mean(y, mirror, log_a, log_b)
    summed = (side < -_LEAST_REST) | (few & same_side & np.isfinite(side))
    return patch(value, ~summed, _integrated_cdfs, y, mirror, log_a, log_b)


def _is_below_mean(y: Array, mirror: Array, log_a: Array, log_b: Array) -> Mask:
    return (y + 1) * np.exp(log_b) < np.exp(log_a) * (mirror + 1)


def _first_terms(y: Array, log_a: Array, log_b: Array, trials: Array) -> Array:
    """log Σ P(k) over k ≤ y."""
    terms = _log_ratios_to_zero(int(y.max()), log_a, log_b, trials)
    zero, family = np.zeros_like(y), BetaBinomial()
    at_zero = family.log_density(zero, log_a, log_b, trials) + family.log_constant(zero, trials)
    total = log_sum_exp(np.where(np.arange(terms.shape[1]) <= y, terms, -np.inf))
    return at_zero[:, 0] + total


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
    runs = blocks(len(at[0]), width)
    return np.concatenate([log_cdf(*(part[run, None] for part in at)) for run in runs])


def _summed_cdf(y: Array, log_a: Array, log_b: Array, trials: Array) -> Array:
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
