"""The effects' posterior where every parameter is fixed, as for a population that is known."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.engines.diagnostics.tails import MAX_PARETO_K, pareto_k
from estimand.core.engines.draws import INDEPENDENT_RUNS, Draws
from estimand.core.errors import InvalidRequest, NotConverged
from estimand.core.inference.posterior.multilevel.effects import (
    check_effects,
    field_needing_effects,
)
from estimand.core.inference.posterior.multilevel.integrated import effects_given
from estimand.core.inference.posterior.multilevel.pseudo_marginal import (
    TRIALS,
    Estimator,
    random_words,
)
from estimand.core.inference.posterior.multilevel.sampling import can_approximate
from estimand.core.inference.posterior.multilevel.whitened import Whitened
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class KnownPopulation:
    draws: Draws
    latent: Sequence[Array]
    log_evidence: float
    log_evidence_error: float


@np.errstate(all="ignore")
def sample_effects_alone(model: Model, count: int, rng: np.random.Generator) -> KnownPopulation:
    """Exactly for normal rows, and otherwise by weights."""
    if model.problem.store:
        message = "needs a free parameter beside `random`; free one, or send `predict` now"
        raise InvalidRequest(("store",), message)
    check_effects(model, count)
    view, points = Whitened.of(model, np.empty((1, 0))), np.empty((count, 0))
    with_effects = field_needing_effects(model) is not None
    if view.hierarchy.is_gaussian:
        latent = effects_given(view.marginal, points, rng) if with_effects else []
        log_evidence = model.log_likelihood(points[:1]).item()
        return KnownPopulation(Draws.independent(count), latent, log_evidence, 0.0)

    if can_approximate(view.hierarchy) and (
        rule := Estimator.of(view, rng).tuned(np.empty((TRIALS, 0)), rng)
    ):
        seeds = random_words(count, rng)
        values = rule.values(points, seeds)
        draws = Draws(special.softmax(values), INDEPENDENT_RUNS, "independent")
        is_enough = draws.effective_size >= model.problem.min_ess
        if is_enough and not pareto_k(draws.weights[None])[0] > MAX_PARETO_K:
            latent = rule.effects(points, rng, seeds) if with_effects else []
            log_evidence = float(special.logsumexp(values) - np.log(count))
            return KnownPopulation(draws, latent, log_evidence, draws.weights.std() * count**0.5)
    raise NotConverged(
        "So many effects cannot be sampled with every parameter fixed. Give one of them a narrow "
        "prior in place of its value, or use /v1/mle."
    )
