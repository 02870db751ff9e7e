"""Everything that is read rather than computed: probes, catalogue, metrics, playground."""

from collections.abc import Callable
from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field
from starlette.types import Scope

from estimand.api import endpoints
from estimand.api.result_models import result_model
from estimand.api.routes import failures
from estimand.core.results.catalogue import Catalogue
from estimand.runtime import metrics
from estimand.runtime.failures import overloaded
from estimand.runtime.lifetime import Runtime
from estimand.runtime.responses import respond

_PLAYGROUND = Path(__file__).parents[1] / "playground"
_PLAYGROUND_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
}
_NEEDS_NO_KEY: dict[str, list[str]] = {"security": []}


class Health(BaseModel):
    """The answer of a probe."""

    status: str = Field(description="The service's state.")


class _Playground(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_PLAYGROUND_HEADERS)
        return response


def add_pages(app: FastAPI, runtime: Runtime, stopping: Callable[[], bool]) -> None:
    files = _Playground(directory=_PLAYGROUND, check_dir=False)
    needs_key = [Depends(runtime.keys.check)]

    @app.get(
        "/v1/families",
        summary="The catalogue of families",
        tags=["estimation"],
        dependencies=needs_key,
        response_model=result_model(Catalogue),
        responses=failures([401]),
    )
    async def families() -> Response:
        """Every family with its parameters and default priors, and every kind of prior."""
        return respond(endpoints.families())

    @app.get(
        "/healthz", summary="Whether it is alive", tags=["service"], openapi_extra=_NEEDS_NO_KEY
    )
    async def healthz() -> Health:
        """Answers whenever the listening process does."""
        return Health(status="ok")

    @app.get(
        "/readyz",
        summary="Whether it takes work",
        tags=["service"],
        responses=failures([503]),
        openapi_extra=_NEEDS_NO_KEY,
    )
    async def readyz() -> Health:
        """Fails while the replica stops or cannot start a worker, and not because it is busy."""
        await runtime.started()
        if stopping() or not runtime.pool.healthy:
            raise overloaded("this replica is stopping, or cannot start a worker")
        return Health(status="ok")

    @app.get(
        "/metrics",
        operation_id="metrics",
        summary="Prometheus metrics",
        tags=["service"],
        dependencies=needs_key,
        response_class=PlainTextResponse,
        responses=failures([401]),
    )
    async def scrape() -> Response:
        """Counts and timings of requests, and the state of the queue and the workers."""
        return Response(runtime.metrics.render(), media_type=metrics.MEDIA_TYPE)

    @app.get(
        "/",
        summary="The playground",
        tags=["service"],
        response_class=HTMLResponse,
        openapi_extra=_NEEDS_NO_KEY,
    )
    async def playground(request: Request) -> Response:
        """A page on which to paste numbers or drop a table."""
        return await files.get_response("index.html", request.scope)

    app.mount("/playground", files)
