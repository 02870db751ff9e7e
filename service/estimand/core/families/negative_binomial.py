"""The negative binomial family, with mean m = mu × exposure and variance m + d m²:

P(x) = Π (1 + j d) × mˣ / (x! (1 + d m)^(x + 1/d)), over 0 ≤ j < x.

Its arguments are log m and the dispersion d. At d = 0 it is the Poisson.
"""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from estimand.core import work
from estimand.core.families.base.discrete import (
    are_large,
    log_or_zero,
    log_poisson_peak,
)
from estimand.core.families.base.family import Shape, Start
from estimand.core.families.base.mixed_poisson import MixedPoisson
from estimand.core.families.base.parameter import RECIPROCAL_PRIOR, Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.poisson import Poisson, total_exposure
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.incomplete import log_beta_tail
from estimand.core.numerics.links import LOG, NON_NEGATIVE
from estimand.core.numerics.special import (
    log1mexp,
    log1p,
    log1p_ratio,
    log_rising,
    off_zero,
    patch,
    rising_remainder,
    softplus,
)

_POISSON = Poisson()
# Up to this count, a sum of probabilities costs less than an incomplete beta function.
_MOST_SUMMED = 16


class NegativeBinomial(MixedPoisson):
    name = "negative_binomial"
    density = (
        "Γ(x + r) / (Γ(r) x!) × r^r m^x / (r + m)^(x + r), "
        "with r = 1 / dispersion and m = mu × exposure"
    )
    scipy = "nbinom(n=1 / dispersion, p=1 / (1 + dispersion * mu * exposure))"
    r = "dnbinom(x, size = 1 / dispersion, mu = mu * exposure)"
    parameters = (
        Parameter("mu", LOG, RECIPROCAL_PRIOR, attains=(True, False)),
        Parameter(
            "dispersion",
            NON_NEGATIVE,
            # Over log d its slope is within ±½, at any size of count and any dispersion.
            {"family": "loglogistic", "shape": 0.5, "scale": 1.0, "over": "log"},
            attains=(True, False),
        ),
    )
    column = "exposure"
    regressed = "mu"
    regression_link = "log"

    def log_density(self, y: Array, log_mean: Array, d: Array) -> Array:
        if are_large(y):
            return _large_counts(y, log_mean, np.exp(log_mean), d, 0)[0]
        d = off_zero(d)
        value = (-1 / d - y) * log1p(np.asarray(d * np.exp(log_mean)), d)
        value += y * (log_mean - (log_or_zero(y) - 1))
        value += log_rising(y, d, 0)[0]
        return value

    def log_constant(self, y: Array, trials: Array | None) -> Array:
        return log_poisson_peak(y)

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        log_mean, d = arguments
        mean = np.exp(log_mean)
        shrink = 1 / (1 + d * mean)
        score = (y - mean) * shrink
        in_d = (_large_counts if are_large(y) else _small_counts)(y, log_mean, mean, d, order)
        if order < 2:
            return Derivatives(in_d[0], [score, *in_d[1:]])
        factor = -mean * shrink
        second: list[list[Numeric]] = [[factor * shrink * (1 + d * y)], [factor * score, in_d[2]]]
        return Derivatives(in_d[0], [score, in_d[1]], second)

    def log_tail(self, y: Array, upper: bool, log_mean: Array, d: Array) -> Array:
        if not 0 < (greatest := np.max(y, initial=0)) <= _MOST_SUMMED:
            return _log_tail_by_beta(upper, y, log_mean, d)
        lower = _log_summed_masses(y, log_mean, d, int(greatest))
        tail = (log1mexp(lower) if upper else lower).astype(np.result_type(y, log_mean, d))
        # Near 1 the sum has lost the digits of the upper tail.
        is_rough = ~(lower < np.log(0.99))
        return patch(tail, is_rough, partial(_log_tail_by_beta, upper), y, log_mean, d)

    def mean(self, log_mean: Array, d: Array) -> Array:
        return np.exp(log_mean)

    def sd(self, log_mean: Array, d: Array) -> Array:
        return np.exp(log_mean / 2) * np.sqrt(1 + d * np.exp(log_mean))

    def size_biased(self, log_mean: Array, d: Array) -> Sequence[Array]:
        return [log_mean + np.log1p(d), d / (1 + d)]

    def draw(self, rng: np.random.Generator, size: Shape, log_mean: Array, d: Array) -> Array:
        d = off_zero(d)
        return _POISSON.draw(rng, size, log_mean + np.log(rng.gamma(1 / d, d, size)))

    def units(self, log_mean: Array, d: Array) -> Sequence[Numeric]:
        return [1.0, d + 1 / (1 + np.exp(log_mean))]

    def resolutions(self, log_mean: Array, d: Array) -> Sequence[Numeric]:
        relative_variance = self.units(log_mean, d)[1]
        return [np.sqrt(np.minimum(relative_variance, 1)), relative_variance]

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """Moments, then once more with each row weighted by its precision."""
        y, exposure = sample.y, 1.0 if sample.offset is None else np.exp(sample.offset)
        mu = sample.total(y) / total_exposure(sample)
        d = np.zeros_like(mu)
        for _ in range(1 if sample.offset is None else 2):
            mean = np.ones_like(y) * exposure * fixed.get("mu", mu[:, None])
            shrink = 1 / (1 + d[:, None] * mean)
            mu = sample.total(y * shrink) / sample.total(exposure * shrink)
            excess = sample.total(((y - mean) ** 2 - y) * shrink**2)
            d = np.fmax(excess / sample.total((mean * shrink) ** 2), 0)
        return [(mu, d)]


