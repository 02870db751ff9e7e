"""Estimates of any quantity at a maximum, with the interval that the request asks for."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.engines.quantity import Quantity
from estimand.core.inference.intervals.linearised import Linearised, at_limit
from estimand.core.inference.intervals.pivotal import exact_limits
from estimand.core.inference.intervals.profile import (
    FEW_COORDINATES,
    cut_on_root,
    extremes,
    is_quadratic,
    profile,
    region_corners,
)
from estimand.core.inference.maximum.bootstrap import percentile_ends
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask, blocks
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import EDGE
from estimand.core.results.point import IntervalMethod

METHODS: tuple[IntervalMethod, ...] = ("exact", "wald", "profile", "bootstrap", "laplace")
_EXACT, _WALD, _PROFILE, _BOOTSTRAP, _LAPLACE = range(len(METHODS))


@dataclass(frozen=True, slots=True)
class Estimates:
    """Arrays (problems, functions), in the quantities' own units."""

    value: Array
    std_error: Array
    low: Array
    high: Array
    method: Index
    """Places in `METHODS`."""


class _Intervals:
    """Ends for the cases of a `Linearised`, settled by one method after another."""

    def __init__(self, line: Linearised) -> None:
        self.ends = np.full((len(line.which), 2), np.nan)
        self.method = np.full(len(line.which), _WALD)
        self.open = line.fit.optimum.converged[line.problems] & ~np.isnan(line.centre)

    def pending(self, where: Mask | bool = True) -> Index:
        return np.flatnonzero(self.open & where)

    def settle(self, cases: Index, ends: Array, method: int) -> None:
        self.ends[cases], self.method[cases], self.open[cases] = ends, method, False


def estimate(fit: Fit, quantity: Quantity, with_intervals: bool = True) -> Estimates:
    line = Linearised.of(fit, quantity)
    found = _Intervals(line)
    if with_intervals:
        _find_intervals_past_pivots(line, found)
    value, low, high = (line.shaped(a).copy() for a in (line.centre, *found.ends.T))
    for link, places in quantity.by_link():
        if link is not IDENTITY:
            value[:, places] = link.to_value(value[:, places])
            ends = (np.clip(end[:, places], *link.bounds) for end in (low, high))
            low[:, places], high[:, places] = link.to_values(*ends)
    return Estimates(value, line.std_error(), low, high, found.method.reshape(value.shape))


def _choice(fit: Fit) -> str:
    return "wald" if fit.robust or fit.model.with_prior else fit.model.problem.interval_method


def _find_intervals_past_pivots(line: Linearised, found: _Intervals) -> None:
    """Where a denominator's own interval holds 0, a ratio's has no bound (Fieller, 1954).

    Likewise a square, a root or a logarithm reaches the end of its range.
    """
    fit, quantity = line.fit, line.quantity
    if not quantity.pivots or _choice(fit) == "wald":
        _find_intervals(line, found)
        return
    bounds, reached = quantity.links[0].bounds, np.zeros(found.ends.shape, dtype=bool)
    for pivot in quantity.pivots:
        part = estimate(fit, pivot.part)
        limits = np.hstack([limit.coordinates(fit.optimum.point) for limit in pivot.limits])
        reached |= (part.low <= 0) & (part.high >= 0) & (limits[:, :, None] == bounds).any(axis=1)
    reached &= found.open[:, None]
    found.settle(np.flatnonzero(reached.all(axis=1)), np.array(bounds), _PROFILE)
    _find_intervals(line, found)
    found.ends = np.where(reached, bounds, found.ends)


def _find_intervals(line: Linearised, found: _Intervals) -> None:
    fit, problem, choice = line.fit, line.fit.model.problem, _choice(line.fit)
    wald = _LAPLACE if fit.model.with_prior else _WALD
    z = float(special.ndtri((1 + problem.level) / 2))
    normal = np.array([z])

    if not (varies := line.involves.max(axis=1, initial=False)).all():
        cases = found.pending(~varies[line.which])
        found.settle(cases, line.centre[cases, None], _EXACT)
    if choice == "bootstrap" and (cases := found.pending(~fit.on_edge[line.problems])).size:
        values = line.quantity.coordinates(fit.refits)
        ends = percentile_ends(values, line.centre, problem.level)[cases]
        spread = ends[:, 0] < ends[:, 1]
        spread &= (np.abs(ends) < 0.8 * EDGE).all(axis=1) | ~fit.far_out(fit.refits).any()
        found.settle(cases[spread], ends[spread], _BOOTSTRAP)
    if choice != "profile" and (cases := found.pending(_is_least_squares(line))).size:
        t = normal if fit.dof is None else special.stdtrit(fit.dof, (1 + problem.level) / 2)
        found.settle(cases, line.wald(t)[cases], _WALD if choice == "wald" else _EXACT)
    # A quantity at an end of its own range, such as sf(x) past the support, is flat there too.
    flat = (np.isinf(line.centre) & ~fit.on_edge[line.problems]) | line.quantity.stepped
    flat |= line.stationary
    if choice == "wald":
        cases = found.pending(~line.irregular & ~flat)
        found.settle(cases, line.wald(normal)[cases], wald)
    # An infinite mode has no profile, but the likelihood's own interval still bounds it.
    allowed = fit.spiked[line.problems] if fit.model.with_prior else choice != "profile"
    if found.pending(allowed).size:
        _settle_exact(line, found, problem.level, allowed)
    if not found.open.any():
        return
    cut = cut_on_root(fit)
    if (cases := found.pending(flat)).size:
        ends = _range_on_rim(line, cases, cut)
        found.settle(cases, ends, wald if choice == "wald" else _PROFILE)
    cases = found.pending()
    if cases.size and choice in ("auto", "bootstrap"):
        quadratic = cases[is_quadratic(line, cases, z, cut)]
        if quadratic.size:
            found.settle(quadratic, line.wald(normal)[quadratic], _WALD)
            cases = found.pending()
    if cases.size:
        found.settle(cases, profile(line, cases, cut), _PROFILE)


