"""Quantiles of the pivots behind exact confidence intervals."""

import numpy as np

from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.quantiles import beta_quantile, gamma_quantile


def gamma_limits(shape: Array, level: Numeric) -> tuple[Array, Array]:
    """The central interval of a gamma distribution with rate 1."""
    tail = (1 - level) / 2
    return gamma_quantile(shape, tail), gamma_quantile(shape, tail, upper=True)


def chance_limits(successes: Array, failures: Array, level: Numeric) -> tuple[Array, Array]:
    """Clopper and Pearson's limits for the chance of a success."""
    tail = (1 - level) / 2
    low = beta_quantile(successes, failures + 1, tail)
    high = beta_quantile(successes + 1, failures, tail, upper=True)
    return np.where(successes > 0, low, 0.0), np.where(failures > 0, high, 1.0)


def edge_reach(spacings: Array, level: Numeric) -> Array:
    """The c with (1 + c)^−spacings = 1 − level.

    It bounds the gap between an edge of the support and the data, as a share of their spread.
    """
    return np.expm1(-np.log1p(-level) / spacings)


def edge_and_excess(sample: Sample, known_edge: float | None) -> tuple[Array, Array]:
    """Where y − edge is exponential: the edge, or else the least y; and Σ (y − edge)."""
    edge = sample.extremes()[0]
    if known_edge is not None:
        edge = np.full_like(edge, known_edge)
    return edge, sample.total(sample.y - edge[:, None])


def rate_and_edge_limits(
    sample: Sample, known_rate: float | None, known_edge: float | None, level: Array
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """Of the same: rate × Σ (y − edge) is gamma, and n rate (least − edge) is exponential."""
    n, (edge, excess) = sample.n, edge_and_excess(sample, known_edge)
    low, high = gamma_limits(n - (known_edge is None), level)
    if known_rate is None:
        reach = edge_reach(n - 1, level) * excess / n
    else:
        reach = -np.log1p(-level) / (n * known_rate)
    return (low / excess, high / excess), (edge - reach, edge)
