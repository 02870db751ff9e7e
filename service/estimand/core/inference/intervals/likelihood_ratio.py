"""The p-value that goes with a profile interval: its r, or r*, at the null value."""

import numpy as np
from scipy import special

from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.optimise.profile import LocalModel, Profiles
from estimand.core.engines.optimise.slices import climb_slices
from estimand.core.engines.optimise.tether import Tethered
from estimand.core.inference.intervals.calibration import tail_of_root
from estimand.core.inference.intervals.end_points import affords_hessians, has_corners
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.modified_root import modified_root, uses_modified_root
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask, blocks

MOST_Z = 7.5
"""Past this normal score p is under 1e-13, which a level so near to 1 cannot tell from 0."""

# In standard errors. A stiff tether on a curved g makes a narrow valley, which Newton's method
# crawls along; so that one is slack, and is aimed again by what it fell short.
_LINEAR_SLACK, _CURVED_SLACK = 0.01, 0.1
# A curved g, or one that a single climb fails on, is followed out in stages: one error, and then
# half as far again each time. That stops short of a null so absurd that no climb would reach it.
_STAGE_GROWTH, _MOST_STAGES = 1.5, 16
# r is extrapolated to the null by up to this share of itself, with an error of about its square.
_MOST_EXTRAPOLATED = 0.005
# Where a profile is lost short of the null, p is less than at the last point that was reached.
# That bound is given if it is small enough for no usual test to turn on the difference.
_LARGEST_BOUND = 1e-3
# The last step, in the region's units. The local model then gives r to about its square.
_PRECISION = 1e-2
# A far null takes about one step for each unit that a log scale must grow.
_MOST_STEPS = 40
# The Hessians of one run of cases hold this many values (32 MB).
_HELD_VALUES = 2**22


def profile_p_values(
    linearised: Linearised, cases: Index, nulls: Array, may_modify: bool = True
) -> Array:
    """NaN where Newton's method neither reaches the null nor bounds p."""
    fit, found = linearised.fit, np.full(len(cases), np.nan)
    if has_corners(fit):
        return found
    left, size = np.flatnonzero(linearised.has_error[cases]), fit.optimum.point.shape[1]
    in_full = affords_hessians(2 * len(cases), size)
    if not in_full and linearised.quantity.function is None:
        profiles, starts = _towards(linearised, cases[left], nulls[left])
        root = np.sqrt(2 * climb_slices(profiles, starts))
        found[left] = 2 * tail_of_root(fit, root, profiles.problems)
        left = left[np.isnan(root)]
    modified = may_modify and in_full and uses_modified_root(fit)
    for in_stages in (False, True) if linearised.quantity.function is None else (True,):
        for run in blocks(len(left), size**2, _HELD_VALUES):
            own = left[run]
            found[own] = _by_newton(linearised, cases[own], nulls[own], modified, in_stages)
        left = left[np.isnan(found[left])]
    own = np.flatnonzero(linearised.has_error[cases])
    found[own] = _over_branches(linearised, cases[own], nulls[own], modified, found[own])
    return found


def _over_branches(
    linearised: Linearised, cases: Index, nulls: Array, modified: bool, found: Array
) -> Array:
    """The greater of p and that of the branch from the highest known point beyond the null.

    If that point is on a plateau, no climb from it converges, and its own height serves.
    """
    fit = linearised.fit
    profiles = linearised.profiles(cases, np.sign(nulls - linearised.centre[cases]))
    if not (known := fit.known_ends.beyond(profiles, profiles.side * nulls)):
        return found
    root = np.sqrt(2 * np.fmax(profiles.take(known.places).drop(known.points), 0))
    reached = 2 * tail_of_root(fit, root, profiles.problems[known.places])
    order = np.argsort(-reached)
    places, first = np.unique(known.places[order], return_index=True)
    highest = order[first]
    if (higher := ~(reached[highest] <= found[places])).any():
        places, highest = places[higher], highest[higher]
        starts, level = known.points[highest], reached[highest] * known.is_open[highest]
        climbed = _by_newton(linearised, cases[places], nulls[places], modified, False, starts)
        found[places] = np.maximum(np.fmax(found[places], climbed), level)
    return found


