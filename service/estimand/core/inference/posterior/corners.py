"""The corners of Laplace priors, rounded for the samplers' own use. Their answers stay exact.

Huber's function replaces each: within w of the corner, |u| becomes (u² + w²) / 2w.
"""

from dataclasses import dataclass

import numpy as np

from estimand.core.engines.sampling.modes import kink_curvature
from estimand.core.engines.target import Expansion, Kinks, Sum, Target
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index

# In the prior's scales. Rounded this widely it has the curvature of a normal of its own variance.
_FOR_MODES = 2.0
# Times corners^(−1/3). A trajectory's energy errs by about w³ for each corner near its ends, and
# by less the more widely those that it crosses are rounded.
_FOR_FORCES = 1.05


def rounded_for_modes(target: Target, kinks: Kinks) -> Sum:
    """Its mode lies in the bulk, where the exact one sits on the corners."""
    return Sum([target, _Rounding(kinks, _FOR_MODES, moves_value=True)])


def with_rounded_forces(target: Target, kinks: Kinks) -> Sum:
    """The same values. A gradient only steers HMC, and one without jumps allows longer steps."""
    width = _FOR_FORCES * max(int(np.count_nonzero(kinks.slope)), 1) ** (-1 / 3)
    return Sum([target, _Rounding(kinks, width, moves_value=False)])


def prior_curvature(model: Model, log_prior: Target, points: Array) -> Array:
    """−Hessian of the log prior. A kink counts as the normal prior of the same variance."""
    curvature, kinks = -log_prior.expand(points, 2).hessian, model.region.kinks
    return curvature if kinks is None else curvature + kink_curvature(kinks)


@dataclass(frozen=True, slots=True)
class _Rounding:
    """The corner less Huber's function, in all the coordinates that have a corner."""

    kinks: Kinks
    width: float
    moves_value: bool

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        value = np.zeros(len(points))
        if not (order or self.moves_value):
            return Expansion(value)
        at, slope = (
            part.ravel().astype(points.dtype) for part in (self.kinks.at, self.kinks.slope)
        )
        u = (points - at) * (slope / self.width)
        within = u.clip(-1, 1)
        jump = np.sign(u) - within
        if self.moves_value:
            value -= (1 - np.abs(within)) ** 2 @ (slope > 0) * (self.width / 2)
        if order < 2:
            return Expansion(value, jump * slope)
        curvature = (np.abs(u) < 1) * slope**2 / self.width
        return Expansion(value, jump * slope, -curvature[:, None] * np.eye(len(slope)))
