"""Coordinates in which the population's posterior is nearly a standard normal.

That posterior is a funnel: skewed along the spread, and wider in the mean as the spread grows. No
ellipsoid fits it, but given the spread the rest is close to normal. So the ridge is traced over a
grid of spreads, Laplace's method gives the spread's marginal there, and normal scores are mapped
through that marginal's quantiles. The map only makes draws efficient; weights make them exact.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.importance import ImportanceSampler
from estimand.core.engines.sampling.proposal import Mixture
from estimand.core.engines.target import Expansion, Region
from estimand.core.numerics.arrays import Array, Index, Mask

_NODES = np.sinh(np.linspace(-3.3, 3.3, 33))
_FINE = np.sinh(np.linspace(-3.3, 3.3, 257))
_FIRST_WIDTH = 1.3
_PASSES = 12
_STEP = 0.1
# In log or logit coordinates: the longest Newton step, and the widest conditional.
_LONGEST = 3.0
_SETTLED = 2.0
_REACH, _KNOTS = 3.6, 145
_HEAVY = 0.2


@dataclass(frozen=True, slots=True)
class Straightened:
    """A target over scores u: y = centre(u[axis]) + scale(u[axis]) × u, tabulated at knots."""

    target: Unconstrained
    axis: int
    centres: Array
    """(k, knots), at evenly spaced scores. The spread goes on in a straight line past the ends."""
    scales: Array
    """(k, knots); for the spread, the slope of its centre after each knot."""

    def to_free(self, scores: Array) -> tuple[Array, Array]:
        """Points (N, k), and the logarithm of the map's Jacobian."""
        along = scores[:, self.axis]
        position = (along.clip(-_REACH, _REACH - 1e-9) + _REACH) * ((_KNOTS - 1) / (2 * _REACH))
        knot = position.astype(np.intp)
        centres, scales = self.centres.take(knot, axis=1), self.scales.take(knot, axis=1)
        free = centres + scales * scores.T
        past_knot = along + _REACH - knot * (2 * _REACH / (_KNOTS - 1))
        free[self.axis] = centres[self.axis] + scales[self.axis] * past_knot
        return free.T, np.log(scales).sum(axis=0)

    def to_points(self, scores: Array) -> Array:
        return self.target.to_points(self.to_free(scores)[0])

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        """Values only: importance sampling in few dimensions asks for no more."""
        free, log_jacobian = self.to_free(points.astype(float, copy=False))
        return Expansion(self.target.expand(free).value + log_jacobian)


def sample_along_ridge(
    target: Unconstrained,
    axis: int,
    logarithmic: Mask,
    goal: Goal,
    rng: np.random.Generator,
    cost: float,
) -> Posterior | None:
    """None where the ridge cannot be traced, or its draws fail their checks.

    `axis` is the spread's coordinate. `logarithmic` marks the coordinates that are logs or logits.
    """
    straight = _straighten(target, axis, np.where(logarithmic, _LONGEST, np.inf))
    if straight is None:
        return None
    size = len(logarithmic)
    origin, far = np.zeros((1, size)), np.full((1, size), np.inf)
    density = Density(
        Unconstrained(straight, Region(-far, far, origin + 1), origin), cost, goal.min_ess
    )
    on_scores = replace(goal, values=lambda scores: goal.values(straight.to_points(scores)))
    proposal = Mixture.of(np.ones(1), origin, np.eye(size)[None], _HEAVY)
    found = ImportanceSampler(density, on_scores, rng).run(proposal)
    return found and replace(found, points=straight.to_points(found.points))


def _straighten(target: Unconstrained, axis: int, longest: Array) -> Straightened | None:
    """Take a Newton step at each node and move the nodes to the mass, until both are at rest."""
    centre, width = target.starts[0, axis], _FIRST_WIDTH
    nodes = centre + width * _NODES
    modes, scales = (
        np.tile(row[0], (len(nodes), 1)) for row in (target.starts, target.region.unit)
    )
    for _ in range(_PASSES):
        modes[:, axis] = nodes
        modes, scales, log_marginal, decrement = _newton_step(target, modes, scales, axis, longest)
        if not np.isfinite(top := log_marginal.max()):
            return None
        fine = centre + width * _FINE
        density = np.exp(np.interp(fine, nodes, np.maximum(log_marginal - top, -200.0)))
        masses = (density[1:] + density[:-1]) * (fine[1:] - fine[:-1])
        masses /= masses.sum()
        middles = (fine[1:] + fine[:-1]) / 2
        mean = masses @ middles
        sd = np.sqrt(masses @ (middles - mean) ** 2)
        # A peak that falls between nodes looks narrower than it is.
        gap = np.interp(mean, nodes[1:], nodes[1:] - nodes[:-1])
        resolved = gap < 0.8 * sd < 2.2 * width and abs(mean - centre) < 4 * width
        if resolved and masses @ np.interp(middles, nodes, decrement) < _SETTLED:
            reached = special.ndtri(masses.cumsum()[:-1].clip(1e-15, 1 - 1e-15))
            spreads = np.interp(np.linspace(-_REACH, _REACH, _KNOTS), reached, fine[1:-1])
            centres, widths = (_moved(part, nodes, spreads).T for part in (modes, scales))
            centres[axis] = spreads
            slopes = (spreads[1:] - spreads[:-1]) * ((_KNOTS - 1) / (2 * _REACH))
            widths[axis, :-1] = slopes
            return Straightened(target, axis, centres, widths) if slopes.min() > 0 else None
        centre, width, old = mean, max(sd, gap / 6), nodes
        nodes = centre + width * _NODES
        modes, scales = _moved(modes, old, nodes), _moved(scales, old, nodes)
    return None


def _newton_step(
    target: Unconstrained, modes: Array, scales: Array, axis: int, longest: Array
) -> tuple[Array, Array, Array, Array]:
    """New modes and scales at each node, the log marginal there, and the step's predicted gain.

    The mean and sigma are nearly orthogonal, so each takes a step of its own.
    """
    others = np.arange(modes.shape[1]) != axis
    moves = _STEP * np.eye(len(others))[others, None] * scales
    stencil = np.concatenate((modes[None], modes + moves, modes - moves))
    values = target.expand(stencil.reshape(-1, len(others))).value.reshape(len(stencil), -1).T
    here, (up, down) = values[:, :1], np.split(values[:, 1:], 2, axis=1)
    scale, limit = scales[:, others], longest[others]
    slope = (up - down) / (2 * _STEP * scale)
    bend = np.abs(up + down - 2 * here) / (_STEP * scale) ** 2
    usable = np.isfinite(bend) & (bend > 0)
    sd = np.where(usable, np.minimum(bend**-0.5, limit), scale)
    step = np.where(usable, slope * sd**2, 0.0).clip(-limit, limit)
    gain = np.where(usable, slope * step, 0.0).sum(axis=1) / 2
    modes, scales = modes.copy(), scales.copy()
    modes[:, others] += step
    scales[:, others] = sd
    return modes, scales, here[:, 0] + gain + np.log(sd).sum(axis=1), gain


def _moved(columns: Array, old: Array, new: Array) -> Array:
    return np.array([np.interp(new, old, column) for column in columns.T]).T
