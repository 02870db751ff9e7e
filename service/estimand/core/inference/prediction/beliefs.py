"""What a maximum leaves uncertain, for the interval of a new observation."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.quantity import Quantity
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.estimates import estimate
from estimand.core.inference.intervals.profile import region_corners
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.prediction.shapes import Normals, has_few_rows, needs_grid, over_shapes
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY
from estimand.core.numerics.roots import principal_root
from estimand.core.parameters.layout import EDGE

# In standard errors: short enough to stay within a support that moves, and far above rounding.
_STEP = 0.1


def beliefs_of(fit: Fit, problem: int) -> list[Normals]:
    """Distributions over points. The interval is the least that holds the interval under each."""
    if fit.over_points is not None and fit.over_points.optimum.converged[problem]:
        fit = fit.over_points
    fit = fit.rounded or fit
    if needs_grid(fit, problem) and (found := over_shapes(fit, problem)) is not None:
        return [_at_means(fit, problem, found)]
    # A coordinate on a bound has no normal approximation, so its limits are covered too.
    means = [fit.optimum.point[problem], *_limits_of_held(fit, problem)]
    top, *limits = (Normals(m[None], fit.optimum.covariance[[problem]], np.ones(1)) for m in means)
    return [top, *limits] if limits else [_at_means(fit, problem, top)]


def _at_means(fit: Fit, problem: int, normals: Normals) -> Normals:
    """Moved from the modes to the means, by ½ Σ Σⱼ ∇³ℓ[Lⱼ, Lⱼ] for the columns Lⱼ of √Σ.

    A count's interval is left alone: its whole numbers already make it wider than its level.
    """
    family, (count, size) = fit.model.family, normals.means.shape
    is_smooth = family.smooth and fit.region.kinks is None and not family.support.integer
    if fit.robust or not (size and is_smooth and has_few_rows(fit, problem)):
        return normals
    steps = _STEP * principal_root(normals.covariances).mT
    points = (normals.means[:, None] + np.hstack([steps, -steps])).reshape(-1, size)
    gradients = fit.target.expand(points, 1, np.full(len(points), problem)).gradient
    here = fit.target.expand(normals.means, 1, np.full(count, problem)).gradient
    third = (gradients.reshape(count, -1, size) - here[:, None]).sum(axis=1) / _STEP**2
    shift = np.matvec(normals.covariances, third / 2)
    # An expansion that moves a coordinate by over √k of its errors has failed, as near a cliff.
    errors = np.sqrt(normals.covariances.diagonal(axis1=1, axis2=2) * size)
    trusted = (np.abs(shift) <= errors).all(axis=1, keepdims=True)
    return replace(normals, means=normals.means + np.where(trusted, shift, 0.0))


def _limits_of_held(fit: Fit, problem: int) -> Array:
    """The points where coordinates on a bound reach their profile limits.

    A shape goes out only by r = 1, its typical error: the tails at its 95% limit can be absurd.
    """
    size, held = fit.model.layout.size, fit.on_bound[problem]
    if not held.any():
        return np.empty((0, size))
    if size == 1:
        found = estimate(fit, Quantity([""], [IDENTITY], np.ones((1, 1, 1)), np.zeros((1, 1))))
        ends = np.array([found.low[problem], found.high[problem]])
        return np.nan_to_num(ends, posinf=EDGE, neginf=-EDGE)
    tail = np.array([(1 - fit.model.problem.level) / 2])
    cut = np.ones(1) if fit.model.family.smooth else cut_on_root(fit, tail)
    return region_corners(fit, np.array([problem]), cut)[0, held.repeat(2)]
