"""Profile intervals, and the check that says when Wald's are as good."""

import numpy as np
from scipy import special

from estimand.core.engines.optimise.contour import trace_ends
from estimand.core.engines.optimise.profile import Ends, bracket_ends, solve_ends
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import of
from estimand.core.inference.intervals.linearised import Linearised, at_limit
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.maximum.search import corner_coordinates
from estimand.core.model.likelihood import Likelihood
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import EDGE

QUADRATIC_ENOUGH = 0.03
"""How far a Wald end may be from the profile's, as a share of the half width."""

FEW_COORDINATES = 3

_SIDES = np.array([-1.0, 1.0])
_SCAN = np.geomspace(1e-9, 1e3, 41)
_SCAN_FROM_FAR = EDGE + np.arange(-40.0, 41.0)


def _is_plain(fit: Fit) -> bool:
    """The request names the profile, and so gets the textbook one."""
    return fit.model.problem.interval_method == "profile" and not fit.model.with_prior


def _has_nuisance_shape(fit: Fit) -> bool:
    """A spread or a shape is estimated beside other parameters, and small samples bias it."""
    layout = fit.model.layout
    return layout.size > 1 and not layout.is_simplex and layout.free[-1] >= layout.n_coefficients


def cut_on_root(fit: Fit) -> Array:
    """The cut on r = √(2(ℓ̂ − ℓ)), for each problem.

    With a nuisance shape `auto` uses √(n log(1 + t² / (n − k))), which is exact for least squares
    and tends to the normal quantile. At an edge of the support ℓ̂ − ℓ is exponential, not half a
    chi-squared.
    """
    layout, tail = fit.model.layout, (1 - fit.model.problem.level) / 2
    if any(layout.parameters[place].edge_of_support for place in layout.free):
        return np.array([np.sqrt(-2 * np.log(2 * tail if _is_plain(fit) else tail))])
    if _is_plain(fit) or not _has_nuisance_shape(fit):
        return np.array([-special.ndtri(tail)])
    dof = np.maximum(fit.model.rows.n - layout.size, 1)
    return np.sqrt((dof + layout.size) * np.log1p(special.stdtrit(dof, tail) ** 2 / dof))


def _accuracy(fit: Fit) -> tuple[float, float | None]:
    """The solver's tolerance, and the cut on r* where `auto` uses that in place of r.

    Its expansion fails near an edge that the family attains, and at a bound.
    """
    if _is_plain(fit):
        return 1e-9, None
    layout = fit.model.layout
    attains = any(any(layout.parameters[place].attains) for place in layout.free)
    if attains or fit.model.with_prior or not _has_nuisance_shape(fit):
        return 1e-3, None
    return 1e-3, float(special.ndtri((1 + fit.model.problem.level) / 2))


def _ends(line: Linearised, cases: Index, cut: Array) -> Ends:
    fit, twice = line.fit, cases.repeat(2)
    problems, side = line.problems[twice], np.resize(_SIDES, len(twice))
    drop = np.broadcast_to(of(cut, problems) ** 2 / 2, len(twice))
    which, spreads = line.which[twice], line.spreads[twice]
    return Ends(
        fit.target, fit.region, fit.optimum, line.quantity, problems, which, side, drop, spreads
    )


def _straight(line: Linearised, cases: Index, ends: Ends, reach: Array | float) -> Array:
    """Points `reach` standard errors along the profile of a quadratic likelihood."""
    steps = (line.direction[cases] / line.error[cases, None]).repeat(2, axis=0)
    return line.fit.optimum.point[ends.problems] + (ends.side * reach)[:, None] * steps


