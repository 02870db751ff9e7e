"""Logarithms of the incomplete gamma and beta functions, which go on where those underflow."""

from functools import partial

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.numerics.arrays import Array, Numeric, anywhere
from estimand.core.numerics.special import log1mexp, log_beta_kernel, log_gamma_kernel, patch

UNDERFLOW = 1e-250
"""Below this a tail comes from its continued fraction, which needs few terms so far out."""
ROUGH_SHAPE, ROUGH_TAIL = 1e4, 1e-5
"""Above this shape SciPy cuts a series short in a gamma's lower tail, from 4.5 sd (3e-6) out."""
# SciPy's beta tail costs more as the shapes grow (60 µs at 1e14). From here on, and out to where
# the continued fraction is short, a saddlepoint expansion is as accurate as x itself allows.
_SADDLEPOINT_SHAPE, _SADDLEPOINT_REACH = 1e7, 35.0
# Within this of the mean, in log odds, its series is exact to rounding however many sd that is,
# while the continued fraction's first term cancels.
_EXACT_SERIES = 1e-4
# Down to this x, rounding 1 − x costs about as much as taking x from its log odds already has.
_LEAST_MIRRORED = 0.05


def beta_effort(a: Numeric, b: Numeric, at: Numeric) -> float:
    """The cost of SciPy's beta functions here, in values at small shapes: 100 each at 1e9."""
    if not isinstance(every := a + b + at, np.ndarray) or not every.size:
        return 1.0
    return every.size * (1 + float(np.cbrt(np.fmax(np.minimum(a, b), 0)).mean()) / 10)


def log_gamma_tail(log_a: Array, distance: Array, upper: bool) -> Array:
    """log Q(a, x) if `upper`, else log P(a, x), at x = a exp(distance)."""
    a = np.exp(log_a, dtype=float)
    x = a * np.exp(distance, dtype=float)
    work.GAMMA_TAIL.charge(x.size)
    below = special.gammainc(a, x)
    # Up to here 1 − P loses about a digit, and saves a second call.
    is_upper = below > 0.95
    tail = patch(below, is_upper, _gamma_complement, a, x)
    far = (tail < np.where(a > ROUGH_SHAPE, ROUGH_TAIL, UNDERFLOW)) | ((x < UNDERFLOW) & ~is_upper)
    far &= (distance > -np.inf) & (x < np.inf)
    value = np.log(tail).astype(np.result_type(log_a, distance), copy=False)
    for side in (False, True) if far.any() else ():
        fraction = partial(_far_gamma_tail, upper=side)
        value = patch(value, far & (is_upper == side), fraction, log_a, distance)
    return np.where(is_upper == upper, value, log1mexp(value))


def _gamma_complement(a: Array, x: Array) -> Array:
    # Elsewhere SciPy's continued fraction costs little, but here it sums a slow series.
    work.GAMMA_COMPLEMENT.charge(int(np.count_nonzero(x <= 1.1)))
    return special.gammaincc(a, x)


def _far_gamma_tail(log_a: Array, distance: Array, upper: bool) -> Array:
    a = np.exp(log_a)
    gap, x, rest = a * np.expm1(distance), a * np.exp(distance), np.zeros_like(a)
    terms = 40 if a.max() > ROUGH_SHAPE else 10
    work.FAR_GAMMA_TAIL.charge(terms * gap.size)
    for n in range(terms, 0, -1):
        rest = n * (a - n) / (gap + 2 * n + 1 + rest) if upper else n * x / (n - gap + rest)
    return log_gamma_kernel(log_a, distance) - np.log(gap + 1 + rest if upper else rest - gap)


