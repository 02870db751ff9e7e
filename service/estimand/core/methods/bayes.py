"""The whole posterior: exact where the prior is conjugate, and sampled otherwise."""

import secrets

import numpy as np

from estimand.core.errors import InvalidRequest, Refusal
from estimand.core.inference import conjugate
from estimand.core.inference.conjugate import ExactPosterior
from estimand.core.inference.posterior.multilevel.sampling import check_room
from estimand.core.inference.posterior_results.exact import exact_results, settled_result
from estimand.core.inference.posterior_results.extras import (
    read_extras,
)
from estimand.core.inference.posterior_results.sampled import (
    sampled_result,
)
from estimand.core.inference.stored.opening import model_to_update
from estimand.core.model.model import Model, build_model
from estimand.core.model.pilot_priors import widened
from estimand.core.problem import Problem
from estimand.core.results.posterior import BayesResult


def bayes(problem: Problem) -> BayesResult:
    if problem.fit is None:
        check_room(model := build_model(problem, is_sampled=True))
        model = widened(model)
    else:
        model = model_to_update(problem)
    seed = seed_of(problem)
    derived = read_extras(model)
    if (exact := exact_posterior(model)) is not None:
        (result,) = exact_results(exact, derived, seed, lambda _: np.random.default_rng(seed))
        if isinstance(result, Refusal):
            raise result
        return result
    if not model.layout.size:
        return settled_result(model, derived, seed, np.random.default_rng(seed))
    return sampled_result(model, derived, seed, np.random.default_rng(seed))[0]


def seed_of(problem: Problem) -> int:
    """Answers repeat by default, but draws must not: a bandit would pull one arm for ever."""
    if problem.seed is not None:
        return problem.seed
    return secrets.randbits(53) if problem.draws else 0


def exact_posterior(model: Model) -> ExactPosterior | None:
    """The conjugate posterior, if there is one and `method` allows it."""
    method = model.problem.method
    exact = None if method == "monte_carlo" else conjugate.match(model)
    if exact is None and method == "conjugate" and model.layout.size:
        known = "; ".join(conjugate.describe(model.family.name))
        way_out = f"use auto, or a conjugate prior ({known})" if known else "use auto"
        raise InvalidRequest(("method",), f"this model is not conjugate; {way_out}")
    return exact
