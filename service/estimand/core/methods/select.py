"""Fit many families by maximum likelihood, and rank them."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from estimand.core.errors import InvalidRequest, NoEstimate, NotConverged, Refusal
from estimand.core.families import FAMILIES
from estimand.core.inference.checking.goodness import goodness_of_fit
from estimand.core.inference.point_results import checked_fit, results_of
from estimand.core.model.model import build_model
from estimand.core.problem import Labels, Problem, SelectProblem
from estimand.core.results.point import MleResult
from estimand.core.results.selection import GoodnessOfFit, RankedFit, Selection, Skipped


@dataclass(frozen=True, slots=True)
class _Candidate:
    result: MleResult
    aicc: float
    goodness: GoodnessOfFit

    def score(self, criterion: str) -> float:
        return self.aicc if criterion == "aicc" else getattr(self.result, criterion)


def select(request: SelectProblem) -> Selection:
    candidates: dict[str, _Candidate] = {}
    refusals: dict[str, Refusal] = {}
    for name in dict.fromkeys(request.families or _suited(request.problem)):
        try:
            candidates[name] = _candidate(replace(request.problem, family=name), request)
        except (InvalidRequest, NoEstimate, NotConverged) as refusal:
            refusals[name] = refusal.with_traceback(None)
    if not candidates:
        _raise_if_no_family_is_to_blame(refusals)
    discrete = [c for name, c in candidates.items() if FAMILIES[name].support.integer]
    continuous = [c for name, c in candidates.items() if not FAMILIES[name].support.integer]
    return Selection(
        criterion=request.criterion,
        continuous=_ranked(continuous, request.criterion),
        discrete=_ranked(discrete, request.criterion),
        skipped=[Skipped(family=name, reason=_reason(why)) for name, why in refusals.items()],
    )


def _suited(problem: Problem) -> list[str]:
    """Numbers are not taken for labels unless asked: a share for each value would fit anything."""
    data = problem.data
    labelled = isinstance(data.observations, Labels) or data.categories is not None
    return [name for name in FAMILIES if labelled or not _takes_labels(name)]


def _takes_labels(name: str) -> bool:
    return "categories" in FAMILIES[name].own_fields


def _candidate(problem: Problem, request: SelectProblem) -> _Candidate:
    model = build_model(problem, with_prior=False)
    fit, derived = checked_fit(model)
    if fit.refusals:
        raise fit.refusals[0]
    n, size = model.rows.n.item(), model.layout.size
    if request.criterion == "aicc" and n <= size + 1:
        raise NoEstimate(f"aicc needs n > {size + 1} for this family. Rank by aic or bic.")
    (result,) = results_of(fit, derived)
    assert isinstance(result, MleResult)
    aicc = result.aic + 2 * size * (size + 1) / (n - size - 1) if n > size + 1 else math.inf
    return _Candidate(result, aicc, goodness_of_fit(fit, request.bootstrap))


def _ranked(candidates: list[_Candidate], criterion: str) -> list[RankedFit]:
    candidates = sorted(candidates, key=lambda candidate: candidate.score(criterion))
    scores = np.array([candidate.score(criterion) for candidate in candidates])
    # An exact fit has a score of −inf, which cannot be subtracted from itself.
    odds = np.where(scores == scores[:1], 1.0, np.exp((scores[:1] - scores) / 2))
    return [
        RankedFit(
            **{field.name: getattr(candidate.result, field.name) for field in fields(MleResult)},
            aicc=candidate.aicc,
            weight=weight,
            goodness_of_fit=candidate.goodness,
        )
        for candidate, weight in zip(candidates, (odds / odds.sum()).tolist(), strict=True)
    ]


def _raise_if_no_family_is_to_blame(refusals: dict[str, Refusal]) -> None:
    """A fault that comes from the choice of family names it. Any other is the request's own."""
    if all(isinstance(refusal, InvalidRequest) for refusal in refusals.values()):
        # Where a family of labels was tried, the others' only fault is that they cannot read them.
        for name in sorted(refusals, key=lambda name: not _takes_labels(name)):
            if name not in str(refusals[name]):
                raise refusals[name]


def _reason(refusal: Refusal) -> str:
    if not isinstance(refusal, InvalidRequest):
        return str(refusal)
    fault = refusal.faults[0]
    return f"/{'/'.join(map(str, fault.path))} {fault.message}"
