"""Profiles of functions of a model with random effects, such as an intraclass correlation.

Each covariance matrix Σ is in a Cholesky factor, on the axes of the function's gradient in Σ. An
sd, or the variance between levels at some value of a predictor, then depends on the first entry
alone, and is 0 where that is on its bound.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from estimand.core.engines.optimise.careful_ends import damped_inverse
from estimand.core.engines.optimise.newton import Optimum
from estimand.core.engines.quantity import Quantity
from estimand.core.inference.intervals.calibration import cut_on_root, tail_of_root
from estimand.core.inference.intervals.likelihood_ratio import profile_p_values
from estimand.core.inference.intervals.linearised import Linearised
from estimand.core.inference.intervals.pivotal import range_over
from estimand.core.inference.intervals.profile import extremes
from estimand.core.inference.intervals.variance_profiles import (
    least_variance,
    marginal_of,
    solve_variance_ends,
    vanishing_points,
    variance_ends,
)
from estimand.core.inference.maximum.fit import Fit
from estimand.core.model.multilevel.charts import Cholesky, Reported
from estimand.core.model.multilevel.climbing import climb
from estimand.core.model.multilevel.recharting import at_least, factored, free_matrices, in_cholesky
from estimand.core.model.multilevel.steering import Steered
from estimand.core.numerics.arrays import Array, Index, Mask

# Of a variance or a value: far above rounding, and too slight to show in a result.
_SLIGHT = 1e-6


def involves_variances(linearised: Linearised) -> Mask:
    """Cases with an sd in them. Beside a free matrix, all do: it moves along any profile."""
    fit = linearised.fit
    has_sd = linearised.involves[:, _has_role(fit, "effect_sd")].max(axis=1, initial=False)
    return has_sd[linearised.which] | bool(free_matrices(marginal_of(fit)))


def function_ends(linearised: Linearised, cases: Index, tail: Array) -> Array:
    """NaN where a prior's bounds decide an end."""
    return np.array([_ends(linearised, case, tail) for case in cases])


def function_p_values(linearised: Linearised, cases: Index, nulls: Array) -> Array:
    return np.array([_p_value(linearised, *pair) for pair in zip(cases, nulls, strict=True)])


def _has_role(fit: Fit, role: str) -> Mask:
    return np.array([fit.model.layout.parameters[p].role == role for p in fit.model.frame.owners])


def _ends(linearised: Linearised, case: int, tail: Array) -> Array:
    fit, which = linearised.fit, linearised.which[[case]]
    involved, quantity = linearised.involves[which[0]], linearised.quantity.take(which)
    correlations = involved & _has_role(fit, "effect_correlation")
    if involved.sum() == correlations.sum() == 1:
        return _over_one_correlation(linearised, case, int(involved.argmax()), tail)
    own, steered = _recharted(fit, quantity, 2)
    profiles = replace(own.both_sides(np.zeros(1, dtype=np.intp)), problems=np.arange(2))
    cut = float(cut_on_root(fit, tail)[0])
    ends = profiles.side * solve_variance_ends(fit, profiles, cut, steered)[0]
    if correlations.any() and not np.isnan(ends).any():
        points = _with_any_correlation(fit, vanishing_points(fit, cut))
        ends = extremes(np.append(ends, quantity.coordinates(points))[None])[0]
    return ends


def _over_one_correlation(linearised: Linearised, case: int, axis: int, tail: Array) -> Array:
    """The range over that parameter's own interval."""
    model = linearised.fit.model
    name = model.layout.parameters[place := model.frame.owners[axis]].name
    own = model.frame.quantity(model.layout, {name: model.layout.names[name]})
    limits = variance_ends(Linearised.of(linearised.fit, own), np.zeros(1, dtype=np.intp), tail)
    if np.isnan(limits).any():
        return limits[0]
    return range_over(linearised, np.array([case]), place, (limits[:, 0], limits[:, 1]))[0]


def _with_any_correlation(fit: Fit, vanished: Sequence[tuple[Reported, int, Array]]) -> Array:
    """At each point where an effect's sd is 0, make that a slight ± copy of each other effect."""
    found = [np.empty((0, fit.model.layout.size))]
    for chart, effect, point in vanished:
        inverse, covariance = np.linalg.inv(chart.root), chart.covariance(point, 0).value
        covariance = at_least(covariance, _SLIGHT**2 * (1 + covariance.max()))[..., 0]
        raw, sizes = inverse @ covariance @ inverse.T, np.linalg.norm(inverse, axis=1)
        for other, sign in np.ndindex(len(raw), 2):
            copying = np.eye(len(raw))
            copying[effect] = (1 - 2 * sign) * _SLIGHT * sizes[effect] / sizes * copying[other]
            found.append(point.copy())
            copied = (copying @ raw @ copying.T)[..., None]
            found[-1][:, chart.coordinates] = chart.block.values_of(copied) @ chart.basis
    return np.vstack(found)


