"""A posterior for each group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from estimand.core.engines.draws import Draws
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import Refusal
from estimand.core.inference import conjugate
from estimand.core.inference.groups import stacking
from estimand.core.inference.groups.answering import answer_groups
from estimand.core.inference.groups.comparison.entrants import Entrants
from estimand.core.inference.groups.criticism import shared_warnings
from estimand.core.inference.groups.include import all_trimmed, effects_trimmed
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.groups.streams import own_seed
from estimand.core.inference.groups.workload import work_of_comparing
from estimand.core.inference.posterior.monte_carlo import sample_stack
from estimand.core.inference.posterior_extras import read_extras
from estimand.core.inference.prediction.predictions import check_predictions
from estimand.core.methods.bayes import (
    exact_posterior,
    exact_results,
    result_of_draws,
    sampled_result,
    seed_of,
    settled_result,
    warnings_of_draws,
)
from estimand.core.methods.groups.pooled import Pooled
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Index, Mask, blocks
from estimand.core.numerics.links import IDENTITY
from estimand.core.problem import GroupsProblem, PriorSpec
from estimand.core.results.groups import BayesGroups
from estimand.core.results.posterior import BayesResult

# With nothing free the draws are all alike; they only let a group enter a comparison.
_SETTLED_DRAWS = 1_024
# A stack holds the draws of all its groups, with this many effective ones in all.
_HELD_DRAWS = 2**17
# The work of one draw of a compared quantity that is more than a parameter.
_TO_DRAW_A_FUNCTION = 0.08


def groups_bayes(request: GroupsProblem) -> BayesGroups:
    return (Pooled if request.pooling == "partial" else _Unpooled)(request).answer()


class _Unpooled:
    def __init__(self, request: GroupsProblem) -> None:
        self._request, self._seed = request, seed_of(request.problem)
        self._partition = partition = Partition(request, with_prior=True, is_posterior=True)
        read_extras(partition.whole)
        self._is_exact = self._find_exact()
        self._entrants = None
        if request.compare:
            rng, all_exact = np.random.default_rng(self._seed), bool(self._is_exact.all())
            self._entrants = Entrants(request, partition.whole, partition.labels, all_exact, rng)
            a_draw = _TO_DRAW_A_FUNCTION * self._entrants.needs_far_tails
            partition.workload.foresee(work_of_comparing(request, len(partition.labels), a_draw))

    def answer(self) -> BayesGroups:
        partition, batches = self._partition, chain(self._exact_batches(), self._sampled_batches())
        found = answer_groups(partition, batches, self._solve)
        comparison = warnings = None
        if self._entrants:
            answered = np.flatnonzero([not isinstance(each, Refusal) for each in found.values()])
            comparison = self._entrants.compared(answered)
            warnings = shared_warnings(partition, found, comparison, self._request.compare)
        n_dropped = partition.whole.rows.n_dropped
        return BayesGroups(
            groups=found, n_dropped=n_dropped, warnings=warnings, comparison=comparison
        )

    def _exact_batches(self) -> Iterator[Index]:
        partition, problem = self._partition, self._request.problem
        # A hurdle's predictions have no formula, and come from draws.
        is_drawn = problem.predict and partition.whole.family.support.atom
        if is_drawn or problem.curves or problem.loo or problem.store or problem.marginal_effects:
            yield from np.flatnonzero(self._is_exact)[:, None]
            return
        # Far tails are found from the posterior's density, and a stack's model has one prior.
        is_logged = partition.whole.family.transform is not IDENTITY
        is_compared = self._entrants and self._entrants.needs_far_tails
        has_tails = problem.derived or is_compared or (problem.predict and is_logged)
        exact = np.flatnonzero(self._is_exact)
        for groups in (
            partition.by_prior(exact) if has_tails or partition.whole.encoding else [exact]
        ):
            yield from partition.stacks(groups)

    def _sampled_batches(self) -> Iterator[Index]:
        partition, problem = self._partition, self._request.problem
        together = ~self._is_exact & (partition.sizes > 0)
        together &= problem.method != "conjugate" and stacking.can_sample_together(partition.whole)
        each = max(problem.min_ess, 2 * problem.draws)
        for groups in partition.by_prior(np.flatnonzero(together)):
            for stack in partition.stacks(groups):
                for alike in partition.by_censored_power(stack):
                    yield from (alike[run] for run in blocks(len(alike), each, _HELD_DRAWS))
        yield from np.flatnonzero(~self._is_exact & ~together)[:, None]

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

    def _solve(self, groups: Index) -> Sequence[BayesResult | Refusal | None]:
        partition, include = self._partition, self._request.include
        model, priors = partition.model(groups), [partition.priors[g] for g in groups.tolist()]
        derived = read_extras(model)
        # A group that lacks a level has read its prior anew.
        priors[0] = model.prior

        def stream(place: int) -> np.random.Generator:
            return np.random.default_rng(own_seed(self._seed, partition.labels[groups[place]]))

        if len(groups) == 1:
            exact = exact_posterior(model)
        elif not self._is_exact[groups[0]]:
            return self._sampled_stack(groups, model, derived, [*map(stream, range(len(groups)))])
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

    def _sampled_stack(
        self,
        groups: Index,
        model: Model,
        derived: Sequence[Quantity],
        streams: Sequence[np.random.Generator],
    ) -> list[BayesResult | Refusal | None]:
        if not stacking.share_coordinates(model):
            return [None] * len(groups)
        check_predictions(model.alone(0), model.problem.min_ess)
        model, found = sample_stack(model, derived, streams)
        sampled = {place: each for place, each in enumerate(found) if isinstance(each, tuple)}
        results: list[BayesResult | Refusal | None] = [
            each if isinstance(each, Refusal) else None for each in found
        ]
        if not sampled:
            return results
        posteriors = [drawn for _, drawn in sampled.values()]
        warnings = warnings_of_draws(model.for_problems(np.array([*sampled])), posteriors)
        for (place, (own, drawn)), warned in zip(sampled.items(), warnings, strict=True):
            result = result_of_draws(own, derived, drawn, warned, self._seed, streams[place])
            results[place] = self._finished(result, result.prior)
            if self._entrants:
                self._entrants.add_sampled(groups[[place]], own, drawn.points, drawn.draws)
        return results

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
