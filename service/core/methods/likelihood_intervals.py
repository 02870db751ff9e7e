"""Profile intervals, and the check that says when Wald's are as good."""

import numpy as np
from scipy import special

from service.core.arrays import Array, Index, Mask
from service.core.engines.contour import trace_ends
from service.core.engines.profile import Ends, bracket_ends, solve_ends
from service.core.engines.target import of
from service.core.methods.fit import Fit
from service.core.methods.linearised import Linearised, at_limit
from service.core.methods.maximum import corner_coordinates
from service.core.model.likelihood import Likelihood
from service.core.model.starts import ROUGH_ROWS

QUADRATIC_ENOUGH = 0.03
"""How far a Wald end may be from the profile's, as a share of the half width."""

_SIDES = np.array([-1.0, 1.0])


def calibrated_cut(fit: Fit, level: float) -> Array:
    """The cut on √(2(ℓ̂ − ℓ)) that `auto` uses, for each problem.

    Where a spread or shape is estimated beside other parameters it is √(n log(1 + t² / (n − k))),
    which is exact for least squares and tends to the normal quantile. At an edge of the support
    ℓ̂ − ℓ is exponential, not half a chi-squared.
    """
    layout, tail = fit.model.layout, (1 - level) / 2
    if any(layout.parameters[place].edge_of_support for place in layout.free):
        return np.array([np.sqrt(-2 * np.log(tail))])
    if layout.size < 2 or layout.is_simplex or layout.free[-1] < layout.n_coefficients:
        return np.array([-special.ndtri(tail)])
    dof = np.maximum(fit.model.rows.n - layout.size, 1)
    return np.sqrt((dof + layout.size) * np.log1p(special.stdtrit(dof, tail) ** 2 / dof))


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
        moved = line.quantity.paired(points, ends.which) - line.centre[cases].repeat(2)
        close &= (
            np.abs(moved * ends.side / (z * line.error[cases].repeat(2)) - 1) <= QUADRATIC_ENOUGH
        )
    return close.reshape(-1, 2).all(axis=1) & ~line.irregular[cases]


def _drop_at(fit: Fit, points: Array, problems: Index, z: float) -> Array:
    """ℓ̂ − ℓ at Wald ends. With very many rows, its departure from z²/2 comes from a few of them."""
    target, top = fit.target, fit.optimum
    shared = len(top.value) == 1 and fit.model.family.smooth
    if not (shared and isinstance(target, Likelihood) and target.rows * len(points) > 2e6):
        return top.value[problems] - target.expand(points, 0, problems).value
    thinned, steps = target.thinned(ROUGH_ROWS), points - top.point
    here = thinned.expand(top.point, 2)
    bend = np.vecdot(steps @ here.hessian[0], steps) / 2
    rest = thinned.expand(points).value - here.value - steps @ here.gradient[0] - bend
    drop = z**2 / 2 - rest
    # Rows that lack a direction's information cannot speak for it.
    doubtful = np.flatnonzero(~(np.abs(bend / (z**2 / 2) + 1) < 0.3))
    drop[doubtful] = top.value - target.expand(points[doubtful]).value
    return drop


def profile_points(
    line: Linearised, cases: Index, cut: Array, tolerance: float
) -> tuple[Array, Mask]:
    """Where the low and high end of each case are reached, in turn; and which are unbounded."""
    fit, ends = line.fit, _ends(line, cases, cut)
    error, reach = line.error[cases].repeat(2), np.sqrt(2 * ends.drop)
    points, unbounded = fit.optimum.point[ends.problems], np.zeros(len(error), dtype=bool)
    unit = np.broadcast_to(of(fit.region.unit, ends.problems), points.shape)
    n = np.maximum(fit.model.rows.n[ends.problems], 1)
    if points.shape[1] <= 2 and corner_coordinates(fit.model).any():
        variance = fit.optimum.covariance.diagonal(axis1=1, axis2=2)[ends.problems]
        scale = np.where(variance > 0, np.sqrt(variance), unit / n[:, None])
        return trace_ends(ends, scale * reach[:, None])

    regular = (error > 0) & ~fit.far_out(points).any(axis=1)
    solved = np.zeros(len(error), dtype=bool)
    if (tried := np.flatnonzero(regular)).size:
        starts = _straight(line, cases, ends, reach)[tried]
        some = ends if regular.all() else ends.take(tried)
        points[tried], solved[tried] = solve_ends(some, starts, (reach / error)[tried], tolerance)
    if (left := np.flatnonzero(~solved)).size:
        guess = np.abs(line.gradient[cases].repeat(2, axis=0) * unit).sum(axis=1) / np.sqrt(n)
        guess = np.where(regular, error * reach, np.where(guess > 0, guess, 1.0))
        points[left], unbounded[left] = bracket_ends(ends.take(left), guess[left])
    return points, unbounded


def profile(line: Linearised, cases: Index, cut: Array, tolerance: float) -> Array:
    """Ends (cases, 2), in the quantity's coordinates."""
    points, unbounded = profile_points(line, cases, cut, tolerance)
    found = at_limit(line.fit, line.quantity, points, line.which[cases].repeat(2))
    return np.where(unbounded.reshape(-1, 2), _SIDES * np.inf, found.reshape(-1, 2))
