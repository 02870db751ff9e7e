"""The binomial family: P(x) = C(trials, x) pˣ (1 − p)^(trials − x). Its argument is logit p."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from scipy import special

from estimand.core.families.base.discrete import (
    Discrete,
    are_large,
    log_or_zero,
    log_poisson_peak,
    log_poisson_ratio,
)
from estimand.core.families.base.family import Family, Shape, Start
from estimand.core.families.base.location_scale import Standard
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.base.pivots import chance_limits
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import SUCCESSES
from estimand.core.families.gumbel import SmallestExtreme
from estimand.core.families.normal import StandardNormal
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.incomplete import log_beta_tail
from estimand.core.numerics.links import LOGIT
from estimand.core.numerics.special import expit, patch, softplus, softplus_derivatives
from estimand.core.problem import PriorSpec

# NumPy draws counts as 64-bit integers.
_MOST_DRAWN_TRIALS = 1e18
UNIFORM_CHANCE: PriorSpec = {"family": "beta", "alpha": 1.0, "beta": 1.0}
CURVES: dict[str, Standard] = {"probit": StandardNormal(), "cloglog": SmallestExtreme()}
"""The links other than logit: p is this distribution function of the first argument."""


class Binomial(Discrete):
    name = "binomial"
    density = "C(trials, x) p^x (1 − p)^(trials − x)"
    scipy = "binom(n=trials, p=p)"
    r = "dbinom(x, size = trials, prob = p)"
    parameters = (Parameter("p", LOGIT, UNIFORM_CHANCE, attains=(True, True)),)
    support = SUCCESSES
    column: Literal["trials"] | None = "trials"
    counts_successes = True
    overdispersed_form: str | None = "beta_binomial"
    regressed = "p"
    other_links = tuple(CURVES)

    def __init__(self, link: str = "logit") -> None:
        self.regression_link = link
        self._curve = CURVES.get(link)

    def with_link(self, link: str) -> Family:
        return type(self)(link)

    def log_density(self, y: Array, z: Array, trials: Array | None = None) -> Array:
        return self._expand(y, z, trials, 0).value

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        return self._expand(y, arguments[0], arguments[1] if len(arguments) > 1 else None, order)

    def _expand(self, y: Array, z: Array, trials: Array | None, order: int) -> Derivatives:
        if self._curve is None:
            parts = _logit_terms(y, z, trials, order)
        else:
            parts = _curve_terms(self._curve, y, z, trials, order)
        if trials is not None and are_large(trials):
            log_odds, log_trials = self._log_odds(z), log_or_zero(trials)
            value = log_poisson_ratio(y, log_trials - softplus(-log_odds))
            value = value + log_poisson_ratio(trials - y, log_trials - softplus(log_odds))
            parts[0] = np.where(trials > 0, value, 0.0)
        elif trials is not None:
            parts[0] -= log_best_chance(y, trials)
        return Derivatives(parts[0], parts[1:2], [parts[2:]] if order > 1 else ())

    def log_constant(self, y: Array, trials: Array | None) -> Numeric:
        return 0.0 if trials is None else log_binomial_peak(y, trials)

    def _log_odds(self, z: Array) -> Array:
        return z if self._curve is None else self._curve.log_cdf(z) - self._curve.log_sf(z)

    def largest(self, z: Array, trials: Numeric = 1.0) -> Numeric:
        return trials

    def log_tail(self, y: Array, upper: bool, z: Array, trials: Numeric = 1.0) -> Array:
        if upper:
            return log_beta_tail(y + 1, trials - y, self._log_odds(z))
        return log_beta_tail(trials - y, y + 1, -self._log_odds(z))

    def mean(self, z: Array, trials: Numeric = 1.0) -> Array:
        return trials * expit(self._log_odds(z))

    def sd(self, z: Array, trials: Numeric = 1.0) -> Array:
        return np.sqrt(self.mean(z, trials) * special.expit(-self._log_odds(z)))

    def size_biased(self, z: Array, trials: Numeric = 1.0) -> Sequence[Numeric]:
        return [z, trials - 1]

    def draw(self, rng: np.random.Generator, size: Shape, z: Array, trials: Numeric = 1.0) -> Array:
        drawable = np.less(trials, _MOST_DRAWN_TRIALS)
        found = rng.binomial(np.where(drawable, trials, 0).astype(np.int64), self.mean(z), size)
        if drawable.all():
            return found.astype(float)
        return patch(found.astype(float), ~drawable, self.quantile, rng.random(size), z, trials)

    def resolutions(self, z: Array, *trials: Array) -> Sequence[Numeric]:
        return [1 / (1 + self.sd(z, *trials)), *[1.0] * len(trials)]

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        successes, failures = outcomes(sample)
        return [(successes / (successes + failures),)]

    def condense(self, sample: Sample) -> Sample | None:
        """One success and one failure, each weighted by its count."""
        if sample.offset is not None:
            return None
        weights = np.stack(outcomes(sample), axis=1)
        ones = np.ones_like(weights)
        return Sample(ones * [1, 0], weights, None if sample.trials is None else ones)

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        return {"p": chance_limits(*outcomes(sample), level)}


def outcomes(sample: Sample) -> tuple[Array, Array]:
    """The numbers of successes and of failures."""
    trials = 1.0 if sample.trials is None else sample.trials
    return sample.total(sample.y), sample.total(trials - sample.y)


def log_binomial_peak(y: Array, trials: Array) -> Array:
    """The log probability of y at p = y / trials."""
    return log_poisson_peak(y) + log_poisson_peak(trials - y) - log_poisson_peak(trials)


def log_best_chance(y: Array, trials: Array) -> Array:
    """y log p + (trials − y) log(1 − p) at p = y / trials."""
    failures = trials - y
    return y * log_or_zero(y) + failures * log_or_zero(failures) - trials * log_or_zero(trials)


def _logit_terms(y: Array, z: Array, trials: Array | None, order: int) -> list[Array]:
    """y z − trials log(1 + eᶻ), written for each row's rarer outcome so that nothing cancels."""
    if trials is None:
        sign = 1 - 2 * y
    else:
        sign, rarer = np.copysign(1, trials - 2 * y), np.minimum(y, trials - y)
    turned = sign * z
    parts = softplus_derivatives(turned, order) if order else [softplus(turned)]
    parts[0] *= -1 if trials is None else -trials
    if trials is not None:
        turned *= rarer
        parts[0] += turned
    if order > 0:
        parts[1] = parts[1] * -sign if trials is None else sign * (rarer - trials * parts[1])
    if order > 1:
        parts[2] *= -1 if trials is None else -trials
    return parts


def _curve_terms(
    curve: Standard, y: Array, z: Array, trials: Array | None, order: int
) -> list[Array]:
    """y log F(z) + (trials − y) log(1 − F(z))."""

    def tail(z: Array, upper: bool) -> list[Array]:
        if not order:
            return [curve.log_sf(z) if upper else curve.log_cdf(z)]
        found = curve.tail_derivatives(z, order, upper)
        assert found is not None
        parts = [found.value, *found.first, *(row[0] for row in found.second)]
        return [np.asarray(part) for part in parts[: order + 1]]

    if trials is None and isinstance(curve, StandardNormal):
        sign = 2 * y - 1
        return [part * sign if n == 1 else part for n, part in enumerate(tail(sign * z, False))]
    failures = (1.0 if trials is None else trials) - y
    pairs = zip(tail(z, False), tail(z, True), strict=True)
    return [y * below + failures * np.where(failures > 0, above, 0) for below, above in pairs]
