"""The estimating operations, each a function from a request model to a result. None knows HTTP.

A function's docstring describes its route in the OpenAPI document.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

import numpy as np

from estimand.api import requests
from estimand.api.allowance import budget_for
from estimand.api.validation import to_groups_problem, to_problem, to_select_problem, validate
from estimand.core import work
from estimand.core.errors import PAST_ARITHMETIC, InvalidRequest, NotConverged, Refusal, TooLarge
from estimand.core.limits import Limits
from estimand.core.methods import groups
from estimand.core.methods.bayes import bayes as find_posterior
from estimand.core.methods.map import map_estimate as find_mode
from estimand.core.methods.mle import mle as find_maximum
from estimand.core.methods.predict import predict as score
from estimand.core.methods.select import select as rank_families
from estimand.core.results.groups import BayesGroups, Groups
from estimand.core.results.point import MapResult, MleResult
from estimand.core.results.posterior import BayesResult
from estimand.core.results.scores import PredictResult
from estimand.core.results.selection import Selection

Solver = TypeVar("Solver", bound=Callable[[Any], object])


@dataclass(frozen=True, slots=True)
class Operation:
    path: str
    summary: str
    solve: Callable[[Any], object]
    request: type[requests.Request]
    result: Any

    @property
    def name(self) -> str:
        """`groups_mle`, for /v1/groups/mle."""
        return self.path.removeprefix("/v1/").replace("/", "_")

    def run(self, document: Any, limits: Limits) -> object:
        """The result for a document of JSON values and NumPy columns; or it raises a `Refusal`."""
        request = validate(self.request, document, limits)
        try:
            with np.errstate(all="ignore"), budget_for(request, document):
                return self.solve(request)
        except np.linalg.LinAlgError:
            raise NotConverged(PAST_ARITHMETIC) from None


OPERATIONS: dict[str, Operation] = {}


def operation(path: str, summary: str) -> Callable[[Solver], Solver]:
    """Registers a function, which gives it a route and a place in batches."""

    def register(solve: Solver) -> Solver:
        types = get_type_hints(solve)
        OPERATIONS[path] = Operation(path, summary, solve, types["request"], types["return"])
        return solve

    return register


@dataclass(frozen=True, slots=True)
class Estimates:
    """The three methods on one request."""

    mle: MleResult | Refusal
    """The maximum-likelihood fit, or the reason that there is none."""
    map: MapResult | Refusal
    """The posterior mode, or the reason that there is none."""
    bayes: BayesResult | Refusal
    """The posterior, or the reason that there is none."""


@operation("/v1/mle", "Maximum likelihood")
def mle(request: requests.MleRequest) -> MleResult:
    """The parameters under which the data is most probable, with errors and intervals.

    With `predictors` the model is a regression.
    """
    return find_maximum(to_problem(request))


@operation("/v1/map", "Posterior mode")
def map_estimate(request: requests.MapRequest) -> MapResult:
    """The most probable parameters given a prior, with intervals that approximate the posterior's.

    A normal prior on the slopes gives ridge regression, and a Laplace prior the lasso.
    """
    return find_mode(to_problem(request))


@operation("/v1/bayes", "The whole posterior")
def bayes(request: requests.BayesRequest) -> BayesResult:
    """The posterior: exact where the prior is conjugate, and otherwise sampled and checked.

    An exact `posterior` can be sent as the next request's `prior`, and any stored posterior as
    its `fit`.
    """
    return find_posterior(to_problem(request))


@operation("/v1/predict", "Score new rows from a stored fit")
def predict(request: requests.PredictRequest) -> PredictResult:
    """Predictions and derived quantities from the `fit` that `store` returned, with no refitting.

    With a table, the new rows are its rows.
    """
    return score(to_problem(request))


@operation("/v1/estimate", "All three methods")
def estimate(request: requests.EstimateRequest) -> Estimates:
    """Maximum likelihood, MAP and Bayes on the same data. One may fail while the others answer."""
    parts: list[Any] = []
    for solve, schema in (
        (find_maximum, requests.MleRequest),
        (find_mode, requests.MapRequest),
        (find_posterior, requests.BayesRequest),
    ):
        try:
            with work.share(is_last=solve is find_posterior):
                parts.append(solve(to_problem(request, only=schema)))
        except Refusal as refusal:
            parts.append(refusal.with_traceback(None))
    if all(isinstance(part, InvalidRequest) for part in parts):
        raise InvalidRequest.of(dict.fromkeys(fault for part in parts for fault in part.faults))
    if all(isinstance(part, TooLarge) for part in parts):
        raise parts[0]
    return Estimates(*parts)


@operation("/v1/select", "Rank families")
def select(request: requests.SelectRequest) -> Selection:
    """Fits each family that suits the data, and ranks them by an information criterion."""
    return rank_families(to_select_problem(request))


@operation("/v1/groups/mle", "Maximum likelihood for each group")
def groups_mle(request: requests.GroupsMleRequest) -> Groups[MleResult]:
    """One fit for each label in `groups`. A group that has none gets the reason in its place."""
    return groups.groups_mle(to_groups_problem(request))


@operation("/v1/groups/map", "Posterior mode for each group")
def groups_map(request: requests.GroupsMapRequest) -> Groups[MapResult]:
    """One mode for each label in `groups`, under a shared prior or the group's own."""
    return groups.groups_map(to_groups_problem(request))


@operation("/v1/groups/bayes", "Posterior for each group, with pooling and comparisons")
def groups_bayes(request: requests.GroupsBayesRequest) -> BayesGroups:
    """One posterior for each label in `groups`.

    `pooling` lets the groups inform each other, and `compare` says which is best.
    """
    return groups.groups_bayes(to_groups_problem(request))
