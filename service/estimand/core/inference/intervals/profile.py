"""Profile intervals: Newton's method where it works, and slower searches where it does not."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.contour import trace_ends
from estimand.core.engines.optimise.profile import Profiles, Recut, solve_ends
from estimand.core.engines.optimise.walk import walk_to_ends
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import of
from estimand.core.inference.intervals.calibration import cut_on_root, is_textbook
from estimand.core.inference.intervals.linearised import Linearised, at_limit
from estimand.core.inference.intervals.modified_root import recut_for
from estimand.core.inference.maximum.corners import corner_coordinates
from estimand.core.inference.maximum.few_rows import from_few_rows
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.links import IDENTITY
from estimand.core.parameters.layout import EDGE

FEW_COORDINATES = 3
"""Up to here, the profile of every coordinate is cheap enough to find for another's sake."""

# With more coordinates and more ends than this, a Hessian for each end costs more than the fit.
_MOST_HESSIANS = 16
# Squared last steps, in standard errors: for the profile that is named, and for one that is itself
# an approximation. The error that is left is about this size.
_TEXTBOOK_TOLERANCE, _TOLERANCE = 1e-9, 1e-4
# Distances in from a bound, and from a log or logit that stands for an edge, in the region's units.
_SCAN = np.geomspace(1e-9, 1e3, 41)
_NUDGE = 1e-3
_SCAN_FROM_FAR = EDGE + np.arange(-40.0, 41.0)


def profile_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """Ends (cases, 2), in the quantity's coordinates."""
    fit, quantity, which = linearised.fit, linearised.quantity, linearised.which[cases]
    edgy = linearised.involves_edge[which]
    if edgy.any() and not edgy.all():
        both: Array = np.empty((len(cases), 2))
        for alike in (edgy, ~edgy):
            both[alike] = profile_ends(linearised, cases[alike], tail)
        return both
    cut, recut = cut_on_root(fit, tail, bool(edgy.any())), recut_for(fit, tail)
    ends = _Ends(linearised, cases, cut, recut)
    ends.solve()
    found = np.full((len(cases), 2), np.nan)
    if not ends.solved.all() and quantity.function is not None:
        # A search can miss a part of the region where the quantity is infinite, as a mean may be,
        # and need not crawl towards one.
        left = np.flatnonzero(~ends.solved.reshape(-1, 2).all(axis=1))
        found[left] = _range_over_corners(linearised, cases[left], cut, recut)
        ends.unbounded[:] = ends.profiles.side * found.ravel() == np.inf
    ends.search()
    values = at_limit(fit, quantity, ends.points, which.repeat(2))
    values = np.where(ends.unbounded, ends.profiles.side * np.inf, values).reshape(-1, 2)
    return np.where(found * [-1, 1] > values * [-1, 1], found, values)


def _range_over_corners(
    linearised: Linearised, cases: Index, cut: Array, recut: Recut | None
) -> Array:
    """Over the ends of every coordinate, or of a regression's shapes; NaN where none is tried."""
    fit, size = linearised.fit, linearised.fit.optimum.point.shape[1]
    first = 0 if size <= FEW_COORDINATES else fit.model.arguments.n_coefficients
    is_dear = size > FEW_COORDINATES and bool(fit.model.layout.effect_blocks)
    if size == 1 or is_dear or not 0 < size - first <= _MOST_HESSIANS:
        return np.full((len(cases), 2), np.nan)
    corners = region_corners(fit, linearised.problems[cases], cut, recut, np.arange(first, size))
    which = linearised.which[cases].repeat(corners.shape[1])
    values = at_limit(fit, linearised.quantity, corners.reshape(-1, size), which)
    if size > FEW_COORDINATES:
        # Their cuts allow for the bias of many coefficients, which is not the quantity's own.
        values = np.where(np.isinf(values), values, np.nan)
    return extremes(values.reshape(len(cases), -1))


def extremes(values: Array) -> Array:
    """The least and greatest of each row, passing over NaN."""
    return np.stack([np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)], axis=1)


def region_corners(
    fit: Fit,
    problems: Index,
    cut: Array,
    recut: Recut | None = None,
    coordinates: Index | None = None,
) -> Array:
    """Where each of the `coordinates`, or of all, is least and greatest: (problems, ends, k)."""
    size = fit.optimum.point.shape[1]
    axes = Quantity([""] * size, [IDENTITY] * size, np.eye(size)[:, None], np.zeros((size, 1)))
    distinct, places = np.unique(problems, return_inverse=True)
    coordinates = np.arange(size) if coordinates is None else coordinates
    cases = (distinct[:, None] * size + coordinates).ravel()
    ends = _Ends(Linearised.of(fit, axes), cases, cut, recut)
    ends.solve()
    ends.search()
    return ends.points.reshape(len(distinct), -1, size)[places]


