"""One bounded queue over a fixed number of worker processes."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from estimand.runtime.child import Work
from estimand.runtime.failures import Unserved, overloaded
from estimand.runtime.settings import Settings
from estimand.runtime.worker import Job, Outcome, Worker, WorkerLost

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
# A heap keeps its size, which is what repeated large requests want. Once they stop, a fresh
# process is the one sure way to give the memory back.
_SWOLLEN_BYTES = 135 * 2**20
_SWOLLEN_IDLE_SECONDS = 1.0


class Pool:
    def __init__(self, work: Work, settings: Settings) -> None:
        self.size = settings.workers
        self.busy = 0
        self.replaced = 0
        self.healthy = False
        """Whether the latest attempt to start a worker succeeded."""
        self._work = work
        self._settings = settings
        self._idle: list[Worker] = []
        self._waiting: deque[asyncio.Future[Worker]] = deque()
        self._retirements: dict[Worker, asyncio.TimerHandle] = {}

    @property
    def queued(self) -> int:
        return len(self._waiting)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the workers alive; entered once the first of them can take a job."""
        started = asyncio.Event()
        keepers = [asyncio.create_task(self._keep_one(started)) for _ in range(self.size)]
        try:
            await started.wait()
            yield
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)

    async def run(self, job: Job, on_start: Callable[[], None]) -> Outcome:
        """The outcome of a job. Cancelling the call ends the work, as the deadline does."""
        for _ in range(self.size + 1):
            try:
                return await self._attempt(job, on_start)
            except WorkerLost as loss:
                # A job that was under way may be what killed the worker, so it is not run again.
                if loss.began:
                    break
        detail = "the worker was killed, perhaps for want of memory; try again, or send less"
        raise Unserved("internal_error", detail, fault="worker lost")

    async def _attempt(self, job: Job, on_start: Callable[[], None]) -> Outcome:
        worker = await self._acquire()
        self.busy += 1
        try:
            on_start()
            async with asyncio.timeout(self._settings.deadline_seconds):
                return await worker.run(job)
        except TimeoutError:
            worker.kill()
            raise Unserved(
                "deadline_exceeded",
                f"the work was stopped after {self._settings.deadline_seconds:g} s; ask for less,"
                " or raise ESTIMAND_DEADLINE_SECONDS",
            ) from None
        except BaseException:
            worker.kill()
            raise
        finally:
            self.busy -= 1
            self._release(worker)

    async def _acquire(self) -> Worker:
        while not self._idle:
            if (worker := await self._wait_in_line()).alive:
                return worker
        # The worker used last has the warmest caches.
        worker = self._idle.pop()
        if retirement := self._retirements.pop(worker, None):
            retirement.cancel()
        return worker

    async def _wait_in_line(self) -> Worker:
        # The place of a worker that is being replaced is a place in the queue meanwhile.
        if self.busy + self.queued >= self.size + self._settings.queue_requests:
            raise overloaded("the queue holds all the requests that ESTIMAND_QUEUE_REQUESTS allows")
        turn: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        try:
            async with asyncio.timeout(self._settings.queue_seconds):
                return await turn
        except (TimeoutError, asyncio.CancelledError) as interruption:
            if not turn.cancelled():
                self._release(turn.result())
            elif turn in self._waiting:
                self._waiting.remove(turn)
            if isinstance(interruption, TimeoutError):
                raise overloaded("no worker came free within ESTIMAND_QUEUE_SECONDS") from None
            raise

    def _release(self, worker: Worker) -> None:
        if not worker.alive:
            return
        while self._waiting:
            if not (turn := self._waiting.popleft()).cancelled():
                turn.set_result(worker)
                return
        self._idle.append(worker)
        if worker.peak_bytes > _SWOLLEN_BYTES:
            loop = asyncio.get_running_loop()
            self._retirements[worker] = loop.call_later(_SWOLLEN_IDLE_SECONDS, self._drop, worker)

    def _drop(self, worker: Worker) -> None:
        worker.kill()
        if retirement := self._retirements.pop(worker, None):
            retirement.cancel()
        if worker in self._idle:
            self._idle.remove(worker)

    async def _keep_one(self, started: asyncio.Event) -> None:
        while True:
            try:
                await self._live_once(started)
                self.replaced += 1
            except (OSError, EOFError):
                self.healthy = False
                logger.exception("A worker could not start")
                await asyncio.sleep(_RETRY_SECONDS)

    async def _live_once(self, started: asyncio.Event) -> None:
        worker = await Worker.start(self._work)
        try:
            await worker.prepared()
            self.healthy = True
            started.set()
            self._release(worker)
            await worker.listen()
            if worker.alive:
                logger.warning("Worker %s died, and is being replaced", worker.process.pid)
        finally:
            self._drop(worker)
            await worker.ended()
