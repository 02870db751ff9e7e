"""Estimates of any quantity at a maximum, with the interval that the request asks for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from estimand.core.engines.quantity import Quantity
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.rules import choice_of, rules_for
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.numerics.links import IDENTITY


@dataclass(frozen=True, slots=True)
class Estimates:
    """Arrays (problems, functions), in the quantities' own units."""

    value: Array
    std_error: Array
    low: Array
    high: Array
    method: NDArray[np.object_]
    """Each an `IntervalMethod`."""


class _Intervals:
    """What is known so far of each case of a `Linearised`, in the quantity's coordinates."""

    def __init__(self, line: Linearised) -> None:
        self.ends = np.full((len(line.which), 2), np.nan)
        self.method = np.full(len(line.which), "wald", dtype=object)
        self.pending = line.fit.optimum.converged[line.problems] & ~np.isnan(line.centre)


def estimate(fit: Fit, quantity: Quantity, with_intervals: bool = True) -> Estimates:
    line = Linearised.of(fit, quantity)
    found = _intervals(line) if with_intervals else _Intervals(line)
    value, low, high = (line.shaped(a).copy() for a in (line.centre, *found.ends.T))
    for link, places in quantity.by_link():
        if link is not IDENTITY:
            value[:, places] = link.to_value(value[:, places])
            ends = (np.clip(end[:, places], *link.bounds) for end in (low, high))
            low[:, places], high[:, places] = link.to_values(*ends)
    return Estimates(value, line.std_error(), low, high, found.method.reshape(value.shape))


def _intervals(line: Linearised) -> _Intervals:
    found = _Intervals(line)
    if not line.quantity.pivots or choice_of(line.fit) == "wald":
        _apply_rules(line, found)
        return found
    reached = _bounds_reached(line) & found.pending[:, None]
    whole_range = reached.all(axis=1)
    found.method[whole_range], found.pending[whole_range] = "profile", False
    _apply_rules(line, found)
    found.ends = np.where(reached, line.quantity.links[0].bounds, found.ends)
    return found


def _apply_rules(line: Linearised, found: _Intervals) -> None:
    tail = np.array([(1 - line.fit.model.problem.level) / 2])
    for rule, applies in rules_for(line):
        if not (cases := np.flatnonzero(found.pending & applies)).size:
            continue
        ends = rule.ends(line, cases, tail)
        if rule.may_decline:
            taken = ~np.isnan(ends).any(axis=1)
            cases, ends = cases[taken], ends[taken]
        found.ends[cases], found.method[cases], found.pending[cases] = ends, rule.name, False
        if not found.pending.any():
            return


def _bounds_reached(line: Linearised) -> Mask:
    """Where a denominator's own interval holds 0, a ratio's has no bound (Fieller, 1954).

    Likewise a square, a root or a logarithm reaches the end of its range. Returns (cases, 2).
    """
    fit, bounds = line.fit, line.quantity.links[0].bounds
    reached = np.zeros((len(line.which), 2), dtype=bool)
    for pivot in line.quantity.pivots:
        part = estimate(fit, pivot.part)
        limits = np.hstack([limit.coordinates(fit.optimum.point) for limit in pivot.limits])
        reached |= (part.low <= 0) & (part.high >= 0) & (limits[:, :, None] == bounds).any(axis=1)
    return reached
