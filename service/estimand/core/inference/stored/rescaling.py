"""Locations measured in units of the scale, which takes the funnel out of a few rows' posterior."""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.target import Expansion, Target
from estimand.core.model.regions import coordinate_units
from estimand.core.model.specification import Parameterised
from estimand.core.numerics.arrays import Array, Index, Mask
from estimand.core.numerics.links import IDENTITY, LOG

# A scale whose logarithm has a smaller sd than this makes no funnel, and its power would be noise.
_WIDE = 0.25


@dataclass(frozen=True, slots=True)
class Rescaling:
    """Divides each location's distance from `origin` by (scale / the origin's scale) ** `power`."""

    locations: Mask
    scale: int
    power: float
    origin: Array
    margin: float = 0.0
    """If there is one, the scale is its coordinate + this. Otherwise that is its logarithm."""

    @staticmethod
    def of(
        model: Parameterised, points: Array, weights: Array, margins: Array
    ) -> "Rescaling | None":
        """By the scale that the family declares, or else by one that the draws show."""
        origin = weights @ points
        return _declared(model, origin) or _shown(model, points, weights, margins)

    @property
    def inverse(self) -> "Rescaling":
        return replace(self, power=-self.power)

    def log_factor(self, points: Array) -> tuple[Array, Array, Array]:
        """With its first and second derivatives in the scale's coordinate: each (N, 1)."""
        at, origin = points[:, [self.scale]], self.origin[self.scale]
        if not self.margin:
            return -self.power * (at - origin), np.full_like(at, -self.power), np.zeros_like(at)
        scale = at + self.margin
        log_ratio = np.log(scale / (origin + self.margin))
        return -self.power * log_ratio, -self.power / scale, self.power / scale**2

    def __call__(self, points: Array) -> Array:
        moved = self.origin + (points - self.origin) * np.exp(self.log_factor(points)[0])
        return np.where(self.locations, moved, points)

    def pull_back(self, points: Array, found: Expansion, order: int) -> Expansion:
        """The derivatives at `points` of a function whose derivatives at their images are known."""
        if not order:
            return found
        j, (log_factor, first, second) = self.scale, self.log_factor(points)
        factors = np.where(self.locations, np.exp(log_factor), 1.0)
        distances = (points - self.origin) * factors * self.locations
        gradient, outward = found.gradient * factors, np.vecdot(found.gradient, distances)
        mixed = first * gradient * self.locations
        gradient[:, j] += first[:, 0] * outward
        if order == 1:
            return Expansion(found.value, gradient)
        jacobian = factors[:, None] * np.eye(points.shape[1])
        jacobian[:, :, j] += first * distances
        hessian = jacobian.mT @ found.hessian @ jacobian
        hessian[:, j] += mixed
        hessian[:, :, j] += mixed
        hessian[:, j, j] += (first**2 + second)[:, 0] * outward
        return Expansion(found.value, gradient, hessian)


def _declared(model: Parameterised, origin: Array) -> Rescaling | None:
    """Where one logarithm sets the unit of some coordinates."""
    links = [parameter.link for parameter in model.owners]
    units = coordinate_units(model, origin + np.eye(len(origin) + 1, len(origin), -1))
    powers = np.log(units[1:] / units[0]).round(6) * [link is IDENTITY for link in links]
    scales = [j for j in np.flatnonzero(powers.any(axis=1)).tolist() if links[j] is LOG]
    if len(scales) != 1:
        return None
    own = powers[scales[0]]
    return Rescaling(own != 0, scales[0], float(own[own != 0][0]), origin)


def _shown(model: Parameterised, points: Array, weights: Array, margins: Array) -> Rescaling | None:
    """The slope of the coefficients' log distance on the log of a dispersion or a shape."""
    locations, origin = np.array([p.is_coefficient for p in model.owners]), weights @ points
    scales = [j for j, p in enumerate(model.owners) if p.link.range == LOG.range]
    if len(scales) != 1 or not locations.any():
        return None
    unit = Rescaling(locations, scales[0], -1.0, origin, float(margins[scales[0]]))
    log_scale = unit.log_factor(points)[0][:, 0]
    log_scale -= weights @ log_scale
    if (variance := weights @ log_scale**2) < _WIDE**2:
        return None
    white = np.linalg.qr((points - origin)[:, locations] * np.sqrt(weights)[:, None], mode="r")
    distances = np.linalg.norm((points - origin)[:, locations] @ np.linalg.inv(white), axis=1)
    return replace(unit, power=float(weights @ (log_scale * np.log(distances)) / variance))


@dataclass(frozen=True, slots=True)
class RescaledDensity:
    """A density over points, as one over their images."""

    target: Target
    to_points: Rescaling

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        back, count = self.to_points, self.to_points.locations.sum()
        found = back.pull_back(points, self.target.expand(back(points), order, problems), order)
        log_volume, first, second = (count * part[:, 0] for part in back.log_factor(points))
        if order > 0:
            found.gradient[:, back.scale] += first
        if order > 1:
            found.hessian[:, back.scale, back.scale] += second
        value = found.value + log_volume
        return replace(found, value=np.where(np.isnan(value), -np.inf, value))
