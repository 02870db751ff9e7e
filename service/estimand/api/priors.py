"""A Pydantic model for each distribution in the core's catalogue of priors."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Union

from pydantic import Field, create_model
from typing_extensions import TypeAliasType

from estimand.api.fields import ByName, Context, Label, ListOf, Number, checked, number_or
from estimand.api.schema import Schema
from estimand.core.errors import InvalidRequest, unknown_name
from estimand.core.priors.catalogue import PRIORS, Matrix, PriorKind
from estimand.core.problem import PriorSpec

_CHECKED_AS: Mapping[Any, Any] = {
    float: Number,
    float | list[float]: number_or(ListOf[Number]),
    float | dict[str, float]: number_or(ByName[Number]),
    Matrix: ListOf[ListOf[Number]],
    float | Matrix: number_or(ListOf[ListOf[Number]]),
    list[str]: ListOf[str],
    dict[str, list[str]]: ByName[ListOf[Label]],
}


def _model(kind: PriorKind) -> type[Schema]:
    tag = Field(description=f"Always `{kind.name}`.")
    fields: dict[str, Any] = {"family": (Literal[kind.name], tag)}
    # Of a field and its alias, the core requires just one.
    aliased = {field.in_place_of for field in kind.fields}
    for field in kind.fields:
        is_required = field.required and field.name not in aliased
        details = Field(... if is_required else None, description=field.description)
        fields[field.name] = _CHECKED_AS.get(field.annotation, field.annotation), details
    name = kind.name.title().replace("_", "") + "Prior"
    return create_model(name, __base__=Schema, __doc__=kind.description, **fields)


PRIOR_MODELS = {name: _model(kind) for name, kind in PRIORS.items()}


def _distribution(value: Any, context: Context) -> PriorSpec:
    """Picks the model here, since a tagged union would put its tag in every error's pointer."""
    if type(value) is not dict:
        example = '{"family": "normal", "mu": 0, "sigma": 1}'
        raise InvalidRequest((), f"must be a distribution, such as {example}")
    family = value.get("family")
    if type(family) is not str:
        raise InvalidRequest(("family",), "must name the prior's distribution, such as normal")
    if family not in PRIOR_MODELS:
        refusal = unknown_name((), "prior", family, PRIOR_MODELS)
        raise InvalidRequest(("family",), f"{refusal} (GET /v1/families lists them all)")
    model = PRIOR_MODELS[family].model_validate(value, context=context)
    return {name: item for name, item in vars(model).items() if item is not None}


_ANY_MODEL: Any = Annotated[Union[*PRIOR_MODELS.values()], Field(discriminator="family")]

Distribution = TypeAliasType(
    "Distribution",
    Annotated[
        PriorSpec,
        checked(_distribution, _ANY_MODEL),
        Field(description="A distribution: its `family`, and that family's parameters."),
    ],
)
Prior = TypeAliasType(
    "Prior",
    Annotated[
        ByName[Distribution],
        Field(
            description="Distributions by parameter. `coef` covers every slope, and `joint` "
            "several at once."
        ),
    ],
)
