"""Predictions of maximum likelihood and MAP: plug-in values, with intervals that are not."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core.engines.quantity import Quantity
from estimand.core.expressions.features import Feature, cdf_feature, mean_feature, quantile_feature
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Family
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.estimates import estimate
from estimand.core.inference.intervals.profile import region_corners
from estimand.core.inference.maximum.bootstrap import DEFAULT_REFITS
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.prediction.forecaster import HELD_VALUES, Band, Forecaster, carry
from estimand.core.inference.prediction.quadrature import mixed_quantiles
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.links import IDENTITY, LOGIT, Link
from estimand.core.numerics.special import log_sum_exp
from estimand.core.parameters.layout import EDGE

_TYPICAL_NODES = 50
# Added to a log or logit that stands for an edge, this makes what vanishes there exactly 0.
_PAST_THE_EDGE = 600.0


@dataclass(frozen=True)
class AtMaximum(Forecaster):
    fit: Fit

    @property
    def effort(self) -> int:
        return effort_at_maximum(self.fit.model)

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
        is_regression, size = bool(self.rows.columns), self.fit.model.layout.size
        if self.rows.first_decides and (is_regression or not size):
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
        layout, labels = model.layout, len(model.family.labels)
        if model.family.multinomial:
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
        for run in blocks(len(rows), count * _width(self.fit.model), HELD_VALUES):
            part = estimate(self.fit, build(rows[run], places[run]))
            found[:, run] = np.stack([part.value, part.low, part.high], axis=2)
        table = found.reshape(count, len(self.rows), each, 3)
        return Band(table[..., 0], table[..., 1:])

    @cached_property
    def arguments(self) -> Array:
        """At the maximum: (problems, rows, S)."""
        point = self.fit.optimum.point
        return self._arguments_at(point + _PAST_THE_EDGE * np.sign(point) * self.fit.far_out(point))

    def _arguments_at(self, points: Array) -> Array:
        return np.matvec(self.rows.lines[..., :-1], points[:, None]) + self.rows.lines[..., -1]

    def average(self, function: Callable[..., Array], x: Array) -> Array:
        """A function of x and the arguments, at the maximum."""
        return function(x, *np.moveaxis(self.arguments, 2, 0)[..., None])

    def density(self, x: Array) -> Array:
        return np.exp(self.average(lambda x, *a: Distribution(self.family, a).log_density(x), x))

    def interval(self) -> Array:
        fit = self.fit
        sigma_known = _is_normal(self.family) and self.rows.first_decides
        if fit.dof is not None or (sigma_known and not fit.on_edge.any()):
            return self._least_squares_interval()
        found = np.full((len(fit.on_edge), len(self.rows), 2), np.nan)
        solved = np.flatnonzero(fit.optimum.converged)
        found[solved] = self._mixed(self._arguments_at(fit.optimum.point[solved]), solved)
        if fit.on_edge[solved].any():
            # A coordinate on a bound has no normal approximation, so its limits are covered too.
            problems, points = _limits_of_held(fit)
            for run in blocks(len(points), len(self.rows) * _width(self.fit.model), HELD_VALUES):
                ends = self._mixed(self._arguments_at(points[run]), problems[run])
                np.fmin.at(found[..., 0], problems[run], ends[..., 0])
                np.fmax.at(found[..., 1], problems[run], ends[..., 1])
        return found

    @cached_property
    def _covariance(self) -> Array:
        """Of the arguments: (problems, rows, S, S)."""
        slopes, covariance = self.rows.lines[..., :-1], self.fit.optimum.covariance
        rows, inputs, size = slopes.shape
        spread = slopes.reshape(rows * inputs, size) @ covariance
        return spread.reshape(len(covariance), rows, inputs, size) @ slopes.mT

    def _mixed(self, arguments: Array, problems: Index) -> Array:
        inputs, floors = arguments.shape[-1], self.fit.model.arguments.floors
        covariance = self._covariance[problems].reshape(-1, inputs, inputs)
        centre = arguments.reshape(-1, inputs)
        found = mixed_quantiles(self.family, centre, covariance, floors, self.tails)
        return found.reshape(len(problems), len(self.rows), 2)

    def _least_squares_interval(self) -> Array:
        """mu ± t √(s² + se²), with s² on n − k degrees of freedom; z where sigma is known."""
        dof, mu, sigma = self.fit.dof, self.arguments[..., 0], np.exp(self.arguments[..., 1])
        multiplier = special.ndtri(self.tails)
        if dof is not None:
            sigma = sigma * np.sqrt(self.fit.model.rows.n / dof)[:, None]
            multiplier = special.stdtrit(dof[:, None, None], self.tails)
        reach = np.hypot(sigma, np.sqrt(self._covariance[..., 0, 0]))
        return self.family.transform.to_value(mu[..., None] + multiplier * reach[..., None])


def effort_at_maximum(model: Model) -> int:
    problem = model.problem
    resampled = problem.interval_method == "bootstrap" and not model.with_prior
    return _width(model) + ((problem.bootstrap or DEFAULT_REFITS) if resampled else _TYPICAL_NODES)


def _width(model: Model) -> int:
    """The numbers that one function holds: its lines, and the stencil of its gradient."""
    inputs = max(len(model.arguments.matrix), len(model.family.parameters)) + 1
    return inputs * (model.layout.size + 4 * inputs)


def _limits_of_held(fit: Fit) -> tuple[Index, Array]:
    """The points where coordinates on a bound reach their profile limits, and their problems.

    A shape goes out only by r = 1, its typical error: the tails at its 95% limit can be absurd.
    """
    problems, axes = np.nonzero(fit.on_bound & fit.optimum.converged[:, None])
    if fit.model.layout.size == 1:
        found = estimate(fit, _quantity(np.array([[[1.0, 0.0]]]), IDENTITY))
        ends = np.hstack([found.low, found.high])[problems].reshape(-1, 1)
        return problems.repeat(2), np.nan_to_num(ends, posinf=EDGE, neginf=-EDGE)
    tail = np.array([(1 - fit.model.problem.level) / 2])
    cut = np.ones(1) if fit.model.family.smooth else cut_on_root(fit, tail)
    corners = region_corners(fit, problems, cut)
    own = corners[np.arange(len(axes))[:, None], 2 * axes[:, None] + np.arange(2)]
    return problems.repeat(2), own.reshape(2 * len(axes), -1)


def _is_normal(family: Family) -> bool:
    return any(parameter.role == "sd" for parameter in family.parameters)


def _quantity(
    lines: Array, link: Link, function: Callable[..., Array] | None = None, stepped: bool = False
) -> Quantity:
    count = len(lines)
    return Quantity(
        [""] * count, [link] * count, lines[..., :-1], lines[..., -1], function, stepped
    )


def _log_odds(*gaps: Array) -> Array:
    return -log_sum_exp(np.stack(np.broadcast_arrays(*gaps)), axis=0)
