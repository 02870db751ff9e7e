"""Starts for a regression whose rows cost a bounded amount however far the fit passes above them.

A steep plane that rests on a few rows and clears the others is then near a mode, which no ordinary
start leads to. Those planes are the upper facets of the convex hull of the rows.
"""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from estimand.core import work
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.target import Target
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index

# n rows and c coefficients make about (log n)^(c − 1) facets. So many take some 20 ms.
_MOST_FACETS = 2_500
# Past this in the first argument, a row's density is at its limit.
_FAR_ABOVE = 40.0
# In log density. A climb from a facet seldom gains more.
_MOST_GAIN = 3.0
# The likeliest facets of a problem that are climbed.
_CLIMBED = 8
# Of a unit normal. A facet with less in the direction of y is upright, as at a category's edge.
_UPRIGHT = 1e-6


def hull_starts(model: Model, target: Target, best: Optimum) -> tuple[Array, Index]:
    """The facets that may climb above `best`, as points, and the problem that each belongs to."""
    starts, owners = [best.point[:0]], []
    for problem in _problems_in_doubt(model, best):
        point = best.point[[problem]]
        points = point + _steps_to_facets(model.alone(problem), point)
        heights = target.expand(points, 0, np.full(len(points), problem)).value
        likeliest = np.argsort(-heights)[:_CLIMBED]
        starts.append(points[likeliest[heights[likeliest] > best.value[problem] - _MOST_GAIN]])
        owners += [problem] * len(starts[-1])
    return np.concatenate(starts), np.array(owners, dtype=np.intp)


def _problems_in_doubt(model: Model, best: Optimum) -> Index:
    """Those where a fit through the rows that gain most, and far above the rest, could do as well.

    It is allowed two rows for each coefficient, since others may lie near its plane.
    """
    family, design = model.family, model.regressions[0].design
    if design.width < 2 or not design.is_constant(0):
        return np.zeros(0, dtype=np.intp)
    rows = family.for_first_argument(model.sample)
    first, *others = model.row_distributions(best.point).whole.arguments
    here, through, level = (
        rows.weights * family.log_density(model.sample.y, at, *others)
        for at in (first, rows.y, rows.y + _FAR_ABOVE)
    )
    gains = np.sort(through - level, axis=1)[:, -2 * design.width :].sum(axis=1)
    is_small = np.log(np.count_nonzero(rows.weights, axis=1)) ** (design.width - 1) <= _MOST_FACETS
    return np.flatnonzero(is_small & best.converged & (gains > (here - level).sum(axis=1)))


def _steps_to_facets(model: Model, point: Array) -> Array:
    """Of one problem: the changes (facets, k) that take its fit at `point` to each upper facet."""
    first = model.row_distributions(point).whole.arguments[0]
    constant, *columns = model.regressions[0].design.dense()
    rows = model.family.for_first_argument(model.sample)
    vertices = np.column_stack([*columns, (rows.y - first)[0]])[rows.weights[0] > 0]
    try:
        # Rows that tie are joggled apart.
        facets = ConvexHull(vertices, qhull_options="QJ").equations
    except QhullError:
        return point[:0]
    work.HULL.charge(facets.size)
    # A facet is where normal · (columns, residual) + offset = 0.
    normals, rise, offsets = np.split(facets[facets[:, -2] > _UPRIGHT], [-2, -1], axis=1)
    steps = -np.hstack([offsets / constant[0], normals]) / rise
    return np.pad(steps, ((0, 0), (0, point.shape[1] - steps.shape[1])))
