"""A power of Jeffreys's prior on a count regression's coefficients, as a tilt of their density.

With few events the likelihood is skewed away from 0, and a posterior under a flat prior lies
twice as far out as the biased maximum does. |XᵀWX|^power offsets that (Firth, 1993). It is far too
dear to evaluate at each draw, so its logarithm is replaced by its tangent at the mode:

    power × Σ hᵢ (d log wᵢ / dη) xᵢ,    for the leverages hᵢ = wᵢ xᵢᵀ (XᵀWX + prior)⁻¹ xᵢ.
"""

import numpy as np

from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.model.likelihood import Likelihood
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.roots import principal_root
from estimand.core.priors.density import Tilt

# On a log or a logit. Means this far apart differ in their leading digits until within 1e-12 of 1.
_STEP = 0.01
# In standard errors: the tangent is then taken where the tilt is right to a few percent.
_SETTLED = 0.1
_MOST_STEPS = 12


def jeffreys_tilt(
    likelihood: Target, log_prior: Target, start: Array, region: Region, power: float, guess: Array
) -> Array:
    """The tangent's gradient (k,); 0 where there is no mode. Only coefficients may be free.

    A `guess` at the answer starts the search nearer to where it will end.
    """
    target = Sum([likelihood, log_prior])
    mode = maximise(Sum([target, Tilt(guess)]), start, region, precision=1e-3)
    if not mode.converged[0]:
        return np.zeros(start.shape[1])
    point, covariance, gradient = mode.point, mode.covariance[0], -guess
    for _ in range(_MOST_STEPS):
        tilt = power * _log_determinant_gradient(likelihood, point, covariance)
        step = covariance @ (gradient + tilt)
        size = np.sqrt(step @ (gradient + tilt))
        if not size > _SETTLED:
            break
        # The tilt falls as the point follows it, by up to 2 × power of the likelihood's curvature.
        point = region.clip(point + step / max(1 + power, size))
        here = target.expand(point, 2)
        gradient, covariance = here.gradient[0], np.linalg.inv(-here.hessian[0])
    return tilt


def _log_determinant_gradient(likelihood: Target, point: Array, covariance: Array) -> Array:
    if isinstance(likelihood, Likelihood):
        return _of_rows(likelihood, point, covariance)
    return _of_curvature(likelihood, point, covariance)


def _of_curvature(likelihood: Target, point: Array, covariance: Array) -> Array:
    """Without the rows, from the observed information: the expected, under a canonical link."""
    steps = _STEP * principal_root(covariance).T
    gradients = likelihood.expand(point + np.vstack([0 * point, steps, -steps]), 1).gradient
    return (gradients[0] - gradients[1:]).sum(axis=0) / _STEP**2


def _of_rows(likelihood: Likelihood, point: Array, covariance: Array) -> Array:
    """Σ (xᵢᵀ Σ xᵢ) (dwᵢ / dη) xᵢ, for the expected information w = (d mean / dη)² / variance."""
    (term,), family = likelihood.terms, likelihood.family
    first, *others = likelihood.row_arguments(point)
    moves = _STEP * np.arange(-2.0, 3.0)[:, None, None]
    means, sds = family.mean(first + moves[::2], *others), family.sd(first + moves[1::2], *others)
    below, above = (np.diff(means, axis=0) / (2 * _STEP * sds)) ** 2
    slopes = np.nan_to_num((above - below) / (2 * _STEP), posinf=0.0, neginf=0.0) * term.weights
    design = term.designs[0]
    return design.transposed_times(design.quadratic_forms(covariance) * slopes)[0]
