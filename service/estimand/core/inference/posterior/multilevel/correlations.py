"""Correlations standardised given their sds, since one beside an sd near 0 could be anything.

Levels' own estimates of two effects have the correlation r = ρᵢ ρⱼ cor, where ρ² = sd² / (sd² +
noise), and J levels measure r to 1 / √J. With a uniform prior, that gives atanh(cor) a mean and an
sd at any sds. It is rough, which costs only time.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.target import Region
from estimand.core.inference.posterior.multilevel.whitened import Whitened
from estimand.core.numerics.arrays import Array, Index

# Of atanh of a uniform correlation.
_PRIOR_PRECISION = 12 / np.pi**2


@dataclass(frozen=True, slots=True)
class StandardisedCorrelations:
    """Those of factors with nothing fixed, whose columns are orthonormal. Arrays have one each."""

    places: Index
    sds: Index
    """(2, places): where its two sds are."""
    noise: Array
    levels: Array
    observed: Array
    """r."""

    @staticmethod
    def of(view: Whitened) -> "StandardisedCorrelations":
        places, sds, noise, levels = [], [], [], []
        parts = zip(view.forms, view.hierarchy.factors, view.marginal.noise, strict=True)
        for form, factor, variance in parts:
            first = form.coordinates.start
            if form.is_free.all() and np.allclose(form.root.T @ form.root, np.eye(factor.width)):
                for place, (i, j) in enumerate(form.block.pairs, first + factor.width):
                    places.append(place)
                    sds.append((first + i, first + j))
                    noise.append(variance)
                    levels.append(factor.levels)
        at, pairs = np.array(places, dtype=np.intp), np.array(sds, dtype=np.intp).reshape(-1, 2).T
        found = StandardisedCorrelations(at, pairs, np.array(noise), np.array(levels), 0.0 * at)
        return replace(found, observed=(found._attenuation(view.top) * view.top[:, at])[0])

    def region(self, region: Region) -> Region:
        lower, upper = region.lower.copy(), region.upper.copy()
        lower[:, self.places], upper[:, self.places] = -np.inf, np.inf
        return replace(region, lower=lower, upper=upper)

    def placed(self, points: Array) -> tuple[Array, Array | float]:
        """The points with their correlations, and the log Jacobian."""
        if not self.places.size:
            return points, 0.0
        (mean, sd), found = self._moments(points), points.copy(order="F")
        y = mean + sd * points[:, self.places]
        found[:, self.places] = np.tanh(y)
        return found, np.log(sd / np.cosh(y) ** 2).sum(axis=1)

    def standardised(self, points: Array) -> Array:
        """The inverse of `placed`."""
        (mean, sd), found = self._moments(points), points.copy()
        found[:, self.places] = (np.arctanh(points[:, self.places].clip(-0.99, 0.99)) - mean) / sd
        return found

    def _attenuation(self, points: Array) -> Array:
        """ρᵢ ρⱼ."""
        sds = points[:, self.sds]
        return (sds / np.sqrt(sds**2 + self.noise)).prod(axis=1)

    def _moments(self, points: Array) -> tuple[Array, Array]:
        share = self._attenuation(points)
        variance = 1 / (_PRIOR_PRECISION + self.levels * share**2)
        return variance * self.levels * share * self.observed, np.sqrt(variance)
