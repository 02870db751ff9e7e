"""The uncertainty in a fit as a mixture of normals, with one for each value of its shapes.

One normal at the maximum takes a spread at face value, though a few rows bias it and leave it
skewed. So the spreads and shapes are put on a grid, and at each node Laplace's method integrates
out the location or the coefficients (Tierney and Kadane, 1986). The weights are those of a flat
prior on the coordinates, under which a location-scale family's predictions are exact.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.optimise.step import invert
from estimand.core.inference.maximum.corners import corner_coordinates
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask, blocks

# In standard errors: 0.9 apart in the middle, where the trapezoid rule is then good to 1e-4, and
# stretched out to 12 for long tails. None is at 0, so that a bound there lies between two cells.
_EVEN = 0.9 * (np.arange(12) - 5.5)
_NODES, _WIDTHS = 2 * np.sinh(_EVEN / 2), np.cosh(_EVEN / 2)
# One normal costs under a fifth of a point of coverage where each shape's error is below the first,
# in its units, and the coefficients are below the second, as a share of the rows.
_SMALL_ERROR, _FEW_COEFFICIENTS = 0.06, 0.015
# The grid is laid again while its mean is further than this from its middle, in standard errors.
_OFF_CENTRE, _MOST_GRIDS = 2.0, 3
# Each multiplies the nodes by twelve, and a mixture has several for each component.
_MOST_SHAPES = 3
# A node with less weight cannot move a tail of 2.5%, and would cost as much as any other.
_LEAST_WEIGHT = 1e-5
# The covariances at the nodes of one run of problems (2 MB).
_HELD_VALUES = 2**18


@dataclass(frozen=True, slots=True)
class Normals:
    """B mixtures of G normal distributions over points. Padding has weight 0."""

    problems: Index
    """Whose each mixture is."""
    means: Array
    """(B, G, k)."""
    covariances: Array
    weights: Array

    def take(self, kept: Index | Mask) -> "Normals":
        return Normals(*(getattr(self, name)[kept] for name in self.__slots__))


def needs_grid(fit: Fit) -> Mask:
    """Problems whose shapes are uncertain enough to matter, with a likelihood to weight them by.

    It has no finite integral where it levels off towards an edge that is infinitely far away.
    """
    model, shapes, optimum = fit.model, _shape_coordinates(fit), fit.optimum
    levels_off = [p.has_limit_at_infinity for p in model.owners]
    none = np.zeros(len(optimum.value), dtype=bool)
    if fit.robust or not shapes.any() or (shapes & levels_off).any():
        return none
    if _gridded(fit).sum() > _MOST_SHAPES or any(p.edge_of_support for p in model.owners):
        return none
    errors = np.sqrt(optimum.covariance.diagonal(axis1=1, axis2=2)) / fit.region.unit
    uncertain = ((errors > _SMALL_ERROR) | fit.on_bound)[:, shapes].any(axis=1)
    return (uncertain | has_few_rows(fit)) & ~fit.far_out(optimum.point).any(axis=1)


def has_few_rows(fit: Fit) -> Mask:
    """For the location or the coefficients that are fitted to them."""
    model = fit.model
    return max(model.arguments.n_coefficients, 1) > _FEW_COEFFICIENTS * model.rows.n


def over_shapes(fit: Fit, problems: Index) -> Iterator[Normals]:
    """One mixture for each of `problems`, but for those in which no node has a maximum."""
    if not problems.size:
        return
    shapes, size = _gridded(fit), fit.model.layout.size
    places = np.indices([len(_NODES)] * shapes.sum()).reshape(shapes.sum(), -1).T
    offsets, widths = _NODES[places], _WIDTHS[places].prod(axis=1)
    for block in blocks(len(problems), len(places) * size**2, _HELD_VALUES):
        live = problems[block]
        middle, steps = fit.optimum.point[live], _steps(fit, live)
        for attempt in range(1, _MOST_GRIDS + 1):
            found = _weighed(fit, live, middle[:, None] + offsets @ steps, widths)
            kept = np.isin(live, found.problems)
            live, middle, steps = live[kept], middle[kept], steps[kept]
            mean = np.vecmat(found.weights, found.means)
            moved = np.linalg.solve(steps[:, :, shapes].mT, (mean - middle)[:, shapes, None])
            again = np.abs(moved).max(axis=(1, 2)) >= _OFF_CENTRE
            again &= ~fit.on_edge[live] & (attempt < _MOST_GRIDS)
            if not again.all():
                yield found.take(~again)
            if not again.any():
                break
            live, middle, steps = live[again], mean[again], steps[again]


def _shape_coordinates(fit: Fit) -> Mask:
    """Those that reach an argument other than the first."""
    if fit.model.family.labels:
        return np.zeros(fit.model.layout.size, dtype=bool)
    return fit.model.arguments.matrix[1:].astype(bool).max(axis=0, initial=False)


def _gridded(fit: Fit) -> Mask:
    """A shape that has a limiting family, as a t's df has, keeps its estimate beside a scale.

    Few rows cannot rule out absurd tails, and a flat prior would give those most of the weight.
    """
    model, shapes = fit.model, _shape_coordinates(fit)
    has_limit = [any(parameter.attains) for parameter in model.owners]
    others = shapes & ~np.array(has_limit)
    return others if others.any() else shapes


def _steps(fit: Fit, problems: Index) -> Array:
    """One standard error along each whitened shape, with the rest following: (B, shapes, k).

    A shape on its bound has no error, and takes the distance over which ℓ falls from there.
    """
    shapes, covariance = _gridded(fit), fit.optimum.covariance[problems]
    if (held := fit.optimum.held[problems]).any():
        top = fit.target.expand(fit.optimum.point[problems], 2, problems)
        precision = top.gradient**2 + np.abs(top.hessian.diagonal(axis1=1, axis2=2))
        covariance += np.where(
            held[:, None] & np.eye(len(shapes), dtype=bool), 1 / precision[:, None], 0.0
        )
    variances, axes = np.linalg.eigh(covariance[:, shapes][:, :, shapes])
    steps = (axes / np.sqrt(variances[:, None])).mT @ covariance[:, shapes]
    return np.where(_shape_coordinates(fit) & ~shapes, 0.0, steps)


def _weighed(fit: Fit, problems: Index, nodes: Array, widths: Array) -> Normals:
    """The conditional maxima at nodes (B, G, k), with weight = width × exp(ℓ) × √|covariance|."""
    shapes, (count, each, size) = _shape_coordinates(fit), nodes.shape
    nodes, owners = nodes.reshape(-1, size), problems.repeat(each)
    inside = np.flatnonzero((nodes == fit.region.take(owners).clip(nodes))[:, shapes].all(axis=1))
    nodes, owners = nodes[inside], owners[inside]
    pinned, region = shapes | corner_coordinates(fit.model), fit.region.take(owners)
    lower, upper = np.where(pinned, nodes, region.lower), np.where(pinned, nodes, region.upper)
    within = replace(region, lower=lower, upper=upper)
    top = maximise(fit.target, nodes, within, owners, precision=1e-2, max_iterations=25)
    covariances = top.covariance
    if (pinned != shapes).any():
        curvature = -fit.target.expand(top.point, 2, owners).hessian
        covariances = invert(curvature, np.broadcast_to(shapes, nodes.shape), region.unit)[0]
    still = covariances.diagonal(axis1=1, axis2=2) == 0
    log_volume = np.linalg.slogdet(covariances + still[:, None] * np.eye(size))[1] / 2
    log_weights, ends = np.full((count, each), -np.inf), np.zeros((count, each), dtype=np.intp)
    log_weights.flat[inside] = np.where(top.converged, top.value + log_volume, -np.inf)
    ends.flat[inside] = np.arange(len(inside))
    usable = np.isfinite(log_weights.max(axis=1))
    weights, chosen = _heaviest(special.softmax(log_weights[usable] + np.log(widths), axis=1))
    chosen = np.take_along_axis(ends[usable], chosen, axis=1)
    return Normals(problems[usable], top.point[chosen], covariances[chosen], weights)


def _heaviest(weights: Array) -> tuple[Array, Index]:
    """The weights of each row that matter, and their places. The heaviest pads a short row."""
    order = np.argsort(-weights, axis=1)
    weights = np.take_along_axis(weights, order, axis=1)
    kept = weights > _LEAST_WEIGHT
    kept = kept[:, : kept.sum(axis=1).max(initial=1)]
    weights = weights[:, : kept.shape[1]] * kept
    places = np.where(kept, order[:, : kept.shape[1]], order[:, :1])
    return weights / weights.sum(axis=1, keepdims=True), places
