"""The OpenAPI document, from the request models, the core's results and the family registry."""

from collections.abc import Iterable
from functools import cache
from importlib import metadata, resources
from typing import Any

import orjson

from estimand.api.endpoints import BATCH
from estimand.api.json_schemas import JsonSchema, generate, ref
from estimand.api.named_schemas import array, described, named_schemas, record
from estimand.api.operations import OPERATIONS
from estimand.api.problems import ERRORS, JSON, PROBLEM_JSON
from estimand.api.requests import BatchRequest
from estimand.core.results.catalogue import Catalogue

_TEXT = {"type": "string"}
_POST_STATUSES = (400, 401, 408, 413, 422, 500, 503, 504)
_OPEN: dict[str, Any] = {"security": []}
_REQUEST_ID = {
    "name": "X-Request-ID",
    "in": "header",
    "description": "Names the request in the service's log, and comes back in the reply.",
    "schema": _TEXT,
}

_DESCRIPTION = """\
Maximum-likelihood, MAP and Bayesian estimates. Nothing is kept between requests.

A column is an array with one entry a row. A null field is an absent one, and an unknown field is \
refused. In a result, a number that is infinite or does not exist is null."""


@cache
def openapi_document() -> dict[str, Any]:
    operations = OPERATIONS.values()
    references, schemas = generate(
        [*(operation.request for operation in operations), BatchRequest],
        [*(operation.result for operation in operations), Catalogue],
    )
    schemas["BatchItem"]["properties"]["path"]["enum"] = list(OPERATIONS)
    # Pydantic gives a field inherited from a generic dataclass its type variable's bound.
    schemas["BayesGroups"]["properties"]["groups"]["additionalProperties"] = {
        "anyOf": [ref("BayesResult"), ref("Failure")]
    }
    del schemas["Result"]
    paths = {}
    for path, operation in OPERATIONS.items():
        request, result = references[operation.request], references[operation.result]
        content = _json(request) | {"multipart/form-data": {"schema": ref("TableUpload")}}
        paths[path] = _post(operation.name, operation.summary, content, result)
    batch = _json(references[BatchRequest])
    paths[BATCH] = _post("batch", "Several requests in one", batch, ref("BatchResults"))
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Estimand",
            "version": metadata.version("estimand"),
            "description": _DESCRIPTION,
        },
        "paths": paths | _get_paths(references[Catalogue]),
        "security": [{}, {"bearer": []}],
        "components": {
            "schemas": dict(sorted((schemas | named_schemas() | _envelopes()).items())),
            "securitySchemes": {
                "bearer": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "Needed only where the operator has configured keys.",
                }
            },
        },
    }


def _json(schema: JsonSchema) -> dict[str, Any]:
    return {JSON: {"schema": schema}}


def _post(name: str, summary: str, content: dict[str, Any], result: JsonSchema) -> dict[str, Any]:
    operation = _operation(name, summary, "estimation", _json(result), _POST_STATUSES)
    content[JSON]["examples"] = _examples(name)
    body = {"required": True, "content": content}
    return {"post": operation | {"parameters": [_REQUEST_ID], "requestBody": body}}


def _examples(operation: str) -> dict[str, Any]:
    """The bodies in examples/OPERATION/, each titled by its file's name."""
    folder = resources.files("estimand.api") / "examples" / operation
    files = {file.name.removesuffix(".json"): file for file in folder.iterdir()}
    return {
        name: {"summary": name.replace("_", " ").capitalize(), "value": orjson.loads(content)}
        for name, content in sorted((name, file.read_bytes()) for name, file in files.items())
    }


def _get_paths(catalogue: JsonSchema) -> dict[str, Any]:
    page, text = {"text/html": {"schema": _TEXT}}, {"text/plain": {"schema": _TEXT}}
    health, document = _json(ref("Health")), _json({"type": "object"})
    operations = {
        "/v1/families": _operation(
            "families", "The catalogue of families", "estimation", _json(catalogue), [401]
        ),
        "/healthz": _operation("healthz", "Whether it is alive", "service", health) | _OPEN,
        "/readyz": _operation("readyz", "Whether it takes work", "service", health, [503]) | _OPEN,
        "/metrics": _operation("metrics", "Prometheus metrics", "service", text, [401]),
        "/openapi.json": _operation("openapi", "This document", "service", document) | _OPEN,
        "/docs": _operation("docs", "A viewer for this document", "service", page) | _OPEN,
        "/": _operation("playground", "The playground", "service", page) | _OPEN,
    }
    return {path: {"get": operation} for path, operation in operations.items()}


def _operation(
    name: str, summary: str, tag: str, content: dict[str, Any], failures: Iterable[int] = ()
) -> dict[str, Any]:
    responses = {"200": {"description": "The answer.", "content": content}}
    responses |= {str(status): _failure(status) for status in failures}
    return {"operationId": name, "summary": summary, "tags": [tag], "responses": responses}


def _failure(status: int) -> dict[str, Any]:
    kinds = (f"`{code}`: {kind.title}." for code, kind in ERRORS.items() if kind.status == status)
    response: dict[str, Any] = {
        "description": " ".join(kinds),
        "content": {PROBLEM_JSON: {"schema": ref("Problem")}},
    }
    if status == ERRORS["overloaded"].status:
        wait = {"description": "Seconds to wait before trying again.", "schema": _TEXT}
        response["headers"] = {"Retry-After": wait}
    return response


def _envelopes() -> dict[str, JsonSchema]:
    return {
        "TableUpload": record(
            "A CSV file, and a request that names its columns.",
            ["table", "request"],
            table=described(_TEXT | {"format": "binary"}, "The CSV file."),
            request=described(
                _TEXT,
                "The request as JSON, with a column's name in place of each column, "
                '`{"column": NAME, "equals": LABEL}` for a boolean one, '
                "and a list of names for `predictors`.",
            ),
            decimal=described(
                _TEXT | {"enum": [".", ","]},
                "The decimal mark, where the table leaves it in doubt.",
            ),
        ),
        "BatchResult": record(
            "The reply to one request of a batch.",
            ["status", "body"],
            status=described({"type": "integer"}, "The HTTP status that it would have had."),
            body=described({"type": "object", "additionalProperties": True}, "Result or problem."),
        ),
        "BatchResults": record(
            "The replies to a batch.",
            ["results"],
            results=described(array(ref("BatchResult")), "One for each request, in order."),
        ),
        "Health": record(
            "The answer of a probe.", ["status"], status=described(_TEXT, "The service's state.")
        ),
    }
