"""Predictions of maximum likelihood and MAP: plug-in values, with intervals that are not."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from service.core.arrays import Array, Index, blocks
from service.core.engines.quantity import Quantity
from service.core.families.distribution import Distribution
from service.core.links import IDENTITY, LOGIT, Link
from service.core.methods.fit import Fit
from service.core.methods.intervals import estimate
from service.core.methods.prediction.forecaster import HELD_VALUES, Band, Forecaster, carry
from service.core.methods.prediction.quadrature import mixed_quantiles
from service.core.model.features import Feature, cdf_feature, mean_feature, quantile_feature

_TYPICAL_NODES = 50
# Added to a log or logit that stands for an edge, this makes what vanishes there exactly 0.
_PAST_THE_EDGE = 600.0


@dataclass(frozen=True)
class AtMaximum(Forecaster):
    fit: Fit

    @property
    def effort(self) -> int:
        model = self.fit.model
        if model.problem.interval_method == "bootstrap" and not model.with_prior:
            return len(self.fit.refits) + self._width
        return _TYPICAL_NODES + self._width

    @property
    def _width(self) -> int:
        """The numbers that one function holds: its lines, and the stencil of its gradient."""
        inputs = len(self.fit.model.arguments.matrix) + 1
        return inputs * (self.fit.model.layout.size + 4 * inputs)

    def mean(self) -> Band:
        feature, lines = mean_feature(self.family), self.rows.lines[0, 1:]
        gap = feature.shift((), [None if line[:-1].any() else line[-1] for line in lines])
        if gap != 0:
            return self.band(feature, None)
        return self._estimate(1, lambda rows, _: _quantity(self.rows.lines[rows, :1], feature.link))

    def cdf(self, x: Array) -> Band:
        return self.band(cdf_feature(self.family), x)

    def quantiles(self, q: Array) -> Band:
        return self.band(quantile_feature(self.family), q)

    def band(self, feature: Feature, leading: Array | None) -> Band:
        """A feature at each of the `leading` values."""
        lines = self.rows.lines
        if self.rows.first_decides and self.rows.blocks is not None:
            others = list(lines[:, 1:, -1:].swapaxes(0, 1))
            found = carry(feature, leading, [self._linear_predictor, *others])
            return Band(found[..., 0], np.sort(found[..., 1:]))

        def build(rows: Index, places: Index) -> Quantity:
            inputs = lines[rows]
            if leading is not None:
                inputs = np.concatenate([np.zeros_like(inputs[:, :1]), inputs], axis=1)
                inputs[:, 0, -1] = leading[places]
            return _quantity(inputs, feature.link, feature.coordinate, feature.stepped)

        return self._estimate(1 if leading is None else len(leading), build)

    @cached_property
    def _linear_predictor(self) -> Array:
        """Its estimate, then the ends of its interval: (problems, rows, 3)."""
        band = self._estimate(1, lambda rows, _: _quantity(self.rows.lines[rows, :1], IDENTITY))
        return np.concatenate([band.value, band.interval[:, :, 0]], axis=2)

    def probabilities(self) -> Band:
        model = self.fit.model
        layout, labels = model.layout, len(model.rows.categories)
        if layout.is_simplex:
            shares = model.frame.quantity(layout, layout.names)
            return self._estimate(labels, lambda _, places: shares.take(places))
        log_odds = np.concatenate([np.zeros_like(self.rows.lines[:, :1]), self.rows.lines], axis=1)

        def build(rows: Index, places: Index) -> Quantity:
            """logit pⱼ = −log Σ exp(ηᵢ − ηⱼ), over the other labels i."""
            others = (places[:, None] + np.arange(1, labels)) % labels
            gaps = log_odds[rows[:, None], others] - log_odds[rows, places][:, None]
            return _quantity(-gaps, LOGIT) if labels == 2 else _quantity(gaps, LOGIT, _log_odds)

        return self._estimate(labels, build)

    def _estimate(self, each: int, build: Callable[[Index, Index], Quantity]) -> Band:
        """Of `each` functions for every row; `build` makes those at given rows and places."""
        count = len(self.fit.optimum.value)
        rows, places = np.divmod(np.arange(len(self.rows) * each), each)
        found = np.empty((count, len(rows), 3))
        for run in blocks(len(rows), count * self._width, HELD_VALUES):
            part = estimate(self.fit, build(rows[run], places[run]))
            found[:, run] = np.stack([part.value, part.low, part.high], axis=2)
        table = found.reshape(count, len(self.rows), each, 3)
        return Band(table[..., 0], table[..., 1:])

    @cached_property
    def arguments(self) -> Array:
        """At the maximum: (problems, rows, S)."""
        point, lines = self.fit.optimum.point, self.rows.lines
        point = point + _PAST_THE_EDGE * np.sign(point) * self.fit.far_out(point)
        return np.matvec(lines[..., :-1], point[:, None]) + lines[..., -1]

    def average(self, function: Callable[..., Array], x: Array) -> Array:
        """A function of x and the arguments, at the maximum."""
        return function(x, *np.moveaxis(self.arguments, 2, 0)[..., None])

    def density(self, x: Array) -> Array:
        return np.exp(self.average(lambda x, *a: Distribution(self.family, a).log_density(x), x))

    def interval(self) -> Array:
        fit, slopes = self.fit, self.rows.lines[..., :-1]
        count, (rows, inputs, size) = len(fit.optimum.value), slopes.shape
        spread = slopes.reshape(rows * inputs, size) @ fit.optimum.covariance
        covariance = spread.reshape(count, rows, inputs, size) @ slopes.mT
        if fit.dof is not None or (
            "variance" in fit.model.layout.names and self.rows.first_decides
        ):
            return self._least_squares_interval(covariance[..., 0, 0])
        found = np.full((count, rows, 2), np.nan)
        if (regular := fit.optimum.converged & ~fit.on_edge).any():
            found[regular] = mixed_quantiles(
                self.family,
                self.arguments[regular].reshape(-1, inputs),
                covariance[regular].reshape(-1, inputs, inputs),
                fit.model.arguments.floors,
                self.tails,
            ).reshape(-1, rows, 2)
        if fit.on_edge.any():
            # No normal approximation holds here. Each tail's quantile goes to its outer limit.
            limits = self.quantiles(self.tails).interval[fit.on_edge]
            found[fit.on_edge] = limits.diagonal(axis1=2, axis2=3)
        return found

    def _least_squares_interval(self, variance_of_mean: Array) -> Array:
        """mu ± t √(s² + se²), with s² on n − k degrees of freedom; z where sigma is known."""
        dof, mu, sigma = self.fit.dof, self.arguments[..., 0], np.exp(self.arguments[..., 1])
        multiplier = special.ndtri(self.tails)
        if dof is not None:
            sigma = sigma * np.sqrt(self.fit.model.rows.n / dof)[:, None]
            multiplier = special.stdtrit(dof[:, None, None], self.tails)
        reach = np.hypot(sigma, np.sqrt(variance_of_mean))
        return self.family.transform.to_value(mu[..., None] + multiplier * reach[..., None])


def _quantity(
    lines: Array, link: Link, function: Callable[..., Array] | None = None, stepped: bool = False
) -> Quantity:
    count = len(lines)
    return Quantity(
        [""] * count, [link] * count, lines[..., :-1], lines[..., -1], function, stepped
    )


def _log_odds(*gaps: Array) -> Array:
    stacked = np.stack(np.broadcast_arrays(*gaps))
    top = stacked.max(axis=0)
    return -top - np.log(np.exp(stacked - top).sum(axis=0))
