"""Estimates of any quantity at a maximum, with the interval that the request asks for."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from estimand.core.engines.quantity import Quantity
from estimand.core.inference.intervals.likelihood_ratio import profile_p_values
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.p_values import null_coordinates, p_values
from estimand.core.inference.intervals.rules import choice_of, rules_for
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.numerics.links import IDENTITY


@dataclass(frozen=True, slots=True)
class IntervalEstimates:
    """Arrays (problems, functions), in the quantities' own units."""

    value: Array
    std_error: Array
    low: Array
    high: Array
    method: NDArray[np.object_]
    """Each an `IntervalMethod`."""
    p_value: Array


class _Intervals:
    """What is known so far of each case of a `Linearised`, in the quantity's coordinates."""

    def __init__(self, linearised: Linearised) -> None:
        self.ends = np.full((len(linearised.which), 2), np.nan)
        self.method = np.full(len(linearised.which), "wald", dtype=object)
        self.p_value = np.full(len(linearised.which), np.nan)
        has_top = linearised.fit.optimum.converged[linearised.problems]
        self.pending = has_top & ~np.isnan(linearised.centre)

    def stretch_to(self, centre: Array) -> None:
        low, high = self.ends.T
        self.ends = np.column_stack([np.minimum(low, centre), np.maximum(high, centre)])


def estimate(
    fit: Fit, quantity: Quantity, with_intervals: bool = True, tested: Mask | bool = False
) -> IntervalEstimates:
    """The `tested` functions also get a p-value against 0."""
    if with_intervals and fit.rounded is not None:
        own, smooth = estimate(fit, quantity, False), estimate(fit.rounded, quantity, True, tested)
        low, high = np.minimum(smooth.low, own.value), np.maximum(smooth.high, own.value)
        return replace(smooth, value=own.value, std_error=own.std_error, low=low, high=high)
    linearised = Linearised.of(fit, quantity)
    found = _Intervals(linearised)
    if with_intervals and fit.over_points is not None:
        _find_posterior_intervals(linearised, Linearised.of(fit.over_points, quantity), found)
    elif with_intervals:
        find = _find_intervals if fit.restricted is None else _find_restricted_intervals
        find(linearised, found, (np.zeros(len(quantity), bool) | tested)[linearised.which])
    value, low, high = (linearised.shaped(a).copy() for a in (linearised.centre, *found.ends.T))
    for link, places in quantity.by_link():
        if link is not IDENTITY:
            value[:, places] = link.to_value(value[:, places])
            ends = (end[:, places].clip(*link.bounds) for end in (low, high))
            low[:, places], high[:, places] = link.to_values(*ends)
    value[linearised.shaped(linearised.undetermined)] = np.nan
    method, p_value = found.method.reshape(value.shape), linearised.shaped(found.p_value)
    return IntervalEstimates(value, linearised.std_error(), low, high, method, p_value)


def _find_posterior_intervals(
    linearised: Linearised, centred: Linearised, found: _Intervals
) -> None:
    """From the density over points where that has a top, and stretched to hold MAP's own mode."""
    untested = np.zeros(len(linearised.which), dtype=bool)
    has_top = centred.fit.optimum.converged[linearised.problems]
    without_top, found.pending = found.pending & ~has_top, found.pending & has_top
    _find_intervals(centred, found, untested)
    if without_top.any():
        found.pending = without_top
        _find_intervals(linearised, found, untested)
    found.stretch_to(linearised.centre)


def _find_restricted_intervals(linearised: Linearised, found: _Intervals, tested: Mask) -> None:
    """Student's t for what is linear in the coefficients; the restricted profile for the rest."""
    assert linearised.fit.restricted is not None
    is_linear = ~(linearised.involves_shape[linearised.which] | linearised.irregular)
    is_linear &= linearised.quantity.function is None
    others, found.pending = found.pending & ~is_linear, found.pending & is_linear
    _find_intervals(linearised, found, tested)
    if others.any():
        found.pending = others
        restricted = Linearised.of(linearised.fit.restricted, linearised.quantity)
        _find_intervals(restricted, found, tested)
        found.stretch_to(linearised.centre)
        found.p_value[tested & (linearised.centre == null_coordinates(linearised))] = 1.0


def _find_intervals(linearised: Linearised, found: _Intervals, tested: Mask) -> None:
    """Where a denominator's own interval holds 0, a ratio's has no bound (Fieller, 1954).

    Likewise a square, a root or a logarithm reaches the end of its range.
    """
    if not linearised.quantity.pivots or choice_of(linearised.fit) == "wald":
        _apply_rules(linearised, found, tested)
        return
    reached, p_of_pivots = _bounds_reached(linearised, bool(tested.any()))
    reached &= found.pending[:, None]
    whole_range = reached.all(axis=1)
    found.method[whole_range], found.pending[whole_range] = "profile", False
    if (cases := np.flatnonzero(whole_range & tested)).size:
        nulls = null_coordinates(linearised)[cases]
        found.p_value[cases] = profile_p_values(linearised, cases, nulls)
    _apply_rules(linearised, found, tested)
    found.ends = np.where(reached, linearised.quantity.links[0].bounds, found.ends)
    found.p_value = np.fmax(found.p_value, p_of_pivots)


def _apply_rules(linearised: Linearised, found: _Intervals, tested: Mask) -> None:
    tail = np.array([(1 - linearised.fit.model.problem.level) / 2])
    for rule, applies in rules_for(linearised):
        if not (cases := (found.pending & applies).nonzero()[0]).size:
            continue
        ends = rule.ends(linearised, cases, tail)
        if rule.may_decline:
            taken = ~np.isnan(ends).any(axis=1)
            if not (cases := cases[taken]).size:
                continue
            ends = ends[taken]
        found.ends[cases], found.method[cases], found.pending[cases] = ends, rule.name, False
        if (chosen := tested[cases]).any():
            found.p_value[cases[chosen]] = p_values(rule, linearised, cases[chosen], ends[chosen])
        if not found.pending.any():
            return


def _bounds_reached(linearised: Linearised, tested: bool) -> tuple[Mask, Array]:
    """The ends (cases, 2) that a pivot opens, and the largest α at which one opens towards 0."""
    fit, bounds = linearised.fit, linearised.quantity.links[0].bounds
    reached = np.zeros((len(linearised.which), 2), dtype=bool)
    p_value = np.full(len(linearised.which), np.nan)
    zero_is_above = null_coordinates(linearised) > linearised.centre
    for pivot in linearised.quantity.pivots:
        part = estimate(fit, pivot.part, tested=tested)
        limits = np.hstack([limit.coordinates(fit.optimum.point) for limit in pivot.limits])
        opens = (limits[:, :, None] == bounds).any(axis=1)
        reached |= (part.low <= 0) & (part.high >= 0) & opens
        towards_zero = np.where(zero_is_above, opens[:, 1], opens[:, 0])
        p_value = np.fmax(p_value, np.where(towards_zero, part.p_value[:, 0], np.nan))
    return reached, p_value
