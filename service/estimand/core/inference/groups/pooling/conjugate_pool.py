"""A conjugate population: a group's posterior is a mixture of exact conditionals.

Nothing is drawn for a group. Its mean and variance are averages of conditional moments over the
population's draws (Rao–Blackwellisation). For its quantiles, each cell of draws stands for one
conditional with the cell's own mean and variance. What that costs is measured against cells twice
as wide, and counted in the effective sample size.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from estimand.core.families.base.family import Family
from estimand.core.inference.groups.pooling.grid import ONE_DRAW, Extent, Grid, Integrals, depths
from estimand.core.inference.groups.pooling.neighbourhoods import Cells
from estimand.core.inference.groups.pooling.pool import Pool, PopulationDraws
from estimand.core.numerics.arrays import Array, Index, Mask, blocks
from estimand.core.problem import Problem

# Sizes of the blocks that keep a grid, and the conditional moments, in the processor's cache.
_COMPONENTS_AT_ONCE, _MOMENTS_AT_ONCE = 2**13, 2**14
# Cells are halved, at most twice, while merging takes over this share of the error allowed.
_MERGING_SHARE = 1 / 3
_FINENESS = (1, 2, 4)


@dataclass(frozen=True, slots=True)
class ConditionalMoments:
    mean: Array
    variance: Array


class ConjugatePool(Pool):
    """Each group has one parameter of its own."""

    conditional: Family
    """The family of the population, and so of a group's parameter given the population."""

    @abstractmethod
    def moments(self, values: Sequence[Array], kinds: Index) -> ConditionalMoments:
        """Of θ given each of N values of the population's parameters: (kinds, N)."""

    @abstractmethod
    def matched(self, moments: ConditionalMoments) -> list[Array]:
        """The arguments at which `conditional` has these moments."""

    @abstractmethod
    def extent(self, arguments: Sequence[Array], depth: Array) -> Extent:
        """With at most exp(−depth) of the mass beyond each end."""

    def draw(self, values: Sequence[Array], kinds: Index, rng: np.random.Generator) -> list[Array]:
        moments = self.moments(values, kinds)
        return [self.conditional.draw(rng, moments.mean.shape, *self.matched(moments))]

    def posteriors(
        self, kinds: Index, population: PopulationDraws, problem: Problem
    ) -> Iterator[Integrals]:
        for fineness in _FINENESS:
            cells = Cells.of(population.values, population.axes, population.draws, fineness)
            too_coarse = np.zeros(len(kinds), dtype=bool)
            for block in blocks(len(kinds), len(cells.masses), _COMPONENTS_AT_ONCE):
                found, too_coarse[block] = self._mixtures(kinds[block], cells, problem)
                yield found
            kinds = kinds[too_coarse]
            if not kinds.size:
                return

    def _mixtures(self, kinds: Index, cells: Cells, problem: Problem) -> tuple[Integrals, Mask]:
        """The posteriors, and which of them need finer cells."""
        mean, mcse, shifts, squares = self._cell_moments(kinds, cells)
        grid = self._grid(mean, shifts, squares, cells, problem)
        sampling, merging = _quantile_errors(grid, cells)
        variance, errors = squares @ cells.masses, sampling + merging
        summary = grid.summary(problem, mean, variance, mcse, errors, cells.draws.runs)
        too_coarse = merging.max(axis=1) * problem.min_ess > _MERGING_SHARE
        return Integrals(self.names[0], kinds, summary, grid), too_coarse

    def _cell_moments(self, kinds: Index, cells: Cells) -> tuple[Array, Array, Array, Array]:
        """E θ and its error; then E (θ − E θ) and E (θ − E θ)² in each cell."""
        mean, error = np.empty((2, len(kinds)))
        shifts, squares = np.empty((2, len(kinds), len(cells.masses)))
        for block in blocks(len(kinds), len(cells.weights), _MOMENTS_AT_ONCE):
            given = self.moments(cells.values, kinds[block])
            mean[block] = given.mean @ cells.weights / cells.masses.sum()
            centred = given.mean - mean[block, None]
            between = centred * centred
            shifts[block], squares[block] = map(cells.average, (centred, between + given.variance))
            error[block] = cells.error_variance(centred @ cells.by_run, between @ cells.weights**2)
        return mean, np.sqrt(error), shifts, squares

    def _grid(
        self, mean: Array, shifts: Array, squares: Array, cells: Cells, problem: Problem
    ) -> Grid:
        """The components are the cells and then, with no weight, the coarse cells."""
        shifts, squares = (np.hstack((part, part @ cells.merging)) for part in (shifts, squares))
        variances = np.maximum(squares - shifts**2, 1e-12 * squares)
        arguments = self.matched(ConditionalMoments(mean[:, None] + shifts, variances))
        weights = np.concatenate((cells.masses, np.zeros(cells.merging.shape[1])))

        def log_density(block: slice, y: Array) -> Array:
            return self.conditional.log_density(y, *(a[block, :, None] for a in arguments))

        extent = self.extent(arguments, depths(weights, problem))
        return Grid.of(self.conditional.transform, log_density, extent, weights, problem)


def _quantile_errors(grid: Grid, cells: Cells) -> tuple[Array, Array]:
    """Squared errors of the mass below some quantiles, from sampling and from merging, as 1 / ESS.

    Doubling the cells multiplies merging's error by four; it is taken here to do so by three.
    """
    fine, coarse = np.split(grid.excess_below(), [len(cells.masses)], axis=2)
    sampling = cells.error_variance(
        fine @ np.add.reduceat(cells.by_run, cells.starts),
        fine**2 @ np.add.reduceat(cells.weights**2, cells.starts),
    )
    merging = (coarse @ (cells.masses @ (cells.merging > 0)) / 2) ** 2
    return sampling / ONE_DRAW, merging / ONE_DRAW
