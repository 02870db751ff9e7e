"""Replies and failures as HTTP responses."""

import asyncio

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from estimand.api.problems import Reply, refusal_reply
from estimand.core.errors import Refusal
from estimand.runtime.exchange import Exchange
from estimand.runtime.failures import Unserved, internal_error, wrong_method
from estimand.runtime.logs import describe_fault
from estimand.runtime.worker import Outcome

# The server copies what a reader has not yet taken, so it is given this much at a time.
_PIECE_BYTES = 2**18


class OutcomeResponse(Response):
    """A worker's answer, which counts against the queue's bytes until it is sent or abandoned."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.body, outcome.status, media_type=outcome.media_type)
        self._release = outcome.release

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"type": "http.response.start", "status": self.status_code}
        try:
            await send(start | {"headers": self.raw_headers})
            for begin in range(0, len(self.body), _PIECE_BYTES):
                end = begin + _PIECE_BYTES
                piece, more = bytes(self.body[begin:end]), end < len(self.body)
                await send({"type": "http.response.body", "body": piece, "more_body": more})
                if more:
                    # `send` never yields to other requests while a fast client keeps up.
                    await asyncio.sleep(0)
        finally:
            self.body = b""
            self._release()


def respond(reply: Reply, headers: dict[str, str] | None = None) -> Response:
    return Response(reply.body, reply.status, headers, reply.media_type)


async def explain(request: Request, error: Exception) -> Response:
    """The problem document for any exception."""
    if isinstance(error, HTTPException) and request.url.path == request.scope.get("root_path"):
        return RedirectResponse(f"{request.url.path}/")
    exchange = Exchange.of(request.scope)
    if isinstance(error, Refusal):
        reply, headers = refusal_reply(error), None
    else:
        unserved = _as_unserved(error)
        reply, headers, exchange.fault = unserved.reply, unserved.headers, unserved.fault
    exchange.code = reply.code
    # The exception lives until its answer is sent, and its frames would keep the body as long.
    error.__traceback__ = None
    return respond(reply, headers)


def _as_unserved(error: Exception) -> Unserved:
    if isinstance(error, Unserved):
        return error
    if not isinstance(error, HTTPException):
        return internal_error(describe_fault(error))
    if error.status_code == 405:
        return wrong_method((error.headers or {}).get("Allow", "GET, HEAD"))
    return Unserved("not_found", "there is no such path; /docs lists them all")
