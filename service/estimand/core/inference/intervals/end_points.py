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
# Cuts this close differ by the rounding in a round trip through their level.
_SAME_CUT = 1e-9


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
    """Where each case's low and high end is; which needed no search; and which are unbounded.

    A search for a linear function's end is dear, and parameters, curves, predictions and p-values
    follow the same profiles. So the fit keeps what was found, and a later search goes on from it.
    """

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
        if linearised.fit.searched_ends:
            self._recall()

    def _recall(self) -> None:
        """Start from the furthest known end within each cut. If it is open, so is this one."""
        kept = self.linearised.fit.searched_ends
        for place, key in enumerate(self._keys(np.arange(len(self.cases)))):
            cut, earlier = self.cuts[place], kept.get(key, {})
            if nearest := max((own for own in earlier if own <= cut + _SAME_CUT), default=None):
                self.points[place], self.unbounded[place] = earlier[nearest]
                self._known[place] = self.unbounded[place] or nearest >= cut - _SAME_CUT
                self._resumed[place] = True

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
        """For the rest: along rays where there are corners, and otherwise by a walk."""
        if not (left := np.flatnonzero(~(self.solved | self.unbounded | self._known))).size:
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
        for key, cut, point, unbounded in zip(self._keys(left), cuts, *found, strict=False):
            fit.searched_ends.setdefault(key, {})[cut] = point, unbounded

    def _keys(self, places: Index) -> list[bytes]:
        """A profile depends on the problem and on g's direction. A curved g has no keys."""
        profiles = self.profiles.take(places)
        if profiles.quantity.function is not None:
            return []
        ways = profiles.side[:, None] * profiles.quantity.matrix[profiles.which, 0]
        ways /= np.abs(ways).max(axis=1, keepdims=True)
        is_recut = np.full(len(places), self.recut is not None)
        # Adding 0 makes −0 the same as 0.
        keys = np.column_stack([profiles.problems, is_recut, ways]) + 0.0
        return [key.tobytes() for key in keys]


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
