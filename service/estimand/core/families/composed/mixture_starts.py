"""Starts for a mixture: many ways to split the rows, each improved by a few steps of EM.

Nothing is random. All splits of all problems are one batch, and the M step is the family's own
start on weighted rows, which is its MLE wherever a formula gives that.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from estimand.core import work
from estimand.core.families.base.family import Family
from estimand.core.families.base.sample import Sample
from estimand.core.numerics.arrays import Array, Index, Mask, blocks, spread_rows
from estimand.core.numerics.binning import bin_values
from estimand.core.numerics.links import LOG

# Twice as many rows as this show every hump that holds a hundredth of the weight or of the range.
_BINS = 128
# For each component after the first; steps, up to the fourth. See benchmarks/mixtures.py.
_SPLITS, _KEPT, _STEPS = 32, 8, 10
# What a row gives at first to the groups that it is not in, so that none starts empty or on a tie.
_LEAK = 1e-3
# A component whose weight is on fewer different values than this is closing in on one of them.
_FEWEST_VALUES = 1.5
# Fits whose log densities differ by less than this, on average over the rows, are on one hill.
_ALIKE = 0.005
# In log likelihood, in all and for each row. The climb after EM seldom gains so much on another's.
_BEHIND, _BEHIND_A_ROW = 20.0, 0.02
# EM saw only rough rows, so its best split has a second beside it whatever their heights.
_FEWEST_KEPT = 2
# Evenly spaced in rank. Every pair of splits is compared on them, so they are kept few.
_COMPARED_ROWS = 48
# Memberships held at a time: 2 MB, which stays in the processor's cache.
_HELD_VALUES = 2**18


def mixture_starts(
    base: Family, sample: Sample, known: Array, is_shared: Mask
) -> tuple[Array, Array]:
    """Weights (starts, problems, K) and coordinates (starts, problems, K, p), best start first.

    `known` (K, p) is the value of each fixed parameter, and NaN for the rest.
    """
    sample, count = in_order(base, sample), len(known)
    width = _SPLITS * (count - 1) * count * sample.y.shape[1]
    found = [
        _Splits(base, _some_problems(sample, run), known, is_shared).best()
        for run in blocks(len(sample.y), width, _HELD_VALUES)
    ]
    weights, coordinates, useful = (np.concatenate(parts, 1) for parts in zip(*found, strict=True))
    most = max(int(useful.sum(axis=0).max()), _FEWEST_KEPT)
    return weights[:most], coordinates[:most]


def in_order(base: Family, sample: Sample) -> Sample:
    """A few hundred rows that stand for all, from the lowest to the highest."""
    is_plain = sample.offset is None and sample.trials is None
    if is_plain and not base.support.integer and sample.y.shape[1] > 2 * _BINS:
        return Sample(*bin_values(sample.y, sample.weights, _BINS))
    order = np.broadcast_to(_heights(base, sample), sample.weights.shape).argsort(axis=1)

    def ordered(column: Array) -> Array:
        return np.take_along_axis(np.broadcast_to(column, order.shape), order, axis=1)

    firsts = np.arange(order.shape[1])
    if len(firsts) > 4 * _BINS:
        firsts = np.unique(np.append(spread_rows(len(firsts), 4 * _BINS), firsts[-1]))
    columns = (sample.y, sample.trials, sample.offset)
    y, trials, offset = (None if c is None else ordered(c)[:, firsts] for c in columns)
    assert y is not None
    return Sample(y, np.add.reduceat(ordered(sample.weights), firsts, axis=1), trials, offset)


def fitted_coordinates(base: Family, sample: Sample, weights: Array) -> Array:
    """The family's start (…, problems, p) under each set of `weights` (…, problems, rows)."""

    def repeated(column: Array | None) -> Array | None:
        if column is None or len(column) == 1:
            return column
        return np.broadcast_to(column, weights.shape).reshape(-1, weights.shape[-1])

    y, trials, offset = map(repeated, (sample.y, sample.trials, sample.offset))
    assert y is not None
    flat = weights.reshape(-1, weights.shape[-1])
    start = base.starts(Sample(y, flat, trials, offset), {})[0]
    found = np.empty((len(flat), len(start)))
    for j, (parameter, value) in enumerate(zip(base.parameters, start, strict=True)):
        found[:, j] = parameter.link.to_coordinate(np.asarray(value, dtype=float))
    return found.reshape(*weights.shape[:-1], -1)


