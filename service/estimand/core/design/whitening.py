"""A measure of slopes that does not depend on how the predictors are written.

‖R β‖² is the variance of the linear predictor X β over the rows. Any other units, origins or
contrasts that span the same columns give the same fitted values the same variance.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from estimand.core import work
from estimand.core.design.columns import (
    ROUNDING,
    TermColumns,
    assemble,
    column_moments,
    numeric_columns,
)
from estimand.core.design.matrix import Design
from estimand.core.numerics.arrays import Array, Index, blocks

# An eigenvalue of a correlation matrix is good to 1e-16, so one below this has under eight digits.
_RESOLVED = 1e-8
# What rounding in the resolved eigenvectors leaves of a combination that is exactly constant.
_RESIDUE = 1e-11
# A sum of means that cancels to this share of its terms is 0, given eigenvectors of eight digits.
_CANCELLED = 1e-6


@dataclass(frozen=True, slots=True)
class Whitening:
    root: Array
    """R. It has one row fewer than columns where these can stand in for the intercept."""
    log_determinant: float
    """log |R|, where that is square."""


def whiten(
    terms: list[TermColumns], weights: Array, columns: Index, has_intercept: bool
) -> Whitening:
    """R for the chosen `columns`, whose covariance is RᵀR as far as the rows vary.

    A combination that is 0 in every row changes no fitted value. R measures it by its
    standardised coefficients, so that a prior on R β still holds collinear columns in.
    """
    shares, moments = weights / weights.sum(), column_moments(terms, weights)
    scale = np.where(moments.varies, moments.sd, np.where(moments.size > 0, moments.size, 1.0))
    # Centring a text predictor's columns would fill in their zeros, so that is done afterwards.
    numeric = numeric_columns(terms)
    centre = np.where(numeric, moments.mean, 0.0)
    design = Design(assemble(terms, len(weights), centre, scale).columns[columns])
    sds, axes = _principal_axes(design, ((moments.mean - centre) / scale)[columns], shares)

    scale, means = scale[columns], moments.mean[columns]
    rounding = ROUNDING * np.linalg.norm(axes * (moments.size[columns] / scale), axis=1)
    is_constant = sds <= np.maximum(rounding, _RESIDUE)
    constant = axes[is_constant]
    if not has_intercept:
        constant = _without_level(constant, means / scale)
    root = np.vstack([sds[~is_constant, None] * axes[~is_constant], constant]) * scale
    return Whitening(root, float(np.log(sds[~is_constant]).sum() + np.log(scale).sum()))


def _principal_axes(design: Design, means: Array, shares: Array) -> tuple[Array, Array]:
    """The standard deviation along each axis, and the axes as rows."""
    work.EIGENVECTORS.charge(design.width**3)
    variances, vectors = np.linalg.eigh(design.gram(shares[None])[0] - np.outer(means, means))
    axes, faint = vectors.T.copy(), variances < _RESOLVED
    if faint.any():
        # Powers of a calendar year differ only along these, so they are measured again alone.
        directions, covariance = axes[faint], np.zeros((faint.sum(), faint.sum()))
        for rows in blocks(len(shares), len(directions), 2**20):
            centred = design.take(rows).predict(directions) - (directions @ means)[:, None]
            covariance += (centred * shares[rows]) @ centred.T
        variances[faint], turn = np.linalg.eigh(covariance)
        axes[faint] = turn.T @ directions
    return np.sqrt(np.maximum(variances, 0)), axes


def _without_level(constant: Array, means: Array) -> Array:
    """Of the combinations that are the same in every row, those that are 0 there.

    The one that is left out, such as the sum of a full set of levels, is the model's intercept.
    """
    levels = constant @ means
    if np.linalg.norm(levels) <= _CANCELLED * (
        1 + np.linalg.norm(np.abs(constant) @ np.abs(means))
    ):
        return constant
    return linalg.null_space(levels[None]).T @ constant
