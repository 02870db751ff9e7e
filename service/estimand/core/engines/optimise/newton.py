"""Newton's method with an active set, for a batch of problems at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from estimand.core.engines.optimise.step import Step, newton_step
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
# In the region's units: a step that counts as long, and one that shows an idle climb to be level.
_STRIDE, _LEVEL_LENGTH = 0.1, 0.01
# In the region's units. A step with nothing to gain may be this long from rounding alone.
_LONGEST_LAST_STEP = 1e-4
# In the region's units. A trust region any smaller would take many steps to grow back.
_LEAST_RADIUS = 0.25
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
        return self.status == Status.CONVERGED.value

    def take(self, kept: Index) -> "Optimum":
        return Optimum(*(getattr(self, name)[kept] for name in self.__slots__))

    def put(self, places: Index, other: "Optimum") -> None:
        for name in self.__slots__:
            getattr(self, name)[places] = getattr(other, name)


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
    points = region.clip(starts)
    places = np.arange(len(points))
    owners = places if problems is None else problems
    here = target.expand(points, 2, owners)
    climbs = _Climbs.starting(places, owners, points, stuck=~_is_finite(here))
    patience, result = min(_IDLE_ITERATIONS, max_iterations // 6), None
    for iteration in range(max_iterations + 1):
        step = newton_step(points, here, region)
        move, noise = step.goal - points, _ROUNDING * np.abs(here.value)
        length = ((np.abs(move) - _ROUNDING * np.abs(points)) / region.unit).max(axis=1, initial=0)
        converged = _is_last(step, length, noise, precision) & (here.value > -np.inf)
        if iteration > _LEVEL_STRIDES:
            converged &= (climbs.level_strides <= _LEVEL_STRIDES) | step.held.any(axis=1)
        climbs.idle_steps = (climbs.idle_steps + 1) * (step.decrement < _NO_GAIN + noise)
        is_due = iteration >= _FIRST_CHECK and not iteration % _BETWEEN_CHECKS
        spiked = is_on_spike(points, climbs.owners) if is_on_spike and is_due else False
        ended = converged | climbs.stuck | (climbs.idle_steps > patience)
        ended |= spiked | (iteration == max_iterations)
        goal, decrement = step.goal, step.decrement
        if ended.any() or not len(ended):
            found = _at_goals(here, step, move / region.unit, iteration)
            if (failed := ended & ~converged).any():
                is_level = (climbs.idle_steps > 0) & ((length > _LEVEL_LENGTH) | ~step.concave)
                travelled = (points - climbs.starts) / region.unit
                found = _with_failures(found, failed, points, here.value, travelled, is_level)
                found.status[failed & spiked] = Status.SPIKE
            if result is None and ended.all():
                return found
            result = result or found.take(places)
            done, kept = np.flatnonzero(ended), np.flatnonzero(~ended)
            result.put(climbs.places[done], found.take(done))
            if not kept.size:
                break
            climbs, here, region = climbs.take(kept), here.take(kept), region.take(kept)
            points, goal, decrement, length = (a[kept] for a in (points, goal, decrement, length))
        share, before = np.minimum(1.0, climbs.radius / length), here.value
        points, here, taken = _line_search(
            target, points, goal, share, decrement, here, climbs.owners, slack
        )
        gained = here.value > before + _ROUNDING_OF_SUM * np.abs(before) + _FUTILE_GAIN
        climbs.record(length, share, taken, gained, precision)
    assert result is not None
    return result


@dataclass(slots=True)
class _Climbs:
    """What each climb that is still going has learnt from its steps."""

    places: Index
    """Among the starts."""
    owners: Index
    starts: Array
    stuck: Mask
    radius: Array
    """Of its trust region, in units."""
    idle_steps: Array
    level_strides: Array
    futile_steps: Array

    @staticmethod
    def starting(places: Index, owners: Index, starts: Array, stuck: Mask) -> "_Climbs":
        zeros = np.zeros(len(places))
        return _Climbs(places, owners, starts, stuck, zeros + FIRST_RADIUS, zeros, zeros, zeros)

    def take(self, kept: Index) -> "_Climbs":
        return _Climbs(*(getattr(self, name)[kept] for name in self.__slots__))

    def record(
        self, length: Array, tried: Array, taken: Array, gained: Mask, precision: float
    ) -> None:
        """A step of this `length`, of which one share was `tried` first and one was `taken`."""
        was_cut = taken < tried
        self.radius = np.maximum(np.where(was_cut, _LEAST_RADIUS, self.radius), 2 * taken * length)
        self.level_strides = np.where(
            length > _STRIDE, self.idle_steps, self.level_strides * (length < precision)
        )
        self.futile_steps = (self.futile_steps + 1) * (was_cut & ~gained)
        self.stuck = (taken == 0) | (self.futile_steps >= _FUTILE_STEPS)


def _is_last(step: Step, length: Array, noise: Array, precision: float) -> Mask:
    """Either measure alone would mislead: a runaway has no decrement, a sharp peak no length."""
    is_short = (length < precision) & (step.decrement < 100 * precision + noise) | (length <= 0)
    has_no_gain = (length < _LONGEST_LAST_STEP) & (step.decrement < precision**2)
    return (is_short | has_no_gain) & step.concave


def _at_goals(here: Expansion, step: Step, heading: Array, iteration: int) -> Optimum:
    """As if every climb had converged, with this step as its last."""
    status = np.zeros(len(heading), dtype=np.intp)
    value = here.value + step.decrement / 2
    return Optimum(
        step.goal, value, step.covariance, step.held, heading, status, status + iteration
    )


def _with_failures(
    found: Optimum, failed: Mask, points: Array, value: Array, travelled: Array, is_level: Mask
) -> Optimum:
    """The climbs that `failed` stay where they are. One that is far out or level has run away."""
    ran_away = (np.abs(travelled).max(axis=1, initial=0) > FAR) | (is_level & (value > -np.inf))
    return replace(
        found,
        point=np.where(failed[:, None], points, found.point),
        value=np.where(failed, value, found.value),
        heading=np.where(np.isnan(found.heading), travelled, found.heading),
        status=np.where(failed, np.where(ran_away, Status.RUNAWAY, Status.STALLED), found.status),
    )


def _is_finite(here: Expansion) -> Mask:
    return np.isfinite(here.value + here.gradient.sum(axis=1) + here.hessian.sum(axis=(1, 2)))


def _line_search(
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
