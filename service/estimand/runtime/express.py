"""The lane in which small requests pass long ones.

Nothing predicts what a request will cost. It is tried for one time slice, and if that is not
enough it joins the ordinary queue.
"""

import asyncio
from collections import deque
from dataclasses import dataclass
from time import perf_counter

from estimand.runtime.failures import Unserved
from estimand.runtime.worker import Allowance, Job, Outcome, Worker, WorkerLost

ALLOWANCE = Allowance(seconds=0.25, memory_bytes=64 * 2**20, sliced=True)
"""The slice counts processor time; these stop a worker that is stuck without using any."""
# A thousand values or so: a longer body is seldom decoded and fitted within a slice.
_LARGEST_BODY_BYTES = 2**13
# Enough to share the cost of waking the worker, and few enough to be cheap to send again.
_LARGEST_BATCH = 32
# Time to try a burst of a few hundred. Past it, the ordinary queue holds or sheds the excess.
_LONGEST_WAIT_SECONDS = 1.0
# A request that was shed comes back, and need not be measured again. It is soon forgotten, since
# a quick one can overrun on a cold worker.
_MEMORY_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class _Ticket:
    job: Job
    arrived: float
    outcome: asyncio.Future[Outcome | None]

    def settle(self, outcome: Outcome | None) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)


class ExpressLane:
    def __init__(self) -> None:
        self._open = False
        """Whether the lane has a worker, or is about to have another."""
        self._waiting: deque[_Ticket] = deque()
        self._arrival = asyncio.Event()
        self._proved_slow: set[int] = set()
        self._wary_until = 0.0

    def admits(self, job: Job) -> bool:
        if not self._open or len(job.body) > _LARGEST_BODY_BYTES:
            return False
        return not self._proved_slow or _fingerprint(job) not in self._proved_slow

    def attempt(self, job: Job) -> asyncio.Future[Outcome | None]:
        """The outcome, or None if the job has to join the ordinary queue."""
        ticket = _Ticket(job, perf_counter(), asyncio.get_running_loop().create_future())
        self._waiting.append(ticket)
        self._arrival.set()
        return ticket.outcome

    def close(self) -> None:
        self._open = False
        while self._waiting:
            self._waiting.popleft().settle(None)

    async def serve(self, worker: Worker) -> None:
        """Feed the worker until it is gone."""
        self._open = True
        gone = asyncio.create_task(worker.disconnected())
        gone.add_done_callback(lambda _: self._arrival.set())
        while worker.alive:
            if batch := self._next_batch():
                await self._run(worker, batch)
            elif not self._waiting:
                self._arrival.clear()
                await self._arrival.wait()

    def _next_batch(self) -> deque[_Ticket]:
        """Newest first, so that a burst of slow requests does not delay those that follow it."""
        stale = perf_counter() - _LONGEST_WAIT_SECONDS
        while self._waiting and self._waiting[0].arrived < stale:
            self._waiting.popleft().settle(None)
        newest = (self._waiting.pop() for _ in range(min(len(self._waiting), _LARGEST_BATCH)))
        return deque(ticket for ticket in newest if not ticket.outcome.cancelled())

    async def _run(self, worker: Worker, batch: deque[_Ticket]) -> None:
        earlier, sent = len(self._waiting), perf_counter()
        # Answers that come together wake the listener once, but hide which job ended a worker.
        together = len(batch) > 1 and sent > self._wary_until
        worker.send([ticket.job for ticket in batch], together)
        try:
            while worker.in_batch:
                if outcome := await worker.receive():
                    outcome.queue_seconds = sent - batch[0].arrived
                    batch.popleft().settle(outcome)
                else:
                    self._move_out(batch.popleft())
        except (WorkerLost, Unserved) as loss:
            self._wary_until = perf_counter() + _MEMORY_SECONDS
            if not together and (isinstance(loss, Unserved) or loss.suspect):
                self._move_out(batch.popleft())
        finally:
            # Those that were not begun go back to their places, behind any that came meanwhile.
            for ticket in batch:
                self._waiting.insert(earlier, ticket)

    def _move_out(self, ticket: _Ticket) -> None:
        fingerprint = _fingerprint(ticket.job)
        self._proved_slow.add(fingerprint)
        loop = asyncio.get_running_loop()
        loop.call_later(_MEMORY_SECONDS, self._proved_slow.discard, fingerprint)
        ticket.settle(None)


def _fingerprint(job: Job) -> int:
    return hash((job.path, bytes(job.body)))
