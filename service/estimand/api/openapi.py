"""What is added to the OpenAPI document that FastAPI generates, for the sake of clients."""

from collections.abc import Iterator
from typing import Any

from estimand.api.tables.options import TableOptions

JsonSchema = dict[str, Any]

DESCRIPTION = """\
Maximum-likelihood, MAP and Bayesian estimates. Nothing is kept between requests.

A column is an array with one entry a row. A null field is an absent one, as is an empty optional \
list, and an unknown field is refused. In a result, a number that is infinite or does not exist is \
null. A body may be sent with `Content-Encoding: gzip`."""

_BEARER = {
    "type": "http",
    "scheme": "bearer",
    "description": "Needed only where the operator has configured keys.",
}
_TABLE = {
    "type": "string",
    "format": "binary",
    "description": "A CSV, .csv.gz, .xlsx, Parquet or Arrow IPC file, such as "
    "[signups.csv](playground/examples/signups.csv).",
}
_REQUEST = {
    "type": "string",
    "description": "The request as JSON, with a column's name in place of each column, "
    '`{"column": NAME, "equals": LABEL}` for a boolean one, '
    "and a list of names for `predictors`. The example fits signups.csv: "
    'add `"groups": "page"` under /v1/groups, and leave out `family` under /v1/select.',
    "example": '{"family": "binomial", "observations": "signups", "trials": "visitors"}',
}
# Without a format, Go and Java clients take 32 bits.
_FORMATS = {"number": "double", "integer": "int64"}


def reference(name: str) -> JsonSchema:
    return {"$ref": f"#/components/schemas/{name}"}


def complete(document: dict[str, Any]) -> dict[str, Any]:
    """Adds keys and forms, and spells each schema as client generators need it, in place."""
    components = document["components"]
    components["securitySchemes"] = {"bearer": _BEARER}
    components["schemas"]["TableUpload"] = _form(
        "A table, and a request that names its columns.", table=_TABLE, request=_REQUEST
    )
    components["schemas"]["TableToDescribe"] = _form("A table or a pasted list.", table=_TABLE)
    # True in any case, and openapi-generator writes no Java class for a schema that only forms use.
    components["schemas"]["BatchItem"]["properties"]["body"]["not"] = reference("TableUpload")
    document["security"] = [{}, {"bearer": []}]
    for named in components["schemas"].values():
        for schema in _schemas_within(named):
            _simplify(schema)
            _respell_choice(schema)
    return document


def _form(description: str, **required: JsonSchema) -> JsonSchema:
    # An empty part is an absent one. With no example, the viewer fills in a value of its own.
    options = {
        name: schema | {"example": ""}
        for name, schema in TableOptions.model_json_schema()["properties"].items()
    }
    return {
        "type": "object",
        "description": description,
        "properties": required | options,
        "required": list(required),
    }


def _schemas_within(schema: Any) -> Iterator[JsonSchema]:
    if isinstance(schema, dict):
        yield schema
        nested = [schema.get(key) for key in ("items", "additionalProperties", "if", "else")]
        for part in (*nested, *schema.get("anyOf", ()), *schema.get("properties", {}).values()):
            yield from _schemas_within(part)


def _simplify(schema: JsonSchema) -> None:
    # A generator would make a class of every title, and of every choice of a type or null.
    schema.pop("title", None)
    if choices := [each for each in schema.pop("anyOf", ()) if each != {"type": "null"}]:
        schema |= {"anyOf": choices} if len(choices) > 1 else choices[0] | schema
    # A client would send every default, or require it of its callers.
    if (default := schema.pop("default", None)) is not None:
        shown = str(default).lower() if isinstance(default, bool) else default
        schema["description"] += f" Default: `{shown}`."
    for name, width in _FORMATS.items():
        if schema.get("type") in (name, [name, "null"]):
            schema["format"] = width


def _respell_choice(schema: JsonSchema) -> None:
    """Says the same in words from which openapi-generator makes Go and Java that work.

    Of a choice between a number and an array it makes code that does not compile, and of one
    between scalars, a wrapper for each cell. Given "if this, or else that", it takes any value.
    """
    match schema:
        case {"oneOf": _, "discriminator": _}:
            # Go reads the discriminator only here, and without it takes a normal for a lognormal.
            schema["anyOf"] = schema.pop("oneOf")
        case {"anyOf": [first, second]} if not ("$ref" in first and "$ref" in second):
            del schema["anyOf"]
            schema |= {"if": first, "else": second}
        case {"type": [first, *others]} if others not in ([], ["null"]):
            del schema["type"]
            schema |= {"if": {"type": first}, "else": {"type": others}}
