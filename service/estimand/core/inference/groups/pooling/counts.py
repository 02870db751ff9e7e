"""A beta population of chances, and a gamma population of rates."""

from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families import FAMILIES
from estimand.core.families.base.parameter import Parameter
from estimand.core.inference.groups.pooling.conjugate_pool import ConditionalMoments, ConjugatePool
from estimand.core.inference.groups.pooling.grid import Extent, log_gamma_extent
from estimand.core.inference.groups.pooling.pool import BARELY, group_totals, spread_prior
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import LOG, LOGIT
from estimand.core.numerics.special import softplus
from estimand.core.priors.scalar import ScalarPrior

# Keeps a logarithm or a quotient finite where a moment has underflowed.
_TINY = 1e-300
# The sizes of a matched beta or gamma: past these it is two spikes, or one, to rounding.
_SIZES = (1e-12, 1e30)
# The half-normal scale of the groups' coefficient of variation: tenfold differences are ordinary.
_VARIATION = 2.0
_UNRESOLVED = 0.1  # the least prior probability that groups differ by less than their errors
# The sd of the log of a mean rate around the data's: a factor of 130 either way.
_LOG_RATE_SD = 2.5
# Its centre lies this many events higher. Given few events it then rises as Jeffreys's prior does,
# without which upper limits are too low; given many, the shift is lost in its width.
_EXTRA_EVENTS = 10.0


class BetaPool(ConjugatePool):
    """p ~ beta(mean × concentration, (1 − mean) × concentration); successes out of trials."""

    names = ("p",)
    conditional = FAMILIES["beta"]
    # Jeffreys's. A uniform prior would put nearly all its mass far above a rare rate.
    _mean = Parameter("population_mean", LOGIT, {"family": "beta", "alpha": 0.5, "beta": 0.5})
    scaled_defaults = frozenset({"population_concentration"})

    def __init__(self, model: Model, count: int) -> None:
        rows = model.rows
        trials = np.ones_like(rows.x) if rows.trials is None else rows.trials
        successes, sizes = group_totals(model, rows.x, count), group_totals(model, trials, count)
        super().__init__(sizes, successes)
        (self._successes,) = self.statistics
        won, lost = _typical_rate(successes, sizes), _typical_rate(sizes - successes, sizes)
        odds, variance = np.log([won / lost]), 1 / (2 + won / lost + lost / won)
        # The groups' odds have a coefficient of variation of about 1 / √(concentration × variance).
        prior = spread_prior(_VARIATION * variance**0.5, _spread_power(sizes, variance))
        self.parameters = (self._mean, Parameter("population_concentration", LOG, prior))
        self.guess = np.array([odds[0], np.log(sizes.mean() + 0.25 / variance)])
        binomial = FAMILIES["binomial"]
        by_row = binomial.log_density(rows.x, odds, trials) + model.row_constants
        by_group = binomial.log_density(successes, odds, sizes)
        self.constant = float(np.vdot(rows.weights, by_row) - by_group.sum())

    def log_marginal(self, coordinates: Sequence[Array], kinds: Index) -> Array:
        odds, log_size = coordinates
        log_a, log_b = log_size - softplus(-odds), log_size - softplus(odds)
        successes, trials = self._successes[kinds], self.size[kinds]
        return FAMILIES["beta_binomial"].log_density(successes, log_a, log_b, trials)

    def moments(self, values: Sequence[Array], kinds: Index) -> ConditionalMoments:
        mean, concentration = values
        total = concentration + self.size[kinds, None]
        share = (mean * concentration + self._successes[kinds, None]) / total
        return ConditionalMoments(share, share * (1 - share) / (total + 1))

    def matched(self, moments: ConditionalMoments) -> list[Array]:
        share = moments.mean.clip(_TINY, 1 - 1e-16)
        total = np.clip(share * (1 - share) / np.maximum(moments.variance, _TINY) - 1, *_SIZES)
        return [np.log(share * total), np.log((1 - share) * total)]

    def extent(self, arguments: Sequence[Array], depth: Array) -> Extent:
        """logit p is the difference of the logarithms of two gamma variables."""
        a, b = (log_gamma_extent(log_shape, depth) for log_shape in arguments)
        return Extent(
            a.centre - b.centre, np.hypot(a.width, b.width), a.low - b.high, a.high - b.low
        )

    def decays(
        self, priors: Mapping[str, ScalarPrior], fixed: Mapping[str, float]
    ) -> Sequence[tuple[float, float]]:
        won, lost = self._successes > 0, self._successes < self.size
        return [(self.count(won), self.count(lost)), (self.count(won & lost), 0)]


