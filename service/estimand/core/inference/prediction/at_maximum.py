"""Predictions of maximum likelihood and MAP: plug-in values, with intervals that are not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from estimand.core.engines.quantity import Quantity
from estimand.core.expressions.features import Feature, cdf_feature, mean_feature, quantile_feature
from estimand.core.families.base.distribution import Distribution
from estimand.core.inference.intervals.estimates import estimate
from estimand.core.inference.maximum.bootstrap import DEFAULT_REFITS
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.prediction.beliefs import beliefs_of
from estimand.core.inference.prediction.forecaster import HELD_VALUES, Band, Forecaster, carry
from estimand.core.inference.prediction.normal_arguments import mixed_quantiles
from estimand.core.inference.prediction.shapes import Normals
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.links import IDENTITY, LOGIT, SHARE, Link
from estimand.core.numerics.quantiles import t_quantile
from estimand.core.parameters.layout import EDGE

# Quadrature nodes behind one interval, for the limit on effort.
_TYPICAL_NODES = 50
# Added to a log or logit that stands for an edge, this makes what vanishes there exactly 0.
_PAST_THE_EDGE = 600.0


@dataclass(frozen=True)
class AtMaximum(Forecaster):
    fit: Fit
    beliefs: list[Normals] = field(default_factory=list)
    """Once found: every run of rows shares them."""

    @property
    def effort(self) -> int:
        return effort_at_maximum(self.fit.model)

    def mean(self) -> Band:
        feature = mean_feature(self.family)
        others = [None if own[:-1].any() else own[-1] for own in self.rows.affine_maps[0, 1:]]
        if feature.shift((), others) != 0:
            return self.band(feature, None)
        return self._first_argument(feature.link)

    def cdf(self, x: Array) -> Band:
        return self.band(cdf_feature(self.family), x)

    def quantiles(self, q: Array) -> Band:
        return self.band(quantile_feature(self.family), q)

    def band(self, feature: Feature, leading: Array | None) -> Band:
        """A feature at each of the `leading` values."""
        affine_maps = self.rows.affine_maps
        is_regression, size = bool(self.rows.columns), self.fit.model.layout.size
        if self.rows.first_decides and (is_regression or not size):
            others = list(affine_maps[:, 1:, -1:].swapaxes(0, 1))
            found = carry(feature, leading, [self._linear_predictor, *others])
            return Band(found[..., 0], np.sort(found[..., 1:]))

        def build(rows: Index, places: Index) -> Quantity:
            inputs = affine_maps[rows]
            if leading is not None:
                inputs = np.concatenate([np.zeros_like(inputs[:, :1]), inputs], axis=1)
                inputs[:, 0, -1] = leading[places]
            return _quantity(inputs, feature.link, feature.coordinate, feature.stepped)

        return self._estimate(1 if leading is None else len(leading), build)

    @cached_property
    def _linear_predictor(self) -> Array:
        """Its estimate, then the ends of its interval: (problems, rows, 3)."""
        band = self._first_argument(IDENTITY)
        return np.concatenate([band.value, band.interval[:, :, 0]], axis=2)

    def _first_argument(self, link: Link) -> Band:
        """Each row's, as the value whose coordinate it is."""
        return self._estimate(1, lambda rows, _: _quantity(self.rows.affine_maps[rows, :1], link))

    def probabilities(self) -> Band:
        model = self.fit.model
        layout, labels = model.layout, len(model.family.labels)
        if model.family.multinomial:
            shares = model.frame.quantity(layout, layout.names)
            return self._estimate(labels, lambda _, places: shares.take(places))

        def inputs_of(rows: Index, places: Index) -> Array:
            return self.labelled.label_inputs(self.rows.affine_maps[rows], places)

        def log_odds(rows: Index, places: Index) -> Quantity:
            inputs = inputs_of(rows, places)
            function = self.labelled.label_log_odds if inputs.shape[1] > 1 else None
            return _quantity(inputs, LOGIT, function)

        # Two cuts that meet leave a chance of 0, whose logit has no profile.
        has_zero = (self.fit.on_edge & model.family.ordered)[:, None, None]
        if not has_zero.any():
            return self._estimate(labels, log_odds)
        chances = self._estimate(
            labels, lambda *at: _quantity(inputs_of(*at), SHARE, self.labelled.label_chance)
        )
        others = chances if has_zero.all() else self._estimate(labels, log_odds)
        interval = np.where(has_zero[..., None], chances.interval, others.interval)
        return Band(np.where(has_zero, chances.value, others.value), interval)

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
        points, affine_maps = past_edges(self.fit), self.rows.affine_maps
        return np.matvec(affine_maps[..., :-1], points[:, None]) + affine_maps[..., -1]

    def average(self, function: Callable[..., Array], x: Array) -> Array:
        """A function of x and the arguments, at the maximum."""
        return function(x, *np.moveaxis(self.arguments, 2, 0)[..., None])

    def density(self, x: Array) -> Array:
        return self.average(lambda x, *a: Distribution(self.family, a).density(x), x)

    def interval(self) -> Array:
        fit = self.fit
        if fit.dof is not None:
            return self._least_squares_interval()
        is_exact = ~fit.on_edge & (self.family.gaussian and self.rows.first_decides)
        if is_exact.all():
            return self._least_squares_interval()
        if not self.beliefs:
            self.beliefs.extend(beliefs_of(fit))
        found = np.full((len(fit.on_edge), len(self.rows), 2), np.nan)
        for normals in self.beliefs:
            ends = self._mixed(normals)
            np.fmin.at(found[..., 0], normals.problems, ends[..., 0])
            np.fmax.at(found[..., 1], normals.problems, ends[..., 1])
        if is_exact.any():
            found[is_exact] = self._least_squares_interval()[is_exact]
        if fit.sandwich is not None:
            found[:, fit.sandwich.lacks_residuals(self.rows.affine_maps[:, 0, :-1])] = np.nan
        # What is left of the stand-in for an edge, such as the lifetime at a rate of 0.
        from_edge = fit.far_out(fit.optimum.point).any(axis=1).reshape(-1, 1, 1)
        return np.where(from_edge & (found > np.exp(0.8 * EDGE)), np.inf, found)

    def _mixed(self, normals: Normals) -> Array:
        """Each row's interval, where the point has each of these distributions: (B, rows, 2)."""
        (count, each, size), floors = normals.means.shape, self.fit.model.arguments.floors
        found, width = np.empty((count, len(self.rows), 2)), each * self.rows.affine_maps[0].size
        for run in blocks(len(self.rows), count * width, HELD_VALUES):
            affine_maps = self.rows.affine_maps[run]
            rows, inputs = affine_maps.shape[:2]
            means = (affine_maps[..., :-1] @ normals.means.mT[:, None] + affine_maps[..., -1:]).mT
            covariances = _of_arguments(
                affine_maps, normals.covariances.reshape(count * each, size, size)
            )
            covariances = covariances.reshape(count, each, rows, inputs, inputs).swapaxes(1, 2)
            means = means.reshape(count * rows, each, inputs)
            covariances = covariances.reshape(count * rows, each, inputs, inputs)
            weights = normals.weights.repeat(rows, axis=0) if count > 1 else normals.weights
            ends = mixed_quantiles(self.family, means, covariances, weights, floors, self.tails)
            found[:, run] = ends.reshape(count, rows, 2)
        return found

    def _least_squares_interval(self) -> Array:
        """mu ± t √(s² + se²), with s² on n − k degrees of freedom; z where sigma is known."""
        dof, mu, sigma = self.fit.dof, self.arguments[..., 0], np.exp(self.arguments[..., 1])
        multiplier = special.ndtri(self.tails)
        if dof is not None:
            sigma = sigma * np.sqrt(self.fit.model.rows.n / dof)[:, None]
            multiplier = t_quantile(dof[:, None, None], self.tails)
        variance = _of_arguments(self.rows.affine_maps[:, :1], self.fit.optimum.covariance)
        reach = np.hypot(sigma, np.sqrt(variance[..., 0, 0]))
        return self.family.transform.to_value(mu[..., None] + multiplier * reach[..., None])


