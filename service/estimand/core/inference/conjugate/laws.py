"""The distributions that conjugate priors and posteriors have.

A law goes past its family only to call SciPy or `numerics` with its own hyperparameters, where the
family's logarithms would cost a small update its speed or round numbers.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.families import FAMILIES
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.location_scale import Standard
from estimand.core.families.gamma import draw_log_gamma
from estimand.core.families.normal import StandardNormal
from estimand.core.families.student_t import StandardT
from estimand.core.inference.conjugate.law import Ends, FamilyLaw, Law, as_numpy, member
from estimand.core.inference.conjugate.shortest import (
    beta_ends,
    gamma_below,
    gamma_log_ends,
)
from estimand.core.numerics.arrays import Array, Mask, Numeric, anywhere
from estimand.core.numerics.incomplete import beta_effort
from estimand.core.numerics.links import LOG, LOGIT
from estimand.core.numerics.quantiles import beta_quantile, gamma_quantile
from estimand.core.numerics.special import patch


@dataclass(frozen=True, slots=True)
class BetaLaw(FamilyLaw):
    alpha: Array
    beta: Array
    family = "beta"
    link = LOGIT

    @property
    def member(self) -> Distribution:
        return member(self.family, alpha=self.alpha, beta=self.beta)

    def updated(self, successes: Numeric, failures: Numeric) -> "BetaLaw":
        return BetaLaw(self.alpha + successes, self.beta + failures)

    @property
    def proper(self) -> Mask:
        return (self.alpha > 0) & (self.beta > 0)

    def log_normaliser(self) -> Array:
        return special.betaln(self.alpha, self.beta)

    def events(self) -> tuple[Array, ...]:
        """The counts that keep its mass off each edge of the range."""
        return self.alpha, self.beta

    def strength(self) -> Array:
        """How much data it is worth: trials."""
        return self.alpha + self.beta

    def mean(self) -> Array:
        return self.alpha / (self.alpha + self.beta)

    def sd(self) -> Array:
        total = self.alpha + self.beta
        return (self.alpha / total * (self.beta / total) / (total + 1)) ** 0.5

    def density(self, x: Array) -> Array:
        return self.member.density(np.clip(x, 1e-300, 1 - 2**-53)) * (x >= 0) * (x <= 1)

    def cdf(self, x: Array) -> Array:
        work.BETA_TAIL.charge(beta_effort(self.alpha, self.beta, x))
        return special.betainc(self.alpha, self.beta, np.clip(x, 0, 1))

    def quantile(self, q: Numeric) -> Array:
        return beta_quantile(self.alpha, self.beta, q)

    def hdi(self, level: float) -> Ends:
        """Found with the mass leaning to 0, and mirrored back. Without a peak it starts at 0."""
        mirrored = self.alpha > self.beta
        alpha, beta = _swap(mirrored, self.alpha, self.beta)
        if not anywhere(alpha <= 1):
            low, high = beta_ends(alpha, beta, level)
        else:
            # Every interval of a uniform density is as short as any other: take the middle one.
            low = np.where((alpha == 1) & (beta == 1), 0.5 - level / 2, 0.0)
            high, peaked = np.array(low + level), alpha > 1
            high[~peaked] = beta_quantile(alpha[~peaked], beta[~peaked], high[~peaked])
            if peaked.any():
                low[peaked], high[peaked] = beta_ends(alpha[peaked], beta[peaked], level)
        return _swap(mirrored, abs(mirrored - low), abs(mirrored - high))


def _swap(where: Mask, first: Array, second: Array) -> Ends:
    if not where.ndim:
        return (second, first) if where else (first, second)
    return np.where(where, second, first), np.where(where, first, second)


@dataclass(frozen=True, slots=True)
class GammaLaw(Law):
    """G ** `power` for G ~ gamma(shape, rate): −1 gives the inverse gamma, and −½ its root."""

    shape: Array
    rate: Array
    power: float = 1.0
    family = "gamma"
    link = LOG

    def updated(self, events: Numeric, exposure: Numeric) -> "GammaLaw":
        return GammaLaw(self.shape + events, self.rate + exposure, self.power)

    def raised(self, power: float) -> "GammaLaw":
        return GammaLaw(self.shape, self.rate, self.power * power)

    @property
    def proper(self) -> Mask:
        return (self.shape > 0) & (self.rate > 0)

    def log_normaliser(self) -> Array:
        return special.gammaln(self.shape) - self.shape * np.log(self.rate)

    def events(self) -> tuple[Array, ...]:
        return (self.shape,)

    def strength(self) -> Array:
        """How much data it is worth: exposure."""
        return self.rate

    def mean(self) -> Array:
        """Γ(shape + power) / (Γ(shape) rate^power)."""
        exists = self.shape + self.power > 0
        return abs(special.poch(self.shape, self.power)) / self.rate**self.power / exists

    def sd(self) -> Array:
        if self.power == 1:
            return self.shape**0.5 / self.rate
        if self.power == -1:
            return self.mean() / (self.shape - 2) ** 0.5
        # Var / E X² = 1 − Γ(m + ½)² / (m Γ(m)²) for m = shape − 1, through Stirling's series past
        # m = 50, where the difference has lost two digits and the series has gained thirteen.
        m = self.shape - 1
        share = 1 - special.poch(m, 0.5) ** 2 / m
        share = patch(share, m > 50, _far_share_of_variance, m)
        return (self.rate / m * share) ** 0.5 / (m > 0)

    def _log_unit(self, x: Array) -> Array:
        return np.log(np.maximum(x, 5e-324)) / self.power + np.log(self.rate)

    def density(self, x: Array) -> Array:
        inside = np.maximum(x, 1e-300)
        unit = np.exp(self._log_unit(inside))
        density = member(self.family, shape=self.shape, rate=1.0).density(unit)
        return np.where((x >= 0) & (density > 0), density * unit / (abs(self.power) * inside), 0.0)

    def cdf(self, x: Array) -> Array:
        if self.power > 0:
            return gamma_below(self.shape, self._log_unit(x)) * (x > 0)
        return special.gammaincc(self.shape, np.exp(self._log_unit(x)))

    def quantile(self, q: Numeric) -> Array:
        return (gamma_quantile(self.shape, q, upper=self.power < 0) / self.rate) ** self.power

    def coordinates(self, rng: np.random.Generator, count: int) -> Array:
        unit = draw_log_gamma(rng, (count, self.size), self.shape)
        return self.power * (unit - np.log(self.rate))

    def hdi(self, level: float) -> Ends:
        """As a function of G the density is G^(shape − power) exp(−rate G)."""
        rise = self.shape - self.power
        if anywhere(rise <= 0):
            low, high, peaked = np.zeros_like(rise), np.array(self.quantile(level)), rise > 0
            if peaked.any():
                low[peaked], high[peaked] = self.take(peaked).hdi(level)
            return low, high
        log_rate = np.log(self.rate)
        ends = [
            np.exp(self.power * (e - log_rate)) for e in gamma_log_ends(self.shape, rise, level)
        ]
        return (ends[0], ends[1]) if self.power > 0 else (ends[1], ends[0])


def _far_share_of_variance(m: Array) -> Array:
    return -np.expm1(1 / (96 * m**3) - 1 / (4 * m) - 1 / (320 * m**5))


class SymmetricLaw(FamilyLaw):
    """loc + scale × a family's standard distribution, with no trip through log scale."""

    standard: ClassVar[Standard]
    loc: Array
    scale: Array

    @property
    def shape(self) -> tuple[Array, ...]:
        return ()

    def mean(self) -> Array:
        return self.loc + self.standard.moments(*self.shape)[0]

    def sd(self) -> Array:
        return self.scale * self.standard.moments(*self.shape)[1]

    def quantile(self, q: Numeric) -> Array:
        return self.loc + self.scale * self.standard.quantile(as_numpy(q), *self.shape)

    def interval(self, level: float) -> Ends:
        reach = self.scale * self.standard.quantile(as_numpy(0.5 - level / 2), *self.shape)
        return self.loc + reach, self.loc - reach


