"""Many values as a few, for any sum of a smooth function of them."""

import numpy as np

from estimand.core.numerics.arrays import Array


def bin_values(y: Array, weights: Array, bins: int) -> tuple[Array, Array]:
    """Each problem's values (G, n) as (G, 2 × bins) values and weights, in increasing order.

    A bin becomes two values with its mean and variance, so the error is of third order in its
    width. Half of the edges are evenly spaced in rank and half in value: no bin is heavy or wide,
    and neither a narrow hump nor a far one is lost.
    """
    y, weights = np.broadcast_arrays(y, weights)
    found = np.empty((2, len(y), bins, 2))
    for g, (values, own) in enumerate(zip(y, weights, strict=True)):
        mean, sd, total = _moments(*_in_order(values, own), bins)
        found[0, g] = mean[:, None] + np.outer(sd, [-1, 1])
        found[1, g] = total[:, None] / 2
    return found[0].reshape(len(y), -1), found[1].reshape(len(y), -1)


def _in_order(values: Array, weights: Array) -> tuple[Array, Array]:
    if (weights == weights[0]).all():
        return np.sort(values), weights
    order = values.argsort()
    order = order[weights[order] > 0]
    return values[order], weights[order]


def _moments(values: Array, weights: Array, bins: int) -> tuple[Array, Array, Array]:
    """Of each bin. Those that are left over repeat the last, at weight 0."""
    by_rank = values[np.arange(bins // 2) * len(values) // (bins // 2)]
    by_value = np.linspace(values[0], values[-1], bins // 2, endpoint=False)
    firsts = np.unique(values.searchsorted(np.concatenate([by_rank, by_value])))
    excess = values - values[firsts].repeat(np.diff(firsts, append=len(values)))
    weighted = weights * excess
    total, first, second = (
        np.add.reduceat(a, firsts) for a in (weights, weighted, weighted * excess)
    )
    mean = np.nan_to_num(first / total)
    # Two values must not leave the range of the rows, which may be that of the family.
    room = np.minimum(values[firsts] + mean - values[0], values[-1] - values[firsts] - mean)
    sd = np.fmin(np.sqrt(np.maximum(second / total - mean**2, 0)), np.maximum(room, 0))
    kept = np.minimum(np.arange(bins), len(firsts) - 1)
    return (values[firsts] + mean)[kept], sd[kept], total[kept] * (np.arange(bins) < len(firsts))
