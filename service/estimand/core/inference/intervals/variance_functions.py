"""Profiles of functions of a model with random effects, such as an intraclass correlation."""

from dataclasses import replace

import numpy as np

from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.quantity import Quantity
from estimand.core.inference.intervals.calibration import cut_on_root, tail_of_root
from estimand.core.inference.intervals.likelihood_ratio import profile_p_values
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.pivotal import range_over
from estimand.core.inference.intervals.profile import extremes
from estimand.core.inference.intervals.variance_charts import has_role, recharted
from estimand.core.inference.intervals.variance_profiles import (
    marginal_of,
    may_vanish,
    solve_variance_ends,
    variance_ends,
)
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.multilevel.charts import Reported
from estimand.core.model.multilevel.climbing import climb
from estimand.core.model.multilevel.recharting import (
    as_reported,
    at_least,
    factored,
    free_matrices,
)
from estimand.core.model.multilevel.steering import is_dear
from estimand.core.numerics.arrays import Array, Index, Mask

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
    values = quantity.coordinates(_singular_points(fit, quantity, cut))
    reached = sides * extremes(np.append(values, linearised.centre[case])[None])[0]
    if (is_open := reached == np.inf).all():
        return sides * reached
    own, steered = recharted(fit, quantity, 2)
    profiles = replace(own.both_sides(_FIRST), problems=np.arange(2))
    found = solve_variance_ends(fit, profiles, cut, steered, lambda *_: is_open)[0]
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


def _singular_points(fit: Fit, quantity: Quantity, cut: float) -> Array:
    """Points within the cut at which an sd is 0, if the function has a pole or a jump there."""
    involved, found = quantity.matrix[0].any(axis=0), [fit.optimum.point[:0]]
    correlations, is_sd = involved & has_role(fit, "effect_correlation"), has_role(fit, "effect_sd")
    for chart in marginal_of(fit).charts:
        assert isinstance(chart, Reported)
        span, jumps = chart.coordinates, correlations[chart.coordinates].any()
        for axis in (a for a in range(span.start, span.stop) if is_sd[a] and may_vanish(fit, a)):
            without = np.where(np.arange(len(is_sd)) == axis, 0.0, fit.optimum.point)
            if jumps or not np.isfinite(quantity.coordinates(without)).all():
                found.append(points := _where_zero(fit, axis, cut))
            if jumps and len(points):
                effect = int(chart.basis[:, axis - span.start].argmax())
                found.append(_with_any_correlation(chart, effect, points[:1]))
    return np.vstack(found)


def _where_zero(fit: Fit, axis: int, cut: float) -> Array:
    """The best point with this sd at 0, and each coordinate's ends from it; none past the cut."""
    own = recharted(fit, _parameter(fit, axis), 1)[0]
    top = _top_at_zero(own, 0.0)
    if top is None or (room := cut**2 - 2 * (fit.optimum.value - top.value).item()) < 0:
        return fit.optimum.point[:0]
    errors = np.sqrt(top.covariance[0].diagonal())
    steps = np.sqrt(room) * top.covariance[0, errors > 0] / errors[errors > 0, None]
    found = as_reported(marginal_of(own.fit), top.point + np.vstack([0 * steps[:1], steps, -steps]))
    found[:, axis] = 0
    return fit.region.clip(found)


def _with_any_correlation(chart: Reported, effect: int, point: Array) -> Array:
    """From a point where this effect's sd is 0: it as a slight ± copy of each other effect."""
    inverse, covariance = np.linalg.inv(chart.root), chart.covariance(point, 0).value
    covariance = at_least(covariance, _SLIGHT**2 * (1 + covariance.max()))[..., 0]
    sizes, eye = np.linalg.norm(inverse, axis=1), np.eye(len(inverse))
    copying = np.tile(eye, (2 * len(eye), 1, 1))
    copying[:, effect] = np.vstack([eye, -eye]) * _SLIGHT * sizes[effect] / sizes
    copied = copying @ inverse @ covariance @ inverse.T @ copying.mT
    found = point.repeat(len(copied), axis=0)
    found[:, chart.coordinates] = chart.block.values_of(np.moveaxis(copied, 0, -1)) @ chart.basis
    return found


def _p_value(linearised: Linearised, case: int, null: float) -> float:
    fit = linearised.fit
    own, steered = recharted(fit, linearised.quantity.take(linearised.which[[case]]), 1)
    if (top := _top_at_zero(own, null)) is None:
        if is_dear(steered.target):
            own = replace(own, fit=replace(own.fit, target=steered))
        return float(profile_p_values(own, _FIRST, np.array([null]))[0])
    root = np.sqrt(2 * np.maximum(fit.optimum.value - top.value, 0))
    return float(2 * tail_of_root(fit, root, _FIRST)[0]) if top.converged[0] else np.nan


def _top_at_zero(own: Linearised, null: float) -> Optimum | None:
    """Where a `recharted` function reaches `null` just when one sd is 0: the maximum there."""
    region, sds = own.fit.region, _sd_coordinates(own.fit)
    trials = np.where(sds, 0.0, own.fit.optimum.point)
    gaps = np.abs(own.quantity.coordinates(trials)[:, 0] - null)
    (zeros,) = np.nonzero(gaps <= _NEAR_NULL * np.abs(own.centre - null))
    if len(zeros) != 1:
        return None
    lower, upper = (np.where(sds[zeros], 0.0, bound) for bound in (region.lower, region.upper))
    return climb(own.fit.target, trials[zeros], replace(region, lower=lower, upper=upper))


def _sd_coordinates(charted: Fit) -> Mask:
    """For each sd (sds, k), the coordinates that are 0 with it: of a factor, its first column."""
    is_sd, axes = has_role(charted, "effect_sd"), np.eye(charted.model.layout.size, dtype=bool)
    columns = []
    for chart in factored(marginal_of(charted)):
        is_sd[chart.coordinates] = False
        columns.append(axes[chart.places[:, 0]].any(axis=0))
    return np.vstack([axes[is_sd], *columns])
