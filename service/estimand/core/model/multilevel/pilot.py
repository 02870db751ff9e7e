"""A first climb, which gives the start, and the place to check the integral's accuracy."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.errors import NotConverged
from estimand.core.model.multilevel.climbing import climb_unbounded
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.multilevel.laplace import LaplaceIntegral, Propagation
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.nodes import NODE_COUNTS
from estimand.core.model.multilevel.quadrature import Quadrature
from estimand.core.numerics.arrays import Array

# In the log likelihood, times √levels: a maximum then moves by a thousandth of its error or less.
_SETTLED = 1e-4
# In standard errors. A smaller bias takes under half a point from an interval's coverage.
_TOLERABLE_BIAS = 0.2


@dataclass(frozen=True, slots=True)
class Pilot:
    target: MarginalLikelihood
    start: Array
    """(1, k)."""
    laplace_error: float | None = None
    """The most that Laplace's approximation moves any coordinate, in its standard errors."""


def run_pilot(hierarchy: Hierarchy, region: Region, log_prior: Target) -> Pilot:
    target, start = hierarchy.first_target(), region.clip(hierarchy.guess)
    if isinstance(target.integral, Quadrature):
        while True:
            start = climb_unbounded(target, start, region, log_prior)
            rough, target = target.integral, _refined(target, start)
            # A start found with half the nodes or more is near enough to judge them at.
            assert isinstance(rough, Quadrature)
            assert isinstance(target.integral, Quadrature)
            if target.integral.nodes <= 3 * rough.nodes:
                return Pilot(target, start)
    if isinstance(target.integral, LaplaceIntegral):
        start = climb_unbounded(target, start, region, log_prior)
        return _corrected(target, start, region, log_prior)
    if any(chart.block.pairs for chart in hierarchy.charts):
        start = climb_unbounded(target, start, region, log_prior)
    return Pilot(target, start)


def _refined(target: MarginalLikelihood, point: Array) -> MarginalLikelihood:
    """With the fewest nodes that more of them agree with, as far out as intervals will go."""
    integral = target.integral
    assert isinstance(integral, Quadrature)
    levels, width = sum(len(run.sizes) for run in integral.runs), len(integral.runs[0].columns)
    # An sd's relative error is 1 / √(2 levels) at best, and is commonly twice that.
    (covariance,), wider = target.covariances(point), (1 + 3 / np.sqrt(levels)) ** 2
    covariance = wider * covariance + (wider - 1) * target.noise[0] * np.eye(width)[..., None]

    counts = [count for count in NODE_COUNTS[width] if count >= integral.nodes]
    last = integral.evaluate(point, [covariance], 0).value.item()
    for count, more in pairwise(counts):
        value = replace(integral, nodes=more).evaluate(point, [covariance], 0).value.item()
        if not abs(value - last) > _SETTLED * np.sqrt(levels):
            return replace(target, integral=replace(integral, nodes=count))
        last = value
    widest = replace(integral, nodes=counts[-1])
    fewer = replace(integral, nodes=NODE_COUNTS[width][-2])
    at_point = [
        each.evaluate(point, target.covariances(point), 0).value for each in (widest, fewer)
    ]
    if abs(at_point[0] - at_point[1]) > 100 * _SETTLED * np.sqrt(levels):
        raise NotConverged(
            "The integral over the random effects does not settle: their spread is too great for "
            "what each level's rows say. Remove a slope, or give the sds priors that bound them."
        )
    return replace(target, integral=widest)


def _corrected(target: MarginalLikelihood, start: Array, region: Region, prior: Target) -> Pilot:
    """Measure Laplace's bias by one Newton step on the more exact integral, and switch if large."""
    laplace = target.integral
    assert isinstance(laplace, LaplaceIntegral)
    top: Optimum = maximise(Sum([target, prior]), start, region, precision=0.01, max_iterations=8)
    exact = replace(target, integral=Propagation.after(laplace))
    rough = replace(target, integral=replace(Propagation.after(laplace), tolerance=1e-3))
    step = Sum([rough, prior]).expand(top.point, 1).gradient @ top.covariance[0]
    errors = np.sqrt(top.covariance[0].diagonal())
    error = float(np.fmax.reduce(np.abs(step[0]) / errors, initial=0.0))
    if error > _TOLERABLE_BIAS:
        return Pilot(exact, region.clip(top.point + step), error)
    return Pilot(target, top.point, error)
