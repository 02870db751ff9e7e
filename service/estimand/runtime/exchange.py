"""One HTTP request and its answer: what is recorded of it, and a bound on each of its waits."""

import asyncio
import itertools
import re
import secrets
from contextlib import suppress
from time import perf_counter

from starlette.types import Message, Receive, Scope, Send

from estimand.runtime.failures import ClientGone, Unserved

_SCOPE_KEY = "estimand.exchange"
# Slower than a poor mobile link: a client below it is only holding on to our memory.
_SLOWEST_BYTES_A_SECOND = 2**14
_SAFE_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_ID_PREFIX = secrets.token_hex(6).encode()
_serial_numbers = itertools.count(1)


class Exchange:
    """Stands between the server's `receive` and `send` and the app."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, stall_seconds: float) -> None:
        scope[_SCOPE_KEY] = self
        self.started = perf_counter()
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.headers.get(b"x-request-id")
        trusted = given and _SAFE_ID.fullmatch(given)
        self.id = given if given and trusted else b"%b-%x" % (_ID_PREFIX, next(_serial_numbers))
        self.declared_bytes = int(self.headers.get(b"content-length", b"").lstrip(b"0") or 0)
        self.received_bytes = 0
        self.status = 0
        self.code: str | None = None
        self.fault: str | None = None
        self.queue_seconds: float | None = None
        self._receive = receive
        self._send = send
        self._stall_seconds = stall_seconds
        self._uploading = self.declared_bytes > 0 or b"transfer-encoding" in self.headers
        self._stalled = False
        self._answer_started = 0.0
        self._sent_bytes = 0

    @staticmethod
    def of(scope: Scope) -> "Exchange":
        return scope[_SCOPE_KEY]

    @staticmethod
    def end(scope: Scope) -> None:
        """Or the scope and the server's `receive` would keep each other, and any unread body."""
        del scope[_SCOPE_KEY]

    async def receive(self) -> Message:
        if not self._uploading:
            return await self._receive()
        try:
            async with asyncio.timeout(self._patience(self.started, self.received_bytes)):
                message = await self._receive()
        except TimeoutError:
            self._stalled = True
            detail = "the body stalled for longer than ESTIMAND_STALL_SECONDS; send it again"
            raise Unserved("request_timeout", detail) from None
        self._uploading = message.get("more_body", False)
        self.received_bytes += len(message.get("body", b""))
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            await self._send(self._with_our_headers(message))
        elif message.get("more_body") or self._sent_bytes:
            await self._send_in_time(message)
        elif self._uploading and not self._stalled:
            await self._send({**message, "more_body": True})
            await self._discard_upload()
            await self._send({"type": "http.response.body"})
        else:
            await self._send(message)

    def _with_our_headers(self, start: Message) -> Message:
        self.status = start["status"]
        self._answer_started = perf_counter()
        timing = b"total;dur=%.3f" % (1000 * (self._answer_started - self.started))
        if self.queue_seconds is not None:
            timing += b", queue;dur=%.3f" % (1000 * self.queue_seconds)
        headers = [
            *start["headers"],
            (b"x-request-id", self.id),
            (b"server-timing", timing),
            (b"x-content-type-options", b"nosniff"),
        ]
        if self._uploading:
            headers.append((b"connection", b"close"))
        return {**start, "headers": headers}

    async def _send_in_time(self, piece: Message) -> None:
        try:
            async with asyncio.timeout(self._patience(self._answer_started, self._sent_bytes)):
                await self._send(piece)
        except TimeoutError:
            raise ClientGone from None
        self._sent_bytes += len(piece.get("body", b""))

    async def _discard_upload(self) -> None:
        """Closing on a client that is still sending would reset it before it reads the refusal."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self._stall_seconds):
                while self._uploading:
                    self._uploading = (await self._receive()).get("more_body", False)

    def _patience(self, began: float, moved_bytes: int) -> float:
        """Seconds to wait for the next piece: a trickle runs out of time as a stall does."""
        behind = perf_counter() - began - moved_bytes / _SLOWEST_BYTES_A_SECOND
        return self._stall_seconds - max(behind, 0)
