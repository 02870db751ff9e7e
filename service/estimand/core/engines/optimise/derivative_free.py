"""What to do where Newton's method has nothing to hold on to."""

from dataclasses import replace
from itertools import product

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.target import Region, Target
from estimand.core.numerics.arrays import Array, Index, Mask

# In units: fine steps first, so that a start moves no further than it must.
_REACHES = np.array([0.01, 0.1, 0.3, 1, 3, 10, 30, 100, 1e4, 1e8])
# No family has more parameters of its own.
_OWN_PARAMETERS = 4
# In units. A corner is found to the last digits, because no Newton step can polish it.
_FINEST_WIDTH = 1e-13
# Shrinking to that width takes 20 to 60 rounds; the rest are for following a ridge.
_MAX_ROUNDS = 300


def make_feasible(target: Target, starts: Array, region: Region) -> Array:
    """Move each of (starts, problems, k) into the region, and to where `target` is finite."""
    copies, count, size = starts.shape
    owners = np.tile(np.arange(count), copies)
    region = region.take(owners)
    points = region.clip(starts.reshape(copies * count, size))
    lost = np.flatnonzero(target.expand(points, 0, owners).value == -np.inf)
    # The family's own parameters come last, and it is they that decide the support.
    axes = np.eye(size)[-_OWN_PARAMETERS:]
    ways = np.vstack([axes, -axes, *([np.ones(size), -np.ones(size)] if size else [])])
    if size > 1:
        ways = np.vstack([ways, axes[-1] - axes[-2], axes[-2] - axes[-1]])
    for reach in _REACHES if size else ():
        if not lost.size:
            break
        moved, values = _try_moves(
            target, points[lost], reach * ways, region.take(lost), owners[lost]
        )
        found = values > -np.inf
        points[lost[found]], lost = moved[found], lost[~found]
    return points.reshape(starts.shape)


def maximise_pinned(
    target: Target, points: Array, region: Region, pinned: Mask, problems: Index
) -> Optimum:
    """Climb from `points` in the coordinates that are not `pinned`."""
    region = region.take(problems)
    lower, upper = np.where(pinned, points, region.lower), np.where(pinned, points, region.upper)
    return maximise(target, points, replace(region, lower=lower, upper=upper), problems)


def pattern_search(target: Target, starts: Array, region: Region, problems: Index) -> Array:
    """Maximise a function of very few coordinates that has corners, on ever finer grids."""
    points = region.clip(starts)
    grid = np.array(list(product((0, -1, 1, -0.3, 0.3), repeat=points.shape[1])))
    width = np.full((len(points), 1), 0.5)
    for _ in range(_MAX_ROUNDS):
        live = np.flatnonzero(width > _FINEST_WIDTH)
        if not live.size:
            break
        near = region.take(live)
        near = replace(near, unit=near.unit * width[live])
        moved, _values = _try_moves(target, points[live], grid, near, problems[live])
        reach = (np.abs(moved - points[live]) / near.unit).max(axis=1, keepdims=True)
        # Widen after a move to the rim, narrow after one inside, and narrow fast after none.
        width[live] *= np.where(reach > 0.9, 1.5, np.where(reach > 0, 0.6, 0.25))
        points[live] = moved
    return points


def _try_moves(
    target: Target, points: Array, moves: Array, region: Region, problems: Index
) -> tuple[Array, Array]:
    """For each point, the best of `moves` (in the region's units), and the value there."""
    trials = region.clip(points + moves[:, None] * region.unit)
    owners = np.tile(problems, len(moves))
    values = target.expand(trials.reshape(-1, points.shape[1]), 0, owners).value
    values = values.reshape(len(moves), len(points))
    best = values.argmax(axis=0)
    return trials[best, np.arange(len(points))], values.max(axis=0)
