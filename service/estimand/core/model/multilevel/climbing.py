"""Climbs over covariance matrices, whose maximum is often singular."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, Status, maximise
from estimand.core.engines.target import Expansion, Region, Sum, Target
from estimand.core.model.multilevel.charts import Cholesky, Reported
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.parameters.layout import EDGE

# Newton steps in all, and before a covariance's principal axes are taken afresh.
_MOST_ITERATIONS, _ON_SAME_AXES = 60, 12
# Of a level's noise: the least variance that a climb starts from, since 0 is a stationary point.
_OFF_THE_SADDLE = 0.01
# Last steps, in units. Differenced Hessians have three or four digits, so the errors gain nothing
# from a smaller one; and the point is good to its square.
_ROUGH, _PRECISION = 3e-3, 5e-4
# Of a level's noise: a variance that is this small is what a climb leaves of 0.
_VANISHED = 1e-5
# A quadrature's gradient is not quite that of its value, which may so fall a little near the top.
_SLACK = 5e-3
# A log or logit past this is within 1e-4 of its edge, which a climb nears by steps of about 1.
_NEAR_AN_EDGE = 9.0


def climb(
    target: Target,
    starts: Array,
    region: Region,
    precision: float = _PRECISION,
    steps: int = _MOST_ITERATIONS,
) -> Optimum:
    """Newton's method, to the digits that an integral over random effects has.

    A runaway towards an edge that the family attains, such as p_zero = 0, has its maximum there.
    """
    ascend = partial(maximise, target, precision=precision, max_iterations=steps, slack=_SLACK)
    found = ascend(starts, region)
    wall = np.where(found.point < 0, region.lower, region.upper)
    closed = (np.abs(wall) == EDGE) & (np.abs(found.point) > _NEAR_AN_EDGE)
    if found.converged.all() or not closed.any():
        return found
    lower, upper = np.where(closed, wall, region.lower), np.where(closed, wall, region.upper)
    on_edge = ascend(np.where(closed, wall, found.point), replace(region, lower=lower, upper=upper))
    return on_edge if (on_edge.value >= found.value - _SLACK).all() else found


def climb_unbounded(
    target: MarginalLikelihood, start: Array, region: Region, prior: Target
) -> Optimum:
    """Correlated effects climb in their Cholesky factor, and without their own prior.

    The covariance that comes back is in those coordinates. A factor whose first pivot
    vanishes is slow to climb, so its axes are the principal ones, and are renewed now and then.
    """
    point, steps, recharted = start, 0, np.zeros(start.shape[1], dtype=bool)
    for _, chart in free_matrices(target):
        recharted[chart.coordinates] = True
    for _ in range(_MOST_ITERATIONS // _ON_SAME_AXES):
        axes = {i: chart.principal_axes(point)[None] for i, chart in free_matrices(target)}
        charted, point, within = in_cholesky(target, point, region, axes, _OFF_THE_SADDLE)
        climbed = Sum([charted, _Held(prior, start, recharted)])
        top = climb(climbed, point, within, _ROUGH, _ON_SAME_AXES)
        point, steps = top.point, steps + int(top.iterations[0])
        for i, chart in free_matrices(target):
            covariance = charted.charts[i].covariance(point, 0).value
            point[:, chart.coordinates] = chart.coordinates_of(covariance)
        if top.status[0] != Status.STALLED:
            break
    return replace(top, point=region.clip(point), iterations=np.array([steps]))


def in_cholesky(
    target: MarginalLikelihood,
    point: Array,
    region: Region,
    axes: Mapping[int, Array],
    least: float,
) -> tuple[MarginalLikelihood, Array, Region]:
    """The target, the point and the region, with these factors on `axes` (problems, q, q).

    No pivot is less than `least` of the factor's noise.
    """
    charts, points = list(target.charts), point.repeat(max(map(len, axes.values()), default=1), 0)
    lower, upper, unit = region.lower.copy(), region.upper.copy(), region.unit.copy()
    for i, own in axes.items():
        span, covariance = charts[i].coordinates, charts[i].covariance(point, 0).value[..., 0]
        rotated = np.moveaxis(own.mT @ covariance @ own, 0, -1)
        factor = small.cholesky(rotated, least * target.noise[i])
        charts[i], points[:, span] = Cholesky(own, span), factor[np.tril_indices(len(factor))].T
        lower[:, span], upper[:, span] = -np.inf, np.inf
        unit[:, span] = np.sqrt(target.noise[i] + covariance.diagonal().mean())
    within = replace(region, lower=lower, upper=upper, unit=unit)
    return replace(target, charts=charts), points, within


def polish(target: MarginalLikelihood, start: Array, region: Region) -> Optimum:
    """The maximum near where `climb_unbounded` ended. A matrix that is singular there stays so."""
    point, pinned = start.copy(), np.zeros(start.shape, dtype=bool)
    for i, chart in free_matrices(target):
        variances = np.linalg.eigvalsh(chart.covariance(start, 0).value[..., 0])
        rank = int((variances > _VANISHED * target.noise[i]).sum())
        own = chart.coordinates
        point[0, own], pinned[0, own] = chart.block.of_rank(point[0, own], rank)
    lower, upper = np.where(pinned, point, region.lower), np.where(pinned, point, region.upper)
    within = replace(region, lower=lower, upper=upper)
    return climb_to_zeros(target, point, within)


def climb_to_zeros(target: Target, start: Array, region: Region) -> Optimum:
    """A likelihood is level in an sd at 0, so a first climb may end just short of being held."""
    found = climb(target, start, region)
    vanished = (region.lower == 0) & (found.point**2 < _VANISHED * region.unit**2) & ~found.held
    if not (vanished.any() and found.converged[0]):
        return found
    return climb(target, np.where(vanished, 0.0, found.point), region)


def free_matrices(target: MarginalLikelihood) -> list[tuple[int, Reported]]:
    """The charts of correlated effects of which nothing is fixed, by their factor's place."""
    charts = ((i, chart) for i, chart in enumerate(target.charts) if isinstance(chart, Reported))
    return [(i, c) for i, c in charts if c.block.pairs and c.basis.shape[0] == c.basis.shape[1]]


@dataclass(frozen=True, slots=True)
class _Held:
    """A target in which the `held` coordinates stay as they are `at` a point."""

    target: Target
    at: Array
    held: Mask

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found = self.target.expand(np.where(self.held, self.at, points), order)
        if order > 0:
            found.gradient[:, self.held] = 0
        if order > 1:
            found.hessian[:, self.held] = found.hessian[:, :, self.held] = 0
        return found
