"""Whether a quantity's moments exist, where draws do not reach far enough to show it.

A tail of Pareto shape k = d log |distance| / d log (1 / mass) has no moments of order 1/k or more.
Draws measure k where they fall. But a tail can turn heavy far beyond them, as exp(σ² / 2) does,
and then their average swings from seed to seed. So k is also measured at a posterior mass of
10⁻²⁰, from the density itself, which serves exact and sampled posteriors alike. What happens
further out is ignored: no decision rests on such odds, and no number of draws would see it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from estimand.core.engines.quantity import Quantity
from estimand.core.engines.target import Expansion, Sum
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.links import IDENTITY, LOG, LOGIT, Link

DRAWS_FOR_TAILS = 256
"""So many draws place a posterior well enough to set out from."""
_DEPTHS = np.array([44.0, 48.0])  # falls of the log density, on either side of log 10²⁰
# In sds. A normal tail reaches that depth at 10, and an exponential one at 50.
_DISTANCES = np.geomspace(2.5, 250, 12)


@dataclass(frozen=True)
class FarTails:
    """Of some stacked `problems`, whose posteriors have these means and sds: (problems, k).

    Each log or logit coordinate is followed both ways. The locations are integrated out by
    Laplace's method, since their spread can grow with it.
    """

    model: Model
    problems: Index
    mean: Array
    sd: Array

    @staticmethod
    def of(model: Model, points: Array, weights: Array, problem: int = 0) -> "FarTails":
        mean = weights @ points
        sd = np.sqrt(weights @ (points - mean) ** 2)
        return FarTails(model, np.array([problem]), mean[None], sd[None])

    def shapes_of(self, quantity: Quantity) -> Array:
        """As `shapes`; a bounded quantity has no tails."""
        is_unbounded = [np.ptp(link.range) == np.inf for link in quantity.links]
        if not any(is_unbounded):
            return np.zeros((2, len(self.problems), len(quantity)))
        return np.where(is_unbounded, self.shapes(quantity.values), 0.0)

    @np.errstate(all="ignore")
    def shapes(self, values: Callable[[Array], Array]) -> Array:
        """Of the lower and upper tails, (2, problems, m), for `values` from (N, k) to (N, m).

        It is 0 for a tail that no coordinate leads to, as where a bound comes first.
        """
        centre = values(self.mean)
        if not self._rays.size:
            return np.zeros((2, *centre.shape))
        points, fall = self._far_points

        def distances(at: Array) -> Array:
            found = values(at.reshape(-1, at.shape[-1])).reshape(*at.shape[:-1], -1)
            return found - centre[:, None, None]

        nearer, further = np.moveaxis(distances(points), 2, 0)
        one_sd = self.mean[:, None, None] + np.eye(points.shape[-1]) * self.sd[:, None, None]
        # A quantity that has hardly moved can grow by any factor, and yet have no tail here.
        has_moved = np.abs(nearer) > np.fmax.reduce(np.abs(distances(one_sd)), axis=2)
        growth = np.where(np.isinf(further), np.inf, np.log(further / nearer))
        shapes = np.where(has_moved & (fall[..., None] > 0), growth / fall[..., None], 0.0)
        sides = np.where([further < 0, further > 0], shapes, 0.0)
        return np.fmax.reduce(sides, axis=2, initial=0.0)

    @cached_property
    def _links(self) -> list[Link]:
        return [parameter.link for parameter in self.model.owners]

    @cached_property
    def _rays(self) -> Array:
        """Steps of one sd: (problems, rays, k)."""
        axes = np.eye(len(self._links))[[link is LOG or link is LOGIT for link in self._links]]
        return np.concatenate((axes, -axes)) * self.sd[:, None]

    @cached_property
    def _far_points(self) -> tuple[Array, Array]:
        """Pairs of points (problems, pairs, 2, k), and the fall in log mass within each pair."""
        points = self._along_rays(self._distances_to_depths())
        found = self._expand(points, order=2 * (IDENTITY in self._links))
        log_mass, spread = found.value.reshape(points.shape[:-1]), np.zeros_like(points)
        if IDENTITY in self._links:
            curvature = -found.hessian.diagonal(axis1=1, axis2=2).reshape(points.shape)
            is_location = np.array([link is IDENTITY for link in self._links])
            peaked = is_location & (curvature > 0).all(axis=2, keepdims=True)
            spread = np.where(peaked, curvature**-0.5, 0.0)
            log_mass = log_mass + np.log(np.where(peaked, spread, 1.0)).sum(axis=-1)
        fall = log_mass[..., 0] - log_mass[..., 1]
        return np.hstack((points - spread, points + spread)), np.hstack((fall, fall))

    def _distances_to_depths(self) -> Array:
        """(problems, rays, 2), by interpolation; the centre itself where a ray never gets there."""
        points = self._along_rays(_DISTANCES)
        top = self._expand(self.mean[:, None, None]).value[:, None, None]
        falls = top - self._expand(points).value.reshape(points.shape[:-1])
        after = (falls[:, :, None] > _DEPTHS[:, None]).argmax(axis=-1).clip(1)
        low, high = (np.take_along_axis(falls, at, axis=-1) for at in (after - 1, after))
        share = np.log(_DEPTHS / low) / np.log(high / low)
        distances = _DISTANCES[after - 1] * (_DISTANCES[1] / _DISTANCES[0]) ** share
        return np.where(((share > 0) & (share <= 1)).all(axis=-1, keepdims=True), distances, 0.0)

    def _along_rays(self, distances: Array) -> Array:
        return self.mean[:, None, None] + distances[..., None] * self._rays[:, :, None]

    def _expand(self, points: Array, order: int = 0) -> Expansion:
        """The log posterior at points (problems, …, k), flattened."""
        model, flat = self.model, points.reshape(-1, points.shape[-1])
        problems = self.problems.repeat(len(flat) // len(self.problems))
        found = Sum([model.kernel, model.log_prior_of_points]).expand(flat, order, problems)
        found.value[(model.region.take(problems).clip(flat) != flat).any(axis=1)] = -np.inf
        return found
