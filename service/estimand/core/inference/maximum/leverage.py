"""What each cluster does to one linear predictor's coefficients, and what leaving it out would.

Coefficients are whitened so that their information is I. Cluster g has the part H_g of that, and
the score s_g; one Newton step without it moves them by (I − H_g)⁻¹ s_g.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from estimand.core.design.matrix import Design
from estimand.core.numerics.arrays import Array, Index, Mask, blocks
from estimand.core.numerics.roots import principal_root

# A leverage this near to 1 is 1, but for rounding: the other clusters say nothing of a direction.
_SINGULAR = 1e-8
# Eigenvalues below this share of the largest are rounding error.
_ROUNDING = 1e-14
# Clusters are decomposed exactly up to this many rows in all. Past that they are sampled in
# proportion to leverage, so many for each coefficient: all with a leverage over 1/8 are taken.
_EXACT_ROWS, _SAMPLED_PER_COEFFICIENT = 1024, 8
# Pairs of clusters are summed over this many that matter most, or over more for few coefficients.
# Where more matter the degrees of freedom are in the dozens, and t barely depends on them.
_LEAST_PAIRED, _PAIRED_VALUES = 64, 4096
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Clusters:
    """The independent units of a sandwich. Without `clusters`, each observation is one."""

    codes: Index
    """Of each row, from 0 with no gaps."""
    copies: Array
    """Of each cluster: how many like it there are, where a row has a frequency."""
    weights: Array
    """Of each row in one copy of its cluster."""
    variances: Array
    """Of each cluster's score, over its information: its sampling weight."""

    @cached_property
    def _by_cluster(self) -> tuple[Index, Index, Index]:
        sizes = np.bincount(self.codes)
        return np.argsort(self.codes, kind="stable"), sizes.cumsum() - sizes, sizes

    def batches(self, chosen: Mask, width: int) -> Iterator[tuple[Index, Index]]:
        """Some chosen clusters of one size, and their rows (clusters, size)."""
        order, starts, sizes = self._by_cluster
        for size in np.unique(sizes[chosen]).tolist():
            alike = np.flatnonzero(chosen & (sizes == size))
            for block in blocks(len(alike), size * width, _VALUES_AT_ONCE):
                yield alike[block], order[starts[alike[block], None] + np.arange(size)]


