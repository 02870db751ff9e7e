"""Intervals that are known exactly, and what they give for functions of one parameter."""

import numpy as np
from scipy import special

from estimand.core.families import FAMILIES
from estimand.core.families.base.family import Sample
from estimand.core.inference.maximum.fit import Fit
from estimand.core.numerics.arrays import Array


def exact_limits(fit: Fit, level: float) -> dict[int, tuple[Array, Array]]:
    """By the parameter's place: the low and high value for each problem."""
    model = fit.model
    layout, rows = model.layout, model.rows
    if not rows.complete or rows.std_errors is not None:
        return {}
    if layout.is_simplex:
        return _label_limits(fit, level)
    if fit.dof is not None:
        # n σ̂² / σ² is chi-squared on n − k degrees of freedom.
        root = np.exp(fit.optimum.point[:, -1]) * np.sqrt(rows.n / 2)
        tail, half = (1 - level) / 2, fit.dof / 2
        squares = special.gammainccinv(half, tail), special.gammaincinv(half, tail)
        return {layout.free[-1]: (root / np.sqrt(squares[0]), root / np.sqrt(squares[1]))}
    if model.encoding is not None:
        return {}
    found = model.family.exact_intervals(model.sample, layout.fixed, level)
    return {layout.names[name].place: limits for name, limits in found.items()}


def _label_limits(fit: Fit, level: float) -> dict[int, tuple[Array, Array]]:
    """Each label's count, against those of the other free labels, is binomial."""
    layout = fit.model.layout
    counts = fit.model.counts[:, list(layout.free)]
    totals = np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)
    column = Sample(counts.reshape(-1, 1), np.ones((counts.size, 1)), totals.reshape(-1, 1))
    room = 1 - sum(layout.fixed.values())
    limits = FAMILIES["binomial"].exact_intervals(column, {}, level)["p"]
    low, high = (room * np.reshape(end, counts.shape) for end in limits)
    return {place: (low[:, j], high[:, j]) for j, place in enumerate(layout.free)}
