"""The app factory."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from estimand.api import endpoints
from estimand.runtime.child import Work
from estimand.runtime.gateway import Gateway, Runtime
from estimand.runtime.logs import RequestLog
from estimand.runtime.memory import ByteBudget
from estimand.runtime.metrics import Metrics
from estimand.runtime.pages import create_pages
from estimand.runtime.pool import Pool
from estimand.runtime.settings import Settings


def create_app(settings: Settings, stopping: Callable[[], bool]) -> ASGIApp:
    """The service as an ASGI app; `stopping()` says whether it has been told to shut down."""
    limits = settings.limits
    pool = Pool(Work(endpoints.warm_up, partial(endpoints.answer, limits=limits)), settings)
    budget = ByteBudget(max(settings.queue_bytes, limits.max_body_bytes))
    runtime = Runtime(settings, pool, budget, Metrics(pool, budget), RequestLog(settings.log_level))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # Before the workers are forked, so that they share whatever this loads.
        endpoints.warm_up()
        async with pool.running():
            yield
        runtime.log.flush()

    pages = create_pages(runtime.metrics, lambda: pool.healthy and not stopping(), lifespan)
    gateway = Gateway(runtime, pages, [getattr(route, "path", "") for route in pages.routes])
    if not settings.cors_origins:
        return gateway
    return CORSMiddleware(
        gateway,
        allow_origins=settings.cors_origins,
        allow_methods=["GET", "POST"],
        allow_headers=["Authorization", "X-Request-ID"],
        expose_headers=["Retry-After", "Server-Timing", "X-Request-ID"],
    )