def is_quadratic(line: Linearised, cases: Index, z: float, cut: Array) -> Mask:
    """At both Wald ends, the likelihood has dropped as it should and the quantity is linear."""
    ends = _ends(line, cases, cut)
    points = _straight(line, cases, ends, z)
    drop = _drop_at(line.fit, points, ends.problems, z)
    close = np.abs(np.sqrt(drop / ends.drop) - 1) <= QUADRATIC_ENOUGH
    close &= (points == ends.region.take(ends.problems).clip(points)).all(axis=1)
    if line.quantity.function is not None:
        close &= _is_linear(line, cases, ends, points, z)
    passed = close.reshape(-1, 2).all(axis=1) & ~line.irregular[cases]
    if _has_nuisance_shape(line.fit) and (width := line.fit.model.arguments.width):
        # Fitting c coefficients shrinks a spread by about c / √(2n) standard errors.
        biased = width / np.sqrt(2 * line.fit.model.rows.n[0]) > 2 * QUADRATIC_ENOUGH * z
        passed &= ~(biased & line.involves[line.which[cases], width:].any(axis=1))
    return passed


def _is_linear(line: Linearised, cases: Index, ends: Ends, points: Array, z: float) -> Mask:
    """g has moved by z errors at `points`, and turning to follow its gradient would add little.

    A ratio can be linear along that one path, and yet reach much further beside it.
    """
    optimum, goal = line.fit.optimum, ends.outward(points, 1)
    moved = goal.value - ends.side * line.centre[cases].repeat(2)
    direction = np.matvec(of(optimum.covariance, ends.problems), goal.gradient)
    along = np.vecdot(goal.gradient, points - optimum.point[ends.problems])
    beside = z * np.sqrt(np.vecdot(direction, goal.gradient)) - along
    reach = z * line.error[cases].repeat(2)
    return np.maximum(np.abs(moved - reach), moved + beside - reach) <= QUADRATIC_ENOUGH * reach


def _drop_at(fit: Fit, points: Array, problems: Index, z: float) -> Array:
    """ℓ̂ − ℓ at Wald ends. With very many rows, its departure from z²/2 comes from a few of them."""
    target, top = fit.target, fit.optimum
    shared = len(top.value) == 1 and fit.model.family.smooth
    if not (shared and isinstance(target, Likelihood) and target.thinned):
        return top.value[problems] - target.expand(points, 0, problems).value
    thinned, steps = target.thinned, points - top.point
    here = thinned.expand(top.point, 2)
    bend = np.vecdot(steps @ here.hessian[0], steps) / 2
    rest = thinned.expand(points).value - here.value - steps @ here.gradient[0] - bend
    drop = z**2 / 2 - rest
    # Rows that lack a direction's information cannot speak for it.
    if (doubtful := np.flatnonzero(~(np.abs(bend / (z**2 / 2) + 1) < 0.3))).size:
        drop[doubtful] = top.value - target.expand(points[doubtful]).value
    return drop


def profile(line: Linearised, cases: Index, cut: Array) -> Array:
    """Ends (cases, 2), in the quantity's coordinates."""
    fit, quantity, which = line.fit, line.quantity, line.which[cases]
    points, solved, unbounded = _profile_points(line, cases, cut)
    found = at_limit(fit, quantity, points, which.repeat(2)).reshape(-1, 2)
    found = np.where(unbounded.reshape(-1, 2), _SIDES * np.inf, found)
    hard = np.flatnonzero(~solved.reshape(-1, 2).all(axis=1))
    if hard.size and quantity.function is not None and 1 < points.shape[1] <= FEW_COORDINATES:
        # A walk can miss a part of the region where the quantity is infinite, as a mean may be.
        corners = region_corners(fit, line.problems[cases[hard]], cut)
        flat = corners.reshape(-1, points.shape[1])
        values = at_limit(fit, quantity, flat, which[hard].repeat(corners.shape[1]))
        found[hard] = extremes(np.hstack([found[hard], values.reshape(len(hard), -1)]))
    return found


def extremes(values: Array) -> Array:
    """The least and greatest of each row, passing over NaN."""
    return np.stack([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)], axis=1)


def region_corners(fit: Fit, problems: Index, cut: Array) -> Array:
    """Where each coordinate is least and greatest in the confidence region: (problems, 2k, k)."""
    size = fit.optimum.point.shape[1]
    axes = Quantity([""] * size, [IDENTITY] * size, np.eye(size)[:, None], np.zeros((size, 1)))
    distinct, places = np.unique(problems, return_inverse=True)
    cases = (distinct[:, None] * size + np.arange(size)).ravel()
    points = _profile_points(Linearised.of(fit, axes), cases, cut)[0]
    return points.reshape(len(distinct), 2 * size, size)[places]


