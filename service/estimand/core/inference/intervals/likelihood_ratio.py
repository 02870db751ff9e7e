"""The p-value that goes with a profile interval: its r, or r*, at the null value."""

import numpy as np
from scipy import special

from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.optimise.profile import LocalModel, Profiles
from estimand.core.engines.optimise.slices import climb_slices
from estimand.core.engines.optimise.tether import Tethered
from estimand.core.inference.intervals.calibration import tail_of_root
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.modified_root import modified_root, uses_modified_root
from estimand.core.inference.intervals.profile import affords_hessians, has_corners
from estimand.core.numerics.arrays import Array, Index, blocks

# In standard errors. This tether stops 1e-4 r short of the null, and r is extrapolated from there.
_SLACK = 0.01
# One that stops short by more than this share of r has met a bound or a turning point of g.
_MOST_EXTRAPOLATED = 0.01
# The last step, in the region's units. The local model then gives r to about its square.
_PRECISION = 1e-2
# A null hundreds of errors away takes about one step for each unit that a log scale must grow.
_MOST_STEPS = 60
# The Hessians of one run of cases hold this many values (32 MB).
_HELD_VALUES = 2**22


def profile_p_values(line: Linearised, cases: Index, nulls: Array) -> Array:
    """NaN where Newton's method does not reach the null."""
    fit, found = line.fit, np.full(len(cases), np.nan)
    if has_corners(fit):
        return found
    left, size = np.flatnonzero(line.has_error[cases]), fit.optimum.point.shape[1]
    in_full = affords_hessians(2 * len(cases), size)
    if not in_full and line.quantity.function is None:
        profiles, starts = _towards(line, cases[left], nulls[left])
        root = np.sqrt(2 * climb_slices(profiles, starts))
        found[left] = 2 * tail_of_root(fit, root, profiles.problems)
        left = left[np.isnan(root)]
    for run in blocks(len(left), size**2, _HELD_VALUES):
        own = left[run]
        found[own] = _by_newton(line, cases[own], nulls[own], in_full and uses_modified_root(fit))
    return found


def _towards(line: Linearised, cases: Index, nulls: Array) -> tuple[Profiles, Array]:
    """The halves of the profiles that hold the nulls, and where a quadratic would meet those."""
    errors = (nulls - line.centre[cases]) / line.error[cases]
    return line.profiles(cases, np.sign(errors)), line.straight_points(cases, errors)


def _by_newton(line: Linearised, cases: Index, nulls: Array, modified: bool) -> Array:
    profiles, starts = _towards(line, cases, nulls)
    region = profiles.region.take(profiles.problems)
    tethered = Tethered(profiles, profiles.side * nulls, _SLACK * line.error[cases])
    # Far from the top, the quadratic's guess can be outside the support, or worse than none.
    better = tethered.expand(region.clip(starts)).value > tethered.expand(profiles.tops).value
    starts = np.where(better[:, None], starts, profiles.tops)
    top = maximise(tethered, starts, region, precision=_PRECISION, max_iterations=_MOST_STEPS)

    gap = tethered.aim - profiles.outward(top.point).value
    local = LocalModel.at(profiles, top.point, gap / tethered.slack**2, order=2)
    extrapolated = local.multiplier * gap / local.root
    tail = tail_of_root(line.fit, local.root + extrapolated, profiles.problems)
    if modified:
        root = modified_root(line.fit, profiles, local) + extrapolated
        tail = np.where(np.isnan(root), tail, special.ndtr(-root))
    reached = top.converged & (np.abs(extrapolated) <= _MOST_EXTRAPOLATED * local.root)
    return np.where(reached, np.minimum(2 * tail, 1), np.nan)
