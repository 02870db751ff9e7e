"""The highest of several maxima, where a regression may have one for each subset of its rows."""

import numpy as np

from estimand.core.engines.optimise.newton import PRECISION, Optimum, Status
from estimand.core.engines.target import Region, Target
from estimand.core.inference.maximum.climbs import best_first, climb
from estimand.core.inference.maximum.hull import hull_starts
from estimand.core.model.elemental_starts import steps_through
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index, Mask, spread_rows

# Ends whose heights differ by more than this are different modes, if they are also this many of a
# climb's last steps apart.
_OTHER_MODE, _STEPS_APART = 0.01, 5.0
# The sds of random steps from a mode, in units: from the next ridge, to well past most rows.
_NEAREST_HOP, _FURTHEST_HOP = 0.3, 16.0
# Climbs in a round: a third from random steps, and the rest from steps through rows.
_MOST_CLIMBS, _FEWEST_CLIMBS = 96, 12
# Climbs × rows in a round. Many rows make a climb dear, and leave one mode far above the rest.
_CLIMBED_VALUES = 50_000
# Steps through rows that are scored for each one that is climbed.
_SCORED = 10
# Passes over a step's rows, on tables that are short enough for a few rows to make a mode.
_SWEEPS, _FEW_ROWS = 2, 2_000
# In log density. A step that costs no row more than this is left as it is.
_HARM = 5.0
# In units. A step this long is unlikely to climb back to the mode that it left.
_LONG_STEP = 5.0
# Hardly any later round finds more.
_MOST_ROUNDS = 8
# A round that finds nothing higher ends the search, unless it ends at more modes than this.
_FEW_MODES, _PATIENCE_WITH_MANY = 8, 2
# Enough to rank the modes that those steps lead to.
_ROUGH_PRECISION, _ROUGH_STEPS = 1e-2, 30


def best_from(
    model: Model, target: Target, region: Region, starts: Array, precision: float = PRECISION
) -> Optimum:
    """The highest regular maximum from (starts, problems, k). A spike may well be higher."""
    copies, count, size = starts.shape
    owners = np.tile(np.arange(count), copies)
    found = climb(model, target, region, starts.reshape(-1, size), owners, precision)
    if copies == 1:
        return found
    best = found.take(best_first(found, count)[0])
    if not (model.family.tolerates_far_rows and model.encoding is not None):
        return best
    apart = (np.abs(found.point - best.point[owners]) / region.take(owners).unit).max(axis=1)
    is_lower = found.converged & (found.value < best.value[owners] - _OTHER_MODE)
    has_modes = (is_lower & (apart > _STEPS_APART * precision)).reshape(copies, count).any(axis=0)
    if model.family.levels_off:
        has_modes |= _move_to_hull(model, target, region, best, precision)
    if count > 1:
        # The search among modes depends on the frame, so a stack leaves it to a fit of its own.
        best.status[has_modes] = Status.STALLED
        return best
    return _hop_basins(model, target, region, best, precision) if has_modes[0] else best


def _move_to_hull(
    model: Model, target: Target, region: Region, best: Optimum, precision: float
) -> Mask:
    """Replace each end that is below a mode on the hull of its rows, and say which those were."""
    before = best.value.copy()
    starts, owners = hull_starts(model, target, best)
    if owners.size:
        ends = climb(model, target, region, starts, owners, precision)
        for end, owner in enumerate(owners):
            if ends.converged[end] and ends.value[end] > best.value[owner] + _OTHER_MODE:
                best.put(owners[[end]], ends.take(np.array([end])))
    return best.value > before


