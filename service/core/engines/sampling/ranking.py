"""Weighted draws of several quantities in increasing order: the one sort that summaries share."""

from dataclasses import dataclass

import numpy as np

from service.core.arrays import Array, Index


@dataclass(frozen=True, slots=True)
class Ranking:
    """Each array is (m, N)."""

    order: Index
    values: Array
    weights: Array
    reached: Array
    """The weight up to and including each draw."""

    @staticmethod
    def of(values: Array, weights: Array) -> "Ranking":
        order = values.argsort(axis=1)
        rows = np.arange(0, values.size, values.shape[1])[:, None]
        ordered = weights.take(order)
        return Ranking(order, values.take(order + rows), ordered, ordered.cumsum(axis=1))

    def quantiles(self, probabilities: Array) -> Array:
        """The smallest draws at which the weight reaches each probability, as (m, q)."""
        marks = probabilities.clip(1e-12, 1 - 1e-10)
        pairs = zip(self.values, self.reached, strict=True)
        return np.array(
            [row.take(reached.searchsorted(marks), mode="clip") for row, reached in pairs]
        )

    def mid_ranks(self) -> Array:
        """P(X < x) + P(X = x) / 2 at each draw."""
        ranks = self.reached - self.weights / 2
        tied = self.values[:, 1:] == self.values[:, :-1]
        for row in np.flatnonzero(tied.any(axis=1)):
            ends = np.append(np.flatnonzero(~tied[row]), tied.shape[1])
            above = self.reached[row, ends]
            ranks[row] = (above - np.diff(above, prepend=0) / 2).repeat(np.diff(ends, prepend=-1))
        return ranks
