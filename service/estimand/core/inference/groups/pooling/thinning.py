"""A group's posterior as a mixture of conditionals at a few of the population's draws.

The more groups there are, the better the population is known, and the fewer draws each one needs.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from estimand.core.engines.diagnostics.summaries import CLIPPED
from estimand.core.engines.draws import DrawSummary
from estimand.core.inference.groups.pooling.grid import ONE_DRAW, Grid, Integrals
from estimand.core.inference.groups.pooling.pool import PopulationDraws
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.problem import Problem

# The first count of draws fills one block, whose cost is mostly fixed, within these limits.
_COMPONENTS_AT_ONCE, _FIRST_COUNTS = 2**12, (16, 256)


@dataclass(frozen=True, slots=True)
class Thinned:
    """One draw from each of some equal strata, in their order; or every draw."""

    population: PopulationDraws
    values: Sequence[Array]
    weights: Array
    is_whole: bool

    @staticmethod
    def of(population: PopulationDraws, by: Sequence[Array], count: int) -> "Thinned":
        weights, is_whole = population.draws.weights, count >= population.ess
        if is_whole:
            chosen = np.flatnonzero(weights > 0)
            weights = weights[chosen]
        else:
            order = _serpentine(*by, weights=weights, slices=math.isqrt(count))
            chosen = order[weights[order].cumsum().searchsorted((np.arange(count) + 0.5) / count)]
            weights = np.full(count, 1 / count)
        return Thinned(population, [row[chosen] for row in population.values], weights, is_whole)

    def summary(self, grid: Grid, problem: Problem) -> DrawSummary:
        centre, runs = grid.link.to_value(grid.centre), self.population.draws.runs
        low, high = grid.quantiles(np.array([CLIPPED, 1 - CLIPPED])).T[:, :, None]
        distances = grid.link.to_value(grid.centre + grid.points).clip(low, high) - centre
        shift = np.vecdot(grid.masses, distances)
        distances -= shift[:, None]
        variance = np.vecdot(grid.masses, distances**2)
        mcse = np.sqrt(self._error_variance(np.matvec(grid.parts, distances)))
        errors = self._error_variance(grid.excess_below()) / ONE_DRAW
        return grid.summary(problem, centre[:, 0] + shift, variance, mcse, errors, runs)

    def _error_variance(self, centred: Array) -> Array:
        """Of a mean over the draws: the sampler's, and thinning's by successive differences."""
        sampling = centred**2 @ self.weights / self.population.ess
        if self.is_whole:
            return sampling
        return sampling + (np.diff(centred) ** 2).mean(axis=-1) / (2 * len(self.weights))


def _serpentine(first: Array, second: Array, *, weights: Array, slices: int) -> Index:
    """Through equal slices of `first`, up and down `second` in turn: neighbours share both."""
    order = first.argsort()
    place = ((weights[order].cumsum() - weights[order] / 2) * slices).astype(np.intp)
    return order[np.lexsort((np.where(place % 2, -1, 1) * second[order], place))]


def until_precise(
    integrate: Callable[[Index, Thinned], Iterable[Integrals]],
    kinds: Index,
    population: PopulationDraws,
    by: Sequence[Array],
    min_ess: float,
) -> Iterator[Integrals]:
    """Integrate over strata of `by`, and over three times as many where `min_ess` is not met."""
    count = int(np.clip(_COMPONENTS_AT_ONCE // len(kinds), *_FIRST_COUNTS))
    while kinds.size:
        thinned, is_short = Thinned.of(population, by, count), np.zeros(len(kinds), dtype=bool)
        for block in blocks(len(kinds), len(thinned.weights), _COMPONENTS_AT_ONCE):
            for found in integrate(kinds[block], thinned):
                is_short[block] |= np.fmin(found.summary.ess_bulk, found.summary.ess_tail) < min_ess
                yield found
            if not (block.start or thinned.is_whole) and is_short[block].mean() > 0.5:
                # Most of the first block fell short, and so would most of the others.
                is_short[block.stop :] = True
                break
        kinds, count = kinds[is_short & (not thinned.is_whole)], 3 * count
