"""Each group's posterior as a mixture of densities, integrated on a grid that fits it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from estimand.core.engines.draws import DrawSummary
from estimand.core.errors import NotConverged
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.links import Link
from estimand.core.problem import Problem

_MAX_SCORE = 8.3  # Φ of more rounds to 1
# This step places quantiles as well as this many draws would. Its error falls as its square.
_STEP, _STEP_ESS = 0.15, 100_000
_SPAN = (3.0, 60.0)  # of t: twenty points at the least, and sinh(30) scales each way at the most
_LOG_FLOOR = -60.0  # terms that underflow are slow, and count for nothing
# Logits of the lower tail's share of the mass outside an interval: a coarse search, then a fine.
_SPLITS = (np.linspace(-12, 12, 25), np.linspace(-1, 1, 21))
_CURVE = np.linspace(0, 1, 101)
# The quantiles whose errors give `ess_tail`, and then those that give `ess_bulk`.
_TAIL, _BULK = [0.05, 0.95], [0.25, 0.5, 0.75]
_CHECKED = np.array(_TAIL + _BULK)

ONE_DRAW = _CHECKED * (1 - _CHECKED)
"""The variance with which one independent draw measures each mass of `Grid.excess_below`."""


@dataclass(frozen=True, slots=True)
class Extent:
    """Where each component lies, on the scale of the grid's link: (groups, components)."""

    centre: Array
    width: Array
    """The distance over which its density changes near the centre."""
    low: Array
    high: Array


@dataclass(frozen=True, slots=True)
class Grid:
    """M points for each group: on `link`'s scale, centre + scale × sinh(t) at even steps of t."""

    link: Link
    centre: Array
    points: Array
    """(groups, M), less `centre`."""
    parts: Array
    """(groups, components, M): the share of each component that each point holds."""
    masses: Array
    """(groups, M): those of the mixture."""
    edges: Array
    """(groups, M − 1): between neighbouring points, less `centre`."""
    scores: Array
    """Φ⁻¹ of the mass below each edge, in which the edges are nearly linear."""

    @staticmethod
    def of(
        link: Link,
        log_density: Callable[[slice, Array], Array],
        extent: Extent,
        weights: Array,
        problem: Problem,
    ) -> "Grid":
        """`log_density`, up to constants, maps some groups' points (groups, 1, M) to `parts`."""
        step = _STEP * (_STEP_ESS / _grid_ess(problem)) ** 0.25
        centre, scale, t = _spacing(extent, weights, step)
        points, jacobian = scale * np.sinh(t), np.cosh(t)[:, :, None]
        parts = np.empty((len(t), len(weights), t.shape[1]))
        for block in blocks(len(t), parts[0].size):
            log = log_density(block, (centre[block] + points[block])[:, None])
            log -= np.fmax.reduce(log, axis=2, keepdims=True)
            density = np.exp(np.fmax(log, _LOG_FLOOR, out=log), out=log)
            # A component that is too narrow for the grid keeps its mass, at the nearest point.
            density *= 1 / (density @ jacobian[block])
            np.multiply(density, jacobian[block].mT, out=parts[block])
        masses, edges = weights @ parts, scale * np.sinh((t[:, 1:] + t[:, :-1]) / 2)
        return Grid(link, centre, points, parts, masses, edges, _normal_scores(masses))

    def raised(self, power: float) -> "Grid":
        """Of a positive power of a variable whose link is the logarithm."""
        centre, points, edges = (power * part for part in (self.centre, self.points, self.edges))
        return replace(self, centre=centre, points=points, edges=edges)

    def summary(
        self, problem: Problem, mean: Array, variance: Array, mcse: Array, errors: Array, runs: int
    ) -> DrawSummary:
        """`errors` are the squared errors of `excess_below`, in units of `ONE_DRAW`: 1 / ESS."""
        ess = 1 / (errors + 1 / _grid_ess(problem))
        found, relative = self.quantiles(_probabilities(problem)), mcse**2 / variance
        return DrawSummary(
            mean=mean,
            sd=np.sqrt(variance),
            median=found[:, 0],
            interval=found[:, 1:3],
            hdi=self.shortest(problem.level),
            quantiles=found[:, 3:],
            mcse=mcse,
            ess_bulk=np.fmin(1 / relative, ess[:, len(_TAIL) :].min(axis=1)),
            ess_tail=ess[:, : len(_TAIL)].min(axis=1),
            r_hat=np.sqrt(1 + np.fmax(runs * relative, 0)),
            tail_shape=np.full(len(mean), np.nan),
        )

    def quantiles(self, probabilities: Array) -> Array:
        """For probabilities that all groups share, or a row of them for each."""
        # Rows are set apart, so that one interpolation serves them all.
        apart = 4 * _MAX_SCORE * np.arange(len(self.scores))[:, None]
        wanted = special.ndtri(probabilities).clip(self.scores[:, :1], self.scores[:, -1:])
        found = np.interp(wanted + apart, (self.scores + apart).ravel(), self.edges.ravel())
        return self.link.to_value(found + self.centre)

    def shortest(self, level: float) -> Array:
        """Search how the mass outside is split between the tails."""
        each = np.arange(len(self.masses))
        best = np.zeros(len(each))
        for offsets in _SPLITS:
            splits = best[:, None] + offsets
            below = (1 - level) * special.expit(splits)
            ends = self.quantiles(np.concatenate((below, below + level), axis=1))
            ends = ends.reshape(len(each), 2, -1)
            chosen = (ends[:, 1] - ends[:, 0]).argmin(axis=1)
            best = splits[each, chosen]
        return ends[each, :, chosen]

    def excess_below(self) -> Array:
        """A component's mass below some quantiles, less the mixture's: (groups, 5, components)."""
        masses = self.masses[:, None]
        shares = ((_CHECKED[:, None] - masses.cumsum(axis=2)) / masses + 1).clip(0, 1)
        return shares @ self.parts.mT - _CHECKED[:, None]

    def curves(self) -> tuple[Array, Array]:
        """Evenly spaced values over all but 0.1% of each mixture, and its density at them."""
        low, high = self.quantiles(np.array([0.0005, 0.9995])).T[:, :, None]
        x, edges = low + (high - low) * _CURVE, self.edges
        middles = (edges[:, 1:] + edges[:, :-1]) / 2 + self.centre
        logs = np.log(self.masses[:, 1:-1] / np.diff(edges)) - self.link.log_jacobian(middles)[0]
        rows = zip(self.link.to_coordinate(x), middles, logs, strict=True)
        return x, np.exp([np.interp(*row) for row in rows])


