"""Replies, and the one table from errors to statuses (RFC 9457)."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

import orjson
from pydantic import Field
from typing_extensions import TypeAliasType

from estimand.core.errors import InvalidRequest, Path, Refusal, TooLarge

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

    code = "malformed"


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
    "unsupported_encoding": ErrorKind(415, "The body's Content-Encoding is not gzip"),
    "invalid_request": ErrorKind(422, "The request is not valid"),
    "no_estimate": ErrorKind(422, "No estimate exists"),
    "not_converged": ErrorKind(422, "The answer could not be vouched for"),
    "headers_too_large": ErrorKind(431, "The headers are past their limit"),
    "internal_error": ErrorKind(500, "The service failed"),
    "overloaded": ErrorKind(503, "The service is busy"),
    "deadline_exceeded": ErrorKind(504, "The work was stopped at the time limit"),
}

# Characters of a key that a fault's path repeats, so that an error is never as large as its
# request.
_LONGEST_STEP = 300
_MEANINGS = "; ".join(f"`{code}`: {kind.title.lower()}" for code, kind in ERRORS.items())
_CODE_NAMES: Any = Literal[tuple(ERRORS)]

ErrorCode = TypeAliasType("ErrorCode", Annotated[_CODE_NAMES, Field(description=f"{_MEANINGS}.")])


@dataclass(frozen=True, slots=True)
class ReportedFault:
    """One thing that is wrong with the request."""

    pointer: str
    """Where it is, as a JSON pointer: `/observations/17`."""
    message: str
    """What is wrong there."""


@dataclass(frozen=True, slots=True)
class ProblemDocument:
    """The reason that there is no answer (RFC 9457)."""

    type: str
    """A URN that ends in `code`."""
    title: str
    """The kind of problem, in words."""
    status: int
    """The HTTP status."""
    detail: str
    """The cause, and the way out."""
    code: ErrorCode
    """The kind of problem, for programs."""
    errors: list[ReportedFault] | None
    """For `invalid_request`, the first faults found."""


@dataclass(frozen=True, slots=True)
class Failure:
    """Stands in place of one part of a reply."""

    error: ProblemDocument
    """Why this part has no result."""


def problem(code: str, detail: str) -> Reply:
    """The reply for one of the codes in `ERRORS`."""
    return _reply(_document(code, detail))


def refusal_reply(refusal: Refusal) -> Reply:
    return _reply(refusal_document(refusal))


def refusal_document(refusal: Refusal) -> ProblemDocument:
    code = refusal.code
    if isinstance(refusal, TooLarge):
        setting = f"ESTIMAND_{refusal.setting.upper()}"
        return _document(code, f"{refusal}; ask for less, or have the operator raise {setting}")
    if not isinstance(refusal, InvalidRequest):
        return _document(code, str(refusal))
    errors = [ReportedFault(pointer(fault.path), fault.message) for fault in refusal.faults]
    detail = ": ".join(filter(None, (errors[0].pointer, errors[0].message)))
    if len(errors) > 1:
        detail += f" (and {len(errors) - 1} more under `errors`)"
    return _document(code, detail, errors)


def pointer(path: Path) -> str:
    """The JSON pointer (RFC 6901) to a place in the request."""
    steps = (str(step)[:_LONGEST_STEP] for step in path)
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps)


def _document(code: str, detail: str, errors: list[ReportedFault] | None = None) -> ProblemDocument:
    kind = ERRORS[code]
    urn = f"urn:estimand:problem:{code}"
    return ProblemDocument(urn, kind.title, kind.status, detail, code, errors)


def _reply(document: ProblemDocument) -> Reply:
    given = {name: value for name, value in asdict(document).items() if value is not None}
    return Reply(document.status, orjson.dumps(given), PROBLEM_JSON, document.code)
