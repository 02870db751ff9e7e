"""Each row's density given the other rows of its level, for leave-one-out with random effects.

A level's effect leans on its few rows, so draws that were made with a row say little about the
posterior without it. One effect of the factor with the most levels is therefore integrated out
(Vehtari and others, 2016): the intercept, if it has one. All else is held at its draw.
"""

from collections.abc import Sequence

import numpy as np

from estimand.core.model.model import Model
from estimand.core.model.multilevel.cross_products import apply, by_rows
from estimand.core.model.multilevel.shifted_rows import ShiftedRows
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, blocks
from estimand.core.numerics.special import log_sum_exp

NODES = 25
"""Evenly spaced in asinh of the distance from a level's mode: close enough there for the level's
posterior, and wide enough further out for its prior, which is all that a lone row leaves."""
# In sds of the prior, past its centre.
_REACH = 5.0
# Rows × nodes × draws at a time: 2 MB, which stays in the processor's cache.
_HELD_VALUES = 2**18
# A floor on a row's log density, so that subtracting it leaves six decimals of the others'.
_IMPOSSIBLE = -1e9


def row_densities(model: Model, points: Array, latent: Sequence[Array]) -> tuple[Array, Array]:
    """The log density (rows, draws) of one observation, given all rows and given the others."""
    fitted, held_out = np.empty((2, len(model.rows), len(points)), dtype=np.float32)
    integrand = _Integrand(model)
    for at in blocks(len(points), len(model.rows) * integrand.nodes, _HELD_VALUES):
        found = integrand.densities(points[at], [effects[:, at] for effects in latent])
        fitted[:, at], held_out[:, at] = (each.T + model.row_constants.T for each in found)
    return fitted, held_out


class _Integrand:
    """Over t, the move of a level's first standardised effect u from its draw."""

    def __init__(self, model: Model) -> None:
        assert model.hierarchy is not None
        self._model, self._hierarchy = model, model.hierarchy
        self._chosen = int(np.argmax([factor.levels for factor in model.factors]))
        self._factor = factor = model.factors[self._chosen]
        self._to_levels = by_rows(factor.codes, np.ones(len(factor.codes)), factor.levels)
        self._weights = model.rows.weights[0]
        self._share = 1 / np.maximum(self._weights, 1)
        """Of a row, that is left out."""
        self.nodes = 1 if self._hierarchy.is_gaussian else NODES

    def densities(self, points: Array, latent: Sequence[Array]) -> tuple[Array, Array]:
        model, codes, share = self._model, self._factor.codes, self._share
        pairs = zip(model.factors, latent, strict=True)
        shift = sum((b[..., own.codes] * own.columns[:, None]).sum(axis=0) for own, b in pairs)
        covariance = self._hierarchy.forms[self._chosen].covariance(points, 0).value
        first = small.cholesky(covariance, np.finfo(float).tiny)[:, 0]
        direction, sd = first.T @ self._factor.columns, first[0, :, None]
        u = np.where(covariance[0, 0, :, None] > 0, latent[self._chosen][0] / sd, 0.0)

        rows = ShiftedRows.at(model.likelihood, points)
        found = rows.evaluate(np.asarray(shift), 2)
        score, information = direction * found.score(), direction**2 * found.information()
        slope = apply(self._to_levels, score) - u
        precision = 1 + np.maximum(apply(self._to_levels, information), 0)
        if self._hierarchy.is_gaussian:
            whole = _log_normal_integral(slope, precision)[:, codes] + share * found.value()
            others = slope[:, codes] - share * score, precision[:, codes] - share * information
            without = _log_normal_integral(others[0], np.maximum(others[1], 1))
        else:
            # One Newton step, from a draw that is within a few sds of the mode.
            width = precision**-0.5
            t, log_weights = _grid(u, width * (slope * width).clip(-3, 3), width)
            values = np.fmax(
                rows.evaluate(shift + direction * t[..., codes], 0).value(), _IMPOSSIBLE
            )
            masses = apply(self._to_levels, values) + log_weights
            whole = log_sum_exp(masses, axis=0)[:, codes]
            without = log_sum_exp(masses[..., codes] - share * values, axis=0)
        return found.value() / self._weights, (whole - without) / (share * self._weights)


def _log_normal_integral(slope: Array, precision: Array) -> Array:
    """log ∫ exp(slope t − precision t² / 2) dt, less ½ log 2π."""
    return (slope**2 / precision - np.log(precision)) / 2


def _grid(u: Array, centre: Array, width: Array) -> tuple[Array, Array]:
    """Nodes t, and the logs of the trapezoid rule's weights × the prior, up to a constant."""
    extent = np.arcsinh((_REACH + np.abs(u + centre)) / width)
    x = np.linspace(-1, 1, NODES)[:, None, None] * extent
    t = centre + width * np.sinh(x)
    return t, np.log(np.cosh(x)) - (u + t) ** 2 / 2
