"""A guard in front of Uvicorn's HTTP protocol, which it reaches only as an `asyncio.Protocol`.

Uvicorn puts no bound on the size of a request's head or on the wait for a first one, drops the
body of a request that offers HTTP/2, and misses a disconnect while requests are pipelined. So it
is given one request at a time, starting with a whole and checked head.
"""

import asyncio
import math
import re
import resource
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, ClassVar, cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from estimand.api.problems import Reply, problem

# Ample for cookies and tokens, and a bound on what an unfinished request can hold.
_MAX_HEAD_BYTES = 2**16
# Enough of an unfinished head to tell that it is some other protocol, such as TLS.
_OPENING_BYTES = 256
# Reading on is the only way to see a disconnect; past this, a pipelining client must wait.
_MOST_UNREAD_BYTES = 2**18
# The rest of the process's files are for workers and pages, and for accepting a probe.
_SHARE_OF_FILES = 0.75
_ON_ANSWERED = "estimand.on_answered"

_END_OF_HEAD = re.compile(rb"\n\r?\n")
_FRAMING = re.compile(rb"\n(content-length|transfer-encoding|upgrade):([^\r\n]*)", re.IGNORECASE)
_UPGRADE_LINE = re.compile(rb"\r\nupgrade:[^\r\n]*", re.IGNORECASE)


def reporting_answers(app: ASGIApp) -> ASGIApp:
    """The app, telling each `Connection` when it may begin its next request."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        finally:
            if scope["type"] == "http":
                scope["state"].pop(_ON_ANSWERED)()

    return call


class _HeadWithBody:
    """A transport that holds the head of a 200 until its body follows, to save a packet."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def writelines(self, pieces: Iterable[bytes]) -> None:
        self.write(b"".join(pieces))

    def flush(self) -> None:
        """For an answer that has no body."""
        if self._head and not self._transport.is_closing():
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Connection(asyncio.Protocol):
    _open: ClassVar[int] = 0
    _idle: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}
    """Those that wait for their client to send or read, longest first, each with its timer."""

    def __init__(self, config: Config, app_state: dict[str, Any], **others: Any) -> None:
        self._state = app_state | {_ON_ANSWERED: self._on_answered}
        self._http = HttpToolsProtocol(config=config, app_state=self._state, **others)
        self._idle_seconds = config.timeout_keep_alive
        self._unread = b""
        self._body_bytes_left: float = 0
        self._answering = False
        self._reading_paused = False
        self._writing_paused = False
        self._ended = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._outgoing = _HeadWithBody(self._transport)
        self._http.connection_made(cast(asyncio.Transport, self._outgoing))
        Connection._open += 1
        most_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if self._idle and self._open > _SHARE_OF_FILES * most_files:
            next(iter(self._idle))._drop()
        self._begin_idling()

    def connection_lost(self, error: Exception | None) -> None:
        Connection._open -= 1
        self._stop_idling()
        self._unread = b""
        self._ended = True
        self._state.clear()  # or the two protocols would keep each other alive
        self._http.connection_lost(error)

    def pause_writing(self) -> None:
        self._writing_paused = True
        self._begin_idling()
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._writing_paused = False
        self._http.resume_writing()
        if self._answering:
            self._stop_idling()
        else:
            self._pass_on()

    def data_received(self, data: bytes) -> None:
        if not self._ended:
            self._unread += data
            self._pass_on()

    def _pass_on(self) -> None:
        if self._transport.is_closing():
            return
        if self._reading_paused:
            self._reading_paused = False
            self._transport.resume_reading()
        if self._unread and not (self._answering or self._body_bytes_left or self._writing_paused):
            self._pass_on_a_head()
        if size := int(min(self._body_bytes_left, len(self._unread))):
            self._body_bytes_left -= size
            self._http.data_received(self._take(size))
        if len(self._unread) > _MOST_UNREAD_BYTES:
            self._reading_paused = True
            self._transport.pause_reading()

    def _pass_on_a_head(self) -> None:
        self._unread = self._unread.lstrip(b"\r\n")
        end = _END_OF_HEAD.search(self._unread, 0, _MAX_HEAD_BYTES)
        head = self._take(end.end()) if end else self._unread[:_OPENING_BYTES]
        if not _is_http(head):
            self._refuse(problem("malformed", "the request is not valid HTTP/1.1"))
        elif end:
            self._stop_idling()
            self._answering = True
            head, self._body_bytes_left = _framed(head)
            self._http.data_received(head)
        elif len(self._unread) >= _MAX_HEAD_BYTES:
            detail = f"the headers are past the limit of {_MAX_HEAD_BYTES:,} bytes; send fewer"
            self._refuse(problem("headers_too_large", detail))

    def _take(self, size: int) -> bytes:
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken

    def _on_answered(self) -> None:
        if self._ended:
            return
        self._outgoing.flush()
        self._answering = False
        self._begin_idling()
        self._pass_on()

    def _begin_idling(self) -> None:
        self._stop_idling()
        self._idle[self] = asyncio.get_running_loop().call_later(self._idle_seconds, self._drop)

    def _stop_idling(self) -> None:
        if timer := self._idle.pop(self, None):
            timer.cancel()

    def _drop(self) -> None:
        self._stop_idling()
        self._transport.abort()

    def _refuse(self, reply: Reply) -> None:
        head = (
            f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}\r\n"
            f"content-type: {reply.media_type}\r\ncontent-length: {len(reply.body)}\r\n"
            "connection: close\r\n\r\n"
        )
        self._transport.write(head.encode() + reply.body)
        # Closing on a client that is still sending would reset it before it reads the refusal.
        self._transport.write_eof()
        self._ended, self._unread = True, b""


def _is_http(head: bytes) -> bool:
    try:
        with suppress(HttpParserUpgrade):
            HttpRequestParser(None).feed_data(head)
    except HttpParserError:
        return False
    return True


def _framed(head: bytes) -> tuple[bytes, float]:
    """A valid head as Uvicorn is to see it, and the bytes of body that follow it."""
    fields = {name.lower(): value for name, value in _FRAMING.findall(head)}
    if b"upgrade" in fields:  # Java's client and `curl --http2` offer HTTP/2
        head = _UPGRADE_LINE.sub(b"", head)
    if b"transfer-encoding" in fields:
        # Only Uvicorn's parser knows where a chunked body ends, so no request may follow one.
        return head.removesuffix(b"\r\n") + b"connection: close\r\n\r\n", math.inf
    return head, int(fields.get(b"content-length", b"").strip().lstrip(b"0") or 0)
