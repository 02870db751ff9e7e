"""One factor, by adaptive quadrature: its levels are independent integrals.

A level's effects are b = F u, with F Fᵀ = Σ and u standard normal. The nodes are centred on the
mode of u, and scaled by the curvature there (Liu and Pierce, 1994). Derivatives are expectations
over the same nodes: the gradient is the mean score, and the Hessian is Louis's (1982).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.engines.target import ABSENT
from estimand.core.model.multilevel.integrals.base import Conditional, Integrated, Integration
from estimand.core.model.multilevel.integrals.levels import Levels
from estimand.core.model.multilevel.integrals.rules import normal_grid
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.model.multilevel.shifted_rows import RowValues, ShiftedRows
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, blocks

_HELD_VALUES = 2**17
# A step of a tenth of a standard deviation leaves the mode a hundredth off, which nodes absorb.
_CENTRED = 0.1**2
# In log density. A node that is so far above the centre is on the flank of a higher mode.
_HIGHER = 1.0


@dataclass(frozen=True)
class Quadrature:
    runs: list[Levels]
    nodes: int
    """Along each of a level's effects."""
    analytic: int
    least_variance: float
    """Stands for 0, so that F has an inverse."""
    integration: Integration = "quadrature"
    interval_nodes: int = 0
    """As many as intervals need, once a pilot has found that out."""

    @property
    def width(self) -> int:
        """How many effects a level has."""
        return len(self.runs[0].columns)

    @property
    def has_edge(self) -> bool:
        """Whether the rows' support ends at a point that moves with the effects."""
        return self.runs[0].likelihood.family.has_moving_edge

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        return normal_grid(self.nodes, self.width)

    @property
    def cost(self) -> int:
        return len(self._grid[1]) * sum(run.columns.shape[1] for run in self.runs)

    def evaluate(
        self, points: Array, covariances: Covariances, order: int, changes: Covariances = ()
    ) -> Integrated:
        # Dividing by F magnifies the rule's error, unless a vanishing direction has its own axis.
        (count, size), first = points.shape, self.analytic
        factor = small.pivoted_cholesky(covariances[0], self.least_variance)
        inverse = np.linalg.inv(factor.T).T
        moves = _factor_changes(factor, inverse, changes[0][..., first:]) if order > 1 else ABSENT
        value, gradient = np.zeros(count), np.zeros((count, size))
        by_factor, hessian = np.zeros(factor.shape), np.zeros((count, size, size * (order > 1)))
        for run in self.runs:
            for block in blocks(count, run.columns.shape[1] * len(self._grid[1]), _HELD_VALUES):
                nodes = _Nodes.of(run, points[block], factor[:, :, block, None], self._grid, order)
                value[block] += nodes.log_integrals.sum(axis=-1)
                if order > 0:
                    gradient[block] += nodes.rows.mean_gradient(nodes.row_weights)
                    by_factor[:, :, block] += nodes.gradient_in_factor()
                if order > 1:
                    hessian[block] += nodes.hessian(moves[:, :, block])
        # dΣ = dF Fᵀ + F dFᵀ, so the gradient in F is 2 Γ F.
        twice = small.times(by_factor, inverse)
        by_covariance = (twice + small.transposed(twice)) / 4
        if order > 1:
            # Along a straight line in F, Σ curves by 2 dF dFᵀ.
            curved = small.times(by_covariance[..., None], moves)
            hessian[:, first:, first:] -= 2 * np.einsum("ijbm,ijbn->bmn", moves, curved)
        return Integrated(value, gradient, [by_covariance], hessian)

    def crosses_edge(self, point: Array, covariance: Array) -> bool:
        """Whether a node puts some row outside the support."""
        if not self.has_edge:
            return False
        factor = small.cholesky(covariance, self.least_variance)[..., None]
        nodes = (_Nodes.of(run, point, factor, self._grid, 0) for run in self.runs)
        return not all(np.isfinite(own.rows.value()).all() for own in nodes)

    def conditionals(self, points: Array, covariances: Covariances) -> list[Conditional]:
        factor = small.cholesky(covariances[0], self.least_variance)[..., None]
        modes, spreads = [], []
        for run in self.runs:
            rows = ShiftedRows.at(run.likelihood, points)
            u, root = run.mode(rows, factor, tolerance=1e-12)
            modes.append(small.times(factor, u))
            spreads.append(small.times(factor, small.transposed(root)))
        spread = np.concatenate(spreads, axis=-1)
        covariance = small.times(spread, small.transposed(spread))
        return [Conditional(np.concatenate(modes, axis=-1), covariance)]


def _factor_changes(factor: Array, inverse: Array, changes: Array) -> Array:
    """dF = F Φ(F⁻¹ dΣ F⁻ᵀ), which stays finite as a direction of Σ vanishes."""
    inverse = inverse[..., None]
    whitened = small.times(inverse, small.times(changes, small.transposed(inverse)))
    return small.times(factor[..., None], small.lower_half(whitened))


