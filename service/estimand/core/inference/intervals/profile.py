"""Profile intervals: a quantity's values at the ends of its profile."""

import numpy as np

from estimand.core.engines.optimise.profile import Recut
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.end_points import (
    FEW_COORDINATES,
    MOST_HESSIANS,
    EndPoints,
    coordinate_ends,
)
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.modified_root import recut_for
from estimand.core.numerics.arrays import Array, Index, extremes

# Bisection comes a thousand times nearer to a pole than this share of the way, so 1 / distance
# grows by far more than this between the two. A function with a finite limit does not grow at all.
_BISECTIONS, _BEFORE_POLE, _GROWTH_AT_POLE = 24, 1e-4, 10.0


def profile_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """Ends (cases, 2), in the quantity's coordinates."""
    fit, edgy = linearised.fit, linearised.involves_edge[linearised.which[cases]]
    if edgy.any() and not edgy.all():
        both: Array = np.empty((len(cases), 2))
        for alike in (edgy, ~edgy):
            both[alike] = profile_ends(linearised, cases[alike], tail)
        return both
    cut, recut = cut_on_root(fit, tail, bool(edgy.any())), recut_for(fit, tail)
    ends = EndPoints(linearised, cases, cut, recut)
    ends.solve()
    side, seen = ends.profiles.side, np.full((len(cases), 2), np.nan)
    if linearised.quantity.function is not None and not ends.solved.all():
        # A search can miss a part of the region where the quantity is infinite, as a mean may be,
        # and need not crawl towards one.
        left = np.flatnonzero(~ends.solved.reshape(-1, 2).all(axis=1))
        seen[left] = _range_over_coordinate_ends(linearised, cases[left], cut, recut)
        ends.unbounded[:] = side * seen.ravel() == np.inf
    ends.search()
    values = linearised.values_at(cases, ends.points.reshape(len(cases), 2, -1)).ravel()
    values = np.where(ends.unbounded, side * np.inf, values)
    return np.where(side * seen.ravel() > side * values, seen.ravel(), values).reshape(-1, 2)


def _range_over_coordinate_ends(
    linearised: Linearised, cases: Index, cut: Array, recut: Recut | None
) -> Array:
    """Over the ends of every coordinate, or of a regression's shapes; NaN where none is tried."""
    fit, size = linearised.fit, linearised.fit.optimum.point.shape[1]
    first = 0 if size <= FEW_COORDINATES else linearised.n_main_coefficients
    is_costly = size > FEW_COORDINATES and bool(fit.model.layout.effect_blocks)
    if size == 1 or is_costly or not 0 < size - first <= MOST_HESSIANS:
        return np.full((len(cases), 2), np.nan)
    points = coordinate_ends(fit, linearised.problems[cases], cut, recut, np.arange(first, size))
    values = linearised.values_at(cases, points).copy()
    if (undefined := np.isnan(values)).any():
        owners = cases[undefined.nonzero()[0]]
        values[undefined] = _poles_before(linearised, owners, points[undefined])
    if size > FEW_COORDINATES:
        # Their cuts allow for the bias of many coefficients, which is not the quantity's own.
        values = np.where(np.isinf(values), values, np.nan)
    return extremes(values)


def _poles_before(linearised: Linearised, cases: Index, points: Array) -> Array:
    """±∞ where a function grows without bound on the way to a point at which it has no value.

    The difference of two means does, as a tail gets too heavy for either. NaN for the rest.
    """
    quantity, which = linearised.quantity, linearised.which[cases]
    defined = tops = linearised.fit.optimum.point[linearised.problems[cases]]
    for _ in range(_BISECTIONS):
        middle = (defined + points) / 2
        has_value = np.isfinite(quantity.paired(middle, which))[:, None]
        defined, points = np.where(has_value, middle, defined), np.where(has_value, points, middle)
    last = quantity.paired(defined, which)
    earlier = quantity.paired(defined + _BEFORE_POLE * (tops - defined), which)
    return np.where(np.abs(last) > _GROWTH_AT_POLE * np.abs(earlier), last * np.inf, np.nan)
