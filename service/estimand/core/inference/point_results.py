"""Results of maximum likelihood and MAP, for each stacked problem."""

from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import Refusal
from estimand.core.expressions.derived import derived_quantities, implied_correlations
from estimand.core.expressions.effects.named_effects import (
    effect_quantities,
    read_effects,
    split_effects,
)
from estimand.core.inference.checking.criticism import boundary_warning, criticise
from estimand.core.inference.curves.assembly import point_curves
from estimand.core.inference.intervals.estimates import estimate
from estimand.core.inference.maximum.bootstrap import check_bootstrap
from estimand.core.inference.maximum.corners import corner_coordinates
from estimand.core.inference.maximum.fit import Fit, fit_model
from estimand.core.inference.maximum.sandwich import check_robust
from estimand.core.inference.multilevel.effects import effect_summaries
from estimand.core.inference.prediction.predictions import check_predictions, point_predictions
from estimand.core.inference.stored.writing import store_maximum
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import LOG, LOGIT
from estimand.core.parameters.layout import Name
from estimand.core.results.common import Covariance
from estimand.core.results.point import Estimate, MapResult, MleResult, OptimiserDiagnostics

SUMMARIES = tuple(field.name for field in fields(Estimate))
# Its estimate, its error, and its interval's two ends.
_NUMBERS_OF_AN_EFFECT = 4
_NEED_INTERVALS = {"interval", "interval_method", "ratio_interval", "p_value"}


def point_results(
    model: Model, include: Collection[str] | None = None
) -> list[MleResult | MapResult | Refusal]:
    """MAP if the model has a prior. Bootstraps and sandwich errors take one problem at a time."""
    fit, derived = checked_fit(model)
    if len(fit.refusals) == len(model.rows.weights):
        return list(fit.refusals.values())
    return results_of(fit, derived, include)


def checked_fit(model: Model) -> tuple[Fit, list[Quantity]]:
    """The fit and the derived quantities. Bad fields are refused before any fitting is paid for."""
    if not model.with_prior:
        check_robust(model.problem, model)
        check_bootstrap(model)
    derived = derived_quantities(model) if model.problem.derived else []
    check_predictions(model)
    if model.problem.random_effects:
        count = _NUMBERS_OF_AN_EFFECT * sum(factor.size for factor in model.factors)
        model.problem.limits.check("max_answer_values", count, "numbers in `random_effects`")
    derived += effect_quantities(model)
    return fit_model(model), derived


def results_of(
    fit: Fit, derived: Sequence[Quantity] = (), include: Collection[str] | None = None
) -> list[MleResult | MapResult | Refusal]:
    model, count = fit.model, len(fit.optimum.value)
    work.RESULT.charge(count)
    kept = SUMMARIES if include is None else include
    warnings, log_likelihood = criticise(fit), _log_likelihood(fit)
    parameters = _summaries(fit, model.parameters, kept)
    for quantity in implied_correlations(model):
        parameters[0] |= _summaries(fit, quantity, set(kept) - {"p_value"})[0]
    if fit.collapsed:
        (sd,) = (model.layout.parameters[place] for place in model.layout.with_role("sd"))
        warnings[0], log_likelihood = [boundary_warning([sd.name])], log_likelihood + np.inf
        parameters[0] |= {name: _at_zero(parameters[0][name], fit) for name in sd.names}
    columns: dict[str, Sequence[Any]] = {
        "parameters": parameters,
        "log_likelihood": log_likelihood.tolist(),
        "diagnostics": _diagnostics(fit),
    }
    if derived:
        parts = (split_effects(model, own) for own in derived_estimates(fit, derived, kept))
        columns["derived"], columns["marginal_effects"] = zip(*parts, strict=True)
    if model.problem.random_effects:
        columns["random_effects"] = [effect_summaries(model, fit.effects)]
    if (predictions := point_predictions(fit)) is not None:
        columns["predictions"] = predictions
    if model.problem.curves and not fit.refusals:
        columns["curves"] = [point_curves(fit)]
    if model.problem.store and not fit.refusals:
        columns["fit"] = [store_maximum(fit)]
    if include is None:
        columns["covariance"] = _covariances(fit)
    kind: type[MleResult | MapResult] = MleResult
    if model.with_prior:
        kind, columns["log_posterior"] = MapResult, _log_posterior(fit, log_likelihood).tolist()
        columns["prior"] = model.prior.specs(count) if include is None else [None] * count
    else:
        size = model.layout.size
        columns["aic"] = (2 * size - 2 * log_likelihood).tolist()
        columns["bic"] = (special.xlogy(size, model.rows.n) - 2 * log_likelihood).tolist()
    return [
        fit.refusals.get(g)
        or kind(
            **model.describe(g),
            **{name: column[g] for name, column in columns.items()},
            warnings=warnings.get(g, []),
        )
        for g in range(count)
    ]


def derived_estimates(
    fit: Fit, derived: Sequence[Quantity], kept: Collection[str] = SUMMARIES
) -> list[dict[str, Estimate]]:
    # A ratio's null is 1, which its difference already tests.
    ratios = {name for effect in read_effects(fit.model) for name in effect.names[1:]}
    untested = set(kept) - {"p_value"}
    found = (_summaries(fit, q, kept if ratios.isdisjoint(q.names) else untested) for q in derived)
    each = zip(*found, strict=True)
    return [{k: v for part in parts for k, v in part.items()} for parts in each]


