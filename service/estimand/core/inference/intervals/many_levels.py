"""Where so many levels measure the variances that Wald's interval needs no check."""

import numpy as np
from scipy import special

from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.numerics.arrays import Array, Index, Mask

# How far a Wald end may move an sd, as a share of itself. The profile's end then differs from it
# by 2% of the half width where levels have many rows, and by up to 6% where they have few.
_SLIGHT = 0.06


def moves_slightly(linearised: Linearised, cases: Index, tail: Array) -> Mask:
    """Parameters at whose Wald ends no sd, correlation or shape is appreciably different."""
    fit, model = linearised.fit, linearised.fit.model
    if not model.layout.effect_blocks or linearised.quantity.function is not None:
        return np.zeros(len(cases), dtype=bool)
    point, first = fit.optimum.point[0], model.arguments.n_coefficients
    roles = np.array([parameter.role for parameter in model.owners])
    sizes = np.where(roles == "effect_correlation", 1 - point**2, fit.region.unit[0])
    sizes = np.where(roles == "effect_sd", point, sizes)
    moves = special.ndtri(tail.item()) * linearised.direction[cases] / linearised.error[cases, None]
    return (np.abs(moves) <= _SLIGHT * sizes)[:, first:].all(axis=1) & ~linearised.irregular[cases]
