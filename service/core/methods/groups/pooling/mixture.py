"""A group's posterior: the mixture of its exact conditionals over the population's draws.

Means and variances are averages of conditional moments. For quantiles, neighbouring draws are
merged into a few dozen cells, each standing for one conditional with the cell's own mean and
variance, and that short mixture is integrated on a grid. Nothing is drawn for a group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy import special

from service.core.arrays import Array, Index, blocks
from service.core.engines.sampling.draws import Draws, Summary
from service.core.engines.sampling.replicates import error_variance
from service.core.methods.groups.pooling.pool import Extent, Moments, Pool

_DEFAULT_ESS = 2_000
# Merging cells moves a probability by less than the error of this many times `min_ess` draws.
_BEST_GAIN = 20
_CELL_REACH = 2.4
_CELLS = {1: (12,), 2: (8, 4), 3: (8, 3, 3)}
_GRID_STEP = 0.11
_GROUPS_AT_ONCE = 256
_SCORE_LIMIT = 8.3
_TAILS = np.array([0.05, 0.95])
_SPLITS = np.linspace(-12, 12, 25)
_NEARBY = np.linspace(-1, 1, 21)


@dataclass(frozen=True, slots=True)
class Cells:
    """The population's draws, in the order of the cells that they fall in."""

    values: list[Array]
    weights: Array
    starts: Index
    masses: Array
    """The weight of each cell."""
    by_run: Array
    """(N, runs): a draw's weight, in the column of its run."""
    draws: Draws

    @staticmethod
    def of(values: Sequence[Array], varying: Array, draws: Draws, fineness: float) -> "Cells":
        """Slice along each row of `varying` in turn, standardising it within the slices so far."""
        kept = np.flatnonzero(draws.weights > 1e-13)
        weights, cell = draws.weights[kept], np.zeros(len(kept), dtype=np.intp)
        for row, coarse in zip(varying[:, kept], _CELLS[len(varying)], strict=True):
            count, mass = round(coarse * fineness), np.bincount(cell, weights) + 1e-300
            centred = row - (np.bincount(cell, weights * row) / mass)[cell]
            sd = np.sqrt(np.bincount(cell, weights * centred**2) / mass) + 1e-300
            place = (centred / (2 * _CELL_REACH * sd)[cell] + 0.5) * count
            cell = cell * count + place.clip(0, count - 1).astype(np.intp)
        order = cell.astype(np.int16).argsort(kind="stable")
        kept, weights = kept[order], weights[order]
        starts = np.flatnonzero(np.diff(cell[order], prepend=-1))
        by_run = np.zeros((len(kept), draws.runs))
        by_run[np.arange(len(kept)), kept * draws.runs // len(draws.weights)] = weights
        masses = np.add.reduceat(weights, starts)
        return Cells([value[kept] for value in values], weights, starts, masses, by_run, draws)

    def average(self, values: Array) -> Array:
        """Within each cell: (rows, N) to (rows, cells)."""
        return np.add.reduceat(values * self.weights, self.starts, axis=1) / self.masses

    def error_variance(self, run_totals: Array, if_independent: Array) -> Array:
        """A chain's draws are no better than its runs show, whatever their number."""
        cap = if_independent + (np.inf if self.draws.kind == "chains" else 0)
        return error_variance(run_totals, cap, self.draws)


@dataclass(frozen=True, slots=True)
class Grid:
    """Each group's mixture at points centre + scale × sinh(t), for evenly spaced t: (groups, M)."""

    points: Array
    """On the scale of the conditional's transform, less `centre`."""
    centre: Array
    parts: Array
    """(groups, cells, M): the share of each cell's conditional that each point holds."""
    masses: Array
    edges: Array
    """Between neighbouring points: (groups, M − 1)."""
    scores: Array
    """Φ⁻¹ of the mass below each edge, in which the edges are nearly linear."""

    def quantiles(self, probabilities: Array) -> Array:
        """For probabilities that all groups share, or a row of them for each."""
        apart = 4 * _SCORE_LIMIT * np.arange(len(self.scores))[:, None]
        wanted = special.ndtri(probabilities).clip(self.scores[:, :1], self.scores[:, -1:])
        found = np.interp(wanted + apart, (self.scores + apart).ravel(), self.edges.ravel())
        return found + self.centre


class Mixtures:
    """The posteriors of the kinds of group that have rows."""

    def __init__(
        self, pool: Pool, values: Sequence[Array], varying: Array, draws: Draws, min_ess: float
    ) -> None:
        wanted = max(min_ess, _DEFAULT_ESS)
        self._pool, self._best_ess = pool, _BEST_GAIN * wanted
        self._fineness = (wanted / _DEFAULT_ESS) ** 0.25
        self._cells = Cells.of(values, varying, draws, self._fineness)

    def summarise(self, kinds: Index, level: float, quantiles: Sequence[float]) -> Summary:
        parts = [
            self._summarise(kinds[block], level, quantiles)
            for block in blocks(len(kinds), values=max(int(_GROUPS_AT_ONCE / self._fineness**4), 1))
        ]
        names = (field.name for field in fields(Summary))
        return Summary(*(np.concatenate([getattr(p, name) for p in parts]) for name in names))

    def _summarise(self, kinds: Index, level: float, quantiles: Sequence[float]) -> Summary:
        cells, to_value = self._cells, self._pool.conditional.transform.to_value
        mean, error = np.empty((2, len(kinds)))
        shifts, variances = np.empty((2, len(kinds), len(cells.masses)))
        for block in blocks(len(kinds), len(cells.weights)):
            given = self._pool.moments(cells.values, kinds[block])
            first = given.mean[:, :1]
            centred = given.mean - first
            excess = centred @ cells.weights
            centred -= excess[:, None]
            squares = centred * centred
            mean[block], shifts[block] = first[:, 0] + excess, cells.average(centred)
            variances[block] = cells.average(squares + given.variance)
            error[block] = cells.error_variance(centred @ cells.by_run, squares @ cells.weights**2)
        variance = variances @ cells.masses
        within = np.maximum(variances - shifts**2, 1e-12 * variances)

        outside = 1 - level
        wanted = np.array([0.5, outside / 2, 1 - outside / 2, *quantiles])
        least = np.clip(1e-3 * np.minimum(wanted, 1 - wanted).min(), 1e-15, 1e-6)
        grid = self._grid(Moments(mean[:, None] + shifts, within), least)
        found = to_value(grid.quantiles(wanted))
        return Summary(
            mean=mean,
            sd=np.sqrt(variance),
            median=found[:, 0],
            interval=found[:, 1:3],
            hdi=self._shortest(grid, level),
            quantiles=found[:, 3:],
            mcse=np.sqrt(error),
            ess_bulk=np.fmin(variance / error, self._best_ess),
            ess_tail=self._tail_ess(grid),
            r_hat=np.sqrt(1 + np.nan_to_num(cells.draws.runs * error / variance)),
            tail_shape=np.full(len(kinds), np.nan),
        )

    def _grid(self, moments: Moments, least: float) -> Grid:
        """It leaves out no more than `least` of the mass for any one cell."""
        pool, weights = self._pool, self._cells.masses
        arguments = pool.matched(moments)
        extent = pool.extent(arguments, np.maximum(np.log(weights / least), 0.1))
        centre, scale, steps = _spacing(extent, weights, _GRID_STEP / self._fineness)
        points = scale * np.sinh(steps)
        parts = np.empty((len(points), len(weights), points.shape[1]))
        for block in blocks(len(points), parts[0].size):
            at = (centre[block] + points[block])[:, None]
            log = pool.conditional.log_density(at, *(a[block, :, None] for a in arguments))
            log -= np.fmax.reduce(log, axis=2, keepdims=True)
            # Terms that underflow are slow, and count for nothing.
            np.exp(np.fmax(log, -60.0, out=log), out=parts[block])
        parts *= np.cosh(steps)[:, None]
        # A conditional that is too narrow for the grid keeps its mass, at the nearest point.
        parts /= parts.sum(axis=2, keepdims=True)
        masses = weights @ parts
        # Euler and Maclaurin's correction to the midpoint rule.
        below = masses.cumsum(axis=1)[:, :-1]
        correction = np.diff(masses, axis=1) / 24
        room = np.minimum(masses[:, 1:], masses[:, :-1]) / 2
        below = (below + correction.clip(-room, room)) / masses.sum(axis=1, keepdims=True)
        scores = special.ndtri(below.clip(0, 1)).clip(-_SCORE_LIMIT, _SCORE_LIMIT)
        edges = scale * np.sinh((steps[:, 1:] + steps[:, :-1]) / 2)
        return Grid(points, centre, parts, masses, edges, scores)

    def _shortest(self, grid: Grid, level: float) -> Array:
        """Search how the mass outside is split between the tails, coarsely and then finely."""
        to_value, each = self._pool.conditional.transform.to_value, np.arange(len(grid.masses))
        best = np.zeros(len(each))
        for offsets in (_SPLITS, _NEARBY):
            splits = best[:, None] + offsets
            below = (1 - level) * special.expit(splits)
            ends = to_value(grid.quantiles(np.hstack((below, below + level))))
            ends = ends.reshape(len(each), 2, -1)
            chosen = (ends[:, 1] - ends[:, 0]).argmin(axis=1)
            best = splits[each, chosen]
        return ends[each, :, chosen]

    def _tail_ess(self, grid: Grid) -> Array:
        """From how each run's estimate of the mass below the 5% and 95% quantiles varies."""
        cells, masses = self._cells, grid.masses[:, :, None]
        below = ((_TAILS - masses.cumsum(axis=1)) / masses + 1).clip(0, 1)
        excess = (grid.parts @ below - _TAILS).mT
        error = cells.error_variance(
            excess @ np.add.reduceat(cells.by_run, cells.starts),
            excess**2 @ np.add.reduceat(cells.weights**2, cells.starts),
        )
        return np.fmin(_TAILS[0] * _TAILS[1] / error.max(axis=1), self._best_ess)


def _spacing(extent: Extent, weights: Array, step: float) -> tuple[Array, Array, Array]:
    """Each group's centre and scale, and the values of t that cover every cell's conditional."""
    first = extent.centre[:, :1]
    centre = first + (extent.centre - first) @ weights[:, None]
    scatter = (extent.centre - centre) ** 2 @ weights[:, None]
    scale = np.exp(np.log(extent.width**2 + scatter) @ weights[:, None] / 2)
    low = np.arcsinh((extent.low.min(axis=1, keepdims=True) - centre) / scale) - step
    high = np.arcsinh((extent.high.max(axis=1, keepdims=True) - centre) / scale) + step
    count = int(np.clip((high - low).max() / step, 32, 60 / step))
    return centre, scale, low + (high - low) * np.linspace(0, 1, count)
