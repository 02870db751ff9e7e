"""The FastAPI routes of the estimating operations."""

from collections.abc import Iterable
from importlib import resources
from typing import Any

import orjson
from fastapi import APIRouter
from fastapi.routing import APIRoute

from estimand.api.batch import BATCH
from estimand.api.endpoints import COLUMNS, ENDPOINTS
from estimand.api.openapi import reference
from estimand.api.operations import Operation
from estimand.api.problems import ERRORS, JSON, PROBLEM_JSON
from estimand.api.result_models import result_model
from estimand.api.tables.readings import TableDescription

_FORM = "multipart/form-data"
_POST_STATUSES = (400, 401, 408, 413, 415, 422, 431, 500, 503, 504)
_REQUEST_ID = {
    "name": "X-Request-ID",
    "in": "header",
    "description": "Names the request in the service's log, and comes back in the reply.",
    "schema": {"type": "string"},
}


def add_operations(router: APIRouter, route_class: type[APIRoute]) -> None:
    """A POST route for each operation; `route_class` decides where its function runs."""

    def add(path: str, function: Any, result: Any, body: dict[str, Any], **words: Any) -> None:
        router.add_api_route(
            path,
            function,
            methods=["POST"],
            tags=["estimation"],
            response_model=result_model(result),
            responses=failures(_POST_STATUSES),
            openapi_extra={"parameters": [_REQUEST_ID], "requestBody": body},
            route_class_override=route_class,
            **words,
        )

    for each in ENDPOINTS.values():
        words = {"summary": each.summary, "response_description": "The answer."}
        add(each.path, each.solve, each.result, _bodies(each), operation_id=each.name, **words)
    form = {"required": True, "content": {_FORM: {"schema": reference("TableToDescribe")}}}
    words = {"summary": "Describe a table's columns", "response_description": "The columns."}
    add(COLUMNS, _describe_columns, TableDescription, form, operation_id="columns", **words)


def _describe_columns() -> None:
    """The columns of a table or a pasted list, and what it leaves in doubt. Nothing is fitted."""


def failures(statuses: Iterable[int]) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that can fail with these statuses."""
    return {status: _failure(status) for status in statuses}


def _failure(status: int) -> dict[str, Any]:
    kinds = (f"`{code}`: {kind.title}." for code, kind in ERRORS.items() if kind.status == status)
    response: dict[str, Any] = {
        "description": " ".join(kinds),
        "content": {PROBLEM_JSON: {"schema": reference("Problem")}},
    }
    if status == ERRORS["overloaded"].status:
        wait = {"description": "Seconds to wait before trying again.", "schema": {"type": "string"}}
        response["headers"] = {"Retry-After": wait}
    return response


def _bodies(operation: Operation) -> dict[str, Any]:
    """What FastAPI cannot learn from the request's model: examples, and the form with a table."""
    content: dict[str, Any] = {JSON: {"examples": _examples(operation)}}
    if operation is not BATCH:
        content[_FORM] = {"schema": reference("TableUpload")}
    return {"content": content}


def _examples(operation: Operation) -> dict[str, Any]:
    """The bodies in examples/OPERATION/, each titled by its file's name."""
    folder = resources.files("estimand.api") / "examples" / operation.name
    files = {file.name.removesuffix(".json"): file for file in folder.iterdir()}
    return {
        name: {"summary": name.replace("_", " ").capitalize(), "value": orjson.loads(content)}
        for name, content in sorted((name, file.read_bytes()) for name, file in files.items())
    }
