"""Every endpoint as a pure function from bytes to a reply, to run in any process."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import orjson

from estimand.api.decoding import decode_json
from estimand.api.operations import OPERATIONS, Operation
from estimand.api.problems import Malformed, Reply, problem, refusal_reply
from estimand.api.requests import BatchRequest
from estimand.api.results import encode
from estimand.api.tables.upload import read_upload
from estimand.api.validation import validate
from estimand.core.errors import InvalidRequest, NotConverged, Refusal
from estimand.core.families import FAMILIES
from estimand.core.limits import Limits
from estimand.core.methods.bayes import is_conjugate
from estimand.core.methods.catalogue import catalogue
from estimand.core.problem import Column, Labels, Problem

__all__ = ["BATCH", "PATHS", "Reply", "answer", "answer_if_quick", "families", "warm_up"]

BATCH = "/v1/batch"
PATHS = (*OPERATIONS, BATCH)

_QUICK_PATHS = frozenset({"/v1/mle", "/v1/map", "/v1/bayes"})
_QUICK_BYTES = 4_096
_QUICK_ITEMS = 16
_QUICK_FIELDS = frozenset(
    {"family", "observations", "summary", "success", "categories", "weights", "trials", "exposure"}
    | {"std_errors", "drop_missing", "fixed", "prior", "level", "quantiles", "max_sd", "seed"}
)

_log = logging.getLogger(__name__)


def answer(path: str, body: bytes, content_type: str, limits: Limits) -> Reply:
    """The reply to a POST. Whatever is not a form is read as JSON, as curl's default type is."""
    try:
        limits.check("max_body_bytes", len(body), "bytes in the body")
        if path not in PATHS:
            return _not_found()
        if path == BATCH:
            if _is_form(content_type):
                raise Malformed("a batch takes JSON only; send a table to any other endpoint")
            return _batch(decode_json(body, limits), limits)
        if _is_form(content_type):
            upload = read_upload(body, content_type, limits)
            return _run(OPERATIONS[path], upload.document, limits, upload.locate)
        return _run(OPERATIONS[path], decode_json(body, limits), limits)
    except Refusal as refusal:
        return refusal_reply(refusal)


def answer_if_quick(path: str, body: bytes, content_type: str, limits: Limits) -> Reply | None:
    """What `answer` returns, where the work is certainly tiny; otherwise None."""
    small = len(body) <= min(_QUICK_BYTES, limits.max_body_bytes)
    if not small or path not in _QUICK_PATHS or _is_form(content_type):
        return None
    operation = OPERATIONS[path]
    try:
        document = decode_json(body, limits)
        if type(document) is dict and not _QUICK_FIELDS.issuperset(document):
            return None
        given = validate(operation.request, document, limits)
        if path == "/v1/bayes":
            # Insisting on conjugacy builds the model once, where asking first would build it twice.
            given["method"] = "conjugate"
        posed = operation.pose(given, limits)
        with np.errstate(all="ignore"):
            if not _is_quick(path, posed):
                return None
            return Reply(200, encode(operation.solve(posed), _as_raised))
    except Refusal as refusal:
        return None if _is_not_conjugate(refusal) else refusal_reply(refusal)


@cache
def families() -> Reply:
    """The reply to GET /v1/families."""
    return Reply(200, encode(catalogue(), _as_raised))


def warm_up() -> None:
    """Build the validators of the commonest requests before the first arrives."""
    for path in sorted(_QUICK_PATHS):
        answer(path, b'{"family":"bernoulli","observations":[1,0,0]}', "", Limits())


def _is_form(content_type: str) -> bool:
    return content_type[:10].lower() == "multipart/"


def _is_quick(path: str, posed: Problem) -> bool:
    data = posed.data
    seen = data.observations.names if isinstance(data.observations, Labels) else ()
    if max(len(seen), len(data.categories or ()), len(posed.quantiles)) > _QUICK_ITEMS:
        return False
    if path == "/v1/bayes":
        return True
    # Several starts, corners, and profiles along the edge of a range can take tens of milliseconds.
    family = FAMILIES[posed.family]
    has_edge = len(family.parameters) > 1 and any(any(p.attains) for p in family.parameters)
    if has_edge or not (family.smooth and family.unimodal):
        return False
    # So can finding out that constant data has its maximum on an edge, or has none.
    if not _varies(data.observations):
        return False
    return path == "/v1/mle" or is_conjugate(posed)


def _varies(column: Column | None) -> bool:
    if isinstance(column, Labels):
        return len(column.names) > 1
    return column is not None and column.size > 1 and bool(column.min() < column.max())


def _is_not_conjugate(refusal: Refusal) -> bool:
    return isinstance(refusal, InvalidRequest) and refusal.faults[0].path == ("method",)


def _as_raised(refusal: Refusal) -> Refusal:
    return refusal


def _run(
    operation: Operation,
    document: Any,
    limits: Limits,
    locate: Callable[[Refusal], Refusal] = _as_raised,
) -> Reply:
    try:
        posed = operation.pose(validate(operation.request, document, limits), limits)
        with np.errstate(all="ignore"):
            return Reply(200, encode(operation.solve(posed), locate))
    except Refusal as refusal:
        return refusal_reply(locate(refusal))
    except np.linalg.LinAlgError:
        cause = "The numbers span more than arithmetic can hold. Rescale or remove extreme values."
        return refusal_reply(NotConverged(cause))


def _batch(document: Any, limits: Limits) -> Reply:
    results, values = [], 0
    for item in validate(BatchRequest, document, limits)["requests"]:
        reply = _batch_item(item.path, item.body, limits)
        values += reply.body.count(b",") + 1
        limits.check("max_answer_values", values, "values in the batch's answer")
        results.append({"status": reply.status, "body": orjson.Fragment(reply.body)})
    return Reply(200, orjson.dumps({"results": results}))


def _batch_item(path: str, document: Any, limits: Limits) -> Reply:
    if path not in OPERATIONS:
        return _not_found()
    try:
        return _run(OPERATIONS[path], document, limits)
    except Exception:
        _log.exception("a request in a batch failed")
        return problem("internal_error", "this request met a fault in the service")


def _not_found() -> Reply:
    return problem("not_found", f"no such path here; use one of {', '.join(OPERATIONS)}")
