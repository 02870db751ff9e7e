"""The app factory."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.routing import Route

from estimand.api import openapi
from estimand.api.routes import add_operations
from estimand.core.errors import Refusal
from estimand.runtime.dispatch import WorkerRoute
from estimand.runtime.failures import Unserved
from estimand.runtime.gateway import Gateway
from estimand.runtime.lifetime import Runtime
from estimand.runtime.pages import add_pages
from estimand.runtime.responses import explain
from estimand.runtime.settings import Settings

# OTEL_* variables meant for other programs must not make this one open a connection.
_NO_TELEMETRY = {"auto_configure": False, "tracing": False, "metrics": False, "logs": False}


def create_app(
    settings: Settings | None = None, stopping: Callable[[], bool] = lambda: False
) -> FastAPI:
    """The service, configured from the environment unless `settings` are given.

    `stopping()` says whether its server has been told to shut down, which fails /readyz.
    """
    settings = settings or Settings()
    runtime = Runtime(settings)
    app = FastAPIOffline(
        title="Estimand",
        version=version("estimand"),
        description=openapi.DESCRIPTION,
        lifespan=runtime.lifespan,
        exception_handlers=dict.fromkeys((Refusal, Unserved, HTTPException), explain),
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # A result's `posterior` is the next request's `prior`, so they share one type.
        separate_input_output_schemas=False,
        redoc_url=None,
        static_url="/docs/static",
        # Left to itself, the viewer sends the document's address to an online validator.
        swagger_ui_parameters={"validatorUrl": None},
        telemetry=_NO_TELEMETRY,
    )
    app.state.runtime = runtime
    add_operations(app.router, WorkerRoute)
    add_pages(app, runtime, stopping)

    generate = app.openapi
    app.openapi = cache(lambda: openapi.complete(generate()))  # type: ignore[method-assign]

    routes = [route.path for route in app.routes if isinstance(route, Route)]
    app.add_middleware(Gateway, runtime=runtime, routes=routes)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Content-Encoding", "X-Request-ID"],
            expose_headers=["Retry-After", "Server-Timing", "X-Request-ID"],
        )
    return app
