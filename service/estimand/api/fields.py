"""The types of request fields: how each is checked, and how the document describes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)
from typing_extensions import TypeAliasType

from estimand.api import columns
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.families import FAMILIES
from estimand.core.families.base.family import Family
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Array

Item = TypeVar("Item")

# Columns have no names of their own: a generated Python client fails its type check on a named
# array that two fields share.
_COLUMN = {"type": "array", "items": {"type": ["number", "string", "boolean", "null"]}}
_LABEL = {
    "type": ["string", "number", "boolean"],
    "description": 'Compared as text: 1 and "1" are one label.',
}
_NUMBERS = {"type": "array", "items": {"type": ["number", "null"]}}
_UPPER_ENDS = {"type": "array", "items": {"type": ["number", "string", "null"]}}
_FLAGS = {"type": "array", "items": {"type": ["boolean", "number", "null"]}}
# What R, SciPy and statsmodels call a family, where the nearest spelling here is another one.
_OTHER_NAMES = {
    "gaussian": ["normal"],
    "logit": ["bernoulli", "binomial"],
    "multinomial": ["categorical"],
    "nbinom": ["negative_binomial"],
    "t": ["student_t"],
}


@dataclass(slots=True)
class Context:
    """What a field's check may need to know of the rest."""

    request: dict[str, Any]
    limits: Limits

    def of_model(self, name: str) -> Any:
        """A field that says what the model is: the request's own, or else that of its `fit`."""
        given = self.request.get(name)
        return _part(_part(self.request, "fit"), "model").get(name) if given is None else given

    def family(self) -> Family | None:
        """None where the model names no known one."""
        name = self.of_model("family")
        return FAMILIES.get(name) if type(name) is str else None

    def labels_outcome(self) -> bool:
        """Whether the observations are labels even where they look like numbers."""
        family, success = self.family(), self.of_model("success")
        return (family is not None and "categories" in family.own_fields) or success is not None

    def categorical_predictors(self) -> dict[str, Any]:
        of_fit = _part(_part(_part(self.request, "fit"), "model"), "levels")
        return stored_levels(self.request) | _part(self.request, "levels") | of_fit


def _part(holder: Any, key: str) -> dict[str, Any]:
    found = holder.get(key) if isinstance(holder, Mapping) else None
    return found if type(found) is dict else {}


def stored_levels(request: Mapping[str, Any]) -> dict[str, Any]:
    """The levels that a request's priors carry, whether or not it has been validated yet."""
    priors = (*_part(request, "group_priors").values(), _part(request, "prior"))
    each = (_part(_part(prior, "joint"), "levels") for prior in priors)
    return {name: levels for own in each for name, levels in own.items()}


class FieldError(ValueError):
    """Carries a refusal through Pydantic, which adds the field's own path."""

    def __init__(self, refusal: InvalidRequest) -> None:
        self.faults = refusal.faults


def checked(check: Callable[[Any, Context], Any], described_as: Any = Any) -> PlainValidator:
    """Validates a field by `check`, which raises `InvalidRequest` with a path within the field."""

    def validate(value: Any, info: ValidationInfo[Context]) -> Any:
        try:
            return check(value, info.context)
        except InvalidRequest as refusal:
            raise FieldError(refusal) from None

    return PlainValidator(validate, described_as)


def number_or(container: Any) -> Any:
    """One number, or a `container` of them. A union would name its branch in each pointer."""

    def validate(value: Any, as_container: ValidatorFunctionWrapHandler) -> Any:
        if type(value) in (list, dict, np.ndarray):
            return as_container(value)
        try:
            return columns.number(value)
        except InvalidRequest as refusal:
            raise FieldError(refusal) from None

    return Annotated[container, WrapValidator(validate, float | container)]


def limited(setting: str, what: str, size: Callable[[Any], int] = int) -> AfterValidator:
    """Holds a field's value, or its `size`, to one of the limits."""

    def validate(value: Any, info: ValidationInfo[Context]) -> Any:
        info.context.limits.check(setting, size(value), what)
        return value

    return AfterValidator(validate)