def past_edges(fit: Fit) -> Array:
    """The maxima, with each stand-in for an edge moved out until it leaves no trace."""
    point = fit.optimum.point
    return point + _PAST_THE_EDGE * np.sign(point) * fit.far_out(point)


def effort_at_maximum(model: Model) -> int:
    problem = model.problem
    resampled = problem.interval_method == "bootstrap" and not model.with_prior
    return _width(model) + ((problem.bootstrap or DEFAULT_REFITS) if resampled else _TYPICAL_NODES)


def _width(model: Model) -> int:
    """The numbers that one function holds: its affine maps, and the stencil of its gradient."""
    inputs = max(len(model.arguments.matrix), len(model.family.parameters)) + 1
    return inputs * (model.layout.size + 4 * inputs)


def _of_arguments(affine_maps: Array, covariances: Array) -> Array:
    """Covariances (G, k, k) of points, as those of each row's arguments: (G, rows, S, S)."""
    slopes = affine_maps[..., :-1]
    rows, inputs, size = slopes.shape
    spread = slopes.reshape(rows * inputs, size) @ covariances
    return spread.reshape(len(covariances), rows, inputs, size) @ slopes.mT


def _quantity(
    affine_maps: Array,
    link: Link,
    function: Callable[..., Array] | None = None,
    stepped: bool = False,
) -> Quantity:
    count = len(affine_maps)
    return Quantity(
        [""] * count, [link] * count, affine_maps[..., :-1], affine_maps[..., -1], function, stepped
    )