def has_corners(fit: Fit) -> bool:
    """Derivatives would mislead, and there are few enough coordinates to do without them."""
    return fit.optimum.point.shape[1] <= 2 and bool(corner_coordinates(fit.model).any())


def affords_hessians(ends: int, size: int) -> bool:
    """Whether each of so many ends, in so many coordinates, has its own. r* needs one."""
    return min(ends, size) <= _MOST_HESSIANS


class _Ends:
    """Where each case's low and high end is; which needed no search; and which are unbounded.

    A search for a linear function's end is dear, and parameters, curves and predictions often need
    the same one. So the fit keeps what was found.
    """

    def __init__(
        self, linearised: Linearised, cases: Index, cut: Array, recut: Recut | None
    ) -> None:
        self.linearised, self.cases, self.recut = linearised, cases.repeat(2), recut
        self.profiles = linearised.both_sides(cases)
        self.cuts = np.broadcast_to(of(cut, self.profiles.problems), len(self.cases))
        self.points = self.profiles.tops
        self.solved, self.unbounded, self._known = np.zeros((3, len(self.cases)), dtype=bool)
        if kept := linearised.fit.searched_ends:
            for place, key in enumerate(self._keys(np.arange(len(self.cases)))):
                if key in kept:
                    (self.points[place], self.unbounded[place]), self._known[place] = (
                        kept[key],
                        True,
                    )

    def solve(self) -> None:
        """By Newton's method, from Wald's ends or, for want of a standard error, from a scan."""
        linearised, cases, profiles, cuts = self.linearised, self.cases, self.profiles, self.cuts
        fit, points, solved = linearised.fit, self.points, self.solved
        if has_corners(fit):
            return
        starts = linearised.straight_points(cases, profiles.side * cuts)
        multipliers = cuts / linearised.error[cases]
        if fit.on_edge.any() and (edgy := np.flatnonzero(~linearised.has_error[cases])).size:
            gradient = linearised.gradient[cases[edgy]] * profiles.side[edgy, None]
            found = _leave_edges(fit, profiles.take(edgy), cuts[edgy], gradient)
            starts[edgy], multipliers[edgy], solved[edgy] = found
        if not (tried := np.flatnonzero(np.isfinite(multipliers) & ~(solved | self._known))).size:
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
            traced = profiles if fit.model.encoding else _on_few_rows(fit, profiles)
            found = trace_ends(traced, cuts, scale)
        else:
            stride = _first_stride(self.linearised, self.cases[left], cuts)
            found = walk_to_ends(profiles, cuts, stride)
        self.points[left], self.unbounded[left] = found
        fit.searched_ends.update(zip(self._keys(left), zip(*found, strict=True), strict=False))

    def _keys(self, places: Index) -> list[bytes]:
        """An end depends on the problem, the cut and g's direction. A curved g has no keys."""
        profiles = self.profiles.take(places)
        if profiles.quantity.function is not None:
            return []
        ways = profiles.side[:, None] * profiles.quantity.matrix[profiles.which, 0]
        ways /= np.abs(ways).max(axis=1, keepdims=True)
        is_recut = np.full(len(places), self.recut is not None)
        # Adding 0 makes −0 the same as 0.
        keys = np.column_stack([profiles.problems, self.cuts[places], is_recut, ways]) + 0.0
        return [key.tobytes() for key in keys]


def _on_few_rows(fit: Fit, profiles: Profiles) -> Profiles:
    return replace(profiles, target=from_few_rows(fit.model, fit.target, fit.optimum.point))


def _leave_edges(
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
    fan = _on_few_rows(fit, profiles).take(each.repeat(len(radii)))
    drops = fan.drop(trials.reshape(-1, tops.shape[1]))
    outside = ~(drops.reshape(-1, len(radii)) < cuts[:, None] ** 2 / 2)
    starts = trials[each, np.maximum(outside.argmax(axis=1) - 1, 0)]
    fall = -np.vecdot(profiles.target.expand(starts, 1, profiles.problems).gradient, inward)
    return starts, fall / np.vecdot(profiles.outward(starts, 1).gradient, inward)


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
