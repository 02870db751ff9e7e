"""The kind of route whose request is decoded, validated and answered in a worker process."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.routing import APIRoute

from estimand.core.limits import Limits
from estimand.runtime import memory
from estimand.runtime.exchange import Exchange
from estimand.runtime.failures import ClientGone, unsupported_encoding
from estimand.runtime.lifetime import Runtime
from estimand.runtime.responses import OutcomeResponse
from estimand.runtime.worker import Job

Answered = TypeVar("Answered")

_IS_GZIP = {b"": False, b"identity": False, b"gzip": True, b"x-gzip": True}
# Watching for a disconnect costs a tenth of a small request, and those end before this even when
# a hundred or two wait together.
_UNWATCHED_SECONDS = 0.05


class WorkerRoute(APIRoute):
    """FastAPI's own handler would parse and validate on the event loop, while every request waits.

    This one passes the bytes on. The worker validates them by the route's model, and calls the
    route's function.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self._handle_in_a_worker

    async def _handle_in_a_worker(self, request: Request) -> Response:
        runtime: Runtime = request.app.state.runtime
        exchange = Exchange.of(request.scope)
        await runtime.keys.check(request)
        gzipped = _IS_GZIP.get(exchange.headers.get(b"content-encoding", b"").lower())
        if gzipped is None:
            raise unsupported_encoding()
        content_type = exchange.headers.get(b"content-type", b"").decode("latin-1")
        await runtime.started()
        with _HeldBody(runtime.pool.budget, runtime.limits) as held:
            job = Job(self.path, content_type, await held.read(request, exchange), gzipped)
            outcome = await _while_connected(request, runtime.pool.run(job))
        exchange.code, exchange.fault = outcome.code, outcome.fault
        exchange.queue_seconds = outcome.queue_seconds
        return OutcomeResponse(outcome)


class _HeldBody:
    """A request's body, counted against the queue's bytes until the block ends."""

    def __init__(self, budget: memory.ByteBudget, limits: Limits) -> None:
        self._budget = budget
        self._limits = limits
        self._counted = 0

    def __enter__(self) -> "_HeldBody":
        return self

    def __exit__(self, *_: object) -> None:
        self._budget.held -= self._counted

    async def read(self, request: Request, exchange: Exchange) -> bytes | memoryview:
        declared = exchange.declared_bytes
        self._limits.check("max_body_bytes", declared, "bytes in the body")
        if declared > memory.UNCOUNTED_BYTES:
            self._budget.require(declared)
        piece, more = await self._next_piece(request, 0)
        if not more:
            return piece
        room, size = memory.allocate(declared or self._limits.max_body_bytes), 0
        while True:
            size += len(piece)
            if size > memory.UNCOUNTED_BYTES:
                self._count(memory.cost(room, size))
            room[size - len(piece) : size] = piece
            if not more:
                return room[:size]
            piece, more = await self._next_piece(request, size)

    async def _next_piece(self, request: Request, size: int) -> tuple[bytes, bool]:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientGone
        piece = message.get("body", b"")
        self._limits.check("max_body_bytes", size + len(piece), "bytes in the body so far")
        return piece, message.get("more_body", False)

    def _count(self, size: int) -> None:
        self._budget.require(size - self._counted)
        self._budget.held += size - self._counted
        self._counted = size


async def _while_connected(request: Request, work: Awaitable[Answered]) -> Answered:
    """Cancels the work if the client leaves; the server itself would let it run on."""
    handler = asyncio.current_task()
    assert handler
    watchers: list[asyncio.Task[None]] = []
    timer = handler.get_loop().call_later(
        _UNWATCHED_SECONDS,
        lambda: watchers.append(asyncio.create_task(_cancel_on_disconnect(request, handler))),
    )
    try:
        return await work
    except asyncio.CancelledError:
        if any(watcher.done() for watcher in watchers) and not handler.uncancel():
            raise ClientGone from None
        raise
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()


async def _cancel_on_disconnect(request: Request, handler: asyncio.Task[Any]) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    handler.cancel()
