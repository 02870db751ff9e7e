"""The maximum of a likelihood with a corner at every row, as the limit of ever sharper curves."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.optimise.step import invert
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.inference.maximum.few_rows import with_sharpest_rows
from estimand.core.model.corrected import Corrected
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array

# In scales. Each maximum is a few Newton steps from the last, and the final one is this near the
# corner itself. Where a whole face is level, that is a point inside it.
_SHARPENING = 10.0
_WIDTHS = _SHARPENING ** -np.arange(1, 9)
# Only the last maximum is kept, so the others need only be within a share of their own width.
_PRECISION_IN_WIDTHS = 0.1


def maximise_by_rounding(model: Model, target: Target, region: Region) -> Optimum:
    """The errors are those of the family's own expected curvature."""
    parts = target.parts if isinstance(target, Sum) else [target]
    priors, few = [part for part in parts if part is not model.kernel], None

    def climb_at(width: float, points: Array, precision: float) -> Optimum:
        nonlocal few
        kernel = model.rounded(width).kernel
        is_sharp = width < _WIDTHS[1]
        if is_sharp and len(points) == 1 and isinstance(kernel, Likelihood) and kernel.is_long:
            # By now only the rows near their corners bend the likelihood, so they lead the way.
            few = replace(few or with_sharpest_rows(kernel, points), family=kernel.family)
            near = Sum([Corrected.at(points, kernel, few), *priors])
            points = maximise(near, points, region, precision=precision).point
        return maximise(Sum([kernel, *priors]), points, region, precision=precision)

    found = sharpen(climb_at, model.guesses[0])
    top = target.expand(found.point, 2)
    covariance = invert(-top.hessian, found.held, region.unit)[0]
    return replace(found, value=top.value, covariance=covariance)


def sharpen(
    climb_at: Callable[[float, Array, float], Optimum], points: Array, finest: float = 0.0
) -> Optimum:
    """Call `climb_at`(width, starts, precision) for each width, to the first within `finest`."""
    ends: list[Optimum] = []
    for width in _WIDTHS[finest < _WIDTHS * _SHARPENING]:
        if len(ends) > 1:
            # The maximum moves in proportion to the width, once the same rows hold it.
            points = points + (points - ends[-2].point) / _SHARPENING
        ends.append(climb_at(width, points, _PRECISION_IN_WIDTHS * width))
        points = ends[-1].point
        if not ends[0].converged.any():
            break
    # Sharp curves can end on a level face, so the roundest says whether there is a maximum at all.
    return replace(ends[-1], status=ends[0].status)