def _towards(linearised: Linearised, cases: Index, nulls: Array) -> tuple[Profiles, Array]:
    """The halves of the profiles that hold the nulls, and where a quadratic would meet those."""
    errors = (nulls - linearised.centre[cases]) / linearised.error[cases]
    return linearised.profiles(cases, np.sign(errors)), linearised.straight_points(cases, errors)


def _by_newton(
    linearised: Linearised,
    cases: Index,
    nulls: Array,
    modified: bool,
    in_stages: bool,
    starts: Array | None = None,
) -> Array:
    is_linear, error = linearised.quantity.function is None, linearised.error[cases]
    reach = error * (1.0 if in_stages else np.inf)
    slack = error * (_LINEAR_SLACK if is_linear else _CURVED_SLACK)
    first = np.clip(nulls, linearised.centre[cases] - reach, linearised.centre[cases] + reach)
    profiles, guesses = _towards(linearised, cases, first)
    origin, goal = profiles.side * linearised.centre[cases], profiles.side * nulls
    points = starts
    if points is None:
        points = _better_start(Tethered(profiles, profiles.side * first, slack), guesses)
    found, live, shortfall = np.full(len(cases), np.nan), np.arange(len(cases)), 0 * goal
    for stage in range(_MOST_STAGES):
        aims = np.minimum(goal, origin + reach * _STAGE_GROWTH**stage) + shortfall
        tethered = Tethered(profiles.take(live), aims[live], slack[live])
        local, converged = _climb(tethered, points[live])
        value = tethered.profiles.outward(local.points).value
        points[live], shortfall[live] = local.points, aims[live] - value
        extrapolated = local.multiplier * (goal[live] - value) / local.root
        reached = converged & (np.abs(extrapolated) <= _MOST_EXTRAPOLATED * local.root)
        tail = _tail(
            linearised.fit, tethered.profiles, local, np.where(reached, extrapolated, 0), modified
        )
        negligible = converged & (tail < special.ndtr(-MOST_Z))
        bounded = converged & (value < goal[live]) & (2 * tail < _LARGEST_BOUND)
        found[live] = np.select(
            [reached, negligible, bounded], [np.minimum(2 * tail, 1), 0.0, 2 * tail], found[live]
        )
        # One that aims at the null itself is a correction or two from it, however small p is.
        if not (live := live[converged & ~reached & ~(negligible & in_stages)]).size:
            break
    return found


def _better_start(tethered: Tethered, guesses: Array) -> Array:
    """Far from the top, the quadratic's guess can be outside the support, or worse than none."""
    profiles = tethered.profiles
    guesses = profiles.region.take(profiles.problems).clip(guesses)
    better = tethered.expand(guesses).value > tethered.expand(profiles.tops).value
    return np.where(better[:, None], guesses, profiles.tops)


def _climb(tethered: Tethered, starts: Array) -> tuple[LocalModel, Mask]:
    profiles = tethered.profiles
    region = profiles.region.take(profiles.problems)
    top = maximise(tethered, starts, region, precision=_PRECISION, max_iterations=_MOST_STEPS)
    multipliers = (tethered.aim - profiles.outward(top.point).value) / tethered.slack**2
    return LocalModel.at(profiles, top.point, multipliers, order=2), top.converged


def _tail(fit: Fit, profiles: Profiles, local: LocalModel, extra: Array, modified: bool) -> Array:
    """Beyond r + `extra`: by r* where that is asked for and exists, as an interval's end is."""
    tail = tail_of_root(fit, local.root + extra, profiles.problems)
    if not modified:
        return tail
    root = modified_root(fit, profiles, local) + extra
    return np.where(np.isnan(root), tail, special.ndtr(-root))


def is_lost(linearised: Linearised, cases: Index, found: Array) -> Mask:
    """Newton's method was tried and failed, so a search would have to walk a dozen times."""
    return np.isnan(found) & linearised.has_error[cases] & (not has_corners(linearised.fit))
