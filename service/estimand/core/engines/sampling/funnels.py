"""Importance sampling of a posterior with funnels, by nested Laplace approximation.

A funnel is skewed along a spread, and wider in a mean as the spread grows. No ellipsoid fits it,
but given the spread the rest is close to normal. So the conditional modes (the ridge) are traced
over a grid of spreads, Laplace's method gives the spread's marginal there, and normal scores are
mapped through that marginal's quantiles. The map only makes draws efficient; their weights make
them exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.histogram import Histogram, QuantileMap
from estimand.core.engines.sampling.importance import ImportanceSampler
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.target import Expansion, Region, Target
from estimand.core.numerics.arrays import Array, Index, Mask

# In widths: 0.2 apart at the centre and out to 13, for the long tail of a spread that may be 0.
_NODES = np.sinh(np.linspace(-3.3, 3.3, 33))
_FINE_NODES = np.sinh(np.linspace(-3.3, 3.3, 257))
_FIRST_WIDTH = 1.3  # about the posterior sd of a log spread, given a few groups
_MAX_PASSES = 12  # each can narrow the grid thirty times; a ridge that needs more is no ridge
_DIFFERENCE_STEP = 0.1  # in conditional sds
_MAX_LOG_STEP = 3.0  # a log or logit likelihood is far from quadratic over a longer step
_SETTLED_GAIN = 2.0  # a Newton step that gains less started within two sds, and lands on the mode
_KNOTS = np.linspace(-3.6, 3.6, 145)  # the table ends at a mass of 1 in 6,000, where draws run out
_LEAST_LOG_DENSITY = -200.0  # stands for −inf, which cannot be interpolated


@dataclass(frozen=True, slots=True)
class Funnel:
    """Places of coordinates. Each coordinate of a target is in one funnel."""

    spread: int
    others: Sequence[int]


def sample_funnels(
    target: Unconstrained,
    funnels: Sequence[Funnel],
    logarithmic: Mask,
    goal: Goal,
    rng: np.random.Generator,
    heavy: float,
    guide: Target | None = None,
) -> Posterior | None:
    """None where a ridge cannot be traced, or the draws fail their checks.

    Funnels are taken to be about independent, and each is traced at the middle of those before it.
    `logarithmic` marks the coordinates that are logs or logits, and `heavy` is the proposal's
    Cauchy share. Where the target is dear, a `guide` that is much like it serves for the tracing.
    """
    size, tables, middle = len(logarithmic), [], target.starts[0].copy()
    max_step = np.where(logarithmic, _MAX_LOG_STEP, np.inf)
    for funnel in funnels:
        table = _traced(guide or target, funnel, middle, target.region.unit[0], max_step)
        if table is None:
            return None
        middle[table.places] = table.centres[:, len(_KNOTS) // 2]
        tables.append(table)
    scores, origin = _NormalScores(target, tables), np.zeros((1, size))
    everywhere = Region(origin - np.inf, origin + np.inf, origin + 1)
    density = Density(Unconstrained(scores, everywhere, origin), cost=1.0)
    proposal = Proposal.of(np.ones(1), origin, np.eye(size)[None], heavy)
    found = ImportanceSampler(density, goal.through(scores.to_points), rng).run(proposal)
    return found and replace(found, points=scores.to_points(found.points))


@dataclass(frozen=True, slots=True)
class _Table:
    """One funnel, as a map from scores u.

    The spread comes first, and is a quantile of its marginal. Each other coordinate is
    centre(u₀) + sd(u₀) × u.
    """

    places: list[int]
    spread: QuantileMap
    centres: Array
    """(places, knots), as are the `sds`."""
    sds: Array

    def at(self, scores: Array) -> tuple[Array, Array]:
        """For scores (places, N): the coordinates, and the logarithm of the map's Jacobian."""
        spreads, cells = self.spread.at(scores[0])
        free = self.centres.take(cells, axis=1) + self.sds.take(cells, axis=1) * scores
        free[0] = spreads
        log_jacobians = np.log(self.spread.slopes) + np.log(self.sds[1:, :-1]).sum(axis=0)
        return free, log_jacobians.take(cells)


@dataclass(frozen=True, slots=True)
class _NormalScores:
    """The target over its funnels' scores."""

    target: Unconstrained
    tables: Sequence[_Table]

    def _to_free(self, scores: Array) -> tuple[Array, Array]:
        free, log_jacobian = np.empty(scores.shape[::-1]), np.zeros(len(scores))
        for table in self.tables:
            free[table.places], own = table.at(scores.T[table.places])
            log_jacobian += own
        return free.T, log_jacobian

    def to_points(self, scores: Array) -> Array:
        return self.target.to_points(self._to_free(scores)[0])

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        """Values only: importance sampling in few dimensions asks for no more."""
        free, log_jacobian = self._to_free(points)
        return Expansion(self.target.expand(free).value + log_jacobian)