def _p_value(linearised: Linearised, case: int, null: float) -> float:
    """Where the function reaches the null just when one sd is 0, the test is of that sd."""
    fit, quantity = linearised.fit, linearised.quantity.take(linearised.which[[case]])
    own, first = _recharted(fit, quantity, 1)[0], np.zeros(1, dtype=np.intp)
    top, region, sds = own.fit.optimum, own.fit.region, _sd_coordinates(own.fit)
    trials = np.where(sds, 0.0, top.point)
    gaps = np.abs(own.quantity.coordinates(trials)[:, 0] - null)
    (zeros,) = np.nonzero(gaps <= _SLIGHT * np.abs(own.centre - null))
    if len(zeros) != 1:
        return float(profile_p_values(own, first, np.array([null]))[0])
    lower, upper = (np.where(sds[zeros], 0.0, bound) for bound in (region.lower, region.upper))
    found = climb(own.fit.target, trials[zeros], replace(region, lower=lower, upper=upper))
    root = np.sqrt(2 * np.maximum(top.value - found.value, 0))
    return float(2 * tail_of_root(fit, root, first)[0]) if found.converged[0] else np.nan


def _sd_coordinates(charted: Fit) -> Mask:
    """For each sd (sds, k), the coordinates that are 0 with it: of a factor, its first column."""
    is_sd, axes = _has_role(charted, "effect_sd"), np.eye(charted.model.layout.size, dtype=bool)
    columns = []
    for chart in factored(marginal_of(charted)):
        is_sd[chart.coordinates] = False
        columns.append(axes[chart.places[:, 0]].any(axis=0))
    return np.vstack([axes[is_sd], *columns])


def _recharted(fit: Fit, quantity: Quantity, paths: int) -> tuple[Linearised, Steered]:
    """One function at a top just off any saddle, in so many problems that are all alike."""
    target, least, point = marginal_of(fit), least_variance(fit), fit.optimum.point
    involved = quantity.matrix[0].any(axis=0)
    axes = {
        i: _gradient_axes(quantity, chart, point, least * target.noise[i])[None]
        if involved[chart.coordinates].any()
        else chart.principal_axes(point)[None]
        for i, chart in free_matrices(target)
    }
    off_zero = np.where(_has_role(fit, "effect_sd"), np.sqrt(least) * fit.region.unit, -np.inf)
    for i in axes:
        off_zero[:, target.charts[i].coordinates] = -np.inf
    point = fit.region.clip(np.maximum(point, off_zero))
    charted, top, region = in_cholesky(target, point, fit.region, axes, least)
    charts = [chart for chart in factored(charted) if involved[chart.coordinates].any()]
    for chart in charts:
        region.lower[:, chart.places.diagonal()] = 0
    steered, at_tops = Steered.of(charted, tops := top.repeat(paths, axis=0))
    held = np.zeros(tops.shape, dtype=bool)
    covariance = damped_inverse(-at_tops.hessian, held, region)
    optimum = Optimum.at(tops, fit.optimum.value.repeat(paths))
    optimum = replace(optimum, covariance=covariance, held=held)
    own = replace(fit, target=charted, region=region, optimum=optimum)
    return Linearised.of(own, _of_factors(quantity, charts)), steered


def _gradient_axes(quantity: Quantity, chart: Reported, point: Array, floor: float) -> Array:
    """The eigenvectors of the function's gradient in Σ, the steepest first."""
    covariance = at_least(chart.covariance(point, 0).value, floor)
    width, step = len(covariance), floor / 10
    eye = np.eye(width)
    moves = eye[:, None, :, None] * eye[None, :, None, :]
    moves = step * (moves + moves.swapaxes(0, 1)).reshape(width, width, -1)
    points = point.repeat(2 * width**2, axis=0)
    points[:, chart.coordinates] = chart.coordinates_of(covariance + np.dstack([moves, -moves]))
    above, below = quantity.coordinates(points).reshape(2, width, width)
    slopes, axes = np.linalg.eigh(np.nan_to_num(above - below, posinf=0, neginf=0))
    return axes[:, np.argsort(-np.abs(slopes))]


def _of_factors(quantity: Quantity, charts: Sequence[Cholesky]) -> Quantity:
    """One function, with the entries of these Cholesky factors as further inputs."""
    if not charts:
        return quantity
    matrix, axes = quantity.matrix[0].copy(), np.eye(quantity.matrix.shape[2])
    for chart in charts:
        matrix[:, chart.coordinates] = 0
    matrix = np.vstack([matrix, *(axes[chart.coordinates] for chart in charts)])
    shift = np.pad(quantity.shift, ((0, 0), (0, len(matrix) - quantity.shift.shape[1])))
    function = partial(_through_factors, quantity, charts)
    return replace(quantity, matrix=matrix[None], shift=shift, function=function)


def _through_factors(quantity: Quantity, charts: Sequence[Cholesky], *inputs: Array) -> Array:
    given, place = np.stack(np.broadcast_arrays(*inputs)), quantity.shift.shape[1]
    flat = given.reshape(len(given), -1)
    own = flat[:place]
    for chart in charts:
        loadings = quantity.matrix[0, :, chart.coordinates]
        own += loadings @ chart.as_reported(flat[place : (place := place + loadings.shape[1])].T).T
    own = own.reshape(-1, *given.shape[1:])
    return own[0] if quantity.function is None else quantity.function(*own)
