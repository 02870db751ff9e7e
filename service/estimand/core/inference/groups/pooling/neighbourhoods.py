"""The population's draws, gathered into cells of neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.diagnostics.replicates import error_variance
from estimand.core.engines.draws import Draws
from estimand.core.numerics.arrays import Array, Index

_REACH = 3.0  # in sds; the outermost slices take whatever lies further
_LOG_WIDTH = 0.3  # scales within 35% of each other mix to nearly the same family
_LOCATION_SLICES = 6  # one sd each
_FEWEST_SLICES, _MOST_SLICES = 4, 24  # to merge in pairs; and to leave many draws in a cell
_MOST_RUNS = 16  # enough to measure an error, and each costs a pass over the groups
_WEIGHTLESS = 1e-13  # all such draws together move no summary


@dataclass(frozen=True, slots=True)
class Axis:
    """A coordinate of the draws, along which they are sliced."""

    values: Array
    is_logarithm: bool

    def slices(self, sd: float) -> int:
        """Merging conditionals of unlike scales costs accuracy; of unlike locations, little."""
        wanted = 2 * _REACH * sd / _LOG_WIDTH if self.is_logarithm else _LOCATION_SLICES
        return 2 * round(min(max(wanted, _FEWEST_SLICES), _MOST_SLICES) / 2)


@dataclass(frozen=True, slots=True)
class Cells:
    """Draws are in the order of their cells."""

    values: list[Array]
    weights: Array
    starts: Index
    masses: Array
    """The weight of each cell."""
    merging: Array
    """(cells, coarse cells): each one's share of a cell that is twice as wide on every axis."""
    by_run: Array
    """(N, runs): a draw's weight, in the column of its run. Many runs share the columns."""
    draws: Draws

    @staticmethod
    def of(values: Sequence[Array], axes: Sequence[Axis], draws: Draws, fineness: int) -> "Cells":
        kept = np.flatnonzero(draws.weights > _WEIGHTLESS)
        weights = draws.weights[kept]
        cell, coarse = _slice(axes, kept, weights, fineness)
        order = cell.astype(np.min_scalar_type(cell.max())).argsort(kind="stable")
        kept, weights, cell = kept[order], weights[order], cell[order]
        starts = np.flatnonzero(np.concatenate(([True], cell[1:] != cell[:-1])))
        masses, coarse = np.add.reduceat(weights, starts), coarse[order[starts]]
        merging = (coarse[:, None] == np.flatnonzero(np.bincount(coarse))) * masses[:, None]
        run, runs = kept * draws.runs // len(draws.weights), min(draws.runs, _MOST_RUNS)
        by_run, draws = np.zeros((len(kept), runs)), replace(draws, runs=runs)
        by_run[np.arange(len(kept)), run % runs] = weights
        ordered = [value[kept] for value in values]
        return Cells(ordered, weights, starts, masses, merging / merging.sum(axis=0), by_run, draws)

    def average(self, values: Array) -> Array:
        """Within each cell: (rows, N) to (rows, cells)."""
        return np.add.reduceat(values * self.weights, self.starts, axis=1) / self.masses

    def error_variance(self, run_totals: Array, if_independent: Array) -> Array:
        """A chain's draws are no better than its runs show, whatever their number."""
        cap = if_independent + (np.inf if self.draws.kind == "chains" else 0)
        return error_variance(run_totals, cap, self.draws)


def _slice(axes: Sequence[Axis], kept: Index, weights: Array, fineness: int) -> tuple[Index, Index]:
    """Each draw's cell and coarse cell. An axis is standardised within the slices before it."""
    cell = coarse = np.zeros(len(kept), dtype=np.intp)
    for axis in axes:
        values, mass = axis.values[kept], np.bincount(cell, weights) + 1e-300
        centred = values - (np.bincount(cell, weights * values) / mass)[cell]
        sd = np.sqrt(np.bincount(cell, weights * centred**2) / mass) + 1e-300
        count = axis.slices(float(mass @ sd)) * fineness
        place = (centred * (count / (2 * _REACH * sd))[cell] + count / 2).clip(0, count - 1)
        cell = cell * count + place.astype(np.intp)
        coarse = coarse * count + place.astype(np.intp) // 2
    return cell, coarse
