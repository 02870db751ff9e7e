"""The front of the service: it checks keys, runs estimates, and records every request.

It is plain ASGI, because a framework's routing alone costs as much as a small estimate does.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from time import perf_counter

from starlette.types import ASGIApp, Receive, Scope, Send

from estimand.api import endpoints, problems
from estimand.api.endpoints import Reply
from estimand.core.errors import Refusal
from estimand.runtime.exchange import Exchange
from estimand.runtime.failures import ClientGone, Unserved, internal_error, wrong_method
from estimand.runtime.keys import Keys
from estimand.runtime.logs import RequestLog, describe_fault
from estimand.runtime.memory import ByteBudget
from estimand.runtime.metrics import Metrics
from estimand.runtime.pool import Pool
from estimand.runtime.settings import Settings
from estimand.runtime.worker import Job, Outcome

_GUARDED = ("/v1/", "/metrics")
_PROBES = ("/healthz", "/readyz", "/metrics")
_CLIENT_GONE = 499
_LARGEST_ON_THE_LOOP = 2**16


@dataclass(frozen=True, slots=True)
class Runtime:
    settings: Settings
    pool: Pool
    budget: ByteBudget
    metrics: Metrics
    log: RequestLog


class Gateway:
    """Answers the estimating paths itself, and hands the rest to `pages`."""

    def __init__(self, runtime: Runtime, pages: ASGIApp, page_paths: Collection[str]) -> None:
        self._runtime = runtime
        self._pages = pages
        self._limits = runtime.settings.limits
        self._stall = runtime.settings.stall_seconds
        self._keys = Keys(runtime.settings.api_keys) if runtime.settings.api_keys else None
        self._estimating = frozenset(endpoints.PATHS)
        self._routes = self._estimating.union(page_paths)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._pages(scope, receive, send)
            return
        exchange = Exchange(scope, receive, send, self._runtime.budget, self._stall)
        try:
            reply = await self._reply(exchange, scope, receive)
            if reply is not None:
                await exchange.respond(reply)
        except ClientGone:
            exchange.status = _CLIENT_GONE
        finally:
            exchange.account(0)
            self._record(exchange, scope)

    async def _reply(
        self, exchange: Exchange, scope: Scope, receive: Receive
    ) -> Reply | Outcome | None:
        """What to send, or None if `pages` has sent it."""
        path = scope["path"]
        try:
            if self._keys and path.startswith(_GUARDED):
                self._keys.check(exchange.headers.get(b"authorization", b""))
            if path not in self._estimating:
                await self._pages(scope, receive, exchange.send)
                return None
            if scope["method"] != "POST":
                raise wrong_method("POST")
            return await self._estimate(exchange, path)
        except Refusal as refusal:
            return problems.refusal_reply(refusal)
        except Unserved as unserved:
            exchange.fault = unserved.fault
            exchange.extra_headers = unserved.headers
            return unserved.reply
        except ClientGone:
            raise
        except Exception as error:
            exchange.fault = describe_fault(error)
            return None if exchange.status else internal_error(exchange.fault).reply

    async def _estimate(self, exchange: Exchange, path: str) -> Reply | Outcome:
        body = await exchange.read_body(self._limits)
        content_type = exchange.headers.get(b"content-type", b"").decode("latin-1")
        if len(body) <= _LARGEST_ON_THE_LOOP:
            reply = endpoints.answer_if_quick(path, bytes(body), content_type, self._limits)
            if reply is not None:
                return reply
        exchange.hold(len(body))
        queued = perf_counter()

        def note_the_wait() -> None:
            exchange.queue_seconds = perf_counter() - queued
            self._runtime.metrics.count_wait(exchange.queue_seconds)

        async with exchange.while_connected():
            outcome = await self._runtime.pool.run(Job(path, content_type, body), note_the_wait)
        exchange.fault = outcome.fault
        return outcome

    def _record(self, exchange: Exchange, scope: Scope) -> None:
        seconds = perf_counter() - exchange.started
        # Any other path is the caller's own text, and there is no end to them.
        route = scope["path"] if scope["path"] in self._routes else "other"
        status = exchange.status
        self._runtime.metrics.count(route, status, exchange.code, seconds)
        if status == 200 and route in _PROBES:
            return
        fields: dict[str, object] = {
            "time": datetime.now(UTC),
            "level": "error" if exchange.fault else "warning" if status >= 500 else "info",
            "message": "request",
            "request_id": exchange.id.decode(),
            "method": scope["method"],
            "route": route,
            "status": status,
            "code": exchange.code,
            "bytes_in": exchange.received,
            "ms": int(1e6 * seconds) / 1000,
        }
        if exchange.fault:
            fields["fault"] = exchange.fault
        self._runtime.log.write(fields)
