"""One factor, by adaptive Gauss–Hermite quadrature: its levels are independent integrals.

A level's effects are b = F u, with F Fᵀ = Σ and u standard normal. The nodes are centred on the
mode of u, and scaled by the curvature there (Liu and Pierce, 1994). Derivatives are expectations
over the same nodes: the gradient is the mean score, and the Hessian is Louis's (1982).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from estimand.core.design.factors import Factor
from estimand.core.engines.target import ABSENT
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.integral import (
    Conditional,
    Covariances,
    Integrated,
    Integration,
)
from estimand.core.model.multilevel.nodes import normal_grid
from estimand.core.model.multilevel.shifted_rows import RowValues, ShiftedRows, runs_of_rows
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index, Mask, blocks

# Runs of levels hold about this many rows, over the square of a level's effects: with their nodes,
# what fits the processor's cache.
_RUN_ROWS = 20_000
_HELD_VALUES = 2**17
# A step of a tenth of a standard deviation leaves the mode a hundredth off, which nodes absorb.
_CENTRED = 0.1**2
# Steps in all, and steps that go down. More of those mean a spike at the edge of the support.
_MOST_STEPS, _MOST_SETBACKS = 60, 15
# In log density. A node that is so far above the centre is on the flank of a higher mode.
_HIGHER = 1.0
# In sds of the effect. A level that needs more than the last is as good as impossible.
_SEARCH = np.array([0.0, 1, -1, 2, -2, 4, -4, 8, -8])


@dataclass
class Levels:
    """A run of levels, with their rows adjacent."""

    likelihood: Likelihood
    columns: Array
    sizes: Index
    last: tuple[Array, Array] | None = field(default=None, init=False)
    """The rows' normal approximation at the last point, to start from: precision A, and A b̂."""

    @cached_property
    def _starts(self) -> Index:
        return self.sizes.cumsum() - self.sizes

    def total(self, values: Array) -> Array:
        """Over each level's rows, which are on the last axis."""
        return np.add.reduceat(values, self._starts, axis=-1)

    def spread(self, values: Array) -> Array:
        """From levels to their rows."""
        return values.repeat(self.sizes, axis=-1)

    def shift(self, effects: Array) -> Array:
        """What effects (q, …, levels) add to each row."""
        shift = self.spread(effects[0]) * self.columns[0]
        for effect, column in zip(effects[1:], self.columns[1:], strict=True):
            shift += self.spread(effect) * column
        return shift

    def project(self, values: Array) -> Array:
        """Zᵀ values, for each level: (q, …, levels)."""
        return np.array([self.total(values * column) for column in self.columns])

    def design(self, equation: int) -> Array:
        """Its columns over the whole run, from the terms that share out the rows."""
        terms = self.likelihood.terms
        columns = np.zeros((terms[0].designs[equation].width, self.columns.shape[1]))
        for term in terms:
            own = slice(None) if term.places is None else term.places
            columns[:, own] = term.designs[equation].dense()
        return columns

    def mode(
        self, rows: ShiftedRows, factor: Array, tolerance: float, start: Array | None = None
    ) -> tuple[Array, Array]:
        """û (q, B, levels), and the inverse of the Cholesky factor of the curvature there.

        Each level takes Newton's steps, and a shorter share of them after one that went down. It
        ends on a step whose squared length, in its own sds, is within the `tolerance`.
        """
        u = best = self._start(factor) if start is None else start
        modes, roots, live = np.empty_like(u), np.empty((len(u), *u.shape)), np.arange(u.shape[1])
        height, share, step, decrement = np.full(u.shape[1:], -np.inf), 1.0, 0 * u, 0.0
        setbacks = 0
        for count in range(_MOST_STEPS):
            effects = small.times(factor, u)
            value, score, information = rows.in_shift(self.shift(effects))
            reached, score = self.total(value) - (u * u).sum(axis=0) / 2, self.project(score)
            precision = np.array([self.project(information * column) for column in self.columns])
            root = _inverse_root(precision, factor)
            gradient = small.times(small.transposed(factor), score) - u
            newton = _solve(root, gradient)
            gain = (newton * gradient).sum(axis=0)
            rose = (reached >= height - 1e-9 * np.abs(reached)) & np.isfinite(reached + gain)
            if rose.all():
                best, height, step, decrement = u, reached, newton, gain
            else:
                setbacks += 1
                pairs = (u, best), (reached, height), (newton, step), (gain, decrement)
                best, height, step, decrement = (np.where(rose, *pair) for pair in pairs)
            share = np.where(rose, np.minimum(2 * share, 1), share / 4)
            u, going = best + share * step, np.where(rose, 1, share**2) * decrement > tolerance
            if not (count or rose.all()):
                inside, is_found = self._search_support(rows, factor)
                u, going = np.where(rose, u, inside), going | (is_found & ~rose)
            modes[:, live], roots[:, :, live] = u, root
            if not (kept := going.any(axis=1)).any() or setbacks > _MOST_SETBACKS:
                break
            if 2 * kept.sum() <= len(kept):
                # A sampler's few far points take many steps, which the others are spared.
                live, rows, factor = live[kept], rows.take(kept), factor[:, :, kept]
                u, best, step = u[:, kept], best[:, kept], step[:, kept]
                height, share, decrement = height[kept], share[kept], decrement[kept]
        if modes.shape[1] == 1:
            linear = small.times(precision, effects) + score
            self.last = (precision, linear) if np.isfinite(linear).all() else self.last
        return modes, roots

    def _start(self, factor: Array) -> Array:
        if self.last is None:
            return np.zeros((len(factor), factor.shape[2], len(self.sizes)))
        precision, linear = self.last
        root = _inverse_root(precision, factor)
        return _solve(root, small.times(small.transposed(factor), linear))

    def _search_support(self, rows: ShiftedRows, factor: Array) -> tuple[Array, Mask]:
        """The highest of a few u along the first effect, and whether its rows are all possible."""
        along = factor[0] / np.linalg.norm(factor[0], axis=0)
        effects = small.times(factor, along).repeat(len(self.sizes), axis=-1)
        distances = _SEARCH[:, None, None]
        values = self.total(rows.evaluate(distances * self.shift(effects), 0).value())
        heights = np.where(np.isfinite(values), values - distances**2 / 2, -np.inf)
        return _SEARCH[heights.argmax(axis=0)] * along, heights.max(axis=0) > -np.inf


