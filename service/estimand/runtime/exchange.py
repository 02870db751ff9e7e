"""One HTTP request and its answer, over ASGI, with a bound on every size and every wait."""

import asyncio
import itertools
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import perf_counter

from starlette.types import Message, Receive, Scope, Send

from estimand.api.endpoints import Reply
from estimand.core.limits import Limits
from estimand.runtime import memory
from estimand.runtime.failures import ClientGone, Headers, Unserved
from estimand.runtime.worker import Outcome

_PIECE_BYTES = 2**18
_SLOWEST_BYTES_A_SECOND = 2**14
_SAFE_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_ID_PREFIX = secrets.token_hex(6).encode()
_serial_numbers = itertools.count(1)


class Exchange:
    def __init__(
        self, scope: Scope, receive: Receive, send: Send, budget: memory.ByteBudget, stall: float
    ) -> None:
        self.started = perf_counter()
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given = self.headers.get(b"x-request-id")
        trusted = given and _SAFE_ID.fullmatch(given)
        self.id = given if given and trusted else b"%b-%x" % (_ID_PREFIX, next(_serial_numbers))
        self.status = 0
        self.code: str | None = None
        self.fault: str | None = None
        self.extra_headers: Headers = ()
        self.received = 0
        self.queue_seconds: float | None = None
        self._receive = receive
        self._send = send
        self._budget = budget
        self._stall = stall
        self._held = 0
        self._declared = int(self.headers.get(b"content-length", b"").lstrip(b"0") or 0)
        self._uploading = self._declared > 0 or b"transfer-encoding" in self.headers

    async def read_body(self, limits: Limits) -> bytes | memoryview:
        """The body: as bytes if it came in one piece."""
        limits.check("max_body_bytes", self._declared, "bytes in the body")
        if self._declared > _PIECE_BYTES:
            self._budget.require(self._declared)
        piece = await self._next_piece(limits)
        if not self._uploading:
            return piece
        body = memory.allocate(self._declared or limits.max_body_bytes)
        while True:
            # Small requests go on being answered when large ones have filled the queue.
            if self.received > _PIECE_BYTES:
                self.hold(memory.cost(body, self.received))
            body[self.received - len(piece) : self.received] = piece
            if not self._uploading:
                return body[: self.received]
            piece = await self._next_piece(limits)

    def hold(self, size: int) -> None:
        """Count `size` bytes in all against the queue, or refuse the request."""
        self._budget.require(size - self._held)
        self.account(size)

    def account(self, size: int) -> None:
        """Count `size` bytes in all against the queue, even past its capacity."""
        self._budget.held += size - self._held
        self._held = size

    @asynccontextmanager
    async def while_connected(self) -> AsyncIterator[None]:
        """Cancel the block if the client leaves; the server itself would let it run on."""

        async def watch() -> None:
            await self._receive()
            patience.reschedule(0)

        try:
            async with asyncio.timeout(None) as patience:
                watcher = asyncio.create_task(watch())
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            raise ClientGone from None

    async def respond(self, reply: Reply | Outcome) -> None:
        self.code = reply.code
        body = reply.body
        self.account(len(body))
        headers = [
            (b"content-type", reply.media_type.encode()),
            (b"content-length", b"%d" % len(body)),
            *self.extra_headers,
        ]
        if self._uploading:
            headers.append((b"connection", b"close"))
        await self.send({"type": "http.response.start", "status": reply.status, "headers": headers})
        if len(body) <= _PIECE_BYTES and not self._uploading:
            await self._send({"type": "http.response.body", "body": bytes(body)})
            return
        await self._send_in_pieces(body)
        await self._discard_upload()
        await self._send({"type": "http.response.body"})

    async def send(self, message: Message) -> None:
        """ASGI's `send`, adding the headers that every answer has."""
        if message["type"] == "http.response.start":
            self.status = message["status"]
            timing = b"total;dur=%.3f" % (1000 * (perf_counter() - self.started))
            if self.queue_seconds is not None:
                timing += b", queue;dur=%.3f" % (1000 * self.queue_seconds)
            message["headers"] = [
                *message["headers"],
                (b"x-request-id", self.id),
                (b"server-timing", timing),
                (b"x-content-type-options", b"nosniff"),
            ]
        await self._send(message)

    async def _next_piece(self, limits: Limits) -> bytes:
        try:
            async with asyncio.timeout(self._patience(self.started, self.received)):
                message = await self._receive()
        except TimeoutError:
            detail = "the body stalled for longer than ESTIMAND_STALL_SECONDS; send it again"
            raise Unserved("request_timeout", detail) from None
        if message["type"] == "http.disconnect":
            raise ClientGone
        self._uploading = message.get("more_body", False)
        self.received += len(message["body"])
        limits.check("max_body_bytes", self.received, "bytes in the body so far")
        return message["body"]

    async def _send_in_pieces(self, body: bytes | memoryview) -> None:
        began = perf_counter()
        try:
            for start in range(0, len(body), _PIECE_BYTES):
                piece = bytes(body[start : start + _PIECE_BYTES])
                async with asyncio.timeout(self._patience(began, start)):
                    await self._send(
                        {"type": "http.response.body", "body": piece, "more_body": True}
                    )
                # `send` never yields to other requests while a fast client keeps up.
                await asyncio.sleep(0)
        except TimeoutError:
            raise ClientGone from None

    async def _discard_upload(self) -> None:
        """Closing on a client that is still sending would reset it before it reads the refusal."""
        if self.code == "request_timeout":
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(self._stall):
                while self._uploading:
                    self._uploading = (await self._receive()).get("more_body", False)

    def _patience(self, began: float, moved: int) -> float:
        """Seconds to wait for the next piece: a trickle runs out of time as a stall does."""
        behind = perf_counter() - began - moved / _SLOWEST_BYTES_A_SECOND
        return self._stall - behind if behind > 0 else self._stall