def _is_least_squares(line: Linearised) -> Mask | bool:
    """Cases that are linear in the mean or the coefficients of a normal model."""
    fit = line.fit
    if not fit.model.is_least_squares or fit.model.with_prior or fit.robust:
        return False
    if line.quantity.function is not None:
        return False
    return True if fit.dof is None else ~line.involves[line.which, -1]


def _settle_exact(line: Linearised, found: _Intervals, level: float, allowed: Mask | bool) -> None:
    """A function of one parameter has the range that it takes over that parameter's interval."""
    fit, quantity = line.fit, line.quantity
    frame, parameters = fit.model.frame, fit.model.layout.parameters
    shares = np.linspace(0, 1, 2 if quantity.function is None else 65)
    counts = line.involves.sum(axis=1)
    for place, limits in exact_limits(fit, level).items():
        row = frame.basis[place]
        chosen = (counts == np.count_nonzero(row)) & line.involves[:, np.abs(row).argmax()]
        if np.count_nonzero(row) > 1:
            chosen &= (quantity.matrix == quantity.matrix[:, :, :1]).all(axis=(1, 2))
        # Weights that add up to too little leave no degrees of freedom.
        known = ~np.isnan(np.add(*limits))[line.problems]
        if not (cases := found.pending(chosen[line.which] & allowed & known)).size:
            continue
        link, problems = parameters[place].link, line.problems[cases]
        low, high = (link.to_coordinate(np.asarray(end))[problems] for end in limits)
        if link.range != IDENTITY.range and any(parameters[place].attains):
            low, high = np.maximum(low, -EDGE), np.minimum(high, EDGE)
        grid = np.outer(low, 1 - shares) + np.outer(high, shares)
        grid[:, 0], grid[:, -1] = low, high
        along = row / (row @ row)
        rest = fit.optimum.point[problems]
        rest = rest - np.outer(rest @ row, along)
        moves = np.where(along != 0, (grid - frame.shift[place])[:, :, None] * along, 0.0)
        points = (rest[:, None] + moves).reshape(-1, len(row))
        values = at_limit(fit, quantity, points, line.which[cases].repeat(len(shares)))
        found.settle(cases, extremes(np.c_[values.reshape(grid.shape), line.centre[cases]]), _EXACT)


def _range_on_rim(line: Linearised, cases: Index, cut: Array) -> Array:
    """The range of a function with no slope to follow, over the rim of the confidence region.

    The points are the profile ends of each coordinate, where there are few, and others spread over
    the ellipsoid of its inputs.
    """
    fit, quantity = line.fit, line.quantity
    (count, size), inputs = fit.optimum.point.shape, quantity.shift.shape[1]
    corners = fit.optimum.point[line.problems[cases], None]
    if size <= FEW_COORDINATES:
        corners = np.hstack([corners, region_corners(fit, line.problems[cases], cut)])
    fan = np.random.default_rng(0).standard_normal((0 if size == 1 else 48, inputs))
    ends = np.empty((len(cases), 2))
    for block in blocks(len(cases), 100 * size * inputs, 2**20):
        problems, which = line.problems[cases[block]], line.which[cases[block]]
        matrix = quantity.matrix[which]
        covariance = fit.optimum.covariance if count == 1 else fit.optimum.covariance[problems]
        spreads = line.spreads[cases[block]][:, :, None]
        gradients = fan @ (matrix / np.where(spreads > 0, spreads, np.inf))
        steps = gradients @ covariance
        steps = np.nan_to_num(steps / np.sqrt(np.vecdot(steps, gradients))[:, :, None])
        steps *= np.broadcast_to(cut, count)[problems, None, None]
        centre = fit.optimum.point[problems, None]
        points = np.concatenate([corners[block], centre - steps, centre + steps], axis=1)
        points = fit.region.take(problems).clip(points.swapaxes(0, 1)).swapaxes(0, 1)
        values = quantity.paired(points.reshape(-1, size), which.repeat(points.shape[1]))
        ends[block] = extremes(values.reshape(len(which), -1))
    return ends
