"""The middleware that every request passes: it is timed, counted, logged, and always answered."""

from collections.abc import Collection
from datetime import UTC, datetime
from time import perf_counter

from fastapi import Request
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from estimand.runtime.exchange import Exchange
from estimand.runtime.failures import ClientGone
from estimand.runtime.lifetime import Runtime
from estimand.runtime.responses import explain

_PROBES = ("/healthz", "/readyz", "/metrics")
# nginx's status for it. It is logged and counted, and never sent.
_CLIENT_GONE = 499


class Gateway:
    def __init__(self, app: ASGIApp, runtime: Runtime, routes: Collection[str]) -> None:
        self._app = app
        self._runtime = runtime
        self._routes = frozenset(routes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        if prefix := self._runtime.settings.root_path:
            scope["root_path"] = prefix
        path = _restore_prefix(scope)
        exchange = Exchange(scope, receive, send, self._runtime.settings.stall_seconds)
        try:
            await self._app(scope, exchange.receive, exchange.send)
        except (ClientGone, ClientDisconnect):
            exchange.status = _CLIENT_GONE
        except Exception as error:
            # FastAPI would answer from outside the other middleware, so without their headers.
            response = await explain(Request(scope), error)
            if not exchange.status:
                await response(scope, exchange.receive, exchange.send)
        finally:
            Exchange.end(scope)
            # Any other path is the caller's own text, and there is no end to them.
            self._record(exchange, scope["method"], path if path in self._routes else "other")

    def _record(self, exchange: Exchange, method: str, route: str) -> None:
        seconds = perf_counter() - exchange.started
        status = exchange.status
        self._runtime.metrics.count(route, status, exchange.code, seconds)
        if exchange.queue_seconds is not None:
            self._runtime.metrics.count_wait(exchange.queue_seconds)
        if status == 200 and route in _PROBES:
            return
        fields: dict[str, object] = {
            "time": datetime.now(UTC),
            "level": "error" if exchange.fault else "warning" if status >= 500 else "info",
            "message": "request",
            "request_id": exchange.id.decode(),
            "method": method,
            "route": route,
            "status": status,
            "code": exchange.code,
            "bytes_in": exchange.received_bytes,
            "ms": int(1e6 * seconds) / 1000,
        }
        if exchange.fault:
            fields["fault"] = exchange.fault
        self._runtime.log.write(fields)


def _restore_prefix(scope: Scope) -> str:
    """Put back a prefix that a proxy took off, as static files need it; give the path within."""
    prefix: str = scope.get("root_path", "")
    if not f"{scope['path']}/".startswith(f"{prefix}/"):
        scope["path"] = prefix + scope["path"]
    return scope["path"].removeprefix(prefix)