def log_beta_tail(a: Numeric, b: Numeric, log_odds: Array) -> Array:
    """log Iₓ(a, b) at logit x = `log_odds`. The upper tail is that of (b, a, −`log_odds`)."""
    kind = np.result_type(a, b, log_odds)
    if not anywhere(large := np.minimum(a, b) > _SADDLEPOINT_SHAPE):
        return _log_beta_tail(a, b, log_odds).astype(kind, copy=False)
    a, b, log_odds = (np.asarray(part, float) for part in (a, b, log_odds))
    t = log_odds - np.log(a / b)
    score = _saddlepoint_score(a, b, t)
    work.SADDLEPOINT.charge(score.size)
    near = large & ((np.abs(score) < _SADDLEPOINT_REACH) | (np.abs(t) < _EXACT_SERIES))
    far = large & ~near & np.isfinite(t)
    value = patch(special.log_ndtr(score), ~(near | far), _log_beta_tail, a, b, log_odds)
    value = patch(value, far & (t < 0), far_beta_tail, a, b, log_odds)
    value = patch(value, far & (t > 0), _all_but_far_tail, b, a, -log_odds)
    return value.astype(kind, copy=False)


def _all_but_far_tail(a: Array, b: Array, log_odds: Array) -> Array:
    return -np.exp(far_beta_tail(a, b, log_odds))


def _saddlepoint_score(a: Array, b: Array, t: Array) -> Array:
    """Barndorff-Nielsen's r*, for which Iₓ(a, b) ≈ Φ(r*), as a series in t = logit x − log(a / b).

    The log density of t falls by Σ κⱼ tʲ / j!, for a binomial's cumulants κⱼ. NaN far from 0.
    """
    p, q = 1 / (1 + b / a), 1 / (1 + a / b)
    sd = np.sqrt(a * q)
    third, fourth, fifth = q - p, 1 - 6 * p * q, (q - p) * (1 - 12 * p * q)
    root = t * sd * np.sqrt(1 + t * (third / 3 + t * (fourth / 12 + t * fifth / 60)))
    modification = (third / 3 + t * (fourth / 8 - 11 * third**2 / 72)) / sd
    # Further out, the terms that the series leaves out would show.
    return np.where(np.abs(t) < 0.02, root + modification, np.nan)


def _log_beta_tail(a: Numeric, b: Numeric, log_odds: Array) -> Array:
    mirrored = log_odds > 0
    x = special.expit(-np.abs(log_odds), dtype=float)
    first, second = np.where(mirrored, b, a), np.where(mirrored, a, b)
    below = special.betainc(first, second, x)
    work.BETA_TAIL.charge(below.size)
    vanished = (x < UNDERFLOW) & np.isfinite(log_odds)
    below = patch(
        below, vanished, lambda *at: np.exp(far_beta_tail(*at)), first, second, -np.abs(log_odds)
    )
    # The complement is a second call, so it is only made where 1 − I has lost two digits.
    above = patch(1 - below, (below > 0.99) & ~vanished, _beta_complement, first, second, x)
    own, other = np.where(mirrored, above, below), np.where(mirrored, below, above)
    value = np.where(own < 0.5, np.log(own), np.log1p(-other))
    return patch(value, (own < UNDERFLOW) & np.isfinite(log_odds), far_beta_tail, a, b, log_odds)


def _beta_complement(a: Array, b: Array, x: Array) -> Array:
    """1 − Iₓ(a, b) = I₁₋ₓ(b, a). SciPy's own complement takes twenty times as long."""
    work.BETA_TAIL.charge(x.size)
    return patch(special.betainc(b, a, 1 - x), x < _LEAST_MIRRORED, _exact_complement, a, b, x)


def _exact_complement(a: Array, b: Array, x: Array) -> Array:
    work.BETA_COMPLEMENT.charge(x.size)
    return special.betaincc(a, b, x)


def far_beta_tail(a: Array, b: Array, log_odds: Array) -> Array:
    """`log_beta_tail` far below the mean, by DiDonato and Morris's continued fraction."""
    x, complement = special.expit(log_odds), special.expit(-log_odds)
    gap, rest = a * complement - b * x + 1, np.zeros_like(x)
    work.FAR_BETA_TAIL.charge(gap.size)
    for n in range(10, 0, -1):
        share = n * (b - n) * x / (a + 2 * n - 1)
        above = share * (a + n - 1) / (a + 2 * n - 1) * (a + b + n - 1) * x
        below = n + share + (a + n) / (a + 2 * n + 1) * (gap + n * (1 + complement))
        rest = above / (below + rest)
    return log_beta_kernel(np.log(a), np.log(b), log_odds) - np.log(a / (a + 1) * gap + rest)
