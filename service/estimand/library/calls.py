"""One function for each operation. Each takes an optional table, and then the request's fields.

With a table, a column's name stands for the column. Every function raises `Refusal` where HTTP
would answer with an error.
"""

import os
from dataclasses import fields, replace
from typing import Any, overload

import numpy as np
from pydantic import PositiveInt, TypeAdapter

from estimand.api.operations import OPERATIONS
from estimand.api.problems import refusal_document
from estimand.core.errors import InvalidRequest, Refusal
from estimand.core.limits import Limits
from estimand.library import answers
from estimand.library.documents import read_request

_VARIABLES = {f"ESTIMAND_{limit.name.upper()}": limit.name for limit in fields(Limits)}
# A call holds up no other caller, so it may work for about as long as the service's deadline.
_DEFAULTS = Limits(max_work=60_000_000)
# Enough to show a pattern. A bad column repeats one message for every row.
_MOST_FAULTS = 5
_POSITIVE_INTEGERS = TypeAdapter(dict[str, PositiveInt])


@overload
def mle(table: Any = None, *, groups: None = None, **request: Any) -> answers.MleFit: ...
@overload
def mle(table: Any = None, *, groups: Any, **request: Any) -> answers.GroupFits[answers.MleFit]: ...
def mle(table: Any = None, **request: Any) -> Any:
    """Maximum likelihood, with errors and intervals; one fit for each label of `groups`, if given.

    `table` is a pandas, Polars or Arrow table, or a mapping of columns:

        mle(frame, family="bernoulli", observations="died", predictors=["dose", "sex"])
        mle(family="weibull", observations=[105, 230, 310, 480])
    """
    return _call("mle", table, request)


@overload
def map(table: Any = None, *, groups: None = None, **request: Any) -> answers.MapFit: ...
@overload
def map(table: Any = None, *, groups: Any, **request: Any) -> answers.GroupFits[answers.MapFit]: ...
def map(table: Any = None, **request: Any) -> Any:
    """The posterior mode under `prior`; one for each label of `groups`, if given."""
    return _call("map", table, request)


@overload
def bayes(table: Any = None, *, groups: None = None, **request: Any) -> answers.BayesFit: ...
@overload
def bayes(table: Any = None, *, groups: Any, **request: Any) -> answers.GroupPosteriors: ...
def bayes(table: Any = None, **request: Any) -> Any:
    """The posterior, exact or sampled; one for each label of `groups`, if given.

    To carry on from an earlier result, pass its `fit` as `fit`, or its `posterior` as `prior`.
    """
    return _call("bayes", table, request)


def estimate(table: Any = None, **request: Any) -> answers.AllEstimates:
    """All three methods on the same data. One may be a `Refusal` while the others answer."""
    return _call("estimate", table, request)


def select(table: Any = None, **request: Any) -> answers.Ranking:
    """Fits each family that suits the data, and ranks them by an information criterion."""
    return _call("select", table, request)


def predict(table: Any = None, **request: Any) -> answers.Scores:
    """Scores the table's rows, or those of `predict`, from the `fit` that `store=True` returned."""
    # Only a fit says which columns to read, so its absence is the fault to report.
    return _call("predict", None if request.get("fit") is None else table, request)


def _call(name: str, table: Any, request: dict[str, Any]) -> Any:
    operation, limits = OPERATIONS[f"/v1/{name}"], _limits()
    if request.get("groups") is not None:
        operation = OPERATIONS.get(f"/v1/groups/{name}", operation)
    filled = None
    try:
        with np.errstate(all="ignore"):
            document, filled = read_request(request, table, limits)
            return answers.answer_of(operation.run(document, limits))
    except Refusal as raised:
        refusal = raised if filled is None else filled.locate(raised)
    # As over HTTP, the message starts with the field; and the core's frames would only hide it.
    refusal.args = (_message(refusal),)
    raise refusal.with_traceback(None)


def _message(refusal: Refusal) -> str:
    problem = refusal_document(refusal)
    if not isinstance(refusal, InvalidRequest):
        return problem.detail
    lines = [f"{f.pointer}: {f.message}".removeprefix(": ") for f in problem.errors or ()]
    if len(lines) > _MOST_FAULTS:
        lines[_MOST_FAULTS:] = ["There are more, in this refusal's `faults`."]
    return "\n".join(lines)


def _limits() -> Limits:
    """From the variables that set the service's, which a `too_large` refusal names."""
    given = {name: os.environ[name] for name in _VARIABLES if name in os.environ}
    checked = _POSITIVE_INTEGERS.validate_python(given)
    return replace(_DEFAULTS, **{_VARIABLES[name]: value for name, value in checked.items()})
