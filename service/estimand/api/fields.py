"""The types of request fields: how each is checked, and which named schema describes it."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from estimand.api import columns
from estimand.api.packed import Packed
from estimand.core.errors import InvalidRequest, Path, unknown_name
from estimand.core.families import FAMILIES
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Array
from estimand.core.problem import PriorSpec

Item = TypeVar("Item")

NAMED = "x-named"
"""Marks a place in a schema that the OpenAPI document fills with a reference."""

# Columns have no names of their own: a generated Python client fails its type check on a named
# array that two fields share.
COLUMN = {"type": "array", "items": {"type": ["number", "string", "boolean", "null"]}}
_NUMBERS = {"type": "array", "items": {"type": ["number", "null"]}}
_FLAGS = {"type": "array", "items": {"type": ["boolean", "number", "null"]}}


@dataclass(slots=True)
class Context:
    """What a field's check may need to know of the rest."""

    request: dict[str, Any]
    limits: Limits

    def labels_outcome(self) -> bool:
        """Whether the observations are labels even where they look like numbers."""
        request = self.request
        return request.get("family") == "categorical" or request.get("success") is not None

    def categorical_predictors(self) -> dict[str, Any]:
        levels = self.request.get("levels")
        return levels if type(levels) is dict else {}


class FieldError(ValueError):
    """Carries a refusal through Pydantic, which adds the field's own path."""

    def __init__(self, refusal: InvalidRequest) -> None:
        self.faults = refusal.faults


def _checked(check: Callable[[Any, Context], Any], described_as: Any = Any) -> PlainValidator:
    def validate(value: Any, info: ValidationInfo[Context]) -> Any:
        try:
            return check(value, info.context)
        except InvalidRequest as refusal:
            raise FieldError(refusal) from None

    return PlainValidator(validate, described_as)


def _named(schema: str) -> WithJsonSchema:
    return WithJsonSchema({NAMED: schema})


def limited(setting: str, what: str, size: Callable[[Any], int] = int) -> AfterValidator:
    """Holds a field's value, or its `size`, to one of the limits."""

    def validate(value: Any, info: ValidationInfo[Context]) -> Any:
        info.context.limits.check(setting, size(value), what)
        return value

    return AfterValidator(validate)


def without_nulls(value: Any) -> Any:
    """A null field is an absent one."""
    if type(value) is dict and None in value.values():
        return {key: item for key, item in value.items() if item is not None}
    return value


def _unpacked(value: Any) -> Any:
    return value.unpack() if type(value) is Packed else value


def _whole(value: Any) -> Any:
    """JSON has one kind of number, so 1e4 is an integer."""
    return int(value) if type(value) is float and value.is_integer() else value


def _family(value: Any, context: Context) -> str:
    if type(value) is not str:
        raise InvalidRequest((), f"must be a family's name, not {columns.kind_of(value)}")
    if value not in FAMILIES:
        refusal = unknown_name((), "family", value[:80], FAMILIES)
        raise InvalidRequest((), f"{refusal} (GET /v1/families lists them all)")
    return value


def summary_name(summaries: type) -> PlainValidator:
    """Takes the name of one of the fields of `summaries`."""
    names = [field.name for field in fields(summaries)]

    def check(value: Any, context: Context) -> str:
        if value not in names:
            raise InvalidRequest((), f"must be one of {', '.join(names)}")
        return value

    return _checked(check, Literal[tuple(names)])


def _distribution(value: Any, context: Context) -> PriorSpec:
    """Check what holds for every distribution; the core knows each one's parameters."""
    if type(value) is not dict:
        example = '{"family": "normal", "mu": 0, "sigma": 1}'
        raise InvalidRequest((), f"must be a distribution, such as {example}")
    if type(value.get("family")) is not str:
        raise InvalidRequest(("family",), "must name the prior's distribution, such as normal")
    return {
        key: _plain(item, context.limits, (key,)) for key, item in value.items() if item is not None
    }


def _plain(value: Any, limits: Limits, path: Path) -> Any:
    if type(value) is Packed:
        return value.unpack()
    if type(value) is list:
        return [_plain(item, limits, (*path, index)) for index, item in enumerate(value)]
    if type(value) is dict:
        return {key: _plain(item, limits, (*path, key)) for key, item in value.items()}
    if type(value) is not str:
        columns.number(value, path)
    return value


Number = Annotated[float, _checked(lambda value, _: columns.number(value), float)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Positive = Annotated[float, Field(gt=0, le=columns.LARGEST)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
PositiveCount = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
Seed = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_whole)]
Name = Annotated[str, limited("max_label_length", "characters in a label or name", len)]
Label = Annotated[
    str, _checked(lambda value, context: columns.label(value, context.limits)), _named("Label")
]
ListOf = Annotated[list[Item], Field(fail_fast=True), BeforeValidator(_unpacked)]
ByName = Annotated[dict[Name, Item], Field(fail_fast=True), BeforeValidator(without_nulls)]

FamilyName = Annotated[str, _checked(_family), _named("FamilyName")]
Distribution = Annotated[PriorSpec, _checked(_distribution), _named("Distribution")]
Prior = Annotated[ByName[Distribution], _named("Prior")]

Numbers = Annotated[
    Array, _checked(lambda value, _: columns.numbers(value)), WithJsonSchema(_NUMBERS)
]
Flags = Annotated[Array, _checked(lambda value, _: columns.numbers(value)), WithJsonSchema(_FLAGS)]
NumberOrColumn = Annotated[
    Array | float,
    _checked(lambda value, _: columns.number_or_column(value)),
    WithJsonSchema({"anyOf": [{"type": "number"}, _NUMBERS]}),
]
LabelColumn = Annotated[
    Any,
    _checked(lambda value, context: columns.labels(value, context.limits)),
    WithJsonSchema(COLUMN),
]
Observations = Annotated[
    Any,
    _checked(lambda value, c: columns.column(value, c.labels_outcome(), c.limits)),
    WithJsonSchema(COLUMN),
]
PredictorColumns = Annotated[
    Any,
    _checked(lambda value, c: columns.predictors(value, c.categorical_predictors(), c.limits)),
    _named("Predictors"),
]
