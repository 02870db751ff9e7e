"""The proposal: a mixture of ellipsoids, each a Gaussian with a share of Cauchy around it.

The Cauchy share keeps weights bounded where the Gaussian falls off too fast, and sends draws far
enough out to show a heavy tail or a missed mode.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.special import log_sum_exp


@dataclass(frozen=True, slots=True)
class Proposal:
    shares: Array
    """(C,), adding up to 1."""
    centres: Array
    """(C, k)."""
    factors: Array
    """(C, k, k): a component's covariance is factor @ factor.T."""
    inverses: Array
    log_volumes: Array
    heavy: float
    """The Cauchy share of every component."""

    @staticmethod
    def of(shares: Array, centres: Array, factors: Array, heavy: float) -> "Proposal":
        inverses, log_volumes = np.linalg.inv(factors), np.linalg.slogdet(factors)[1]
        return Proposal(shares / shares.sum(), centres, factors, inverses, log_volumes, heavy)

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def size(self) -> int:
        return self.centres.shape[1]

    def widened(self, stretch: float) -> "Proposal":
        return replace(
            self,
            factors=self.factors * stretch,
            inverses=self.inverses / stretch,
            log_volumes=self.log_volumes + self.size * math.log(stretch),
        )

    def draw(self, uniforms: Array) -> Array:
        """Points (N, k) from uniforms (k + 1, N), whose first row picks component and radius."""
        normals, position = special.ndtri(uniforms[1:]), uniforms[0]
        if len(self) > 1:
            starts = self.shares.cumsum() - self.shares
            chosen = starts[1:].searchsorted(position)
            position = (position - starts[chosen]) / self.shares[chosen]
        far = np.flatnonzero(position < self.heavy)
        normals[:, far] /= special.ndtri(0.5 + 0.5 * position[far] / self.heavy) + 1e-12
        if len(self) == 1:
            return (self.factors[0] @ normals + self.centres.T).T
        for component, (centre, factor) in enumerate(zip(self.centres, self.factors, strict=True)):
            own = np.flatnonzero(chosen == component)
            normals[:, own] = factor @ normals[:, own] + centre[:, None]
        return normals.T

    def whiten(self, points: Array) -> Array:
        """Points (N, k) in each component's own frame, as (C, k, N)."""
        if len(self) == 1:
            return self.inverses @ (points.T - self.centres[:, :, None])
        # With a row of ones under the points, one product serves all components.
        maps = np.concatenate((self.inverses, -self.inverses @ self.centres[:, :, None]), axis=2)
        extended = np.vstack((points.T, np.ones(len(points))))
        return (maps.reshape(-1, self.size + 1) @ extended).reshape(len(self), self.size, -1)

    def log_parts(self, distances: Array) -> Array:
        """Log densities (2, C, N) of the Gaussian and Cauchy parts, at squared distances (C, N)."""
        size, power = self.size, (self.size + 1) / 2
        work.PROPOSAL.charge(distances.size * (4 + size))
        base = (np.log(self.shares) - self.log_volumes)[:, None]
        gaussian = math.log1p(-self.heavy) - size / 2 * math.log(2 * math.pi)
        cauchy = math.log(self.heavy) + math.lgamma(power) - power * math.log(math.pi)
        return np.stack(
            (base + gaussian - distances / 2, base + cauchy - power * np.log1p(distances))
        )

    def log_density(self, points: Array) -> Array:
        parts = self.log_parts(squared_lengths(self.whiten(points))).reshape(-1, len(points))
        return log_sum_exp(parts, axis=0)


def squared_lengths(whitened: Array) -> Array:
    return np.einsum("ckn,ckn->cn", whitened, whitened)
