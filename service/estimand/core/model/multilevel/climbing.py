"""Climbs over covariance matrices, whose maximum is often singular."""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.target import Expansion, Region, Sum, Target
from estimand.core.model.multilevel.charts import Cholesky, CovarianceChart, Reported
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index, Mask

_MOST_ITERATIONS = 60
# Last steps, in units. Differenced Hessians have three or four digits, so the errors gain nothing
# from a smaller one; and the point is good to its square.
_ROUGH, _PRECISION = 3e-3, 5e-4
# Of a level's noise: a variance that is this small is what a climb leaves of 0.
_VANISHED = 1e-5


def climb_unbounded(
    target: MarginalLikelihood, start: Array, region: Region, prior: Target
) -> Array:
    """Correlated effects climb in their Cholesky factor, and without their own prior."""
    charts: list[CovarianceChart] = list(target.charts)
    point, unit, recharted = start.copy(), region.unit.copy(), np.zeros(start.shape[1], dtype=bool)
    for i, chart in _free_matrices(target):
        own, width, noise = chart.coordinates, len(chart.root), target.noise[i]
        factor = small.cholesky(chart.covariance(start, 0).value, 0.01 * noise)
        charts[i], point[0, own] = Cholesky(width, own), factor[np.tril_indices(width)][:, 0]
        unit[0, own], recharted[own] = np.sqrt(noise + (factor**2).sum() / width), True
    lower = np.where(recharted, -np.inf, region.lower)
    upper = np.where(recharted, np.inf, region.upper)
    climbed = Sum([replace(target, charts=charts), _Held(prior, start, recharted)])
    within = replace(region, lower=lower, upper=upper, unit=unit)
    point = maximise(
        climbed, point, within, precision=_ROUGH, max_iterations=_MOST_ITERATIONS
    ).point
    for i, chart in _free_matrices(target):
        point[:, chart.coordinates] = chart.coordinates_of(charts[i].covariance(point, 0).value)
    return region.clip(point)


def polish(target: MarginalLikelihood, start: Array, region: Region) -> Optimum:
    """The maximum near where `climb_unbounded` ended. A matrix that is singular there stays so."""
    point, pinned = start.copy(), np.zeros(start.shape, dtype=bool)
    for i, chart in _free_matrices(target):
        variances = np.linalg.eigvalsh(chart.covariance(start, 0).value[..., 0])
        rank = int((variances > _VANISHED * target.noise[i]).sum())
        own = chart.coordinates
        point[0, own], pinned[0, own] = chart.block.of_rank(point[0, own], rank)
    lower, upper = np.where(pinned, point, region.lower), np.where(pinned, point, region.upper)
    within = replace(region, lower=lower, upper=upper)
    return maximise(target, point, within, precision=_PRECISION, max_iterations=_MOST_ITERATIONS)


def _free_matrices(target: MarginalLikelihood) -> list[tuple[int, Reported]]:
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