def _profile_points(line: Linearised, cases: Index, cut: Array) -> tuple[Array, Mask, Mask]:
    """Where each case's low and high end is; which needed no walk; and which are unbounded."""
    fit, ends = line.fit, _ends(line, cases, cut)
    error, reach = line.error[cases].repeat(2), np.sqrt(2 * ends.drop)
    points, solved = fit.optimum.point[ends.problems], np.zeros(len(error), dtype=bool)
    unit, n = of(fit.region.unit, ends.problems), np.maximum(fit.model.rows.n[ends.problems], 1)
    if points.shape[1] <= 2 and corner_coordinates(fit.model).any():
        variance = fit.optimum.covariance.diagonal(axis1=1, axis2=2)[ends.problems]
        scale = np.where(variance > 0, np.sqrt(variance), unit / n[:, None])
        points, unbounded = trace_ends(ends, scale * reach[:, None])
        return points, ~solved, unbounded

    starts, pulls, regular = _straight(line, cases, ends, reach), reach / error, error > 0
    if fit.on_edge.any():
        gradient = line.gradient[cases].repeat(2, axis=0) * ends.side[:, None]
        regular &= ~(fit.far_out(points) & line.involves[ends.which]).any(axis=1)
        solved = _leave_edges(fit, ends, gradient, ~regular, starts, pulls)
    if (tried := np.flatnonzero(np.isfinite(pulls) & ~solved)).size:
        some = ends if len(tried) == len(error) else ends.take(tried)
        points[tried], solved[tried] = solve_ends(
            some, starts[tried], pulls[tried], *_accuracy(fit)
        )
        if line.quantity.pivots:
            # A step across a pole comes to rest on the wrong side of the estimate.
            solved &= ~(ends.outward(points, 1).value < ends.side * line.centre[cases].repeat(2))
    unbounded = np.zeros(len(error), dtype=bool)
    if (left := np.flatnonzero(~solved)).size:
        guess = np.abs(line.gradient[cases].repeat(2, axis=0) * unit).sum(axis=1) / np.sqrt(n)
        guess = np.where(regular, error * reach, np.where(guess > 1e-30, guess, 1.0))
        points[left], unbounded[left] = bracket_ends(ends.take(left), guess[left])
    return points, solved, unbounded


def _leave_edges(
    fit: Fit, ends: Ends, gradient: Array, chosen: Mask, starts: Array, pulls: Array
) -> Mask:
    """Set the `chosen` starts and pulls from a scan inwards, for want of a standard error.

    Returns those ends that are the edge itself.
    """
    points, region = fit.optimum.point[ends.problems], fit.region.take(ends.problems)
    inward = np.where(points - region.lower < region.upper - points, 1.0, -1.0) * region.unit
    inward *= fit.on_bound[ends.problems]
    rises = np.vecdot(inward, gradient)
    pulls[chosen] = np.nan
    if (scanned := np.flatnonzero(chosen & (rises > 0))).size:
        radii = _SCAN_FROM_FAR if fit.far_out(points[scanned]).any() else _SCAN
        some = ends.take(scanned.repeat(len(radii)))
        trials = points[scanned, None] + radii[:, None] * inward[scanned, None]
        trials = trials.reshape(-1, points.shape[1])
        outside = ~(some.target.expand(trials, 0, some.problems).value > some.level)
        last = np.maximum(outside.reshape(-1, len(radii)).argmax(axis=1) - 1, 0)
        starts[scanned] = trials[np.arange(len(scanned)) * len(radii) + last]
        some = ends.take(scanned)
        here, goal = (
            some.target.expand(starts[scanned], 1, some.problems),
            some.outward(starts[scanned], 1),
        )
        pulls[scanned] = -np.vecdot(here.gradient, inward[scanned]) / np.vecdot(
            goal.gradient, inward[scanned]
        )
    is_linear = ends.quantity.function is None
    pressed = ((gradient == 0) | (gradient * inward < 0)).all(axis=1)
    return chosen & pressed & is_linear
