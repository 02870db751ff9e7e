"""A posterior for each group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from estimand.core import work
from estimand.core.engines.draws import Draws
from estimand.core.engines.quantity import Quantity
from estimand.core.errors import Refusal
from estimand.core.inference import conjugate
from estimand.core.inference.groups import stacking
from estimand.core.inference.groups.answering import answer_groups
from estimand.core.inference.groups.comparison.independent import IndependentGroups
from estimand.core.inference.groups.criticism import shared_warnings
from estimand.core.inference.groups.include import trimmed_result
from estimand.core.inference.groups.partition import Partition
from estimand.core.inference.groups.workload import work_of_comparing
from estimand.core.inference.posterior.monte_carlo import sample_stack
from estimand.core.inference.posterior_results.exact import exact_results, settled_result
from estimand.core.inference.posterior_results.extras import read_extras
from estimand.core.inference.posterior_results.sampled import (
    result_of_draws,
    sampled_result,
    warnings_of_draws,
)
from estimand.core.inference.prediction.predictions import check_predictions
from estimand.core.methods.bayes import exact_posterior, seed_of
from estimand.core.methods.groups.pooled import Pooled
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Index, Mask, blocks
from estimand.core.numerics.links import IDENTITY
from estimand.core.priors.placement import Prior
from estimand.core.problem import GroupsProblem
from estimand.core.results.groups import BayesGroups
from estimand.core.results.posterior import BayesResult

# With nothing free the draws are all alike; they only let a group enter a comparison.
_SETTLED_DRAWS = 1_024
# A stack holds the draws of all its groups, with this many effective ones in all.
_HELD_DRAWS = 2**17


def groups_bayes(request: GroupsProblem) -> BayesGroups:
    return (Pooled if request.pooling == "partial" else _Unpooled)(request).answer()


class _Unpooled:
    def __init__(self, request: GroupsProblem) -> None:
        self._request, self._seed = request, seed_of(request.problem)
        self._partition = partition = Partition(request, with_prior=True, is_posterior=True)
        read_extras(partition.whole)
        self._is_exact = self._find_exact()
        self._compared = None
        if request.compare:
            rng, all_exact = np.random.default_rng(self._seed), bool(self._is_exact.all())
            self._compared = IndependentGroups(
                request, partition.whole, partition.labels, all_exact, rng
            )
            a_draw = work.A_DRAW_OF_A_FUNCTION * self._compared.needs_far_tails
            partition.workload.foresee(work_of_comparing(request, len(partition.labels), a_draw))

    def answer(self) -> BayesGroups:
        partition, batches = self._partition, chain(self._exact_batches(), self._sampled_batches())
        found = answer_groups(partition, batches, self._solve)
        comparison = warnings = None
        if self._compared:
            answered = np.flatnonzero([not isinstance(each, Refusal) for each in found.values()])
            comparison = self._compared.compared(answered)
            warnings = shared_warnings(partition, found, comparison, self._request.compare)
        n_dropped = partition.whole.rows.n_dropped
        return BayesGroups(
            groups=found, n_dropped=n_dropped, warnings=warnings, comparison=comparison
        )

    def _exact_batches(self) -> Iterator[Index]:
        partition, problem = self._partition, self._request.problem
        whole, exact = partition.whole, np.flatnonzero(self._is_exact)
        # A hurdle's predictions have no formula, and come from draws.
        is_drawn = problem.predict and whole.family.support.atom
        if is_drawn or problem.curves or problem.loo or problem.store or problem.marginal_effects:
            yield from stacking.alone(exact)
            return
        # Far tails are found from the posterior's density, and a stack's model has one prior.
        is_logged = whole.family.transform is not IDENTITY
        is_compared = self._compared and self._compared.needs_far_tails
        has_tails = problem.derived or is_compared or (problem.predict and is_logged)
        parts = stacking.by_prior(partition, exact) if has_tails or whole.encoding else [exact]
        for groups in parts:
            yield from stacking.stacks(partition, groups)

    def _sampled_batches(self) -> Iterator[Index]:
        partition, problem = self._partition, self._request.problem
        together = ~self._is_exact & (partition.sizes > 0)
        together &= problem.method != "conjugate" and stacking.can_sample_together(partition.whole)
        each = max(problem.min_ess, 2 * problem.draws)
        for groups in stacking.by_prior(partition, np.flatnonzero(together)):
            for stack in stacking.stacks(partition, groups):
                for alike in stacking.by_censored_power(partition, stack):
                    yield from (alike[run] for run in blocks(len(alike), each, _HELD_DRAWS))
        yield from stacking.alone(np.flatnonzero(~self._is_exact & ~together))

    def _find_exact(self) -> Mask:
        """Conjugacy depends on a group's prior, and on how its own rows are censored."""
        partition, exact = self._partition, np.zeros(len(self._partition.labels), dtype=bool)
        if self._request.problem.method == "monte_carlo":
            return exact
        for alike in stacking.by_censoring(partition, np.arange(len(exact))):
            model, members = partition.model(alike[:1]), alike.tolist()
            priors = {id(partition.priors[group]): partition.priors[group] for group in members}
            applies = {key: conjugate.applies(model.under(prior)) for key, prior in priors.items()}
            exact[alike] = [applies[id(partition.priors[group])] for group in members]
        return exact

    def _solve(self, groups: Index) -> Sequence[BayesResult | Refusal | None]:
        model = self._partition.model(groups)
        derived = read_extras(model)
        # A lone group that lacks a level has read its prior anew.
        priors = [model.prior, *(self._partition.priors[group] for group in groups[1:].tolist())]
        if len(groups) == 1:
            exact = exact_posterior(model)
        elif self._is_exact[groups[0]]:
            exact = conjugate.match_stack(model, None if model.encoding else priors)
        else:
            return self._sampled_stack(groups, model, derived)
        if exact is None:
            return [self._sampled_alone(groups, model, derived)]
        stream = partial(self._stream, groups)
        results = exact_results(exact, derived, self._seed, stream, self._request.include)
        if self._compared:
            self._compared.add_exact(groups, exact)
        return [
            result if isinstance(result, Refusal) else self._finished_exact(result, prior)
            for result, prior in zip(results, priors, strict=True)
        ]

    def _stream(self, groups: Index, place: int) -> np.random.Generator:
        return np.random.default_rng(self._partition.seed_of(groups[place], self._seed))

    def _sampled_alone(
        self, groups: Index, model: Model, derived: Sequence[Quantity]
    ) -> BayesResult:
        rng = self._stream(groups, 0)
        if model.layout.size:
            result, found = sampled_result(model, derived, self._seed, rng)
            sample = found.points, found.draws
        else:
            result = settled_result(model, derived, self._seed, rng)
            sample = np.empty((_SETTLED_DRAWS, 0)), Draws.independent(_SETTLED_DRAWS)
        if self._compared:
            self._compared.add_sampled(groups, model, [sample])
        return self._finished(result)

    def _sampled_stack(
        self, groups: Index, model: Model, derived: Sequence[Quantity]
    ) -> list[BayesResult | Refusal | None]:
        if not stacking.share_coordinates(model):
            return [None] * len(groups)
        check_predictions(model.alone(0), model.problem.min_ess)
        streams = [self._stream(groups, place) for place in range(len(groups))]
        model, found = sample_stack(model, derived, streams)
        sampled = {place: each for place, each in enumerate(found) if isinstance(each, tuple)}
        results: list[BayesResult | Refusal | None] = [
            each if isinstance(each, Refusal) else None for each in found
        ]
        if not sampled:
            return results
        places, posteriors = np.array([*sampled]), [drawn for _, drawn in sampled.values()]
        model = model.for_problems(places)
        warnings = warnings_of_draws(model, posteriors)
        for (place, (own, drawn)), warned in zip(sampled.items(), warnings, strict=True):
            result = result_of_draws(own, derived, drawn, warned, self._seed, streams[place])
            results[place] = self._finished(result)
        if self._compared:
            samples = [(drawn.points, drawn.draws) for drawn in posteriors]
            self._compared.add_sampled(groups[places], model, samples)
        return results

    def _finished(self, result: BayesResult) -> BayesResult:
        include = self._request.include
        return result if include is None else trimmed_result(result, include)

    def _finished_exact(self, result: BayesResult, prior: Prior) -> BayesResult:
        """It has the stack's prior, and its parameters have only what `include` keeps already."""
        if self._request.include is None:
            return result if result.prior is prior.spec else replace(result, prior=prior.spec)
        has_more = result.derived or result.marginal_effects or self._request.problem.max_sd
        return self._finished(result) if has_more else result
