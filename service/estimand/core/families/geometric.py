"""The geometric family: P(x) = p (1 − p)ˣ, for x failures. Its argument is logit p."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from estimand.core.families.base.discrete import QUANTILE_SLACK, Discrete
from estimand.core.families.base.family import Family, Start
from estimand.core.families.base.parameter import Parameter
from estimand.core.families.base.pivots import chance_limits
from estimand.core.families.base.sample import Sample
from estimand.core.families.binomial import UNIFORM_CHANCE
from estimand.core.families.composed.regression_forms import Rearranged
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.differences import Derivatives
from estimand.core.numerics.links import LOGIT
from estimand.core.numerics.special import log1mexp, softplus


class Geometric(Discrete):
    name = "geometric"
    density = "p (1 − p)^x"
    scipy = "geom(p=p, loc=-1)"
    r = "dgeom(x, prob = p)"
    parameters = (Parameter("p", LOGIT, UNIFORM_CHANCE, attains=(False, True)),)
    regressed = "p"
    regression_link = "log"
    linked = "mean"

    def for_regression(self) -> Family:
        """log mean = −logit p, so that coefficients read as for the other counts."""
        return Rearranged(self, [[-1.0]])

    def log_density(self, y: Array, log_odds: Array) -> Array:
        value = y * -softplus(log_odds)
        value -= softplus(-log_odds)
        return value

    def derivatives(self, y: Array, arguments: Sequence[Array], order: int) -> Derivatives:
        p, q = special.expit(arguments[0]), special.expit(-arguments[0])
        second = [[(1 + y) * (-p * q)]] if order > 1 else []
        return Derivatives(self.log_density(y, *arguments), [q - y * p], second)

    def log_tail(self, y: Array, upper: bool, log_odds: Array) -> Array:
        log_sf = (y + 1) * -softplus(log_odds)
        return log_sf if upper else log1mexp(log_sf)

    def quantile(self, q: Array, log_odds: Array) -> Array:
        return np.maximum(np.ceil(-np.log1p(-q) / softplus(log_odds) * (1 - QUANTILE_SLACK)) - 1, 0)

    def mean(self, log_odds: Array) -> Array:
        return np.exp(-log_odds)

    def sd(self, log_odds: Array) -> Array:
        return np.exp((softplus(-log_odds) - log_odds) / 2)

    def limited_mean(self, x: Array, log_odds: Array) -> Array:
        whole, log_q = np.maximum(np.floor(x), 0), -softplus(log_odds)
        summed = -np.expm1(whole * log_q) * self.mean(log_odds)
        return np.where(x < 0, x, summed + (x - whole) * np.exp((whole + 1) * log_q))

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        return [(1 / (1 + sample.mean(sample.y)),)]

    def condense(self, sample: Sample) -> Sample:
        return Sample(sample.mean(sample.y)[:, None], sample.n[:, None])

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        """As for binomial trials, except that the last success was certain to come."""
        n, failures = attempts(sample)
        low, high = chance_limits(n, failures, level)[0], chance_limits(n - 1, failures, level)[1]
        return {"p": (low, high)}


def attempts(sample: Sample) -> tuple[Array, Array]:
    """The numbers of successes, one a row, and of failures."""
    return sample.n, sample.total(sample.y)
