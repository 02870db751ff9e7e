"""Short mixtures of one family, integrated on a grid that fits each."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.inference.groups.pooling.pool import Extent, Moments, Pool
from estimand.core.numerics.arrays import Array, blocks
from estimand.core.numerics.links import Link

_SCORE_LIMIT = 8.3
_SPLITS = np.linspace(-12, 12, 25)
_NEARBY = np.linspace(-1, 1, 21)
_CURVE = np.linspace(0, 1, 101)


@dataclass(frozen=True, slots=True)
class Grid:
    """M points for each group: on `link`'s scale, centre + scale × sinh(t) at even steps of t."""

    link: Link
    centre: Array
    parts: Array
    """(groups, components, M): the share of each component that each point holds."""
    masses: Array
    """(groups, M): those of the mixture."""
    edges: Array
    """(groups, M − 1): between neighbouring points, less `centre`."""
    scores: Array
    """Φ⁻¹ of the mass below each edge, in which the edges are nearly linear."""

    @staticmethod
    def of(pool: Pool, components: Moments, weights: Array, least: float, step: float) -> "Grid":
        """No more than `least` of the mass of any one component is left out."""
        arguments = pool.matched(components)
        extent = pool.extent(arguments, np.log(np.maximum(weights / least, 1.1)))
        centre, scale, steps = _spacing(extent, weights, step)
        points, stretch = (centre + scale * np.sinh(steps))[:, None], np.cosh(steps)[:, :, None]
        parts = np.empty((len(points), len(weights), steps.shape[1]))
        for block in blocks(len(points), parts[0].size):
            own = (argument[block, :, None] for argument in arguments)
            log = pool.conditional.log_density(points[block], *own)
            log -= np.fmax.reduce(log, axis=2, keepdims=True)
            # Terms that underflow are slow, and count for nothing.
            density = np.exp(np.fmax(log, -60.0, out=log), out=log)
            # A component that is too narrow for the grid keeps its mass, at the nearest point.
            density *= 1 / (density @ stretch[block])
            np.multiply(density, stretch[block].mT, out=parts[block])
        masses = weights @ parts
        # Euler and Maclaurin's correction to the midpoint rule.
        room = np.minimum(masses[:, 1:], masses[:, :-1]) / 2
        correction = np.minimum(np.maximum((masses[:, 1:] - masses[:, :-1]) / 24, -room), room)
        below = np.minimum(masses[:, :-1].cumsum(axis=1) + correction, 1)
        scores = special.ndtri(below).clip(-_SCORE_LIMIT, _SCORE_LIMIT)
        edges = scale * np.sinh((steps[:, 1:] + steps[:, :-1]) / 2)
        return Grid(pool.conditional.transform, centre, parts, masses, edges, scores)

    def quantiles(self, probabilities: Array) -> Array:
        """For probabilities that all groups share, or a row of them for each."""
        apart = 4 * _SCORE_LIMIT * np.arange(len(self.scores))[:, None]
        wanted = special.ndtri(probabilities).clip(self.scores[:, :1], self.scores[:, -1:])
        found = np.interp(wanted + apart, (self.scores + apart).ravel(), self.edges.ravel())
        return self.link.to_value(found + self.centre)

    def shortest(self, level: float) -> Array:
        """Search how the mass outside is split between the tails, coarsely and then finely."""
        each = np.arange(len(self.masses))
        best = np.zeros(len(each))
        for offsets in (_SPLITS, _NEARBY):
            splits = best[:, None] + offsets
            below = (1 - level) * special.expit(splits)
            ends = self.quantiles(np.concatenate((below, below + level), axis=1))
            ends = ends.reshape(len(each), 2, -1)
            chosen = (ends[:, 1] - ends[:, 0]).argmin(axis=1)
            best = splits[each, chosen]
        return ends[each, :, chosen]

    def below(self, probabilities: Array) -> Array:
        """Each component's mass below the mixture's quantiles: (groups, quantiles, components)."""
        masses = self.masses[:, None]
        shares = ((probabilities[:, None] - masses.cumsum(axis=2)) / masses + 1).clip(0, 1)
        return shares @ self.parts.mT

    def curves(self) -> tuple[Array, Array]:
        """Evenly spaced values over all but 0.1% of each mixture, and its density at them."""
        low, high = self.quantiles(np.array([0.0005, 0.9995])).T[:, :, None]
        x, edges = low + (high - low) * _CURVE, self.edges
        middles = (edges[:, 1:] + edges[:, :-1]) / 2 + self.centre
        logs = np.log(self.masses[:, 1:-1] / np.diff(edges)) - self.link.log_jacobian(middles)[0]
        rows = zip(self.link.to_coordinate(x), middles, logs, strict=True)
        return x, np.exp([np.interp(*row) for row in rows])


def _spacing(extent: Extent, weights: Array, step: float) -> tuple[Array, Array, Array]:
    """Each group's centre and scale, and the values of t that cover every component."""
    first = extent.centre[:, :1]
    centre = first + (extent.centre - first) @ weights[:, None]
    scatter = (extent.centre - centre) ** 2 @ weights[:, None]
    scale = np.exp(np.log(extent.width**2 + scatter) @ weights[:, None] / 2)
    low = np.arcsinh((extent.low.min(axis=1, keepdims=True) - centre) / scale) - step
    high = np.arcsinh((extent.high.max(axis=1, keepdims=True) - centre) / scale) + step
    count = int(min(max((high - low).max(), 3), 60) / step)
    return centre, scale, low + (high - low) / (count - 1) * np.arange(count)
