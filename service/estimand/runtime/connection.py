"""The HTTP connection under the app."""

import asyncio
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from estimand.api import problems
from estimand.api.endpoints import Reply

_MAX_HEAD_BYTES = 2**16


class _HeadWithBody:
    """Holds an answer's head until its body follows: a second packet costs more than routing."""

    __slots__ = ("_head", "_transport")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""

    def close(self) -> None:
        self._transport.close()


class Connection(HttpToolsProtocol):
    """Uvicorn's protocol, but with headers bounded in time and size, and errors in our shape."""

    _bytes_without_progress = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._time_the_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_the_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._bytes_without_progress += len(data)
        self._unset_keepalive_if_required()
        self._parse(data)
        if self._bytes_without_progress > _MAX_HEAD_BYTES:
            detail = f"the headers are past the limit of {_MAX_HEAD_BYTES:,} bytes; send fewer"
            self._refuse(problems.problem("too_large", detail))
        elif self.cycle is None or self.cycle.response_complete:
            self._time_the_head()

    def on_headers_complete(self) -> None:
        self._bytes_without_progress = 0
        self._stop_the_timer()
        previous = self.cycle
        super().on_headers_complete()
        posting = self.cycle is not previous and self.scope["method"] == "POST"
        if posting and not self.expect_100_continue:
            self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.transport))

    def on_body(self, body: bytes) -> None:
        self._bytes_without_progress = 0
        super().on_body(body)

    def _should_upgrade(self) -> bool:
        """Leave any request for an upgrade to `_parse`, unstarted."""
        return True

    def _parse(self, data: bytes) -> None:
        try:
            try:
                self.parser.feed_data(data)
            except HttpParserUpgrade as upgrade:
                # Java's client and `curl --http2` offer HTTP/2, and the parser then skips the body.
                head = self._head_without_upgrade()
                self.parser = HttpRequestParser(self)
                self.parser.feed_data(head + data[upgrade.args[0] :])
        except (HttpParserError, HttpParserUpgrade):
            self._refuse(problems.problem("malformed", "the request is not valid HTTP/1.1"))

    def _head_without_upgrade(self) -> bytes:
        fields = (b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade")
        return b"%b %b HTTP/1.1\r\n%b\r\n" % (self.parser.get_method(), self.url, b"".join(fields))

    def _time_the_head(self) -> None:
        if self._head_timer is None:
            self._head_timer = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _stop_the_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None

    def _refuse(self, reply: Reply) -> None:
        if not self.transport.is_closing():
            self.transport.write(
                b"%bcontent-type: %b\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%b"
                % (
                    STATUS_LINE[reply.status],
                    reply.media_type.encode(),
                    len(reply.body),
                    reply.body,
                )
            )
            self.transport.close()
