"""A group's posterior: the mixture of its exact conditionals over the population's draws.

Nothing is drawn for a group. Its mean and variance are averages of conditional moments. For its
quantiles, each cell of draws stands for one conditional with the cell's own mean and variance.
What that costs is measured against cells twice as wide, and counted in the effective sample size.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from estimand.core.engines.draws import Draws, Summary
from estimand.core.inference.groups.pooling.cells import Axis, Cells
from estimand.core.inference.groups.pooling.grid import Grid
from estimand.core.inference.groups.pooling.pool import Moments, Pool
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.problem import Problem

_CHECKED = np.array([0.05, 0.95, 0.25, 0.5, 0.75])
_COMPONENTS_AT_ONCE = 2**13
# The grid's step is chosen to place quantiles as well as this many draws would, at the least.
_GRID_STEP, _GRID_ESS = 0.15, 100_000
# Cells are halved while merging alone would leave less than this many times `min_ess`.
_MARGIN = 3
_FINENESS = (1, 2, 4)


@dataclass(frozen=True, slots=True)
class Mixed:
    """The posteriors of some kinds. Where a kind is not `settled`, a better one follows."""

    kinds: Index
    summary: Summary
    grid: Grid
    settled: np.ndarray


def mixtures(
    pool: Pool,
    kinds: Index,
    values: Sequence[Array],
    axes: Sequence[Axis],
    draws: Draws,
    problem: Problem,
) -> Iterator[Mixed]:
    """For `kinds` that have rows, given the `values` of the population's parameters."""
    for fineness in _FINENESS:
        cells, left = Cells.of(values, axes, draws, fineness), []
        for block in blocks(len(kinds), len(cells.masses), _COMPONENTS_AT_ONCE):
            found = _mix(pool, kinds[block], cells, problem)
            left.append(found.kinds[~found.settled])
            yield found
        kinds = np.concatenate(left)
        if not kinds.size:
            return


def _mix(pool: Pool, kinds: Index, cells: Cells, problem: Problem) -> Mixed:
    mean, error = np.empty((2, len(kinds)))
    shifts, squares = np.empty((2, len(kinds), len(cells.masses)))
    for block in blocks(len(kinds), len(cells.weights), 2**14):
        given = pool.moments(cells.values, kinds[block])
        mean[block] = given.mean @ cells.weights / cells.masses.sum()
        centred = given.mean - mean[block, None]
        between = centred * centred
        shifts[block], squares[block] = map(cells.average, (centred, between + given.variance))
        error[block] = cells.error_variance(centred @ cells.by_run, between @ cells.weights**2)
    variance = squares @ cells.masses

    shifts, squares = (np.hstack((part, part @ cells.merging)) for part in (shifts, squares))
    components = Moments(mean[:, None] + shifts, np.maximum(squares - shifts**2, 1e-12 * squares))
    weights = np.concatenate((cells.masses, np.zeros(cells.merging.shape[1])))
    outside = 1 - problem.level
    wanted = np.array([0.5, outside / 2, 1 - outside / 2, *problem.quantiles])
    least = min(max(1e-3 * np.minimum(wanted, 1 - wanted).min(), 1e-15), 1e-6)
    grid_ess = max(_GRID_ESS, 10 * problem.min_ess)
    grid = Grid.of(pool, components, weights, least, _GRID_STEP * (_GRID_ESS / grid_ess) ** 0.25)

    sampling, merging = _quantile_errors(grid, cells)
    ess = 1 / (sampling + merging + 1 / grid_ess)
    found = grid.quantiles(wanted)
    summary = Summary(
        mean=mean,
        sd=np.sqrt(variance),
        median=found[:, 0],
        interval=found[:, 1:3],
        hdi=grid.shortest(problem.level),
        quantiles=found[:, 3:],
        mcse=np.sqrt(error),
        ess_bulk=np.fmin(variance / error, ess[:, 2:].min(axis=1)),
        ess_tail=ess[:, :2].min(axis=1),
        r_hat=np.sqrt(1 + np.fmax(cells.draws.runs * error / variance, 0)),
        tail_shape=np.full(len(kinds), np.nan),
    )
    return Mixed(kinds, summary, grid, merging.max(axis=1) * _MARGIN * problem.min_ess <= 1)


def _quantile_errors(grid: Grid, cells: Cells) -> tuple[Array, Array]:
    """Squared errors of the mass below some quantiles, from sampling and from merging, as 1 / ESS.

    Doubling the cells multiplies merging's error by four; it is taken here to do so by three.
    """
    count, one_draw = len(cells.masses), _CHECKED * (1 - _CHECKED)
    excess = grid.below(_CHECKED) - _CHECKED[:, None]
    fine, coarse = excess[..., :count], excess[..., count:]
    sampling = cells.error_variance(
        fine @ np.add.reduceat(cells.by_run, cells.starts),
        fine**2 @ np.add.reduceat(cells.weights**2, cells.starts),
    )
    merging = (coarse @ (cells.masses @ (cells.merging > 0)) / 2) ** 2
    return sampling / one_draw, merging / one_draw
