"""The search for where each profile's root r reaches its cut, as a distance from the top."""

import numpy as np

from estimand.core.numerics.arrays import Array, Index, Mask

# While no probe has been outside, each goes at most this many times as far as the last.
_GROWTH = 3.0
# r is too bent to interpolate from a point that is further than this share of the cut below it.
_NEAR_LINEAR = 0.4


class Bracket:
    """Distances on the near and the far side of each root of r − cut, with its values there."""

    def __init__(self, cuts: Array, stride: Array) -> None:
        self.cuts, self.stride = cuts, stride.copy()
        self.near, self.near_excess = np.zeros(len(cuts)), -cuts
        self.far, self.far_excess = np.full((2, len(cuts)), np.inf)
        self._last, self._last_excess = self.near.copy(), self.near_excess.copy()
        self._secant, self._widths = np.zeros(len(cuts)), np.full((2, len(cuts)), np.inf)

    def add(self, which: Index, distance: Array, excess: Array, inside: Mask) -> None:
        self._widths[:, which] = self._widths[1, which], self.far[which] - self.near[which]
        nearer, farther = which[inside], which[~inside]
        self.near[nearer], self.near_excess[nearer] = distance[inside], excess[inside]
        self.far[farther], self.far_excess[farther] = distance[~inside], excess[~inside]
        # On a ridge the first guess can be far beyond what any climb could reach.
        is_short = inside & (distance > 0) & (2 * distance < self.stride[which])
        self.stride[which[is_short]] = distance[is_short]
        slope = (excess - self._last_excess[which]) / (distance - self._last[which])
        self._secant[which] = np.where(slope > 0, distance - excess / slope, np.nan)
        self._last[which], self._last_excess[which] = distance, excess

    def reopen(self, which: Index) -> None:
        self.far[which] = self.far_excess[which] = self._widths[:, which] = np.inf

    def next_distance(self, which: Index) -> Array:
        """The secant through the last two probes, if it is in the bracket and that is shrinking."""
        near, far, secant = self.near[which], self.far[which], self._secant[which]
        width = far - near
        limit = np.where(np.isinf(far), _GROWTH * np.maximum(near, self.stride[which]), far)
        is_usable = (secant > near) & (secant < limit)
        is_usable &= self.near_excess[which] > -_NEAR_LINEAR * self.cuts[which]
        is_usable &= np.abs(secant - self._last[which]) < self._widths[0, which] / 4
        return np.where(is_usable, secant, np.where(np.isinf(far), limit, near + width / 2))
