"""The maximum of a likelihood that has corners, or a cliff that moves with a parameter."""

from dataclasses import fields, replace

import numpy as np

from estimand.core.engines.optimise.derivative_free import maximise_pinned, pattern_search
from estimand.core.engines.optimise.newton import Optimum, Status, maximise
from estimand.core.engines.optimise.step import invert
from estimand.core.engines.target import Region, Target
from estimand.core.inference.maximum.few_rows import corner_window, from_few_rows
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.numerics.links import IDENTITY

# A pattern search tries 5ᵏ points a round, which is too many past this k.
_MOST_COORDINATES = 3
# A smooth top takes under ten. A climb that takes more than this is zigzagging across a corner.
_NEWTON_STEPS = 20
# The first search ends within a bin of the top, so the second is usually the last.
_MOST_WINDOWS = 4
# Values this close, as a share of their size, differ only by the rounding in a sum of rows.
_LEVEL = 1e-13
# In the region's units. No maximum lies this far from a start that was fitted to the rows.
_RUNAWAY_DISTANCE = 1e6
# Candidates × rows in one round of a scan: a few milliseconds, and every row of up to 200.
_SCAN_VALUES = 40_000
# With this many candidates, the quarter that is kept spans two on each side of the best.
_FEWEST_CANDIDATES = 17


def corner_coordinates(model: Model) -> Mask:
    """Coordinates in which the function has corners that the active set does not know of."""
    layout, found = model.layout, np.zeros(model.layout.size, dtype=bool)
    if layout.shares or layout.size > _MOST_COORDINATES or model.has_corners_at_rows:
        return found
    # A cliff is only in the edge that moves it; the coefficients beside that edge are smooth.
    has_corner = model.family.rounded(1.0) is not None
    for j, place in enumerate(model.frame.owners):
        parameter, placed = layout.parameters[place], model.prior.scalars.get(place)
        shifts = parameter.link is IDENTITY
        found[j] = parameter.edge_of_support or (has_corner and shifts)
        found[j] |= placed is not None and placed.prior.kind.traits.has_kink and not shifts
    return found


def maximise_with_corners(model: Model, target: Target, region: Region, corners: Mask) -> Optimum:
    """Find the corner; then polish the smooth coordinates."""
    problems, rows = np.arange(model.n_problems), model.rows
    edges = np.array([parameter.edge_of_support for parameter in model.owners])
    at_rows = corners & ~edges & (not model.family.smooth)
    start = points = region.clip(model.guesses[0])
    if model.with_prior or not rows.complete:
        start, points = _search_in_windows(model, target, region, corners, at_rows)

    if corners.all():
        found = Optimum.at(points, target.expand(points).value)
    else:
        found = maximise_pinned(target, points, region, corners, problems)
    runaway = (np.abs(points - start) > _RUNAWAY_DISTANCE * region.unit).any(axis=1)
    found.status[runaway] = Status.RUNAWAY

    # A corner within the support has errors like any other estimate.
    held = edges | region.on_bound(found.point)
    information = -target.expand(found.point, 2).hessian
    if at_rows.any() and not rows.complete:
        information = _score_information(model, found.point, information, at_rows)
    covariance, concave = invert(information, held, region.unit)
    found.status[found.converged & ~concave] = Status.RUNAWAY
    return replace(found, held=held, covariance=np.nan_to_num(covariance))


def _search_in_windows(
    model: Model, target: Target, region: Region, corners: Mask, at_rows: Mask
) -> tuple[Array, Array]:
    """The best start and its end, as `_search_from_starts` gives them, but cheaply on many rows.

    Only the rows in a window around the location need their own corners. So a search bins the rest,
    and is done again around its end until that is well within the window.
    """
    near = region.clip(model.guesses[0])
    for _ in range(_MOST_WINDOWS if at_rows.any() else 0):
        if (few := from_few_rows(model, target, near)) is target:
            break
        centre, reach = corner_window(model, near)
        start, near = _search_from_starts(model, few, region, corners, at_rows)
        if abs(corner_window(model, near)[0] - centre) < reach / 2:
            return start, near
    return _search_from_starts(model, target, region, corners, at_rows)


