"""Climbs that need only their height, and may have to follow a narrow, curved ridge to it.

A straight step falls off such a ridge, so a line search crawls. Here a step may lose height if the
next promises to win it back: the watchdog technique (Chamberlain, Powell, Lemaréchal and Pedersen,
1982). A round is one evaluation, whatever each climb is doing, so none waits for another.
"""

import numpy as np

from estimand.core.engines.optimise.newton import FIRST_RADIUS
from estimand.core.engines.optimise.step import newton_step
from estimand.core.engines.target import Region, Target
from estimand.core.numerics.arrays import Array, Index, Mask, Numeric

# Steps in a row that may stay below the best point so far.
_MOST_CORRECTIONS = 2
# A quadratic gains half of its decrement. The rest allows for a ridge that is not quite one.
_HOPED_SHARE = 0.6
# Of a step that fell, for the next try.
_SHRINK = 0.3


class Ascents:
    """Climb i is of the target's problem i. `region` has one row for each, or one for all."""

    def __init__(self, target: Target, starts: Array, region: Region) -> None:
        count = len(starts)
        self.target, self.region = target, region
        self.points, self._trials, self._moves = np.zeros((3, *starts.shape))
        self.value, self.decrement, self._radius, self._taken = np.zeros((4, count))
        self._promise, self._corrections, self.rounds = np.zeros((3, count))
        self.concave = np.zeros(count, dtype=bool)
        self.restart(np.arange(count), starts, FIRST_RADIUS)

    def restart(self, which: Index, starts: Array, radius: Numeric) -> None:
        """The next round evaluates these, and takes a step of at most `radius` units from there."""
        self.points[which] = self._trials[which] = self.region.take(which).clip(starts)
        self.value[which], self._radius[which] = -np.inf, radius
        self._moves[which] = self._taken[which] = self.decrement[which] = self.rounds[which] = 0

    def advance(self, live: Index) -> None:
        trials, region = self._trials[live], self.region.take(live)
        here = self.target.expand(trials, 2, live)
        step, best = newton_step(trials, here, region), self.value[live]
        moves, is_finite = step.goal - trials, np.isfinite(here.value + step.decrement)
        rose = is_finite & (here.value > best)
        corrects = is_finite & ~rose & (here.value + _HOPED_SHARE * step.decrement > best)
        corrects &= self._corrections[live] < _MOST_CORRECTIONS
        fell, up = ~(rose | corrects), live[rose]
        self.points[up], self.value[up] = trials[rose], here.value[rose]
        self._moves[up] = moves[rose]
        self.decrement[up], self.concave[up] = step.decrement[rose], step.concave[rose]

        trials[fell], moves[fell] = self.points[live[fell]], self._moves[live[fell]]
        taken, length = self._taken[live], (np.abs(moves) / region.unit).max(axis=1)
        radius = np.where(fell, _SHRINK * taken, np.maximum(self._radius[live], 2 * taken * rose))
        share = np.fmin(1, radius / length)
        self._trials[live] = region.clip(trials + share[:, None] * moves)
        self._radius[live], self._taken[live] = radius, np.where(corrects, taken, share * length)
        self._promise[live] = self.decrement[live] * np.where(fell, share, 1)
        self._corrections[live] = (self._corrections[live] + 1) * corrects
        self.rounds[live] += 1

    def is_done(self, live: Index, tolerance: Numeric) -> Mask:
        """The next step promises less than this, or the start was outside the support."""
        return self._promise[live] <= tolerance

    def step_length(self, which: Index) -> Array:
        """Of Newton's step from the best point, in the region's units."""
        return (np.abs(self._moves[which]) / self.region.take(which).unit).max(axis=1)
