"""The rows' likelihood times the effects' density, as a `Target` with no integral in it.

A point is the parameters, then the standardised effects of the smaller factors, then those of the
largest. Laplace's sites at one point set how they are standardised: each factor given the
coefficients and the smaller factors, with the larger ones integrated out. That is only a change of
variables, so the density is exact however poor the sites are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from estimand.core import work
from estimand.core.design.matrix import Design
from estimand.core.engines.target import Expansion
from estimand.core.inference.posterior.multilevel.partial_centring import PartiallyCentred
from estimand.core.model.chain_rule import add_gradient
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.cross_products import EffectsDesign, apply, as_blocks, as_vector
from estimand.core.model.multilevel.integrals.laplace import LaplaceIntegral, SitePosterior
from estimand.core.model.multilevel.parametrisations import Parametrisation
from estimand.core.model.multilevel.shifted_rows import RowValues, ShiftedRows
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.special import LOG_ROOT_TWO_PI

# Rows × points at a time: enough to hide NumPy's cost for each call, and still near the cache.
_HELD_VALUES = 2**18
# A sparse product costs about this many times as much for each value as a dense one.
_SPARSE_COST = 12


@dataclass(frozen=True, slots=True)
class _FactorSites:
    """A factor's levels' exp(hᵀb − bᵀA b / 2), with the larger factors integrated out."""

    precision: Array
    linear: Array
    coupling: Any
    """h falls by this @ the smaller factors' effects followed by the coefficients."""


def _factor_sites(
    posterior: SitePosterior, design: Design, coefficients: Array, factors: Sequence[Array]
) -> list[_FactorSites]:
    """The largest factor first. `factors` are their F, at the point that gave the `posterior`."""
    products = posterior.system.products
    effects, size = products.design, products.design.largest.size
    columns = sparse.vstack([effects.transposed, sparse.csr_array(design.columns)], "csr")
    gram = (columns.multiply(posterior.sites.precision) @ columns[size:].T).toarray()
    precisions, couplings = [products.own], [gram[:size]]

    first, zero = factors[0][..., None], np.zeros((len(factors[0]), 1, effects.largest.levels))
    root = PartiallyCentred.of(first, products.own, zero, zero).inverse_root
    half = small.times(root, small.transposed(first))
    explained = as_vector(small.times(half, as_blocks(gram[:size].T, effects.largest)))
    schur = gram[size:] - explained @ explained.T
    for other, own_root in zip(effects.others, factors[1:], strict=True):
        own, coupling = np.hsplit(schur[: other.size], [other.size])
        shape, inverse = (other.width, other.levels), small.lower_inverse(own_root)[..., 0]
        precisions.append(np.einsum("ijkj->ikj", own.reshape(*shape, *shape))[:, :, None])
        couplings.append(coupling)
        if other is not effects.others[-1]:
            total = own + np.kron(inverse.T @ inverse, np.eye(other.levels))
            schur = schur[other.size :, other.size :] - coupling.T @ np.linalg.solve(
                total, coupling
            )

    # Each h puts its factor's centre on the mode: Σ⁻¹ b there is Zᵀ of the sites' scores.
    mode, scores = posterior.effects[:, 0], apply(effects.transposed, posterior.scores)
    found, given = [], np.hstack([mode, coefficients])
    for factor, span, precision, coupling in zip(
        (effects.largest, *effects.others), effects.spans, precisions, couplings, strict=True
    ):
        held = as_blocks(scores[:, span] + given[:, span.stop :] @ coupling.T, factor)
        linear = small.times(precision, as_blocks(mode[:, span], factor)) + held
        is_sparse = _SPARSE_COST * np.count_nonzero(coupling) < coupling.size
        found.append(
            _FactorSites(precision, linear, sparse.csr_array(coupling) if is_sparse else coupling)
        )
    return found


