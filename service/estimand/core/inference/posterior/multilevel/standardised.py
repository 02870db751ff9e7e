"""Coordinates for importance sampling, in which the coefficients are standardised given each Σ.

A coefficient's spread grows with the sds of the effects beside it. Standardising removes that
funnel, and leaves a proposal little to fit but the few parameters of the covariances.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.draws import Goal, Posterior
from estimand.core.engines.sampling.by_values import SamplerByValues, Values
from estimand.core.inference.posterior.multilevel.correlations import StandardisedCorrelations
from estimand.core.inference.posterior.multilevel.normal_approximation import (
    ConditionalNormal,
    NormalApproximation,
)
from estimand.core.inference.posterior.multilevel.whitened import Whitened
from estimand.core.model.multilevel.cholesky_coordinates import at_least
from estimand.core.model.multilevel.integrals.expectation_propagation import ExpectationPropagation
from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.model.multilevel.shifted_rows import ShiftedRows
from estimand.core.numerics.arrays import Array, blocks

HELD_VALUES = 2**17
# In posterior sds of a row's shift. Sites only propose, so one digit will do.
_SITE_TOLERANCE = 0.1
# A coefficient's own unit is some ten of its errors. Mass that is many units away counts as adrift.
_UNIT_OF_SCORES = 10.0


@dataclass(frozen=True)
class Standardised:
    """A point's first `size` coordinates are standard normal under the `approximation`."""

    view: Whitened
    approximation: NormalApproximation
    correlations: StandardisedCorrelations
    shift: Array
    """(1, n): what the effects add to each row, where the sites were made."""
    drift: Array
    """(size, k): how the coefficients follow the family's other parameters, such as cuts."""
    typical_row: list[Array]
    """The family's arguments at the start, each as its mean (1,) over the rows."""

    @staticmethod
    def of(view: Whitened) -> "Standardised":
        hierarchy, start = view.hierarchy, view.starts[:1]
        laplace = replace(hierarchy.laplace(), tolerance=_SITE_TOLERANCE)
        size, covariances = laplace.design.width, view.covariances(start)
        rows = ShiftedRows.at(hierarchy.likelihood, start)
        drift = np.zeros((size, start.shape[1]))
        if hierarchy.is_gaussian:
            posterior = laplace.posterior(start, covariances)
        else:
            posterior = ExpectationPropagation.after(laplace).posterior(start, covariances)
            shift = posterior.shift[None]
            hessian = rows.evaluate(shift, 2).mean_hessian(np.ones(shift.shape))
            hessian = np.nan_to_num(hessian[0, :size])
            drift[:, size:] = -np.linalg.lstsq(hessian[:, :size], hessian[:, size:])[0]

        prior = view.log_prior.expand(start, 2)
        precision = at_least(np.nan_to_num(-prior.hessian[0, :size, :size]), 0.0)
        normal = precision, prior.gradient[:, :size]
        approximation = NormalApproximation.of(
            hierarchy.effects, laplace.design, posterior.sites, normal, laplace.least_variance
        )
        typical_row = [np.mean(each).reshape(1) for each in rows.arguments[0]]
        correlations = StandardisedCorrelations.of(view)
        return Standardised(view, approximation, correlations, posterior.shift, drift, typical_row)

    @property
    def size(self) -> int:
        return len(self.drift)

    def given(self, points: Array, covariances: Covariances) -> ConditionalNormal:
        """The sites' precision is ∝ 1 / spread², so those of normal rows are exact everywhere."""
        return self.approximation.given(covariances, self._relative_spreads(points) ** -2)

    def _relative_spreads(self, points: Array) -> Array | float:
        """Of a typical row, as the family's other parameters leave their values at the start."""
        likelihood, start = self.view.hierarchy.likelihood, self.view.starts[:1]
        if not any(likelihood.arguments.varies[1:]):
            return 1.0
        moves = likelihood.arguments.matrix[1:] @ (np.vstack([start, points]) - start).T
        first, *others = self.typical_row
        arguments = [first, *map(np.add, others, moves), *others[len(moves) :]]
        spreads = np.broadcast_to(likelihood.family.resolutions(*arguments)[0], 1 + len(points))
        ratios = spreads[1:] / spreads[0]
        return np.where((ratios > 0) & (ratios < np.inf), ratios, 1.0)

    def with_coefficients(self, points: Array, x: Array) -> Array:
        """Whitened points, whose coefficients are those of the approximation's `x`."""
        start, found = self.view.starts[0], points.copy(order="F")
        moves = x[len(x) - self.size :] + self.drift @ (points - start).T
        found[:, : self.size] = start[: self.size] + moves.T
        return found

    def to_whitened(self, points: Array) -> tuple[Array, Array]:
        """And the log Jacobian."""
        found, log_jacobians = np.empty(points.shape, order="F"), np.empty(len(points))
        points, of_correlations = self.correlations.placed(points)
        for at in blocks(len(points), self.approximation.width, HELD_VALUES):
            given = self.given(points[at], self.view.covariances(points[at]))
            x, log_jacobians[at] = given.placed(points[at, : self.size].T)
            found[at] = self.with_coefficients(points[at], x)
        return found, log_jacobians + of_correlations

    def log_prior(self, whitened: Array) -> Array:
        """Standardised coefficients have no bounds, so they may land outside a prior's."""
        inside = self.view.region.clip(whitened)
        value = self.view.log_prior.expand(inside).value
        return np.where((inside == whitened).all(axis=1), value, -np.inf)

    def sampler(self, smooth: Values) -> SamplerByValues:
        view, starts, region = self.view, self.view.starts.copy(), self.view.region
        moves = (starts - starts[0]).T
        given = self.given(starts, view.covariances(starts))
        starts[:, : self.size] = given.standardised(moves[: self.size] - self.drift @ moves).T
        own = np.arange(starts.shape[1]) < self.size
        lower, upper = np.where(own, -np.inf, region.lower), np.where(own, np.inf, region.upper)
        unit = np.where(own, _UNIT_OF_SCORES, region.unit)
        free = replace(region, lower=lower, upper=upper, unit=unit, kinks=None)
        starts, free = self.correlations.standardised(starts), self.correlations.region(free)
        return SamplerByValues(smooth, starts, free, self.size)

    def sample(
        self,
        sampler: SamplerByValues,
        values: Values,
        cost: float,
        goal: Goal,
        rng: np.random.Generator,
    ) -> tuple[Posterior, Array] | None:
        """Draws in whitened coordinates, and the standardised points that they came from."""
        mapped: dict[bytes, Array] = {}

        def whitened(points: Array) -> Array:
            if (key := points.tobytes()) not in mapped:
                mapped[key] = self.to_whitened(points)[0]
            return mapped[key]

        found = sampler.run(values, cost, goal.through(whitened), rng)
        if found is None:
            return None
        return replace(found, points=whitened(found.points)), found.points
