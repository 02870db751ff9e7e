"""One factor's levels with their rows side by side, and the mode of each level's effects.

A level's effects are b = F u, with F Fᵀ = Σ and u standard normal.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from estimand.core.design.factors import Factor
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.elimination import inverse_level_root
from estimand.core.model.multilevel.shifted_rows import ShiftedRows, runs_of_rows
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index, Mask

# Runs of levels hold about this many rows, over the square of a level's effects: with their nodes,
# what fits the processor's cache.
_RUN_ROWS = 20_000
# Steps in all, and steps that go down. More of those mean a spike at the edge of the support.
_MOST_STEPS, _MOST_SETBACKS = 60, 15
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
        height, step, setbacks = np.full_like(u[0], -np.inf), np.zeros_like(u), 0
        share, decrement = np.ones_like(u[0]), np.zeros_like(u[0])
        for count in range(_MOST_STEPS):
            effects = small.times(factor, u)
            value, score, information = rows.in_shift(self.shift(effects))
            reached, score = self.total(value) - (u * u).sum(axis=0) / 2, self.project(score)
            precision = np.array([self.project(information * column) for column in self.columns])
            root = inverse_level_root(precision, factor)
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
            if not (kept := going.max(axis=1)).any() or setbacks > _MOST_SETBACKS:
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
        root = inverse_level_root(precision, factor)
        return _solve(root, small.times(small.transposed(factor), linear))

    def _search_support(self, rows: ShiftedRows, factor: Array) -> tuple[Array, Mask]:
        """The highest of a few u along the first effect, and whether its rows are all possible."""
        along = factor[0] / np.linalg.norm(factor[0], axis=0)
        effects = small.times(factor, along).repeat(len(self.sizes), axis=-1)
        distances = _SEARCH[:, None, None]
        values = self.total(rows.evaluate(distances * self.shift(effects), 0).value())
        heights = np.where(np.isfinite(values), values - distances**2 / 2, -np.inf)
        return _SEARCH[heights.argmax(axis=0)] * along, heights.max(axis=0) > -np.inf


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
