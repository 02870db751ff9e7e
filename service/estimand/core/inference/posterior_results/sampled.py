"""The result of a posterior that is found by Monte Carlo."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimand.core import work
from estimand.core.engines.diagnostics.summaries import within_tails
from estimand.core.engines.draws import Posterior
from estimand.core.engines.quantity import Quantity
from estimand.core.expressions.derived import implied_correlations
from estimand.core.inference.checking import prior_influence
from estimand.core.inference.checking.misfit import misfit_warnings
from estimand.core.inference.posterior.goal import has_evidence
from estimand.core.inference.posterior.marginals import (
    covariance_of,
    diagnostics_of,
    far_shapes,
    marginals_of,
    named_marginals,
    names_of,
)
from estimand.core.inference.posterior.moments import FarTails
from estimand.core.inference.posterior.monte_carlo import sample_model
from estimand.core.inference.posterior_results.extras import (
    as_reported,
    with_extras,
)
from estimand.core.inference.prediction.predictions import check_predictions
from estimand.core.inference.stored.continued import Continued, sample_continued
from estimand.core.inference.stored.writing import store_sampled
from estimand.core.model.model import Model
from estimand.core.results.common import Covariance, ModelWarning
from estimand.core.results.posterior import BayesResult


def sampled_result(
    model: Model, derived: Sequence[Quantity], seed: int, rng: np.random.Generator
) -> tuple[BayesResult, Posterior]:
    """The result by Monte Carlo, and the draws behind it."""
    check_predictions(model, model.problem.min_ess)
    if isinstance(model, Continued):
        found = sample_continued(model, derived, rng)
    else:
        model, found = sample_model(model, derived, rng)
    (warnings,) = warnings_of_draws(model, [found])
    return result_of_draws(model, derived, found, warnings, seed, rng), found


def warnings_of_draws(model: Model, posteriors: Sequence[Posterior]) -> list[list[ModelWarning]]:
    """For each stacked problem."""
    work.SAMPLED_RESULT.charge(len(posteriors))
    means = np.array([found.weights @ found.points for found in posteriors])
    spreads = np.array([covariance_of(own.points, own.weights) for own in posteriors])
    dominated, misfits = (
        prior_influence.of_draws(model, means, spreads),
        misfit_warnings(model, means),
    )
    return [dominated.get(g, []) + misfits.get(g, []) for g in range(len(posteriors))]


def result_of_draws(
    model: Model,
    derived: Sequence[Quantity],
    found: Posterior,
    warnings: list[ModelWarning],
    seed: int,
    rng: np.random.Generator,
) -> BayesResult:
    layout, summary = model.layout, found.summary
    if derived:
        shapes = far_shapes(FarTails.of(model, found.points, found.weights), derived)
        summary = within_tails(summary, np.append(np.zeros(len(layout.reported)), shapes))
    names = names_of([model.parameters, *derived])
    marginals = named_marginals(names, summary)
    main = [column for column, name in enumerate(layout.reported.values()) if name.power == 1]
    matrix = covariance_of(found.values[:, main], found.weights)
    no_variance = np.isnan(found.summary.sd[main])
    matrix[no_variance] = matrix[:, no_variance] = np.nan
    correlations = implied_correlations(model)
    implied = (
        marginals_of(model, correlations, found.points, found.draws, None) if correlations else {}
    )
    log_evidence, error = np.nan, np.nan
    if has_evidence(model):
        log_evidence, error = found.log_evidence, found.log_evidence_error
    result = BayesResult(
        **model.describe(),
        method="monte_carlo",
        parameters={name: marginals[name] for name in layout.reported} | implied,
        derived={name: marginals[name] for name in names_of(derived)} or None,
        covariance=Covariance([layout.parameters[p].name for p in layout.free], matrix.tolist()),
        prior=model.prior.spec,
        log_evidence=log_evidence,
        log_evidence_error=error,
        diagnostics=diagnostics_of(found, seed),
        warnings=warnings,
    )
    result = with_extras(
        result, model, derived, found.points, found.draws, rng, latent=found.latent
    )
    if model.problem.store:
        result = replace(result, fit=store_sampled(model, found, rng))
    return as_reported(result, model)
