"""Many values as a few, for any sum of a smooth function of them."""

import numpy as np

from estimand.core.numerics.arrays import Array, Index

# In a bin's widths. With less than this left over, its nodes are already its distinct values.
_EXHAUSTED = 1e-7


def bin_values(y: Array, weights: Array, bins: int) -> tuple[Array, Array]:
    """Each problem's values (G, n) as (G, 2 × bins) values and weights, in increasing order.

    A bin becomes two values with its mean and variance, so the error is of third order in its
    width. A problem's weights have one sign. Bins that are left over repeat the last, at weight 0.
    """
    y, weights = np.broadcast_arrays(y, weights)
    found = np.empty((2, len(y), bins, 2))
    for g, (values, own) in enumerate(zip(y, weights, strict=True)):
        mean, sd, total = _moments(values, own, bins)
        kept = np.minimum(np.arange(bins), len(mean) - 1)
        found[0, g] = mean[kept, None] + np.outer(sd[kept], [-1, 1])
        found[1, g] = np.pad(total / 2, (0, bins - len(total)))[:, None]
    return found[0].reshape(len(y), -1), found[1].reshape(len(y), -1)


def gauss_rule(values: Array, weights: Array, bins: int, nodes: int) -> tuple[Array, Array]:
    """One problem's values (n,) as values and weights (1, at most bins × nodes).

    Each bin gets the Gauss quadrature of its own values, which is exact for polynomials below
    degree 2 × nodes. Lanczos's recurrence gives the matrix whose eigenvalues are the nodes.
    """
    values, weights = _in_order(values, weights)
    firsts = _first_places(values, bins)
    sizes = np.diff(firsts, append=len(values))
    lows, totals = values[firsts], np.add.reduceat(weights, firsts)
    widths = values[firsts + sizes - 1] - lows
    places = (values - lows.repeat(sizes)) / np.where(widths > 0, widths, 1).repeat(sizes)
    jacobi = np.zeros((len(firsts), nodes + 1, nodes))
    basis, previous = np.sqrt(weights / totals.repeat(sizes)), np.zeros(len(values))
    for j in range(nodes):
        rest = places * basis - previous
        jacobi[:, j, j] = diagonal = np.add.reduceat(rest * basis, firsts)
        rest -= diagonal.repeat(sizes) * basis
        length = np.sqrt(np.add.reduceat(rest * rest, firsts))
        jacobi[:, j + 1, j] = length = np.where(length > _EXHAUSTED, length, 0)
        previous = length.repeat(sizes) * basis
        basis = rest / np.where(length > 0, length, np.inf).repeat(sizes)
    roots, vectors = np.linalg.eigh(jacobi[:, :nodes])
    shares = vectors[:, 0] ** 2
    found, used = lows[:, None] + widths[:, None] * roots.clip(0, 1), shares > _EXHAUSTED**2
    return found[used][None], (totals[:, None] * shares)[used][None]


def _in_order(values: Array, weights: Array) -> tuple[Array, Array]:
    """Equal weights need not be carried through the sort, which is then ten times as fast."""
    if weights.min() == weights.max():
        return np.sort(values), weights
    order = values.argsort()
    order = order[weights[order] != 0]
    return values[order], weights[order]


def _first_places(ordered: Array, bins: int) -> Index:
    """Some edges are evenly spaced in rank, some in value, and some in log rank from each end.

    So no bin is heavy or wide, no hump is lost, and a long tail is followed to its last value.
    """
    count, even, in_tails = len(ordered), 3 * bins // 8, bins // 8
    from_an_end = (max(count // 8, 1) ** (np.arange(in_tails) / in_tails)).astype(np.intp)
    ranks = np.concatenate([np.arange(even) * count // even, from_an_end, -from_an_end])
    by_value = ordered[0] + (ordered[-1] - ordered[0]) * (np.arange(even) / even)
    return np.unique(ordered.searchsorted(np.append(ordered[ranks], by_value)))


def _moments(values: Array, weights: Array, bins: int) -> tuple[Array, Array, Array]:
    """The mean, sd and weight of each bin."""
    values, weights = _in_order(values, weights)
    firsts = _first_places(values, bins)
    lows, sizes, highest = values[firsts], np.diff(firsts, append=len(values)), values[-1]
    total = np.add.reduceat(weights, firsts)
    values -= lows.repeat(sizes)
    weighted = values * weights
    excess = np.nan_to_num(np.add.reduceat(weighted, firsts) / total)
    weighted *= values
    variance = np.add.reduceat(weighted, firsts) / total - excess**2
    mean = lows + excess
    # Two values must not leave the range of the rows, which may be that of the family.
    room = np.maximum(np.minimum(mean - lows[0], highest - mean), 0)
    return mean, np.fmin(np.sqrt(np.maximum(variance, 0)), room), total
