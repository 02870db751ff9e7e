"""Newton's method with an active set, for a batch of problems at once."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from estimand.core.engines.optimise.step import newton_step
from estimand.core.engines.target import Expansion, Region, Target
from estimand.core.numerics.arrays import Array, Index, Mask

# A regular maximum takes about ten; the rest are for poor starts and curved ridges.
MAX_ITERATIONS = 200
# In the region's units. The point is good to its square, which is about all that rounding leaves.
PRECISION = 1e-6
# In the region's units. On a log scale it is a factor of 55, past which a quadratic means little.
FIRST_RADIUS = 4.0
# A step that promises less log density than this is idle.
_NO_GAIN = 1e-9
# Idle steps in a row: enough to tell a level direction from a slow arrival.
_IDLE_ITERATIONS = 12
# Long idle steps in a row. A climb that stops dead after more has a gradient that rounded to 0.
_LEVEL_STRIDES = 4
# Steps in a row that were cut short, and gained less log density than this. By then the gradient
# is rounding error, and each further step would cost a whole line search.
_FUTILE_STEPS, _FUTILE_GAIN = 6, 1e-7
# The steps at which a climb is checked for a spike. Most regular ones have ended by the first, and
# a poor start has had time to recover.
_FIRST_CHECK, _BETWEEN_CHECKS = 9, 3
# Relative: what a sum over many rows loses.
_ROUNDING_OF_SUM = 1e-13
# In the region's units. On a log scale it is a factor of three million from the start.
FAR = 15.0
# Relative: what a few floating-point operations lose.
_ROUNDING = 4 * np.finfo(float).eps
# The shares of a step that a line search tries. Runs that double take few calls, and waste under
# half of their points.
_SHORTER = np.split(np.cumprod([0.5] * 2 + [0.2] * 18), [1, 2, 4, 8])


class Status(IntEnum):
    CONVERGED = 0
    """A strict local maximum: the Newton decrement is negligible and the curvature negative."""
    RUNAWAY = 1
    """The function rises, or stays level, along a path that leaves every bounded set."""
    SPIKE = 2
    """The caller knew that the climb was running up a spike, where no maximum is regular."""
    STALLED = 3
    """None of those could be shown."""


@dataclass(frozen=True, slots=True)
class Optimum:
    """Where each of B problems ended."""

    point: Array
    value: Array
    covariance: Array
    """Inverse of the negative Hessian, with 0 for held coordinates. Only valid if converged."""
    held: Mask
    heading: Array
    """The last step, in the region's units: the way out, for a runaway."""
    status: Index
    iterations: Index

    @staticmethod
    def at(points: Array, value: Array) -> "Optimum":
        """Points that needed no climbing, with every coordinate held."""
        status = np.where(value > -np.inf, Status.CONVERGED, Status.STALLED)
        covariance, held = np.zeros((*points.shape, points.shape[1])), np.ones(points.shape, bool)
        return Optimum(points, value, covariance, held, 0 * points, status, 0 * status)

    @property
    def converged(self) -> Mask:
        return self.status == Status.CONVERGED

    def take(self, kept: Index) -> "Optimum":
        return Optimum(*(getattr(self, part.name)[kept] for part in fields(self)))

    def put(self, places: Index, other: "Optimum") -> None:
        for part in fields(self):
            getattr(self, part.name)[places] = getattr(other, part.name)


