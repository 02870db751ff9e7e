"""The parts of a Bayesian result that are the same whether the posterior is exact or sampled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from service.core.arrays import Array
from service.core.engines.quantity import Quantity
from service.core.engines.sampling.draws import Draws
from service.core.engines.sampling.tails import MAX_PARETO_K
from service.core.errors import unknown_name
from service.core.methods.conjugate import ExactPosterior
from service.core.methods.curves import posterior_curves
from service.core.methods.loo import check_loo, leave_one_out
from service.core.methods.marginals import with_precision
from service.core.methods.monte_carlo import values_of
from service.core.methods.predict import posterior_predictions
from service.core.model.expression import derived_quantities
from service.core.model.model import Model
from service.core.model.new_rows import read_new_rows
from service.core.results.common import ModelWarning
from service.core.results.posterior import BayesResult

_NAMES_SHOWN = 12
_INFLUENTIAL = ModelWarning(
    "influential_rows",
    "Leaving out one row moves the posterior far, so `loo` is too hopeful about that row. "
    "Look for outliers, or use a family with heavier tails.",
)


def read_extras(model: Model) -> list[Quantity]:
    """The derived quantities. Refuses whatever would otherwise fail only after the sampling."""
    problem = model.problem
    derived = derived_quantities(model) if problem.derived else []
    if problem.max_sd or problem.draws or problem.quantiles:
        names = [*model.layout.reported, *problem.derived]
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


def prior_warnings(model: Model, shares: Sequence[float]) -> list[ModelWarning]:
    """`shares` is the prior's share of each free parameter's posterior precision."""
    layout = model.layout
    pairs = zip(layout.free, shares, strict=True)
    names = [layout.parameters[place].name for place, share in pairs if share > 0.5]
    if not names:
        return []
    shown = ", ".join(names[:_NAMES_SHOWN]) + (" and others" if len(names) > _NAMES_SHOWN else "")
    message = f"The prior says more about {shown} than the data does. Check it, or add rows."
    return [ModelWarning("prior_dominates", message)]


def with_max_sd(result: BayesResult, model: Model) -> BayesResult:
    bounds = model.problem.max_sd
    if not bounds:
        return result
    derived = result.derived and with_precision(result.derived, bounds)
    return replace(result, parameters=with_precision(result.parameters, bounds), derived=derived)


def with_extras(
    result: BayesResult,
    model: Model,
    derived: Sequence[Quantity],
    points: Array,
    draws: Draws,
    rng: np.random.Generator,
    exact: ExactPosterior | None = None,
) -> BayesResult:
    """Add whichever of `draws`, `predictions`, `curves` and `loo` the request asks for."""
    problem = model.problem
    if problem.draws:
        chosen = points[draws.resample(problem.draws, rng)]
        values = values_of([model.parameters, *derived], chosen).T.tolist()
        names = [*model.layout.reported, *problem.derived]
        result = replace(result, draws=dict(zip(names, values, strict=True)))
    if problem.predict:
        predictions = posterior_predictions(model, points, draws.weights, exact)
        result = replace(result, predictions=predictions)
    if problem.curves:
        result = replace(result, curves=posterior_curves(model, points, draws.weights, exact))
    if problem.loo:
        loo = leave_one_out(model, points, draws.weights)
        warnings = result.warnings + [_INFLUENTIAL] * (loo.max_pareto_k > MAX_PARETO_K)
        result = replace(result, loo=loo, warnings=warnings)
    return result
