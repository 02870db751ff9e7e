"""Profiles of many coordinates at once, where a Hessian for each would cost too much."""

import numpy as np

from estimand.core.engines.optimise.profile import LocalModel, Profiles
from estimand.core.numerics.arrays import Array

# A step costs one gradient, so this many are still cheaper than a few Hessians of a wide model.
_MOST_STEPS = 40
# The deviance still to be won, as a share of 10 + the deviance. It is twice the error in log p.
_TOLERANCE = 1e-5
# The secant may lengthen or shorten a step by no more than this, since it can be near 0 or ∞.
_MOST_CHANGE = 5.0


def climb_slices(profiles: Profiles, starts: Array) -> Array:
    """ℓ̂ − ℓ at the maximum over the plane where a linear g is as at `starts`; NaN if not found.

    This is gradient ascent within the plane, preconditioned by the covariance at the top, with
    Barzilai and Borwein's step lengths.
    """
    found, live = np.full(len(starts), np.nan), np.arange(len(starts))
    points, length = starts, np.ones(len(starts))
    deviance, gradient, direction = _ascent(profiles, points)
    for _ in range(_MOST_STEPS):
        gain = np.vecdot(gradient, direction)
        done = gain < _TOLERANCE * (10 + deviance)
        found[live[done]] = np.maximum(deviance - gain, 0)[done] / 2
        if not (kept := np.flatnonzero(~done & np.isfinite(deviance))).size:
            break
        profiles, live, length, gain = profiles.take(kept), live[kept], length[kept], gain[kept]
        points, deviance = points[kept], deviance[kept]
        gradient, direction = gradient[kept], direction[kept]

        trial = points + length[:, None] * direction
        new_deviance, new_gradient, new_direction = _ascent(profiles, trial)
        secant = gain / (gain - np.vecdot(new_gradient, direction))
        rose = new_deviance < deviance
        change = np.clip(np.where(secant > 0, secant, np.inf), 1 / _MOST_CHANGE, _MOST_CHANGE)
        length = length * np.where(rose, change, 1 / _MOST_CHANGE)
        points[rose], deviance[rose] = trial[rose], new_deviance[rose]
        gradient[rose], direction[rose] = new_gradient[rose], new_direction[rose]
    return found


def _ascent(profiles: Profiles, points: Array) -> tuple[Array, Array, Array]:
    """The deviance (infinite outside the region), ∇ℓ, and Newton's direction within the plane."""
    local = LocalModel.at(profiles, points, np.zeros(len(points)), order=1)
    inside = (points == profiles.region.clip(points)).all(axis=1)
    direction = local.uphill + local.multiplier[:, None] * local.outward
    return np.where(inside, local.deviance, np.inf), local.gradient, direction
