"""The uncertainty in a fit as a mixture of normals, with one for each value of its shapes.

One normal at the maximum takes a spread at face value, though a few rows bias it and leave it
skewed. So the spreads and shapes are put on a grid, and at each node Laplace's method integrates
out the location or the coefficients (Tierney and Kadane, 1986). The weights are those of a flat
prior on the coordinates, under which a location-scale family's predictions are exact.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.optimise.step import invert
from estimand.core.engines.target import of
from estimand.core.inference.maximum.corners import corner_coordinates
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Mask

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


@dataclass(frozen=True, slots=True)
class Normals:
    """G normal distributions over points, and their weights."""

    means: Array
    covariances: Array
    weights: Array


def needs_grid(fit: Fit, problem: int) -> bool:
    """Whether the shapes are uncertain enough to matter, and have a likelihood to be weighted by.

    It has no finite integral where it levels off towards an edge that is infinitely far away.
    """
    model, shapes = fit.model, _shape_coordinates(fit)
    parameters = [model.layout.parameters[place] for place in model.frame.owners]
    levels_off = [p.has_limit_at_infinity for p in parameters]
    if fit.robust or not shapes.any() or (shapes & levels_off).any():
        return False
    if _gridded(fit).sum() > _MOST_SHAPES:
        return False
    if any(p.edge_of_support for p in parameters) or fit.far_out(fit.optimum.point[problem]).any():
        return False
    errors = np.sqrt(fit.optimum.covariance[problem].diagonal()) / _units(fit, problem)
    uncertain = ((errors > _SMALL_ERROR) | fit.on_bound[problem])[shapes].any()
    return bool(uncertain) or has_few_rows(fit, problem)


def has_few_rows(fit: Fit, problem: int) -> bool:
    """For the location or the coefficients that are fitted to them."""
    model = fit.model
    return bool(max(model.arguments.n_coefficients, 1) > _FEW_COEFFICIENTS * model.rows.n[problem])


def over_shapes(fit: Fit, problem: int) -> Normals | None:
    """None where no node has a maximum."""
    shapes, steps = _gridded(fit), _steps(fit, problem)
    grids = np.meshgrid(*[np.arange(len(_NODES))] * len(steps), indexing="ij")
    places = np.stack(grids, axis=-1).reshape(-1, len(steps))
    middle, found = fit.optimum.point[problem], None
    for _ in range(_MOST_GRIDS):
        nodes = middle + _NODES[places] @ steps
        found = _weighed(fit, problem, nodes, _WIDTHS[places].prod(axis=1))
        if found is None:
            break
        mean = found.weights @ found.means
        moved = np.linalg.solve(steps[:, shapes].T, (mean - middle)[shapes])
        if np.abs(moved).max() < _OFF_CENTRE or fit.on_edge[problem]:
            break
        middle = mean
    return found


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
    has_limit = [any(model.layout.parameters[place].attains) for place in model.frame.owners]
    others = shapes & ~np.array(has_limit)
    return others if others.any() else shapes


def _units(fit: Fit, problem: int) -> Array:
    return of(fit.region.unit, np.array([problem]))[0]


def _steps(fit: Fit, problem: int) -> Array:
    """One standard error along each whitened shape, with the rest following: (shapes, k).

    A shape on its bound has no error, and takes the distance over which ℓ falls from there.
    """
    shapes, covariance = _gridded(fit), fit.optimum.covariance[problem]
    if (held := fit.optimum.held[problem]).any():
        top = fit.target.expand(fit.optimum.point[[problem]], 2, np.array([problem]))
        precision = top.gradient[0] ** 2 + np.abs(top.hessian[0].diagonal())
        covariance = covariance + np.diag(np.where(held, 1 / precision, 0.0))
    variances, axes = np.linalg.eigh(covariance[np.ix_(shapes, shapes)])
    steps = (axes / np.sqrt(variances)).T @ covariance[shapes]
    return np.where(_shape_coordinates(fit) & ~shapes, 0.0, steps)


def _weighed(fit: Fit, problem: int, nodes: Array, widths: Array) -> Normals | None:
    """Each node's conditional maximum, with weight = width × exp(ℓ) × √|covariance|."""
    shapes, region = _shape_coordinates(fit), fit.region.take(np.array([problem]))
    inside = (nodes == region.clip(nodes))[:, shapes].all(axis=1)
    nodes, widths, owners = nodes[inside], widths[inside], np.full(inside.sum(), problem)
    pinned = shapes | corner_coordinates(fit.model)
    lower, upper = np.where(pinned, nodes, region.lower), np.where(pinned, nodes, region.upper)
    within = replace(region, lower=lower, upper=upper)
    top = maximise(fit.target, nodes, within, owners, precision=1e-2, max_iterations=25)
    covariances = top.covariance
    if (pinned != shapes).any():
        curvature = -fit.target.expand(top.point, 2, owners).hessian
        covariances = invert(curvature, np.broadcast_to(shapes, nodes.shape), region.unit)[0]
    still = covariances.diagonal(axis1=1, axis2=2) == 0
    log_volume = np.linalg.slogdet(covariances + still[:, None] * np.eye(len(shapes)))[1] / 2
    log_weights = np.where(top.converged, top.value + log_volume + np.log(widths), -np.inf)
    if not np.isfinite(peak := log_weights.max(initial=-np.inf)):
        return None
    weights = np.exp(log_weights - peak)
    kept = weights > _LEAST_WEIGHT * weights.sum()
    return Normals(top.point[kept], covariances[kept], weights[kept] / weights[kept].sum())
