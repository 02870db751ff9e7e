"""A model's factors: where their variances start, and how they are to be integrated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from estimand.core.design.conditioning import Regression
from estimand.core.design.factors import Factor
from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.target import Region
from estimand.core.families.base.family import LOG_SD
from estimand.core.model.likelihood import Likelihood
from estimand.core.model.multilevel.cross_products import EffectsDesign
from estimand.core.model.multilevel.integrals.base import Integral
from estimand.core.model.multilevel.integrals.gaussian import GaussianIntegral
from estimand.core.model.multilevel.integrals.laplace import LaplaceIntegral
from estimand.core.model.multilevel.integrals.levels import split_levels
from estimand.core.model.multilevel.integrals.quadrature import Quadrature
from estimand.core.model.multilevel.integrals.rules import NODE_COUNTS
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.parametrisations import SdsAndCorrelations
from estimand.core.model.multilevel.shifted_rows import ShiftedRows
from estimand.core.model.regions import coordinate_units
from estimand.core.model.specification import Parameterised
from estimand.core.numerics.arrays import Array, Mask

# A variance this far below a level's own noise changes no digit that is reported.
_AS_GOOD_AS_ZERO = 1e-12
# In units of an sd: well above Newton's precision, and too small to move a maximum.
_SD_FLOOR = 1e-4


@dataclass(frozen=True)
class Hierarchy:
    model: Parameterised
    likelihood: Likelihood
    """Of the rows, given no effects."""
    regression: Regression
    factors: Sequence[Factor]
    is_gaussian: bool
    """The rows are normal, with one sd."""
    plain_guess: Array
    """(1, k): a start for the coordinates before the factors' own."""

    @cached_property
    def effects(self) -> EffectsDesign:
        return EffectsDesign(self.factors)

    @property
    def _plain(self) -> int:
        return self.plain_guess.shape[1]

    @cached_property
    def _pooled(self) -> Array:
        """Near the maximum with no effects, which least squares has reached already."""
        point = np.zeros((1, self.model.layout.size))
        point[:, : self._plain] = self.plain_guess
        if self.is_gaussian:
            return point
        own = np.arange(point.shape[1]) < self._plain
        least = [self.model.layout.parameters[p].link.bounds[0] for p in self.model.frame.owners]
        lower, upper = np.where(own, least, 0.0)[None], np.where(own, np.inf, 0.0)[None]
        region = Region(lower, upper, coordinate_units(self.model, point))
        target = self.likelihood.thinned or self.likelihood
        return maximise(target, point, region, precision=0.1, max_iterations=3).point

    @cached_property
    def _moments(self) -> tuple[list[float], list[Array]]:
        """For each factor, a level's noise, and DerSimonian and Laird's variance of each effect."""
        count = len(self.factors[0].codes)
        rows = ShiftedRows.at(self.likelihood, self._pooled)
        score, information = np.nan_to_num(rows.in_shift(np.zeros((1, count)))[1:])[:, 0]
        information = np.maximum(information, 0)
        if not information.any():
            information = np.full(count, np.mean(score**2) or 1.0)
        noise, variances = [], []
        for factor in self.factors:
            noise.append(factor.levels / float(information.sum()))
            scores = np.array([np.bincount(factor.codes, score * z) for z in factor.columns])
            sizes = np.array(
                [np.bincount(factor.codes, information * z * z) for z in factor.columns]
            )
            excess = np.divide(scores**2, sizes, out=np.ones(sizes.shape), where=sizes > 0) - 1
            # At 0 the likelihood is level, and far above one row's variance the formula is wild.
            row_variance = noise[-1] * count / factor.levels
            moment = np.nan_to_num(excess.sum(axis=1) / sizes.sum(axis=1))
            variances.append(moment.clip(0.2 * noise[-1], 2 * row_variance))
        return noise, variances

    @cached_property
    def guess(self) -> Array:
        """(1, k)."""
        point, variances = self._pooled.copy(), self._moments[1]
        for form, own in zip(self.forms, variances, strict=True):
            point[:, form.coordinates] = form.coordinates_of(np.diag(own)[..., None])
        by_log_sd = self.model.arguments.matrix[LOG_SD] if self.is_gaussian else np.zeros(1)
        if by_log_sd.any():
            # The residuals of least squares hold the effects' variance too.
            left = 1 - sum(own.sum() for own in variances) * np.exp(-2 * by_log_sd @ point[0])
            point += by_log_sd * np.log(max(left, 0.05)) / 2
        return point

    @cached_property
    def units(self) -> Array:
        units = coordinate_units(self.model, self._pooled).copy()
        for form, noise, own in zip(self.forms, *self._moments, strict=True):
            sizes = form.coordinates_of(np.diag(own + noise)[..., None])
            units[:, form.coordinates] = np.where(form.is_sd, sizes, 1.0)
        return units

    @cached_property
    def forms(self) -> list[SdsAndCorrelations]:
        layout, frame, found, start = self.model.layout, self.model.frame, [], self._plain
        parts = zip(layout.effect_blocks, self.factors, *self._moments, strict=True)
        for (block, places), factor, noise, variances in parts:
            own = slice(start, start := start + len(layout.free_among(places)))
            floors = np.full(len(places), -np.inf)
            sizes = np.sqrt(variances + noise) / np.linalg.norm(factor.root, axis=0)
            floors[: factor.width] = _SD_FLOOR * sizes
            basis, shift = frame.basis[places, own], frame.shift[places]
            found.append(SdsAndCorrelations(block, factor.root, own, basis, shift, floors))
        return found

    @property
    def edge_shapes(self) -> Mask:
        """(k,): the shapes that give a family's support an edge, which moves with the effects."""
        owners = (self.model.layout.parameters[place] for place in self.model.frame.owners)
        return np.array([own.regular_above > -np.inf for own in owners], dtype=bool)

    @property
    def least_variance(self) -> float:
        """Stands for 0."""
        return _AS_GOOD_AS_ZERO * min(self._moments[0])

    def first_target(self) -> MarginalLikelihood:
        """By the best method in reach, at its roughest."""
        noise, units = self._moments[0], self.units[0, : self._plain]
        return MarginalLikelihood(self._integral(), self.forms, noise, units)

    def _integral(self) -> Integral:
        if self.is_gaussian:
            fewest = min(factor.levels for factor in self.factors)
            share = _AS_GOOD_AS_ZERO * fewest / len(self.factors[0].codes)
            integral = GaussianIntegral.of(self.likelihood, self.effects, share)
            if not self.model.problem.reml:
                return integral
            # The restriction's determinant is over the caller's own coefficients.
            constant = integral.constant + np.linalg.slogdet(self.regression.basis)[1]
            return replace(integral, prior_precision=np.zeros(1), constant=constant)
        if len(self.factors) == 1 and (counts := NODE_COUNTS.get(self.factors[0].width)):
            runs = split_levels(self.likelihood, self.factors[0])
            return Quadrature(runs, counts[0], self._plain, self.least_variance)
        return self.laplace()

    def laplace(self) -> LaplaceIntegral:
        return LaplaceIntegral(
            self.likelihood, self.effects, self.regression.design, self.least_variance
        )
