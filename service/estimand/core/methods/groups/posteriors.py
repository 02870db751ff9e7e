"""A posterior for each group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from estimand.core.engines.draws import Draws
from estimand.core.errors import Refusal
from estimand.core.inference import conjugate
from estimand.core.inference.groups.comparison.entrants import Entrants
from estimand.core.inference.groups.criticism import shared_warnings
from estimand.core.inference.groups.include import all_trimmed, effects_trimmed
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.groups.streams import own_seed
from estimand.core.inference.posterior_extras import read_extras
from estimand.core.methods.bayes import (
    exact_posterior,
    exact_results,
    sampled_result,
    seed_of,
    settled_result,
)
from estimand.core.methods.groups.pooled import Pooled
from estimand.core.numerics.arrays import Index, Mask
from estimand.core.problem import GroupsProblem, PriorSpec
from estimand.core.results.groups import BayesGroups
from estimand.core.results.posterior import BayesResult

# With nothing free the draws are all alike; they only let a group enter a comparison.
_SETTLED_DRAWS = 1_024


def groups_bayes(request: GroupsProblem) -> BayesGroups:
    return (Pooled if request.pooling == "partial" else _Unpooled)(request).answer()


class _Unpooled:
    def __init__(self, request: GroupsProblem) -> None:
        self._request, self._seed = request, seed_of(request.problem)
        self._partition = partition = Partition(request, with_prior=True)
        read_extras(partition.whole)
        self._is_exact = self._find_exact()
        self._entrants = None
        if request.compare:
            rng, all_exact = np.random.default_rng(self._seed), bool(self._is_exact.all())
            self._entrants = Entrants(request, partition.whole, partition.labels, all_exact, rng)

    def answer(self) -> BayesGroups:
        partition, problem = self._partition, self._request.problem
        has_extras = problem.predict or problem.curves or problem.loo or problem.store
        stacked = self._is_exact & (not (has_extras or problem.marginal_effects))
        # Far tails are found from the posterior's density, and a stack's model has one prior.
        has_tails = problem.derived or (self._entrants and self._entrants.needs_far_tails)
        shares_prior = has_tails or partition.whole.encoding
        alike = partition.by_prior() if shares_prior else [np.arange(len(stacked))]
        stacks = [stack for groups in alike for stack in partition.stacks(groups[stacked[groups]])]
        batches = [*stacks, *np.flatnonzero(~stacked)[:, None]]
        found = partition.answers(batches, self._solve)
        comparison = warnings = None
        if self._entrants:
            answered = np.flatnonzero([not isinstance(each, Refusal) for each in found.values()])
            comparison = self._entrants.compared(answered)
            warnings = shared_warnings(partition, found, comparison, self._request.compare)
        n_dropped = partition.whole.rows.n_dropped
        return BayesGroups(
            groups=found, n_dropped=n_dropped, warnings=warnings, comparison=comparison
        )

    def _find_exact(self) -> Mask:
        """Conjugacy depends on a group's prior, and on how its own rows are censored."""
        partition, exact = self._partition, np.zeros(len(self._partition.labels), dtype=bool)
        if self._request.problem.method == "monte_carlo":
            return exact
        for alike in partition.by_censoring(np.arange(len(exact))):
            model, members = partition.model(alike[:1]), alike.tolist()
            priors = {id(partition.priors[group]): partition.priors[group] for group in members}
            applies = {key: conjugate.applies(model.under(prior)) for key, prior in priors.items()}
            exact[alike] = [applies[id(partition.priors[group])] for group in members]
        return exact

    def _solve(self, groups: Index) -> Sequence[BayesResult | Refusal]:
        partition, include = self._partition, self._request.include
        model, priors = partition.model(groups), [partition.priors[g] for g in groups.tolist()]
        derived = read_extras(model)
        # A group that lacks a level has read its prior anew.
        priors[0] = model.prior

        def stream(place: int) -> np.random.Generator:
            return np.random.default_rng(own_seed(self._seed, partition.labels[groups[place]]))

        if len(groups) == 1:
            exact = exact_posterior(model)
        else:
            exact = conjugate.match_stack(model, None if model.encoding else priors)
        if exact is not None:
            results = exact_results(exact, derived, self._seed, stream, include)
            if self._entrants:
                self._entrants.add_exact(groups, exact)
            return [
                result
                if isinstance(result, Refusal) or self._is_final(result, prior is model.prior)
                else self._finished(result, prior.spec)
                for result, prior in zip(results, priors, strict=True)
            ]
        if model.layout.size:
            result, found = sampled_result(model, derived, self._seed, stream(0))
            points, draws = found.points, found.draws
        else:
            result = settled_result(model, derived, self._seed, stream(0))
            points, draws = np.empty((_SETTLED_DRAWS, 0)), Draws.independent(_SETTLED_DRAWS)
        if self._entrants:
            self._entrants.add_sampled(groups, model, points, draws)
        return [self._finished(result, result.prior)]

    def _is_final(self, result: BayesResult, has_own_prior: bool) -> bool:
        """Whether an exact result already has its prior, and only what `include` keeps."""
        if self._request.include is None:
            return has_own_prior
        return not (result.derived or result.marginal_effects or self._request.problem.max_sd)

    def _finished(self, result: BayesResult, prior: dict[str, PriorSpec] | None) -> BayesResult:
        if (include := self._request.include) is None:
            return replace(result, prior=prior)
        return replace(
            result,
            parameters=all_trimmed(result.parameters, include),
            derived=result.derived and all_trimmed(result.derived, include),
            marginal_effects=effects_trimmed(result.marginal_effects, include),
            covariance=None,
            prior=None,
        )