@dataclass(frozen=True, slots=True)
class Integrals:
    """The posterior of one parameter in some kinds of group. A later one replaces an earlier."""

    name: str
    kinds: Index
    summary: DrawSummary
    grid: Grid


def depths(weights: Array, problem: Problem) -> Array:
    """How far to follow each component, as −log of its mass beyond the grid.

    None may lose over a millionth of the mixture, or a thousandth of a tail that is reported.
    """
    wanted = _probabilities(problem)
    lost = np.clip(1e-3 * np.minimum(wanted, 1 - wanted).min(), 1e-15, 1e-6)
    return np.log(np.maximum(weights / lost, 1.1))


def log_gamma_extent(log_shape: Array, depth: Array | float) -> Extent:
    """Of log X for X ~ gamma(shape, 1), by Chernoff's bounds.

    At a small shape the density has a long gentle side and a cliff near X = 1, which is the centre.
    """
    shape = np.exp(log_shape)
    reach = np.sqrt(2 * depth / shape) + depth / shape
    return Extent(
        np.log(shape + 0.5), (shape + 0.5) ** -0.5, log_shape - reach, log_shape + np.log1p(reach)
    )


def _probabilities(problem: Problem) -> Array:
    outside = 1 - problem.level
    return np.array([0.5, outside / 2, 1 - outside / 2, *problem.quantiles])


def _grid_ess(problem: Problem) -> float:
    """The grid takes at most a tenth of the error that `min_ess` allows."""
    return max(_STEP_ESS, 10 * problem.min_ess)


def _spacing(extent: Extent, weights: Array, step: float) -> tuple[Array, Array, Array]:
    """Each group's centre and scale, and the values of t that cover every component."""
    first = extent.centre[:, :1]
    centre = first + (extent.centre - first) @ weights[:, None]
    scatter = (extent.centre - centre) ** 2 @ weights[:, None]
    scale = np.exp(np.log(extent.width**2 + scatter) @ weights[:, None] / 2)
    low = np.arcsinh((extent.low.min(axis=1, keepdims=True) - centre) / scale) - step
    high = np.arcsinh((extent.high.max(axis=1, keepdims=True) - centre) / scale) + step
    if np.isnan(high - low).any():
        raise NotConverged("A group's posterior is past the range of arithmetic. Rescale the data.")
    count = int(np.clip((high - low).max(), *_SPAN) / step)
    return centre, scale, low + (high - low) / (count - 1) * np.arange(count)


def _normal_scores(masses: Array) -> Array:
    """Φ⁻¹ of the mass below each edge: the midpoint rule, with Euler and Maclaurin's correction."""
    room = np.minimum(masses[:, 1:], masses[:, :-1]) / 2
    correction = np.minimum(np.maximum((masses[:, 1:] - masses[:, :-1]) / 24, -room), room)
    below = np.minimum(masses[:, :-1].cumsum(axis=1) + correction, 1)
    return special.ndtri(below).clip(-_MAX_SCORE, _MAX_SCORE)
