"""Profiles of functions of a model with random effects, such as an intraclass correlation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.careful_ends import root_at
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.quantity import Quantity
from estimand.core.inference.intervals.calibration import cut_on_root, tail_of_root
from estimand.core.inference.intervals.likelihood_ratio import MOST_Z
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.pivotal import range_over
from estimand.core.inference.intervals.variance_coordinates import has_role, reparametrised
from estimand.core.inference.intervals.variance_parameters import variance_ends
from estimand.core.inference.intervals.variance_profiles import (
    marginal_of,
    may_vanish,
    solve_variance_ends,
)
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.multilevel.cholesky_coordinates import (
    as_reported,
    at_least,
    cholesky_forms,
    free_matrices,
)
from estimand.core.model.multilevel.climbing import climb
from estimand.core.model.multilevel.parametrisations import SdsAndCorrelations
from estimand.core.numerics.arrays import Array, Index, Mask, extremes

# Of an sd: far above rounding, and too slight to show in a result.
_SLIGHT = 1e-6
# Of the way from the estimate. Axes that come from differences leave this much of an sd of 0.
_NEAR_NULL = 1e-3
_FIRST = np.zeros(1, dtype=np.intp)


def involves_variances(linearised: Linearised) -> Mask:
    """Cases with an sd in them. Beside a free matrix, all do: it moves along any profile."""
    fit = linearised.fit
    has_sd = linearised.involves[:, has_role(fit, "effect_sd")].max(axis=1, initial=False)
    return has_sd[linearised.which] | bool(free_matrices(marginal_of(fit)))


def function_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """NaN where a prior's bounds decide an end."""
    return np.array([_ends(linearised, case, tail) for case in cases])


def function_p_values(linearised: Linearised, cases: Index, nulls: Array) -> Array:
    return np.array([_p_value(linearised, *pair) for pair in zip(cases, nulls, strict=True)])


def _ends(linearised: Linearised, case: int, tail: Array) -> Array:
    fit, which = linearised.fit, linearised.which[[case]]
    involved, quantity = linearised.involves[which[0]], linearised.quantity.take(which)
    correlations = involved & has_role(fit, "effect_correlation")
    if involved.sum() == correlations.sum() == 1:
        return _over_one_correlation(linearised, case, int(involved.argmax()), tail)
    cut, sides = float(cut_on_root(fit, tail)[0]), np.array([-1.0, 1.0])
    values = [linearised.centre[[case]], *(own for _, own in _singularities(fit, quantity, cut))]
    reached = sides * extremes(np.concatenate(values)[None])[0]
    if (is_open := reached == np.inf).all():
        return sides * reached
    own, quasi_newton = reparametrised(fit, quantity, 2)
    profiles = replace(own.both_sides(_FIRST), problems=np.arange(2))
    found = solve_variance_ends(fit, profiles, cut, quasi_newton, lambda *_: is_open)[0]
    return sides * np.maximum(found, reached)


def _over_one_correlation(linearised: Linearised, case: int, axis: int, tail: Array) -> Array:
    """The range over that parameter's own interval."""
    fit = linearised.fit
    limits = variance_ends(Linearised.of(fit, _parameter(fit, axis)), _FIRST, tail)
    if np.isnan(limits).any():
        return limits[0]
    return range_over(
        linearised, np.array([case]), fit.model.frame.owners[axis], (limits[:, 0], limits[:, 1])
    )[0]


def _parameter(fit: Fit, axis: int) -> Quantity:
    layout, frame = fit.model.layout, fit.model.frame
    name = layout.parameters[frame.owners[axis]].name
    return frame.quantity(layout, {name: layout.names[name]})


def _singularities(fit: Fit, quantity: Quantity, cut: float) -> Iterator[tuple[float, Array]]:
    """For each sd that is 0 within the cut, at a pole or a jump: r there, and values it takes."""
    correlations = quantity.matrix[0].any(axis=0) & has_role(fit, "effect_correlation")
    is_sd = has_role(fit, "effect_sd")
    for form in marginal_of(fit).reported:
        span, jumps = form.coordinates, correlations[form.coordinates].any()
        for axis in (a for a in range(span.start, span.stop) if is_sd[a] and may_vanish(fit, a)):
            without = np.where(np.arange(len(is_sd)) == axis, 0.0, fit.optimum.point)
            if not jumps and np.isfinite(quantity.coordinates(without)).all():
                continue
            if (found := _where_zero(fit, axis, cut)) is None:
                continue
            root, points = found
            if jumps:
                effect = int(form.basis[:, axis - span.start].argmax())
                points = np.vstack([points, _with_any_correlation(form, effect, points[:1])])
            yield root, quantity.coordinates(points)[:, 0]


