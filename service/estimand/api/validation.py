"""From a decoded body to the core's problem, or to the faults that stand in the way."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from estimand.api import request_parts, requests
from estimand.api.columns import kind_of
from estimand.api.fields import Context, FieldError, stored_levels
from estimand.api.requests import Request
from estimand.api.schema import Schema
from estimand.core import problem as core
from estimand.core.errors import Fault, InvalidRequest, Path
from estimand.core.limits import Limits

Fields = dict[str, Any]
AnyRequest = TypeVar("AnyRequest", bound=Request)

_PARTS: Mapping[type, type] = {
    request_parts.Summary: core.Summary,
    request_parts.Histogram: core.Histogram,
    request_parts.Truncation: core.Truncation,
    request_parts.Random: core.Random,
    request_parts.Predict: core.Predict,
    request_parts.Compare: core.Compare,
}
_DATA_FIELDS = frozenset(field.name for field in fields(core.Data))
_GROUPS_FIELDS = frozenset(field.name for field in fields(core.GroupsProblem))
_SELECT_FIELDS = frozenset(field.name for field in fields(core.SelectProblem))

# Where to send a field that the endpoint at hand does not take.
_HOMES: Mapping[str, type[Schema]] = {
    "/v1/mle": requests.MleRequest,
    "/v1/map": requests.MapRequest,
    "/v1/bayes": requests.BayesRequest,
    "/v1/select": requests.SelectRequest,
    "/v1/groups/mle": requests.GroupsMleRequest,
    "/v1/groups/map": requests.GroupsMapRequest,
    "/v1/groups/bayes": requests.GroupsBayesRequest,
}
_WANTED = {
    "dict_type": "an object",
    "list_type": "an array",
    "bool_type": "true or false",
    "string_type": "text",
    "float_type": "a number",
}


def validate(schema: type[AnyRequest], document: Any, limits: Limits) -> AnyRequest:
    """The request in a document of JSON values and NumPy columns, in the core's types."""
    if type(document) is not dict:
        raise InvalidRequest((), f"the request must be a JSON object, not {kind_of(document)}")
    try:
        return schema.model_validate(document, context=Context(document, limits))
    except ValidationError as error:
        details = error.errors(include_url=False)
        raise InvalidRequest.of(fault for detail in details for fault in _faults(detail)) from None


def to_problem(request: Request, only: type[Request] | None = None) -> core.Problem:
    """`only` leaves out the fields that that model lacks, unless they change what is estimated."""
    given = _with_stored_levels(_given(request))
    if only is not None:
        if "sampling_weights" in given.keys() - only.model_fields.keys():
            raise InvalidRequest(
                ("sampling_weights",),
                "only maximum likelihood can use survey weights, and without them this method "
                "would describe the sample, not the population; read `mle`",
            )
        given = _take(given, frozenset(only.model_fields))
    return _problem(given, request.limits)


def to_groups_problem(request: Request) -> core.GroupsProblem:
    given = _with_stored_levels(_given(request))
    own = _take(given, _GROUPS_FIELDS)
    return core.GroupsProblem(problem=_problem(given, request.limits), **own)


def to_select_problem(request: Request) -> core.SelectProblem:
    given = _given(request)
    own = _take(given, _SELECT_FIELDS)
    return core.SelectProblem(problem=_problem(given, request.limits), **own)


def _problem(given: Fields, limits: Limits) -> core.Problem:
    data = core.Data(**_take(given, _DATA_FIELDS))
    return core.Problem(family=given.pop("family", ""), data=data, limits=limits, **given)


def _with_stored_levels(given: Fields) -> Fields:
    """A stored posterior's levels stand in for those that the request leaves out."""
    predictors = given["predictors"].columns if "predictors" in given else ()
    stored = {name: own for name, own in stored_levels(given).items() if name in predictors}
    return given | {"levels": stored | given.get("levels", {})} if stored else given


def _take(given: Fields, names: frozenset[str]) -> Fields:
    return {name: given.pop(name) for name in names.intersection(given)}


def _given(model: Schema) -> Fields:
    return {name: _in_core_types(getattr(model, name)) for name in model.model_fields_set}


def _in_core_types(value: Any) -> Any:
    if part := _PARTS.get(type(value)):
        return part(**_given(value))
    if type(value) is dict and type(next(iter(value.values()), None)) in _PARTS:
        return {name: _in_core_types(entry) for name, entry in value.items()}
    return value


def _faults(detail: ErrorDetails) -> Iterator[Fault]:
    path, kind = detail["loc"], detail["type"]
    cause = detail.get("ctx", {}).get("error")
    if isinstance(cause, FieldError):
        yield from (Fault((*path, *fault.path), fault.message) for fault in cause.faults)
    elif kind == "extra_forbidden":
        yield Fault(path, _unknown_field(path, schema=detail["input"]))
    elif kind == "missing":
        yield Fault(path, "this field is required")
    elif kind in _WANTED:
        yield Fault(path, f"must be {_WANTED[kind]}, not {kind_of(detail['input'])}")
    else:
        yield Fault(path, detail["msg"].replace("Input should", "must"))


def _unknown_field(path: Path, schema: type[Schema]) -> str:
    name = str(path[-1])[:80]
    homes = [home for home, other in _HOMES.items() if name in other.model_fields]
    if homes and len(path) == 1:
        return f"this endpoint cannot use {name!r}; leave it out, or call {' or '.join(homes[:3])}"
    known = list(schema.model_fields)
    # With one alone, "censored" would be sent to `left_censored`, and get a wrong answer there.
    if close := get_close_matches(name.lower(), known, 2):
        return f"unknown field {name!r}; did you mean {' or '.join(map(repr, close))}?"
    return f"unknown field {name!r}; the fields are {', '.join(known)}"
