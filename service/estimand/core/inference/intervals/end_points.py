"""The points at which profiles reach their cuts: by Newton's method, or else by a slower search."""

import numpy as np

from estimand.core.engines.optimise.contour import trace_ends
from estimand.core.engines.optimise.profile import Recut, solve_ends
from estimand.core.engines.optimise.walk import walk_to_ends
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import of
from estimand.core.inference.intervals.calibration import is_textbook
from estimand.core.inference.intervals.from_edges import leave_edges, on_few_rows
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.maximum.corners import corner_coordinates
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index

FEW_COORDINATES = 3
"""Up to here, the profile of every coordinate is cheap enough to find for another's sake."""
MOST_HESSIANS = 16
"""With more coordinates and more ends than this, a Hessian for each end costs more than the fit."""

# Squared last steps, in standard errors: for the profile that is named, and for one that is itself
# an approximation. The error that is left is about this size.
_TEXTBOOK_TOLERANCE, _TOLERANCE = 1e-9, 1e-4
# Of an end's distance, or of its drop: several times what either method leaves of an error.
_SAME_END = 1e-3


def coordinate_ends(
    fit: Fit,
    problems: Index,
    cut: Array,
    recut: Recut | None = None,
    coordinates: Index | None = None,
) -> Array:
    """Where each of the `coordinates`, or of all, is least and greatest: (problems, ends, k)."""
    size = fit.optimum.point.shape[1]
    distinct, places = np.unique(problems, return_inverse=True)
    coordinates = np.arange(size) if coordinates is None else coordinates
    cases = (distinct[:, None] * size + coordinates).ravel()
    ends = EndPoints(Linearised.of(fit, Quantity.linear(np.eye(size))), cases, cut, recut)
    ends.solve()
    ends.search()
    return ends.points.reshape(len(distinct), -1, size)[places]


def has_corners(fit: Fit) -> bool:
    """Derivatives would mislead, and there are few enough coordinates to do without them."""
    return fit.optimum.point.shape[1] <= 2 and bool(corner_coordinates(fit.model).any())


def affords_hessians(ends: int, size: int) -> bool:
    """Whether each of so many ends, in so many coordinates, has its own. r* needs one."""
    return min(ends, size) <= MOST_HESSIANS


