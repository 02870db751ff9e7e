"""What samplers are asked for, and what they return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from estimand.core.numerics.arrays import Array, Index, Mask

# The threshold of Vehtari and others (2021).
MAX_R_HAT = 1.01
# Independent draws are cut into this many equal runs, whose spread gives a Monte Carlo error.
INDEPENDENT_RUNS = 4
# 400 MB of float64.
_STORED_VALUES = 50_000_000


@dataclass(frozen=True, slots=True)
class Draws:
    """How N draws are weighted, and how they split into independent runs of equal length."""

    weights: Array
    """(N,), adding up to 1. Each run's draws are adjacent, in the order that they were made.

    To be summarised, m quantities from different problems may each have their own: (m, N).
    """
    runs: int
    kind: Literal["lattices", "chains", "independent"]
    nest: int = 1
    """How many adjacent chains set out from each starting point."""

    @staticmethod
    def independent(count: int) -> "Draws":
        return Draws(np.full(count, 1 / count), INDEPENDENT_RUNS, "independent")

    @property
    def effective_size(self) -> float:
        """Kish's 1 / Σw², which knows nothing of a chain's autocorrelation."""
        return float(1 / (self.weights @ self.weights))

    def resample(self, count: int, rng: np.random.Generator) -> Index:
        """`count` equally weighted draws in random order, repeating as few as possible."""
        order = rng.permutation(len(self.weights))
        reached = self.weights[order].cumsum()
        marks = (np.arange(count) + rng.random()) * (reached[-1] / count)
        return rng.permutation(order[reached.searchsorted(marks)])


@dataclass(frozen=True, slots=True)
class DrawSummary:
    """The posteriors of m quantities; each array has m rows. What does not exist is NaN."""

    mean: Array
    sd: Array
    median: Array
    interval: Array
    hdi: Array
    quantiles: Array
    mcse: Array
    ess_bulk: Array
    ess_tail: Array
    r_hat: Array
    tail_shape: Array
    """Pareto k of the heavier tail; NaN where both are plainly light."""

    def take(self, rows: slice) -> "DrawSummary":
        return DrawSummary(*(getattr(self, name)[rows] for name in self.__slots__))

    @property
    def least_ess(self) -> float:
        return float(np.fmin.reduce(np.fmin(self.ess_bulk, self.ess_tail), initial=np.inf))

    @property
    def greatest_r_hat(self) -> float:
        return float(np.fmax.reduce(self.r_hat, initial=1.0))


@dataclass(frozen=True, slots=True)
class Goal:
    """Sample until the bulk and tail ESS of every column of `values` reach `min_ess`."""

    values: Callable[[Array], Array]
    """Points (N, k) to quantities (N, m)."""
    min_ess: float
    level: float = 0.95
    quantiles: Sequence[float] = ()
    bounded: Mask | None = None
    """Quantities that are known to be bounded, and so to have every moment."""
    evidence: bool = True
    """False spares the work where the evidence is not a by-product."""
    log_density_error: float = 0.0
    """What the target may be off by already, as a numerical integral is."""
    has_wall: bool = False
    """The density may drop to 0 where it is high, as where a mixture's components change order."""

    def through(self, to_points: Callable[[Array], Array]) -> "Goal":
        """For a sampler that moves in other coordinates."""
        return replace(self, values=lambda drawn: self.values(to_points(drawn)))


@dataclass(frozen=True, slots=True)
class Posterior:
    """Draws that passed their sampler's checks."""

    points: Array
    """(N, k), in the target's own coordinates. A draw of weight 0 is still a valid point."""
    draws: Draws
    values: Array
    """The goal's quantities at `points`."""
    summary: DrawSummary
    """Of `values`."""
    log_evidence: float
    log_evidence_error: float
    sampler: Literal["importance", "mixture_importance", "hmc"]
    pareto_k: float | None = None
    divergences: int | None = None
    latent: Sequence[Array] = ()
    """Variables that were drawn along with each point; their second axis runs over the draws."""

    @property
    def weights(self) -> Array:
        return self.draws.weights


def capacity(width: int) -> int:
    """How many draws of `width` numbers each may be held in memory."""
    return _STORED_VALUES // width
