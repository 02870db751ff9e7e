"""A beta population of chances, and a gamma population of rates."""

from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families import FAMILIES
from estimand.core.families.base.family import Parameter
from estimand.core.families.binomial import UNIFORM_CHANCE
from estimand.core.inference.groups.pooling.pool import Extent, Moments, Pool, group_totals
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import LOG, LOGIT
from estimand.core.numerics.special import softplus
from estimand.core.priors.scalar import ScalarPrior
from estimand.core.problem import PriorSpec

_TINY = 1e-300


def _half_normal_spread(scale: float) -> PriorSpec:
    """The prior on x under which 1 / √x, the population's relative spread, is half-normal."""
    return {"family": "inverse_gamma", "shape": 0.5, "scale": 0.5 / scale**2}


class BetaPool(Pool):
    """p ~ beta(mean × concentration, (1 − mean) × concentration); successes out of trials."""

    conditional = FAMILIES["beta"]
    parameters = (
        Parameter("population_mean", LOGIT, UNIFORM_CHANCE),
        Parameter("population_concentration", LOG, _half_normal_spread(1.0)),
    )

    def __init__(self, model: Model, count: int) -> None:
        rows = model.rows
        trials = np.ones_like(rows.x) if rows.trials is None else rows.trials
        successes, sizes = group_totals(model, rows.x, count), group_totals(model, trials, count)
        super().__init__(successes, sizes)
        total, size = successes.sum(), sizes.sum()
        odds = np.log([(total + 0.5) / (size - total + 0.5)])
        self.guess = np.array([odds[0], np.log1p(size / count)])
        binomial = FAMILIES["binomial"]
        by_row = binomial.log_density(rows.x, odds, trials) + model.row_constants
        by_group = binomial.log_density(successes, odds, sizes)
        self.constant = float(np.vdot(rows.weights, by_row) - by_group.sum())

    def log_marginal(self, coordinates: Sequence[Array], kinds: Index) -> Array:
        odds, log_size = coordinates
        log_a, log_b = log_size - softplus(-odds), log_size - softplus(odds)
        successes, trials = self.statistic[kinds], self.size[kinds]
        return FAMILIES["beta_binomial"].log_density(successes, log_a, log_b, trials)

    def moments(self, values: Sequence[Array], kinds: Index) -> Moments:
        mean, concentration = values
        total = concentration + self.size[kinds, None]
        share = (mean * concentration + self.statistic[kinds, None]) / total
        return Moments(share, share * (1 - share) / (total + 1))

    def matched(self, moments: Moments) -> list[Array]:
        share = moments.mean.clip(_TINY, 1 - 1e-16)
        total = np.clip(share * (1 - share) / np.maximum(moments.variance, _TINY) - 1, 1e-12, 1e30)
        return [np.log(share * total), np.log((1 - share) * total)]

    def extent(self, arguments: Sequence[Array], depth: Array) -> Extent:
        """logit p is the difference of the logarithms of two gamma variables."""
        a, b = (_log_gamma_extent(log_shape, depth) for log_shape in arguments)
        return Extent(
            a.centre - b.centre, np.hypot(a.width, b.width), a.low - b.high, a.high - b.low
        )

    def decays(
        self, priors: Mapping[str, ScalarPrior], fixed: Mapping[str, float]
    ) -> Sequence[tuple[float, float]]:
        won, lost = self.statistic > 0, self.statistic < self.size
        return [(self.count(won), self.count(lost)), (self.count(won & lost), 0)]


class GammaPool(Pool):
    """rate ~ gamma(shape, shape / mean); events over an exposure."""

    conditional = FAMILIES["gamma"]
    scaled_defaults = frozenset({"population_mean"})

    def __init__(self, model: Model, count: int) -> None:
        rows = model.rows
        offset = np.zeros_like(rows.x) if rows.offset is None else rows.offset
        events = group_totals(model, rows.x, count)
        exposures = group_totals(model, np.exp(offset), count)
        super().__init__(events, exposures)
        log_rate = float(np.log((events.sum() + 0.5) / exposures.sum()))
        self.guess = np.array([log_rate, np.log1p(events.mean())])
        self.parameters = (
            Parameter(
                "population_mean", LOG, {"family": "lognormal", "mu": log_rate, "sigma": 2.5}
            ),
            Parameter("population_shape", LOG, _half_normal_spread(2.0)),
        )
        poisson, seen = model.family, exposures > 0
        by_row = poisson.log_density(rows.x, log_rate + offset) + model.row_constants
        by_group = poisson.log_density(events[seen], log_rate + np.log(exposures[seen]))
        self.constant = float(np.vdot(rows.weights, by_row) - by_group.sum())

    def log_marginal(self, coordinates: Sequence[Array], kinds: Index) -> Array:
        log_mean, log_shape = coordinates
        return FAMILIES["negative_binomial"].log_density(
            self.statistic[kinds], log_mean + np.log(self.size[kinds]), np.exp(-log_shape)
        )

    def moments(self, values: Sequence[Array], kinds: Index) -> Moments:
        mean, shape = values
        exposure = shape / mean + self.size[kinds, None]
        rate = (shape + self.statistic[kinds, None]) / exposure
        return Moments(rate, rate / exposure)

    def matched(self, moments: Moments) -> list[Array]:
        log_mean, log_variance = (
            np.log(np.maximum(part, _TINY)) for part in (moments.mean, moments.variance)
        )
        return [log_mean, np.clip(2 * log_mean - log_variance, -28, 70)]

    def extent(self, arguments: Sequence[Array], depth: Array) -> Extent:
        log_mean, log_shape = arguments
        unit, shift = _log_gamma_extent(log_shape, depth), log_mean - log_shape
        return Extent(unit.centre + shift, unit.width, unit.low + shift, unit.high + shift)

    def decays(
        self, priors: Mapping[str, ScalarPrior], fixed: Mapping[str, float]
    ) -> Sequence[tuple[float, float]]:
        """The likelihood of a large mean is about mean^(−shape × groups), for the least shape."""
        name = "population_shape"
        least = fixed[name] if name in fixed else priors[name].bounds[0]
        towards_infinity = max(least * self.count(self.has_rows), 1e-9)
        events = float(self.repeats @ self.statistic)
        return [(events, towards_infinity), (self.count(self.statistic > 0), 0)]


def _log_gamma_extent(log_shape: Array, depth: Array) -> Extent:
    """Of log X for X ~ gamma(shape, 1), by Chernoff's bounds.

    At a small shape the density has a long gentle side and a cliff near X = 1, which is the centre.
    """
    shape = np.exp(log_shape)
    reach = np.sqrt(2 * depth / shape) + depth / shape
    return Extent(
        np.log(shape + 0.5), (shape + 0.5) ** -0.5, log_shape - reach, log_shape + np.log1p(reach)
    )
