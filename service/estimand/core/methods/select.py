"""Fit many families by maximum likelihood, and rank them."""

import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from estimand.core import work
from estimand.core.data.table import given_columns, length_of
from estimand.core.errors import InvalidRequest, NoEstimate, NotConverged, Refusal
from estimand.core.families import FAMILIES
from estimand.core.inference.checking.goodness import goodness_of_fit
from estimand.core.inference.checking.recorded_values import rounded_log_likelihood
from estimand.core.inference.checking.spare_component import spare_component
from estimand.core.inference.point_results import checked_fit, results_of
from estimand.core.model.model import build_model
from estimand.core.numerics.arrays import Array
from estimand.core.problem import Labels, Problem, SelectProblem, ZerosKind
from estimand.core.results.point import MleResult
from estimand.core.results.selection import GoodnessOfFit, ListName, RankedFit, Selection, Skipped

_NO_CHANCE_OF_ZERO = "It gives an exact 0 no probability, and the rows' zeros call for one."
_NO_NEED_OF_ZERO = "The rows' zeros are no commoner than rounding would make them."
# What is kept back to rank the candidates: a few log likelihoods of a small request's rows.
_WORK_OF_RANKING = 20_000


@dataclass(frozen=True, slots=True)
class _Trial:
    """A family, and what is composed with it."""

    family: str
    components: int
    zeros: ZerosKind | None

    @property
    def list_name(self) -> ListName:
        return "discrete" if FAMILIES[self.family].support.integer else "continuous"


@dataclass(frozen=True)
class _Candidate:
    """A trial that has an estimate."""

    trial: _Trial
    result: MleResult
    aicc: float
    goodness: GoodnessOfFit
    score: float
    """The request's criterion."""
    problem: Problem
    point: Array
    """The estimate. Its model is built again if needed, since each holds copies of the rows."""

    @cached_property
    def rounded_score(self) -> float:
        """The criterion, were the likelihood that of the values as they were recorded."""
        rounded = rounded_log_likelihood(build_model(self.problem, with_prior=False), self.point)
        found = self.score + 2 * (self.result.log_likelihood - rounded)
        return math.inf if math.isnan(found) else found

    def warns(self, code: str) -> bool:
        return any(warning.code == code for warning in self.result.warnings)


@dataclass
class _Contest:
    """The trials so far: each has a candidate, or the reason that it has none."""

    request: SelectProblem
    candidates: dict[_Trial, _Candidate] = field(default_factory=dict)
    refusals: dict[_Trial, Refusal] = field(default_factory=dict)

    def enter(self, trials: Iterable[_Trial]) -> None:
        """Trials that the request asks for.

        One that runs out of work is skipped, but only if it had a good part of the allowance.
        Otherwise the request is refused: the best family might be one whose turn came too late.
        """
        budget = work.current()
        for trial in dict.fromkeys(trials):
            self._try(trial, work.share() if budget.affords(budget.spent) else nullcontext())

    def add(self, trials: Iterable[_Trial], if_called_for: bool = False) -> None:
        """Trials that the rows suggest. Running out of work on them costs none of the others."""
        whole = work.current()
        with work.Budget(whole.left() - _WORK_OF_RANKING, reason=whole.reason):
            for trial in dict.fromkeys(trials):
                self._try(trial, work.share(), if_called_for)

    def _try(
        self, trial: _Trial, budget: AbstractContextManager[object], if_called_for: bool = False
    ) -> None:
        try:
            with budget:
                self.candidates[trial] = _candidate(trial, self.request, if_called_for)
        except (InvalidRequest, NoEstimate, NotConverged) as refusal:
            self.refusals[trial] = refusal.with_traceback(None)

    def ranking(self, name: ListName) -> list[_Candidate]:
        own = (each for trial, each in self.candidates.items() if trial.list_name == name)
        return sorted(own, key=lambda candidate: candidate.score)

    def set_aside(self, candidates: Iterable[_Candidate], reason: str) -> None:
        for candidate in candidates:
            del self.candidates[candidate.trial]
            self.refusals[candidate.trial] = NoEstimate(reason)

    def best(self) -> _Candidate | None:
        """The better of the two lists' first."""
        firsts = [*self.ranking("discrete")[:1], *self.ranking("continuous")[:1]]
        if len(firsts) < 2:
            return next(iter(firsts), None)
        return min(firsts, key=lambda candidate: candidate.rounded_score)


def select(request: SelectProblem) -> Selection:
    contest, problem = _Contest(request), request.problem
    names, counts = request.families or _suited(problem), request.components or (1,)
    if components := sum(set(counts) - {1}):
        cells = length_of(given_columns(problem.data)) * len(set(names)) * components
        problem.limits.check("max_selection_cells", cells, "rows × `families` × `components`")
    contest.enter(_Trial(name, count, problem.zeros) for name in names for count in counts)
    if request.families is None and problem.zeros is None and _has_zeros(problem):
        _try_zeros(contest, [name for name in names if FAMILIES[name].takes_zeros], counts)
    if request.families is None and request.components is None:
        _try_two_components(contest)
    if (best := contest.best()) is None:
        _raise_if_no_family_is_to_blame(contest.refusals)
    return Selection(
        criterion=request.criterion,
        preferred=None if best is None else best.trial.list_name,
        continuous=_ranked(contest.ranking("continuous")),
        discrete=_ranked(contest.ranking("discrete")),
        skipped=[
            Skipped(family=t.family, components=t.components, zeros=t.zeros, reason=_reason(why))
            for t, why in contest.refusals.items()
        ],
    )


