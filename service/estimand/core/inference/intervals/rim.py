"""For a function with no gradient to follow: its range over the rim of the confidence region."""

import numpy as np

from estimand.core.engines.target import of
from estimand.core.inference.intervals.calibration import cut_on_root
from estimand.core.inference.intervals.end_points import FEW_COORDINATES, coordinate_ends
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.modified_root import recut_for
from estimand.core.numerics.arrays import Array, Index, blocks, extremes
from estimand.core.numerics.quantiles import t_quantile

# With their opposites, these come within a few degrees of any direction among two or three inputs.
_DIRECTIONS = 48
# The points of one run of cases hold this many values (8 MB).
_HELD_VALUES = 2**20


def rim_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """Over the top, the profile ends of each coordinate where there are few, and an ellipsoid."""
    fit, quantity, cut = linearised.fit, linearised.quantity, cut_on_root(linearised.fit, tail)
    # Profiles rely on the family, so a sandwich takes them only at an edge, where it has no error.
    is_profiled = not fit.robust or fit.on_edge.any()
    size, inputs = fit.optimum.point.shape[1], quantity.shift.shape[1]
    end_points = fit.optimum.point[linearised.problems[cases], None]
    # A coordinate on a bound has no error, so the ellipsoid does not move it.
    profiled = np.flatnonzero(fit.on_bound.any(axis=0) | (size <= FEW_COORDINATES))
    if is_profiled and profiled.size:
        found = coordinate_ends(
            fit, linearised.problems[cases], cut, recut_for(fit, tail), profiled
        )
        end_points = np.hstack([end_points, found])
    directions = 0 if size == 1 and is_profiled else _DIRECTIONS
    fan = np.random.default_rng(0).standard_normal((directions, inputs))
    ends = np.empty((len(cases), 2))
    for run in blocks(len(cases), 2 * _DIRECTIONS * size * inputs, _HELD_VALUES):
        problems, which = linearised.problems[cases[run]], linearised.which[cases[run]]
        rim = _on_ellipsoid(linearised, cases[run], fan, tail)
        points = np.hstack([end_points[run], rim])
        points = fit.region.take(problems).clip(points.swapaxes(0, 1)).swapaxes(0, 1)
        values = quantity.paired(points.reshape(-1, size), which.repeat(points.shape[1]))
        ends[run] = extremes(values.reshape(len(which), -1))
        ends[run][np.isnan(rim).any(axis=(1, 2))] = np.nan
    return ends


def _on_ellipsoid(linearised: Linearised, cases: Index, fan: Array, tail: Array) -> Array:
    """Wald's ends for each combination in `fan` of the standardised inputs: (cases, points, k)."""
    optimum, problems = linearised.fit.optimum, linearised.problems[cases]
    spreads = linearised.spreads[cases][:, :, None]
    standardised = linearised.quantity.matrix[linearised.which[cases]] / np.where(
        spreads > 0, spreads, np.inf
    )
    gradients = fan @ standardised
    steps = gradients @ of(optimum.covariance, problems)
    steps = np.nan_to_num(steps / np.sqrt(np.vecdot(steps, gradients))[:, :, None])
    if (sandwich := linearised.fit.sandwich) is None:
        steps *= of(cut_on_root(linearised.fit, tail), problems)[:, None, None]
    elif steps.size:
        each = gradients.reshape(-1, steps.shape[2])
        cuts = np.where(
            sandwich.lacks_residuals(each), np.nan, -t_quantile(sandwich.dof(each), tail)
        )
        steps *= cuts.reshape(len(cases), -1, 1)
    return optimum.point[problems, None] + np.hstack([-steps, steps])
