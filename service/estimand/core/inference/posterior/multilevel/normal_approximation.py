"""Each row as a normal site, which makes coefficients and effects jointly normal given each Σ.

Write x for the smaller factors' effects, followed by the coefficients less their values at the
sites' own point. With the largest factor eliminated level by level, as in `elimination`,

    x has precision S = P + D − Σⱼ CⱼᵀGⱼCⱼ,    and level j is N(Gⱼ (hⱼ − Cⱼ x), Gⱼ) given x.

That is only ever a change of variables or a proposal, so poor sites cost time and not accuracy.
Thousands of points are worked on at once, along the last axis of every array.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from estimand.core import work
from estimand.core.design.matrix import Design
from estimand.core.model.multilevel.cross_products import EffectsDesign
from estimand.core.model.multilevel.elimination import inverse_level_root
from estimand.core.model.multilevel.integrals.laplace import Sites
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.special import LOG_ROOT_TWO_PI

# Of a diagonal entry before elimination: a pivot below this is all rounding.
_LEAST_PIVOT = 1e-15


@cache
def _triangle(size: int) -> tuple[Index, Index]:
    """Rows and columns of a lower triangle, column by column, with one more row below it."""
    columns, rows = np.triu_indices(size, 0, size + 1)
    return rows, columns


def dense_columns(effects: EffectsDesign, design: Design) -> Array:
    """What x multiplies in each row: (x, n)."""
    return np.vstack([effects.transposed[effects.largest.size :].toarray(), design.dense()])


@dataclass(frozen=True)
class NormalApproximation:
    """Matrices over x are held as in `_triangle`, where the last row is the linear term."""

    effects: EffectsDesign
    own: Array
    """A: (q, q, levels, 1)."""
    coupling: Array
    """(q, levels, x + 1): C, and then h."""
    products: Array
    """Σⱼ CⱼᵀGⱼCⱼ is this @ the entries of every G."""
    gram: Array
    """D."""
    prior: Array
    """P, for the coefficients alone."""
    least_variance: float

    @staticmethod
    def of(
        effects: EffectsDesign,
        design: Design,
        sites: Sites,
        prior: tuple[Array, Array],
        least_variance: float,
    ) -> "NormalApproximation":
        """`prior` is the coefficients' precision, and the gradient of their log density."""
        largest, columns = effects.largest, dense_columns(effects, design)
        size, (below, beside) = len(columns), _triangle(len(columns))
        weighted = np.vstack([columns * sites.precision, sites.linear])
        coupling = effects.transposed[: largest.size] @ weighted.T
        coupling = coupling.reshape(largest.width, largest.levels, -1)
        products = coupling[:, None, :, below] * coupling[:, :, beside]
        own = (effects.to_own @ sites.precision[0]).reshape(largest.width, largest.width, -1, 1)
        padded = np.zeros((size + 1, size))
        padded[effects.rest :, effects.rest :] = np.vstack(prior)
        gram, packed = (each[below, beside, None] for each in (weighted @ columns.T, padded))
        products = products.reshape(own.size, len(below)).T
        return NormalApproximation(effects, own, coupling, products, gram, packed, least_variance)

    @property
    def size(self) -> int:
        """Of x."""
        return self.coupling.shape[2] - 1

    @property
    def width(self) -> int:
        """About how many numbers it holds for one point."""
        return self.own.size + len(self.gram)

    def given(self, covariances: Covariances, scale: Array | float = 1.0) -> "ConditionalNormal":
        """`scale` (B,) multiplies every site."""
        effects, size = self.effects, self.size
        factor, *others = (
            small.cholesky(covariances[f], self.least_variance) for f in effects.order
        )
        factor = factor[:, :, None]
        work.EFFECTS.charge(factor.shape[-1] * (self.width + (self.products.size + size**3) / 100))
        inverse_root = inverse_level_root(self.own, factor * np.sqrt(scale))
        half = small.times(inverse_root, small.transposed(factor))
        given_x = small.times(small.transposed(half), half * scale)
        matrix = self.gram - self.products @ given_x.reshape(-1, given_x.shape[-1])
        matrix *= scale
        matrix += self.prior

        inverses = [small.lower_inverse(each) for each in others]
        return ConditionalNormal(
            self, self._root(matrix, inverses, scale), inverses, inverse_root, half, scale
        )

    def _root(self, matrix: Array, inverses: Sequence[Array], scale: Array | float) -> Array:
        """Cholesky's factor, once the smaller factors' own precisions are added to `matrix`."""
        effects, size, start = self.effects, self.size, 0
        places = np.empty((size + 1, size), dtype=np.intp)
        places[_triangle(size)] = np.arange(len(matrix))
        for other, inverse in zip(effects.others, inverses, strict=True):
            precision = small.times(small.transposed(inverse), inverse)
            own = start + np.arange(other.size).reshape(other.width, -1)
            for i, j in zip(*np.tril_indices(other.width), strict=True):
                matrix[places[own[i], own[j]]] += precision[i, j]
            start += other.size

        root = np.empty((size + 1, size, matrix.shape[1]))
        for k, first in enumerate(places.diagonal().tolist()):
            column = matrix[first : first + size + 1 - k]
            column -= np.einsum("ikb,kb->ib", root[k:, :k], root[k, :k])
            np.maximum(column[0], _LEAST_PIVOT * self.gram[first] * scale, out=column[0])
            np.divide(column, np.sqrt(column[0]), out=root[k:, k])
        return root


