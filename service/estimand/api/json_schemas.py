"""JSON Schemas of the request models and the core's results."""

import ast
import inspect
from collections.abc import Iterable
from dataclasses import is_dataclass
from itertools import pairwise
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from pydantic_core import core_schema

from estimand.api.fields import NAMED

JsonSchema = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_RESULT_CONFIG = ConfigDict(arbitrary_types_allowed=True)

# Any other number in a result is null where it is infinite or does not exist.
_ALWAYS_FINITE = frozenset(
    {"n", "n_censored", "weight", "probability_best", "probability_beats_baseline"}
)


def ref(name: str) -> JsonSchema:
    return {"$ref": _REFERENCE.format(model=name)}


def generate(
    requests: Iterable[type], results: Iterable[Any]
) -> tuple[dict[Any, JsonSchema], dict[str, JsonSchema]]:
    """A reference for each type, and the named schemas behind the references."""
    inputs: list[tuple[Any, JsonSchemaMode, TypeAdapter[Any]]] = [
        *((model, "validation", TypeAdapter(model)) for model in requests),
        # Pydantic configures a plain dataclass only from a type around it.
        *((r, "serialization", TypeAdapter(r | None, config=_RESULT_CONFIG)) for r in results),
    ]
    references, found = TypeAdapter.json_schemas(
        inputs, ref_template=_REFERENCE, schema_generator=_Generator
    )
    return {key: schema for (key, _), schema in references.items()}, _tidy(found["$defs"])


class _Generator(GenerateJsonSchema):
    """Describes what `results.encode` writes, where that differs from what Pydantic would."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchema:
        return self.generate_inner(schema["schema"])

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchema:
        if self.mode == "serialization":
            return {"type": ["number", "null"]}
        return super().float_schema(schema)

    def is_instance_schema(self, schema: core_schema.IsInstanceSchema) -> JsonSchema:
        return {NAMED: "Failure"}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchema:
        values = schema.get("values_schema", {"type": ""})
        if self.mode == "serialization" and values["type"] == "any":
            return {NAMED: "Distribution"}
        found = super().dict_schema(schema)
        return {NAMED: "Prior"} if values["type"] == "dict" and _is_prior(found) else found

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchema:
        found = super().dataclass_schema(schema)
        descriptions = _descriptions(schema["cls"])
        for name, field in found["properties"].items():
            if name in descriptions:
                field["description"] = descriptions[name]
            if field.pop("default", None) is not None:
                found.setdefault("required", []).append(name)
            if name in _ALWAYS_FINITE and field.get("type") == ["number", "null"]:
                field["type"] = "number"
        return found

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        """Groups[MleResult] is named MleGroups."""
        if name == "Estimate":  # generated code would confuse the class with its own field
            return "PointEstimate"
        outer, _, inner = name.removesuffix("]").partition("[")
        return super().normalize_name(inner.removesuffix("Result") + outer)


def _descriptions(result: type) -> dict[str, str]:
    """The docstring under each field. Pydantic's own reader misses inherited fields."""
    found: dict[str, str] = {}
    for base in filter(is_dataclass, result.__bases__):
        found |= _descriptions(base)
    (definition,) = ast.parse(inspect.getsource(result)).body
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found


def _is_prior(schema: JsonSchema) -> bool:
    return schema.get("additionalProperties") == {NAMED: "Distribution"}


def _tidy(node: Any) -> Any:
    """Fill in references, and move defaults into descriptions.

    Generated clients would otherwise send every default, or require it of their callers.
    """
    if isinstance(node, list):
        return [_tidy(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _tidy(value) for key, value in node.items()}
    if isinstance(node.get("title"), str):  # a schema's name is title enough
        del node["title"]
    if NAMED in node:
        node |= ref(node.pop(NAMED))
    if (default := node.pop("default", None)) is not None:
        shown = str(default).lower() if isinstance(default, bool) else default
        node["description"] += f" Default: `{shown}`."
    return node
