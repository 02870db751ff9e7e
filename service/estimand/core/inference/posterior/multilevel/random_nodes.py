"""An unbiased estimate of each level's integral, from a few nodes that are shifted at random.

The nodes are a lattice on the unit cube, mapped onto the level's effects by a density with heavier
tails than theirs. The integrand on the cube is then smooth and periodic, so the error falls
geometrically: three nodes give one effect's integral to 1%. Importance weights with such estimates
in them still give the exact posterior (Tran, Scharth, Pitt and Kohn, 2014), and a node chosen in
proportion to its mass is an exact draw of the effects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from estimand.core.design.factors import Factor
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.shifted_rows import ShiftedRows, runs_of_rows
from estimand.core.numerics.arrays import Array, blocks

Bits = NDArray[np.uint32]
"""Uniform numbers, as fractions of 2³²."""

# Of the map, in a level's own sds: the best from 2 nodes to 50, on normal and on skewed levels.
_SCALE = 1.3
# A lone node does best from a density as wide as the level's own.
_LONE_SCALE = 0.65
# The map's tails fall as this power, which reaches a level that is bounded on one side only.
_TAIL = 4.0
# For two effects or more. A level that is open only between these has little mass there.
_DIRECTIONS = 13
# Effects in a run. Dense products with so few cost less than indexing the rows would.
_RUN_EFFECTS = 32
_HELD_VALUES = 2**17
# Stands for log 0, whose product with the 0 of another level would be NaN.
_NEVER = -1e30
# In a row's log probability. In single precision that drops rows seen with a chance of e⁻⁸⁴⁰.
_MOST_ROUNDING = 1e-4


def uniforms(bits: Bits, dtype: Any) -> Array:
    """Inside (0, 1), even in single precision."""
    return ((bits >> 8) | 1).astype(dtype) * dtype(2.0**-24)


@cache
def _lattice(count: int, dimensions: int) -> Bits:
    """Korobov's points i (1, a, a², …) / count, for the a of least worst-case error."""
    powers = [[pow(a, d, count) for d in range(dimensions)] for a in range(1, max(count, 2))]
    points = np.multiply.outer(powers, np.arange(count)) % count / count
    errors = (1 + np.pi**2 * (points * (points - 1) + 1 / 6)).prod(axis=1).mean(axis=1)
    return (points[errors.round(9).argmin()] * 2.0**32).astype(np.uint32)


def random_nodes(count: int, shifts: Bits, stretch: Array) -> tuple[Array, Array]:
    """Nodes (q, count, levels, B) and their log weights, for `shifts` (q, levels, B).

    A node is s a sinh(logit(v) / a), for v on the lattice. `stretch` (levels, B) multiplies s.
    """
    lattice = _lattice(count, len(shifts))[:, :, None, None]
    v = uniforms(lattice + shifts[:, None], stretch.dtype.type)
    rest, scale = 1 - v, (_SCALE if count > 1 else _LONE_SCALE) * stretch
    growth = np.exp(np.log(v / rest) / _TAIL)
    decay = 1 / growth
    slopes = np.log((growth + decay) / (v * rest)).sum(axis=0)
    growth -= decay
    growth *= scale * (_TAIL / 2)
    return growth, slopes + (len(shifts) * np.log(scale / 2) - np.log(count).item())


def log_node_density(nodes: Array, stretch: Array) -> Array:
    """That which each of several `random_nodes` (q, count, levels, B) is drawn from."""
    scale = _SCALE * stretch
    ratio = nodes / (_TAIL * scale)
    logit = np.abs(_TAIL * np.arcsinh(ratio))
    return -(logit + 2 * np.log1p(np.exp(-logit)) + np.log(scale * np.hypot(1, ratio))).sum(axis=0)