def maximise(
    target: Target,
    starts: Array,
    region: Region,
    problems: Index | None = None,
    *,
    precision: float = PRECISION,
    max_iterations: int = MAX_ITERATIONS,
    slack: float = 0.0,
    is_on_spike: Callable[[Array, Index], Mask] | None = None,
) -> Optimum:
    """Climb from each start; `region` has one row for each start, or one for all.

    The last step, which is taken, is at most about `precision` units. The point is then good to
    its square, and the covariance to `precision`. A step may lose `slack`, for a value that is
    known no better than that, as a numerical integral is. `is_on_spike`(points, problems) ends
    long climbs that are of no use.
    """
    count, size = starts.shape
    points = origin = region.clip(starts)
    result = Optimum(
        point=points.copy(),
        value=np.full(count, -np.inf),
        covariance=np.zeros((count, size, size)),
        held=np.zeros((count, size), dtype=bool),
        heading=np.zeros((count, size)),
        status=np.full(count, Status.STALLED),
        iterations=np.zeros(count, dtype=np.intp),
    )
    live = np.arange(count)
    owners = live if problems is None else problems
    here = target.expand(points, 2, owners)
    radius, idle, stuck = np.full(count, FIRST_RADIUS), np.zeros(count), ~_is_finite(here)
    (futile, strides), patience = np.zeros((2, count)), min(_IDLE_ITERATIONS, max_iterations // 6)
    for iteration in range(max_iterations + 1):
        step = newton_step(points, here, region)
        move = step.goal - points
        length = ((np.abs(move) - _ROUNDING * np.abs(points)) / region.unit).max(axis=1, initial=0)
        noise = _ROUNDING * np.abs(here.value)
        # Either measure alone would mislead: a runaway has no decrement, a sharp peak no length.
        settled = (length < precision) & (step.decrement < 100 * precision + noise) | (length <= 0)
        settled |= (length < 1e-4) & (step.decrement < precision**2)
        converged = settled & step.concave & (here.value > -np.inf)
        if iteration > _LEVEL_STRIDES:
            converged &= (strides <= _LEVEL_STRIDES) | step.held.any(axis=1)
        idle = (idle + 1) * (step.decrement < _NO_GAIN + noise)
        strides = np.where(length > 0.1, idle, strides * (length < precision))
        is_due = iteration >= _FIRST_CHECK and not iteration % _BETWEEN_CHECKS
        spiked = is_on_spike(points, owners) if is_on_spike and is_due else False
        ended = converged | stuck | (idle > patience) | (spiked | (iteration == max_iterations))
        if ended.any():
            done, places = np.flatnonzero(ended), live[ended]
            travelled = points - origin[live]
            far = (np.abs(travelled) / region.unit).max(axis=1, initial=0) > FAR
            level = (idle > 0) & ((length > 1e-2) | ~step.concave) & (here.value > -np.inf)
            failure = np.where(far | level, Status.RUNAWAY, Status.STALLED)
            failure[spiked] = Status.SPIKE
            result.status[places] = np.where(converged, Status.CONVERGED, failure)[done]
            result.point[places] = np.where(converged[:, None], step.goal, points)[done]
            result.value[places] = (here.value + np.where(converged, step.decrement / 2, 0))[done]
            result.covariance[places] = step.covariance[done]
            result.held[places] = step.held[done]
            result.heading[places] = (np.where(np.isnan(move), travelled, move) / region.unit)[done]
            result.iterations[places] = iteration
            if len(done) == len(live):
                break
        share = np.minimum(1.0, radius / length)
        goal, decrement = step.goal, step.decrement
        if ended.any():
            kept = np.flatnonzero(~ended)
            live, owners, radius, idle = live[kept], owners[kept], radius[kept], idle[kept]
            points, goal, share, decrement = points[kept], goal[kept], share[kept], decrement[kept]
            here, region, length = here.take(kept), region.take(kept), length[kept]
            futile, strides = futile[kept], strides[kept]
        level_up_to = here.value + _ROUNDING_OF_SUM * np.abs(here.value) + _FUTILE_GAIN
        points, here, taken = _climb(target, points, goal, share, decrement, here, owners, slack)
        radius = np.maximum(np.where(taken < share, 0.25, radius), 2 * taken * length)
        futile = (futile + 1) * ((taken < share) & (here.value <= level_up_to))
        stuck = (taken == 0) | (futile >= _FUTILE_STEPS)
    return result


def _is_finite(here: Expansion) -> Mask:
    return np.isfinite(here.value + here.gradient.sum(axis=1) + here.hessian.sum(axis=(1, 2)))


def _climb(
    target: Target,
    points: Array,
    goal: Array,
    share: Array,
    decrement: Array,
    here: Expansion,
    owners: Index,
    slack: float,
) -> tuple[Array, Expansion, Array]:
    """Go `share` of the way to `goal`, or less until the function rises (Armijo's rule)."""
    # Near the top a gain is smaller than the rounding in a sum of many rows.
    floor = here.value - _ROUNDING_OF_SUM * np.abs(here.value) - 1e-11 - slack
    floor = np.where(decrement < 1e-6, floor - 1e-6, floor)
    move = goal - points
    trial = np.where(share[:, None] < 1, points + share[:, None] * move, goal)
    there = target.expand(trial, 2, owners)
    short = np.flatnonzero(~((there.value >= floor + 1e-4 * share * decrement) & _is_finite(there)))
    if not short.size:
        return trial, there, share
    share, retried = share.copy(), short
    for factors in _SHORTER:
        shares = np.outer(factors, share[short])
        tried = points[short] + shares[:, :, None] * move[short]
        values = target.expand(np.concatenate(tried), 0, np.tile(owners[short], len(factors))).value
        rises = values.reshape(shares.shape) >= floor[short] + 1e-4 * shares * decrement[short]
        found = np.flatnonzero(rises.any(axis=0))
        longest = rises.argmax(axis=0)[found]
        share[short[found]], trial[short[found]] = shares[longest, found], tried[longest, found]
        if not (short := np.delete(short, found)).size:
            break
    share[short], trial[short] = 0, points[short]
    again = target.expand(trial[retried], 2, owners[retried])
    there.value[retried] = again.value
    there.gradient[retried], there.hessian[retried] = again.gradient, again.hessian
    share[retried[~_is_finite(again)]] = 0
    return trial, there, share