def _small_counts(y: Array, log_mean: Array, mean: Array, d: Array, order: int) -> list[Array]:
    """The log density and its derivatives in d, with L(u) = log(1 + u) / u at u = d m."""
    u = d * mean
    rising, ratio = log_rising(y, d, order), log1p_ratio(u, order)
    found: list[Array] = [y * (log_mean - (log_or_zero(y) - 1)) - (1 + d * y) * mean * ratio[0]]
    found[0] += rising[0]
    if order > 0:
        share, square = mean / (1 + u), mean * mean
        found.append(rising[1] - y * share - square * ratio[1])
        if order > 1:
            found.append(rising[2] + y * share * share - square * (mean * ratio[2]))
    return found


def _large_counts(y: Array, log_mean: Array, mean: Array, d: Array, order: int) -> list[Array]:
    """The same from Stirling's formula: y log(1 − w / y) + w L(d w), at the score w."""
    shrink = 1 / (1 + d * mean)
    w, grown = (y - mean) * shrink, (1 + d * y) * shrink
    u = d * w
    # Near u = −1, `grown` holds digits of 1 + u that u has lost.
    low = u < -0.5
    ratio, found = log1p_ratio(u, order), rising_remainder(y, d, order)
    level = np.where(low, np.log(grown) / u, ratio[0])
    fall = np.where(np.abs(w) < y / 2, np.log1p(-w / y), np.log(mean * grown / y))
    found[0] = found[0] + np.where(y > 0, y * fall, 0) + w * level
    if order > 0:
        slope = np.where(low, (1 - level) / u, ratio[1] + 1 / grown)
        found[1] = found[1] + w * w * slope
        if order > 1:
            curvature = np.where(low, ((level - 1 / grown) / u - slope) / u, ratio[2] - grown**-2)
            found[2] = found[2] + w * w * shrink * (w * curvature - 2 * mean * slope)
    return found


def _log_summed_masses(y: Array, log_mean: Array, d: Array, greatest: int) -> Array:
    """log P(X ≤ y) by Horner's rule, from P(x) / P(x − 1) = (1 + (x − 1) d) m / (x (1 + d m))."""
    d, mean = off_zero(np.asarray(d, float)), np.exp(log_mean, dtype=float)
    share, total = mean / (1 + d * mean), np.ones(np.broadcast(y, mean, d).shape)
    work.SERIES.charge(greatest * total.size)
    for x in range(greatest, 0, -1):
        total *= share
        total *= (1 + (x - 1) * d) * ((x <= y) / x)
        total += 1
    found = np.log(total) - np.log1p(d * mean) / d
    return np.where(found > -np.inf, found, np.nan)


def _log_tail_by_beta(upper: bool, y: Array, log_mean: Array, d: Array) -> Array:
    # The first correction to a Poisson tail is then below rounding.
    is_poisson = d * (1 + y + np.exp(log_mean)) ** 2 < 1e-17
    d = np.where(is_poisson, 1, d)
    log_odds = log_mean + np.log(d)
    at = (y + 1, 1 / d, log_odds) if upper else (1 / d, y + 1, -log_odds)
    tail = log_beta_tail(*at) if np.any(y) else y + _log_tail_at_zero(upper, log_odds, d)
    return patch(tail, is_poisson, lambda y, m: _POISSON.log_tail(y, upper, m), y, log_mean)


def _log_tail_at_zero(upper: bool, log_odds: Array, d: Array) -> Array:
    """P(0) = (1 + mean × d)^(−1/d). Rows truncated at 0 need no other tail, at every draw."""
    at_zero = -softplus(log_odds) / d
    if not upper:
        return at_zero
    # Below e⁻⁴⁰ the chance of more is the mean to rounding, and the mean may underflow.
    log_mean = log_odds - np.log(d)
    return np.where(np.maximum(log_odds, log_mean) < -40, log_mean, log1mexp(at_zero))