def _search_from_starts(
    model: Model, target: Target, region: Region, corners: Mask, at_rows: Mask
) -> tuple[Array, Array]:
    """The start that led to the highest point, and that point."""
    scanned = []
    if model.rows.floor is not None and at_rows.any():
        scanned = [best := _best_row(model, target, region, at_rows)]
        if not model.with_prior and model.rows.censored is None:
            return best, best
    starts = np.array([*scanned, *model.starts_for(target, region)])
    return _highest_end(target, starts, region, corners, may_be_smooth=not at_rows.any())


def _highest_end(
    target: Target, starts: Array, region: Region, corners: Mask, may_be_smooth: bool
) -> tuple[Array, Array]:
    """The highest end from (starts, problems, k), and where it began.

    An edge of the support is usually held on the bound that the rows give it, with the rest smooth.
    Only what Newton's method cannot vouch for needs a pattern search.
    """
    problems, ends = np.arange(starts.shape[1]), starts.copy()
    for start, end in zip(starts, ends, strict=True):
        lost = problems
        if may_be_smooth:
            found = maximise(target, start, region, max_iterations=_NEWTON_STEPS)
            end[:], lost = found.point, np.flatnonzero(~found.converged)
        end[lost] = pattern_search(target, start[lost], region.take(lost), lost)
    highest = np.argmax([target.expand(end).value for end in ends], axis=0)
    start, points = starts[highest, problems], ends[highest, problems]
    # Where the top is level, as between two middle rows, keep the first start's choice.
    usual, top = np.where(corners, starts[0], points), target.expand(points).value
    level = target.expand(usual).value >= top - _LEVEL * np.abs(top)
    return start, np.where(level[:, None], usual, points)


def _best_row(model: Model, target: Target, region: Region, location: Mask) -> Array:
    """The highest point of the profile over a `location` that is put at one row after another.

    Truncation adds −log P(window), which is convex in the location, so every row can be a peak
    and nothing between two rows is. Where rows are many, each round keeps the best quarter.
    """
    values, problems = np.sort(model.sample.y, axis=1), np.arange(model.n_problems)
    n = values.shape[1]
    count = min(n, max(_SCAN_VALUES // n, _FEWEST_CANDIDATES))
    owners = np.tile(problems, count)
    points, first, span = model.guesses[0], np.zeros(len(problems), dtype=np.intp), n - 1
    while True:
        ranks = first + np.linspace(0, span, count).round().astype(np.intp)[:, None]
        trials = np.where(location, values[problems, ranks][:, :, None], points)
        trials = region.clip(trials).reshape(len(owners), -1)
        found = maximise_pinned(target, trials, region, location, owners)
        best = found.value.reshape(count, -1).argmax(axis=0)
        points = found.point[best * len(problems) + problems]
        if span < count:
            return points
        span = max(span // 4, count - 1)
        first = np.clip(ranks[best, problems] - span // 2, 0, n - 1 - span)


def _score_information(model: Model, points: Array, curvature: Array, corners: Mask) -> Array:
    """Σ weight × score scoreᵀ, rescaled in each smooth coordinate to its `curvature`.

    A family's stand-in for the curvature of its corners holds only if every value can be seen.
    """
    rows, (count, n) = model.rows, model.rows.weights.shape
    columns = {part.name: getattr(rows, part.name) for part in fields(rows)}
    columns["weights"] = np.ones((count, n))
    singly = {name: c.reshape(-1, 1) for name, c in columns.items() if np.ndim(c) == 2}
    each_row = replace(model, rows=replace(rows, **singly)).likelihood
    scores = each_row.expand(points.repeat(n, axis=0), 1).gradient.reshape(count, n, -1)
    products = (scores.mT * rows.weights[:, None]) @ scores
    if model.with_prior:
        products -= model.log_prior.expand(points, 2).hessian
    ratio = curvature.diagonal(axis1=1, axis2=2) / products.diagonal(axis1=1, axis2=2)
    scale = np.where(corners, 1.0, np.sqrt(ratio))
    return products * scale[:, :, None] * scale[:, None, :]
