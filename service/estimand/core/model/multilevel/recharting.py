"""A marginal likelihood and its prior, with each free covariance matrix in its Cholesky factor.

Sds and correlations make a narrow, curved ridge where a slope's predictor is far from 0, and lose
their meaning where an sd is 0. A factor on orthonormal axes has neither fault.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from estimand.core.engines.target import Expansion, Region, Target
from estimand.core.model.multilevel.charts import Cholesky, Reported
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.differences import differentiate

# In units. A prior on the sd at year 0 of a slope on calendar years turns within a few of these.
_STEP = 3e-4
# In log density. A prior that falls by more has a scale under a sixth of a Cholesky entry's unit.
_STEEP = 20.0


def free_matrices(target: MarginalLikelihood) -> list[tuple[int, Reported]]:
    """By their factor's place, the charts of correlated effects that nothing fixes or confines."""
    charts = ((i, chart) for i, chart in enumerate(target.charts) if isinstance(chart, Reported))
    whole = ((i, c) for i, c in charts if c.block.pairs and c.basis.shape[0] == c.basis.shape[1])
    return [(i, chart) for i, chart in whole if not chart.is_confined]


def under_prior(target: MarginalLikelihood, prior: Target, point: Array) -> MarginalLikelihood:
    """It confines a matrix if it falls steeply before Σ is large enough to be measured."""
    charts = list(target.charts)
    for i, chart in free_matrices(target):
        points, sizes = point.repeat(2, axis=0), target.noise[i] * np.array([0.01, 1.0])
        points[:, chart.coordinates] = chart.coordinates_of(
            np.eye(len(chart.root))[..., None] * sizes
        )
        slight, measurable = prior.expand(points).value
        charts[i] = replace(chart, is_confined=bool(slight > measurable + _STEEP))
    return replace(target, charts=charts, prior=prior)


def in_cholesky(
    target: MarginalLikelihood,
    point: Array,
    region: Region,
    axes: Mapping[int, Array],
    least: float,
) -> tuple[MarginalLikelihood, Array, Region]:
    """The target, the point and the region, with these factors on `axes` (problems, q, q).

    No direction is left with a variance of less than `least` of the factor's noise.
    """
    charts, points = list(target.charts), point.repeat(max(map(len, axes.values()), default=1), 0)
    lower, upper, unit = region.lower.copy(), region.upper.copy(), region.unit.copy()
    for i, reported in free_matrices(target):
        span, floor = reported.coordinates, least * target.noise[i]
        covariance = at_least(reported.covariance(point, 0).value, floor)[..., 0]
        factor = small.cholesky(np.moveaxis(axes[i].mT @ covariance @ axes[i], 0, -1), 0.0)
        charts[i] = Cholesky(axes[i], reported)
        points[:, span] = factor[np.tril_indices(len(factor))].T
        lower[:, span], upper[:, span] = -np.inf, np.inf
        unit[:, span] = np.sqrt(target.noise[i] + covariance.diagonal().mean())
    charted = replace(target, charts=charts)
    if target.prior is not None and axes:
        prior = _PulledBack(target.prior, factored(charted), region, _STEP * unit[0])
        charted = replace(charted, prior=prior)
    return charted, points, replace(region, lower=lower, upper=upper, unit=unit)


def as_reported(charted: MarginalLikelihood, points: Array, problems: Index | None = None) -> Array:
    """The way back from `in_cholesky`."""
    return _reported(factored(charted), points, problems)


def at_least(covariance: Array, floor: float) -> Array:
    """One Σ (q, q, 1), with its principal variances raised to `floor`."""
    variances, axes = np.linalg.eigh(covariance[..., 0])
    if variances[0] >= floor:
        return covariance
    return ((axes * np.maximum(variances, floor)) @ axes.T)[..., None]


def factored(charted: MarginalLikelihood) -> list[Cholesky]:
    return [chart for chart in charted.charts if isinstance(chart, Cholesky)]


def _reported(charts: Sequence[Cholesky], points: Array, problems: Index | None) -> Array:
    found = points.copy()
    for chart in charts:
        found[:, chart.coordinates] = chart.as_reported(points[:, chart.coordinates], problems)
    return found


@dataclass(frozen=True, slots=True)
class _PulledBack:
    """A prior on sds and correlations, as a function of Cholesky factors. It gains no Jacobian.

    Each factor's prior is independent of the rest, so each is differenced by itself.
    """

    prior: Target
    charts: Sequence[Cholesky]
    region: Region
    """Of the prior's own coordinates. Past its bounds the density is taken to stay level."""
    steps: Array

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        reported = self.region.clip(_reported(self.charts, points, problems))
        found = self.prior.expand(reported, order)
        for chart in self.charts if order else ():
            span, of_factor = chart.coordinates, partial(self._moved, chart, reported, problems)
            own = differentiate(of_factor, list(points[:, span].T), list(self.steps[span]), order)
            found.gradient[:, span] = np.array(own.first).T
            for i, row in enumerate(own.second if order > 1 else (), span.start):
                for j, entry in enumerate(row, span.start):
                    found.hessian[:, i, j] = found.hessian[:, j, i] = entry
        return found

    def _moved(
        self, chart: Cholesky, reported: Array, problems: Index | None, *entries: Array
    ) -> Array:
        """The log density with one factor's entries changed to these, which are (steps, B)."""
        copies = len(entries[0])
        points, own = np.tile(reported, (copies, 1)), np.reshape(entries, (len(entries), -1)).T
        owners = None if problems is None else np.tile(problems, copies)
        points[:, chart.coordinates] = chart.as_reported(own, owners)
        return self.prior.expand(self.region.clip(points)).value.reshape(copies, -1)
