"""One bounded queue over a fixed number of worker processes, and an express lane beside it."""

import asyncio
import logging
import signal
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from time import perf_counter

from estimand.runtime import descriptors, express, memory
from estimand.runtime.child import Work
from estimand.runtime.cores import usable_memory
from estimand.runtime.failures import Unserved, overloaded
from estimand.runtime.settings import Settings
from estimand.runtime.worker import Allowance, Job, Outcome, Worker, WorkerLost

logger = logging.getLogger(__name__)

# A worker that cannot start must not be retried in a busy loop.
_RETRY_SECONDS = 1.0
# A heap keeps its size, which is what repeated large requests want. Once they stop, a fresh
# process is the one sure way to give the memory back.
_SWOLLEN_BYTES = 135 * 2**20
# A run of large requests keeps its worker.
_SWOLLEN_IDLE_SECONDS = 1.0
# Working on a body takes several times its size, so most of a container is left to the workers.
_QUEUE_FRACTION = 0.25


class WorkerPool:
    def __init__(self, work: Work, settings: Settings) -> None:
        self.size = settings.workers
        self.busy = 0
        self.replaced = 0
        self.healthy = False
        """Whether the latest attempt to start a worker succeeded."""
        container = usable_memory()
        queue_bytes = min(settings.queue_bytes, int(_QUEUE_FRACTION * container))
        self.budget = memory.ByteBudget(max(queue_bytes, settings.limits.max_body_bytes))
        share = memory.worker_share(container, self.budget.capacity, self.size)
        self._allowance = Allowance(settings.deadline_seconds, settings.worker_bytes or share)
        self._work = work
        self._settings = settings
        self._express = express.ExpressLane()
        self._idle: list[Worker] = []
        self._waiting: deque[asyncio.Future[Worker]] = deque()
        self._retirements: dict[Worker, asyncio.TimerHandle] = {}

    @property
    def queued(self) -> int:
        return len(self._waiting)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Keep the workers alive; entered once each of them can take a job."""
        roles = [(self._allowance, self._serve_queue)] * self.size
        roles += [(express.ALLOWANCE, self._express.serve)] * min(self.size, express.MOST_WORKERS)
        descriptors.reserve_for(len(roles))
        starts = {asyncio.Event(): role for role in roles}
        keepers = [asyncio.create_task(self._keep(*role, up)) for up, role in starts.items()]
        try:
            for started in starts:
                await started.wait()
            yield
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.wait(keepers)
            self._express.close()

    async def run(self, job: Job) -> Outcome:
        """The outcome of a job. Cancelling the call ends the work, as the deadline does."""
        arrived = perf_counter()
        # An idle worker is the better choice for any job: there, none has to start again.
        may_pass = not self._idle and self._express.admits(job)
        result = await self._try_express(job) if may_pass else None
        if isinstance(result, Outcome):
            return result
        return await self._run_in_turn(job, arrived, offered=result)

    async def _try_express(self, job: Job) -> Outcome | Worker | None:
        attempt = self._express.attempt(job)
        try:
            return await attempt
        except asyncio.CancelledError:
            if not attempt.cancelled() and isinstance(offered := attempt.result(), Worker):
                self._release(offered)
            raise

    async def _run_in_turn(self, job: Job, arrived: float, offered: Worker | None) -> Outcome:
        for _ in range(self.size + 1):
            worker = offered if offered and offered.alive else await self._acquire()
            queue_seconds = perf_counter() - arrived
            self.busy += 1
            try:
                worker.send([job])
                outcome = await worker.receive()
                assert outcome, "only the express lane has a time slice"
                outcome.queue_seconds = queue_seconds
                return outcome
            except WorkerLost as loss:
                if loss.suspect:
                    break
            finally:
                self.busy -= 1
                self._release(worker)
        detail = "the worker was killed, perhaps for want of memory; try again, or send less"
        raise Unserved("internal_error", detail, fault="worker lost")

    async def _acquire(self) -> Worker:
        while True:
            # The worker used last has the warmest caches.
            worker = self._idle.pop() if self._idle else await self._wait_in_line()
            if retirement := self._retirements.pop(worker, None):
                retirement.cancel()
            if worker.alive:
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
        if self._express.offer(worker):
            return
        self._idle.append(worker)
        if worker.peak_bytes > _SWOLLEN_BYTES:
            loop = asyncio.get_running_loop()
            self._retirements[worker] = loop.call_later(_SWOLLEN_IDLE_SECONDS, worker.kill)

    async def _serve_queue(self, worker: Worker) -> None:
        self._release(worker)
        try:
            await worker.disconnected()
        finally:
            if retirement := self._retirements.pop(worker, None):
                retirement.cancel()
            if worker in self._idle:
                self._idle.remove(worker)

    async def _keep(
        self,
        allowance: Allowance,
        serve: Callable[[Worker], Awaitable[None]],
        started: asyncio.Event,
    ) -> None:
        """Have one worker `serve`, and another whenever it is gone."""
        while True:
            try:
                worker = await Worker.start(self._work, allowance, self.budget)
            except (OSError, EOFError):
                self.healthy = False
                if allowance.sliced:
                    self._express.close()
                logger.exception("A worker could not start")
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            self.healthy = True
            started.set()
            try:
                await serve(worker)
                await worker.ended()
                # SIGPROF is how a time slice ends a job that cannot be interrupted.
                if not worker.killed and worker.process.exitcode != -signal.SIGPROF:
                    logger.warning("Worker %s died, and is being replaced", worker.process.pid)
            finally:
                worker.kill()
                await worker.ended()
            self.replaced += 1
