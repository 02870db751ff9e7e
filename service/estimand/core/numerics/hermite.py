"""Gauss–Hermite quadrature, for expectations under a standard normal."""

from functools import cache

from scipy import special

from estimand.core.numerics.arrays import Array


@cache
def gauss_hermite(count: int) -> tuple[Array, Array]:
    """Nodes, and weights that add up to 1."""
    nodes, weights = special.roots_hermitenorm(count)
    return nodes, weights / weights.sum()
