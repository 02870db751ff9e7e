"""The parts of a Bayesian result that are the same whether the posterior is exact or sampled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimand.core.engines.diagnostics.tails import MAX_PARETO_K
from estimand.core.engines.draws import Draws
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import unknown_name
from estimand.core.expressions.derived import derived_quantities, implied_correlations
from estimand.core.expressions.effects.named_effects import effect_quantities, split_effects
from estimand.core.inference.checking.loo import check_loo, leave_one_out
from estimand.core.inference.conjugate import ExactPosterior
from estimand.core.inference.curves.assembly import posterior_curves
from estimand.core.inference.posterior.goal import values_of
from estimand.core.inference.posterior.marginals import names_of, with_precision
from estimand.core.inference.posterior.moments import FarTails
from estimand.core.inference.posterior.multilevel.effects import (
    effect_summaries,
    factor_draws,
    fitted_effects,
    listed_draws,
)
from estimand.core.inference.prediction.predictions import posterior_predictions
from estimand.core.model.model import Model
from estimand.core.model.new_rows import read_new_rows
from estimand.core.numerics.arrays import Array
from estimand.core.results.common import ModelWarning
from estimand.core.results.posterior import BayesResult

_INFLUENTIAL = ModelWarning(
    "influential_rows",
    "Leaving out one row moves the posterior far, so `loo` is too hopeful about that row. "
    "Look for outliers, or use a family with heavier tails.",
)


def read_extras(model: Model) -> list[Quantity]:
    """The derived quantities and marginal effects. Refuses what would fail only after sampling."""
    problem = model.problem
    derived = derived_quantities(model) if problem.derived else []
    derived += effect_quantities(model)
    if problem.max_sd or problem.draws or problem.quantiles:
        names = names_of([model.parameters, *derived])
        for name in problem.max_sd:
            if name not in names:
                raise unknown_name(("max_sd", name), "parameter or derived quantity", name, names)
        count = len(model.rows.weights) * len(names) * (problem.draws + len(problem.quantiles))
        problem.limits.check("max_answer_values", count, "numbers in `draws` and `quantiles`")
    if problem.loo:
        check_loo(model)
    if problem.predict:
        read_new_rows(model)
    return derived


def as_reported(result: BayesResult, model: Model) -> BayesResult:
    """With `precise` where `max_sd` asks, and the marginal effects moved out of `derived`."""
    if bounds := model.problem.max_sd:
        derived = result.derived and with_precision(result.derived, bounds)
        parameters = with_precision(result.parameters, bounds)
        result = replace(result, parameters=parameters, derived=derived)
    if model.problem.marginal_effects:
        derived, effects = split_effects(model, result.derived or {})
        result = replace(result, derived=derived, marginal_effects=effects)
    return result


def with_extras(
    result: BayesResult,
    model: Model,
    derived: Sequence[Quantity],
    points: Array,
    draws: Draws,
    rng: np.random.Generator,
    exact: ExactPosterior | None = None,
    latent: Sequence[Array] = (),
) -> BayesResult:
    """Add whichever of the optional parts, such as `draws` and `loo`, the request asks for."""
    problem = model.problem
    fitted = fitted_effects(model, latent)
    factors = factor_draws(model, points, fitted, rng) if fitted or problem.predict else []
    if problem.draws:
        chosen = draws.resample(problem.draws, rng)
        quantities = [model.parameters, *implied_correlations(model), *derived]
        names, values = names_of(quantities), values_of(quantities, points[chosen]).T.tolist()
        result = replace(result, draws=dict(zip(names, values, strict=True)))
        if factors and problem.random_effects:
            result = replace(result, random_effect_draws=listed_draws(factors, chosen))
    if factors and problem.random_effects:
        result = replace(result, random_effects=effect_summaries(model, factors, draws))
    if problem.predict and result.predictions is None:
        tails = FarTails.of(model, points, draws.weights)
        predictions = posterior_predictions(model, points, draws.weights, tails, factors)
        result = replace(result, predictions=predictions)
    if problem.curves:
        result = replace(result, curves=posterior_curves(model, points, draws.weights, exact))
    if problem.loo:
        loo = leave_one_out(model, points, draws.weights, latent)
        warnings = result.warnings + [_INFLUENTIAL] * (loo.max_pareto_k > MAX_PARETO_K)
        result = replace(result, loo=loo, warnings=warnings)
    return result