class Leverage:
    """Each H_g has a trace, which is its cluster's leverage. Some are also decomposed.

    `curvatures` are minus the second derivatives of one observation in each row.
    """

    def __init__(self, design: Design, curvatures: Array, clusters: Clusters) -> None:
        self._design, self._clusters = design, clusters
        self._curvatures = curvatures * clusters.weights
        information = design.gram((self._curvatures * clusters.copies[clusters.codes])[None])[0]
        values, vectors = np.linalg.eigh(information)
        roots = np.sqrt(np.maximum(values, _ROUNDING * values[-1]))
        self._whitening, self._colouring = vectors / roots, vectors * roots

        runs = blocks(len(curvatures), design.width, _VALUES_AT_ONCE)
        lengths = np.concatenate([np.vecdot(z, z) for z in map(self._whitened, runs)])
        self._traces = np.bincount(clusters.codes, self._curvatures * lengths)
        self._decompose()

    def _whitened(self, rows: Index | slice) -> Array:
        """These rows of the whitened design: (rows, coefficients)."""
        return self._design.take(rows).columns.T @ self._whitening

    def _batches(self, chosen: Mask) -> Iterator[tuple[Index, Index, Array]]:
        for members, rows in self._clusters.batches(chosen, self._design.width):
            yield members, rows, self._whitened(rows.ravel()).reshape(*rows.shape, -1)

    def _decompose(self) -> None:
        """H_g = Σ q qᵀ over orthogonal axes q, whose |q|² are its eigenvalues."""
        clusters, width, count = self._clusters, self._design.width, len(self._traces)
        rank = min(len(clusters.codes) / count, width)
        wanted, chances = max(_EXACT_ROWS / rank, _SAMPLED_PER_COEFFICIENT * width), np.ones(count)
        if count > wanted:
            chances = np.minimum(wanted / width * self._traces * clusters.copies, 1)
        # A systematic sample, in which each cluster stands for 1 / chance of them.
        self._sampled = (np.diff(np.floor(chances.cumsum()), prepend=0) > 0) | (chances == 1)
        self._copies = (clusters.copies / chances)[self._sampled]

        found, owners = [], []
        for members, rows, z in self._batches(self._sampled):
            axes = _principal_axes(z * np.sqrt(self._curvatures[rows, None]))
            real = np.vecdot(axes, axes) > _ROUNDING * self._traces[members, None]
            found.append(axes[real])
            owners.append(members.repeat(real.sum(axis=1)))
        # The axes of all sampled clusters are stacked, each with its cluster's place among those.
        self._axes = np.concatenate(found)
        self._owners = (self._sampled.cumsum() - 1)[np.concatenate(owners)]
        self._eigenvalues = np.vecdot(self._axes, self._axes)
        self._alone = self._eigenvalues > 1 - _SINGULAR
        self._inflations = np.where(self._alone, 0.0, 1 / (1 - self._eigenvalues))

    def corrected(self, scores: Array) -> Array:
        """Rows' scores, changed so that each cluster's add up to (I − H_g)⁻¹ s_g."""
        clusters, traces = self._clusters, self._traces
        scores = scores * clusters.weights
        if len(traces) == len(scores):
            return scores * np.where(traces > 1 - _SINGULAR, 0.0, 1 / (1 - traces))[clusters.codes]
        found = scores.copy()
        steps, places = self._steps(scores), self._sampled.cumsum() - 1
        for members, rows, z in self._batches(self._sampled):
            found[rows] += self._curvatures[rows] * np.matvec(z, steps[places[members]])
        # The others have little leverage, and one Rayleigh quotient stands for their eigenvalues.
        for _, rows, z in self._batches(~self._sampled):
            moves = np.matvec(z, np.vecmat(scores[rows], z))
            change = self._curvatures[rows] * moves
            twice = np.vecmat(change, z)
            quotient = np.nan_to_num(np.vecdot(twice, twice) / np.vecdot(change, moves))
            found[rows] += change / (1 - quotient[:, None])
        return found

    def _steps(self, scores: Array) -> Array:
        """(I − H_g)⁻¹ s_g = s_g + Σ q (qᵀs_g) / (1 − |q|²), for each sampled cluster."""
        count, places = len(self._copies), self._sampled.cumsum() - 1
        totals = np.empty((count, self._design.width))
        for members, rows, z in self._batches(self._sampled):
            totals[places[members]] = np.vecmat(scores[rows], z)
        along = np.vecdot(self._axes, totals[self._owners]) * self._inflations
        cells = self._owners, np.arange(len(along))
        return totals + sparse.csr_array((along, cells), (count, len(along))) @ self._axes

    def unshared_variance(self, gradients: Array) -> Array:
        """Of some functions (m, coefficients), the part that lone clusters account for."""
        along = gradients @ (self._whitening @ self._axes[self._alone].T)
        return np.vecdot(along, along)

    def moments(self, directions: Array) -> Array:
        """tr B and √(tr B²), as (2, m), where the sandwich variance of a function is εᵀBε.

        `directions` are covariance @ gradient, and ε are standard normal errors under the model.
        With a_g the function's weights on the residuals of cluster g, and b_g = Q_gᵀ a_g for the
        whitened design Q, B has the eigenvalues of the matrix [a_gᵀa_g if g = h] − b_gᵀb_h.
        """
        runs = blocks(len(directions), len(self._axes), _VALUES_AT_ONCE)
        return np.hstack([self._moments(directions[run] @ self._colouring) for run in runs])

    def _moments(self, contrasts: Array) -> Array:
        """For whitened `contrasts`. `own` is each a_gᵀa_g, and `shared` each b_gᵀb_g."""
        spreads = np.sqrt(self._clusters.variances[self._sampled])[self._owners]
        weights = contrasts @ self._axes.T * (self._inflations * spreads)
        count, copies = len(self._copies), self._copies
        cells = (self._owners + count * np.arange(len(weights))[:, None]).ravel()
        own, shared = (
            np.bincount(cells, squares.ravel(), len(weights) * count).astype(float)
            for squares in (weights**2, weights**2 * self._eigenvalues)
        )
        own, shared = own.reshape(-1, count), shared.reshape(-1, count)
        diagonal = own - shared
        squares = diagonal**2 @ copies + self._between_clusters(weights, shared)
        return np.array([diagonal @ copies, np.sqrt(squares)])

    def _between_clusters(self, weights: Array, lengths: Array) -> Array:
        """Σ (b_gᵀb_h)² over pairs of different clusters, given each |b_g|²."""
        count, width, copies = len(weights), self._design.width, self._copies
        kept = min(max(_LEAST_PAIRED, _PAIRED_VALUES // width), len(copies))
        chosen = np.argpartition(-lengths * copies, kept - 1, axis=1)[:, :kept]
        slots = np.full(lengths.shape, -1)
        np.put_along_axis(slots, chosen, np.arange(count * kept).reshape(count, kept), axis=1)
        slots = slots[:, self._owners]
        used = np.nonzero(slots >= 0)
        entries = (weights * np.sqrt(copies)[self._owners])[used], (slots[used], used[1])
        b = sparse.csr_array(entries, (count * kept, len(self._axes))) @ self._axes
        b = b.reshape(count, kept, width)
        products = b.mT @ b if width < kept else b @ b.mT
        selves = np.take_along_axis(lengths**2 * copies, chosen, axis=1).sum(axis=1)
        return (products**2).sum(axis=(1, 2)) - selves


def _principal_axes(rows: Array) -> Array:
    """Orthogonal rows with the same cross-product as `rows` (clusters, size, width)."""
    if rows.shape[1] <= rows.shape[2]:
        return np.linalg.eigh(rows @ rows.mT)[1].mT @ rows
    return principal_root(rows.mT @ rows).mT
