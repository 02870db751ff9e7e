"""How heavy a tail is. A Pareto shape k means that moments of order 1/k and above are infinite."""

import numpy as np

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.numerics.arrays import Array, Mask

MAX_PARETO_K = 0.7
"""Past this shape of the importance weights, their average converges too slowly to trust."""
NO_MEAN, NO_VARIANCE = 0.8, 0.42
"""The shapes past which a moment is null: under 1 and ½, where the commonest heavy tails lie."""
_DEPTHS = (100, 25)  # effective draws in a tail; they give its shape to a tenth, and to a fifth


def tail_length(count: int) -> int:
    """How many of the largest importance ratios count as their tail."""
    return int(np.ceil(min(count / 5, 3 * np.sqrt(count))))


def fit_pareto(excesses: Array) -> tuple[Array, Array]:
    """Shape and scale of a generalised Pareto law, for each row of sorted excesses.

    Zhang and Stephens's (2009) posterior mean of θ = −shape / scale over a grid, with the shape
    then drawn towards ½ by ten observations' worth, as in Vehtari and others (2024).
    """
    count = excesses.shape[1]
    nodes = 30 + int(np.sqrt(count))
    quartile = excesses[:, int(count / 4 + 0.5) - 1, None]
    grid = 1 / excesses[:, -1:] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, :, None] * excesses[:, None, :]).sum(axis=2) / count
    profile = count * (np.log(-grid / shapes) - shapes)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = np.vecdot(weights, grid) / weights.sum(axis=1)
    shape = np.log1p(-theta[:, None] * excesses).sum(axis=1) / count
    return (count * shape + 5) / (count + 10), -shape / theta


def pareto_k(weights: Array) -> Array:
    """The shape of the upper tail of each row of weights; NaN where its weights are all equal."""
    first = weights.shape[1] - tail_length(weights.shape[1]) - 1
    tail = np.sort(np.partition(weights, first)[:, first:])
    return fit_pareto(tail[:, 1:] - tail[:, :1])[0]


def tail_shape(ranking: RankedDraws, median: Array, sides: Mask) -> Array:
    """The Pareto shape of the heavier of each quantity's tails that `sides` (m, 2) marks.

    NaN where no tail is marked, or too few draws show it.
    """
    shape, outer = np.full(len(median), np.nan), ranking.values.shape[1] // 4
    for side, inwards in enumerate((np.s_[:outer], np.s_[: -outer - 1 : -1])):
        rows = np.flatnonzero(sides[:, side])
        if rows.size:
            distances = np.abs(ranking.values[rows, inwards] - median[rows, None])
            shape[rows] = np.fmax(shape[rows], _hill(distances, ranking.weights[rows, inwards]))
    return shape


def _hill(distances: Array, weights: Array) -> Array:
    """Hill's estimate for each row of weighted distances from the median, furthest first.

    It is the mean of log(d / d₀) over the draws beyond d₀, set as far out as leaves enough
    effective draws. A power law holds at every depth, whereas a lognormal tail or a distant mode
    looks lighter further out, so the estimate at a second depth, plus its error, caps it.
    """
    logs = np.log(distances.clip(1e-300, 1e300))
    mass, total = weights.cumsum(axis=1), (weights * logs).cumsum(axis=1)
    effective = mass**2 / (weights**2).cumsum(axis=1)
    each, shapes = np.arange(len(logs)), []
    for depth in _DEPTHS:
        enough = effective[:, :-1] >= depth
        last = enough.argmax(axis=1)
        shape = total[each, last] / mass[each, last] - logs[each, last + 1]
        # Short of the far tail it overshoots: for Student's t, by about twice the mass beyond d₀.
        shape -= 2 * np.minimum(mass[each, last], 0.05)
        # Where d₀ is 0 the draws are tied at the median, as a rare event's are.
        shape[distances[each, last + 1] == 0] = 0
        shapes.append(np.where(enough[each, last], shape, np.nan))
    return np.fmin(shapes[0], shapes[1] * (1 + 2 / np.sqrt(_DEPTHS[1])))
