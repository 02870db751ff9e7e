"""The answer to a request with partial pooling."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.core.engines.draws import Posterior
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import InvalidRequest, NoEstimate, NotConverged, unknown_name
from estimand.core.expressions.derived import derived_quantities
from estimand.core.inference.groups.comparison.contests import Paired
from estimand.core.inference.groups.comparison.verdict import (
    Field,
    check_baseline,
    compare,
    parameter_that_is,
    quantity_to_compare,
)
from estimand.core.inference.groups.include import all_trimmed, check_answer_size
from estimand.core.inference.groups.pooling.counts import BetaPool, GammaPool
from estimand.core.inference.groups.pooling.measurements import NormalPool
from estimand.core.inference.groups.pooling.members import Members
from estimand.core.inference.groups.pooling.pool import Pool, group_totals
from estimand.core.inference.groups.pooling.population import Population
from estimand.core.inference.posterior.marginals import named_marginals, with_precision
from estimand.core.inference.posterior.monte_carlo import diagnostics_of
from estimand.core.inference.prediction.predictions import posterior_predictions
from estimand.core.methods.bayes import seed_of
from estimand.core.model.model import Model, build_model
from estimand.core.model.new_rows import read_new_rows
from estimand.core.numerics.arrays import Array, blocks
from estimand.core.problem import GroupsProblem
from estimand.core.results.curves import Curves
from estimand.core.results.groups import BayesGroups, Comparison
from estimand.core.results.posterior import BayesResult, SamplerDiagnostics

_POOLS: Mapping[str, Callable[[Model, int], Pool]] = {
    "bernoulli": BetaPool,
    "binomial": BetaPool,
    "poisson": GammaPool,
    "normal": NormalPool,
}
_NOT_POOLED = ("predictors", "right_censored", "left_censored", "interval_upper", "truncation")
# A comparison asks for more effective draws, as long as these times the groups stay few.
_COMPARED_ESS, _COMPARED_VALUES = 20_000, 400_000


def pooled(request: GroupsProblem) -> BayesGroups:
    problem, model = request.problem, _group_model(request)
    assert problem.data.groups is not None
    labels = problem.data.groups.names
    check_answer_size(request, model, len(labels))
    check_baseline(request, labels)
    derived = derived_quantities(model)
    compared = request.compare and quantity_to_compare(model, request.compare)
    read_new_rows(model)
    population = Population(_pool(model, len(labels)), model, problem)
    names = [model.parameters.names[0], *problem.derived, *population.parameters.names]
    for name in problem.max_sd.keys() - set(names):
        raise unknown_name(("max_sd", name), "parameter or derived quantity", name, names)

    seed = seed_of(problem)
    rng = np.random.default_rng(seed)
    min_ess = max(problem.min_ess, 2 * problem.draws)
    if compared:
        min_ess = max(min_ess, min(_COMPARED_ESS, _COMPARED_VALUES // len(labels)))
    try:
        found = population.sample(min_ess, rng)
    except NotConverged as failure:
        raise NotConverged(f"The population could not be sampled: {failure}.") from None
    members = Members(model, population, found, rng)
    results = _results(request, model, population.pool, members, derived, found, seed)
    draws = None
    if problem.draws:
        chosen = found.draws.resample(problem.draws, rng)
        draws = dict(zip(population.parameters.names, found.values[chosen].T.tolist(), strict=True))
        quantities = [model.parameters.take(np.array([0])), *derived]
        kinds = population.pool.kind_of
        for block in blocks(len(kinds), problem.draws):
            columns = [part.tolist() for part in members.values(quantities, kinds[block], chosen)]
            for group, *own in zip(range(block.start, block.stop), *columns, strict=True):
                results[group] = replace(results[group], draws=dict(zip(names, own, strict=False)))
    comparison = None
    if compared:
        comparison = _compare(request, model, compared, population.pool, members, found, rng)
    marginals = named_marginals(population.parameters.names, found.summary)
    return BayesGroups(
        groups=dict(zip(labels, results, strict=True)),
        n_dropped=model.rows.n_dropped,
        population=all_trimmed(with_precision(marginals, problem.max_sd), request.include),
        prior=population.prior.spec,
        log_evidence=found.log_evidence if population.has_evidence else np.nan,
        log_evidence_error=found.log_evidence_error if population.has_evidence else np.nan,
        draws=draws,
        diagnostics=diagnostics_of(found, seed),
        comparison=comparison,
    )


def _group_model(request: GroupsProblem) -> Model:
    """The rows' own model, which knows nothing of the population."""
    problem = request.problem
    unusable = [name for name in _NOT_POOLED if getattr(problem.data, name) is not None]
    unusable += ["group_priors"] * bool(request.group_priors) + ["loo"] * problem.loo
    for name in unusable:
        raise InvalidRequest((name,), "cannot go with partial pooling; remove one of them")
    if problem.method == "conjugate":
        raise InvalidRequest(("method",), "partial pooling is not conjugate; use auto")
    shared = {name: problem.fixed[name] for name in problem.fixed.keys() & {"sigma", "variance"}}
    model = build_model(replace(problem, fixed=shared, prior={}), with_prior=False)
    if problem.family not in _POOLS:
        way = "pool the logarithms as normal, or " * (problem.family == "lognormal")
        message = f"is only for {', '.join(_POOLS)}; {way}fit the groups without it"
        raise InvalidRequest(("pooling",), message)
    return model


