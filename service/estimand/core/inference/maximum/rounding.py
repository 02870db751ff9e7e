"""A regression whose likelihood has a corner at every row, as the limit of ever sharper curves."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum, maximise
from estimand.core.engines.optimise.step import invert
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.inference.maximum.few_rows import corrected, with_sharpest_rows
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.model import Model

# In scales. Each maximum is a few Newton steps from the last, and the final one is this near the
# corner itself. Where a whole face is level, that is a point inside it.
_SHARPENING = 10.0
_WIDTHS = _SHARPENING ** -np.arange(1, 9)
# Only the last maximum is kept, so the others need only be within a share of their own width.
_PRECISION_IN_WIDTHS = 0.1


def maximise_by_rounding(model: Model, target: Target, region: Region) -> Optimum:
    """The errors are those of the family's own expected curvature."""
    parts = target.parts if isinstance(target, Sum) else [target]
    priors, points = [part for part in parts if part is not model.kernel], model.guesses[0]
    ends: list[Optimum] = []
    few = None
    for width in _WIDTHS:
        if len(ends) > 1:
            # The maximum moves in proportion to the width, once the same rows hold it.
            points = points + (points - ends[-2].point) / _SHARPENING
        kernel, precision = model.rounded(width).kernel, _PRECISION_IN_WIDTHS * width
        if len(ends) > 1 and len(points) == 1 and isinstance(kernel, Likelihood) and kernel.is_long:
            # By now only the rows near their corners bend the likelihood, so they lead the way.
            few = replace(few or with_sharpest_rows(kernel, points), family=kernel.family)
            near = Sum([corrected(few, kernel, points) or kernel, *priors])
            points = maximise(near, points, region, precision=precision).point
        found = maximise(Sum([kernel, *priors]), points, region, precision=precision)
        points = found.point
        ends.append(found)
        if not ends[0].converged.any():
            return found
    top = target.expand(points, 2)
    covariance = invert(-top.hessian, found.held, region.unit)[0]
    # Sharp curves can end on a level face, so the roundest says whether there is a maximum at all.
    return replace(found, value=top.value, covariance=covariance, status=ends[0].status)