def falls_far_out(rows: ShiftedRows, shift: Array, factor: Factor, reach: float) -> Array:
    """Of each level's log likelihood, as its effects go `reach`: (directions, levels)."""
    count = _DIRECTIONS if factor.width > 1 else 2
    shifts = np.full((factor.width, 1, 1), 2**31 // count, dtype=np.uint32)
    directions = random_nodes(count, shifts, np.ones((1, 1)))[0][..., 0, 0]
    moves = reach * (directions / np.linalg.norm(directions, axis=0)).T @ factor.columns
    values = rows.evaluate(shift + np.vstack([0 * moves[0], moves])[:, None], 0).value()
    here, *far = (np.bincount(factor.codes, each[0]) for each in values)
    return np.fmin(here - np.array(far), np.inf)


@dataclass(frozen=True, slots=True)
class _Piece:
    """The rows of one kind, in a run of levels."""

    levels: slice
    likelihood: Likelihood
    columns: Array
    """(the run's effects, rows): Zᵀ, level by level."""
    others: Array
    """The same for all the other factors."""
    totals: Array
    """(the run's levels, rows): each row's weight, at its level."""

    def values(self, points: Array, effects: Array, others: Array) -> Array:
        """(nodes, the run's levels, B), for the run's `effects` (nodes, effects, B)."""
        likelihood, (term,) = self.likelihood, self.likelihood.terms
        first, *arguments = likelihood.row_arguments(points)
        shifted = effects.mT @ self.columns
        shifted += first + others.T @ self.others if len(others) else first
        found = term.evaluate(likelihood.family, [shifted, *arguments], 0, (), ()).value
        known = np.isfinite(found)
        if term.weights.min() < 0:
            # A truncated row's two terms cancel, and far out they would leave only rounding.
            known &= found > -_MOST_ROUNDING / np.finfo(found.dtype).eps
        if not known.all():
            np.copyto(found, _NEVER * np.sign(term.weights), where=~known)
        return self.totals @ found.mT


@dataclass(frozen=True, slots=True)
class RowsByLevel:
    """Each level's log likelihood at many nodes and points, with the rows worked by products."""

    pieces: Sequence[_Piece]

    @staticmethod
    def of(likelihood: Likelihood, factor: Factor, others: Array) -> "RowsByLevel":
        """`others` (effects, n) is Zᵀ for the other factors."""
        order, step = np.argsort(factor.codes, kind="stable"), _RUN_EFFECTS // factor.width + 1
        spans = list(blocks(factor.levels, values=step))
        ends = factor.codes[order].searchsorted([0, *(span.stop for span in spans)])
        pieces = []
        for r, (span, run) in enumerate(
            zip(spans, runs_of_rows(likelihood, order, ends), strict=True)
        ):
            for term in run.terms:
                rows = order[ends[r] : ends[r + 1]][
                    slice(None) if term.places is None else term.places
                ]
                belongs = factor.codes[rows] == np.arange(span.start, span.stop)[:, None]
                columns = (belongs[:, None] * factor.columns[:, rows]).reshape(-1, len(rows))
                own = replace(run, terms=[term])
                pieces.append(_Piece(span, own, columns, others[:, rows], belongs * term.weights))
        return RowsByLevel(pieces)

    def astype(self, dtype: Any) -> "RowsByLevel":
        pieces = []
        for own in self.pieces:
            likelihood = replace(own.likelihood, terms=[own.likelihood.terms[0].astype(dtype)])
            arrays = (each.astype(dtype) for each in (own.columns, own.others, own.totals))
            pieces.append(_Piece(own.levels, likelihood, *arrays))
        return RowsByLevel(pieces)

    def add(self, total: Array, points: Array, effects: Array, others: Array) -> None:
        """To `total` (nodes, levels, B), for `effects` (q, nodes, levels, B)."""
        by_level = np.moveaxis(effects, 0, 2)
        for piece in self.pieces:
            own = by_level[:, piece.levels].reshape(len(total), -1, len(points))
            for at in blocks(len(points), len(total) * piece.totals.shape[1], _HELD_VALUES):
                total[:, piece.levels, at] += piece.values(points[at], own[..., at], others[:, at])