class EndPoints:
    """Where each case's low and high end is; which needed no search; and which are unbounded."""

    def __init__(
        self, linearised: Linearised, cases: Index, cut: Array, recut: Recut | None
    ) -> None:
        self.linearised, self.cases, self.recut = linearised, cases.repeat(2), recut
        self.profiles = linearised.both_sides(cases)
        self.cuts = np.zeros(len(self.cases)) + of(cut, self.profiles.problems)
        self.points = self.profiles.tops
        self.solved, self.unbounded, self._known, self._resumed = np.zeros(
            (4, len(self.cases)), dtype=bool
        )
        earlier = linearised.fit.known_ends.searches(self.profiles, recut is not None, self.cuts)
        for place, point, unbounded, is_at_cut in earlier:
            self.points[place], self.unbounded[place] = point, unbounded
            self._known[place], self._resumed[place] = unbounded or is_at_cut, True

    def solve(self) -> None:
        """By Newton's method, from Wald's ends or, for want of a standard error, from a scan."""
        linearised, cases, profiles, cuts = self.linearised, self.cases, self.profiles, self.cuts
        fit, points, solved = linearised.fit, self.points, self.solved
        if has_corners(fit):
            return
        starts = linearised.straight_points(cases, profiles.side * cuts)
        multipliers = cuts / linearised.error[cases]
        multipliers[self._resumed] = np.nan
        if (
            fit.on_edge.any()
            and (edgy := np.flatnonzero(~(linearised.has_error[cases] | self._resumed))).size
        ):
            gradient = linearised.gradient[cases[edgy]] * profiles.side[edgy, None]
            found = leave_edges(fit, profiles.take(edgy), cuts[edgy], gradient)
            starts[edgy], multipliers[edgy], solved[edgy] = found
        if not (tried := np.flatnonzero(np.isfinite(multipliers) & ~solved)).size:
            return
        order = 2 if affords_hessians(len(cases), points.shape[1]) else 1
        points[tried], solved[tried] = solve_ends(
            profiles.take(tried),
            cuts[tried],
            starts[tried],
            multipliers[tried],
            tolerance=_TEXTBOOK_TOLERANCE if is_textbook(fit) else _TOLERANCE,
            order=order,
            recut=self.recut if order == 2 else None,
        )
        if linearised.quantity.pivots:
            # A step across a pole comes to rest on the wrong side of the estimate.
            solved &= ~(profiles.outward(points).value < profiles.side * linearised.centre[cases])

    def search(self) -> None:
        """For the rest, and then for those that a known end shows to be on the wrong branch."""
        fit, profiles = self.linearised.fit, self.profiles
        self._search(np.flatnonzero(~(self.solved | self.unbounded | self._known)))
        if has_corners(fit):
            return
        is_linear = profiles.quantity.function is None
        if is_linear and np.bincount(profiles.problems).max() <= 2 * MOST_HESSIANS:
            fit.known_ends.add(profiles, self.points, self.unbounded)
        if fit.known_ends.has_searched or not is_linear:
            self._search(self._move_to_witnesses())

    def _search(self, left: Index) -> None:
        """Along rays where there are corners, and otherwise by a walk."""
        if not left.size:
            return
        fit, profiles, cuts = self.linearised.fit, self.profiles.take(left), self.cuts[left]
        if has_corners(fit):
            scale = _rough_errors(fit, profiles.problems) * cuts[:, None]
            # A sample of a regression's rows would be too noisy for the ends themselves.
            traced = profiles if fit.model.encoding else on_few_rows(fit, profiles)
            found = trace_ends(traced, cuts, scale)
        else:
            stride = _first_stride(self.linearised, self.cases[left], cuts)
            starts = np.where(self._resumed[left, None], self.points[left], profiles.tops)
            found = walk_to_ends(profiles, cuts, stride, starts)
        self.points[left], self.unbounded[left] = found
        fit.known_ends.add_search(profiles, self.recut is not None, cuts, *found)

    def _move_to_witnesses(self) -> Index:
        """The ends that resume from the furthest known point beyond them and within their cut."""
        reach = self.profiles.outward(self.points).value
        origin = self.profiles.side * self.linearised.centre[self.cases]
        passed = np.where(self.unbounded, np.inf, reach + _SAME_END * np.abs(reach - origin))
        if not (found := self.linearised.fit.known_ends.beyond(self.profiles, passed)):
            return np.zeros(0, dtype=np.intp)
        order = found.outward.argsort()
        places, points = found.places[order], found.points[order]
        profiles, most = self.profiles.take(places), self.cuts[places] ** 2 / 2
        if self.recut is not None:
            most = np.minimum(most, profiles.drop(self.points[places]))
        within = profiles.drop(points) <= most * (1 + _SAME_END)
        self.points[places[within]], self._resumed[places[within]] = points[within], True
        return np.unique(places[within])


def _first_stride(linearised: Linearised, cases: Index, cuts: Array) -> Array:
    """Wald's half width or, without an error, g's change over one unit / √n of each coordinate."""
    fit, problems = linearised.fit, linearised.problems[cases]
    change = np.abs(linearised.gradient[cases] * of(fit.region.unit, problems)).sum(axis=1)
    change /= np.sqrt(np.maximum(fit.model.rows.n[problems], 1))
    # A gradient this small is the trace that the stand-in for an edge leaves of 0.
    rough = np.where(change > 1e-30, change, 1.0)
    return np.where(linearised.has_error[cases], linearised.error[cases] * cuts, rough)


def _rough_errors(fit: Fit, problems: Index) -> Array:
    """Of each coordinate. An edge of the support has no variance, and is known to a unit / n."""
    variance = fit.optimum.covariance.diagonal(axis1=1, axis2=2)[problems]
    n = np.maximum(fit.model.rows.n[problems], 1)
    return np.where(variance > 0, np.sqrt(variance), of(fit.region.unit, problems) / n[:, None])
