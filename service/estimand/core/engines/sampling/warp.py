"""Coordinates in which a skewed density is nearly standard normal along each of some axes.

The density is scanned along an axis through its mode, and the new coordinate is the normal score of
that slice's distribution function. A standard deviation that may be near 0 needs this: over its
logarithm it has a long tail on one side and a short one on the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.histogram import Histogram, QuantileMap
from estimand.core.numerics.arrays import Array

# In the sds of the curvature at the mode. An exponential tail has fallen by about 13 at the last.
_SCANNED = np.array([0.7, 1.4, 2.2, 3.2, 4.5, 6.5, 9.5, 14.0])
_SCAN = np.concatenate([-_SCANNED[::-1], [0.0], _SCANNED])
_FINE = np.interp(np.linspace(0, len(_SCAN) - 1, 129), np.arange(len(_SCAN)), _SCAN)
# Normal scores at which the map bends. Past the ends it is straight.
_KNOTS = np.linspace(-3, 3, 25)
# A fall of 32 in the log density, which is as good as the edge of the support.
_GREATEST_ROOT = 8.0


@dataclass(frozen=True, slots=True)
class Warp:
    """A point is `centre` + `factor` @ w, where each of the last entries of w has a map."""

    centre: Array
    factor: Array
    maps: Sequence[QuantileMap] = ()

    @staticmethod
    def of(density: Density, centre: Array, factor: Array, straight: int) -> "Warp":
        """`factor` is any root of the covariance. The first `straight` axes are not scanned."""
        # Upper triangular, so that the straight axes move none of the other coordinates.
        factor = linalg.rq(factor)[0]
        points = centre + _SCAN[:, None] * factor.T[straight:, None]
        values = density.values(points.reshape(-1, len(centre))).reshape(-1, len(_SCAN))
        drops = values.max(axis=1, keepdims=True) - values
        sides = np.sign(np.arange(len(_SCAN)) - values.argmax(axis=1)[:, None])
        # The signed root of a drop is nearly straight, so it can be interpolated.
        roots = sides * np.fmin(np.sqrt(2 * drops), _GREATEST_ROOT)
        slices = (Histogram.of(_FINE, -(np.interp(_FINE, _SCAN, own) ** 2) / 2) for own in roots)
        return Warp(centre, factor, [each.quantile_map(_KNOTS) for each in slices])

    def to_points(self, scores: Array) -> tuple[Array, Array]:
        """And the log Jacobian."""
        w, log_jacobian = scores.T.copy(), np.log(np.abs(self.factor.diagonal())).sum()
        for row, own in zip(w[len(w) - len(self.maps) :], self.maps, strict=True):
            row[:], cells = own.at(row)
            log_jacobian = log_jacobian + np.log(own.slopes).take(cells)
        return self.centre + (self.factor @ w).T, log_jacobian
