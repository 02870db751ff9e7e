"""The schemas that no model defines: columns, priors from the registry, and errors."""

from typing import Any

from estimand.api.fields import COLUMN
from estimand.api.json_schemas import JsonSchema, ref
from estimand.api.problems import ERRORS
from estimand.core.errors import MAX_FAULTS
from estimand.core.families import FAMILIES
from estimand.core.families.base.family import Family

_NUMBER = {"type": "number"}
_TEXT = {"type": "string"}


def named_schemas() -> dict[str, JsonSchema]:
    return _columns() | _priors() | _errors()


def record(description: str, required: list[str], **properties: JsonSchema) -> JsonSchema:
    return {
        "type": "object",
        "description": description,
        "properties": properties,
        "required": required,
    }


def array(items: JsonSchema) -> JsonSchema:
    return {"type": "array", "items": items}


def described(schema: JsonSchema, description: str) -> JsonSchema:
    return schema | {"description": description}


def _either(*schemas: JsonSchema) -> JsonSchema:
    return {"anyOf": list(schemas)}


def _by_name(values: JsonSchema) -> JsonSchema:
    return {"type": "object", "additionalProperties": values}


def _columns() -> dict[str, JsonSchema]:
    return {
        "FamilyName": described(_TEXT | {"enum": list(FAMILIES)}, "A family of distributions."),
        "Label": described(
            {"type": ["string", "number", "boolean"]}, 'Compared as text: 1 and "1" are one label.'
        ),
        "NamedColumns": described(_by_name(COLUMN), "A column for each predictor's name."),
        "Predictors": described(
            _either(ref("NamedColumns"), array(COLUMN)), "Named columns, or rows of equal length."
        ),
    }


def _priors() -> dict[str, JsonSchema]:
    distributions = {
        name: _family_prior(family)
        for name, family in FAMILIES.items()
        if not family.support.integer
    } | _other_priors()
    names = {family: family.title().replace("_", "") + "Prior" for family in distributions}
    choice = {
        "description": "A distribution: its `family`, and that family's parameters.",
        "oneOf": [ref(name) for name in names.values()],
        "discriminator": {
            "propertyName": "family",
            "mapping": {family: ref(name)["$ref"] for family, name in names.items()},
        },
    }
    prior = described(
        _by_name(ref("Distribution")),
        "Distributions by parameter. `coef` covers every slope, and `joint` several at once.",
    )
    schemas = {names[family]: schema for family, schema in distributions.items()}
    return {"Prior": prior, "Distribution": choice, **schemas}


def _family_prior(family: Family) -> JsonSchema:
    required, parameters = [], {}
    for parameter in family.parameters:
        parameters[parameter.name] = described(_NUMBER, f"The distribution's `{parameter.name}`.")
        if parameter.alias is None:
            required.append(parameter.name)
        else:
            parameters[parameter.alias.name] = described(
                _NUMBER, f"In place of `{parameter.name}`."
            )
    return _prior(family.name, f"Density {family.density}", required, _bounds() | parameters)


def _other_priors() -> dict[str, JsonSchema]:
    scale = {"scale": described(_NUMBER, "The scale of the distribution before it is folded.")}
    df = {"df": described(_NUMBER, "Degrees of freedom.")}
    vector, matrix = array(_NUMBER), array(array(_NUMBER))
    joint = {
        "names": described(array(_TEXT), "The coefficients, in the order of `mu`."),
        "root": described(
            matrix,
            "Returned where the matrix is ill-conditioned: a triangular R whose RᵀR is the "
            "precision, which keeps the digits that the matrix loses. Send it back as it came.",
        ),
    }
    mu = {"mu": described(_either(_NUMBER, vector), "The mean, or one for each coefficient.")}
    alpha = described(_either(_NUMBER, _by_name(_NUMBER)), "One for all labels, or one for each.")
    conjugate = mu | {
        "precision": described(_either(_NUMBER, matrix), "Of `mu`, in units of 1 / variance."),
        "shape": described(_NUMBER, "Shape of the inverse gamma on the variance."),
        "scale": described(_NUMBER, "Scale of that inverse gamma."),
    }
    normal = mu | {"covariance": described(_either(_NUMBER, matrix), "The covariance matrix.")}
    table: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
        "half_normal": ("The positive half of a normal.", scale, _bounds()),
        "half_cauchy": ("The positive half of a Cauchy.", scale, _bounds()),
        "half_student_t": ("The positive half of a Student t.", df | scale, _bounds()),
        "flat": ("A constant density: improper, unless it has both bounds.", {}, _bounds()),
        "dirichlet": ("For `p` of a `categorical`.", {"alpha": alpha}, {}),
        "normal_inverse_gamma": ("Under `joint`: coefficients and variance.", conjugate, joint),
        "multivariate_normal": ("Under `joint`: the coefficients.", normal, joint),
    }
    return {
        family: _prior(family, description, list(required), required | optional)
        for family, (description, required, optional) in table.items()
    }


def _bounds() -> dict[str, JsonSchema]:
    return {
        "lower": described(_NUMBER, "Cuts the distribution off below this."),
        "upper": described(_NUMBER, "Cuts the distribution off above this."),
    }


def _prior(
    family: str, description: str, required: list[str], parameters: dict[str, JsonSchema]
) -> JsonSchema:
    tag = described(_TEXT | {"const": family}, f"Always `{family}`.")
    schema = record(description, ["family", *required], family=tag, **parameters)
    return schema | {"additionalProperties": False}


def _errors() -> dict[str, JsonSchema]:
    meanings = "; ".join(f"`{code}`: {kind.title.lower()}" for code, kind in ERRORS.items())
    faults = array(ref("Fault")) | {"maxItems": MAX_FAULTS}
    return {
        "ErrorCode": described(_TEXT | {"enum": list(ERRORS)}, f"{meanings}."),
        "Fault": record(
            "One thing that is wrong with the request.",
            ["pointer", "message"],
            pointer=described(_TEXT, "Where it is, as a JSON pointer: `/observations/17`."),
            message=described(_TEXT, "What is wrong there."),
        ),
        "Problem": record(
            "The reason that there is no answer (RFC 9457).",
            ["type", "title", "status", "detail", "code"],
            type=described(_TEXT, "A URN that ends in `code`."),
            title=described(_TEXT, "The kind of problem, in words."),
            status=described({"type": "integer"}, "The HTTP status."),
            detail=described(_TEXT, "The cause, and the way out."),
            code=described(ref("ErrorCode"), "The kind of problem, for programs."),
            errors=described(faults, "For `invalid_request`, the first faults found."),
        ),
        "Failure": record(
            "Stands in place of one part of a reply.",
            ["error"],
            error=described(ref("Problem"), "Why this part has no result."),
        ),
    }
