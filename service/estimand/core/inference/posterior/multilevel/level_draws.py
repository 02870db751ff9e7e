"""Draws of one factor's effects given the parameters, where the rows are not normal.

Each level takes independence Metropolis steps from a Student t at its mode. Those tails are heavier
than the effects' own, so the weights are bounded and the error falls geometrically.
"""

import numpy as np

from estimand.core.model.multilevel.integrals.levels import Levels
from estimand.core.model.multilevel.integrals.quadrature import Quadrature
from estimand.core.model.multilevel.shifted_rows import ShiftedRows
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, blocks

# Of the t proposal: its tails must be heavier than those of any level's posterior.
_DF = 4.0
# A step forgets its start with a chance of 0.6 or more even for a level of all zeros, whose
# posterior is the most skewed; so this many leave under 0.1% of the start's small error.
_STEPS = 8
# In squared sds: a proposal this near the mode loses nothing.
_CENTRED = 0.3**2
_HELD_VALUES = 2**15


def draw_effects(
    integral: Quadrature, points: Array, covariance: Array, rng: np.random.Generator
) -> Array:
    """(q, B, levels)."""
    factor, found = small.cholesky(covariance, integral.least_variance)[..., None], []
    for run in integral.runs:
        parts = blocks(len(points), run.columns.shape[1], _HELD_VALUES)
        found.append(np.hstack([_draw(run, points[at], factor[:, :, at], rng) for at in parts]))
    return np.concatenate(found, axis=-1)


def _draw(run: Levels, points: Array, factor: Array, rng: np.random.Generator) -> Array:
    rows = ShiftedRows.at(run.likelihood, points)
    mode, root = run.mode(rows, factor, _CENTRED)
    kept, kept_weight = mode, np.full(mode.shape[1:], -np.inf)
    for _ in range(1 + _STEPS):
        t = rng.standard_normal(mode.shape) * np.sqrt(_DF / rng.chisquare(_DF, mode.shape[1:]))
        u = mode + small.times(small.transposed(root), t)
        log_weight = run.total(rows.evaluate(run.shift(small.times(factor, u)), 0).value())
        log_weight += (_DF + len(u)) / 2 * np.log1p((t * t).sum(axis=0) / _DF) - (u * u).sum(0) / 2
        moves = log_weight + rng.standard_exponential(log_weight.shape) > kept_weight
        kept, kept_weight = np.where(moves, u, kept), np.where(moves, log_weight, kept_weight)
    return small.times(factor, kept)
