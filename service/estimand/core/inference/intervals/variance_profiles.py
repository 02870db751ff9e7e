"""Profiles of a marginal likelihood, which is costly, inexact, and level in an sd at 0."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.careful_ends import damped_inverse, solve_with_care, ways_out
from estimand.core.engines.optimise.newton import FAR, Optimum
from estimand.core.engines.optimise.profile import Profiles
from estimand.core.engines.optimise.walk import walk_to_ends
from estimand.core.engines.target import Region
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.multilevel.cholesky_coordinates import (
    as_reported,
    cholesky_forms,
)
from estimand.core.model.multilevel.marginal import MarginalLikelihood
from estimand.core.model.multilevel.quasi_newton import QuasiNewton
from estimand.core.numerics.arrays import Array, Mask

# An sd that is this many errors from 0 cannot have 0 in its interval.
_CLEAR_OF_ZERO = 8.0
# Over more correlated effects a walk takes minutes, so an end that Newton misses is left open.
_WIDEST_WALKED = 6
# Of the cut's deviance. Newton's steps along a curved cut land this little outside it.
_ON_THE_CUT = 1.1


def marginal_of(fit: Fit) -> MarginalLikelihood:
    """Of a model with random effects."""
    assert isinstance(fit.target, MarginalLikelihood)
    return fit.target


def suits_factors(fit: Fit) -> bool:
    """It has random effects, and no prior confines their sds: the generic profile suits those."""
    forms = fit.target.reported if isinstance(fit.target, MarginalLikelihood) else ()
    return bool(forms) and not any(form.is_confined for form in forms)


def least_variance(fit: Fit) -> float:
    """A singular matrix is a saddle, so tops are set this far off it, at a loss of under 0.05."""
    return 0.1 / max(factor.levels for factor in fit.model.factors)


def at_tops(
    fit: Fit, target: MarginalLikelihood, tops: Array, region: Region
) -> tuple[Optimum, QuasiNewton]:
    """The fit's maximum in the coordinates of `target`, as the start of one path for each top."""
    quasi_newton, there = QuasiNewton.of(target, tops)
    held = np.zeros(tops.shape, dtype=bool)
    optimum = Optimum.at(tops, fit.optimum.value.repeat(len(tops)))
    covariance = damped_inverse(-there.hessian, held, region)
    return replace(optimum, covariance=covariance, held=held), quasi_newton


def solve_variance_ends(
    fit: Fit,
    profiles: Profiles,
    cut: float,
    quasi_newton: QuasiNewton,
    is_moot: Callable[[Array, Mask], Mask],
) -> tuple[Array, Array]:
    """How far outward each end is, and its point. NaN where that is past a prior's bounds."""
    cuts = np.full(len(profiles), cut)
    points, solved = solve_with_care(profiles, cuts, quasi_newton.if_worthwhile(), is_moot)
    found = profiles.outward(points).value
    # A step across a pole comes to rest on the wrong side of the top.
    solved &= ~(found < profiles.outward(profiles.tops).value)
    left = np.flatnonzero(~solved & ~is_moot(points, solved))
    if (ran_off := left[_is_on_a_plateau(fit, profiles.take(left), points[left], cut)]).size:
        found[ran_off], left = np.inf, np.setdiff1d(left, ran_off)
    if any(form.axes.shape[1] > _WIDEST_WALKED for form in cholesky_forms(quasi_newton.target)):
        found[left] = np.inf
    elif left.size:
        own = profiles.take(left)
        points[left], unbounded = walk_to_ends(own, cuts[left], cut * ways_out(own)[1])
        found[left], solved[left] = np.where(unbounded, np.inf, own.outward(points[left]).value), 1
    reported = as_reported(quasi_newton.target, points, profiles.problems)
    found[(fit.region.clip(reported) != reported).any(axis=1)] = np.nan
    return np.where(is_moot(points, solved), np.inf, found), points


def _is_on_a_plateau(fit: Fit, profiles: Profiles, points: Array, cut: float) -> Mask:
    """Points still within the cut whose coefficients have run off, as truncated rows can allow.

    There the likelihood is level, and the restriction, which grows with the sds, has no bound.
    """
    moves = np.abs(points - profiles.tops) / fit.region.unit
    is_far = moves[:, : fit.model.arguments.n_coefficients].max(axis=1, initial=0) > FAR
    return is_far & (profiles.drop(points) < _ON_THE_CUT * cut**2 / 2) if is_far.any() else is_far


def may_vanish(fit: Fit, axis: int) -> bool:
    """Whether the interval of the sd on this axis could reach 0."""
    error = np.sqrt(fit.optimum.covariance[0, axis, axis])
    return not fit.optimum.point[0, axis] > _CLEAR_OF_ZERO * error
