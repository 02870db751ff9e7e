"""A stand-in for a likelihood of very many rows, for searches that take thousands of its values."""

from dataclasses import dataclass

import numpy as np

from estimand.core.engines.target import Expansion, Sum, Target
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.likelihood import Likelihood
from estimand.core.numerics.arrays import Array, Index


@dataclass(frozen=True, slots=True)
class _Plane:
    """value + gradient · (point − top)."""

    top: Array
    at_top: Expansion

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found, (gradient,) = Expansion.zeros(*points.shape, order), self.at_top.gradient
        found.value[:] = self.at_top.value + (points - self.top) @ gradient
        if order:
            found.gradient[:] = gradient
        return found


def from_few_rows(fit: Fit) -> Target:
    """The fit's target from binned rows, corrected to its own value and gradient at the top.

    Over an interval of so many rows, what is left is the bins' error in the curvature. Bins would
    smooth away a corner at every row, so those keep the whole.
    """
    model, top = fit.model, fit.optimum.point
    kernel, parts = model.kernel, fit.target.parts if isinstance(fit.target, Sum) else [fit.target]
    if len(top) > 1 or model.family.rounded(1.0) is not None or not isinstance(kernel, Likelihood):
        return fit.target
    if kernel.thinned is None:
        return fit.target
    whole, few = kernel.expand(top, 1), kernel.thinned.expand(top, 1)
    missed = Expansion(whole.value - few.value, whole.gradient - few.gradient)
    if not np.isfinite(missed.value + missed.gradient.sum()):
        return fit.target
    others = [part for part in parts if part is not kernel]
    return Sum([kernel.thinned, _Plane(top, missed), *others])
