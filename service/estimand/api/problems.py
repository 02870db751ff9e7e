"""Replies, and the one table from errors to statuses (RFC 9457)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from estimand.core.errors import InvalidRequest, NoEstimate, NotConverged, Path, Refusal, TooLarge

JSON = "application/json"
PROBLEM_JSON = "application/problem+json"


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    body: bytes
    media_type: str = JSON
    code: str | None = None
    """The error's code; None for a result."""


class Malformed(Refusal):
    """The body cannot be read as JSON or as a table."""


@dataclass(frozen=True, slots=True)
class ErrorKind:
    status: int
    title: str


ERRORS: Mapping[str, ErrorKind] = {
    "malformed": ErrorKind(400, "The body cannot be read"),
    "unauthorized": ErrorKind(401, "A valid key is needed"),
    "not_found": ErrorKind(404, "There is no such path"),
    "method_not_allowed": ErrorKind(405, "The path does not take this method"),
    "request_timeout": ErrorKind(408, "The body did not arrive in time"),
    "too_large": ErrorKind(413, "The request is past a limit"),
    "invalid_request": ErrorKind(422, "The request is not valid"),
    "no_estimate": ErrorKind(422, "No estimate exists"),
    "not_converged": ErrorKind(422, "The answer could not be vouched for"),
    "internal_error": ErrorKind(500, "The service failed"),
    "overloaded": ErrorKind(503, "The service is busy"),
    "deadline_exceeded": ErrorKind(504, "The work was stopped at the time limit"),
}

_CODES: Mapping[type, str] = {
    Malformed: "malformed",
    TooLarge: "too_large",
    InvalidRequest: "invalid_request",
    NoEstimate: "no_estimate",
    NotConverged: "not_converged",
}

_LONGEST_STEP = 300


def problem(code: str, detail: str) -> Reply:
    """The reply for one of the codes in `ERRORS`."""
    return _reply(_document(code, detail))


def refusal_reply(refusal: Refusal) -> Reply:
    return _reply(refusal_document(refusal))


def refusal_document(refusal: Refusal) -> dict[str, Any]:
    code = next(_CODES[kind] for kind in type(refusal).__mro__ if kind in _CODES)
    if isinstance(refusal, TooLarge):
        setting = f"ESTIMAND_{refusal.setting.upper()}"
        return _document(code, f"{refusal}; ask for less, or have the operator raise {setting}")
    if not isinstance(refusal, InvalidRequest):
        return _document(code, str(refusal))
    errors = [{"pointer": pointer(f.path), "message": f.message} for f in refusal.faults]
    detail = ": ".join(filter(None, errors[0].values()))
    if len(errors) > 1:
        detail += f" (and {len(errors) - 1} more under `errors`)"
    return _document(code, detail) | {"errors": errors}


def pointer(path: Path) -> str:
    """The JSON pointer (RFC 6901) to a place in the request."""
    steps = (str(step)[:_LONGEST_STEP] for step in path)
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps)


def _document(code: str, detail: str) -> dict[str, Any]:
    kind = ERRORS[code]
    return {
        "type": f"urn:estimand:problem:{code}",
        "title": kind.title,
        "status": kind.status,
        "detail": detail,
        "code": code,
    }


def _reply(document: dict[str, Any]) -> Reply:
    return Reply(document["status"], orjson.dumps(document), PROBLEM_JSON, document["code"])
