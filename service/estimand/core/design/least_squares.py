"""Weighted least squares on a design."""

from dataclasses import dataclass

import numpy as np

from estimand.core.design.matrix import Design
from estimand.core.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class LeastSquares:
    coefficients: Array
    residuals: Array
    gram: Array


def least_squares(design: Design, y: Array, weights: Array) -> LeastSquares:
    """Minimise Σ w (y − Z u)². A pass on the residuals restores what the Gram matrix loses.

    `y` and `weights` are (n,) or (problems, n), and the answer has the same leading axes.
    """
    gram = design.gram(np.atleast_2d(weights)).reshape(*y.shape[:-1], design.width, design.width)
    inverse = np.linalg.pinv(gram, rtol=1e-13, hermitian=True)
    coefficients, residuals = np.zeros(gram.shape[:-1]), y
    for _ in range(2):
        step = np.matvec(inverse, design.transposed_times(weights * residuals))
        coefficients, residuals = coefficients + step, residuals - design.predict(step)
    return LeastSquares(coefficients, residuals, gram)
