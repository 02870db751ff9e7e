"""Exact predictions from a conjugate posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core.engines.target import of
from estimand.core.expressions.features import (
    Feature,
    cdf_feature,
    mean_feature,
    quantile_feature,
)
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.normal import Normal
from estimand.core.inference.conjugate import predictives
from estimand.core.inference.conjugate.gaussian import GaussianPosterior
from estimand.core.inference.conjugate.law import Law
from estimand.core.inference.conjugate.laws import StudentTLaw
from estimand.core.inference.conjugate.posterior import WithPredictive
from estimand.core.inference.prediction.forecaster import HELD_VALUES, Band, Forecaster, carry
from estimand.core.inference.prediction.normal_arguments import normal_rule
from estimand.core.inference.prediction.predictive import PredictiveMixture
from estimand.core.numerics.arrays import Array, blocks
from estimand.core.numerics.links import IDENTITY

# An even grid of normal scores, fine enough for sigma's long tail with few rows.
_SIGMA_NODES = 161


@dataclass(frozen=True)
class Conjugate(Forecaster):
    """Its laws have an *entry* for each row and problem, with the problems running fastest."""

    posterior: WithPredictive

    @property
    def effort(self) -> int:
        return _SIGMA_NODES + self.rows.model.layout.size

    def _conditions(self, trials: Array) -> predictives.Conditions:
        rows, has_std_errors = self.rows, self.rows.model.specification.std_error is not None
        std_error = np.exp(rows.affine_maps[:, 1, -1]) if has_std_errors else 1.0
        return predictives.Conditions(rows.design, trials, rows.offset, std_error)

    @cached_property
    def _predictive(self) -> predictives.Predictive:
        return self.posterior.predictive(self._conditions(self.rows.trials))

    @cached_property
    def _linear_predictor(self) -> Law | None:
        return self.posterior.linear_predictor(self._conditions(self.rows.trials))

    def _by_problem(self, entries: Array) -> Array:
        """From (entries, …) to (problems, rows, …)."""
        return entries.reshape(-1, len(self.posterior.proper), *entries.shape[1:]).swapaxes(0, 1)

    def _at(self, function: Callable[[Array], Array], values: Array) -> Array:
        return self._by_problem(function(values[:, None]).T)

    def mean(self) -> Band:
        law, is_location = self._linear_predictor, self.family.transform is IDENTITY
        if law is not None and is_location and self.rows.model.arguments.varies[0]:
            # Without a new row's sigma there is no predictive, but there is still its centre.
            ends = self._at(law.quantile, self.tails)
            return Band(self._by_problem(law.mean()[:, None]), ends[:, :, None])
        if self._mu is None:
            value = self.posterior.predictive(self._conditions(np.ones(len(self.rows)))).mean()
            ends = self._through_one(mean_feature(self.family), None)
            return Band(self._by_problem(value.reshape(-1, 1)), ends)
        ends = self._given_sigma(self._mu.loc[:, None], np.array([0.5]), power=2)
        # Given sigma, E exp(mu + sigma² / 2) is a lognormal's mean too.
        centre, leverage = (self._by_problem(a[:, None]) for a in (self._mu.loc, self._leverage))
        variances = (1 + leverage**2) * self._sigmas[:, None] ** 2
        value = np.exp(centre + variances / 2) @ normal_rule(_SIGMA_NODES)[1]
        return Band(self.if_it_exists(value)[..., None], np.exp(ends))

    def cdf(self, x: Array) -> Band:
        value = self._at(self._predictive.cdf, x)
        if self._mu is None:
            return Band(value, self._through_one(cdf_feature(self.family), x))
        y = self.family.transform.to_coordinate(np.clip(x, *self.family.transform.range))
        gaps = np.where(np.isfinite(y), y - self._mu.loc[:, None], 0.0)
        scores = self._given_sigma(gaps, np.zeros(len(x)), in_sigmas=True)
        return Band(value, np.where(np.isfinite(y)[:, None], special.ndtr(scores), 0.0))

    def quantiles(self, q: Array) -> Band:
        value = self._at(self._predictive.quantile, q)
        if self._mu is None:
            return Band(value, self._through_one(quantile_feature(self.family), q))
        ends = self._given_sigma(self._mu.loc[:, None], special.ndtri(q))
        return Band(value, self.family.transform.to_value(ends))

    def probabilities(self) -> Band:
        assert isinstance(self._predictive, Distribution)
        shares, layout = np.column_stack(self._predictive.arguments), self.rows.model.layout
        ends = shares[:, :, None].repeat(2, axis=2)
        ends[:, layout.free] = self._at(self.posterior.blocks()[0].law.quantile, self.tails)
        return Band(shares[:, None], ends[:, None])

    def density(self, x: Array) -> Array:
        return self._at(self._predictive.density, x)

    def interval(self) -> Array:
        return self._at(self._predictive.quantile, self.tails)

    def _through_one(self, feature: Feature, leading: Array | None) -> Array:
        """Where the feature moves one way with a single unknown: its value at that one's limits."""
        count = len(self.posterior.proper)
        problems, ends = np.divmod(np.arange(2 * count), 2)
        if (points := self.posterior.quantile_points(self.tails[ends], problems)) is not None:
            found = carry(feature, leading, self.rows.arguments(points))
            found = np.broadcast_to(found, (*found.shape[:2], 2 * count))
            return np.sort(np.moveaxis(found.reshape(*found.shape[:2], count, 2), 2, 0))
        law = self._linear_predictor
        assert law is not None
        arguments = [self._at(law.quantile, self.tails), self.rows.affine_maps[:, 1, -1:]]
        return np.sort(carry(feature, leading, arguments))

    @cached_property
    def _mu(self) -> StudentTLaw | None:
        """Each row's mu, where it and sigma are both unknown."""
        law = self._linear_predictor
        return law if isinstance(law, StudentTLaw) else None

    @cached_property
    def _sigmas(self) -> Array:
        """Each problem's posterior quantiles of sigma, at the nodes of a normal rule."""
        levels = special.ndtr(normal_rule(_SIGMA_NODES)[0])
        return self.posterior.law("sigma").quantile(levels[:, None]).T

    @cached_property
    def _leverage(self) -> Array:
        """The sd of each row's mu given sigma, in units of sigma."""
        posterior, mu = self.posterior, self._mu
        assert isinstance(posterior, GaussianPosterior)
        assert posterior.precision is not None
        assert mu is not None
        sigmas = np.sqrt(posterior.precision.rate / posterior.precision.shape)
        return (mu.scale.reshape(-1, len(sigmas)) / sigmas).ravel()

    def _given_sigma(
        self, centre: Array, multiples: Array, power: int = 1, in_sigmas: bool = False
    ) -> Array:
        """Intervals of centre + the error in mu + multiple × sigma^power, or of that over sigma.

        Given sigma it is normal. `centre` is (entries, m or 1), for m `multiples`.
        """
        leverage = np.maximum(self._leverage, 1e-12)
        centre = np.broadcast_to(centre, (len(leverage), len(multiples)))
        entries, places = np.divmod(np.arange(centre.size), len(multiples))
        found, weights = np.empty((len(entries), 2)), normal_rule(_SIGMA_NODES)[1]
        for run in blocks(len(entries), _SIGMA_NODES, HELD_VALUES):
            own, at = entries[run], places[run]
            sigmas = of(self._sigmas, own % len(self._sigmas))
            unit = sigmas if in_sigmas else 1.0
            means = (centre[own, at, None] + multiples[at, None] * sigmas**power) / unit
            log_spread = np.log(leverage[own, None] * sigmas / unit)
            mixture = PredictiveMixture(Normal(), [means, log_spread], weights, 1e-5)
            found[run] = mixture.quantile(self.tails)
        return self._by_problem(found.reshape(*centre.shape, 2))