def ranks_of(sample: Sample) -> Array:
    """The share of the weight that is below the middle of each of these ordered rows."""
    return (sample.weights.cumsum(axis=1) - sample.weights / 2) / sample.n[:, None]


@dataclass(frozen=True)
class _Splits:
    """Arrays are (components, splits, problems, …)."""

    base: Family
    sample: Sample
    known: Array
    is_shared: Mask

    def best(self) -> tuple[Array, Array, Array]:
        """Weights, coordinates, and whether each is worth a climb: (kept, problems, …)."""
        weights, coordinates = self._maximised(self._memberships())
        memberships, log_densities = self._expected(weights, coordinates)
        sound = np.ones(weights.shape[1:], dtype=bool)
        for _ in range(_STEPS * min(len(self.known) - 1, 3)):
            new_weights, new_coordinates = self._maximised(memberships)
            sound &= np.isfinite(new_coordinates).all(axis=(0, 3)) & ~self._collapses(memberships)
            weights = np.where(sound, new_weights, weights)
            coordinates = np.where(sound[..., None], new_coordinates, coordinates)
            memberships, log_densities = self._expected(weights, coordinates)
        heights = self.sample.mean(np.where(self.sample.weights > 0, log_densities, 0))
        kept, useful = self._distinct(np.nan_to_num(heights, nan=-np.inf), log_densities, sound)
        problems = np.arange(kept.shape[1])
        return (
            np.moveaxis(weights[:, kept, problems], 0, 2),
            np.moveaxis(coordinates[:, kept, problems], 0, 2),
            useful[kept, problems] * 1.0,
        )

    def _memberships(self) -> Array:
        """Runs of rows between cuts in rank or in value, and perhaps one more inside the others."""
        sample, count = self.sample, len(self.known)
        heights, ranks = _heights(self.base, sample), ranks_of(sample)
        values = (heights - heights[:, :1]) / (heights[:, -1:] - heights[:, :1])
        by_value, cuts, windows = _designs(count)
        places = np.where(by_value[:, None, None], values, ranks)
        groups = (places > cuts.T[:, :, None, None]).sum(axis=0)
        start, stop = windows.T[:, :, None, None]
        groups[(ranks > start) & (ranks < stop)] = count - 1
        return (groups == np.arange(count)[:, None, None, None]) * (1 - count * _LEAK) + _LEAK

    def _maximised(self, memberships: Array) -> tuple[Array, Array]:
        """The M step. A shared parameter takes the average of the components' own."""
        portions = memberships * self.sample.weights
        weights = portions.sum(axis=-1) / self.sample.n
        coordinates = fitted_coordinates(self.base, self.sample, portions)
        if self.is_shared.any():
            common = (weights[..., None] * coordinates).sum(axis=0)
            coordinates = np.where(self.is_shared, common, coordinates)
        for k, j in zip(*np.nonzero(~np.isnan(self.known)), strict=True):
            coordinates[k, ..., j] = self.base.parameters[j].link.to_coordinate(self.known[k, j])
        return weights, coordinates

    def _expected(self, weights: Array, coordinates: Array) -> tuple[Array, Array]:
        """The E step: each row's chance of each component, and its log density."""
        sample = self.sample
        arguments = list(np.moveaxis(coordinates @ self.base.loadings.T, -1, 0)[..., None])
        if sample.offset is not None:
            arguments[0] = arguments[0] + sample.offset
        if sample.trials is not None:
            arguments.append(sample.trials)
        terms = self.base.log_density(sample.y, *arguments) + np.log(weights)[..., None]
        work.EM_STEP.charge(terms.size)
        top = np.fmax.reduce(terms, axis=0)
        # Chances below e⁻⁵⁰ change nothing, and those that underflow are slow.
        terms = np.exp(np.fmax(terms - top, -50.0))
        total = terms.sum(axis=0)
        return terms / total, top + np.log(total)

    def _collapses(self, memberships: Array) -> Mask:
        if self.base.support.integer or len(self.base.parameters) - self.is_shared.sum() < 2:
            return np.zeros(memberships.shape[1:3], dtype=bool)
        portions = memberships * self._weights_by_value
        values = portions.sum(axis=-1) ** 2 / np.vecdot(portions, portions)
        return (values < _FEWEST_VALUES).any(axis=0)

    @cached_property
    def _weights_by_value(self) -> Array:
        """The last of each run of tied rows has the weight of them all."""
        reached = self.sample.weights.cumsum(axis=1)
        is_last = np.diff(_heights(self.base, self.sample), append=np.inf) != 0
        return np.diff(np.maximum.accumulate(reached * is_last, axis=1), prepend=0)

    def _distinct(self, heights: Array, log_densities: Array, sound: Mask) -> tuple[Index, Mask]:
        """The best splits (kept, problems). Those that are of no use go last.

        They have collapsed, or repeat a better one, or are far behind the best.
        """
        levels = (np.arange(_COMPARED_ROWS) + 0.5) / _COMPARED_ROWS
        rows = (ranks_of(self.sample)[:, None] < levels[:, None]).sum(axis=2)
        rows = np.minimum(rows, log_densities.shape[2] - 1)
        marks = np.take_along_axis(log_densities, rows[None], axis=2).astype(np.float32)
        alike = np.abs(marks[:, None] - marks).mean(axis=-1) < _ALIKE
        standing = np.lexsort((-heights, ~sound), axis=0).argsort(axis=0)
        repeats = (alike & (standing[:, None] > standing)).any(axis=1)
        shortfall = heights.max(axis=0, where=sound, initial=-np.inf) - heights
        is_behind = shortfall > np.maximum(_BEHIND_A_ROW, _BEHIND / self.sample.n)
        useful = sound & ~repeats & ~is_behind
        return np.lexsort((standing, ~useful), axis=0)[: _KEPT * (len(self.known) - 1)], useful