@dataclass(frozen=True, slots=True)
class _Ridge:
    """The conditional modes and sds of every coordinate, (nodes, k), at a grid of spreads."""

    centre: float
    width: float
    modes: Array
    sds: Array

    @property
    def nodes(self) -> Array:
        return self.centre + self.width * _NODES

    def at(self, spreads: Array) -> tuple[Array, Array]:
        """The modes and sds at other spreads, by linear interpolation."""
        nodes = self.nodes
        modes, sds = (
            np.array([np.interp(spreads, nodes, column) for column in part.T]).T
            for part in (self.modes, self.sds)
        )
        return modes, sds

    def moved(self, centre: float, width: float) -> "_Ridge":
        return _Ridge(centre, width, *self.at(centre + width * _NODES))

    def marginal(self, log_masses: Array) -> Histogram:
        """The spread's posterior, from Laplace's approximation to it at each node."""
        edges = self.centre + self.width * _FINE_NODES
        finite = np.maximum(log_masses - log_masses.max(), _LEAST_LOG_DENSITY)
        return Histogram.of(edges, np.interp(edges, self.nodes, finite))


def _traced(
    target: Target, funnel: Funnel, start: Array, unit: Array, max_step: Array
) -> _Table | None:
    """Take a Newton step at each node and move the nodes to the mass, until both are at rest."""
    modes, sds = (np.tile(row, (len(_NODES), 1)) for row in (start, unit))
    ridge = _Ridge(start[funnel.spread], _FIRST_WIDTH, modes, sds)
    for _ in range(_MAX_PASSES):
        ridge, log_density, gains = _newton_step(target, ridge, funnel, max_step)
        if not np.isfinite(log_density.max()):
            return None
        marginal, nodes = ridge.marginal(log_density), ridge.nodes
        mean, sd = marginal.mean_and_sd()
        gap = float(np.interp(mean, nodes[1:], np.diff(nodes)))
        # The nodes are closer than the peak is wide, and reach several sds past it on both sides.
        resolved = gap < 0.8 * sd < 2.2 * ridge.width and abs(mean - ridge.centre) < 4 * ridge.width
        if resolved and marginal.masses @ np.interp(marginal.middles, nodes, gains) < _SETTLED_GAIN:
            return _tabulated(funnel, ridge, marginal)
        # A peak that falls between nodes looks narrower than it is.
        ridge = ridge.moved(mean, max(sd, gap / 6))
    return None


def _tabulated(funnel: Funnel, ridge: _Ridge, marginal: Histogram) -> _Table | None:
    places, spread = [funnel.spread, *funnel.others], marginal.quantile_map(_KNOTS)
    centres, sds = (part.T[places] for part in ridge.at(spread.quantiles))
    return _Table(places, spread, centres, sds) if spread.slopes.min() > 0 else None


def _newton_step(
    target: Target, ridge: _Ridge, funnel: Funnel, max_step: Array
) -> tuple[_Ridge, Array, Array]:
    """The ridge after one step, the spread's log marginal at each node, and the step's gain.

    The other coordinates are nearly orthogonal, so each takes a step of its own.
    """
    modes, sds = ridge.modes.copy(), ridge.sds.copy()
    modes[:, funnel.spread], others = ridge.nodes, list(funnel.others)
    value, gradient, curvature = _central_differences(target, modes, _DIFFERENCE_STEP * sds, others)
    usable, limit = np.isfinite(curvature) & (curvature > 0), max_step[others]
    sd = np.where(usable, np.minimum(curvature**-0.5, limit), sds[:, others])
    step = np.where(usable, gradient * sd**2, 0.0).clip(-limit, limit)
    gain = np.where(usable, gradient * step, 0.0).sum(axis=1) / 2
    modes[:, others] += step
    sds[:, others] = sd
    return replace(ridge, modes=modes, sds=sds), value + gain + np.log(sd).sum(axis=1), gain


def _central_differences(
    target: Target, points: Array, steps: Array, chosen: list[int]
) -> tuple[Array, Array, Array]:
    """The value, and the gradient and |second derivative| along each `chosen` coordinate."""
    moves = np.eye(points.shape[1])[chosen, None] * steps
    stencil = np.concatenate((points[None], points + moves, points - moves))
    values = target.expand(np.concatenate(stencil)).value.reshape(len(stencil), -1).T
    here, (up, down), step = values[:, :1], np.split(values[:, 1:], 2, axis=1), steps[:, chosen]
    return here[:, 0], (up - down) / (2 * step), np.abs(up + down - 2 * here) / step**2
