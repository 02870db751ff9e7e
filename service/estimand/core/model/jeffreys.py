"""A power of Jeffreys's prior on a count regression's coefficients, as a tilt of their density.

With few events the likelihood is skewed away from 0, and a posterior under a flat prior lies
twice as far out as the biased maximum does. |XᵀWX|^power offsets that (Firth, 1993). It is far too
dear to evaluate at each draw, so its logarithm is replaced by its tangent at the mode:

    power × Σ hᵢ (d log wᵢ / dη) xᵢ,    for the leverages hᵢ = wᵢ xᵢᵀ (XᵀWX + prior)⁻¹ xᵢ.
"""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.newton import maximise
from estimand.core.engines.target import Region, Sum, Target
from estimand.core.model.likelihood import Likelihood
from estimand.core.numerics.arrays import Array, Index
from estimand.core.numerics.roots import principal_root
from estimand.core.priors.targets import Tilt

# On a log or a logit. Means this far apart differ in their leading digits until within 1e-12 of 1.
_STEP = 0.01
# In standard errors: the tangent is then taken where the tilt is right to a few percent.
_SETTLED = 0.1
_MOST_STEPS = 12


def jeffreys_tilt(
    likelihood: Target, log_prior: Target, start: Array, region: Region, power: float, guess: Array
) -> Array:
    """The tangent's gradient (problems, k); 0 where there is no mode.

    Only coefficients may be free. A `guess` at the answer starts the search nearer to its end.
    """
    target = Sum([likelihood, log_prior])
    mode = maximise(Sum([target, Tilt(guess)]), start, region, precision=1e-3)
    tilts, live = np.zeros(start.shape), np.flatnonzero(mode.converged)
    points, covariances, gradients = mode.point[live], mode.covariance[live], -guess
    for _ in range(_MOST_STEPS if live.size else 0):
        tilts[live] = power * _log_determinant_gradient(likelihood, points, covariances, live)
        steps = np.matvec(covariances, gradients + tilts[live])
        sizes = np.sqrt(np.vecdot(steps, gradients + tilts[live]))
        if not (moving := sizes > _SETTLED).any():
            break
        # The tilt falls as the point follows it, by up to 2 × power of the likelihood's curvature.
        points, live = (
            (points + steps / np.maximum(1 + power, sizes)[:, None])[moving],
            live[moving],
        )
        points = region.take(live).clip(points)
        here = target.expand(points, 2, live)
        gradients, covariances = here.gradient, np.linalg.inv(-here.hessian)
    return tilts


def _log_determinant_gradient(
    likelihood: Target, points: Array, covariances: Array, problems: Index
) -> Array:
    if not isinstance(likelihood, Likelihood):
        return _of_curvature(likelihood, points, covariances[0])
    (term,) = likelihood.terms
    return _of_rows(replace(likelihood, terms=[term.for_problems(problems)]), points, covariances)


def _of_curvature(likelihood: Target, point: Array, covariance: Array) -> Array:
    """Without the rows, from the observed information: the expected, under a canonical link."""
    steps = _STEP * principal_root(covariance).T
    gradients = likelihood.expand(point + np.vstack([0 * point, steps, -steps]), 1).gradient
    return (gradients[0] - gradients[1:]).sum(axis=0) / _STEP**2


def _of_rows(likelihood: Likelihood, points: Array, covariances: Array) -> Array:
    """Σ (xᵢᵀ Σ xᵢ) (dwᵢ / dη) xᵢ, for the expected information w = (d mean / dη)² / variance."""
    (term,), family = likelihood.terms, likelihood.family
    first, *others = likelihood.row_arguments(points)
    moves = _STEP * np.arange(-2.0, 3.0)[:, None, None]
    means, sds = family.mean(first + moves[::2], *others), family.sd(first + moves[1::2], *others)
    below, above = (np.diff(means, axis=0) / (2 * _STEP * sds)) ** 2
    slopes = np.nan_to_num((above - below) / (2 * _STEP), posinf=0.0, neginf=0.0) * term.weights
    design = term.designs[0]
    return design.transposed_times(design.quadratic_forms(covariances) * slopes)
