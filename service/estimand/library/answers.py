"""The core's results, with what a caller in Python needs of them: to print, and to become JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Generic, TypeVar

import orjson

from estimand.api.operations import Estimates
from estimand.api.results import encode
from estimand.core.errors import Refusal
from estimand.core.results.common import Result
from estimand.core.results.groups import BayesGroups, Groups
from estimand.core.results.point import MapResult, MleResult
from estimand.core.results.posterior import BayesResult
from estimand.core.results.scores import PredictResult
from estimand.core.results.selection import RankedFit, Selection
from estimand.library.printing import as_html, as_text
from estimand.library.reports import report

AnyResult = TypeVar("AnyResult", bound=Result)


class Answer:
    """Its attributes are the reply's fields. One that the reply leaves out is None."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """What HTTP answers to the same request as JSON, in which NaN and infinity are None."""
        return orjson.loads(encode(self))

    def __repr__(self) -> str:
        return as_text(report(self))

    def _repr_html_(self) -> str:
        return as_html(report(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """IPython would otherwise list a dataclass's fields."""
        printer.text(repr(self))


class MleFit(Answer, MleResult):
    """A maximum-likelihood fit."""


class MapFit(Answer, MapResult):
    """A posterior mode."""


class BayesFit(Answer, BayesResult):
    """A posterior."""


class Scores(Answer, PredictResult):
    """Predictions and derived quantities from a stored fit."""


class CandidateFit(Answer, RankedFit):
    """One family's fit, with its standing among the others."""


class Ranking(Answer, Selection):
    """Families ranked best first."""


@dataclass(frozen=True, repr=False)
class AllEstimates(Answer, Estimates):
    """The three methods on one request."""

    mle: MleFit | Refusal
    map: MapFit | Refusal
    bayes: BayesFit | Refusal


class GroupFits(Answer, Groups[AnyResult], Generic[AnyResult]):
    """A fit, or a `Refusal`, for each group."""


@dataclass(frozen=True, repr=False, kw_only=True)
class GroupPosteriors(Answer, BayesGroups):
    """A posterior, or a `Refusal`, for each group, with what pooling and comparing add."""

    groups: dict[str, BayesFit | Refusal]


_ANSWERS: Mapping[type, type] = {
    MleResult: MleFit,
    MapResult: MapFit,
    BayesResult: BayesFit,
    PredictResult: Scores,
    RankedFit: CandidateFit,
    Selection: Ranking,
    Estimates: AllEstimates,
    Groups: GroupFits,
    BayesGroups: GroupPosteriors,
}


def answer_of(result: Any) -> Any:
    """The result as an `Answer`, as is each result within it."""
    if (kind := _ANSWERS.get(type(result))) is None:
        return result
    parts = {name: getattr(result, name) for name in _field_names(kind)}
    if isinstance(result, Groups):
        parts["groups"] = {label: answer_of(each) for label, each in result.groups.items()}
    elif isinstance(result, Selection):
        parts |= {name: [*map(answer_of, parts[name])] for name in ("continuous", "discrete")}
    elif isinstance(result, Estimates):
        parts = {name: answer_of(part) for name, part in parts.items()}
    return kind(**parts)


@cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]
