"""A density whose last coordinates are latent variables, each about standard normal already."""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.target import Expansion, Kinks, Region, Target
from estimand.core.numerics.arrays import Array, Index

# In units. A Hessian that only shapes a first guess needs no more than the four digits this gives.
_STEP = 1e-4


@dataclass(frozen=True, slots=True)
class WithPrior:
    """`joint` plus a `prior` on the first `size` coordinates."""

    joint: Target
    prior: Target
    size: int

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found = self.joint.expand(points, order)
        prior = self.prior.expand(points[:, : self.size], order)
        if order:
            found.gradient[:, : self.size] += prior.gradient
        return Expansion(found.value + prior.value, found.gradient)


@dataclass(frozen=True, slots=True)
class AtZero:
    """`target` with its last `count` coordinates at 0; its Hessian is a difference of gradients."""

    target: Target
    count: int
    region: Region
    """Of the others."""

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        size, region = points.shape[1], self.region
        if order < 2:
            found = self.target.expand(np.pad(points, ((0, 0), (0, self.count))), order)
            return replace(found, gradient=found.gradient[:, :size]) if order else found
        # Each step is away from the nearer bound, and short beside the distance to it.
        below, above = points - region.lower, region.upper - points
        steps = _STEP * np.minimum(region.unit, np.where(below < above, below, above))
        steps[below > above] *= -1
        moved = points[:, None] + np.eye(size + 1, size, -1) * steps[:, None]
        found = self.expand(moved.reshape(-1, size), 1)
        gradients = found.gradient.reshape(moved.shape)
        hessian = (gradients[:, 1:] - gradients[:, :1]) / steps[:, :, None]
        return Expansion(found.value[:: size + 1], gradients[:, 0], (hessian + hessian.mT) / 2)


def with_latents(starts: Array, region: Region, count: int) -> tuple[Array, Region]:
    """With `count` more coordinates, which are unbounded and start at 0."""

    def padded(array: Array, value: float = 0.0) -> Array:
        return np.concatenate([array, np.full((*array.shape[:-1], count), value)], axis=-1)

    kinks = region.kinks and Kinks(padded(region.kinks.at), padded(region.kinks.slope))
    lower, upper = padded(region.lower, -np.inf), padded(region.upper, np.inf)
    wider = replace(region, lower=lower, upper=upper, unit=padded(region.unit, 1.0), kinks=kinks)
    return padded(starts), wider
