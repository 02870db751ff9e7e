"""A posterior for each group, and for the population that they are drawn from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from estimand.core.engines.quantity import Quantity
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.expressions.derived import derived_quantities
from estimand.core.inference.groups.comparison.comparing import (
    GroupDraws,
    check_baseline,
    compare,
    parameter_that_is,
    quantity_to_compare,
)
from estimand.core.inference.groups.comparison.maxima import JointMaximum
from estimand.core.inference.groups.criticism import misfits, shared_warnings
from estimand.core.inference.groups.include import all_trimmed
from estimand.core.inference.groups.pooling.members import Members
from estimand.core.inference.groups.pooling.pool import group_totals
from estimand.core.inference.groups.pooling.population import Population
from estimand.core.inference.groups.pooling.registry import partition_of_rows, pool_of
from estimand.core.inference.groups.workload import work_of_comparing, work_of_pooling
from estimand.core.inference.posterior.marginals import (
    diagnostics_of,
    named_marginals,
    with_precision,
)
from estimand.core.inference.prediction.predictions import posterior_predictions
from estimand.core.methods.bayes import seed_of
from estimand.core.model.new_rows import read_new_rows
from estimand.core.numerics.arrays import blocks
from estimand.core.problem import GroupsProblem
from estimand.core.results.curves import Curves
from estimand.core.results.groups import BayesGroups, Comparison
from estimand.core.results.posterior import BayesResult, Marginal, SamplerDiagnostics

_NOT_POOLED = ("predictors", "right_censored", "left_censored", "interval_upper", "truncation")
# Comparisons and predictions take more effective draws, while these times the groups stay few.
_FINE_ESS, _FINE_VALUES = 20_000, 400_000


class Pooled:
    """Checks the request and samples the population; `answer` then reports on the groups."""

    def __init__(self, request: GroupsProblem) -> None:
        self._request, self._problem = request, request.problem
        _refuse_what_cannot_be_pooled(request)
        self._partition = partition_of_rows(request)
        self._model = model = self._partition.whole
        self._labels = labels = self._partition.labels
        check_baseline(request, labels)
        new_rows = read_new_rows(model)
        self._derived = derived_quantities(model)
        self._compared = request.compare and quantity_to_compare(model, request.compare)
        self._pool = pool_of(model, len(labels))
        self._population = Population.of(self._pool, model, request.problem)
        self._check_max_sd()
        self._check_work(0 if new_rows is None else len(new_rows) * new_rows.values)
        self._seed = seed_of(request.problem)
        self._rng = np.random.default_rng(self._seed)
        self._found = self._population.draw(self._min_ess(), self._rng)
        self._members = Members(model, self._population, self._found, self._rng)

    def _check_max_sd(self) -> None:
        names = [*self._pool.names, *self._problem.derived, *self._population.parameters.names]
        for name in self._problem.max_sd.keys() - set(names):
            raise unknown_name(("max_sd", name), "parameter or derived quantity", name, names)

    def _check_work(self, predicted: int) -> None:
        request, cost, kinds = self._request, self._pool.cost, len(self._pool.repeats)
        self._partition.workload.foresee(
            work_of_pooling(request, kinds, predicted, cost)
            + work_of_comparing(request, len(self._labels), cost.draw)
        )

    def _min_ess(self) -> int:
        problem, fine = self._problem, min(_FINE_ESS, _FINE_VALUES // len(self._labels))
        is_fine = self._compared is not None or problem.predict is not None
        return max(problem.min_ess, 2 * problem.draws, fine * is_fine)

    def answer(self) -> BayesGroups:
        population, found = self._population, self._found
        results, draws = self._results(), None
        if self._problem.draws:
            results, draws = self._with_draws(results)
        groups = dict(zip(self._labels, results, strict=True))
        comparison = self._comparison(self._compared) if self._compared else None
        warnings = shared_warnings(self._partition, groups, comparison, self._request.compare)
        return BayesGroups(
            groups=dict(groups),
            warnings=warnings + population.warnings(found),
            n_dropped=self._model.rows.n_dropped,
            population=self._finished(named_marginals(population.parameters.names, found.summary)),
            prior=population.prior.spec,
            log_evidence=found.log_evidence if population.has_evidence else np.nan,
            log_evidence_error=found.log_evidence_error if population.has_evidence else np.nan,
            draws=draws,
            diagnostics=diagnostics_of(found, self._seed),
            comparison=comparison,
        )

    def _finished(self, marginals: dict[str, Marginal]) -> dict[str, Marginal]:
        if self._problem.max_sd:
            marginals = with_precision(marginals, self._problem.max_sd)
        include = self._request.include
        return marginals if include is None else all_trimmed(marginals, include)

    def _results(self) -> list[BayesResult]:
        """What is found for a kind of group is shared by the groups of that kind."""
        kinds = np.arange(len(self._pool.repeats))
        derived = [self._members.drawn_marginals(quantity, kinds) for quantity in self._derived]
        by_kind = [self._fields(k, [each[k] for each in derived]) for k in kinds.tolist()]
        diagnostics = SamplerDiagnostics(sampler=self._found.sampler, seed=self._seed)
        sizes = group_totals(self._model, 1.0, len(self._labels)).tolist()
        warnings = misfits(self._partition)
        return [
            BayesResult(
                method="monte_carlo",
                family=self._problem.family,
                n=sizes[group],
                warnings=warnings.get(group, []),
                diagnostics=diagnostics,
                **by_kind[kind],
            )
            for group, kind in enumerate(self._pool.kind_of.tolist())
        ]

    def _fields(self, kind: int, derived: Sequence[Marginal]) -> dict[str, Any]:
        members, problem = self._members, self._problem
        fields: dict[str, Any] = {"parameters": self._finished(members.marginals[kind])}
        if derived:
            fields["derived"] = self._finished(dict(zip(problem.derived, derived, strict=True)))
        if members.curves[kind]:
            fields["curves"] = Curves(parameters=members.curves[kind])
        if problem.predict:
            points, weights = members.stratified_points(kind), self._found.weights
            fields["predictions"] = posterior_predictions(self._model, points, weights)
        return fields

    def _with_draws(
        self, results: list[BayesResult]
    ) -> tuple[list[BayesResult], dict[str, list[float]]]:
        """The groups with their draws, and the population's draws in step with them."""
        count, kinds, drawn = self._problem.draws, self._pool.kind_of, []
        chosen = self._found.draws.resample(count, self._rng)
        names = [*self._pool.names, *self._problem.derived]
        for block in blocks(len(kinds), count):
            values = self._members.values(self._members.own + self._derived, kinds[block], chosen)
            for result, own in zip(results[block], np.stack(values, axis=1).tolist(), strict=True):
                drawn.append(replace(result, draws=dict(zip(names, own, strict=True))))
        columns = self._found.values[chosen].T.tolist()
        return drawn, dict(zip(self._population.parameters.names, columns, strict=True))

    def _comparison(self, quantity: Quantity) -> dict[str, Comparison]:
        draws, members = self._found.draws, self._members
        weights, (low, high) = draws.weights.reshape(draws.runs, -1), quantity.links[0].range
        is_pooled = parameter_that_is(quantity, self._model) == self._pool.names[0]
        compared = GroupDraws(
            labels=self._labels,
            draw=lambda groups: members.values([quantity], self._pool.kind_of[groups])[0],
            draws=draws,
            maximum=JointMaximum(weights / weights.sum(axis=1, keepdims=True), self._rng),
            has_moments=high - low < np.inf or (is_pooled and bool(members.have_moments.all())),
            far_shapes=np.zeros((2, len(self._labels))),
        )
        return compare(compared, self._request)


def _refuse_what_cannot_be_pooled(request: GroupsProblem) -> None:
    problem = request.problem
    unusable = [name for name in _NOT_POOLED if getattr(problem.data, name) is not None]
    unusable += ["group_priors"] * bool(request.group_priors) + ["loo"] * problem.loo
    for name in unusable:
        raise InvalidRequest((name,), "cannot go with partial pooling; remove one of them")
    if problem.store:
        message = "cannot go with partial pooling, where no group's posterior stands alone"
        raise InvalidRequest(("store",), f"{message}; store one model with the groups as `random`")
    if problem.method == "conjugate":
        raise InvalidRequest(("method",), "partial pooling is not conjugate; use auto")
