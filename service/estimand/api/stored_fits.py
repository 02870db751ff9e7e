"""The types within a `fit`. The core checks its sizes, its names and its checksum."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, create_model

from estimand.api import columns
from estimand.api.fields import (
    ByName,
    Context,
    Count,
    ListOf,
    Number,
    Positive,
    PositiveCount,
    ShortText,
    checked,
)
from estimand.api.priors import Prior
from estimand.api.schema import Schema
from estimand.core.errors import InvalidRequest
from estimand.core.inference.stored.approximating import LEAST_DEGREE, MOST_DEGREE
from estimand.core.inference.stored.document import FORMAT
from estimand.core.inference.stored.model_fields import KEPT_AS_GIVEN, SETTLED_BY_ROWS, RowColumn
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Array
from estimand.core.problem import FitDocument, IntervalChoice

# A scoring client sends a few fits over and over. These hold what a worker keeps of them to 8 MB of
# text.
_REMEMBERED, _MOST_BYTES = 16, 2**19


def _whole_vector(value: Any, context: Context) -> Array:
    values = columns.numbers(value)
    for place in (values != values).nonzero()[0]:
        raise InvalidRequest((int(place),), "must be a number, not null")
    return values


Vector = Annotated[Any, checked(_whole_vector)]
NotNegative = Annotated[float, Field(ge=0, le=columns.LARGEST)]


class _Moments(Schema):
    weight: Positive
    means: Vector
    root: Vector = None
    sds: Vector = None


class _Parameter(Schema):
    name: str
    scale: Literal["identity", "log", "logit", "reciprocal"]
    margin: Positive | None = None


class _Belief(Schema):
    kind: str


class _Sufficient(_Belief):
    interval_method: IntervalChoice
    values: Vector = None
    weights: Vector = None
    trials: Vector = None
    offset: Vector = None


class _Rescaling(Schema):
    locations: ListOf[str]
    scale: str
    power: Number
    origin: Vector


class _Charted(_Belief):
    parameters: ListOf[_Parameter] | None = None
    centre: Vector = None
    root: Vector = None


class _Population(Schema):
    labels: ListOf[str]
    start: Count
    root: Vector
    covariance: Vector
    cautious: Vector
    covariance_errors: Vector = None


class _Modes(Schema):
    factors: ListOf[_Population]
    errors: Vector = None
    changes: Vector = None
    modes: Vector
    mode_errors: Vector = None
    given_rest: Vector = None
    on_rest: Vector = None
    rest_covariance: Vector = None
    most_dof: Positive | None = None
    residual_dof: Positive | None = None


class _Normal(_Charted):
    effects: _Modes | None = None
    held: dict[str, Vector] | None = None
    dof: Vector = None


class _Sampled(_Charted):
    rescaling: _Rescaling | None = None


class _DrawnFactor(Schema):
    labels: ListOf[str]
    root: Vector = None
    regression: Vector = None
    residuals: str | None = None


class _Draws(_Sampled):
    draws: Vector
    factors: ListOf[_DrawnFactor] | None = None
    reason: ShortText


class _Checked(Schema):
    radius: Positive
    widest_gap: Positive
    mismatch: NotNegative
    accumulated_error: NotNegative


class _Polynomial(_Sampled):
    degree: Annotated[PositiveCount, Field(ge=LEAST_DEGREE, le=MOST_DEGREE)]
    coefficients: Vector
    shadow: Vector
    checked: _Checked
    tilt: Vector = None
    evenness: dict[str, Positive] | None = None


_BELIEFS: Mapping[str, type[_Belief]] = {
    "sufficient": _Sufficient,
    "normal": _Normal,
    "conjugate": _Belief,
    "polynomial": _Polynomial,
    "draws": _Draws,
}


def _belief(value: Any, context: Context) -> _Belief:
    """Picks the model here, since a tagged union would put its tag in every error's pointer."""
    kind = value.get("kind") if type(value) is dict else None
    if type(kind) is not str or kind not in _BELIEFS:
        raise InvalidRequest(("kind",), f"must be one of {', '.join(_BELIEFS)}")
    return _BELIEFS[kind].model_validate(value, context=context)


class _Model(Schema):
    predictors: ListOf[ShortText] | None = None
    matrix: bool | None = None
    failure: str | None = None
    columns: ListOf[RowColumn] | None = None
    std_error: Positive | None = None


class _Fit(Schema):
    format: Number
    method: Literal["mle", "map", "bayes"]
    n: NotNegative
    prior: Prior | None = None
    default_priors: ListOf[str] | None = None
    moments: dict[str, _Moments] | None = None
    belief: Annotated[Any, checked(_belief)]
    checksum: str


@dataclass(frozen=True)
class _Sent:
    """A caller sends one fit again and again, and it is checked only the first time."""

    content: bytes
    """Only ever compared."""
    limits: Limits
    value: Any = field(compare=False)


def fit_validator(request: Mapping[str, Any], random: type[Schema]) -> PlainValidator:
    """Of `fit`, whose model is checked by the fields of a `request` that it repeats."""

    def same_as(fields: Mapping[str, Any], names: Any) -> dict[str, Any]:
        return {name: (fields[name].annotation, fields[name]) for name in names}

    entry = same_as(random.model_fields, random.model_fields.keys() - {"labels"})
    entries: Any = ByName[create_model("_Random", __base__=Schema, **entry)]  # type: ignore[misc]
    repeated = same_as(request, (*KEPT_AS_GIVEN, *SETTLED_BY_ROWS))
    model = create_model("_StoredModel", __base__=_Model, random=(entries, None), **repeated)
    schema = create_model("_StoredFit", __base__=_Fit, model=(model, ...))

    @lru_cache(_REMEMBERED)
    def validated(sent: _Sent) -> FitDocument:
        context = Context({}, sent.limits)
        return FitDocument(_plain(schema.model_validate(sent.value, context=context)))

    def check(value: Any, context: Context) -> FitDocument:
        _check_format(value)
        sent = _Sent(pickle.dumps(value), context.limits, value)
        return (validated if len(sent.content) <= _MOST_BYTES else validated.__wrapped__)(sent)

    return checked(check, dict[str, Any])


def _check_format(value: Any) -> None:
    """First, since a later format's other fields would all be reported as unknown."""
    if type(value) is not dict:
        message = f"must be the object that `store` returned as `fit`, not {columns.kind_of(value)}"
        raise InvalidRequest((), message)
    if "format" not in value and "fit" in value:
        raise InvalidRequest((), "is a whole reply; send only its `fit`")
    if type(value.get("format")) not in (int, float) or value["format"] != FORMAT:
        message = f"must be {FORMAT}, the format that this release opens"
        raise InvalidRequest(("format",), f"{message}; a later one needs upgrading")


def _plain(node: Any) -> Any:
    if isinstance(node, Schema):
        return {name: _plain(getattr(node, name)) for name in node.model_fields_set}
    if type(node) is dict:
        return {name: _plain(item) for name, item in node.items()}
    return [*map(_plain, node)] if type(node) is list else node
