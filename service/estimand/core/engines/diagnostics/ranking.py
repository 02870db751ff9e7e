"""Weighted draws of several quantities in increasing order: the one sort that summaries share."""

from dataclasses import dataclass

import numpy as np

from estimand.core.numerics.arrays import Array, Index

# Fewer equal draws than this, or than that share of all, may rank in any order. A chain's
# rejections leave such runs in every row.
_CROWD, _CROWDED_SHARE = 8, 1 / 128
# Bounds on the size of a key: the last bits of 0 would be subnormal, and those of infinity a NaN.
_LEAST_KEY, _GREATEST_KEY = 1e-300, 1e308


@dataclass(frozen=True, slots=True)
class RankedDraws:
    """Each array is (m, N)."""

    order: Index
    values: Array
    weights: Array
    reached: Array
    """The weight up to and including each draw."""
    crowded: Index
    """The rows in which many draws may be equal."""

    @staticmethod
    def of(values: Array, weights: Array) -> "RankedDraws":
        """`weights` are (N,), or (m, N) where each row has its own."""
        order = _order(values, weights.argmax(axis=-1))
        flat = order + np.arange(0, values.size, values.shape[1])[:, None]
        ordered = values.take(flat)
        crowd = max(int(_CROWDED_SHARE * values.shape[1]), _CROWD)
        tied = ordered[:, crowd:] == ordered[:, :-crowd]
        if weights.ndim == 1 and weights.min() == weights.max():
            own, reached = (np.broadcast_to(a, order.shape) for a in (weights, weights.cumsum()))
        else:
            own = weights.take(order if weights.ndim == 1 else flat)
            reached = own.cumsum(axis=1)
        crowded = np.flatnonzero(tied.any(axis=1))
        if crowded.size:
            # Draws of no weight are all put on one point, where they change no rank.
            counts = own > 1e-9
            crowded = np.flatnonzero((tied & counts[:, crowd:] & counts[:, :-crowd]).any(axis=1))
        return RankedDraws(order, ordered, own, reached, crowded)

    def quantiles(self, probabilities: Array) -> Array:
        """The smallest draws at which the weight reaches each probability, as (m, q)."""
        marks = probabilities.clip(1e-12, 1 - 1e-10)
        found = np.empty((len(self.values), len(marks)))
        for row, values, reached in zip(found, self.values, self.reached, strict=True):
            values.take(reached.searchsorted(marks), mode="clip", out=row)
        return found

    def nearest(self, marks: Array) -> Array:
        """The draws that lie nearest to `marks` (m, q)."""
        above = np.array(
            [row.searchsorted(own) for row, own in zip(self.values, marks, strict=True)]
        )
        rows, last = np.arange(len(marks))[:, None], self.values.shape[1] - 1
        low, high = (self.values[rows, places.clip(0, last)] for places in (above - 1, above))
        return np.where(marks - low < high - marks, low, high)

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


def _order(values: Array, typical: Index) -> Index:
    """`argsort` of each row, at a third of its cost: each key carries its place in its last bits.

    Keys are distances from a `typical` draw, so those bits are some 1e-12 of the spread.
    """
    last_bits = 2 ** values.shape[1].bit_length() - 1
    centres = values[np.arange(len(values)), typical, None]
    keys = np.subtract(values, np.where(np.isfinite(centres), centres, 0), dtype=float, order="C")
    keys += _LEAST_KEY
    if not np.isfinite(keys).all():
        np.nan_to_num(keys, copy=False, nan=np.finfo(float).max, posinf=_GREATEST_KEY)
    bits = keys.view(np.int64)
    bits &= ~last_bits
    bits |= np.arange(values.shape[1])
    keys.sort(axis=1)
    bits &= last_bits
    return bits
