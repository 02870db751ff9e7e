"""Where to start on a profile whose top is at an edge, and so has no standard error to go by."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.profile import Profiles
from estimand.core.inference.maximum.few_rows import from_few_rows
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.parameters.layout import EDGE

# Distances in from a bound, and from a log or logit that stands for an edge, in the region's units.
_SCAN = np.geomspace(1e-9, 1e3, 41)
_SCAN_FROM_FAR = EDGE + np.arange(-40.0, 41.0)
# A step in from a bound whose square is still well above rounding.
_NUDGE = 1e-3


def leave_edges(
    fit: Fit, profiles: Profiles, cuts: Array, gradient: Array
) -> tuple[Array, Array, Mask]:
    """Starts and multipliers (NaN where there are none), and which ends are the edge itself."""
    starts, region = profiles.tops, fit.region.take(profiles.problems)
    inward = np.where(starts - region.lower < region.upper - starts, 1.0, -1.0) * region.unit
    inward *= fit.on_bound[profiles.problems]
    if profiles.quantity.function is None:
        # Another parameter that left its own edge would spend the whole cut at the first step.
        inward *= gradient != 0
    multipliers = np.full(len(starts), np.nan)
    rises = np.vecdot(inward, gradient) > 0
    if (far := fit.far_out(starts)).any():
        # At the stand-in for an edge, rounding leaves no gradient to a function like rate − 1.
        nearer = profiles.outward(starts + EDGE * inward * far).value
        rises_from_far = nearer > profiles.outward(starts).value
        # Newton's method can free a coordinate from a bound later, but not from that stand-in.
        inward[rises_from_far] *= far[rises_from_far]
        rises |= rises_from_far
    elif profiles.quantity.function is not None:
        # A function of a variance is level in its sd at 0.
        rises |= profiles.outward(starts + _NUDGE * inward).value > profiles.outward(starts).value
    if (rising := np.flatnonzero(rises)).size:
        found = _scan(fit, profiles.take(rising), cuts[rising], inward[rising])
        starts[rising], multipliers[rising] = found
    pressed = ((gradient == 0) | (gradient * inward < 0)).all(axis=1)
    return starts, multipliers, pressed & (profiles.quantity.function is None)


def _scan(fit: Fit, profiles: Profiles, cuts: Array, inward: Array) -> tuple[Array, Array]:
    """The last point within the cut along `inward`, and the rate −dℓ/dg there."""
    tops, each = profiles.tops, np.arange(len(profiles))
    radii = _SCAN_FROM_FAR if (fit.far_out(tops) & (inward != 0)).any() else _SCAN
    trials = tops[:, None] + radii[:, None] * inward[:, None]
    fan = on_few_rows(fit, profiles).take(each.repeat(len(radii)))
    drops = fan.drop(trials.reshape(-1, tops.shape[1]))
    outside = ~(drops.reshape(-1, len(radii)) < cuts[:, None] ** 2 / 2)
    starts = trials[each, np.maximum(outside.argmax(axis=1) - 1, 0)]
    fall = -np.vecdot(profiles.target.expand(starts, 1, profiles.problems).gradient, inward)
    return starts, fall / np.vecdot(profiles.outward(starts, 1).gradient, inward)


def on_few_rows(fit: Fit, profiles: Profiles) -> Profiles:
    return replace(profiles, target=from_few_rows(fit.model, fit.target, fit.optimum.point))
