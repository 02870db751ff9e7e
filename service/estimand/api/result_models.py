"""Pydantic models of the results as they are sent, derived from the core's dataclasses."""

import ast
import inspect
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import orjson
from pydantic import BaseModel, Field, WithJsonSchema, create_model

from estimand.api.fields import AnyObject
from estimand.api.operations import OPERATIONS
from estimand.api.priors import Distribution, Prior
from estimand.api.problems import Failure
from estimand.api.tables.readings import TableReading
from estimand.core.errors import Refusal
from estimand.core.problem import FitDocument, PriorSpec

_SENT_AS: Mapping[Any, Any] = {
    float: Annotated[float | None, WithJsonSchema({"type": ["number", "null"]})],
    orjson.Fragment: AnyObject,
    FitDocument: AnyObject,
    PriorSpec: Distribution,
    dict[str, PriorSpec]: Prior,
}
# Any other number is null where it is infinite or does not exist.
_ALWAYS_FINITE = {"n", "n_censored", "weight", "probability_best", "probability_beats_baseline"}
# Generated code would confuse `Estimate` with its own field; the other two are names in the core.
_RENAMED = {"Estimate": "PointEstimate", "ProblemDocument": "Problem", "ReportedFault": "Fault"}
_RENAMED |= {"MarginalEffect": "Effect"}  # which follows Estimate or Marginal


@cache
def result_model(result: Any) -> type[BaseModel]:
    """The model of what `results.encode` writes for a dataclass."""
    kind = get_origin(result) or result
    hints, descriptions, variables = get_type_hints(kind), _descriptions(kind), _variables(result)
    definitions: dict[str, Any] = {}
    for field in fields(kind):
        hint = hints[field.name]
        is_finite = field.name in _ALWAYS_FINITE and hint in (float, float | None)
        may_be_left_out = NoneType in get_args(hint)
        definitions[field.name] = (
            float if is_finite else _as_sent(hint, variables),
            Field(None if may_be_left_out else ..., description=descriptions.get(field.name)),
        )
    if any(result == operation.result for operation in OPERATIONS.values()):
        description = "How the table was read: only at the top of a reply to an upload."
        definitions["table"] = (result_model(TableReading), Field(None, description=description))
    # Groups[MleResult] is named MleGroups.
    prefix = "".join(each.__name__.removesuffix("Result") for each in get_args(result))
    name = prefix + _RENAMED.get(kind.__name__, kind.__name__)
    return create_model(name, __doc__=kind.__doc__, **definitions)


def _as_sent(hint: Any, variables: Mapping[TypeVar, Any]) -> Any:
    hint = Failure if hint is Refusal else variables.get(hint, hint)
    origin = get_origin(hint)
    if hint in _SENT_AS:
        return _SENT_AS[hint]
    if is_dataclass(origin or hint):
        return result_model(hint)
    if origin in (None, Literal):
        return hint
    parts = tuple(_as_sent(part, variables) for part in get_args(hint) if part is not NoneType)
    return Union[parts] if origin in (Union, UnionType) else origin[parts]  # noqa: UP007


def _variables(result: Any) -> dict[TypeVar, Any]:
    """What each type variable stands for in a generic dataclass, or in a subclass of one."""
    for each in (result, *getattr(result, "__orig_bases__", ())):
        if variables := getattr(get_origin(each), "__parameters__", ()):
            return dict(zip(variables, get_args(each), strict=True))
    return {}


@cache
def _descriptions(kind: type) -> dict[str, str]:
    """The docstring under each field. Pydantic's own reader misses inherited fields."""
    found: dict[str, str] = {}
    for base in filter(is_dataclass, kind.__bases__):
        found |= _descriptions(base)
    (definition,) = ast.parse(inspect.getsource(kind)).body
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
