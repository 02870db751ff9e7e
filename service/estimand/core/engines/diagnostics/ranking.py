"""Weighted draws of several quantities in increasing order: the one sort that summaries share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from estimand.core.numerics.arrays import Array, Index

# Short keys sort faster than floats, but with more draws than this too many would share one.
_KEYED_DRAWS = 20_000
# Where more draws than this share a key, the keys are too coarse for that quantity.
_CROWD = 8


@dataclass(frozen=True, slots=True)
class RankedDraws:
    """Each array is (m, N). Draws that differ by some 0.0001 sd may be out of order."""

    order: Index
    values: Array
    weights: Array
    reached: Array
    """The weight up to and including each draw."""
    crowded: Index
    """The rows in which many draws may be equal."""

    @staticmethod
    def of(values: Array, weights: Array) -> "RankedDraws":
        """A radix sort of 16-bit keys is several times faster than a sort of the values.

        Rows in which too many draws share a key are sorted exactly.
        """
        rows = np.arange(0, values.size, values.shape[1])[:, None]
        if _CROWD < values.shape[1] <= _KEYED_DRAWS:
            keys = _keys(values, weights)
            order = keys.argsort(axis=1, kind="stable")
            keys, ordered = keys.take(order + rows), weights.take(order)
            shared = (keys[:, _CROWD:] == keys[:, :-_CROWD]) & (ordered[:, _CROWD:] > 1e-9)
            crowded = np.flatnonzero(shared.any(axis=1))
            if crowded.size:
                order[crowded] = values[crowded].argsort(axis=1)
                ordered = weights.take(order)
        else:
            order, crowded = values.argsort(axis=1), np.arange(len(values))
            ordered = weights.take(order)
        return RankedDraws(
            order, values.take(order + rows), ordered, ordered.cumsum(axis=1), crowded
        )

    def quantiles(self, probabilities: Array) -> Array:
        """The smallest draws at which the weight reaches each probability, as (m, q)."""
        marks = probabilities.clip(1e-12, 1 - 1e-10)
        found = np.empty((len(self.values), len(marks)))
        for row, values, reached in zip(found, self.values, self.reached, strict=True):
            values.take(reached.searchsorted(marks), mode="clip", out=row)
        return found

    def mid_ranks(self) -> Array:
        """P(X < x) + P(X = x) / 2 at each draw."""
        ranks = self.reached - self.weights / 2
        for row in self.crowded:
            ends = np.flatnonzero(np.append(self.values[row, 1:] != self.values[row, :-1], True))
            if len(ends) < ranks.shape[1]:
                above = self.reached[row, ends]
                middles = above - np.diff(above, prepend=0) / 2
                ranks[row] = middles.repeat(np.diff(ends, prepend=-1))
        return ranks


def _keys(values: Array, weights: Array) -> NDArray[np.uint16]:
    """z / (1 + |z|) in 65,536 steps, for z in units of twice the mean absolute deviation."""
    centred = values - (values @ weights)[:, None]
    size = np.abs(centred)
    size += 2 * (size @ weights)[:, None]
    centred /= size
    centred += 1
    centred *= 32767.5
    return centred.astype(np.uint16)
