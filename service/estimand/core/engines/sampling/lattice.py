"""Randomised quasi-Monte Carlo: independent random shifts of one rank-1 lattice.

Each point is uniform on the unit cube, so averages are unbiased, and the shifts are independent,
so the spread of their averages is an honest error.
"""

from functools import cache

import numpy as np

from estimand.core.numerics.arrays import Array

# With a prime size every generator fills each axis evenly. These are close enough to waste few
# draws.
_PRIMES = (67, 131, 193, 257, 389, 521, 773, 1031)
# The dimensions that one lattice covers.
_BLOCK = 16
# γ in `_lattice`. It is small because a near-Gaussian integrand is nearly a sum over its axes.
_INTERACTION = 0.05
# Keeps a point off 0, where a quantile is infinite.
_EDGE = 2.0**-53


def lattice_size(wanted: float) -> int:
    """The smallest lattice with at least `wanted` points, or else the largest."""
    return next((size for size in _PRIMES if size >= wanted), _PRIMES[-1])


def shifted_lattices(size: int, count: int, dimension: int, rng: np.random.Generator) -> Array:
    """`count` shifted lattices side by side, as (dimension, count × size), inside (0, 1)."""
    base = _lattice(size)
    points = np.empty((dimension, count, size))
    points[:_BLOCK] = base[:dimension, None]
    # So few points cannot be even in many dimensions: further blocks take them in a random order.
    for start in range(_BLOCK, dimension, _BLOCK):
        order = rng.permuted(np.broadcast_to(np.arange(size), (count, size)), axis=1)
        points[start : start + _BLOCK] = base[: dimension - start, order]
    points += rng.random((dimension, count, 1))
    points -= np.floor(points)
    return np.maximum(points, _EDGE, out=points).reshape(dimension, -1)


@cache
def _lattice(size: int) -> Array:
    """The points {i z / n}, with each entry of z chosen in turn to lower the worst-case error.

    Its square is mean over i of Πⱼ (1 + γ 2π² B₂({i zⱼ / n})) − 1, with B₂(x) = x² − x + 1/6.
    """
    candidates = np.outer(np.arange(1, size // 2 + 1), np.arange(size)) % size / size
    factors = 1 + _INTERACTION * 2 * np.pi**2 * (candidates * (candidates - 1) + 1 / 6)
    chosen, product = [0], factors[0]
    while len(chosen) < _BLOCK:
        errors = (factors @ product).round(9)  # equal errors must stay equal on any hardware
        errors[chosen] = np.inf
        chosen.append(int(errors.argmin()))
        product = product * factors[chosen[-1]]
    return candidates[chosen]
