"""Square roots of covariance matrices that may be singular."""

import numpy as np

from estimand.core.numerics.arrays import Array


def upper_root(covariance: Array) -> Array:
    """Upper triangular R with R Rᵀ = covariance (…, k, k). Its first axis moves only the first."""
    left, root = covariance.copy(), np.zeros_like(covariance)
    for j in reversed(range(covariance.shape[-1])):
        pivot = left[..., j, j, None]
        column = left[..., : j + 1, j] / np.sqrt(np.where(pivot > 0, pivot, np.inf))
        root[..., : j + 1, j] = column
        left[..., : j + 1, : j + 1] -= column[..., :, None] * column[..., None, :]
    return root


def principal_root(covariance: Array, floor: float = 0.0) -> Array:
    """F with F Fᵀ = covariance, along its principal axes. Variances are raised to `floor`."""
    variances, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(variances, floor))[..., None, :]


def scaled_root(covariance: Array, floor: float = 0.0) -> Array:
    """The same along the axes of the correlations, so that no unit swamps another's digits."""
    scale = np.sqrt(covariance.diagonal())
    divisor = np.where(scale > 0, scale, 1.0)
    return scale[:, None] * principal_root(covariance / np.outer(divisor, divisor), floor)
