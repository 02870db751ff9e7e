"""For a function with no gradient to follow: its range over the rim of the confidence region."""

import numpy as np

from estimand.core.engines.target import of
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.modified_root import recut_for
from estimand.core.inference.intervals.profile import FEW_COORDINATES, extremes, region_corners
from estimand.core.numerics.arrays import Array, Index, blocks

# With their opposites, these come within a few degrees of any direction among two or three inputs.
_DIRECTIONS = 48
# The points of one run of cases hold this many values (8 MB).
_HELD_VALUES = 2**20


def rim_ends(line: Linearised, cases: Index, tail: Array) -> Array:
    """Over the top, the profile ends of each coordinate where there are few, and an ellipsoid."""
    fit, quantity, cut = line.fit, line.quantity, cut_on_root(line.fit, tail)
    size, inputs = fit.optimum.point.shape[1], quantity.shift.shape[1]
    corners = fit.optimum.point[line.problems[cases], None]
    if size <= FEW_COORDINATES:
        found = region_corners(fit, line.problems[cases], cut, recut_for(fit, tail))
        corners = np.hstack([corners, found])
    fan = np.random.default_rng(0).standard_normal((0 if size == 1 else _DIRECTIONS, inputs))
    ends = np.empty((len(cases), 2))
    for run in blocks(len(cases), 2 * _DIRECTIONS * size * inputs, _HELD_VALUES):
        problems, which = line.problems[cases[run]], line.which[cases[run]]
        points = np.hstack([corners[run], _on_ellipsoid(line, cases[run], fan, cut)])
        points = fit.region.take(problems).clip(points.swapaxes(0, 1)).swapaxes(0, 1)
        values = quantity.paired(points.reshape(-1, size), which.repeat(points.shape[1]))
        ends[run] = extremes(values.reshape(len(which), -1))
    return ends


def _on_ellipsoid(line: Linearised, cases: Index, fan: Array, cut: Array) -> Array:
    """Wald's ends for each combination in `fan` of the standardised inputs: (cases, points, k)."""
    optimum, problems = line.fit.optimum, line.problems[cases]
    spreads = line.spreads[cases][:, :, None]
    standardised = line.quantity.matrix[line.which[cases]] / np.where(spreads > 0, spreads, np.inf)
    gradients = fan @ standardised
    steps = gradients @ of(optimum.covariance, problems)
    steps = np.nan_to_num(steps / np.sqrt(np.vecdot(steps, gradients))[:, :, None])
    steps *= of(cut, problems)[:, None, None]
    return optimum.point[problems, None] + np.hstack([-steps, steps])
