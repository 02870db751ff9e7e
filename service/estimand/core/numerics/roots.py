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
