"""Predictions and derived quantities from a stored fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from estimand.core.errors import InvalidRequest
from estimand.core.expressions.derived import derived_quantities
from estimand.core.inference.conjugate import ExactPosterior
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.point_results import derived_estimates
from estimand.core.inference.posterior.marginals import marginals_of
from estimand.core.inference.posterior.moments import FarTails
from estimand.core.inference.posterior.multilevel.effects import factor_draws
from estimand.core.inference.posterior_results.exact import exact_results
from estimand.core.inference.posterior_results.extras import read_extras
from estimand.core.inference.prediction.predictions import point_predictions, posterior_predictions
from estimand.core.inference.stored.opening import DrawnPosterior
from estimand.core.inference.stored.recent import recall
from estimand.core.inference.stored.scoring import quick_predictions
from estimand.core.problem import Predict, Problem
from estimand.core.results.posterior import BayesResult
from estimand.core.results.scores import PredictResult


def predict(problem: Problem) -> PredictResult:
    """With nothing asked, a model without predictors describes one new observation."""
    fit = problem.fit
    assert fit is not None
    if problem.predict is None and not problem.derived:
        if fit["model"].get("predictors"):
            raise InvalidRequest(("predict", "predictors"), "is required: the rows to score")
        problem = replace(problem, predict=Predict())
    opened = recall(fit, problem)
    if isinstance(opened, Fit):
        found = _at_maximum(opened, fit["method"])
    elif isinstance(opened, ExactPosterior):
        found = _exactly(opened)
    else:
        found = _from_draws(opened)
    return PredictResult(method=fit["method"], family=fit["model"]["family"], n=fit["n"], **found)


def _at_maximum(fit: Fit, method: str) -> dict[str, Any]:
    derived = next(iter(derived_estimates(fit, derived_quantities(fit.model))), None)
    predictions = quick_predictions(fit) or next(iter(point_predictions(fit) or ()), None)
    stand_in: Any = None if not fit.robust else "wald" if method == "mle" else "laplace"
    if derived and stand_in:
        derived = {name: replace(own, interval_method=stand_in) for name, own in derived.items()}
    if derived and method == "map":
        derived = {name: replace(own, p_value=None) for name, own in derived.items()}
    return {
        "interval_method": stand_in,
        "derived": derived,
        "predictions": predictions,
    }


def _exactly(exact: ExactPosterior) -> dict[str, Any]:
    seed = exact.model.problem.seed or 0
    derived = read_extras(exact.model)
    (result,) = exact_results(exact, derived, seed, lambda _: np.random.default_rng(seed), ())
    assert isinstance(result, BayesResult)
    return {"derived": result.derived, "predictions": result.predictions}


def _from_draws(posterior: DrawnPosterior) -> dict[str, Any]:
    model, points, draws = posterior.model, posterior.points, posterior.draws
    derived = read_extras(model)
    tails = FarTails.of(model, points, draws.weights) if posterior.has_density else None
    factors = factor_draws(model, points, posterior.effects, np.random.default_rng(0))
    return {
        "interval_method": "monte_carlo" if model.layout.size else None,
        "derived": marginals_of(model, derived, points, draws, tails) if derived else None,
        "predictions": posterior_predictions(
            model, points, draws.weights, tails=tails, factors=factors
        ),
    }
