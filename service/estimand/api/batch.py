"""Several requests in one."""

import logging
from dataclasses import dataclass
from typing import Annotated, Any

import orjson
from pydantic import FailFast, Field, WithJsonSchema

from estimand.api.fields import AnyObject, limited
from estimand.api.operations import OPERATIONS, Operation
from estimand.api.problems import Reply, problem
from estimand.api.requests import Request
from estimand.api.results import no_such_operation, reply_to
from estimand.api.schema import Schema
from estimand.core import work
from estimand.core.limits import Limits

_log = logging.getLogger(__name__)


class BatchItem(Schema):
    """One request of a batch."""

    path: Annotated[str, WithJsonSchema({"type": "string", "enum": list(OPERATIONS)})] = Field(
        description="The endpoint, such as `/v1/mle`; any but `/v1/batch`."
    )
    body: AnyObject = Field(description="What would be posted to that endpoint.")


class BatchRequest(Request):
    """Independent requests, answered in order."""

    requests: Annotated[
        list[BatchItem], FailFast(), limited("max_batch_items", "requests in the batch", len)
    ] = Field(description="The requests. One that fails does not stop the others.")


@dataclass(frozen=True, slots=True)
class BatchResult:
    """The reply to one request of a batch."""

    status: int
    """The HTTP status that it would have had."""
    body: orjson.Fragment
    """Its result, or its problem."""


@dataclass(frozen=True, slots=True)
class BatchResults:
    """The replies to a batch."""

    results: list[BatchResult]
    """One for each request, in order."""


def batch(request: BatchRequest) -> BatchResults:
    """Answers independent requests in order. Each has its own status; the limits are shared."""
    results, values = [], 0
    for item in request.requests:
        with work.share(is_last=item is request.requests[-1]):
            reply = _reply(item.path, item.body, request.limits)
        values += reply.body.count(b",") + 1
        request.limits.check("max_answer_values", values, "values in the batch's answer")
        results.append(BatchResult(reply.status, orjson.Fragment(reply.body)))
    return BatchResults(results)


def _reply(path: str, document: Any, limits: Limits) -> Reply:
    if path not in OPERATIONS:
        return no_such_operation()
    try:
        return reply_to(OPERATIONS[path], document, limits)
    except MemoryError:
        raise
    except Exception:
        _log.exception("a request in a batch failed")
        return problem("internal_error", "this request met a fault in the service")


BATCH = Operation("/v1/batch", "Several requests in one", batch, BatchRequest, BatchResults)