@dataclass(frozen=True)
class _Nodes:
    """A run of levels, evaluated at its nodes."""

    run: Levels
    basis: Array
    """(nodes, 1 + q): a 1, and the node z of the standard normal."""
    placing: Array
    """(q, 1 + q, B, levels): u is this @ (1, z), so work on the nodes is by matrix products."""
    rows: RowValues
    masses: Array
    """(nodes, B, levels), relative to the highest of each level's integrand."""
    log_integrals: Array

    @staticmethod
    def of(
        run: Levels, points: Array, factor: Array, grid: tuple[Array, Array], order: int
    ) -> "_Nodes":
        """Heavy-tailed rows can give a level several modes. The nodes move to any higher one."""
        shifted, start = ShiftedRows.at(run.likelihood, points), None
        z, log_weights = grid
        basis, half_squares = np.vstack([np.ones(len(log_weights)), z]).T, (z * z).sum(axis=0) / 2
        for _ in range(2):
            mode, root = run.mode(shifted, factor, _CENTRED, start)
            placing = np.concatenate([mode[:, None], small.transposed(root)], axis=1)
            shifts = _product(basis, run.shift(small.times(factor, placing)))
            rows = shifted.evaluate(shifts, order)
            heights = run.total(rows.value())
            squares = small.times(small.transposed(placing), placing)
            heights -= _product(basis[:, :, None] * basis[:, None] / 2, squares)
            # Far out, a truncated row's density and tail both underflow.
            np.copyto(heights, -np.inf, where=~(heights < np.inf))
            top = heights.max(axis=0)
            if not (top > heights[half_squares.argmin()] + _HIGHER).any():
                break
            start = small.times(placing, basis.T[:, heights.argmax(axis=0)])
        heights += (log_weights + half_squares)[:, None, None]
        heights -= top
        masses = np.exp(np.fmax(heights, -np.inf, out=heights), out=heights)
        log_integrals = top + np.log(masses.sum(axis=0)) + small.log_diagonal(root)
        return _Nodes(run, basis, placing, rows, masses, log_integrals)

    @cached_property
    def weights(self) -> Array:
        """Each level's posterior over its nodes."""
        return self.masses / self.masses.sum(axis=0)

    @cached_property
    def row_weights(self) -> Array:
        return self.run.spread(self.weights)

    @cached_property
    def _scores(self) -> Array:
        return self.rows.score()

    def gradient_in_factor(self) -> Array:
        """Σ over levels of E[Zᵀ score uᵀ]: (q, q, B)."""
        moments = self.run.project(self._means(self.basis, self._scores))
        return np.einsum("iabl,kabl->ikb", moments, self.placing)

    def hessian(self, moves: Array) -> Array:
        """(B, k, k), where the last m coordinates change F by these `moves` (q, q, B, m).

        Each of those is as a coefficient, whose column zᵀ dF u is affine in the node.
        """
        run, basis, count = self.run, self.basis, moves.shape[-1]
        arguments, effects = (
            run.likelihood.arguments,
            np.einsum("ikbm,kabl->imabl", moves, self.placing),
        )
        slopes, inputs = run.shift(effects), len(arguments.jacobian)
        scores = np.empty((inputs + count, *self.weights.shape))
        by_node = np.einsum("na,imabl->imnbl", basis, effects)
        scores[inputs:] = np.einsum("imnbl,inbl->mnbl", by_node, run.project(self._scores))

        # The mean of the second derivatives, in the rows of those m coordinates.
        mean = np.empty((moves.shape[2], count, len(scores)))
        pairs = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)
        squares = self._means(pairs, self.rows.mixed(0)).reshape(-1, *slopes.shape[1:])
        mean[..., inputs:] = np.einsum(
            "mabr,nabr->bmn", slopes, np.einsum("acbr,ncbr->nabr", squares, slopes)
        )
        for own in arguments.predictors:
            columns = (
                np.ones((1, slopes.shape[-1])) if own.design is None else run.design(own.design)
            )
            rows = self.rows.score(own.argument) if own.argument else self._scores
            scores[own.inputs] = [run.total(rows * column) for column in columns]
            mixed = (
                self._means(basis, self.rows.mixed(own.argument)) if own.argument else squares[0]
            )
            mean[..., own.inputs] = np.einsum("mabr,abr->bmr", slopes, mixed) @ columns.T

        total = self._covariance(scores)
        total[:, inputs:] += mean
        total[:, :inputs, inputs:] += mean[..., :inputs].mT
        size = arguments.jacobian.shape[1]
        jacobian = np.vstack([arguments.jacobian, np.eye(count, size, size - count)])
        return self.rows.mean_hessian(self.row_weights) + jacobian.T @ total @ jacobian

    def _means(self, functions: Array, values: Array) -> Array:
        """Of the rows' values times each of some functions (nodes, f) of z: (f, B, rows)."""
        weighted = self.row_weights * values
        if np.isfinite(means := _product(functions.T, weighted)).all():
            return means
        # A node of no weight may hold anything.
        return _product(functions.T, np.where(self.row_weights == 0, 0.0, weighted))

    def _covariance(self, scores: Array) -> Array:
        """Of these (k, nodes, B, levels) over the nodes, summed over the levels: (B, k, k)."""
        scores = np.where(self.weights > 0, scores, 0.0)
        scores -= (scores * self.weights).sum(axis=1, keepdims=True)
        scores *= np.sqrt(self.weights)
        size, nodes, count, levels = scores.shape
        flat = scores.transpose(2, 0, 1, 3).reshape(count, size, nodes * levels)
        return flat @ flat.mT


def _product(left: Array, right: Array) -> Array:
    """Summed over all but the first axis of `left`, and all but the last two of `right`."""
    flat = left.reshape(len(left), -1)
    return (flat @ right.reshape(flat.shape[1], -1)).reshape(len(left), *right.shape[-2:])
