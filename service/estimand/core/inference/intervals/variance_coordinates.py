"""A function of random effects' parameters, with each covariance Σ in a Cholesky factor to suit it.

The axes are those of the function's gradient in Σ. An sd, or the variance between levels at some
value of a predictor, then depends on the first entry alone, and is 0 where that is on its bound.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Expansion
from estimand.core.expressions.effects.contrast import Contrast, ContrastQuantity
from estimand.core.families.base.parameter import Role
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.variance_profiles import at_tops, least_variance, marginal_of
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.multilevel.cholesky_coordinates import (
    at_least,
    cholesky_forms,
    free_matrices,
    in_cholesky,
)
from estimand.core.model.multilevel.parametrisations import CholeskyFactor, SdsAndCorrelations
from estimand.core.model.multilevel.quasi_newton import QuasiNewton
from estimand.core.numerics.arrays import Array, Index, Mask, spread_rows

# In units. The way back to correlations turns within 1e-3 under a slope on calendar years, and its
# rounding there leaves a gradient four digits.
_GRADIENT_STEP, _HESSIAN_STEP = 1e-6, 1e-2
# They give an average's Hessian well enough for Newton's steps.
_FEW_ROWS = 64


def has_role(fit: Fit, role: Role) -> Mask:
    """(k,)."""
    return np.isin(fit.model.frame.owners, fit.model.layout.with_role(role))


def reparametrised(fit: Fit, quantity: Quantity, paths: int) -> tuple[Linearised, QuasiNewton]:
    """One function at a top just off any saddle, in so many problems that are all alike."""
    target, least, point = marginal_of(fit), least_variance(fit), fit.optimum.point
    involved = quantity.matrix[0].any(axis=0)
    axes = {
        i: _gradient_axes(quantity, form, point, least * target.noise[i])[None]
        if involved[form.coordinates].any()
        else form.principal_axes(point)[None]
        for i, form in free_matrices(target)
    }
    off_zero = np.where(has_role(fit, "effect_sd"), np.sqrt(least) * fit.region.unit, -np.inf)
    for i in axes:
        off_zero[:, target.forms[i].coordinates] = -np.inf
    point = fit.region.clip(np.maximum(point, off_zero))
    in_factors, top, region = in_cholesky(target, point, fit.region, axes, least)
    forms = [form for form in cholesky_forms(in_factors) if involved[form.coordinates].any()]
    for form in forms:
        region.lower[:, form.places.diagonal()] = 0
    optimum, quasi_newton = at_tops(fit, in_factors, top.repeat(paths, axis=0), region)
    own = replace(fit, target=in_factors, region=region, optimum=optimum)
    function = _of_factors(quantity, forms)
    if isinstance(quantity, ContrastQuantity):
        function = _Averaged.of(function, quantity.contrast, forms, top, region.unit[0])
    return Linearised.of(own, function), quasi_newton


def _gradient_axes(
    quantity: Quantity, form: SdsAndCorrelations, point: Array, floor: float
) -> Array:
    """The eigenvectors of the function's gradient in Σ, the steepest first."""
    covariance = at_least(form.covariance(point, 0).value, floor)
    width, step = len(covariance), floor / 10
    eye = np.eye(width)
    moves = eye[:, None, :, None] * eye[None, :, None, :]
    moves = step * (moves + moves.swapaxes(0, 1)).reshape(width, width, -1)
    points = point.repeat(2 * width**2, axis=0)
    points[:, form.coordinates] = form.coordinates_of(covariance + np.dstack([moves, -moves]))
    above, below = quantity.coordinates(points).reshape(2, width, width)
    slopes, axes = np.linalg.eigh(np.nan_to_num(above - below, posinf=0, neginf=0))
    return axes[:, np.argsort(-np.abs(slopes))]


def _of_factors(quantity: Quantity, forms: Sequence[CholeskyFactor]) -> Quantity:
    """One function, with the entries of these Cholesky factors as further inputs."""
    if not forms:
        return quantity
    matrix, axes = quantity.matrix[0].copy(), np.eye(quantity.matrix.shape[2])
    for form in forms:
        matrix[:, form.coordinates] = 0
    matrix = np.vstack([matrix, *(axes[form.coordinates] for form in forms)])
    shift = np.pad(quantity.shift, ((0, 0), (0, len(matrix) - quantity.shift.shape[1])))
    function = partial(_through_factors, quantity, forms)
    return Quantity(
        quantity.names, quantity.links, matrix[None], shift, function, False, quantity.pivots
    )


def _through_factors(quantity: Quantity, forms: Sequence[CholeskyFactor], *inputs: Array) -> Array:
    given, place = np.stack(np.broadcast_arrays(*inputs)), quantity.shift.shape[1]
    flat = given.reshape(len(given), -1)
    own = flat[:place]
    for form in forms:
        loadings = quantity.matrix[0, :, form.coordinates]
        own += loadings @ form.as_reported(flat[place : (place := place + loadings.shape[1])].T).T
    own = own.reshape(-1, *given.shape[1:])
    return own[0] if quantity.function is None else quantity.function(*own)


@dataclass(frozen=True, slots=True)
class _Averaged(Quantity):
    """An average over rows, which is costly. Its Hessian at the top serves for every step."""

    gradient_at: Callable[[Array], Expansion] = field(kw_only=True)
    hessian: Array = field(kw_only=True)

    @staticmethod
    def of(
        function: Quantity,
        contrast: Contrast,
        forms: Sequence[CholeskyFactor],
        top: Array,
        units: Array,
    ) -> "_Averaged":
        few = contrast.take(spread_rows(len(contrast), min(len(contrast), _FEW_ROWS)))
        steps = _HESSIAN_STEP * units
        points = top + np.vstack([0 * steps, np.diag(steps)])
        here, *moved = _chained(few, forms, units, points).gradient
        hessian = np.nan_to_num((np.array(moved) - here) / steps[:, None])
        parts = (function.names, function.links, function.matrix, function.shift, function.function)
        gradient_at = partial(_chained, contrast, forms, units)
        return _Averaged(*parts, gradient_at=gradient_at, hessian=(hessian + hessian.T) / 2)

    def expand(
        self, points: Array, which: Index, spreads: Array, order: int, off_zero: bool = False
    ) -> Expansion:
        found = self.gradient_at(points)
        return replace(found, hessian=self.hessian[None].repeat(len(points), axis=0))


def _chained(
    contrast: Contrast, forms: Sequence[CholeskyFactor], units: Array, points: Array
) -> Expansion:
    """The contrast and its gradient, at points that hold these Cholesky factors."""
    reported, steps = points.copy(), _GRADIENT_STEP * units
    for form in forms:
        reported[:, form.coordinates] = form.as_reported(points[:, form.coordinates])
    found = contrast.expand(reported, 1)
    for form in forms:
        own = form.coordinates
        moves = np.multiply.outer([1, -1], np.diag(steps[own]))[:, None]
        moved = points[:, None, own] + moves
        above, below = form.as_reported(moved.reshape(-1, moved.shape[-1])).reshape(moved.shape)
        found.gradient[:, own] = np.matvec(above - below, found.gradient[:, own]) / (2 * steps[own])
    return found
