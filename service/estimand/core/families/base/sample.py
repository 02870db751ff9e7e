"""Rows as a family sees them, with the weighted statistics that starts need."""

from dataclasses import dataclass

import numpy as np

from estimand.core.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class Sample:
    """Rows of G problems, as (G, n) or shared (1, n) arrays. Padding is valid, at weight 0."""

    y: Array
    weights: Array
    trials: Array | None = None
    offset: Array | None = None
    """Added to the first argument: log exposure, for counts."""

    @staticmethod
    def pair(centre: Array, reach: Array, n: Array) -> "Sample":
        """Two rows at centre ± reach. The centre goes in the offset, to cost `reach` no digits."""
        both = np.ones(2)
        return Sample(
            np.outer(reach, [-1, 1]), np.outer(n / 2, both), None, np.outer(-centre, both)
        )

    def halved_between(self, first: Array, second: Array) -> "Sample":
        """Two rows at these values, each with half of the weight."""
        return Sample(np.stack([first, second], axis=1), np.outer(self.n / 2, np.ones(2)))

    @property
    def n(self) -> Array:
        return self.weights.sum(axis=1)

    def total(self, values: Array) -> Array:
        """Σ weight × value, for each problem."""
        return np.vecdot(self.weights, values)

    def mean(self, values: Array) -> Array:
        return self.total(values) / self.n

    def tally(self, labels: int) -> Array:
        """The weight on each y from 0 to `labels` − 1: (G, labels)."""
        y, weights = np.broadcast_arrays(self.y, self.weights)
        cells = y.astype(np.intp) + labels * np.arange(len(y))[:, None]
        totals = np.bincount(cells.ravel(), weights.ravel(), len(y) * labels)
        return totals.reshape(-1, labels).astype(float)

    def moments(self) -> tuple[Array, Array]:
        """Mean and standard deviation (dividing by n) of y − offset, in two passes."""
        y = self.y if self.offset is None else self.y - self.offset
        rough = self.mean(y)
        centred = y - rough[:, None]
        slip = self.mean(centred)
        return rough + slip, np.sqrt(np.maximum(self.mean(centred * centred) - slip * slip, 0))

    def extremes(self) -> tuple[Array, Array]:
        """The least and the greatest y among rows that have weight."""
        y, weighted = np.broadcast_arrays(self.y, self.weights > 0)
        return y.min(1, where=weighted, initial=np.inf), y.max(1, where=weighted, initial=-np.inf)

    def quantile(self, q: float) -> Array:
        return self.quantiles(q)[0]

    def quantiles(self, *levels: float) -> Array:
        """Weighted quantiles of y, as (levels, G). Two rows that tie give their midpoint."""
        y, weights = np.broadcast_arrays(self.y, self.weights)
        goals = np.minimum(np.multiply.outer([1 - 1e-13, 1 + 1e-13], levels), 1)
        if (weights == weights[:, :1]).all():
            places = np.minimum((goals * y.shape[1]).astype(np.intp), y.shape[1] - 1)
            return np.sort(y, axis=1).T[places].mean(axis=0)
        order, each = y.argsort(axis=1), np.arange(len(y))
        reached = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
        places = (reached >= goals[:, :, None, None] * reached[:, -1:]).argmax(axis=-1)
        return y[each, order[each, places]].mean(axis=0)
