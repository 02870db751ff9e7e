"""The posterior predictive, from weighted draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.diagnostics.summaries import summarise
from estimand.core.engines.draws import Draws
from estimand.core.expressions.features import Feature, cdf_feature, mean_feature, quantile_feature
from estimand.core.inference.posterior.multilevel.effects import FactorDraws, added_to
from estimand.core.inference.prediction.forecaster import HELD_VALUES, Band, Forecaster, carry
from estimand.core.inference.prediction.predictive import PredictiveMixture
from estimand.core.model.new_rows import NewRows
from estimand.core.numerics.arrays import Array, blocks
from estimand.core.numerics.links import IDENTITY, LOGIT

# Up to this many values of new rows, every draw goes into each one's mixture.
_FEW_VALUES = 200
# Draws with this much weight in all say nothing reliable, yet one of them can swamp a mean.
_WEIGHTLESS = 1e-5
# Strata of the posterior, narrower towards its tails, where they hold one draw each.
_EDGES = np.concatenate([[0.0], special.ndtr(np.linspace(-3.6, 3.6, 319)), [1.0]])


@dataclass(frozen=True)
class Sampled(Forecaster):
    points: Array
    weights: Array
    """All above 0."""
    stratified: bool = False
    """Mix over one draw from each stratum of the first argument, at a tenth of the cost."""
    factors: Sequence[FactorDraws] = ()

    @staticmethod
    def of(
        rows: NewRows, points: Array, weights: Array, factors: Sequence[FactorDraws] = ()
    ) -> "Sampled":
        kept, many = weights > _WEIGHTLESS / len(weights), len(rows) * rows.values > _FEW_VALUES
        shares, factors = weights[kept] / weights[kept].sum(), [own.take(kept) for own in factors]
        return Sampled(rows, points[kept], shares, many, factors)

    @property
    def effort(self) -> int:
        return len(self.weights)

    @cached_property
    def _arguments(self) -> list[Array]:
        first, *others = self.rows.arguments(self.points)
        if self.factors:
            first = first + added_to(self.rows, self.factors)
        return [np.broadcast_to(first, (len(first), len(self.weights))), *others]

    @cached_property
    def _ranking(self) -> RankedDraws:
        return RankedDraws.of(self._arguments[0], self.weights)

    @cached_property
    def _mixture(self) -> PredictiveMixture:
        if not self.stratified:
            return PredictiveMixture(self.family, self._arguments, self.weights)
        places = replace(self._ranking, values=self._ranking.order.astype(float))
        chosen = places.quantiles((_EDGES[1:] + _EDGES[:-1]) / 2).astype(np.intp)
        arguments = [
            a if a.shape[1] == 1 else np.take_along_axis(a, chosen, axis=1) for a in self._arguments
        ]
        return PredictiveMixture(self.family, arguments, np.diff(_EDGES))

    def mean(self) -> Band:
        feature = mean_feature(self.family)
        values = self._draws_of(feature, None)
        if feature.link is LOGIT and self.rows.first_decides:
            return Band((values @ self.weights)[None], self._at_limits(feature, None))
        level = self.rows.model.problem.level
        found = summarise(values[:, 0].T, Draws(self.weights, 1, "independent"), level)
        return Band(self.if_it_exists(found.mean[None])[..., None], found.interval[None, :, None])

    def cdf(self, x: Array) -> Band:
        feature = cdf_feature(self.family)
        if not self.rows.first_decides:
            return self.band(feature, x)
        return Band(self._mixture.cdf(x)[None], self._at_limits(feature, x))

    def quantiles(self, q: Array) -> Band:
        feature = quantile_feature(self.family)
        intervals = (
            self._at_limits(feature, q)
            if self.rows.first_decides
            else self.band(feature, q).interval
        )
        return Band(self._mixture.quantile(q)[None], intervals)

    def band(self, feature: Feature, leading: Array) -> Band:
        """A feature's average over the draws, and its interval, at each `leading` value."""
        runs = blocks(len(leading), len(self.rows) * len(self.weights), HELD_VALUES)
        parts = [self._band_of(self._draws_of(feature, leading[run])) for run in runs]
        values, intervals = [p.value for p in parts], [p.interval for p in parts]
        return Band(np.concatenate(values, axis=2), np.concatenate(intervals, axis=2))

    def average(self, function: Callable[..., Array], x: Array) -> Array:
        """The posterior mean of a function of x and the arguments."""
        return (self._draws_of(Feature(IDENTITY, function), x) @ self.weights)[None]

    def probabilities(self) -> Band:
        model = self.rows.model
        if model.family.multinomial:
            shares = model.frame.basis @ self.points.T + model.frame.shift[:, None]
            return self._band_of(shares[None])
        return self._band_of(self.labelled.probabilities(*self._arguments).swapaxes(1, 2))

    def density(self, x: Array) -> Array:
        return self._mixture.density(x)[None]

    def interval(self) -> Array:
        return self._mixture.quantile(self.tails)[None]

    def _draws_of(self, feature: Feature, leading: Array | None) -> Array:
        return carry(feature, leading, self._arguments)

    def _band_of(self, values: Array) -> Band:
        """From draws (rows, m, N)."""
        ranking = RankedDraws.of(values.reshape(-1, len(self.weights)), self.weights)
        ends = ranking.quantiles(self.tails).reshape(1, *values.shape[:2], 2)
        return Band((values @ self.weights)[None], ends)

    def _at_limits(self, feature: Feature, leading: Array | None) -> Array:
        """The interval of a feature that is monotone in the first argument."""
        ends = [self._ranking.quantiles(self.tails), *self._arguments[1:]]
        return np.sort(carry(feature, leading, ends))[None]
