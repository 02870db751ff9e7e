"""Coordinates in which a skewed density is nearly standard normal along each of some axes.

The density is scanned along an axis through its mode, and the new coordinate is the normal score of
that slice's distribution function. A standard deviation that may be near 0 needs this: over its
logarithm it has a long tail on one side and a short one on the other.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from estimand.core.engines.sampling.density import Density
from estimand.core.numerics.arrays import Array

# In the sds of the curvature at the mode. An exponential tail has fallen by about 13 at the last.
_SCANNED = np.array([0.7, 1.4, 2.2, 3.2, 4.5, 6.5, 9.5, 14.0])
_SCAN = np.concatenate([-_SCANNED[::-1], [0.0], _SCANNED])
_FINE = np.interp(np.linspace(0, len(_SCAN) - 1, 129), np.arange(len(_SCAN)), _SCAN)
# Normal scores at which the map bends. Past the ends it is straight.
_STEP, _KNOTS = 0.25, np.arange(-12, 13) * 0.25
# A fall of 32 in the log density, which is as good as the edge of the support.
_GREATEST_ROOT = 8.0


@dataclass(frozen=True, slots=True)
class Warp:
    """A point is `centre` + `factor` @ w, where the last entries of w bend as `positions` say."""

    centre: Array
    factor: Array
    positions: Array
    """(axes, knots)."""

    @staticmethod
    def of(density: Density, centre: Array, factor: Array, straight: int) -> "Warp":
        """`factor` is any root of the covariance. The first `straight` axes are not scanned."""
        # Upper triangular, so that the straight axes move none of the other coordinates.
        factor = linalg.rq(factor)[0]
        points = centre + _SCAN[:, None] * factor.T[straight:, None]
        values = density.values(points.reshape(-1, len(centre))).reshape(-1, len(_SCAN))
        drops = values.max(axis=1, keepdims=True) - values
        sides = np.sign(np.arange(len(_SCAN)) - values.argmax(axis=1)[:, None])
        positions = []
        # The signed root of a drop is nearly straight, so it can be interpolated.
        for roots in sides * np.fmin(np.sqrt(2 * drops), _GREATEST_ROOT):
            heights = np.exp(-(np.interp(_FINE, _SCAN, roots) ** 2) / 2)
            masses = np.append(0, (np.diff(_FINE) * (heights[1:] + heights[:-1])).cumsum())
            scores = special.ndtri(masses / masses[-1]).clip(-_GREATEST_ROOT, _GREATEST_ROOT)
            positions.append(np.interp(_KNOTS, scores, _FINE))
        return Warp(centre, factor, np.reshape(positions, (-1, len(_KNOTS))))

    def to_points(self, scores: Array) -> tuple[Array, Array]:
        """And the log Jacobian."""
        w, log_jacobian = scores.T.copy(), np.log(np.abs(self.factor.diagonal())).sum()
        for row, positions in zip(w[len(w) - len(self.positions) :], self.positions, strict=True):
            cell = ((row - _KNOTS[0]) / _STEP).clip(0, len(_KNOTS) - 2).astype(np.intp)
            slopes = np.diff(positions)[cell] / _STEP
            row[:] = positions[cell] + slopes * (row - _KNOTS[cell])
            log_jacobian = log_jacobian + np.log(slopes)
        return self.centre + (self.factor @ w).T, log_jacobian
