"""The normal and lognormal pairs with predictors. A normal prior is so many more rows of data."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from estimand.core.design.matrix import Design
from estimand.core.inference.conjugate.gaussian import PenalisedFit, conclude, is_conditioned
from estimand.core.inference.conjugate.laws import GammaLaw
from estimand.core.inference.conjugate.posterior import ExactPosterior
from estimand.core.inference.conjugate.statistics import precisions
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

# Cholesky loses the digits of the squared condition number, and QR half as many.
_CHOLESKY_CONDITION = 3e3
# Past this, fewer than three digits of a coefficient would be left.
_SINGULAR_CONDITION = 1e13
# Relative to its terms, what a few operations on the caller's numbers leave of a residual of 0.
_ROUNDING = 4 * np.finfo(float).eps


@dataclass(frozen=True, slots=True)
class LinearPrior:
    """`root` (β − `mean`) ~ normal(0, variance × I), and flat in any other direction."""

    mean: Array
    root: Array
    log_determinant: float
    precision: GammaLaw | None
    """The prior on 1 / variance; None where sigma is fixed."""


def update_linear(model: Model, prior: LinearPrior) -> ExactPosterior:
    """Minimise Σ w (y − Xβ)² + ‖root (β − mean)‖², in the model's well-conditioned frame."""
    regression, rows = model.regression, model.rows
    assert regression is not None
    design, basis, weights = regression.design, regression.basis, precisions(model)
    y = model.sample.y
    magnitude = np.vecdot(weights, y * y)
    for offset in (rows.offset, regression.offset):
        y = y if offset is None else y - offset
    added, width = prior.root @ basis, design.width
    triangles, flat = _triangles(model, weights, added), width - len(added)
    determined = is_conditioned(triangles, _SINGULAR_CONDITION) & (not regression.collinear.size)
    centres, residuals = _solve(design, weights, y, triangles, prior, basis)
    missed = (prior.mean - centres @ basis.T) @ prior.root.T
    squares = np.vecdot(weights, residuals**2) + np.vecdot(missed, missed)
    # What rounding the caller's y and x could leave of an exact fit is no residual.
    terms = model.columns[0].moments.size[model.layout.free[:width]] * (centres @ basis.T)
    squares *= squares > _ROUNDING**2 * (magnitude + weights.sum(axis=1) * np.vecdot(terms, terms))
    log_determinant = -np.inf if flat else prior.log_determinant + np.linalg.slogdet(basis)[1]
    fit = PenalisedFit(
        centre=np.where(determined[:, None], centres, 0.0),
        triangle=triangles,
        squares=np.where(determined, squares, 0.0),
        prior_root=added[None],
        flat=flat,
        log_prior_determinant=log_determinant,
        determined=determined,
    )
    return conclude(model, fit, prior.precision)


def _triangles(model: Model, weights: Array, added: Array) -> Array:
    """For each problem, upper triangular R with RᵀR = ZᵀWZ + addedᵀ added."""
    design = model.regressions[0].design
    if not design.width:
        return np.zeros((len(weights), 0, 0))
    grams = design.gram(weights) if weights.size else np.zeros((len(weights), 1, 1))
    factors, failures = zip(*map(linalg.lapack.dpotrf, grams + added.T @ added), strict=True)
    triangles = np.array(factors)
    for g in np.flatnonzero(np.array(failures) | ~is_conditioned(triangles, _CHOLESKY_CONDITION)):
        own = model.alone(int(g))
        triangles[g] = own.regressions[0].design.triangle(precisions(own)[0], added=added)
    return triangles


def _solve(
    design: Design, weights: Array, y: Array, triangles: Array, prior: LinearPrior, basis: Array
) -> tuple[Array, Array]:
    """The minima and their residuals. Later passes restore what the normal equations lose."""
    centres, added = np.zeros(triangles.shape[:2]), prior.root @ basis
    for _ in range(3 if design.width else 0):
        missed = (prior.mean - centres @ basis.T) @ prior.root.T
        gradients = design.transposed_times(weights * y) + missed @ added
        steps = np.array([step for step, _ in map(linalg.lapack.dpotrs, triangles, gradients)])
        centres, y = centres + steps, y - design.predict(steps)
    return centres, y
