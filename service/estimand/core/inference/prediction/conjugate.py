"""Exact predictions from a conjugate posterior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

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
    """Of one problem."""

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

    def mean(self) -> Band:
        law, is_location = self._linear_predictor, self.family.transform is IDENTITY
        if law is not None and is_location and self.rows.model.arguments.varies[0]:
            # Without a new row's sigma there is no predictive, but there is still its centre.
            ends = law.quantile(self.tails[:, None]).T
            return Band(law.mean().reshape(1, -1, 1), ends[None, :, None])
        if self._mu is None:
            value = self.posterior.predictive(self._conditions(np.ones(len(self.rows)))).mean()
            return Band(value.reshape(1, -1, 1), self._through_one(mean_feature(self.family), None))
        ends = self._given_sigma(self._mu.loc[:, None, None], self._sigmas[None] ** 2 / 2, 1.0)
        # Given sigma, E exp(mu + sigma² / 2) is a lognormal's mean too.
        variances = (1 + self._leverage[:, None] ** 2) * self._sigmas**2
        value = np.exp(self._mu.loc[:, None] + variances / 2) @ normal_rule(_SIGMA_NODES)[1]
        return Band(self.if_it_exists(value).reshape(1, -1, 1), np.exp(ends))

    def cdf(self, x: Array) -> Band:
        value = self._predictive.cdf(x[:, None]).T[None]
        if self._mu is None:
            return Band(value, self._through_one(cdf_feature(self.family), x))
        y = self.family.transform.to_coordinate(np.clip(x, *self.family.transform.range))
        gaps = np.where(np.isfinite(y), y - self._mu.loc[:, None], 0.0)
        scores = self._given_sigma(gaps[:, :, None], np.zeros((len(x), 1)), 1 / self._sigmas)
        return Band(value, np.where(np.isfinite(y)[:, None], special.ndtr(scores), 0.0))

    def quantiles(self, q: Array) -> Band:
        value = self._predictive.quantile(q[:, None]).T[None]
        if self._mu is None:
            return Band(value, self._through_one(quantile_feature(self.family), q))
        shifts = np.outer(special.ndtri(q), self._sigmas)
        ends = self._given_sigma(self._mu.loc[:, None, None], shifts, 1.0)
        return Band(value, self.family.transform.to_value(ends))

    def probabilities(self) -> Band:
        assert isinstance(self._predictive, Distribution)
        shares, layout = np.column_stack(self._predictive.arguments), self.rows.model.layout
        ends = shares[0, :, None].repeat(2, axis=1)
        ends[layout.free] = self.posterior.blocks()[0].law.quantile(self.tails[:, None]).T
        return Band(shares[None], ends[None, None])

    def density(self, x: Array) -> Array:
        return self._predictive.density(x[:, None]).T[None]

    def interval(self) -> Array:
        return self._predictive.quantile(self.tails[:, None]).T[None]

    def _through_one(self, feature: Feature, leading: Array | None) -> Array:
        """Where the feature moves one way with a single unknown: its value at that one's limits."""
        points = self.posterior.quantile_points(self.tails)
        if points is not None:
            return np.sort(carry(feature, leading, self.rows.arguments(points)))[None]
        law = self._linear_predictor
        assert law is not None
        arguments = [law.quantile(self.tails[:, None]).T, self.rows.affine_maps[:, 1, -1:]]
        return np.sort(carry(feature, leading, arguments))[None]

    @cached_property
    def _mu(self) -> StudentTLaw | None:
        """Each row's mu, where it and sigma are both unknown."""
        law = self._linear_predictor
        return law if isinstance(law, StudentTLaw) else None

    @cached_property
    def _sigmas(self) -> Array:
        """The posterior quantiles of sigma at the nodes of a normal rule."""
        return self.posterior.law("sigma").quantile(special.ndtr(normal_rule(_SIGMA_NODES)[0]))

    @cached_property
    def _leverage(self) -> Array:
        """The sd of each row's mu given sigma, in units of sigma."""
        posterior, mu = self.posterior, self._mu
        assert isinstance(posterior, GaussianPosterior)
        assert posterior.precision is not None
        assert mu is not None
        return mu.scale * np.sqrt(posterior.precision.shape / posterior.precision.rate)

    def _given_sigma(self, centre: Array, shifts: Array, factor: Array | float) -> Array:
        """Intervals of factor × (centre + the error in mu) + shift, which given sigma is normal.

        `centre` is (rows, m or 1, 1) and `shifts` (m, nodes or 1); `factor` runs over the nodes.
        """
        leverage = self._leverage
        log_spread = np.log(np.maximum(leverage, 1e-12)[:, None] * self._sigmas * factor)
        centre = np.broadcast_to(centre, (len(leverage), len(shifts), 1))
        rows, places = np.divmod(np.arange(centre.size), len(shifts))
        found, weights = np.empty((len(rows), 2)), normal_rule(_SIGMA_NODES)[1]
        for run in blocks(len(rows), _SIGMA_NODES, HELD_VALUES):
            means = centre[rows[run], places[run]] * factor + shifts[places[run]]
            mixture = PredictiveMixture(Normal(), [means, log_spread[rows[run]]], weights, 1e-5)
            found[run] = mixture.quantile(self.tails)
        return found.reshape(1, len(leverage), len(shifts), 2)
