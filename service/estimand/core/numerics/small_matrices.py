"""Thousands of matrices of two or three rows at once, held as arrays (rows, columns, …).

LAPACK takes a microsecond for each matrix, where a loop over entries takes nanoseconds.
"""

import numpy as np

from estimand.core import work
from estimand.core.numerics.arrays import Array

# From this many columns, one pass with no temporaries takes half the time of the loop.
_WIDE = 4


def times(left: Array, right: Array) -> Array:
    """The matrix product. `right` may be a vector (columns, …), with one axis fewer."""
    if len(right) >= _WIDE:
        rule = "ik...,kj...->ij..." if right.ndim == left.ndim else "ik...,k...->i..."
        total = np.einsum(rule, left, right)
        work.SMALL_PRODUCT.charge(total.size * len(right) / 2)
        return total
    if right.ndim == left.ndim:
        left, right = left[:, :, None], right[:, None]
    total = left[:, 0] * right[0]
    work.SMALL_PRODUCT.charge(total.size * len(right))
    for k in range(1, len(right)):
        total += left[:, k] * right[k]
    return total


def transposed(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def plus_identity(matrix: Array) -> Array:
    return matrix + np.eye(len(matrix)).reshape(*matrix.shape[:2], *[1] * (matrix.ndim - 2))


def cholesky(matrix: Array, least_pivot: float) -> Array:
    """The lower factor L. Pivots are raised to `least_pivot`, so that L always has an inverse."""
    factor = np.zeros(matrix.shape)
    for j in range(len(matrix)):
        column = matrix[j:, j] - sum(factor[j:, k] * factor[j, k] for k in range(j))
        factor[j, j] = np.sqrt(np.maximum(column[0], least_pivot))
        factor[j + 1 :, j] = column[1:] / factor[j, j]
    return factor


def lower_half(matrix: Array) -> Array:
    """Φ, the lower triangle with its diagonal halved: a factor L changes by L Φ(L⁻¹ dΣ L⁻ᵀ)."""
    mask = np.tri(len(matrix)) - np.eye(len(matrix)) / 2
    return matrix * mask.reshape(*mask.shape, *[1] * (matrix.ndim - 2))


def pivoted_cholesky(matrix: Array, least_pivot: float) -> Array:
    """F with F Fᵀ = matrix (q, q, B), widest column first: a singular one's last is then slight."""
    left, factor, each = matrix.copy(), np.zeros(matrix.shape), np.arange(matrix.shape[2])
    unused = np.ones(matrix.shape[1:], dtype=bool)
    for j in range(len(matrix)):
        row = np.where(unused, np.diagonal(left).T, -np.inf).argmax(axis=0)
        root = np.sqrt(np.fmax(left[row, row, each], least_pivot))
        factor[:, j] = np.where(unused, left[:, row, each] / root, 0.0)
        factor[row, j, each], unused[row, each] = root, False
        left -= factor[:, j, None] * factor[:, j]
    return factor


def lower_inverse(factor: Array) -> Array:
    """Of a lower triangular matrix."""
    inverse = np.zeros(factor.shape)
    for i in range(len(factor)):
        inverse[i, i] = 1 / factor[i, i]
        for j in range(i):
            inverse[i, j] = -sum(factor[i, k] * inverse[k, j] for k in range(j, i)) * inverse[i, i]
    return inverse


def log_diagonal(factor: Array) -> Array:
    """The log determinant of a triangular matrix."""
    return np.log(np.diagonal(factor)).sum(axis=-1)
