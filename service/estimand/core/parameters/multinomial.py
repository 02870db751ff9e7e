"""The log density over a simplex's coordinates that labels and Dirichlet priors both have."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, Index

# A logarithm takes as long as this many multiplications in a matrix product.
_LOGARITHM = 300


@dataclass(frozen=True, slots=True)
class Multinomial:
    """Σ countⱼ log pⱼ, for p = `basis` @ point + `shift`: a categorical or a Dirichlet."""

    counts: Array
    """(1, labels), or one row for each stacked problem."""
    basis: Array
    shift: Array

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        counts = self.counts if problems is None or len(self.counts) == 1 else self.counts[problems]
        p = points @ self.basis.T + self.shift
        work.SHARES.charge(p.size * (_LOGARITHM + points.shape[1] ** max(order, 1)))
        p[(p < 0) & (p > -1e-13)] = 0
        value = np.where((p >= 0).all(axis=1), special.xlogy(counts, p).sum(axis=1), -np.inf)
        if not order:
            return Expansion(value)
        p = np.where(counts == 0, 1.0, p)
        gradient = (counts / p) @ self.basis
        if order < 2:
            return Expansion(value, gradient)
        return Expansion(value, gradient, -(self.basis.T * (counts / p**2)[:, None]) @ self.basis)
