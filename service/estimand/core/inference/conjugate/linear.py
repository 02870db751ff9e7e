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
    design, basis, weights = regression.design, regression.basis, precisions(model)[0]
    y = model.sample.y[0]
    magnitude = weights @ (y * y)
    for offset in (rows.offset, regression.offset):
        y = y if offset is None else y - offset[0]
    added, width = prior.root @ basis, design.width
    triangle = _triangle(design, weights, added)
    flat = width - len(added)
    singular = width > 0 and not is_conditioned(triangle, _SINGULAR_CONDITION)
    determined = not (singular or regression.collinear.size)
    centre: Array = np.zeros(width)
    squares = 0.0
    if determined:
        centre, residuals = _solve(design, weights, y, triangle, prior, basis)
        missed = prior.root @ (prior.mean - basis @ centre)
        squares = weights @ residuals**2 + missed @ missed
        # What rounding the caller's y and x could leave of an exact fit is no residual.
        terms = model.columns[0].moments.size[model.layout.free[:width]] * (basis @ centre)
        squares *= squares > _ROUNDING**2 * (magnitude + weights.sum() * (terms @ terms))
    log_determinant = -np.inf if flat else prior.log_determinant + np.linalg.slogdet(basis)[1]
    fit = PenalisedFit(
        centre=centre[None],
        triangle=triangle[None],
        squares=np.array([squares]),
        prior_root=added[None],
        flat=flat,
        log_prior_determinant=log_determinant,
        determined=np.array([determined]),
    )
    return conclude(model, fit, prior.precision)


def _triangle(design: Design, weights: Array, added: Array) -> Array:
    """Upper triangular R with RᵀR = ZᵀWZ + addedᵀ added."""
    if not design.width:
        return np.zeros((0, 0))
    gram = design.gram(weights[None])[0] if len(weights) else 0.0
    factor, failed = linalg.lapack.dpotrf(gram + added.T @ added)
    if not failed and is_conditioned(factor, _CHOLESKY_CONDITION):
        return factor
    return design.triangle(weights, added=added)


def _solve(
    design: Design, weights: Array, y: Array, triangle: Array, prior: LinearPrior, basis: Array
) -> tuple[Array, Array]:
    """The minimum and its residuals. Later passes restore what the normal equations lose."""
    centre, added = np.zeros(design.width), prior.root @ basis
    for _ in range(3 if design.width else 0):
        missed = prior.root @ (prior.mean - basis @ centre)
        gradient = design.transposed_times((weights * y)[None])[0] + missed @ added
        step = linalg.lapack.dpotrs(triangle, gradient)[0]
        centre, y = centre + step, y - design.predict(step[None])[0]
    return centre, y
