"""A likelihood or posterior, maximised over all parameters but one."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import special

from estimand.core.engines.optimise.newton import FIRST_RADIUS
from estimand.core.engines.optimise.ridge import Ascents
from estimand.core.engines.optimise.tether import Tethered
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Region, Target
from estimand.core.inference.intervals.end_points import coordinate_ends
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.maximum.corners import corner_coordinates
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, extremes
from estimand.core.numerics.quantiles import beta_quantile
from estimand.core.parameters.layout import EDGE, Name

# A span ends where the density has fallen to exp(−3.4² / 2), or 0.3% of its peak.
_CUT = np.array([3.4])
# A regression's span comes from standard errors, and a profile may be skewed.
_MARGIN = 1.15
# Each restart reaches one more run of values that began outside the support.
_RESTARTS = 4
# Rounds of each climb. Three or four are usual.
_MOST_ROUNDS = 30
# The decrement that a climb may leave: at the peak, and where a curve is too low to see.
_AT_PEAK, _OUT_OF_SIGHT = 2e-3, 0.3
# A tether that gives by this share of the span moves the curve by far less than a pixel.
_SLACK = 1e-4


def spans(fit: Fit, places: list[int]) -> Array:
    """For each parameter, the two values between which its profile is visible."""
    model, layout = fit.model, fit.model.layout
    if model.family.multinomial:
        own, others, room = _split_of_shares(model, places)
        tails = special.ndtr(_CUT * [-1, 1])
        return room * beta_quantile(own[:, None] + 1, others[:, None] + 1, tails)
    quantity = model.frame.quantity(layout, {str(place): Name(place) for place in places})
    if model.encoding is None:
        points = coordinate_ends(fit, np.zeros(1, dtype=np.intp), _CUT)[0]
        ends = extremes(quantity.coordinates(points).T)
    else:
        linearised, rows = Linearised.of(fit, quantity), np.abs(quantity.matrix[:, 0])
        # A coordinate that is held, as a lasso's zero is, has no error to go by.
        rough = rows @ fit.region.unit[0] / np.sqrt(max(model.rows.n[0], 1))
        reach = _MARGIN * _CUT * np.where(linearised.error > 0, linearised.error, rough)
        ends = linearised.centre[:, None] + np.outer(reach, [-1, 1])
    bounds = np.array([link.bounds for link in quantity.links])
    values = np.sort(quantity.to_values(np.clip(ends.T, *bounds.T)).T)
    return np.where(values > np.exp(0.8 * EDGE), np.inf, values)


def log_profiles(fit: Fit, grids: Mapping[int, Array]) -> list[Array]:
    """Up to a constant, at the values that `grids` has for each parameter's place. One batch."""
    model, region = fit.model, fit.region
    if model.family.multinomial:
        return [_log_profile_of_share(model, place, values) for place, values in grids.items()]
    sizes = [len(values) for values in grids.values()]
    which, basis = np.arange(len(grids)).repeat(sizes), model.frame.basis[list(grids)]
    each = [_aims(model, place, values) for place, values in grids.items()]
    aims, rows, centre = np.concatenate(each), basis[which], fit.optimum.point[0]
    directions = rows @ fit.optimum.covariance[0]
    directions = np.where(np.vecdot(directions, rows)[:, None] > 0, directions, rows)
    starts = centre + ((aims - rows @ centre) / np.vecdot(directions, rows))[:, None] * directions
    # A parameter that is one coordinate is pinned there, and any other is tethered.
    is_axis = np.count_nonzero(rows, axis=1) == 1
    own, corners = (rows != 0) & is_axis[:, None], corner_coordinates(model)
    wanted = aims[:, None] / rows
    starts = np.where(own, region.clip(wanted), np.where(corners, centre, starts))
    possible = (np.isclose(starts, wanted, rtol=1e-14, atol=0) | ~own).all(axis=1)
    lower, upper = (np.where(own | corners, starts, end) for end in (region.lower, region.upper))
    target = fit.target
    if not is_axis.all():
        slack = np.where(is_axis, np.inf, _SLACK * np.array(list(map(np.ptp, each)))[which])
        profiles = Linearised.of(fit, Quantity.linear(basis)).profiles(which, np.ones(len(which)))
        target = Tethered(profiles, aims, slack)
    peak = fit.optimum.value[0]
    found = _climb(target, starts, replace(region, lower=lower, upper=upper), which, peak)
    return np.split(np.where(possible, np.minimum(found, peak), -np.inf), np.cumsum(sizes)[:-1])


def _aims(model: Model, place: int, values: Array) -> Array:
    aims = model.layout.parameters[place].link.to_coordinate(values)
    return np.where(np.isinf(aims), np.sign(aims) * EDGE, aims)


def _climb(target: Target, starts: Array, region: Region, curves: Index, peak: float) -> Array:
    """A start outside a support that moves tries again from its curve's nearest solved point."""
    live = every = np.arange(len(starts))
    if (region.lower == region.upper).all():
        return target.expand(starts, 0, 0 * every).value
    ascents, positions = Ascents(target, starts, region), every + curves * len(starts)
    for _ in range(1 + _RESTARTS):
        for _ in range(_MOST_ROUNDS):
            ascents.advance(live)
            if not (live := live[~ascents.is_done(live, _tolerance(ascents, peak)[live])]).size:
                break
        live, solved = every[ascents.value == -np.inf], every[ascents.value > -np.inf]
        if not (live.size and solved.size):
            break
        nearest = solved[np.abs(positions[live, None] - positions[solved]).argmin(axis=1)]
        ascents.restart(live, ascents.points[nearest], FIRST_RADIUS)
    is_near = ascents.decrement <= _tolerance(ascents, peak)
    return ascents.value + np.where(is_near, ascents.decrement / 2, 0)


def _tolerance(ascents: Ascents, peak: float) -> Array:
    """Where a climb is not concave, its decrement says little of what is left."""
    visible = np.minimum(_AT_PEAK * np.exp(peak - ascents.value), _OUT_OF_SIGHT)
    return np.where(ascents.concave, visible, _AT_PEAK**2)


def _log_profile_of_share(model: Model, place: int, values: Array) -> Array:
    """The other labels divide what this one leaves in the same proportions, whatever that is."""
    own, others, room = _split_of_shares(model, [place])
    return special.xlogy(own, values) + special.xlogy(others, room - values)


def _split_of_shares(model: Model, places: list[int]) -> tuple[Array, Array, float]:
    """The count of each of these labels, that of the other free ones, and the share they divide."""
    free, dirichlet = list(model.layout.free), model.prior.dirichlet
    counts = model.counts[0, free] + (0.0 if dirichlet is None else dirichlet.alpha - 1)
    own = counts[np.searchsorted(free, places)]
    return own, counts.sum() - own, model.layout.room
