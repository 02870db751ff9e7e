"""A first climb, which gives the start, and the place to check the integral's accuracy."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from estimand.core import work
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.target import Expansion, Region, Sum, Target
from estimand.core.errors import NotConverged
from estimand.core.model.multilevel.cholesky_coordinates import free_matrices
from estimand.core.model.multilevel.climbing import climb, climb_in_cholesky
from estimand.core.model.multilevel.hierarchy import Hierarchy
from estimand.core.model.multilevel.integrals.expectation_propagation import ExpectationPropagation
from estimand.core.model.multilevel.integrals.gaussian import GaussianIntegral
from estimand.core.model.multilevel.integrals.laplace import LaplaceIntegral
from estimand.core.model.multilevel.integrals.quadrature import Quadrature
from estimand.core.model.multilevel.integrals.rules import NODE_COUNTS
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.numerics.arrays import Array, Index, Mask

# Errors in the log likelihood, over √levels. A maximum moves by about seven times as many standard
# errors. Nodes multiply with each effect of a level, so more effects settle for less.
_SETTLED = {1: 1e-4, 2: 4e-4, 3: 1e-3}
_ROUGHLY_SETTLED, _UNSETTLED = 4e-3, 1e-2
# Fewer can give the value, but leave the sds' standard errors off by up to 1%.
_LEAST_NODES = 7
# Rows × nodes that take less time than the calls around them, and enough for any smooth level.
_FREE_COST, _AMPLE_NODES = 5_000, 61
# In standard errors. A smaller bias takes under half a point from an interval's coverage.
_TOLERABLE_BIAS = 0.2
# Of a request's work. An ordinary climb takes a hundredth, and a sampler needs the rest.
_ROUGH_SHARE = 0.15
# They reach nearly 4 sds, past which an edge has too little mass beside it to matter.
_EDGE_NODES = 7

LEAST_SHAPE = -0.5
"""Of an extreme-value family. There the information about its upper edge becomes infinite."""
SHORT_TAIL = (
    "The rows' tail is so short, with a shape near −0.5 or below, that each level ends at an edge "
    "which the integral over its effects cannot follow. Use a family with no such edge, such as "
    "weibull or gumbel, or make the labels a predictor."
)


@dataclass(frozen=True, slots=True)
class Pilot:
    target: MarginalLikelihood
    start: Array
    """(1, k)."""
    laplace_error: float | None = None
    """The most that Laplace's approximation moves any coordinate, in its standard errors."""
    iterations: int = 0


def run_pilot(hierarchy: Hierarchy, region: Region, log_prior: Target, is_rough: bool) -> Pilot:
    """A rough one neither checks its integral nor refuses for it."""
    target, start = hierarchy.first_target(), region.clip(hierarchy.guess)
    if isinstance(target.integral, Quadrature) and is_rough:
        nodes = max(target.integral.nodes, _free_nodes(target.integral))
        target = replace(target, integral=replace(target.integral, nodes=nodes))
    if isinstance(target.integral, GaussianIntegral):
        start = target.integral.with_best_coefficients(start, target.covariances(start))
        if not free_matrices(target):
            return Pilot(target, region.clip(start))
    if is_rough:
        return Pilot(target, _rough_top(target, start, region, log_prior))
    shapes = hierarchy.edge_shapes
    lower = np.where(shapes, np.clip(LEAST_SHAPE, region.lower, region.upper), region.lower)
    region = replace(region, lower=lower)
    if isinstance(target.integral, Quadrature):
        return _by_quadrature(target, region.clip(start), region, log_prior, shapes)
    top = _climb(target, start, region, log_prior)
    _refuse_if_short_tailed(top.point, shapes)
    if isinstance(target.integral, LaplaceIntegral):
        found = _corrected(target, top, region, log_prior)
        return replace(found, iterations=int(top.iterations[0]))
    return Pilot(target, top.point, iterations=int(top.iterations[0]))


def _refuse_if_short_tailed(point: Array, shapes: Mask) -> None:
    if (point[:, shapes] <= LEAST_SHAPE).any():
        raise NotConverged(SHORT_TAIL)


def _rough_top(target: MarginalLikelihood, start: Array, region: Region, prior: Target) -> Array:
    """Or the start, where the climb flounders, as on Laplace's integral of heavy-tailed rows."""
    with suppress(NotConverged), work.Budget(math.inf, lambda: math.inf, share=_ROUGH_SHARE):
        return _climb(target, start, region, prior).point
    return start