@dataclass(frozen=True, slots=True)
class ConditionalNormal:
    """The approximation at B values of each Σ."""

    approximation: NormalApproximation
    root: Array
    """(x + 1, x, B). Its lower triangle is L, for L Lᵀ = S, and its last row is Lᵀ × the mean."""
    inverse_factors: Sequence[Array]
    """For each smaller factor, F⁻¹, where F Fᵀ = Σ."""
    inverse_root: Array
    """For the largest, R = chol(I + FᵀAF)⁻¹: (q, q, levels, B)."""
    half: Array
    """R Fᵀ, so that G is its square."""
    scale: Array | float
    """What every site has been multiplied by."""

    def placed(self, z: Array) -> tuple[Array, Array]:
        """The last entries of x from as many standard normals (…, B), and the log Jacobian."""
        first = self.root.shape[1] - len(z)
        root = self.root[first:, first:]
        x = z + root[-1]
        for j in reversed(range(len(z))):
            x[j] /= root[j, j]
            x[:j] -= root[j, :j] * x[j]
        return x, -small.log_diagonal(root[:-1])

    def standardised(self, x: Array) -> Array:
        """The inverse of `placed`."""
        root = self.root[-1 - len(x) :, self.root.shape[1] - len(x) :]
        z = [(root[j:-1, j] * x[j:]).sum(axis=0) for j in range(len(x))]
        return np.reshape(z, x.shape) - root[-1]

    def smaller_effects(self, x: Array) -> list[Array]:
        """For each smaller factor, (q, levels, B)."""
        effects = self.approximation.effects
        pairs = zip(effects.others, effects.spans[1:], strict=True)
        start = effects.largest.size
        return [
            x[at.start - start : at.stop - start].reshape(f.width, f.levels, -1) for f, at in pairs
        ]

    def log_density_of_smaller(self, x: Array) -> Array:
        """Of those effects under their own distributions: (B,)."""
        total = np.full(x.shape[1], -self.approximation.effects.rest * LOG_ROOT_TWO_PI)
        for inverse, own in zip(self.inverse_factors, self.smaller_effects(x), strict=True):
            squares = small.times(inverse[:, :, None], own) ** 2
            total += own.shape[1] * small.log_diagonal(inverse) - squares.sum(axis=(0, 1)) / 2
        return total

    def log_widths(self) -> list[Array]:
        """For each factor, (levels, B): a level's spread over that of the effects' distribution."""
        effects = self.approximation.effects
        log_pivots = self.smaller_effects(np.log(np.diagonal(self.root).T))
        return [small.log_diagonal(self.inverse_root) / effects.largest.width] + [
            (small.log_diagonal(inverse) - own.sum(axis=0)) / len(own)
            for inverse, own in zip(self.inverse_factors, log_pivots, strict=True)
        ]

    def level_centres(self, x: Array) -> Array:
        """c (q, levels, B), for which the largest factor's effects are `half`ᵀ (c + normals)."""
        coupling = self.approximation.coupling
        return small.times(self.half, coupling[..., -1:] - coupling[..., :-1] @ x) * self.scale
