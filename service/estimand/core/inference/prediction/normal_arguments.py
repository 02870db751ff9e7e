"""A new observation's quantiles, where the family's arguments are a mixture of normals."""

from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
from scipy import special

from estimand.core.engines.target import of
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Family
from estimand.core.inference.prediction.predictive import PredictiveMixture
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.hermite import gauss_hermite
from estimand.core.numerics.roots import upper_root

# An axis needs more nodes the further one standard error along it moves a tail's normal score.
_ROUGHNESS = np.array([0.12, 0.35, 0.7, 3.0])
_FIRST_NODES = np.array([3, 5, 9, 49, 481])
_OTHER_NODES = np.array([3, 5, 9, 15, 15])
# An even grid reaches this many standard errors, which leaves out 2e-9.
_REACH = 6.0
# The nodes of one run of cases (2 MB for each argument).
_HELD_NODES = 2**18


@cache
def normal_rule(count: int) -> tuple[Array, Array]:
    """Nodes and weights for a standard normal: Gauss–Hermite, or an even grid where many."""
    if count < 20:
        return gauss_hermite(count)
    nodes = np.linspace(-_REACH, _REACH, count)
    weights = np.exp(-nodes * nodes / 2)
    return nodes, weights / weights.sum()


def mixed_quantiles(
    family: Family,
    means: Array,
    covariances: Array,
    weights: Array,
    floors: Sequence[float],
    q: Array,
) -> Array:
    """(cases, len(q)), for G normals with means (cases, G, S) and covariances (cases, G, S, S).

    `weights` are (cases, G) or (1, G), with the heaviest first.
    """
    (count, each, size), roots = means.shape, upper_root(covariances)
    counts = _node_counts(family, means[:, 0], roots[:, 0], floors, q)
    found = np.empty((count, len(q)))
    codes = counts @ 1000 ** np.arange(size)
    for code in np.unique(codes):
        alike = np.flatnonzero(codes == code)
        nodes, own = _product_rule(tuple(counts[alike[0]].tolist()))
        for run in blocks(len(alike), each * len(own), _HELD_NODES):
            cases = alike[run]
            product = (of(weights, cases)[:, :, None] * own).reshape(-1, each * len(own))
            arguments = _moved(means[cases], roots[cases], nodes, floors)
            found[cases] = PredictiveMixture(family, arguments, product).quantile(q)
    return found


@cache
def _product_rule(counts: tuple[int, ...]) -> tuple[Array, Array]:
    rules = [normal_rule(count) for count in counts]
    grids = np.meshgrid(*(nodes for nodes, _ in rules), indexing="ij")
    weights = reduce(np.multiply.outer, (weights for _, weights in rules)).ravel()
    kept = weights > 1e-10
    return np.array([grid.ravel()[kept] for grid in grids]), weights[kept] / weights[kept].sum()


def _moved(centre: Array, root: Array, nodes: Array, floors: Sequence[float]) -> list[Array]:
    """Each argument at each node: (cases, nodes), or (cases, G × nodes) for G normals."""
    moved = np.moveaxis(centre[..., None] + root @ nodes, -2, 0)
    arguments: list[Array] = list(moved.reshape(len(moved), len(centre), -1))
    arguments[: len(floors)] = map(np.maximum, arguments, floors)
    return arguments


def _node_counts(
    family: Family, centre: Array, root: Array, floors: Sequence[float], q: Array
) -> Index:
    size, here = centre.shape[1], Distribution(family, list(centre.T[:, :, None]))
    x = here.quantile(q)
    if family.counts_successes:
        x = np.minimum(x, (centre[:, -1:] if family.column == "trials" else 1) - 1)
    steps = np.hstack([np.zeros((size, 1)), np.eye(size), -np.eye(size)])
    moved = Distribution(family, [a[:, None] for a in _moved(centre, root, steps, floors)])
    scores = special.ndtri(np.clip(moved.cdf(x[:, :, None]), 1e-9, 1 - 1e-9))
    change = np.abs(scores[:, :, 1:] - scores[:, :, :1]).reshape(len(x), -1, size).max(axis=1)
    tier = _ROUGHNESS.searchsorted(change)
    counts = np.where(np.arange(size) == 0, _FIRST_NODES[tier], _OTHER_NODES[tier])
    return np.where(root.any(axis=1), counts, 1)