def _climb(target: MarginalLikelihood, start: Array, region: Region, prior: Target) -> Optimum:
    """Free matrices climb without their own prior, which may have a spike where one is singular."""
    held = np.zeros(start.shape[1], dtype=bool)
    for _, form in free_matrices(target):
        held[form.coordinates] = True
    return climb_in_cholesky(target, start, region, _WithHeld(prior, start, held))


def _by_quadrature(
    target: MarginalLikelihood, start: Array, region: Region, prior: Target, shapes: Mask
) -> Pilot:
    """Climb and refine in turn, until the rule that was climbed on is good enough for intervals."""
    integral, steps, first = target.integral, 0, start
    assert isinstance(integral, Quadrature)
    finest = NODE_COUNTS[integral.width][-1]
    while True:
        top = _climb(replace(target, integral=integral), start, region, prior)
        start, steps = top.point, steps + int(top.iterations[0])
        if integral.nodes < finest and _crosses_edge(integral, target, start):
            # There a coarse rule misleads the climb, and two of them may agree by chance.
            integral, start = replace(integral, nodes=finest), first
            continue
        _refuse_if_short_tailed(start, shapes)
        refined = _refined(integral, target, start)
        enough = min(refined.nodes, refined.interval_nodes)
        if enough <= 2 * integral.nodes:
            return Pilot(replace(target, integral=refined), start, iterations=steps)
        integral = replace(integral, nodes=enough)


def _crosses_edge(integral: Quadrature, target: MarginalLikelihood, point: Array) -> bool:
    (covariance,) = target.covariances(point)
    return replace(integral, nodes=_EDGE_NODES).crosses_edge(point, covariance)


def _free_nodes(integral: Quadrature) -> int:
    counts = [n for n in NODE_COUNTS[integral.width] if n <= _AMPLE_NODES or integral.has_edge]
    return max((n for n in counts if replace(integral, nodes=n).cost <= _FREE_COST), default=0)


def _refined(integral: Quadrature, target: MarginalLikelihood, point: Array) -> Quadrature:
    """With the fewest nodes that more of them agree with, somewhat beyond the maximum."""
    levels, width = sum(len(run.sizes) for run in integral.runs), integral.width
    # An sd's relative error is 1 / √(2 levels) at best, and is commonly twice that.
    (covariance,), wider = target.covariances(point), (1 + 3 / np.sqrt(levels)) ** 2
    widened = wider * covariance + (wider - 1) * target.noise[0] * np.eye(width)[..., None]

    def value(nodes: int, at: Array) -> float:
        return replace(integral, nodes=nodes).evaluate(point, [at], 0).value.item() / levels**0.5

    # With few rows an interval can reach much further than that, and more nodes cost nothing.
    every, free = NODE_COUNTS[width], _free_nodes(integral)
    counts = [count for count in every if count >= integral.nodes]
    rough, last = counts[-1], value(counts[0], widened)
    for count, more in pairwise(counts):
        gap = abs(last - (last := value(more, widened)))
        rough = rough if gap > _ROUGHLY_SETTLED else min(rough, count)
        if not gap > _SETTLED[width]:
            count = max(count, _LEAST_NODES)
            return replace(integral, nodes=count, interval_nodes=max(rough, free))
    if abs(value(every[-1], covariance) - value(every[-2], covariance)) > _UNSETTLED:
        if _crosses_edge(integral, target, point):
            raise NotConverged(SHORT_TAIL)
        raise NotConverged(
            "The integral over the random effects does not settle: their spread is too great for "
            "what each level's rows say. Remove a slope, or give the sds priors that bound them."
        )
    return replace(integral, nodes=every[-1], interval_nodes=max(rough, free))


def _corrected(target: MarginalLikelihood, top: Optimum, region: Region, prior: Target) -> Pilot:
    """Measure Laplace's bias by one Newton step on the more exact integral, and switch if large."""
    laplace = target.integral
    assert isinstance(laplace, LaplaceIntegral)
    if free_matrices(target):
        top = climb(Sum([target, prior]), top.point, region, precision=0.01, steps=8)
    rough = replace(target, integral=replace(ExpectationPropagation.after(laplace), tolerance=1e-2))
    step = Sum([rough, prior]).expand(top.point, 1).gradient @ top.covariance[0]
    errors = np.sqrt(top.covariance[0].diagonal())
    error = float(np.fmax.reduce(np.abs(step[0]) / errors, initial=0.0))
    if error <= _TOLERABLE_BIAS:
        return Pilot(target, top.point, error)
    exact, start = replace(target, integral=ExpectationPropagation.after(laplace)), top.point
    if free_matrices(target):
        return Pilot(exact, _climb(exact, start, region, prior).point, error)
    return Pilot(exact, region.clip(start + step), error)


@dataclass(frozen=True, slots=True)
class _WithHeld:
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
