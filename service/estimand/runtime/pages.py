"""Everything that is read rather than computed: probes, catalogue, spec, viewer, playground."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.types import Lifespan, Scope

from estimand.api import endpoints, spec
from estimand.runtime import metrics
from estimand.runtime.failures import Unserved, overloaded, wrong_method

_PLAYGROUND = Path(__file__).parents[1] / "playground"
# OTEL_* variables meant for other programs must not make this one open a connection.
_NO_TELEMETRY = {"auto_configure": False, "tracing": False, "metrics": False, "logs": False}
_PLAYGROUND_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
}


class _Playground(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_PLAYGROUND_HEADERS)
        return response


def create_pages(
    measures: metrics.Metrics, ready: Callable[[], bool], lifespan: Lifespan[FastAPI]
) -> FastAPI:
    app = FastAPIOffline(
        title="Estimand",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        static_url="/docs/static",
        # Left to itself, the viewer sends the spec's address to an online validator.
        swagger_ui_parameters={"validatorUrl": None},
        exception_handlers={HTTPException: _refuse, Exception: _pass_on},
        telemetry=_NO_TELEMETRY,
    )
    app.openapi = cache(spec.openapi_document)  # type: ignore[method-assign]
    playground = _Playground(directory=_PLAYGROUND, check_dir=False)

    async def page(request: Request) -> Response:
        return await playground.get_response("index.html", request.scope)

    async def families(_: Request) -> Response:
        reply = endpoints.families()
        return Response(reply.body, media_type=reply.media_type)

    async def alive(_: Request) -> Response:
        return Response(orjson.dumps({"status": "ok"}), media_type="application/json")

    async def able(request: Request) -> Response:
        if not ready():
            raise overloaded("this replica is stopping, or cannot start a worker")
        return await alive(request)

    async def prometheus(_: Request) -> Response:
        return Response(measures.render(), media_type=metrics.MEDIA_TYPE)

    app.add_route("/healthz", alive)
    app.add_route("/readyz", able)
    app.add_route("/metrics", prometheus)
    app.add_route("/v1/families", families)
    app.add_route("/", page)
    app.mount("/playground", playground)
    return app


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code == 405:
        raise wrong_method("GET, HEAD")
    raise Unserved("not_found", "there is no such path; /docs lists them all")


async def _pass_on(_: Request, error: Exception) -> Response:
    """Leave the answer to the gateway; FastAPI's own would be plain text."""
    raise error
