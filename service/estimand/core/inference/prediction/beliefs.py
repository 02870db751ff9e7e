"""What a maximum leaves uncertain, for the interval of a new observation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from estimand.core.engines.quantity import Quantity
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.end_points import coordinate_ends
from estimand.core.inference.intervals.estimates import estimate
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.prediction.shapes import Normals, has_few_rows, needs_grid, over_shapes
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.roots import upper_root
from estimand.core.parameters.layout import EDGE

# In standard errors: short enough to stay within a support that moves, and far above rounding.
_STEP = 0.1


def beliefs_of(fit: Fit) -> list[Normals]:
    """Distributions over points. A problem's interval is the least that holds that under each."""
    found: list[Normals] = []
    left = fit.optimum.converged
    for source in filter(None, (fit.over_points, fit)):
        chosen = left & source.optimum.converged
        if chosen.any():
            found += _beliefs(source.rounded or source, np.flatnonzero(chosen))
        left = left & ~chosen
    return found


def _beliefs(fit: Fit, problems: Index) -> Iterator[Normals]:
    left = np.isin(np.arange(len(fit.on_edge)), problems)
    for found in over_shapes(fit, np.flatnonzero(left & needs_grid(fit))):
        left[found.problems] = False
        yield _at_means(fit, found)
    if (regular := np.flatnonzero(left & ~fit.on_edge)).size:
        yield _at_means(fit, _one_normal(fit, regular, fit.optimum.point[regular]))
    # A coordinate on a bound has no normal approximation, so its limits are covered too.
    if (on_edge := np.flatnonzero(left & fit.on_edge)).size:
        yield _one_normal(fit, on_edge, fit.optimum.point[on_edge])
        yield _one_normal(fit, *_limits_of_held(fit, on_edge))


def _one_normal(fit: Fit, problems: Index, means: Array) -> Normals:
    covariances = fit.optimum.covariance[problems, None]
    return Normals(problems, means[:, None], covariances, np.ones((len(problems), 1)))


def _at_means(fit: Fit, normals: Normals) -> Normals:
    """Moved from the modes to the means, by ½ Σ Σⱼ ∇³ℓ[Lⱼ, Lⱼ] for the columns Lⱼ of √Σ.

    A count's interval is left alone: its whole numbers already make it wider than its level.
    """
    family, size = fit.model.family, normals.means.shape[2]
    is_smooth = family.smooth and fit.region.kinks is None and not family.support.integer
    if fit.robust or not (size and is_smooth):
        return normals
    chosen = has_few_rows(fit)[normals.problems, None] & (normals.weights > 0)
    if not chosen.any():
        return normals
    modes, covariances = normals.means[chosen], normals.covariances[chosen]
    owners = normals.problems[chosen.nonzero()[0]]
    varies = covariances.diagonal(axis1=1, axis2=2).any(axis=0)
    steps = _STEP * upper_root(covariances).mT[:, varies]
    points = modes[:, None] + np.hstack([0 * modes[:, None], steps, -steps])
    gradients = fit.target.expand(points.reshape(-1, size), 1, owners.repeat(points.shape[1]))
    here, around = np.split(gradients.gradient.reshape(points.shape), [1], axis=1)
    shift = np.matvec(covariances, (around - here).sum(axis=1) / (2 * _STEP**2))
    # An expansion that moves a coordinate by over √k of its errors has failed, as near a cliff.
    errors = np.sqrt(covariances.diagonal(axis1=1, axis2=2) * size)
    trusted = (np.abs(shift) <= errors).all(axis=1, keepdims=True)
    means = normals.means.copy()
    means[chosen] += np.where(trusted, shift, 0.0)
    return replace(normals, means=means)


def _limits_of_held(fit: Fit, problems: Index) -> tuple[Index, Array]:
    """The points where coordinates on a bound reach their profile limits, and whose each is.

    A shape goes out only by r = 1, its typical error: the tails at its 95% limit can be absurd.
    """
    if fit.model.layout.size == 1:
        found = estimate(fit, Quantity.linear(np.eye(1)))
        ends = np.hstack([found.low, found.high])[problems].reshape(-1, 1)
        return problems.repeat(2), np.nan_to_num(ends, posinf=EDGE, neginf=-EDGE)
    tail = np.array([(1 - fit.model.problem.level) / 2])
    cut = np.ones(1) if fit.model.family.smooth else cut_on_root(fit, tail)
    coordinates = np.flatnonzero(fit.on_bound[problems].any(axis=0))
    held = fit.on_bound[problems][:, coordinates].repeat(2, axis=1)
    points = coordinate_ends(fit, problems, cut, coordinates=coordinates)
    return problems[held.nonzero()[0]], points[held]