def _pool(model: Model, count: int) -> Pool:
    if not len(model.rows) or (model.rows.trials is not None and not model.rows.trials.any()):
        raise NoEstimate("There are no observations to learn a population from. Send some rows.")
    return _POOLS[model.problem.family](model, count)


def _results(
    request: GroupsProblem,
    model: Model,
    pool: Pool,
    members: Members,
    derived: Sequence[Quantity],
    found: Posterior,
    seed: int,
) -> list[BayesResult]:
    """What is found for a kind of group is shared by the groups of that kind."""
    problem, kinds = request.problem, np.arange(len(pool.repeats))
    name = model.parameters.names[0]
    of_derived = [members.drawn_marginals(quantity, kinds) for quantity in derived]
    marginals, curves = members.posteriors()
    by_kind: list[dict[str, Any]] = []
    for marginal, *others in zip(marginals, *of_derived, strict=True):
        parts = {"parameters": {name: marginal}}
        if others:
            parts["derived"] = dict(zip(problem.derived, others, strict=True))
        if problem.max_sd or request.include is not None:
            parts = {
                key: all_trimmed(with_precision(part, problem.max_sd), request.include)
                for key, part in parts.items()
            }
        by_kind.append(parts)
    for kind, curve in curves.items():
        by_kind[kind]["curves"] = Curves(parameters={name: curve})
    for kind in kinds.tolist() if problem.predict else ():
        (points,) = members.points(kinds[kind, None])
        by_kind[kind]["predictions"] = posterior_predictions(model, points, found.weights, None)
    diagnostics = SamplerDiagnostics(sampler=found.sampler, seed=seed)
    sizes: Array = group_totals(model, 1.0, len(pool.kind_of))
    return [
        BayesResult(
            method="monte_carlo",
            family=problem.family,
            n=n,
            warnings=[],
            diagnostics=diagnostics,
            **by_kind[kind],
        )
        for n, kind in zip(sizes.tolist(), pool.kind_of.tolist(), strict=True)
    ]


def _compare(
    request: GroupsProblem,
    model: Model,
    quantity: Quantity,
    pool: Pool,
    members: Members,
    found: Posterior,
    rng: np.random.Generator,
) -> dict[str, Comparison]:
    assert request.problem.data.groups is not None
    weights, (low, high) = found.weights.reshape(found.draws.runs, -1), quantity.links[0].range
    is_own = parameter_that_is(quantity, model) == model.parameters.names[0]
    field = Field(
        labels=request.problem.data.groups.names,
        draw=lambda groups: members.values([quantity], pool.kind_of[groups])[0],
        draws=found.draws,
        contest=Paired(weights / weights.sum(axis=1, keepdims=True), rng),
        has_moments=high - low < np.inf or (is_own and bool(members.have_moments.all())),
    )
    return compare(field, request)
