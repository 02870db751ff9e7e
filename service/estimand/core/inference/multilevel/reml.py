"""Corrections for few levels. A maximum shrinks each sd, and then takes it for known.

The restricted likelihood removes the first fault, and Student's t, on Satterthwaite's degrees of
freedom, allows for the second. For balanced normal rows they give the exact t tests of ANOVA.
"""

from dataclasses import dataclass, replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.target import Region
from estimand.core.inference.multilevel.expected_errors import expected_changes
from estimand.core.model.model import Model
from estimand.core.model.multilevel.cholesky_coordinates import at_least, free_matrices, under_prior
from estimand.core.model.multilevel.climbing import climb_to_zeros, maximise_from_afar
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.working import WorkingFit
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.roots import upper_root

# A last step of this many units leaves the errors good to the same share. The rougher is for a
# costly integral, which has so many rows that the first step is commonly the last.
_PRECISION, _ROUGH, _COSTLY = 5e-4, 1e-2, 50_000
# As with two levels. Fewer would come only from a curvature that is all but flat.
_LEAST_DOF = 1.0


@dataclass(frozen=True, slots=True)
class Satterthwaite:
    """2 v² / Var(v̂), for the variance v = gᵀΦg of a combination g of the coefficients."""

    root: Array
    """Upper triangular (p, p), with R Rᵀ = Φ."""
    changes: Array
    """(m, p, p): R⁻¹ dΦ R⁻ᵀ, for one error along each of m independent directions of the rest."""
    most: float
    """n − k, where the rows have a spread of their own to estimate."""

    def dof(self, gradients: Array) -> Array:
        """For functions with these gradients (cases, k)."""
        return self.dof_of_whitened(gradients[:, : len(self.root)] @ self.root)

    def dof_of_whitened(self, whitened: Array) -> Array:
        squares = sum(np.vecdot(whitened @ change, whitened) ** 2 for change in self.changes)
        dof = 2 * np.vecdot(whitened, whitened) ** 2 / squares
        return np.maximum(np.fmin(dof, self.most), _LEAST_DOF)


@dataclass(frozen=True, slots=True)
class Restriction:
    target: MarginalLikelihood
    optimum: Optimum
    working: WorkingFit
    """At that optimum, or as near to it as matters."""
    satterthwaite: Satterthwaite


def restrict(model: Model, top: Optimum, region: Region) -> Restriction:
    """Where the restricted likelihood has no maximum, the likelihood's own stands in for it."""
    working = model.working_at(top.point)
    size = working.columns.gram.shape[-1]
    precision = at_least(-model.log_prior.expand(top.point, 2).hessian[0, :size, :size], 0.0)
    target, optimum = working.target, top
    if model.with_prior:
        target = under_prior(target, model.log_prior, top.point)
    if size and not model.problem.reml:
        restricted = replace(target, integral=working.restricted(precision))
        found = _one_step(restricted, working.at(top.point), precision, top, region)
        if found is None:
            # The few nodes that place an interval's ends would leave a Hessian only two digits.
            finer = replace(target, integral=working.restricted(precision, for_intervals=False))
            found = _maximum(finer, top, region)
            if finer.integral.cost > restricted.integral.cost:
                found = replace(found, value=restricted.expand(found.point).value)
        if found.converged[0]:
            target, optimum = restricted, found
    fit = working.at(optimum.point if optimum.iterations[0] else top.point)
    return Restriction(target, optimum, fit, _satterthwaite(model, fit, optimum, precision))


def _one_step(
    restricted: MarginalLikelihood, fit: WorkingFit, precision: Array, top: Optimum, region: Region
) -> Optimum | None:
    """With many levels, one short Newton step from the likelihood's own top reaches the maximum.

    It needs only the gradient of the restriction, −½ log |XᵀV⁻¹X|.
    """
    if restricted.integral.cost <= _COSTLY or top.held.any() or free_matrices(restricted):
        return None
    changes = fit.information_along(np.eye(top.point.shape[1]))
    gradient = -np.tensordot(changes, np.linalg.pinv(fit.information + precision)) / 2
    step = gradient @ top.covariance[0]
    point = top.point + step
    if (np.abs(step) > _ROUGH * region.unit).any() or region.on_bound(point).any():
        return None
    value = restricted.expand(top.point).value + gradient @ step / 2
    return replace(top, point=point, value=value, iterations=0 * top.iterations)


def _maximum(restricted: MarginalLikelihood, top: Optimum, region: Region) -> Optimum:
    if free_matrices(restricted):
        found = maximise_from_afar(restricted, top.point, region)
        found.iterations[:] += 1
        return found
    # At 0 the likelihood is level in an sd, so a climb that starts there is slow to leave.
    start = np.where(top.held & (top.point == 0), region.clip(0.1 * region.unit), top.point)
    start[:, : restricted.integral.analytic] = top.point[:, : restricted.integral.analytic]
    precision = _ROUGH if restricted.integral.cost > _COSTLY else _PRECISION
    return climb_to_zeros(restricted, start, region, precision)


def _satterthwaite(model: Model, fit: WorkingFit, top: Optimum, precision: Array) -> Satterthwaite:
    size = len(precision)
    if top.held[0, len(fit.model.target.units) :].any():
        changes = expected_changes(model, fit, precision)
        # A family's other parameters move no variance.
        changes = np.pad(changes, ((0, top.point.shape[1] - size - len(changes)), (0, 0), (0, 0)))
    else:
        changes = fit.information_along(upper_root(top.covariance[0])[:, size:])
    root = upper_root(np.linalg.pinv(fit.information + precision, hermitian=True))
    has_spread = model.layout.with_role("scalar", "sd")
    most = float(model.rows.n[0] - size) if has_spread else np.inf
    return Satterthwaite(root, -root.T @ changes @ root, most)


def with_coefficients_of(covariance: Array, other: Array, size: int) -> Array:
    """Rescaled, so that its first `size` coordinates have the covariance of `other`."""
    own, wanted = (upper_root(each[0, :size, :size]) for each in (covariance, other))
    scaling = np.eye(covariance.shape[1])
    scaling[:size, :size] = wanted @ np.linalg.pinv(own)
    return scaling @ covariance @ scaling.T
