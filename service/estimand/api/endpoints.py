"""Every endpoint as a pure function from bytes to a reply, to run in any process."""

from functools import cache

from estimand.api.batch import BATCH
from estimand.api.decoding import decode_json, inflate
from estimand.api.operations import OPERATIONS
from estimand.api.problems import Malformed, Reply, refusal_reply
from estimand.api.results import encode, no_such_operation, reply_to
from estimand.api.tables.upload import describe_upload, read_upload
from estimand.core.errors import Refusal
from estimand.core.limits import Limits
from estimand.core.methods.catalogue import catalogue

__all__ = ["COLUMNS", "ENDPOINTS", "PATHS", "Reply", "answer", "families", "warm_up"]

ENDPOINTS = OPERATIONS | {BATCH.path: BATCH}
PATHS = tuple(ENDPOINTS)
COLUMNS = "/v1/columns"
"""Takes a table and no request, so it is no `Operation`."""


def answer(
    path: str, body: bytes, content_type: str, limits: Limits, gzipped: bool = False
) -> Reply:
    """The reply to a POST. Whatever is not a form is read as JSON, as curl's default type is."""
    if path not in ENDPOINTS and path != COLUMNS:
        return no_such_operation()
    try:
        limits.check("max_body_bytes", len(body), "bytes in the body")
        if gzipped:
            body = inflate(body, limits)
        if path == COLUMNS:
            return Reply(200, encode(describe_upload(body, content_type, limits)))
        operation = ENDPOINTS[path]
        if not content_type.lower().startswith("multipart/"):
            return reply_to(operation, decode_json(body, limits), limits)
        if operation is BATCH:
            raise Malformed("a batch takes JSON only; send a table to any other endpoint")
        upload = read_upload(body, content_type, limits)
        return reply_to(operation, upload.document, limits, upload.locate, upload.reading)
    except Refusal as refusal:
        return refusal_reply(refusal)


@cache
def families() -> Reply:
    """The reply to GET /v1/families."""
    return Reply(200, encode(catalogue()))


def warm_up() -> None:
    """Load what the commonest requests use, before the first arrives."""
    coin = b'"family":"bernoulli","observations":[1,0,0]'
    prior = b'"prior":{"p":{"family":"beta","alpha":2,"beta":2}}'
    answer("/v1/mle", b"{%b}" % coin, "", Limits())
    for path in ("/v1/map", "/v1/bayes"):
        answer(path, b"{%b,%b}" % (coin, prior), "", Limits())