def _hop_basins(
    model: Model, target: Target, region: Region, best: Optimum, precision: float
) -> Optimum:
    """Where starts found two modes there may be dozens: climb from all around the best so far."""
    count = int(np.clip(_CLIMBED_VALUES // len(model.rows), _FEWEST_CLIMBS, _MOST_CLIMBS))
    rng, owners, idle = np.random.default_rng(0), np.zeros(count, dtype=np.intp), 0
    for _ in range(_MOST_ROUNDS):
        starts = _starts_around(model, target, region, best.point, count, rng)
        ends = climb(model, target, region, starts, owners, _ROUGH_PRECISION, _ROUGH_STEPS)
        highest = ends.point[best_first(ends, 1)[0]]
        found = climb(model, target, region, highest, owners[:1], precision)
        if found.converged[0] and found.value[0] > best.value[0] + _OTHER_MODE:
            best, idle = found, 0
            continue
        gaps, idle = np.diff(np.sort(ends.value[ends.converged])), idle + 1
        if (gaps > _OTHER_MODE).sum() < _FEW_MODES or idle >= _PATIENCE_WITH_MANY:
            break
    return best


def _starts_around(
    model: Model, target: Target, region: Region, point: Array, count: int, rng: np.random.Generator
) -> Array:
    """Random steps, and likely steps that take the fit through rows that it misses."""
    steps: Array = np.zeros((0, point.shape[1]))
    if model.regressions[0].design.width:
        steps = _through_rows(model, point, _SCORED * count, rng)
        heights = target.expand(point + steps, 0, np.zeros(len(steps), dtype=np.intp)).value
        # The very likeliest hardly leave the mode. So some are spread over the better half, and
        # the rest are the likeliest of the long ones.
        ranked = steps[np.unique(-heights.round(6), return_index=True)[1]]
        is_long = (np.abs(ranked) / region.unit).max(axis=1) > _LONG_STEP
        spread = spread_rows(len(ranked) // 2, count // 3)
        steps = np.vstack([ranked[spread], ranked[is_long][: count // 3]])
    sds = np.geomspace(_NEAREST_HOP, _FURTHEST_HOP, count - len(steps))[:, None] * region.unit
    sds[:, model.arguments.n_coefficients :] = 0
    return point + np.vstack([steps, rng.standard_normal(sds.shape) * sds])


def _through_rows(model: Model, point: Array, count: int, rng: np.random.Generator) -> Array:
    """Steps through a few rows each, half of which are drawn by what they lose at `point`.

    Every other step is then also taken through the rows that it would harm most. Where a row costs
    little on only one side, as an inverse Gaussian's does, modes rest on such outer rows.
    """
    family, design = model.family, model.regressions[0].design
    own_scale = family.for_first_argument(model.sample)
    (centres,), (weights,) = own_scale.y, own_scale.weights
    (y,), (first, *others) = model.sample.y, model.row_distributions(point).whole.arguments
    heights, width = family.log_density(y, first, *others), design.width
    losses = np.fmax(family.log_density(y, centres, *others) - heights, 0)[0] * weights
    shares = np.nan_to_num(losses / losses.sum()) + weights / weights.sum()
    rows = rng.choice(len(y), (count, width), p=shares / shares.sum())
    # A step through fewer rows than there are coefficients repeats its first.
    is_drawn = np.arange(width) <= rng.integers(width, size=(count, 1))
    rows = np.where(is_drawn, rows, rows[:, :1])

    def steps_of(rows: Index) -> Array:
        columns = design.take(rows.ravel()).dense().T.reshape(*rows.shape, width)
        return steps_through(columns, (centres - first[0])[rows])

    steps, outer = steps_of(rows), np.arange(0, count, 2)
    for place in np.tile(np.arange(1, width), _SWEEPS if len(y) <= _FEW_ROWS else 0):
        own = outer[~is_drawn[outer, place]]
        moved = family.log_density(y, first + design.predict(steps[own]), *others)
        changes = np.nan_to_num(moved - heights, nan=-np.inf)
        is_harmed = changes.min(axis=1) < -_HARM
        own = own[is_harmed]
        rows[own, place] = changes[is_harmed].argmin(axis=1)
        steps[own] = steps_of(rows[own])
    return np.pad(steps, ((0, 0), (0, point.shape[1] - width)))