def _inverse_root(precision: Array, factor: Array) -> Array:
    """L⁻¹ for L Lᵀ = I + Fᵀ A F, which is no flatter than the effects' own distribution."""
    whitened = small.times(small.transposed(factor), small.times(precision, factor))
    return small.lower_inverse(small.cholesky(small.plus_identity(whitened), 1.0))


def _solve(root: Array, vector: Array) -> Array:
    return small.times(small.transposed(root), small.times(root, vector))


def split_levels(likelihood: Likelihood, factor: Factor) -> list[Levels]:
    """Every level must have a row."""
    order, sizes = np.argsort(factor.codes, kind="stable"), np.bincount(factor.codes)
    ends = np.append(0, sizes.cumsum())
    marks = np.arange(0, ends[-1], _RUN_ROWS // factor.width**2)
    cuts = np.unique(np.append(ends.searchsorted(marks), len(sizes)))
    runs = zip(runs_of_rows(likelihood, order, ends[cuts]), cuts[:-1], cuts[1:], strict=True)
    return [
        Levels(own, factor.columns[:, order[ends[first] : ends[last]]], sizes[first:last])
        for own, first, last in runs
    ]


@dataclass(frozen=True)
class Quadrature:
    runs: list[Levels]
    nodes: int
    """Along each of a level's effects."""
    analytic: int
    least_variance: float
    """Stands for 0, so that F has an inverse."""
    integration: Integration = "quadrature"
    interval_nodes: int | None = None
    """As many as intervals need, where that is known."""

    @property
    def width(self) -> int:
        """How many effects a level has."""
        return len(self.runs[0].columns)

    @property
    def has_edge(self) -> bool:
        """Whether the rows' support ends at a point that moves with the effects."""
        return any(own.regular_above > -np.inf for own in self.runs[0].likelihood.family.parameters)

    @cached_property
    def _grid(self) -> tuple[Array, Array]:
        return normal_grid(self.nodes, self.width)

    @property
    def cost(self) -> int:
        return len(self._grid[1]) * sum(run.columns.shape[1] for run in self.runs)

    def for_intervals(self) -> "Quadrature":
        if self.interval_nodes is None:
            return self
        return replace(self, nodes=self.interval_nodes, interval_nodes=None)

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
            rows = ShiftedRows.at(run.likelihood, run.columns.shape[1], points)
            u, root = run.mode(rows, factor, tolerance=1e-12)
            modes.append(small.times(factor, u))
            spreads.append(small.times(factor, small.transposed(root)))
        spread = np.concatenate(spreads, axis=-1)
        covariance = small.times(spread, small.transposed(spread))
        return [Conditional(np.concatenate(modes, axis=-1), covariance)]


def _factor_changes(factor: Array, inverse: Array, changes: Array) -> Array:
    """dF = F Φ(F⁻¹ dΣ F⁻ᵀ), where Φ keeps the lower triangle and halves the diagonal."""
    inverse, mask = inverse[..., None], np.tri(len(factor)) - np.eye(len(factor)) / 2
    whitened = small.times(inverse, small.times(changes, small.transposed(inverse)))
    return small.times(factor[..., None], whitened * mask[..., None, None])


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
        shifted, start = ShiftedRows.at(run.likelihood, run.columns.shape[1], points), None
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
