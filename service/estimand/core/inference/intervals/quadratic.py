"""The check that says when Wald's interval is as good as the profile's."""

import numpy as np
from scipy import special

from estimand.core.engines.optimise.profile import Profiles
from estimand.core.engines.target import Sum, of
from estimand.core.inference.intervals.calibration import cut_on_root, has_nuisance_shape
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.wald import ends_at
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.likelihood import Likelihood
from estimand.core.numerics.arrays import Array, Index, Mask

# How far a Wald end may be from the profile's, as a share of the half width. At 95% this moves a
# side's 2.5% by a third of a point.
_TOLERANCE = 0.03
# Lower levels are checked as 95% is, so that they share its kind of interval and its p-value.
_WIDEST_TAIL = 0.025
# Thinned rows speak for a direction only if their curvature along it is within this of the whole's.
_THINNED_CURVATURE = 0.3


def is_quadratic(linearised: Linearised, cases: Index, tail: Array) -> Mask:
    """At both Wald ends, the likelihood has dropped as it should and the quantity is linear."""
    tail = np.minimum(tail, _WIDEST_TAIL)
    fit, profiles = linearised.fit, linearised.both_sides(cases)
    z = -float(special.ndtri(tail.item()))
    # The ends of a bounded coordinate, such as an sd, are not z errors away on each side.
    ends, twice = ends_at(linearised, z * linearised.error)[cases].ravel(), cases.repeat(2)
    errors = np.abs(ends - linearised.centre[twice]) / linearised.error[twice]
    points = linearised.straight_points(twice, profiles.side * errors)
    root = np.sqrt(2 * _drop_at(fit, profiles, points, errors))
    close = np.abs(root / of(cut_on_root(fit, tail), profiles.problems) - 1) <= _TOLERANCE
    close &= (points == fit.region.take(profiles.problems).clip(points)).all(axis=1)
    if linearised.quantity.function is not None:
        close &= _is_linear(linearised, twice, profiles, points, errors)
    is_regular = ~linearised.irregular[cases] & ~_is_biased(linearised, cases, z)
    return close.reshape(-1, 2).all(axis=1) & is_regular


def _is_biased(linearised: Linearised, cases: Index, z: float) -> Mask:
    """Fitting c coefficients shrinks a spread by about c / √(2n) standard errors."""
    model = linearised.fit.model
    n = model.rows_and_parameters[0][linearised.problems[cases]]
    bias = model.arguments.n_coefficients / np.sqrt(2 * n)
    matters = has_nuisance_shape(linearised.fit) & (bias > 2 * _TOLERANCE * z)
    return matters & linearised.involves_shape[linearised.which[cases]]


def _is_linear(
    linearised: Linearised, cases: Index, profiles: Profiles, points: Array, z: Array
) -> Mask:
    """g has moved by z errors at `points`, and turning to follow its gradient would add little.

    A ratio can be linear along that one path, and yet reach much further beside it.
    """
    goal, reach = profiles.outward(points, 1), z * linearised.error[cases]
    moved = goal.value - profiles.side * linearised.centre[cases]
    direction = np.matvec(of(profiles.optimum.covariance, profiles.problems), goal.gradient)
    along = np.vecdot(goal.gradient, points - profiles.tops)
    beside = z * np.sqrt(np.vecdot(direction, goal.gradient)) - along
    return np.maximum(np.abs(moved - reach), moved + beside - reach) <= _TOLERANCE * reach


def _drop_at(fit: Fit, profiles: Profiles, points: Array, z: Array) -> Array:
    """ℓ̂ − ℓ at Wald ends. With very many rows, its departure from z²/2 comes from a few of them."""
    model, top = fit.model, fit.optimum
    kernel = model.kernel if len(top.value) == 1 and model.family.smooth else None
    if not (isinstance(kernel, Likelihood) and kernel.thinned):
        return profiles.drop(points)
    thinned, steps = Sum([kernel.thinned, *model.log_prior_of_points.parts]), points - top.point
    here = thinned.expand(top.point, 2)
    second_order = np.vecdot(steps @ here.hessian[0], steps) / 2
    remainder = thinned.expand(points).value - here.value - steps @ here.gradient[0] - second_order
    drop = z**2 / 2 - remainder
    trusted = np.abs(second_order / (z**2 / 2) + 1) < _THINNED_CURVATURE
    if (doubtful := np.flatnonzero(~trusted)).size:
        drop[doubtful] = profiles.take(doubtful).drop(points[doubtful])
    return drop
