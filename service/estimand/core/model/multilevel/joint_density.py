"""The rows' likelihood times the effects' density, as a `Target` with no integral in it.

A point is the parameters, then the standardised effects of the smaller factors, then those of the
largest. Laplace's sites at one point set how they are standardised: the largest factor given all
else, and the others with that one integrated out. That is only a change of variables, so the
density is exact however poor the sites are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from estimand.core import work
from estimand.core.design.matrix import Design
from estimand.core.engines.target import Expansion
from estimand.core.model.chain_rule import add_gradient
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.charts import CovarianceChart
from estimand.core.model.multilevel.cross_products import EffectsDesign, apply, as_blocks, as_vector
from estimand.core.model.multilevel.shifted_rows import RowValues, ShiftedRows
from estimand.core.model.multilevel.sites import LaplaceIntegral, SitePosterior
from estimand.core.model.multilevel.standardising import StandardisedEffects
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index, blocks
from estimand.core.numerics.special import LOG_ROOT_TWO_PI

# Rows × points at a time: enough to hide NumPy's cost for each call, and still near the cache.
_HELD_VALUES = 2**18
# A sparse product costs about this many times as much for each value as a dense one.
_SPARSE_COST = 12


@dataclass(frozen=True, slots=True)
class _StandIns:
    """For each factor, the largest first, its levels' exp(hᵀb − bᵀA b / 2)."""

    precisions: Sequence[Array]
    linear: Sequence[Array]
    by_coefficients: Array
    """The largest factor's h falls by the coefficients @ this ..."""
    by_rest: Any
    """... and by this @ the other factors' effects."""

    @staticmethod
    def of(
        posterior: SitePosterior, design: Design, coefficients: Array, factor: Array
    ) -> "_StandIns":
        """`factor` is F of the largest, at the point that gave the `posterior`."""
        products, mode = posterior.system.products, posterior.effects[:, 0]
        effects, size = products.design, products.design.largest.size
        weighted = effects.transposed[:size].multiply(posterior.sites.precision).tocsr()
        by_coefficients = sparse.csr_array(weighted @ design.columns.T).toarray().T
        by_rest = weighted @ effects.transposed[size:].T

        precisions, coupling = [products.own], by_rest.toarray()
        zero = np.zeros((effects.largest.width, 1, effects.largest.levels))
        root = StandardisedEffects.of(factor, products.own, zero, zero).inverse_root
        columns = as_blocks(coupling.T, effects.largest)
        explained = as_vector(small.times(small.times(root, small.transposed(factor)), columns))
        for other, span in zip(effects.others, effects.spans[1:], strict=True):
            own, shape = slice(span.start - size, span.stop - size), (other.width, other.levels)
            schur = products.rest[0, own, own] - explained[own] @ explained[own].T
            precisions.append(np.einsum("ijkj->ikj", schur.reshape(*shape, *shape))[:, :, None])

        # Each h puts its factor's centre on the mode: Σ⁻¹ b there is Zᵀ of the sites' scores.
        scores = effects.split(apply(effects.transposed, posterior.scores))
        parts = zip(precisions, effects.split(mode), scores, strict=True)
        linear = [small.times(precision, b) + score for precision, b, score in parts]
        held = coefficients @ by_coefficients + mode[:, size:] @ coupling.T
        linear[0] += as_blocks(held, effects.largest)
        is_sparse = _SPARSE_COST * by_rest.nnz < coupling.size
        return _StandIns(precisions, linear, by_coefficients, by_rest if is_sparse else coupling)


@dataclass(frozen=True)
class JointDensity:
    """It has no second derivatives. It keeps its points' precision over the rows."""

    likelihood: Likelihood
    effects: EffectsDesign
    charts: Sequence[CovarianceChart]
    """The largest factor's first."""
    stand_ins: _StandIns
    least_variance: float
    _by_type: dict[Any, tuple[Likelihood, Any, Any]] = field(default_factory=dict, init=False)

    @staticmethod
    def near(
        point: Array, laplace: LaplaceIntegral, charts: Sequence[CovarianceChart]
    ) -> "JointDensity":
        effects, least = laplace.effects, laplace.least_variance
        covariances = [chart.covariance(point, 0).value for chart in charts]
        factor = small.cholesky(covariances[effects.order[0]], least)[..., None]
        posterior, coefficients = (
            laplace.posterior(point, covariances),
            point[:, : laplace.analytic],
        )
        stand_ins = _StandIns.of(posterior, laplace.design, coefficients, factor)
        ordered = [charts[f] for f in effects.order]
        return JointDensity(laplace.likelihood, effects, ordered, stand_ins, least)

    @property
    def size(self) -> int:
        """How many effects there are."""
        return self.effects.spans[-1].stop

    def effects_at(self, points: Array) -> list[Array]:
        """For each factor, (q, B, levels) on its orthonormal columns."""
        covariances = [chart.covariance(points[:, : -self.size], 0).value for chart in self.charts]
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
        jets = [chart.covariance(parameters, order) for chart in self.charts]
        parts = self._standardised(points, [jet.value for jet in jets])
        likelihood, design, transposed = self._in_type(points.dtype)
        effects = np.hstack([as_vector(part.effects) for part in parts], dtype=points.dtype)
        rows = ShiftedRows.at(likelihood, transposed.shape[1], parameters)
        found = rows.evaluate(apply(design, effects), order)
        value = found.value().sum(axis=1, dtype=float) - self.size * LOG_ROOT_TWO_PI
        value += sum(part.log_density() for part in parts)
        if not order:
            return Expansion(value)

        stand_ins, largest = self.stand_ins, self.effects.largest
        gradient, by_effects = _gradient(found), apply(transposed, found.score()).astype(float)
        by_z = []
        for part, span, factor, chart, jet in zip(
            parts,
            self.effects.spans,
            (largest, *self.effects.others),
            self.charts,
            jets,
            strict=True,
        ):
            own, by_linear, by_covariance = part.gradients(as_blocks(by_effects[:, span], factor))
            by_z.append(as_vector(own))
            gradient[:, chart.coordinates] += np.einsum("ijb,ijbm->bm", by_covariance, jet.gradient)
            if factor is largest:
                by_linear = as_vector(by_linear)
                gradient[:, : len(stand_ins.by_coefficients)] -= (
                    by_linear @ stand_ins.by_coefficients.T
                )
                by_effects[:, largest.size :] -= by_linear @ stand_ins.by_rest
        return Expansion(value, np.hstack([gradient, *by_z[1:], by_z[0]]))

    def _standardised(
        self, points: Array, covariances: Sequence[Array]
    ) -> list[StandardisedEffects]:
        stand_ins, design = self.stand_ins, self.effects
        z = design.split(np.roll(points[:, -self.size :], design.largest.size, axis=1))
        factors = [small.cholesky(each, self.least_variance)[..., None] for each in covariances]
        own, *others = zip(factors, stand_ins.precisions, stand_ins.linear, z, strict=True)
        rest = [StandardisedEffects.of(*each) for each in others]
        held = points[:, : len(stand_ins.by_coefficients)] @ stand_ins.by_coefficients
        if rest:
            held += np.hstack([as_vector(part.effects) for part in rest]) @ stand_ins.by_rest.T
        linear = own[2] - as_blocks(held, design.largest)
        return [StandardisedEffects.of(own[0], own[1], linear, own[3]), *rest]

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
