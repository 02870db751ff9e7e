"""One Newton step inside closed bounds, for a batch of problems."""

from dataclasses import dataclass

import numpy as np

from estimand.core import work
from estimand.core.engines.target import Expansion, Region
from estimand.core.numerics.arrays import Array, Mask

# On a matrix with unit diagonal, an inverse larger than this is mostly rounding error.
_LARGEST_INVERSE = 1e14
# Where the curvature is not negative, this keeps the step along a level axis finite.
_SMALLEST_EIGENVALUE = 1e-9
# In entries of a matrix: what LAPACK costs for each one, however small.
_LAPACK_CALL = 60


@dataclass(frozen=True, slots=True)
class Step:
    goal: Array
    """Where the quadratic model says to go."""
    decrement: Array
    """gradient · (goal − point): about twice the gain that is left."""
    covariance: Array
    """Inverse curvature over the coordinates that are not held; 0 for those that are."""
    held: Mask
    """Coordinates that a bound or a kink holds in place."""
    concave: Mask
    """False where the curvature had to be altered, so that `covariance` is not to be reported."""


def newton_step(points: Array, here: Expansion, region: Region) -> Step:
    work.NEWTON_STEP.charge(here.hessian.size + _LAPACK_CALL * len(points))
    gradient, region = _within_kinks(points, here.gradient, region)
    held, lower, upper = region.holds(points, gradient), region.lower, region.upper
    covariance, concave = invert(-here.hessian, held, region.unit)
    goal = points + np.matvec(covariance, gradient)
    outside = ((goal < lower) | (goal > upper)).any(axis=1)
    if outside.any():
        lower, upper = np.broadcast_to(lower, goal.shape), np.broadcast_to(upper, goal.shape)
        parts = (points, goal - points, covariance, lower, upper)
        goal[outside] = _walk_along_bounds(*(part[outside] for part in parts))
    return Step(goal, np.vecdot(gradient, goal - points), covariance, held, concave)


def invert(curvature: Array, held: Mask, unit: Array) -> tuple[Array, Mask]:
    """Inverses over the free coordinates, and which matrices were positive definite.

    The others have their eigenvalues made positive, so that a step still goes uphill.
    """
    size = curvature.shape[-1]
    diagonal = np.abs(curvature.diagonal(axis1=1, axis2=2))
    scale = np.where(diagonal > 1e-280, diagonal**-0.5, unit)
    scales = scale[:, :, None] * scale[:, None, :]
    scaled = curvature * scales
    if held.any():
        struck = held[:, :, None] | held[:, None, :]
        scaled, scales = np.where(struck, np.eye(size), scaled), np.where(struck, 0.0, scales)
    try:
        np.linalg.cholesky(scaled)
        inverse = np.linalg.inv(scaled)
        if np.abs(inverse).max(initial=0) < _LARGEST_INVERSE:
            return inverse * scales, np.ones(len(scaled), dtype=bool)
    except np.linalg.LinAlgError:
        pass
    work.EIGENVECTORS.charge(scaled.size * size)
    values, vectors = np.linalg.eigh(np.nan_to_num(scaled, nan=0.0, posinf=0.0, neginf=0.0))
    concave = values[:, 0] > 1 / _LARGEST_INVERSE
    values = np.where(concave[:, None], values, np.maximum(np.abs(values), _SMALLEST_EIGENVALUE))
    return (vectors / values[:, None, :]) @ vectors.mT * scales, concave


def _within_kinks(points: Array, gradient: Array, region: Region) -> tuple[Array, Region]:
    """The one-sided gradient, and the smooth piece that it points into."""
    if region.kinks is None:
        return gradient, region
    at, slope = region.kinks.at, region.kinks.slope
    on_kink = (points == at) & (slope > 0)
    one_sided = np.where(on_kink, gradient - np.clip(gradient, -slope, slope), gradient)
    side = np.sign(np.where(on_kink, one_sided, points - at))
    lower = np.where((slope > 0) & (side >= 0), np.maximum(at, region.lower), region.lower)
    upper = np.where((slope > 0) & (side <= 0), np.minimum(at, region.upper), region.upper)
    return one_sided, Region(lower, upper, region.unit)


def _walk_along_bounds(
    points: Array, step: Array, covariance: Array, lower: Array, upper: Array
) -> Array:
    """Follow the step to the first bound, hold that coordinate, re-aim, and go on.

    Holding coordinate j conditions the quadratic model on it: Σ ← Σ − Σⱼ Σⱼᵀ / Σⱼⱼ. Only the
    columns that are needed are formed, from the factors Σⱼ / √Σⱼⱼ so far.
    """
    each, factors = np.arange(len(points)), np.zeros_like(covariance)
    free = np.ones(points.shape, dtype=bool)
    for count in range(points.shape[1]):
        wall = np.where(step > 0, upper, lower)
        room = np.where(step == 0, np.inf, (wall - points) / step)
        first = room.argmin(axis=1)
        share = np.clip(room[each, first], 0, 1)[:, None]
        points, step = points + share * step, (1 - share) * step
        blocked = np.flatnonzero(share < 1)
        if not blocked.size:
            break
        stopped = first[blocked]
        points[blocked, stopped] = wall[blocked, stopped]
        free[blocked, stopped] = False
        column = covariance[each, first] - np.vecmat(
            factors[each, :count, first], factors[:, :count]
        )
        pivot = np.maximum(column[each, first], 1e-14 * covariance[each, first, first])[:, None]
        factors[:, count] = np.where(share < 1, column / np.sqrt(pivot), 0.0)
        step = np.where(free & (share < 1), step - column * (step[each, first, None] / pivot), 0.0)
    return np.clip(points, lower, upper)
