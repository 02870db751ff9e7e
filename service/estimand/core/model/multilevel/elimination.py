"""The effects' normal posterior, of precision Σ⁻¹ + ZᵀWZ, with no sparse factorisation.

The largest factor's levels are eliminated one by one, and what is left is dense (Bates, Alday and
Kokandakar, 2025). With F Fᵀ = Σ for that factor, and Λ Λᵀ = Σ for all the others:

    G = F (I + FᵀAF)⁻¹ Fᵀ,    S = D − Cᵀ G C,    K = Λ (I + ΛᵀSΛ)⁻¹ Λᵀ.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from estimand.core import work
from estimand.core.model.multilevel.cross_products import (
    CrossProducts,
    apply,
    as_blocks,
    as_vector,
    stacked,
)
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, blocks

# Past this many effects, LAPACK's routines for one Cholesky factor beat NumPy's for a stack.
_LARGE = 48
# Rows that are transposed at a time, within the cache.
_STRIP = 32


def inverse_level_root(precision: Array, factor: Array) -> Array:
    """L⁻¹ for L Lᵀ = I + Fᵀ A F, the precision of each level's u = F⁻¹ b given its rows' A.

    Where A is not positive, that is taken to be no flatter than the effects' own distribution.
    """
    whitened = small.times(small.transposed(factor), small.times(precision, factor))
    return small.lower_inverse(small.cholesky(small.plus_identity(whitened), 1.0))


def _cholesky(matrices: Array) -> Array:
    """It may overwrite them."""
    work.FACTORISATION.charge(matrices.size * matrices.shape[-1])
    if matrices.shape[-1] < _LARGE:
        return np.linalg.cholesky(matrices)
    # The transpose of a symmetric matrix is the same one, in the order that LAPACK wants.
    ordered = (own if own.flags.f_contiguous else own.T for own in matrices)
    return stacked(
        [linalg.cholesky(own, overwrite_a=True, check_finite=False).T for own in ordered]
    )


def _mirrored(lower: Array) -> Array:
    """The symmetric matrix that has this lower triangle, in place."""
    for strip in blocks(len(lower), values=_STRIP):
        lower[strip, strip] += np.tril(lower[strip, strip], -1).T
        lower[: strip.start, strip] = lower[strip, : strip.start].T
    return lower


class Elimination:
    def __init__(self, products: CrossProducts, covariances: Covariances, least: float) -> None:
        """`least` is a variance that stands for 0, so that F and Λ have inverses."""
        self.products, self._design = products, products.design
        factor, *self._factors = (small.cholesky(covariances[f], least) for f in self._design.order)
        factor = factor[..., None]
        inverse_root = inverse_level_root(products.own, factor)
        self._half = half = small.times(inverse_root, small.transposed(factor))
        self._given_rest = small.times(small.transposed(half), half)
        """G: (q, q, B, levels)."""
        self.log_determinant = -2 * small.log_diagonal(inverse_root).sum(axis=-1)
        """log |I + Σ ZᵀWZ|."""
        if self._design.rest:
            pattern = self._design.pattern
            scaled = small.times(half.take(pattern.levels, axis=-1), products.coupling)
            gram = pattern.gram(scaled)
            schur = np.subtract(products.rest, gram, out=gram)
            self._schur_factor = self._by_factors(schur, overwrite=True)
            """S Λ."""
            matrix = self._by_factors(self._schur_factor.mT)
            np.einsum("bii->bi", matrix)[:] += 1
            self._root = _cholesky(matrix)
            self.log_determinant += 2 * np.log(np.diagonal(self._root, 0, 1, 2)).sum(axis=1)

    def solve(self, vectors: Array) -> Array:
        """(Σ⁻¹ + ZᵀWZ)⁻¹ t, for t (B, columns, size)."""
        design, coupling, given_rest = self._design, self.products.coupling, self._given_rest
        own = as_blocks(vectors[..., design.spans[0]], design.largest)
        first = small.times(given_rest[:, :, :, None], own)
        if not design.rest:
            return as_vector(first)
        left = vectors[..., design.largest.size :] - design.pattern.transposed_times(
            coupling, first
        )
        rest = self._by_factors(self._divided(self._by_factors(left)), transposed=True)
        first -= small.times(given_rest[:, :, :, None], design.pattern.times(coupling, rest))
        return np.concatenate([as_vector(first), rest], axis=-1)

    def root_times(self, normals: Array) -> Array:
        """From standard normals (B, columns, size), vectors of covariance (Σ⁻¹ + ZᵀWZ)⁻¹."""
        design = self._design
        own = as_blocks(normals[..., design.spans[0]], design.largest)
        first = small.times(small.transposed(self._half)[:, :, :, None], own)
        if not design.rest:
            return as_vector(first)
        whitened = self._divided(normals[..., design.largest.size :] @ self._root.mT)
        rest = self._by_factors(whitened, transposed=True)
        coupled = design.pattern.times(self.products.coupling, rest)
        first -= small.times(self._given_rest[:, :, :, None], coupled)
        return np.concatenate([as_vector(first), rest], axis=-1)

    def precision_totals(self) -> list[Array]:
        """For each factor, the sum over its levels of their block of ZᵀV⁻¹Z: (q, q, B).

        V = W⁻¹ + Z Σ Zᵀ, and this is the gradient of `log_determinant` in Σ.
        """
        own = self.products.own
        left = small.plus_identity(-small.times(own, self._given_rest))
        levels = small.times(left, own)
        if not self._design.rest:
            return [levels.sum(axis=-1)]
        totals = [levels.sum(axis=-1) - self._coupled_total(left)]
        # Over the other factors it is Λ⁻ᵀ (I + ΛᵀSΛ)⁻¹ ΛᵀS.
        pairs = zip(self._rows_of(self._inverse), self._rows_of(self._schur_factor), strict=True)
        for factor, (inverse, schur) in zip(self._factors, pairs, strict=True):
            total = np.einsum("bijr,bkjr->ikb", inverse, schur)
            totals.append(small.times(small.transposed(small.lower_inverse(factor)), total))
        return self._design.in_given_order(totals)

    def _coupled_total(self, left: Array) -> Array:
        """Σ over levels of L C K Cᵀ Lᵀ. With one effect a level, a trace that needs no C K."""
        if len(left) > 1 or "_coupled_cells" in vars(self):
            found = small.times(left, small.times(self._coupled_blocks, small.transposed(left)))
            return found.sum(axis=-1)
        pattern = self._design.pattern
        gram = pattern.gram(left[0].take(pattern.levels, axis=-1) * self.products.coupling)
        return np.einsum("bij,bij->b", gram, self._rest_covariance)[None, None]

    def level_covariances(self) -> list[Array]:
        """For each factor, the posterior covariance (q, q, B, levels) of each level's effects."""
        found = [self._own_covariances]
        rest = self._rows_of(self._rest_covariance) if self._design.rest else []
        for rows, factor, span in zip(rest, self._design.others, self._rest_spans, strict=True):
            square = rows[..., span].reshape(*rows.shape[:3], factor.width, factor.levels)
            found.append(np.einsum("bijkj->ikbj", square))
        return self._design.in_given_order(found)

    def conditioned(self) -> tuple[Any, Any, Array]:
        """At one point: G, every effect's regression [−G C; I] on the other factors', and K."""
        design = self._design
        parts = [[sparse.diags_array(own[0]) for own in row] for row in self._given_rest]
        given_rest = sparse.block_array(parts, format="csr")
        if not design.rest:
            return given_rest, sparse.csr_array((design.largest.size, 0)), np.empty((0, 0))
        coupling = sparse.vstack([design.pattern.as_sparse(c[0]) for c in self.products.coupling])
        on_rest = sparse.vstack([-given_rest @ coupling, sparse.eye_array(design.rest)], "csr")
        return given_rest, on_rest, self._rest_covariance[0]

    def row_variances(self) -> Array:
        """The posterior variance (B, n) of what the effects add to each row."""
        design, own = self._design, self._own_covariances
        count = own.shape[2]
        total = apply(design.to_own.T, own.transpose(2, 0, 1, 3).reshape(count, -1))
        if design.rest:
            given_rest = self._given_rest.take(design.pattern.levels, axis=-1)
            between = small.times(given_rest, self._coupled_cells).swapaxes(0, 1)
            total -= 2 * apply(design.to_coupling.T, between.reshape(count, -1))
            total += apply(design.to_rest.T, self._rest_covariance.reshape(count, -1))
        return total

    @cached_property
    def _own_covariances(self) -> Array:
        """G + G C K Cᵀ G."""
        given_rest = self._given_rest
        if not self._design.rest:
            return given_rest
        return given_rest + small.times(given_rest, small.times(self._coupled_blocks, given_rest))

    @cached_property
    def _coupled_cells(self) -> Array:
        """C K, at the cells of C."""
        return self._design.pattern.sampled_product(self.products.coupling, self._rest_covariance)

    @cached_property
    def _coupled_blocks(self) -> Array:
        """Each level's block of C K Cᵀ."""
        return self._design.pattern.total(self._coupled_cells[:, None] * self.products.coupling)

    @cached_property
    def _rest_covariance(self) -> Array:
        """K."""
        half = self._by_factors(self._inverse, transposed=True)
        return self._by_factors(half.mT, transposed=True, overwrite=True).mT

    @cached_property
    def _inverse(self) -> Array:
        """(I + ΛᵀSΛ)⁻¹."""
        if self._design.rest < _LARGE:
            return np.linalg.inv(self._root @ self._root.mT)
        return stacked([_mirrored(linalg.lapack.dpotri(root.T)[0].T) for root in self._root])

    def _divided(self, vectors: Array) -> Array:
        """x (I + ΛᵀSΛ)⁻¹, for x (B, columns, r)."""
        if self._design.rest < _LARGE:
            return vectors @ self._inverse
        pairs = zip(self._root, vectors, strict=True)
        return np.array([linalg.lapack.dpotrs(root.T, own.T)[0].T for root, own in pairs])

    @cached_property
    def _rest_spans(self) -> list[slice]:
        start = self._design.largest.size
        return [slice(span.start - start, span.stop - start) for span in self._design.spans[1:]]

    def _rows_of(self, square: Array) -> Sequence[Array]:
        """Each other factor's rows of a (B, r, r) array, as (B, q, levels, r)."""
        pairs = zip(self._design.others, self._rest_spans, strict=True)
        return [square[:, at].reshape(len(square), f.width, f.levels, -1) for f, at in pairs]

    def _by_factors(self, rows: Array, transposed: bool = False, overwrite: bool = False) -> Array:
        """x Λ, or x Λᵀ, for x (B, columns, r)."""
        if all(len(factor) == 1 for factor in self._factors):
            sds = np.column_stack([factor[0, 0] for factor in self._factors])
            sds = sds.repeat([own.levels for own in self._design.others], axis=1)[:, None]
            return np.multiply(rows, sds, out=rows if overwrite else None)
        parts = []
        for own, factor, span in zip(
            self._design.others, self._factors, self._rest_spans, strict=True
        ):
            matrix = (factor if transposed else small.transposed(factor))[..., None, None]
            parts += list(small.times(matrix, as_blocks(rows[..., span], own)))
        return np.concatenate(parts, axis=-1)
