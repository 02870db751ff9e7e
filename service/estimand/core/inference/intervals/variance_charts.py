"""A function of random effects' parameters, with each covariance Σ in a Cholesky factor to suit it.

The axes are those of the function's gradient in Σ. An sd, or the variance between levels at some
value of a predictor, then depends on the first entry alone, and is 0 where that is on its bound.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from estimand.core.engines.optimise.careful_ends import damped_inverse
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Expansion
from estimand.core.expressions.effects.contrast import Contrast, ContrastQuantity
from estimand.core.families.base.parameter import Role
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.variance_profiles import (
    least_variance,
    marginal_of,
)
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.multilevel.charts import Cholesky, Reported
from estimand.core.model.multilevel.recharting import (
    at_least,
    factored,
    free_matrices,
    in_cholesky,
)
from estimand.core.model.multilevel.steering import Steered
from estimand.core.numerics.arrays import Array, Index, Mask, spread_rows

# In units. The way back to correlations turns within 1e-3 under a slope on calendar years, and its
# rounding there leaves a gradient four digits.
_GRADIENT_STEP, _HESSIAN_STEP = 1e-6, 1e-2
# They give an average's Hessian well enough to steer by.
_FEW_ROWS = 64


def has_role(fit: Fit, role: Role) -> Mask:
    """(k,)."""
    return np.isin(fit.model.frame.owners, fit.model.layout.with_role(role))


def recharted(fit: Fit, quantity: Quantity, paths: int) -> tuple[Linearised, Steered]:
    """One function at a top just off any saddle, in so many problems that are all alike."""
    target, least, point = marginal_of(fit), least_variance(fit), fit.optimum.point
    involved = quantity.matrix[0].any(axis=0)
    axes = {
        i: _gradient_axes(quantity, chart, point, least * target.noise[i])[None]
        if involved[chart.coordinates].any()
        else chart.principal_axes(point)[None]
        for i, chart in free_matrices(target)
    }
    off_zero = np.where(has_role(fit, "effect_sd"), np.sqrt(least) * fit.region.unit, -np.inf)
    for i in axes:
        off_zero[:, target.charts[i].coordinates] = -np.inf
    point = fit.region.clip(np.maximum(point, off_zero))
    charted, top, region = in_cholesky(target, point, fit.region, axes, least)
    charts = [chart for chart in factored(charted) if involved[chart.coordinates].any()]
    for chart in charts:
        region.lower[:, chart.places.diagonal()] = 0
    steered, at_tops = Steered.of(charted, tops := top.repeat(paths, axis=0))
    held = np.zeros(tops.shape, dtype=bool)
    covariance = damped_inverse(-at_tops.hessian, held, region)
    optimum = Optimum.at(tops, fit.optimum.value.repeat(paths))
    optimum = replace(optimum, covariance=covariance, held=held)
    own = replace(fit, target=charted, region=region, optimum=optimum)
    function = _of_factors(quantity, charts)
    if isinstance(quantity, ContrastQuantity):
        function = _Averaged.of(function, quantity.contrast, charts, top, region.unit[0])
    return Linearised.of(own, function), steered


def _gradient_axes(quantity: Quantity, chart: Reported, point: Array, floor: float) -> Array:
    """The eigenvectors of the function's gradient in Σ, the steepest first."""
    covariance = at_least(chart.covariance(point, 0).value, floor)
    width, step = len(covariance), floor / 10
    eye = np.eye(width)
    moves = eye[:, None, :, None] * eye[None, :, None, :]
    moves = step * (moves + moves.swapaxes(0, 1)).reshape(width, width, -1)
    points = point.repeat(2 * width**2, axis=0)
    points[:, chart.coordinates] = chart.coordinates_of(covariance + np.dstack([moves, -moves]))
    above, below = quantity.coordinates(points).reshape(2, width, width)
    slopes, axes = np.linalg.eigh(np.nan_to_num(above - below, posinf=0, neginf=0))
    return axes[:, np.argsort(-np.abs(slopes))]


def _of_factors(quantity: Quantity, charts: Sequence[Cholesky]) -> Quantity:
    """One function, with the entries of these Cholesky factors as further inputs."""
    if not charts:
        return quantity
    matrix, axes = quantity.matrix[0].copy(), np.eye(quantity.matrix.shape[2])
    for chart in charts:
        matrix[:, chart.coordinates] = 0
    matrix = np.vstack([matrix, *(axes[chart.coordinates] for chart in charts)])
    shift = np.pad(quantity.shift, ((0, 0), (0, len(matrix) - quantity.shift.shape[1])))
    function = partial(_through_factors, quantity, charts)
    return Quantity(
        quantity.names, quantity.links, matrix[None], shift, function, False, quantity.pivots
    )


def _through_factors(quantity: Quantity, charts: Sequence[Cholesky], *inputs: Array) -> Array:
    given, place = np.stack(np.broadcast_arrays(*inputs)), quantity.shift.shape[1]
    flat = given.reshape(len(given), -1)
    own = flat[:place]
    for chart in charts:
        loadings = quantity.matrix[0, :, chart.coordinates]
        own += loadings @ chart.as_reported(flat[place : (place := place + loadings.shape[1])].T).T
    own = own.reshape(-1, *given.shape[1:])
    return own[0] if quantity.function is None else quantity.function(*own)


@dataclass(frozen=True, slots=True)
class _Averaged(Quantity):
    """An average over rows, which is dear. Its Hessian only steers, so that at the top serves."""

    gradient_at: Callable[[Array], Expansion] = field(kw_only=True)
    hessian: Array = field(kw_only=True)

    @staticmethod
    def of(
        function: Quantity, contrast: Contrast, charts: Sequence[Cholesky], top: Array, units: Array
    ) -> "_Averaged":
        few = contrast.take(spread_rows(len(contrast), min(len(contrast), _FEW_ROWS)))
        steps = _HESSIAN_STEP * units
        points = top + np.vstack([0 * steps, np.diag(steps)])
        here, *moved = _chained(few, charts, units, points).gradient
        hessian = np.nan_to_num((np.array(moved) - here) / steps[:, None])
        parts = (function.names, function.links, function.matrix, function.shift, function.function)
        gradient_at = partial(_chained, contrast, charts, units)
        return _Averaged(*parts, gradient_at=gradient_at, hessian=(hessian + hessian.T) / 2)

    def expand(
        self, points: Array, which: Index, spreads: Array, order: int, off_zero: bool = False
    ) -> Expansion:
        found = self.gradient_at(points)
        return replace(found, hessian=self.hessian[None].repeat(len(points), axis=0))


def _chained(
    contrast: Contrast, charts: Sequence[Cholesky], units: Array, points: Array
) -> Expansion:
    """The contrast and its gradient, at points that hold these Cholesky factors."""
    reported, steps = points.copy(), _GRADIENT_STEP * units
    for chart in charts:
        reported[:, chart.coordinates] = chart.as_reported(points[:, chart.coordinates])
    found = contrast.expand(reported, 1)
    for chart in charts:
        own = chart.coordinates
        moves = np.multiply.outer([1, -1], np.diag(steps[own]))[:, None]
        moved = points[:, None, own] + moves
        above, below = chart.as_reported(moved.reshape(-1, moved.shape[-1])).reshape(moved.shape)
        found.gradient[:, own] = np.matvec(above - below, found.gradient[:, own]) / (2 * steps[own])
    return found