@dataclass(frozen=True, slots=True)
class NormalLaw(SymmetricLaw):
    loc: Array
    scale: Array
    standard = StandardNormal()

    @property
    def member(self) -> Distribution:
        return member("normal", mu=self.loc, sigma=self.scale)

    def cdf(self, x: Array) -> Array:
        return special.ndtr((x - self.loc) / self.scale)


@dataclass(frozen=True, slots=True)
class StudentTLaw(SymmetricLaw):
    df: Array
    loc: Array
    scale: Array
    standard = StandardT()

    @property
    def member(self) -> Distribution:
        return member("student_t", df=self.df, loc=self.loc, scale=self.scale)

    @property
    def shape(self) -> tuple[Array, ...]:
        return (1 / self.df,)

    def cdf(self, x: Array) -> Array:
        return special.stdtr(self.df, (x - self.loc) / self.scale)


@dataclass(frozen=True, slots=True)
class ParetoLaw(FamilyLaw):
    shape: Array
    scale: Array
    family = "pareto"
    link = LOG

    @property
    def member(self) -> Distribution:
        return Distribution(FAMILIES[self.family], (np.log(self.scale), -np.log(self.shape)))

    def updated(self, n: Array, greatest: Array) -> "ParetoLaw":
        return ParetoLaw(self.shape + n, np.maximum(self.scale, greatest))

    @property
    def proper(self) -> Mask:
        return (self.shape > 0) & (self.scale > 0)

    def log_normaliser(self) -> Array:
        return -np.log(self.shape) - self.shape * np.log(self.scale)

    def events(self) -> tuple[Array, ...]:
        return (self.shape,)

    def strength(self) -> Array:
        """How much data it is worth: rows."""
        return self.shape

    def hdi(self, level: float) -> Ends:
        return self.scale, self.quantile(level)


ScalarLaw = BetaLaw | GammaLaw | ParetoLaw
"""Those that are conjugate for one parameter."""