def _summaries(fit: Fit, quantity: Quantity, kept: Collection[str]) -> list[dict[str, Estimate]]:
    """For each problem, each function's `Estimate`."""
    if not len(quantity):
        return [{} for _ in fit.optimum.value]
    model = fit.model
    is_derived = quantity is not model.parameters
    is_coefficient, has_ratio = np.zeros((2, len(quantity)), dtype=bool)
    if not is_derived:
        places = [at.place for at in model.layout.reported.values()]
        multipliers = _log_multipliers(model)
        has_ratio[:] = [place in multipliers for place in places]
        is_coefficient[:] = [model.layout.parameters[place].is_coefficient for place in places]
        # The first cut serves as an intercept, but is reported as the others are.
        is_cut = np.isin(places, model.layout.cuts)
        has_ratio, is_coefficient = has_ratio & ~is_cut, is_coefficient & ~is_cut
    tested = (is_coefficient | is_derived) & ("p_value" in kept and not model.with_prior)
    found = estimate(fit, quantity, not _NEED_INTERVALS.isdisjoint(kept), tested)
    interval, every = np.stack([found.low, found.high], axis=2), np.ones(len(quantity), dtype=bool)
    table = {
        "estimate": (found.value, every),
        "std_error": (found.std_error, every),
        "interval": (interval, every),
        "interval_method": (found.method, every),
        "p_value": (found.p_value, tested),
        "ratio": (np.exp(found.value), has_ratio),
        "ratio_interval": (np.exp(interval), has_ratio),
    }
    columns = []
    for j in range(len(quantity)):
        own = {n: a[:, j].tolist() for n, (a, applies) in table.items() if n in kept and applies[j]}
        rows = zip(found.value, *own.values(), strict=True)
        columns.append([Estimate(**dict(zip(own, row[1:], strict=True))) for row in rows])
    return [dict(zip(quantity.names, row, strict=True)) for row in zip(*columns, strict=True)]


def _log_multipliers(model: Model) -> set[int]:
    """The places of coefficients under a log or a logit, whose exponentials are ratios."""
    main = model.family.regression_link in ("log", "logit")
    return {
        place
        for block, places in model.layout.coefficient_blocks
        if (main if block.replaces is None else block.replaces.link in (LOG, LOGIT))
        for place in places
    }


def _at_zero(found: Estimate, fit: Fit) -> Estimate:
    """A sigma that is only rounding error is 0. Its interval says how small it is known to be."""
    changes: dict[str, Any] = {"estimate": 0.0, "std_error": np.nan}
    if found.interval is not None:
        changes["interval"] = [
            0.0,
            found.interval[1] if fit.model.rows.n[0] >= fit.model.layout.size else np.inf,
        ]
    return replace(found, **{k: v for k, v in changes.items() if getattr(found, k) is not None})


def _log_likelihood(fit: Fit) -> Array:
    kernel = None if fit.model.with_prior else fit.optimum.value
    found = fit.model.log_likelihood(fit.optimum.point, kernel)
    # The stand-in for an edge leaves a trace of 1e-100 where the answer is 0.
    return np.where(np.abs(found) < 1e-60, 0.0, found)


def _log_posterior(fit: Fit, log_likelihood: Array) -> Array:
    log_prior = fit.model.log_prior.expand(fit.optimum.point).value
    return np.where(fit.spiked, np.inf, log_likelihood + log_prior)


def _covariances(fit: Fit) -> list[Covariance]:
    """By the delta method, over the free parameters' main names."""
    layout, frame = fit.model.layout, fit.model.frame
    quantity = frame.quantity(layout, {layout.parameters[p].name: Name(p) for p in layout.free})
    rows = quantity.matrix[:, 0]
    slopes, matrix = quantity.coordinates(fit.optimum.point), rows @ fit.optimum.covariance @ rows.T
    for link, places in quantity.by_link():
        slopes[:, places] = link.slope(slopes[:, places])
    if fit.optimum.held.any():
        unknown = matrix.diagonal(axis1=1, axis2=2) == 0
        at_edge = fit.far_out(fit.optimum.point) @ np.equal.outer(frame.owners, layout.free)
        slopes[unknown | at_edge] = np.nan
    if fit.sandwich is not None:
        slopes[:, fit.sandwich.lacks_residuals(rows)] = np.nan
    matrix *= slopes[:, :, None] * slopes[:, None, :]
    return [Covariance(list(quantity.names), own) for own in ((matrix + matrix.mT) / 2).tolist()]


def _diagnostics(fit: Fit) -> list[OptimiserDiagnostics]:
    model = fit.model
    searched = (model.with_prior or not model.rows.complete) and corner_coordinates(model).any()
    resampled = not model.with_prior and model.problem.interval_method == "bootstrap"
    counts = (fit.optimum.iterations + (model.pilot.iterations if model.pilot else 0)).tolist()
    by_count = {
        count: OptimiserDiagnostics(
            optimiser="search" if searched else "newton" if count else "closed_form",
            iterations=count,
            integration=model.pilot.target.integral.integration if model.pilot else None,
            laplace_error=model.pilot.laplace_error if model.pilot else None,
            seed=model.problem.seed or 0 if resampled else None,
        )
        for count in set(counts)
    }
    return [by_count[count] for count in counts]
