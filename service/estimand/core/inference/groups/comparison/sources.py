"""Stratified draws of the compared quantity, for groups whose posteriors are independent."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy import special

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.draws import Draws
from estimand.core.engines.quantity import Quantity
from estimand.core.engines.sampling.lattice import shifted_lattices
from estimand.core.inference.conjugate import ExactPosterior
from estimand.core.inference.conjugate.law import Law
from estimand.core.inference.groups.comparison.comparing import parameter_that_is
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.interpolation import chebyshev_nodes
from estimand.core.numerics.links import Link, unbounded

# A series of this length, tabulated at so many steps, over normal scores as far as draws fall.
_NODES, _STEPS, _REACH = 24, 512, 5.5
_SMOOTH = 1e-4  # its last terms, as a share of the distance between the middle nodes


class DrawSource(Protocol):
    def at(self, places: Index, levels: Array) -> Array:
        """For the problems at `places` of a stack, the draws at `levels` (places, runs, n).

        A run's n levels fall one in each of n equal parts of (0, 1).
        """


@dataclass(frozen=True, slots=True)
class Inverted:
    """The quantiles of one parameter's exact posterior, or a function of them."""

    law: Law
    link: Link
    quantity: Quantity | None = None
    """None where the parameter itself is compared."""

    def at(self, places: Index, levels: Array) -> Array:
        """A quantile costs a microsecond, so it is interpolated, in normal scores, where smooth."""
        nodes, to_series, to_table = _interpolation()
        exact = self.link.to_coordinate(self.law.take(places).quantile(nodes[:, None])).T
        middle = exact[:, _NODES // 2, None]
        series = (exact - middle) @ to_series
        scores = special.ndtri(levels.reshape(len(places), -1)).clip(-_REACH, _REACH - 1e-9)
        share, step = np.modf((scores + _REACH) * (_STEPS / (2 * _REACH)))
        table = series @ to_table + middle
        below = step.astype(np.intp) + (_STEPS + 1) * np.arange(len(places))[:, None]
        low = table.take(below)
        coordinates = low + share * (table.take(below + 1) - low)
        width = exact[:, _NODES // 2] - exact[:, _NODES // 2 - 1]
        for row in np.flatnonzero(~(np.abs(series[:, -2:]).sum(axis=1) <= _SMOOTH * width)):
            found = self.law.take(places[row]).quantile(levels[row].ravel())
            coordinates[row] = self.link.to_coordinate(found)
        if self.quantity is None:
            return self.link.to_value(coordinates).reshape(levels.shape)
        points = np.nan_to_num(coordinates, posinf=700.0, neginf=-700.0).reshape(-1, 1)
        return self.quantity.values(points).reshape(levels.shape)


@dataclass(frozen=True, slots=True)
class OrderStatistics:
    """For a function of several parameters: exact draws, sorted, and evenly thinned."""

    exact: ExactPosterior
    quantity: Quantity
    rng: np.random.Generator
    spare: int
    """How many plain draws are made for each that is kept. A lattice needs none to spare."""

    def at(self, places: Index, levels: Array) -> Array:
        (_, runs, length), found = levels.shape, np.empty_like(levels)
        for row, place in enumerate(places.tolist()):
            points = self._on_lattices(place, runs, length)
            if points is None:
                points = self.exact.points(self.rng, runs * length * self.spare, place)
            ordered = np.sort(self.quantity.values(points).reshape(runs, -1))
            ranks = (levels[row] * ordered.shape[1]).astype(np.intp)
            found[row] = np.take_along_axis(ordered, ranks, 1)
        return found

    def _on_lattices(self, place: int, runs: int, length: int) -> Array | None:
        """Each independent part of the posterior takes one of a lattice's dimensions."""
        size = self.exact.model.layout.size
        dimensions = iter(shifted_lattices(length, runs, size, self.rng))

        def values_of(law: Law) -> Array:
            source, levels = Inverted(law, law.link), next(dimensions).reshape(1, runs, length)
            return source.at(np.zeros(1, dtype=np.intp), levels).reshape(-1, 1)

        return self.exact.points_from(values_of, place)


@dataclass(frozen=True, slots=True)
class Resampled:
    """Sampled posteriors, whose draws are `stratified` already."""

    ordered: Array
    """(problems, runs, n)."""

    def at(self, places: Index, levels: Array) -> Array:
        strata = (levels * levels.shape[2]).astype(np.intp)
        return np.take_along_axis(self.ordered[places], strata, axis=2)


def stratified(
    values: Array, draws: Draws, shape: tuple[int, int], rng: np.random.Generator
) -> Array:
    """Equally weighted draws (runs, n), in order. Runs share out the sampler's, and their error."""
    (runs, length), found = shape, np.empty(shape)
    ranking, pieces = RankedDraws.of(values[None], draws.weights), max(draws.runs, runs)
    run = ranking.order[0] * pieces // len(values) * runs // pieces
    levels = (np.arange(length) + rng.random((runs, 1))) / length
    for r in range(runs):
        own = np.flatnonzero(run == r)
        reached = ranking.weights[0, own].cumsum()
        found[r] = ranking.values[0, own[reached.searchsorted(levels[r] * reached[-1])]]
    return found


def exact_source(
    exact: ExactPosterior, quantity: Quantity, rng: np.random.Generator, spare: int
) -> DrawSource:
    model, layout = exact.model, exact.model.layout
    if (name := parameter_that_is(quantity, model)) is not None:
        return Inverted(exact.law(name), unbounded(quantity.links[0]))
    if len(layout.free) == 1 and not layout.shares and model.encoding is None:
        parameter = layout.free_parameters[0]
        return Inverted(exact.law(parameter.name), parameter.link, quantity)
    return OrderStatistics(exact, quantity, rng, spare)


@cache
def _interpolation() -> tuple[Array, Array, Array]:
    """Levels at Chebyshev's nodes, and the maps from values there to a series and to a table."""
    nodes, to_series = chebyshev_nodes(_NODES)
    to_table = chebvander(np.linspace(-1, 1, _STEPS + 1), _NODES - 1).T
    return special.ndtr(_REACH * nodes), to_series.T, to_table