def _without_nulls(value: Any) -> Any:
    """A null entry is an absent one."""
    if type(value) is dict:
        return {key: item for key, item in value.items() if item is not None}
    return value


def _whole(value: Any) -> Any:
    """JSON has one kind of number, so 1e4 is an integer."""
    return int(value) if type(value) is float and value.is_integer() else value


def _family(value: Any, context: Context) -> str:
    if type(value) is not str:
        raise InvalidRequest((), f"must be a family's name, not {columns.kind_of(value)}")
    if value not in FAMILIES:
        refusal = unknown_name((), "family", value[:80], _OTHER_NAMES.get(value.lower(), FAMILIES))
        raise InvalidRequest((), f"{refusal} (GET /v1/families lists them all)")
    return value


def summary_name(summaries: type) -> PlainValidator:
    """Takes the name of one of the fields of `summaries`."""
    names = [field.name for field in fields(summaries)]

    def check(value: Any, context: Context) -> str:
        if value not in names:
            raise InvalidRequest((), f"must be one of {', '.join(names)}")
        return value

    return checked(check, Literal[tuple(names)])


Number = Annotated[float, checked(lambda value, _: columns.number(value), float)]
Probability = Annotated[float, Field(gt=0, lt=1)]
Positive = Annotated[float, Field(gt=0, le=columns.LARGEST)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
PositiveCount = Annotated[int, Field(ge=1), BeforeValidator(_whole)]
Seed = Annotated[
    int,
    Field(ge=0, lt=2**63),
    BeforeValidator(_whole),
    # The document holds bounds as floats, and this one would not survive that.
    WithJsonSchema({"type": "integer", "minimum": 0}),
]
ShortText = Annotated[str, limited("max_label_length", "characters in a label or name", len)]
Label = TypeAliasType(
    "Label",
    Annotated[
        str,
        checked(lambda value, context: columns.label(value, context.limits)),
        WithJsonSchema(_LABEL),
    ],
)
ListOf = Annotated[list[Item], Field(fail_fast=True), BeforeValidator(columns.as_list)]
ByName = Annotated[dict[ShortText, Item], Field(fail_fast=True), BeforeValidator(_without_nulls)]

FamilyName = TypeAliasType(
    "FamilyName",
    Annotated[
        str,
        checked(_family, Literal[tuple(FAMILIES)]),
        Field(description="A family of distributions."),
    ],
)
AnyObject = Annotated[Any, WithJsonSchema({"type": "object", "additionalProperties": True})]

Numbers = Annotated[
    Array, checked(lambda value, _: columns.numbers(value)), WithJsonSchema(_NUMBERS)
]
UpperEnds = Annotated[
    Array, checked(lambda value, _: columns.upper_ends(value)), WithJsonSchema(_UPPER_ENDS)
]
BucketBounds = Annotated[
    Array, checked(lambda value, _: columns.bucket_bounds(value)), WithJsonSchema(_UPPER_ENDS)
]
Flags = Annotated[Array, checked(lambda value, _: columns.numbers(value)), WithJsonSchema(_FLAGS)]
NumberOrColumn = Annotated[
    Array | float,
    checked(lambda value, _: columns.number_or_column(value)),
    WithJsonSchema({"anyOf": [{"type": "number"}, _NUMBERS]}),
]
LabelColumn = Annotated[
    Any,
    checked(lambda value, context: columns.labels(value, context.limits)),
    WithJsonSchema(_COLUMN),
]
Observations = Annotated[
    Any,
    checked(lambda value, c: columns.column(value, c.labels_outcome(), c.limits)),
    WithJsonSchema(_COLUMN),
]
NamedColumns = TypeAliasType(
    "NamedColumns",
    Annotated[
        dict[str, Annotated[Any, WithJsonSchema(_COLUMN)]],
        Field(description="A column for each predictor's name."),
    ],
)
Predictors = TypeAliasType(
    "Predictors",
    Annotated[
        Any,
        checked(
            lambda value, c: columns.predictors(value, c.categorical_predictors(), c.limits),
            NamedColumns | list[Annotated[Any, WithJsonSchema(_COLUMN)]],
        ),
        Field(description="Named columns, or rows of equal length."),
    ],
)
