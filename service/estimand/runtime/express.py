"""The lane in which small requests pass long ones.

Nothing predicts what a request will cost. It is tried for one time slice, and if that is not
enough it joins the ordinary queue.
"""

import asyncio
import math
from time import perf_counter

from estimand.runtime.failures import Unserved
from estimand.runtime.turns import Ticket, Turns
from estimand.runtime.worker import Allowance, Job, Outcome, Worker, WorkerLost

ALLOWANCE = Allowance(seconds=0.25, memory_bytes=64 * 2**20, sliced=True)
"""The slice counts processor time; these stop a worker that is stuck without using any."""
MOST_WORKERS = 2
"""The listener passes a request on in half the time that the quickest takes to answer."""
# Room for a stored fit to score from. A longer body is seldom decoded and answered within a slice.
_LARGEST_BODY_BYTES = 2**16
# About as many of the quickest requests as fit in a slice.
_LARGEST_BATCH = 16
# Time to answer a burst of a few thousand. Past it, the ordinary queue holds or sheds the excess,
# and clients that retry at once cannot come back often enough to occupy the listener.
_LONGEST_WAIT_SECONDS = 0.5
# A slice that was not enough is wasted, so its shape then rests. That keeps the waste to a sixth
# of a core. A quick request of the same shape waits this long for each slow one ahead of it.
_REST_SECONDS = 0.025
# A slow shape's requests past this many would only hold memory until they were shed.
_LONGEST_SLOW_LINE = 64
# After a worker is lost, answers come one by one for this long, to show which job is the cause.
_WARY_SECONDS = 5.0


class ExpressLane:
    def __init__(self) -> None:
        self._open = False
        """Whether the lane has a worker, or is about to have another."""
        self._turns = Turns()
        self._resting: set[int] = set()
        self._news = asyncio.Event()
        self._wary_until = 0.0

    def admits(self, job: Job) -> bool:
        return self._open and len(job.body) <= _LARGEST_BODY_BYTES

    def attempt(self, job: Job) -> asyncio.Future[Outcome | Worker | None]:
        ticket = Ticket(job, asyncio.get_running_loop().create_future())
        self._turns.add(ticket)
        self._news.set()
        return ticket.result

    def offer(self, worker: Worker) -> bool:
        """Whether a waiting request takes this ordinary worker, which has nothing else to do."""
        if ticket := self._turns.take_oldest():
            ticket.settle(worker)
        return ticket is not None

    def close(self) -> None:
        self._open = False
        self._move_out_older_than(math.inf)

    async def serve(self, worker: Worker) -> None:
        """Feed the worker until it is gone."""
        self._open = True
        gone = asyncio.create_task(worker.disconnected())
        gone.add_done_callback(lambda _: self._news.set())
        while worker.alive:
            self._move_out_older_than(perf_counter() - _LONGEST_WAIT_SECONDS)
            if batch := self._turns.take(_LARGEST_BATCH, passing_over=self._resting):
                await self._run(worker, batch)
            else:
                self._news.clear()
                await self._news.wait()

    async def _run(self, worker: Worker, batch: list[Ticket]) -> None:
        sent, begun = perf_counter(), 0
        # Answers that come together wake the listener once, but hide which job ended a worker.
        together = len(batch) > 1 and sent > self._wary_until
        worker.send([ticket.job for ticket in batch], together)
        try:
            while worker.in_batch:
                if outcome := await worker.receive():
                    outcome.queue_seconds = sent - batch[begun].arrived
                    batch[begun].settle(outcome)
                else:
                    self._prove_slow(batch[begun])
                begun += 1
        except (WorkerLost, Unserved) as loss:
            self._wary_until = perf_counter() + _WARY_SECONDS
            if not together and (isinstance(loss, Unserved) or loss.suspect):
                self._prove_slow(batch[begun])
                begun += 1
        finally:
            self._turns.end_turn(batch[:begun], batch[begun:])
            self._news.set()

    def _prove_slow(self, ticket: Ticket) -> None:
        for each in (ticket, *self._turns.shorten(ticket.shape, _LONGEST_SLOW_LINE)):
            each.settle(None)
        self._resting.add(ticket.shape)
        asyncio.get_running_loop().call_later(_REST_SECONDS, self._end_rest, ticket.shape)

    def _end_rest(self, shape: int) -> None:
        self._resting.discard(shape)
        self._news.set()

    def _move_out_older_than(self, time: float) -> None:
        for ticket in self._turns.take_older_than(time):
            ticket.settle(None)
