"""Profile ends where the function is level on its bounds, and has an error of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.profile import LocalModel, Profiles, Recut, step_to_cut
from estimand.core.engines.optimise.step import invert
from estimand.core.engines.target import Region, Target
from estimand.core.numerics.arrays import Array, Mask

# Four steps are usual; one that must first leave a singular matrix takes a dozen.
_PATIENT_STEPS, _MOST_STEPS = 14, 30
# A deviance that is off by this share leaves an end off by half of it, unless g is still growing
# along the cut by as great a share of its reach.
_NEAR_ENOUGH = 0.02
# Updated Hessians serve for a step a coordinate, within these, and are then replaced by fresh ones.
_UPDATED_STEPS = 7, 12
# The squared last step, in standard errors.
_TOLERANCE = 4e-4
# Of the way to Wald's end, which for an sd is too far on its low side.
_FIRST_SHARE = 0.8


def damped_inverse(curvature: Array, held: Mask, region: Region) -> Array:
    """No direction gets an error of over a unit, however level it is here."""
    covariance = invert(curvature, held, region.unit)[0]
    return invert(np.linalg.inv(covariance) + np.diag(region.unit[0] ** -2), held, region.unit)[0]


def ways_out(profiles: Profiles) -> tuple[Array, Array]:
    """The way out from each top, for one standard error; and that error."""
    gradient = profiles.outward(profiles.tops, 1).gradient
    direction = np.matvec(profiles.optimum.covariance[profiles.problems], gradient)
    error = np.sqrt(np.vecdot(direction, gradient))
    return direction / error[:, None], error


def solve_with_care(
    profiles: Profiles,
    cuts: Array,
    updated: Target | None = None,
    is_moot: Callable[[Array, Mask], Mask] = lambda _, solved: solved,
    recut: Recut | None = None,
) -> tuple[Array, Mask]:
    """Newton's method as in `solve_ends`, with steps that shrink where they turn back.

    Each end is a problem of its own. The first steps are on `updated`, a target with cheaper
    Hessians. `is_moot` tells, from the ends that are solved, which are no longer needed.
    A `recut` changes `cuts` in place.
    """
    (way, error), region = ways_out(profiles), profiles.region.take(profiles.problems)
    points = region.clip(profiles.tops + _FIRST_SHARE * cuts[:, None] * way)
    multipliers, solved = _FIRST_SHARE * cuts / error, np.zeros(len(cuts), dtype=bool)
    last, radius = (points - profiles.tops) / region.unit, np.ones(len(cuts))
    for count in range(_MOST_STEPS):
        if not (live := np.flatnonzero(~solved & ~is_moot(points, solved))).size:
            break
        own, within = profiles.take(live), region.take(live)
        if updated is not None and count < np.clip(points.shape[1], *_UPDATED_STEPS):
            own = replace(own, target=updated)
        local = LocalModel.at(own, points[live], multipliers[live], 2)
        cuts[live] = cut = cuts[live] if recut is None else recut(own, local)
        step, multipliers[live], done = step_to_cut(local, cut, multipliers[live], _TOLERANCE)
        gain = np.vecdot(step, local.normal)
        # A bound that stops g within the cut is its end. Beyond the cut, or outside the support,
        # half of what is left of the last step is undone.
        stopped = (local.variance == 0) & (local.deviance <= cut**2)
        overshot = (local.variance == 0) & (local.deviance - local.decrement > cut**2)
        overshot |= ~np.isfinite(local.deviance)
        step = np.where(overshot[:, None], -last[live] / 2, np.nan_to_num(step) / within.unit)
        step[stopped] = 0
        length, before = np.linalg.norm(step, axis=1), np.linalg.norm(last[live], axis=1)
        turned = (np.vecdot(step, last[live]) < -0.5 * length * before) & (count > 0)
        # Late steps do not grow again, so that a cycle dies out.
        grown = np.maximum(radius[live], 1.5 * before) if count < _PATIENT_STEPS else radius[live]
        radius[live] = np.where(turned, before / 2, grown)
        step *= np.fmin(1, radius[live] / length)[:, None]
        moved = within.clip(points[live] + step * within.unit)
        points[live], last[live] = moved, (moved - points[live]) / within.unit
        last[live[overshot]] *= -1
        # The function's own error can keep the steps from ever getting as short as they should.
        if count >= _PATIENT_STEPS:
            reach = own.outward(local.points).value - own.outward(own.tops).value
            is_near = np.abs(local.deviance / cut**2 - 1) < _NEAR_ENOUGH
            done |= is_near & ~(gain > _NEAR_ENOUGH * reach)
        solved[live] = (done | stopped) & np.isfinite(local.deviance)
    return points, solved


def root_at(profiles: Profiles, aim: float, most: float, updated: Target | None) -> float:
    """Of one profile, r where side × g is `aim`, or `most` if that is less. NaN if it is lost.

    It is the end at a cut that each step sets afresh, to where the local model has that value.
    """

    def recut(own: Profiles, local: LocalModel) -> Array:
        gap = aim - own.outward(local.points).value
        multiplier = local.multiplier + gap / local.variance
        deviance = local.deviance - local.decrement + multiplier**2 * local.variance
        return np.sqrt(np.fmin(np.maximum(deviance, _TOLERANCE**2), most**2))

    cuts = np.fmin((aim - profiles.outward(profiles.tops).value) / ways_out(profiles)[1], most)
    solved = solve_with_care(profiles, cuts, updated, recut=recut)[1]
    return float(cuts[0]) if solved[0] else np.nan
