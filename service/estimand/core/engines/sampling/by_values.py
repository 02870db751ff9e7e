"""Importance sampling of a density that has values only, and those perhaps estimated with noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.importance import ImportanceSampler
from estimand.core.engines.sampling.modes import at_modes
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.sampling.warp import Warp
from estimand.core.engines.target import Expansion, Region
from estimand.core.numerics.arrays import Array, Index

Values = Callable[[Array], Array]
"""From points (B, k) to log densities."""

# In units. Second differences over it have three digits, even where the values are in millions.
_STEP = 1e-3
# Of the first guess: wide enough that a few dozen points reach into the tails.
_WIDER = 1.2


@dataclass(frozen=True, slots=True)
class _Differenced:
    """A `Target` whose first `standard` coordinates are taken to have no cross derivatives."""

    values: Values
    region: Region
    standard: int = 0

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        if not order:
            return Expansion(self.values(points))
        size, region = points.shape[1], self.region
        room = np.minimum(points - region.lower, region.upper - points)
        steps, eye = _STEP * np.minimum(region.unit, room), np.eye(size)
        left, right = np.nonzero(np.tri(size, k=-1) * (np.arange(size) >= self.standard)[:, None])
        moves = np.vstack([np.zeros(size), eye, -eye, eye[left] + eye[right]])
        found = self.values((points[:, None] + moves * steps[:, None]).reshape(-1, size))
        found = found.reshape(len(points), -1)
        up, down, both = np.split(found[:, 1:] - found[:, :1], [size, 2 * size], axis=1)
        second = (up + down)[:, None] * eye
        second[:, left, right] = second[:, right, left] = both - up[:, left] - up[:, right]
        hessian = second / (steps[:, None] * steps[:, :, None])
        return Expansion(found[:, 0], (up - down) / (2 * steps), hessian)


class _AsGiven(Density):
    """The values have chosen their own precision, and a second call would bring other noise."""

    def log_ratios(self, points: Array, log_proposal: Array) -> Array:
        return self.values(points) - log_proposal


class SamplerByValues:
    """First finds the modes of `smooth`, which is like the density and has no noise.

    Its first `standard` coordinates are about independent standard normals.
    """

    def __init__(self, smooth: Values, starts: Array, region: Region, standard: int) -> None:
        self._starts, self._region, size = starts, region, starts.shape[1]
        self._free = Unconstrained(_Differenced(smooth, region, standard), region, starts)
        density = Density(self._free, 1.0)
        modes = at_modes(density)
        if len(modes) > 1:
            self._warp, self._guess = Warp(np.zeros(size), np.eye(size)), modes
        else:
            self._warp = Warp.of(density, modes.centres[0], modes.factors[0], standard)
            self._guess = Proposal.of(
                modes.shares, np.zeros((1, size)), np.eye(size)[None], modes.heavy
            )

    def to_points(self, scores: Array) -> Array:
        return self._free.to_points(self._warp.to_points(scores)[0])

    def spread_points(self, count: int, rng: np.random.Generator) -> Array:
        """Over the bulk and the near tails of the first guess."""
        guess = self._guess.widened(_WIDER)
        chosen = rng.choice(len(guess), count, p=guess.shares)
        normals = rng.standard_normal((count, guess.size))
        return self.to_points(guess.centres[chosen] + np.matvec(guess.factors[chosen], normals))

    def run(
        self, values: Values, cost: float, goal: Goal, rng: np.random.Generator
    ) -> Posterior | None:
        """The exponential of `values` must be unbiased. None where no proposal covers it."""
        free = Unconstrained(_Differenced(values, self._region), self._region, self._starts)

        def warped(scores: Array) -> Array:
            points, log_jacobian = self._warp.to_points(scores)
            return free.expand(points).value + log_jacobian

        target = Unconstrained(_Differenced(warped, free.region), free.region, self._guess.centres)
        sampler = ImportanceSampler(_AsGiven(target, cost), goal.through(self.to_points), rng)
        found = sampler.run(self._guess)
        return found and replace(found, points=self.to_points(found.points))
