"""Climbs over covariance matrices, whose maximum is often singular."""

from dataclasses import replace
from functools import partial

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, Status, maximise
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.model.multilevel.cholesky_coordinates import (
    as_reported,
    free_matrices,
    in_cholesky,
)
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.quasi_newton import QuasiNewton, is_costly
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.parameters.layout import EDGE

# Newton steps in all, and before a covariance's principal axes are taken afresh.
_MOST_ITERATIONS, _ON_SAME_AXES = 60, 12
# Where updated Hessians have not reached the top on so many sets of axes, fresh ones take over.
_QUASI_NEWTON_ATTEMPTS = 2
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


def climb_in_cholesky(
    target: MarginalLikelihood, start: Array, region: Region, *added: Target
) -> Optimum:
    """Correlated effects climb in their Cholesky factor. What is `added` must not depend on them.

    The covariance that comes back is in those coordinates, and is rough. A factor whose first pivot
    vanishes is slow to climb, so its axes are the principal ones, and are renewed now and then.
    """
    point, steps = start, 0
    for attempt in range(_MOST_ITERATIONS // _ON_SAME_AXES):
        axes = {i: form.principal_axes(point)[None] for i, form in free_matrices(target)}
        in_factors, point, within = in_cholesky(target, point, region, axes, _OFF_THE_SADDLE)
        is_updated = axes and is_costly(target) and attempt < _QUASI_NEWTON_ATTEMPTS
        climbed = QuasiNewton.of(in_factors, point)[0] if is_updated else in_factors
        top = climb(Sum([climbed, *added]), point, within, _ROUGH, _ON_SAME_AXES)
        point, steps = (
            region.clip(as_reported(in_factors, top.point)),
            steps + int(top.iterations[0]),
        )
        may_go_on = top.status[0] == Status.STALLED and (axes or top.iterations[0] == _ON_SAME_AXES)
        if top.converged[0] or not (is_updated or may_go_on):
            break
    return replace(top, point=point, iterations=np.array([steps]))


def maximise_from_afar(target: MarginalLikelihood, start: Array, region: Region) -> Optimum:
    """The maximum, from a start that is not yet near it."""
    rough = climb_in_cholesky(target, start, region)
    found = maximise_from_nearby(target, rough.point, region)
    found.iterations[:] += rough.iterations
    return found


def maximise_from_nearby(target: MarginalLikelihood, start: Array, region: Region) -> Optimum:
    """From where `climb_in_cholesky` ended. A matrix that is singular there stays so."""
    point, pinned = start.copy(), np.zeros(start.shape, dtype=bool)
    for i, form in free_matrices(target):
        variances = np.linalg.eigvalsh(form.covariance(start, 0).value[..., 0])
        rank = int((variances > _VANISHED * target.noise[i]).sum())
        own = form.coordinates
        point[0, own], pinned[0, own] = form.block.of_rank(point[0, own], rank)
    lower, upper = np.where(pinned, point, region.lower), np.where(pinned, point, region.upper)
    within = replace(region, lower=lower, upper=upper)
    found = climb_to_zeros(target, point, within)
    if found.converged[0] or not (idle := _idle(target, found.point)).any():
        return found
    lower, upper = np.where(idle, found.point, lower), np.where(idle, found.point, upper)
    return climb_to_zeros(target, found.point, replace(region, lower=lower, upper=upper))


def _idle(target: MarginalLikelihood, point: Array) -> Mask:
    """Correlations that change nothing, as beside an sd fixed at 0, and so have no maximum."""
    found = np.zeros(point.shape, dtype=bool)
    for form in target.reported:
        values = form.basis @ point[0, form.coordinates] + form.shift
        found[0, form.coordinates] = form.block.idle(values)[form.is_free]
    return found


def climb_to_zeros(
    target: Target, start: Array, region: Region, precision: float = _PRECISION
) -> Optimum:
    """A likelihood is level in an sd at 0, so a first climb may end just short of being held."""
    found = climb(target, start, region, precision)
    vanished = (region.lower == 0) & (found.point**2 < _VANISHED * region.unit**2) & ~found.held
    if not (vanished.any() and found.converged[0]):
        return found
    return climb(target, np.where(vanished, 0.0, found.point), region, precision)