def _suited(problem: Problem) -> list[str]:
    """Numbers are not taken for labels unless asked: a share for each value would fit anything."""
    data = problem.data
    labelled = isinstance(data.observations, Labels) or data.categories is not None
    return [name for name in FAMILIES if labelled or not _takes_labels(name)]


def _takes_labels(name: str) -> bool:
    return "categories" in FAMILIES[name].own_fields


def _has_zeros(problem: Problem) -> bool:
    """The least value is an exact 0, and the values are not all 0 or 1."""
    data = problem.data
    if not isinstance(x := data.observations, np.ndarray) or (x < 0).any():
        return False
    is_zero = x == 0
    if data.interval_upper is not None and len(data.interval_upper) == len(x):
        is_zero &= ~(data.interval_upper > 0)
    return bool(is_zero.any() and ((x > 0) & (x != 1)).any())


def _try_zeros(contest: _Contest, names: Sequence[str], counts: Sequence[int]) -> None:
    """Counts are inflated. Amounts take a hurdle, and then only one kind stays in their list."""
    trials = [_Trial(name, count, "hurdle") for name in names for count in counts]
    inflated = [replace(t, zeros="inflated") for t in trials if t.list_name == "discrete"]
    contest.add([*inflated, *(t for t in trials if t.list_name == "continuous")])
    # Where all rows have one distribution, a hurdle differs only by allowing too few zeros.
    contest.add(
        replace(trial, zeros="hurdle")
        for trial in inflated
        if (found := contest.candidates.get(trial)) is not None
        and (found.warns("boundary") or not _has_one_distribution(contest.request.problem))
    )
    # A density at 0 and a probability of 0 do not compare, so the criterion cannot rank them.
    ranking = contest.ranking("continuous")
    plain, hurdles = ([c for c in ranking if c.trial.zeros == kind] for kind in (None, "hurdle"))
    if plain and hurdles:
        if hurdles[0].rounded_score < plain[0].rounded_score:
            contest.set_aside(plain, _NO_CHANCE_OF_ZERO)
        else:
            contest.set_aside(hurdles, _NO_NEED_OF_ZERO)


def _has_one_distribution(problem: Problem) -> bool:
    data = problem.data
    by_row = (isinstance(column, np.ndarray) for column in (data.exposure, data.trials))
    return not (data.is_regression or any(by_row))


def _try_two_components(contest: _Contest) -> None:
    """If even the best fit is poor, mix each fitted family that is smooth and has one maximum."""
    if (best := contest.best()) is not None and best.warns("poor_fit"):
        plain = (FAMILIES[trial.family] for trial in contest.candidates)
        simple = {family.name for family in plain if family.smooth and family.unimodal}
        trials = [replace(t, components=2) for t in contest.candidates if t.family in simple]
        contest.add(trials, if_called_for=True)


def _candidate(trial: _Trial, request: SelectProblem, if_called_for: bool) -> _Candidate:
    """With `if_called_for`, a mixture that has a component to spare is refused."""
    problem = replace(
        request.problem, family=trial.family, components=trial.components, zeros=trial.zeros
    )
    model = build_model(problem, with_prior=False)
    fit, derived = checked_fit(model)
    if fit.refusals:
        raise fit.refusals[0]
    if if_called_for and (spare := spare_component(fit)):
        raise NoEstimate(spare[0].message)
    n, size = model.rows.n.item(), model.layout.size
    if request.criterion == "aicc" and n <= size + 1:
        raise NoEstimate(f"aicc needs n > {size + 1} for this family. Rank by aic or bic.")
    (result,) = results_of(fit, derived)
    assert isinstance(result, MleResult)
    aicc = result.aic + 2 * size * (size + 1) / (n - size - 1) if n > size + 1 else math.inf
    score = {"aic": result.aic, "aicc": aicc, "bic": result.bic}[request.criterion]
    goodness = goodness_of_fit(fit, request.bootstrap)
    return _Candidate(trial, result, aicc, goodness, score, problem, fit.optimum.point)


def _ranked(candidates: list[_Candidate]) -> list[RankedFit]:
    scores = np.array([candidate.score for candidate in candidates])
    # An exact fit has a score of −inf, which cannot be subtracted from itself.
    odds = np.where(scores == scores[:1], 1.0, np.exp((scores[:1] - scores) / 2))
    return [
        RankedFit(
            **{field.name: getattr(candidate.result, field.name) for field in fields(MleResult)},
            components=candidate.trial.components,
            zeros=candidate.trial.zeros,
            aicc=candidate.aicc,
            weight=weight,
            goodness_of_fit=candidate.goodness,
        )
        for candidate, weight in zip(candidates, (odds / odds.sum()).tolist(), strict=True)
    ]


def _raise_if_no_family_is_to_blame(refusals: dict[_Trial, Refusal]) -> None:
    """A fault that comes from the choice of family names it. Any other is the request's own."""
    if all(isinstance(refusal, InvalidRequest) for refusal in refusals.values()):
        # Where a family of labels was tried, the others' only fault is that they cannot read them.
        for trial in sorted(refusals, key=lambda trial: not _takes_labels(trial.family)):
            if trial.family not in str(refusals[trial]):
                raise refusals[trial]


def _reason(refusal: Refusal) -> str:
    if not isinstance(refusal, InvalidRequest):
        return str(refusal)
    fault = refusal.faults[0]
    return f"/{'/'.join(map(str, fault.path))} {fault.message}"
