"""Results that need no sampler: a conjugate posterior, or a model with no free parameter."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from estimand.core import work
from estimand.core.engines.draws import Draws
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import IMPOSSIBLE_AS_FIXED, NoEstimate, Refusal
from estimand.core.inference import conjugate
from estimand.core.inference.checking import prior_influence
from estimand.core.inference.checking.loo import MOST_DRAWS
from estimand.core.inference.checking.misfit import misfit_warnings
from estimand.core.inference.conjugate import ExactPosterior
from estimand.core.inference.posterior.goal import room_for_draws
from estimand.core.inference.posterior.marginals import (
    marginals_of,
)
from estimand.core.inference.posterior.moments import FarTails
from estimand.core.inference.posterior.multilevel.known import sample_effects_alone
from estimand.core.inference.posterior_results.extras import (
    as_reported,
    with_extras,
)
from estimand.core.inference.prediction.predictions import exact_predictions
from estimand.core.inference.stored.writing import store_exact
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.results.posterior import BayesResult, Marginal, Sampler, SamplerDiagnostics

# Exact draws are cheap, and these give a mean to under 2% of an sd.
_LEAST_EXACT_DRAWS = 4000
# A quantile costs as much as thirty draws, which only a few groups can afford.
_MOST_STRATIFIED = 50


def exact_results(
    exact: ExactPosterior,
    derived: Sequence[Quantity],
    seed: int,
    stream: Callable[[int], np.random.Generator],
    include: Collection[str] | None = None,
) -> list[BayesResult | Refusal]:
    """One for each stacked problem. `curves` and `loo` take one problem at a time.

    `stream` gives a problem's random numbers, and is called only if the request needs draws.
    """
    model, problem, whole = exact.model, exact.model.problem, include is None
    work.EXACT_RESULT.charge()
    if include is not None and problem.max_sd:
        include = {*include, "sd"}
    marginals = exact.marginals(problem.level, problem.quantiles, include)
    covariances, specs = exact.covariances() if whole else None, exact.specs()
    dominated, log_evidences = prior_influence.of_exact(exact), exact.log_evidence.tolist()
    count, diagnostics = (
        _draws_needed(model, derived, isinstance(exact, conjugate.WithPredictive)),
        SamplerDiagnostics(sampler="exact", seed=seed),
    )
    misfits = misfit_warnings(model) if exact.proper.any() else {}
    predictions = None
    if isinstance(exact, conjugate.WithPredictive) and exact.proper.any():
        predictions = exact_predictions(exact, stream)
    results: list[BayesResult | Refusal] = []
    for g, proper in enumerate(exact.proper.tolist()):
        if not proper:
            results.append(exact.refusal(g))
            continue
        result = BayesResult(
            **model.describe(g),
            method="conjugate",
            parameters=marginals[g],
            covariance=covariances[g] if covariances else None,
            prior=model.prior.spec if whole else None,
            posterior=specs[g],
            fit=store_exact(model, specs[g]) if problem.store else None,
            log_evidence=log_evidences[g],
            log_evidence_error=abs(0 * log_evidences[g]),
            diagnostics=diagnostics,
            predictions=predictions[g] if predictions else None,
            warnings=dominated.get(g, []) + misfits.get(g, []),
        )
        if count or problem.curves:
            rng = stream(g)
            points = _stratified(exact, count, rng, g) if derived else None
            points = exact.points(rng, max(count, 1), g) if points is None else points
            result = _with_exact_draws(result, model, derived, points, rng, exact, g)
        results.append(as_reported(result, model))
    return results


def settled_result(
    model: Model, derived: Sequence[Quantity], seed: int, rng: np.random.Generator
) -> BayesResult:
    """For a model with nothing free, whose evidence is its likelihood."""
    if model.layout.effect_blocks:
        return _effects_result(model, derived, seed, rng)
    log_evidence = model.log_likelihood(np.empty((1, 0))).item()
    if log_evidence == -np.inf:
        raise NoEstimate(IMPOSSIBLE_AS_FIXED)
    points = np.empty((max(_draws_needed(model, derived), _LEAST_EXACT_DRAWS), 0))
    result = BayesResult(
        **model.describe(),
        method="conjugate",
        parameters=_summarised(model, [model.parameters], points) if model.layout.free else {},
        prior=model.prior.spec,
        log_evidence=log_evidence,
        log_evidence_error=0.0,
        fit=store_exact(model, {}) if model.problem.store else None,
        diagnostics=SamplerDiagnostics(sampler="exact", seed=seed),
        warnings=misfit_warnings(model, points[:1], at_maximum=True).get(0, []),
    )
    return as_reported(_with_exact_draws(result, model, derived, points, rng), model)


def _effects_result(
    model: Model, derived: Sequence[Quantity], seed: int, rng: np.random.Generator
) -> BayesResult:
    """For a model in which nothing is unknown but its random effects."""
    points = np.empty((max(4 * model.problem.min_ess, _LEAST_EXACT_DRAWS), 0))
    found = sample_effects_alone(model, len(points), rng)
    sampler: Sampler = "importance" if found.log_evidence_error else "exact"
    result = BayesResult(
        **model.describe(),
        method="monte_carlo",
        parameters={},
        derived=marginals_of(model, derived, points, found.draws, None) if derived else None,
        prior=model.prior.spec,
        log_evidence=found.log_evidence,
        log_evidence_error=found.log_evidence_error,
        diagnostics=SamplerDiagnostics(sampler=sampler, seed=seed, n_draws=len(points)),
        warnings=misfit_warnings(model, points[:1]).get(0, []),
    )
    result = with_extras(result, model, derived, points, found.draws, rng, latent=found.latent)
    return as_reported(result, model)


def _draws_needed(model: Model, derived: Sequence[Quantity], has_predictive: bool = True) -> int:
    """How many draws from an exact posterior the request takes."""
    problem = model.problem
    count = max(problem.draws, MOST_DRAWS * problem.loo)
    if derived or (not has_predictive and (problem.predict or problem.curves)):
        room_for_draws(model, [model.parameters, *derived])
        count = max(count, 2 * problem.min_ess, _LEAST_EXACT_DRAWS)
    return count


def _stratified(
    exact: ExactPosterior, count: int, rng: np.random.Generator, problem: int
) -> Array | None:
    """One draw from each of `count` equal strata of a lone parameter, in random order."""
    if exact.model.layout.size != 1 or len(exact.proper) > _MOST_STRATIFIED:
        return None
    return exact.quantile_points((rng.permutation(count) + rng.random(count)) / count, problem)


def _with_exact_draws(
    result: BayesResult,
    model: Model,
    derived: Sequence[Quantity],
    points: Array,
    rng: np.random.Generator,
    exact: ExactPosterior | None = None,
    problem: int = 0,
) -> BayesResult:
    if derived:
        result = replace(
            result,
            derived=_summarised(model, derived, points, problem),
            diagnostics=replace(result.diagnostics, n_draws=len(points)),
        )
    return with_extras(result, model, derived, points, Draws.independent(len(points)), rng, exact)


def _summarised(
    model: Model, quantities: Sequence[Quantity], points: Array, problem: int = 0
) -> dict[str, Marginal]:
    draws = Draws.independent(len(points))
    tails = FarTails.of(model, points, draws.weights, problem)
    return marginals_of(model, quantities, points, draws, tails)
