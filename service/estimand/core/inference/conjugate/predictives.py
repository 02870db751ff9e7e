"""The distribution of a new observation, with the parameters integrated out."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.inference.conjugate.laws import BetaLaw, ParetoLaw
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.incomplete import beta_effort
from estimand.core.numerics.quantiles import logit_beta_quantile


@dataclass(frozen=True, slots=True)
class Conditions:
    """Each array has one entry for each new row."""

    design: Array | None = None
    """(rows, coefficients), with the columns of fixed coefficients too."""
    trials: Numeric | None = None
    offset: Numeric | None = None
    """`offset` + log `exposure`."""
    std_error: Numeric = 1.0
    """The new row's sigma, in a model with `std_errors`."""


class Predictive(Protocol):
    """For G problems, new row i has the entries from i × G. Arguments (A, 1) give (A, entries)."""

    def mean(self) -> Array: ...

    def density(self, x: Array) -> Array: ...

    def cdf(self, x: Array) -> Array: ...

    def quantile(self, q: Array) -> Array: ...


@dataclass(frozen=True, slots=True)
class Exponentiated:
    """`scale` × exp(Y), for a Y whose tail is too heavy for that to have a mean."""

    logarithm: Predictive
    scale: float = 1.0

    def mean(self) -> Array:
        return np.full_like(self.logarithm.mean(), np.inf)

    def density(self, x: Array) -> Array:
        return np.where(x > 0, self.logarithm.density(np.log(x / self.scale)) / x, 0.0)

    def cdf(self, x: Array) -> Array:
        return np.where(x > 0, self.logarithm.cdf(np.log(x / self.scale)), 0.0)

    def quantile(self, q: Array) -> Array:
        return self.scale * np.exp(self.logarithm.quantile(q))


@dataclass(frozen=True, slots=True)
class BetaGeometric:
    """P(X > x) = B(alpha, beta + x + 1) / B(alpha, beta)."""

    p: BetaLaw

    def mean(self) -> Array:
        return self.p.beta / np.maximum(self.p.alpha - 1, 0)

    def _log_reach(self, x: Array) -> Array:
        """log P(X ≥ x)."""
        return self.p.updated(0, np.maximum(x, 0)).log_normaliser() - self.p.log_normaliser()

    def density(self, x: Array) -> Array:
        mass = np.exp(self._log_reach(x)) * self.p.updated(0, x).mean()
        return np.where((x >= 0) & (x == np.floor(x)), mass, 0.0)

    def cdf(self, x: Array) -> Array:
        return -np.expm1(self._log_reach(np.floor(x) + 1))

    def quantile(self, q: Array) -> Array:
        """By bisection on log(1 + x), since the tail falls only as a power."""
        goal = np.log1p(-q) * (1 - 1e-12) + np.zeros_like(self.p.alpha)
        low, high = np.zeros_like(goal), np.full_like(goal, 710.0)
        for _ in range(64):
            middle = (low + high) / 2
            enough = self._log_reach(np.floor(np.exp(middle))) <= goal
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
        return np.floor(np.exp(high)) - 1


@dataclass(frozen=True, slots=True)
class BetaPrime:
    """`scale` × B / (1 − B) for B ~ `share`."""

    share: BetaLaw
    scale: Array

    def mean(self) -> Array:
        return self.scale * self.share.alpha / np.maximum(self.share.beta - 1, 0)

    def density(self, x: Array) -> Array:
        alpha, beta, odds = self.share.alpha, self.share.beta, x / self.scale
        kernel = special.xlogy(alpha - 1, odds) - (alpha + beta) * np.log1p(odds)
        return np.where(x >= 0, np.exp(kernel - self.share.log_normaliser()) / self.scale, 0.0)

    def cdf(self, x: Array) -> Array:
        x, alpha, beta = np.maximum(x, 0), self.share.alpha, self.share.beta
        work.BETA_COMPLEMENT.charge(beta_effort(alpha, beta, x) / 4)
        above = special.betaincc(beta, alpha, self.scale / (x + self.scale))
        return np.where(x > self.scale, above, self.share.cdf(x / (x + self.scale)))

    def quantile(self, q: Array) -> Array:
        return self.scale * np.exp(logit_beta_quantile(self.share.alpha, self.share.beta, q))


@dataclass(frozen=True, slots=True)
class UniformPareto:
    """Uniform up to the `upper`'s scale, where it has mass shape / (shape + 1); then its tail."""

    upper: ParetoLaw

    @property
    def _beyond(self) -> Array:
        return 1 / (self.upper.shape + 1)

    def mean(self) -> Array:
        return self.upper.mean() / 2

    def density(self, x: Array) -> Array:
        shape, scale = self.upper.shape, self.upper.scale
        return (x >= 0) * shape * self._beyond / scale * np.maximum(x / scale, 1) ** -(shape + 1)

    def cdf(self, x: Array) -> Array:
        level = self.upper.shape * np.clip(x / self.upper.scale, 0, 1)
        return self._beyond * (level + self.upper.cdf(x))

    def quantile(self, q: Array) -> Array:
        shape, scale = self.upper.shape, self.upper.scale
        within = scale * q / (shape * self._beyond)
        return np.where(within <= scale, within, scale * (self._beyond / (1 - q)) ** (1 / shape))
