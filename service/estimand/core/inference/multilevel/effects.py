"""What a maximum says of each level's effects: all that their summaries and new rows need.

Errors are those of prediction: the effects' own conditional variance, and what the parameters'
errors add by moving the modes (Kackar and Harville, 1984). Each part is widened by the Student t of
its own degrees of freedom, and the parts add in squares (Banerjee, 1961).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from estimand.core.inference.multilevel.reml import Restriction, Satterthwaite
from estimand.core.model.model import Model
from estimand.core.model.multilevel.cholesky_coordinates import at_least
from estimand.core.model.multilevel.cross_products import by_rows
from estimand.core.model.multilevel.new_levels import NewLevels
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.quantiles import t_quantile
from estimand.core.numerics.roots import upper_root
from estimand.core.results.point import Estimate


@dataclass(frozen=True, slots=True)
class FactorBelief:
    """One factor. Its matrices are on orthonormal columns, as `Factor`'s are."""

    labels: Sequence[str]
    root: Array
    start: int
    """Where its effects (q, levels) begin among those of all factors."""
    covariance: Array
    """Σ at the maximum."""
    cautious: Array
    """Σ for intervals: the restricted likelihood's, and no less than the rows can tell from 0."""
    covariance_errors: Array
    """(q, q, k): how Σ moves with each independent error of the parameters."""

    def places(self, levels: Index) -> Index:
        """Of these levels' effects: (q, levels)."""
        return self.start + levels + len(self.labels) * np.arange(len(self.root))[:, None]

    def orthonormal(self, columns: Array) -> Array:
        return np.linalg.inv(self.root).T @ columns


@dataclass(frozen=True, slots=True)
class Contrasts:
    """Combinations of the effects, one for each row of a matrix."""

    mode: Array
    variance: Array
    """Given the parameters."""
    errors: Array
    """(rows, k): how the mode moves with each independent error of the parameters."""


@dataclass(frozen=True, slots=True)
class EffectsBelief:
    populations: Sequence[FactorBelief]
    point: Array
    errors: Array
    """Upper triangular (k, k), and a root of the point's covariance."""
    satterthwaite: Satterthwaite
    modes: Array
    mode_errors: Array
    """(size, k)."""
    given_rest: Any
    """Sparse: the covariance of the largest factor's effects, given those of the others."""
    on_rest: Any
    """Sparse (size, r): every effect's regression on those r others."""
    rest_covariance: Array
    residual_dof: float

    @staticmethod
    def of(model: Model, point: Array, restriction: Restriction) -> "EffectsBelief":
        working, top = restriction.working.model, restriction.optimum
        design, target, errors = working.effects, working.target, upper_root(top.covariance[0])
        parts = zip(model.layout.effect_blocks, design.factors, target.noise, strict=True)
        # A variance of 0 is measured with an error of noise × √(2 / levels).
        floors = [
            noise * np.sqrt(2 / factor.levels) * (len(model.layout.free_among(at)) == len(at))
            for (_, at), factor, noise in parts
        ]
        fit = working.at(top.point, list(map(at_least, target.covariances(top.point), floors)))
        starts = design.in_given_order([span.start for span in design.spans])
        matrices = target.covariances(point), fit.covariances, fit.covariance_gradients
        populations = [
            FactorBelief(own.labels, own.root, start, found[..., 0], wide[..., 0], slopes @ errors)
            for own, start, found, wide, slopes in zip(
                design.factors, starts, *matrices, strict=True
            )
        ]
        given_rest, on_rest, rest = fit.system.conditioned()
        fewest = min(factor.levels for factor in design.factors)
        satterthwaite = restriction.satterthwaite
        left = max(model.rows.n[0] - working.modes.size - len(satterthwaite.root), 0)
        residual_dof = min(satterthwaite.most, left + max(fewest - 1, 1))
        return EffectsBelief(
            populations,
            point[0],
            errors,
            satterthwaite,
            working.modes[0, 0],
            fit.mode_gradients().T @ errors,
            fit.variance * given_rest,
            on_rest,
            fit.variance * rest,
            float(residual_dof) if np.isfinite(satterthwaite.most) else np.inf,
        )

    def contrasts(self, places: Index, weights: Array) -> Contrasts:
        """Row i is Σⱼ weights[j, i] × effect places[j, i]."""
        matrix = by_rows(places, weights, len(self.modes)).T
        own, rest = matrix[:, : self.given_rest.shape[0]], matrix @ self.on_rest
        variance = (own @ self.given_rest).multiply(own).sum(axis=1)
        if self.rest_covariance.size:
            variance += rest.multiply(rest @ self.rest_covariance).sum(axis=1)
        return Contrasts(matrix @ self.modes, np.maximum(variance, 0), matrix @ self.mode_errors)

    def of_known(self, levels: Sequence[NewLevels]) -> Contrasts:
        """What the levels that were fitted add to each new row."""
        places, weights = [], []
        for population, own in zip(self.populations, levels, strict=True):
            found = own.among(population.labels)
            places.append(population.places(np.maximum(found, 0)))
            weights.append(population.orthonormal(own.columns) * (found >= 0))
        return self.contrasts(np.vstack(places), np.vstack(weights))

    def multipliers(self, errors: Array, tail: float) -> Array:
        """(rows, k): t for the coefficients' part of each row's `errors`, and z for the rest."""
        size, found = len(self.satterthwaite.root), np.full(errors.shape, -special.ndtri(tail))
        dof = self.satterthwaite.dof_of_whitened(errors[:, :size])
        found[:, :size] = -t_quantile(dof, np.array(tail))[:, None]
        return found

    def residual_multiplier(self, tail: float) -> float:
        return -float(special.stdtrit(self.residual_dof, tail))


def effect_summaries(
    model: Model, belief: EffectsBelief
) -> dict[str, dict[str, dict[str, Estimate]]]:
    """By factor, label and effect, in the caller's own units."""
    found, tail = {}, (1 - model.problem.level) / 2
    for (block, _), population in zip(model.layout.effect_blocks, belief.populations, strict=True):
        places, columns = population.places(np.arange(len(population.labels))), []
        for weights in np.linalg.inv(population.root):
            own = belief.contrasts(places, np.broadcast_to(weights[:, None], places.shape))
            widened = own.errors * belief.multipliers(own.errors, tail)
            error = np.sqrt(own.variance + np.vecdot(own.errors, own.errors))
            conditional = own.variance * belief.residual_multiplier(tail) ** 2
            half_width = np.sqrt(conditional + np.vecdot(widened, widened))
            ends = np.column_stack([own.mode - half_width, own.mode + half_width])
            rows = zip(own.mode.tolist(), error.tolist(), ends.tolist(), strict=True)
            columns.append([Estimate(estimate=b, std_error=s, interval=i) for b, s, i in rows])
        found[block.name] = {
            label: dict(zip(block.effects, row, strict=True))
            for label, *row in zip(population.labels, *columns, strict=True)
        }
    return found
