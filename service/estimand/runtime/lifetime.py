"""What lives as long as the app does, and how it starts and stops."""

import asyncio
import contextvars
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from estimand.api import endpoints
from estimand.runtime.child import Work
from estimand.runtime.keys import Keys
from estimand.runtime.logs import RequestLog
from estimand.runtime.metrics import Metrics
from estimand.runtime.settings import Settings
from estimand.runtime.worker_pool import WorkerPool


class Runtime:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = settings.limits
        work = Work(endpoints.warm_up, partial(endpoints.answer, limits=self.limits))
        self.pool = WorkerPool(work, settings)
        self.keys = Keys(settings.api_keys or ())
        self.metrics = Metrics(self.pool, self.pool.budget)
        self.log = RequestLog(settings.log_level)
        self._keeper: asyncio.Task[None] | None = None
        self._up = asyncio.Event()

    async def started(self) -> None:
        """Start the workers unless they run. Routes call this, as a mounted app has no lifespan."""
        if self._keeper is None or self._keeper.done():
            self._up = asyncio.Event()
            self._keeper = asyncio.create_task(self._keep_workers(), context=contextvars.Context())
        await self._up.wait()
        if self._keeper.done():
            self._keeper.result()  # raises what kept them from starting

    @asynccontextmanager
    async def lifespan(self, _app: object) -> AsyncIterator[None]:
        await self.started()
        try:
            yield
        finally:
            if self._keeper:
                self._keeper.cancel()
                await asyncio.wait([self._keeper])

    async def _keep_workers(self) -> None:
        """Runs until the lifespan or the event loop cancels it."""
        try:
            # Before the workers are forked, so that they share whatever this loads.
            endpoints.warm_up()
            async with self.pool.running():
                self._up.set()
                await asyncio.Future()
        finally:
            self._up.set()
            self.log.flush()
