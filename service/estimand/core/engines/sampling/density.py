"""The density as samplers call it: in the cheapest precision that holds."""

import math
from typing import Any

import numpy as np

from estimand.core import work
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.interpolant import Interpolant, interpolate
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, blocks

# In rows. Below the first, a call's overhead outweighs its draws; above the second, a polynomial
# repays its fit.
_CHEAP, _COSTLY = 500, 2_000
_SINGLE_PRECISION_COSTS = (60, 50_000)
# In log density: a weight is then right to 0.2%, well within the Monte Carlo error.
_AGREEMENT = 2e-3
# Draws of each kind that are evaluated again in double precision; more would undo the saving.
_CHECKED = 8


class Density:
    """`cost` is the work of one evaluation, in rows."""

    def __init__(self, target: Unconstrained, cost: float) -> None:
        self.target, self.cost = target, cost
        self._least_work = math.inf
        self.is_cheap = cost <= _CHEAP
        self._interpolant: Interpolant | None = None
        self._shared = np.zeros(0, dtype=np.intp)
        # With few rows single precision saves nothing, and with many it cannot be accurate.
        self._single = _SINGLE_PRECISION_COSTS[0] <= cost <= _SINGLE_PRECISION_COSTS[1]

    def approximate_near(
        self, guess: Proposal, rng: np.random.Generator, error: float = 0.0
    ) -> None:
        """Where evaluations are costly, try to spare most of them."""
        if self.cost >= _COSTLY:
            self._interpolant = interpolate(self.expand, guess, rng, error)

    def affords(self, evaluations: float) -> bool:
        """Whether the request has the work left for them, at the best rate so far."""
        return work.current().affords(evaluations * self._least_work)

    def expand(self, points: Array, order: int) -> Expansion:
        budget = work.current()
        before = budget.spent
        work.SAMPLED_POINTS.charge(points.size * (1 + order))
        if len(self._shared) < len(points):
            self._shared = np.zeros(len(points), dtype=np.intp)
        found = self.target.expand(points, order, self._shared[: len(points)])
        self._least_work = min(self._least_work, (budget.spent - before) / max(len(points), 1))
        return found

    def values(self, points: Array) -> Array:
        parts = blocks(len(points), points.shape[1], 2**20)
        return np.concatenate([self.expand(points[part], 0).value for part in parts], dtype=float)

    def log_ratios(self, points: Array, log_proposal: Array) -> Array:
        """log p − log q. Single precision stands only if the largest ratios agree with double."""
        if self._interpolant is not None:
            inside, values = self._interpolant.values(points)
            if not inside.all():
                values[~inside] = self.values(points[~inside])
            return values - log_proposal
        if self._single:
            rough = self.values(points.astype(np.float32))
            ratios = rough - log_proposal
            ranks = len(ratios) // 2, len(ratios) - _CHECKED
            order = ratios.argpartition(ranks)
            checked = np.concatenate((order[ranks[0] :][:_CHECKED], order[ranks[1] :]))
            # Overflow looks like the edge of the support, so the likeliest such points count too.
            lost = np.flatnonzero(rough == -np.inf)
            lost = lost[log_proposal[lost].argsort()[-_CHECKED:]]
            exact = self.values(points[np.concatenate((checked, lost))])
            slip = exact[: len(checked)] - rough[checked]
            missed = exact[len(checked) :] - log_proposal[lost] > ratios[checked[-1]] - 12
            if _agrees(slip) and not missed.any():
                return ratios + slip.mean()
            self._single = False
        return self.values(points) - log_proposal

    def precision_at(self, points: Array) -> np.dtype[Any]:
        """The cheapest type that is accurate at these typical points."""
        if self._single and _agrees(self.values(points) - self.values(points.astype(np.float32))):
            return np.dtype(np.float32)
        return np.dtype(float)


def _agrees(slip: Array) -> bool:
    return bool(np.abs(slip - slip.mean()).max() < _AGREEMENT)