def _where_zero(fit: Fit, axis: int, cut: float) -> tuple[float, Array] | None:
    """With this sd at 0: r; the best point, and each coordinate's ends. None past the cut."""
    own = reparametrised(fit, _parameter(fit, axis), 1)[0]
    top = _top_at_zero(own, 0.0)
    if top is None or not (root := _root_of(fit, top)) <= cut:
        return None
    errors = np.sqrt(top.covariance[0].diagonal())
    steps = np.sqrt(cut**2 - root**2) * top.covariance[0, errors > 0] / errors[errors > 0, None]
    found = as_reported(marginal_of(own.fit), top.point + np.vstack([0 * steps[:1], steps, -steps]))
    found[:, axis] = 0
    return root, fit.region.clip(found)


def _with_any_correlation(form: SdsAndCorrelations, effect: int, point: Array) -> Array:
    """From a point where this effect's sd is 0: it as a slight ± copy of each other effect."""
    inverse, covariance = np.linalg.inv(form.root), form.covariance(point, 0).value
    covariance = at_least(covariance, _SLIGHT**2 * (1 + covariance.max()))[..., 0]
    sizes, eye = np.linalg.norm(inverse, axis=1), np.eye(len(inverse))
    copying = np.tile(eye, (2 * len(eye), 1, 1))
    copying[:, effect] = np.vstack([eye, -eye]) * _SLIGHT * sizes[effect] / sizes
    copied = copying @ inverse @ covariance @ inverse.T @ copying.mT
    found = point.repeat(len(copied), axis=0)
    found[:, form.coordinates] = form.block.values_of(np.moveaxis(copied, 0, -1)) @ form.basis
    return found


def _p_value(linearised: Linearised, case: int, null: float) -> float:
    fit, quantity = linearised.fit, linearised.quantity.take(linearised.which[[case]])
    own, quasi_newton = reparametrised(fit, quantity, 1)
    if (top := _top_at_zero(own, null)) is not None:
        root = _root_of(fit, top) if top.converged[0] else np.nan
        return 2 * tail_of_root(fit, np.array([root]), _FIRST).item()
    side = np.sign(null - own.centre)
    profile, aim = own.profiles(_FIRST, side), side.item() * null
    root = root_at(profile, aim, MOST_Z, quasi_newton.if_worthwhile())
    for nearer, values in _singularities(fit, quantity, np.fmin(root, MOST_Z)):
        root = np.fmin(root, nearer) if (side * (values - null) >= 0).any() else root
    return 0.0 if root == MOST_Z else 2 * tail_of_root(fit, np.array([root]), _FIRST).item()


def _root_of(fit: Fit, top: Optimum) -> float:
    return np.sqrt(2 * np.maximum(fit.optimum.value - top.value, 0)).item()


def _top_at_zero(own: Linearised, null: float) -> Optimum | None:
    """Where a `reparametrised` function reaches `null` just when one sd is 0: the maximum there."""
    region, sds = own.fit.region, _sd_coordinates(own.fit)
    trials = np.where(sds, 0.0, own.fit.optimum.point)
    gaps = np.abs(own.quantity.coordinates(trials)[:, 0] - null)
    (zeros,) = np.nonzero(gaps <= _NEAR_NULL * np.abs(own.centre - null))
    if len(zeros) != 1:
        return None
    lower, upper = (np.where(sds[zeros], 0.0, bound) for bound in (region.lower, region.upper))
    return climb(own.fit.target, trials[zeros], replace(region, lower=lower, upper=upper))


def _sd_coordinates(in_factors: Fit) -> Mask:
    """For each sd (sds, k), the coordinates that are 0 with it: of a factor, its first column."""
    is_sd, axes = (
        has_role(in_factors, "effect_sd"),
        np.eye(in_factors.model.layout.size, dtype=bool),
    )
    columns = []
    for form in cholesky_forms(marginal_of(in_factors)):
        is_sd[form.coordinates] = False
        columns.append(axes[form.places[:, 0]].any(axis=0))
    return np.vstack([axes[is_sd], *columns])