@cache
def _designs(count: int) -> tuple[Mask, Array, Array]:
    """For each split: whether its cuts are in value, the cuts (K − 1), and its window in rank.

    They follow a Kronecker sequence, which fills the cube evenly at any length. A split with a
    window has one cut fewer. Cuts in rank crowd towards the ends, where small components show.
    """
    index = np.arange(_SPLITS * (count - 1))
    roots = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37])
    steps = np.resize(roots, count + 1) * (1 + np.arange(count + 1) // len(roots))
    points = (0.5 + np.outer(index // 4, steps) + np.outer(index % 4, steps[::-1] / 4)) % 1
    by_value, has_window = index % 4 == 1, index % 4 >= 2
    cuts = np.where(by_value[:, None], points[:, 2:], np.sin(np.pi / 2 * points[:, 2:]) ** 2)
    cuts[0] = np.arange(1, count) / count
    cuts[has_window, -1] = np.inf
    length = 0.7 * 0.06 ** points[:, 1] * has_window
    start = points[:, 0] * (1 - length)
    return by_value, cuts, np.column_stack([start, start + length])


def _heights(base: Family, sample: Sample) -> Array:
    """What orders rows that differ in their trials, their exposure or their predictors."""
    offset = 0.0 if sample.offset is None else sample.offset
    if not base.support.integer:
        is_moved = base.additive or base.transform is LOG
        return sample.y - offset if is_moved else sample.y * np.exp(-offset)
    others = 1.0 if sample.trials is None else sample.trials - sample.y + 0.5
    return np.log((sample.y + 0.5) / others) - offset


def _some_problems(sample: Sample, run: slice) -> Sample:
    trials, offset = (None if c is None else c[run] for c in (sample.trials, sample.offset))
    return Sample(sample.y[run], sample.weights[run], trials, offset)
