"""The beta-binomial family: P(x) = C(n, x) B(x + alpha, n − x + beta) / B(alpha, beta).

Its arguments are log alpha, log beta and the trials n. It is also the law of one negative binomial
count given its sum with another, which lends it that family's care with large counts.
"""

from collections.abc import Mapping, Sequence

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
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.beta_binomial_tail import log_beta_binomial_cdf
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import LOG
from estimand.core.numerics.special import (
    expit,
    log_rising,
    softplus,
)

_COUNT = NegativeBinomial()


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
        mirror = trials - y - 1
        if upper:
            return log_beta_binomial_cdf(mirror, y, log_b, log_a, trials, self._log_zero)
        return log_beta_binomial_cdf(y, mirror, log_a, log_b, trials, self._log_zero)

    def _log_zero(self, log_a: Array, log_b: Array, trials: Array) -> Array:
        zero = np.zeros_like(trials)
        return self.log_density(zero, log_a, log_b, trials) + self.log_constant(zero, trials)

    def mean(self, log_a: Array, log_b: Array, trials: Array) -> Array:
        return trials * expit(log_a - log_b)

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