class GammaPool(ConjugatePool):
    """rate ~ gamma(shape, shape / mean); events over an exposure."""

    names = ("rate",)
    conditional = FAMILIES["gamma"]
    scaled_defaults = frozenset({"population_mean", "population_shape"})

    def __init__(self, model: Model, count: int) -> None:
        rows = model.rows
        offset = np.zeros_like(rows.x) if rows.offset is None else rows.offset
        events = group_totals(model, rows.x, count)
        exposures = group_totals(model, np.exp(offset), count)
        super().__init__(exposures, events)
        (self._events,) = self.statistics
        log_rate = float(np.log(_typical_rate(events, exposures)))
        centre = float(np.logaddexp(log_rate, np.log(_EXTRA_EVENTS / exposures.sum())))
        prior = {"family": "lognormal", "mu": centre, "sigma": _LOG_RATE_SD}
        mean = Parameter("population_mean", LOG, prior)
        prior = spread_prior(_VARIATION, _spread_power(exposures, np.exp(log_rate)))
        self.parameters = (mean, Parameter("population_shape", LOG, prior))
        self.guess = np.array([log_rate, np.log1p(events.mean())])
        poisson, seen = model.family, exposures > 0
        by_row = poisson.log_density(rows.x, log_rate + offset) + model.row_constants
        by_group = poisson.log_density(events[seen], log_rate + np.log(exposures[seen]))
        self.constant = float(np.vdot(rows.weights, by_row) - by_group.sum())

    def log_marginal(self, coordinates: Sequence[Array], kinds: Index) -> Array:
        log_mean, log_shape = coordinates
        return FAMILIES["negative_binomial"].log_density(
            self._events[kinds], log_mean + np.log(self.size[kinds]), np.exp(-log_shape)
        )

    def moments(self, values: Sequence[Array], kinds: Index) -> ConditionalMoments:
        mean, shape = values
        exposure = shape / mean + self.size[kinds, None]
        rate = (shape + self._events[kinds, None]) / exposure
        return ConditionalMoments(rate, rate / exposure)

    def matched(self, moments: ConditionalMoments) -> list[Array]:
        log_mean, log_variance = (
            np.log(np.maximum(part, _TINY)) for part in (moments.mean, moments.variance)
        )
        return [log_mean, np.clip(2 * log_mean - log_variance, *np.log(_SIZES))]

    def extent(self, arguments: Sequence[Array], depth: Array) -> Extent:
        log_mean, log_shape = arguments
        unit, shift = log_gamma_extent(log_shape, depth), log_mean - log_shape
        return Extent(unit.centre + shift, unit.width, unit.low + shift, unit.high + shift)

    def decays(
        self, priors: Mapping[str, ScalarPrior], fixed: Mapping[str, float]
    ) -> Sequence[tuple[float, float]]:
        """The likelihood of a large mean is about mean^(−shape × groups), for the least shape."""
        name = "population_shape"
        least = fixed[name] if name in fixed else priors[name].bounds[0]
        towards_infinity = max(least * self.count(self.has_rows), BARELY)
        events = float(self.repeats @ self._events)
        return [(events, towards_infinity), (self.count(self._events > 0), 0)]


def _spread_power(sizes: Array, information: float) -> float:
    """1, for a half-normal spread; less where groups are so precise that this would overrule them.

    The prior's mass below a spread s is about (s / `_VARIATION`)^power, and the least that a
    median group can resolve is s = 1 / √(size × information).
    """
    resolutions = _VARIATION * np.sqrt(np.median(sizes[sizes > 0]) * information)
    return float(np.log(_UNRESOLVED) / -np.log(max(resolutions, 1 / _UNRESOLVED)))


def _typical_rate(events: Array, sizes: Array) -> float:
    """The groups' mean rate, plus half an event in all so that it is never 0.

    Groups count by their size, up to the median's: neither a giant nor a speck can set it.
    """
    events, sizes = events[sizes > 0], sizes[sizes > 0]
    weights = np.minimum(sizes, np.quantile(sizes, 0.5, method="lower"))
    return float(np.average(events / sizes, weights=weights) + 0.5 / sizes.sum())
