"""A density of one variable, tabulated so that standard normal draws can be carried onto it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.numerics.arrays import Array, Index

# A share of the mass that is lost to rounding. Its normal score is about 8.
_LEAST_MASS = 1e-15


@dataclass(frozen=True, slots=True)
class QuantileMap:
    """x = F⁻¹(Φ(u)), linear in u between evenly spaced `knots` and beyond the outer ones."""

    knots: Array
    quantiles: Array
    slopes: Array
    """dx / du in each cell between two knots."""

    def at(self, scores: Array) -> tuple[Array, Index]:
        """x, and the cell of each score."""
        knots = self.knots
        cells = (
            ((scores - knots[0]) / (knots[1] - knots[0])).clip(0, len(knots) - 2).astype(np.intp)
        )
        beyond_knot = scores - knots.take(cells)
        return self.quantiles.take(cells) + self.slopes.take(cells) * beyond_knot, cells


@dataclass(frozen=True, slots=True)
class Histogram:
    edges: Array
    middles: Array
    masses: Array
    """Adding up to 1."""

    @staticmethod
    def of(edges: Array, log_density: Array) -> "Histogram":
        """By the trapezoid rule, from the log density at each edge, whose greatest is near 0."""
        density = np.exp(log_density)
        masses = (density[1:] + density[:-1]) * np.diff(edges)
        return Histogram(edges, (edges[1:] + edges[:-1]) / 2, masses / masses.sum())

    def mean_and_sd(self) -> tuple[float, float]:
        mean = float(self.masses @ self.middles)
        return mean, float(np.sqrt(self.masses @ (self.middles - mean) ** 2))

    def quantile_map(self, knots: Array) -> QuantileMap:
        below = np.append(0.0, self.masses.cumsum()).clip(_LEAST_MASS, 1 - _LEAST_MASS)
        quantiles = np.interp(knots, special.ndtri(below), self.edges)
        return QuantileMap(knots, quantiles, np.diff(quantiles) / np.diff(knots))
