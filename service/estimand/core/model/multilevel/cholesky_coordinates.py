"""A marginal likelihood and its prior, with each free covariance matrix in its Cholesky factor.

Sds and correlations make a narrow, curved ridge where a slope's predictor is far from 0, and lose
their meaning where an sd is 0. A factor on orthonormal axes has neither fault.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from estimand.core.engines.target import Expansion, Region, Target
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.parametrisations import CholeskyFactor, SdsAndCorrelations
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.differences import differentiate

# In units. A prior on the sd at year 0 of a slope on calendar years turns within a few of these.
_STEP = 3e-4
# In log density. A prior that falls by more has a scale under a sixth of a Cholesky entry's unit.
_STEEP = 20.0


def free_matrices(target: MarginalLikelihood) -> list[tuple[int, SdsAndCorrelations]]:
    """By their factor's place, the forms of correlated effects that nothing fixes or confines."""
    return [
        (i, form)
        for i, form in enumerate(target.forms)
        if isinstance(form, SdsAndCorrelations)
        and (form.block.pairs and form.is_free.all() and not form.is_confined)
    ]


def under_prior(target: MarginalLikelihood, prior: Target, point: Array) -> MarginalLikelihood:
    """With this prior, which confines a matrix if it falls steeply before Σ can be measured."""
    forms = list(target.forms)
    for i, form in free_matrices(target):
        points, sizes = point.repeat(2, axis=0), target.noise[i] * np.array([0.01, 1.0])
        points[:, form.coordinates] = form.coordinates_of(np.eye(form.width)[..., None] * sizes)
        slight, measurable = prior.expand(points).value
        forms[i] = replace(form, is_confined=bool(slight > measurable + _STEEP))
    return replace(target, forms=forms, prior=prior)


def in_cholesky(
    target: MarginalLikelihood,
    point: Array,
    region: Region,
    axes: Mapping[int, Array],
    least: float,
) -> tuple[MarginalLikelihood, Array, Region]:
    """The target, the point and the region, with these factors on `axes` (problems, q, q).

    No direction is left with a variance of less than `least` of the factor's noise.
    """
    forms, points = list(target.forms), point.repeat(max(map(len, axes.values()), default=1), 0)
    lower, upper, unit = region.lower.copy(), region.upper.copy(), region.unit.copy()
    for i, reported in free_matrices(target):
        span, floor = reported.coordinates, least * target.noise[i]
        covariance = at_least(reported.covariance(point, 0).value, floor)[..., 0]
        factor = small.cholesky(np.moveaxis(axes[i].mT @ covariance @ axes[i], 0, -1), 0.0)
        forms[i] = CholeskyFactor(axes[i], reported)
        points[:, span] = factor[np.tril_indices(len(factor))].T
        lower[:, span], upper[:, span] = -np.inf, np.inf
        unit[:, span] = np.sqrt(target.noise[i] + covariance.diagonal().mean())
    in_factors = replace(target, forms=forms)
    if target.prior is not None and axes:
        prior = _PulledBack(target.prior, cholesky_forms(in_factors), region, _STEP * unit[0])
        in_factors = replace(in_factors, prior=prior)
    return in_factors, points, replace(region, lower=lower, upper=upper, unit=unit)


def as_reported(
    in_factors: MarginalLikelihood, points: Array, problems: Index | None = None
) -> Array:
    """The way back from `in_cholesky`."""
    return _reported(cholesky_forms(in_factors), points, problems)


def at_least(matrix: Array, floor: float) -> Array:
    """One symmetric matrix (q, q) or (q, q, 1), with its eigenvalues raised to `floor`."""
    values, axes = np.linalg.eigh(matrix.reshape(matrix.shape[:2]))
    if (values >= floor).all():
        return matrix
    return ((axes * np.maximum(values, floor)) @ axes.T).reshape(matrix.shape)


def cholesky_forms(in_factors: MarginalLikelihood) -> list[CholeskyFactor]:
    return [form for form in in_factors.forms if isinstance(form, CholeskyFactor)]


def _reported(forms: Sequence[CholeskyFactor], points: Array, problems: Index | None) -> Array:
    found = points.copy()
    for form in forms:
        found[:, form.coordinates] = form.as_reported(points[:, form.coordinates], problems)
    return found


@dataclass(frozen=True, slots=True)
class _PulledBack:
    """A prior on sds and correlations, as a function of Cholesky factors. It gains no Jacobian.

    Each factor's prior is independent of the rest, so each is differenced by itself.
    """

    prior: Target
    forms: Sequence[CholeskyFactor]
    region: Region
    """Of the prior's own coordinates. Past its bounds the density is taken to stay level."""
    steps: Array

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        reported = self.region.clip(_reported(self.forms, points, problems))
        found = self.prior.expand(reported, order)
        for form in self.forms if order else ():
            span, of_factor = form.coordinates, partial(self._moved, form, reported, problems)
            own = differentiate(of_factor, list(points[:, span].T), list(self.steps[span]), order)
            found.gradient[:, span] = np.array(own.first).T
            for i, row in enumerate(own.second if order > 1 else (), span.start):
                for j, entry in enumerate(row, span.start):
                    found.hessian[:, i, j] = found.hessian[:, j, i] = entry
        return found

    def _moved(
        self, form: CholeskyFactor, reported: Array, problems: Index | None, *entries: Array
    ) -> Array:
        """The log density with one factor's entries changed to these, which are (steps, B)."""
        copies = len(entries[0])
        points, own = np.tile(reported, (copies, 1)), np.reshape(entries, (len(entries), -1)).T
        owners = None if problems is None else np.tile(problems, copies)
        points[:, form.coordinates] = form.as_reported(own, owners)
        return self.prior.expand(self.region.clip(points)).value.reshape(copies, -1)