@dataclass(frozen=True)
class JointDensity:
    """It has no second derivatives. It keeps its points' precision over the rows."""

    likelihood: Likelihood
    effects: EffectsDesign
    forms: Sequence[Parametrisation]
    """The largest factor's first."""
    sites: Sequence[_FactorSites]
    coefficients: int
    """How many there are."""
    least_variance: float
    _by_type: dict[Any, tuple[Likelihood, Any, Any]] = field(default_factory=dict, init=False)

    @staticmethod
    def near(
        point: Array, laplace: LaplaceIntegral, forms: Sequence[Parametrisation]
    ) -> "JointDensity":
        effects, least = laplace.effects, laplace.least_variance
        covariances = [form.covariance(point, 0).value for form in forms]
        factors = [small.cholesky(covariances[f], least) for f in effects.order]
        posterior, width = laplace.posterior(point, covariances), laplace.design.width
        sites = _factor_sites(posterior, laplace.design, point[:, :width], factors)
        ordered = [forms[f] for f in effects.order]
        return JointDensity(laplace.likelihood, effects, ordered, sites, width, least)

    @property
    def size(self) -> int:
        """How many effects there are."""
        return self.effects.spans[-1].stop

    def effects_at(self, points: Array) -> list[Array]:
        """For each factor, (q, B, levels) on its orthonormal columns."""
        covariances = [form.covariance(points[:, : -self.size], 0).value for form in self.forms]
        parts = self._standardised(points, covariances)
        return self.effects.in_given_order([part.effects for part in parts])

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        total = Expansion.zeros(len(points), points.shape[1], order)
        for block in blocks(len(points), self.effects.transposed.shape[1], _HELD_VALUES):
            total.put(block, self._expand(points[block], order))
        total.value[~(total.value < np.inf)] = -np.inf
        return total

    def _expand(self, points: Array, order: int) -> Expansion:
        work.EFFECTS.charge(points.size)
        parameters = points[:, : -self.size]
        jets = [form.covariance(parameters, order) for form in self.forms]
        parts = self._standardised(points, [jet.value for jet in jets])
        likelihood, design, transposed = self._in_type(points.dtype)
        effects = np.hstack([as_vector(part.effects) for part in parts], dtype=points.dtype)
        rows = ShiftedRows.at(likelihood, parameters)
        found = rows.evaluate(apply(design, effects), order)
        value = found.value().sum(axis=1, dtype=float) - self.size * LOG_ROOT_TWO_PI
        value += sum(part.log_density() for part in parts)
        if not order:
            return Expansion(value)

        gradient, by_z = _gradient(found), []
        by_given = np.hstack([apply(transposed, found.score()), gradient[:, : self.coefficients]])
        factors = (self.effects.largest, *self.effects.others)
        for f, (part, span, jet) in enumerate(zip(parts, self.effects.spans, jets, strict=True)):
            own, by_linear, by_covariance = part.gradients(as_blocks(by_given[:, span], factors[f]))
            by_z.append(as_vector(own))
            by_form = np.einsum("ijb,ijbm->bm", by_covariance, jet.gradient)
            gradient[:, self.forms[f].coordinates] += by_form
            by_given[:, span.stop :] -= as_vector(by_linear) @ self.sites[f].coupling
        gradient[:, : self.coefficients] = by_given[:, self.size :]
        return Expansion(value, np.hstack([gradient, *by_z[1:], by_z[0]]))

    def _standardised(self, points: Array, covariances: Sequence[Array]) -> list[PartiallyCentred]:
        design, given, found = self.effects, points[:, : self.coefficients], []
        z = design.split(np.roll(points[:, -self.size :], design.largest.size, axis=1))
        for f, factor in reversed(list(enumerate((design.largest, *design.others)))):
            sites, root = self.sites[f], small.cholesky(covariances[f], self.least_variance)
            linear = sites.linear - as_blocks(given @ sites.coupling.T, factor)
            found.append(PartiallyCentred.of(root[..., None], sites.precision, linear, z[f]))
            given = np.hstack([as_vector(found[-1].effects), given]) if f else given
        return found[::-1]

    def _in_type(self, dtype: np.dtype[Any]) -> tuple[Likelihood, Any, Any]:
        """The rows, Z and Zᵀ."""
        if dtype not in self._by_type:
            terms = [term.astype(dtype) for term in self.likelihood.terms]
            transposed = self.effects.transposed.astype(dtype)
            self._by_type[dtype] = replace(self.likelihood, terms=terms), transposed.T, transposed
        return self._by_type[dtype]


def _gradient(found: RowValues) -> Array:
    """In the parameters, with the effects held."""
    arguments = found.likelihood.arguments
    total = np.zeros((found.shape[0], len(arguments.jacobian)))
    for term, own in zip(found.likelihood.terms, found.by_term, strict=True):
        add_gradient(total, term, arguments.predictors, own.first)
    return total @ arguments.jacobian
