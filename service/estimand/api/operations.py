"""What each estimating endpoint takes, does and returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from estimand.api import requests
from estimand.api.columns import refusal_of
from estimand.api.results import Estimates
from estimand.api.validation import Fields, to_groups_problem, to_problem, to_select_problem
from estimand.core.errors import InvalidRequest, Refusal, TooLarge
from estimand.core.limits import Limits
from estimand.core.methods.bayes import bayes
from estimand.core.methods.groups import groups_bayes, groups_map, groups_mle
from estimand.core.methods.map import map_estimate
from estimand.core.methods.mle import mle
from estimand.core.methods.select import select
from estimand.core.problem import Problem
from estimand.core.results.groups import BayesGroups, Groups
from estimand.core.results.point import MapResult, MleResult
from estimand.core.results.posterior import BayesResult
from estimand.core.results.selection import Selection


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    summary: str
    request: type[requests.Schema]
    pose: Callable[[Fields, Limits], Any]
    """Builds what `solve` takes from the request's fields."""
    solve: Callable[[Any], object]
    result: Any


def _pose_all(given: Fields, limits: Limits) -> list[Problem]:
    """One problem for each method, holding only the fields that it uses."""
    return [
        to_problem({name: given[name] for name in given.keys() & schema.model_fields}, limits)
        for schema in (requests.MleRequest, requests.MapRequest, requests.BayesRequest)
    ]


def _estimate(problems: list[Problem]) -> Estimates:
    parts: list[Any] = []
    for solve, problem in zip((mle, map_estimate, bayes), problems, strict=True):
        try:
            parts.append(solve(problem))
        except Refusal as refusal:
            parts.append(refusal.with_traceback(None))
    if all(isinstance(part, InvalidRequest) for part in parts):
        raise refusal_of(dict.fromkeys(fault for part in parts for fault in part.faults))
    if all(isinstance(part, TooLarge) for part in parts):
        raise parts[0]
    return Estimates(*parts)


OPERATIONS: Mapping[str, Operation] = {
    "/v1/mle": Operation(
        "mle", "Maximum likelihood", requests.MleRequest, to_problem, mle, MleResult
    ),
    "/v1/map": Operation(
        "map", "Posterior mode", requests.MapRequest, to_problem, map_estimate, MapResult
    ),
    "/v1/bayes": Operation(
        "bayes", "The whole posterior", requests.BayesRequest, to_problem, bayes, BayesResult
    ),
    "/v1/estimate": Operation(
        "estimate", "All three methods", requests.EstimateRequest, _pose_all, _estimate, Estimates
    ),
    "/v1/select": Operation(
        "select", "Rank families", requests.SelectRequest, to_select_problem, select, Selection
    ),
    "/v1/groups/mle": Operation(
        "groups_mle",
        "Maximum likelihood for each group",
        requests.GroupsMleRequest,
        to_groups_problem,
        groups_mle,
        Groups[MleResult],
    ),
    "/v1/groups/map": Operation(
        "groups_map",
        "Posterior mode for each group",
        requests.GroupsMapRequest,
        to_groups_problem,
        groups_map,
        Groups[MapResult],
    ),
    "/v1/groups/bayes": Operation(
        "groups_bayes",
        "Posterior for each group, with pooling and comparisons",
        requests.GroupsBayesRequest,
        to_groups_problem,
        groups_bayes,
        BayesGroups,
    ),
}
