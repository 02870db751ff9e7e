"""The event loop's handle on one worker process."""

import asyncio
import mmap
import multiprocessing
import pickle
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import Any, Self

from estimand.runtime import child, descriptors, memory
from estimand.runtime.failures import Unserved

# A fork has everything imported already, so it starts in milliseconds. It is safe on Linux only.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
# A long reply is copied in pieces, so that other requests are served between them.
_READ_BYTES = 2**20
# A process can touch some tens of megabytes in this time, and a look costs microseconds.
_WATCH_SECONDS = 0.005


@dataclass(frozen=True, slots=True)
class Job:
    path: str
    content_type: str
    body: bytes | memoryview
    gzipped: bool = False


@dataclass(slots=True)
class Outcome:
    """A `Reply` whose body may lie outside the heap, with the fault behind it, if any."""

    status: int
    body: memoryview
    media_type: str
    code: str | None
    fault: str | None
    release: Callable[[], object]
    """Stops counting the body against the budget; to be called once it is sent or abandoned."""
    queue_seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Allowance:
    """What a worker may spend on a batch."""

    seconds: float
    memory_bytes: int
    """Resident memory, beyond what the process started with."""
    sliced: bool = False
    """Whether each job is also held to a `TimeSlice`."""


class WorkerLost(Exception):
    """The process died with a job in hand, which is `suspect` if it may have been the cause."""

    def __init__(self, suspect: bool) -> None:
        super().__init__()
        self.suspect = suspect


class _Channel(asyncio.StreamReaderProtocol):
    def eof_received(self) -> bool:
        """Close, where a stream would stay half open: that is how an idle death is noticed."""
        super().eof_received()
        return False


class Worker:
    def __init__(
        self,
        process: BaseProcess,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        allowance: Allowance,
        budget: memory.ByteBudget,
    ) -> None:
        self.process = process
        self.peak_bytes = 0
        self.in_batch = False
        """Whether `receive` has more to give."""
        self.killed = False
        self._reader = reader
        self._writer = writer
        self._allowance = allowance
        self._budget = budget
        self._loop = asyncio.get_running_loop()
        self._idle_bytes = 0
        self._watch: asyncio.TimerHandle | None = None
        self._overrun: tuple[str, str] | None = None

    @classmethod
    async def start(cls, work: child.Work, allowance: Allowance, budget: memory.ByteBudget) -> Self:
        """A process that can take a job; OSError or EOFError if none could be started."""
        # Workers are replaced after heavy traffic, and would inherit the heap that it left.
        memory.return_freed_memory()
        with descriptors.using_the_reserve():
            ours, theirs = socket.socketpair()
            arguments = (theirs, work, allowance.memory_bytes, allowance.sliced)
            process = _CONTEXT.Process(target=child.main, args=arguments, daemon=True)
            with theirs:
                process.start()
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(_READ_BYTES)
        try:
            transport, channel = await loop.create_connection(lambda: _Channel(reader), sock=ours)
            writer = asyncio.StreamWriter(transport, channel, reader, loop)
            worker = cls(process, reader, writer, allowance, budget)
            await worker._read_head()
        except BaseException:
            process.kill()
            raise
        worker._idle_bytes = worker._resident_bytes()
        return worker

    @property
    def alive(self) -> bool:
        return not self._writer.is_closing()

    def send(self, jobs: Sequence[Job], together: bool = False) -> None:
        """Start a batch. Its answers come as they are ready, or `together` at its end."""
        head = together, [(job.path, job.content_type, job.gzipped, len(job.body)) for job in jobs]
        bodies = [job.body for job in jobs]
        self._writer.writelines([child.frame_start(head, sum(map(len, bodies))), *bodies])
        self.in_batch = True
        deadline = self._loop.time() + self._allowance.seconds
        self._watch = self._loop.call_later(_WATCH_SECONDS, self._enforce_allowance, deadline)

    async def receive(self) -> Outcome | None:
        """The outcome of the batch's next job, or None if its time slice was not enough.

        After an exception the channel is out of step, so the process is ended.
        """
        try:
            return await self._read_outcome()
        except (EOFError, ConnectionError) as error:
            await self.ended()
            if self._overrun:
                raise Unserved(*self._overrun) from None
            # A socket is reset, rather than ended, if it closes with bytes still unread.
            unread = isinstance(error, ConnectionError)
            stopped = self.process.exitcode == -signal.SIGTERM
            raise WorkerLost(suspect=not (unread or stopped)) from None
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        self.killed = True
        self._end_batch()
        self.process.kill()
        self._writer.transport.abort()

    async def disconnected(self) -> None:
        await asyncio.gather(self._writer.wait_closed(), return_exceptions=True)

    async def ended(self) -> None:
        self._end_batch()
        while self.process.exitcode is None:
            await asyncio.sleep(0.001)

    async def _read_head(self) -> tuple[Any, int]:
        head_size, body_size = child.FRAME.unpack(await self._reader.readexactly(child.FRAME.size))
        return pickle.loads(await self._reader.readexactly(head_size)), body_size

    async def _read_outcome(self) -> Outcome | None:
        head, size = await self._read_head()
        if head is None:
            self._end_batch()
            return None
        status, media_type, code, fault, self.peak_bytes, last = head
        if size <= memory.UNCOUNTED_BYTES:
            body = memoryview(await self._reader.readexactly(size))
            outcome = Outcome(status, body, media_type, code, fault, release=lambda: None)
        else:
            body, release = self._budget.room_for_answer(size)
            outcome = Outcome(status, body, media_type, code, fault, release)
            await self._fill(outcome)
        if last:
            self._end_batch()
        return outcome

    async def _fill(self, outcome: Outcome) -> None:
        try:
            for start in range(0, len(outcome.body), _READ_BYTES):
                end = min(start + _READ_BYTES, len(outcome.body))
                outcome.body[start:end] = await self._reader.readexactly(end - start)
        except BaseException:
            outcome.release()
            raise

    def _end_batch(self) -> None:
        self.in_batch = False
        if self._watch:
            self._watch.cancel()

    def _enforce_allowance(self, deadline: float) -> None:
        # The cap is kept from outside, and on resident memory. Under an rlimit, libraries in C and
        # Rust abort with no reason given, and space that is reserved but never touched counts.
        allowance = self._allowance
        if self._loop.time() > deadline:
            self._overrun = (
                "deadline_exceeded",
                f"the work was stopped after {allowance.seconds:g} s; ask for less,"
                " or raise ESTIMAND_DEADLINE_SECONDS",
            )
        elif self._resident_bytes() - self._idle_bytes > allowance.memory_bytes:
            self._overrun = (
                "too_large",
                f"the request needs more than a worker's {allowance.memory_bytes:,} bytes of"
                " memory; ask for less, or have the operator raise ESTIMAND_WORKER_BYTES",
            )
        if self._overrun:
            self.kill()
        else:
            self._watch = self._loop.call_later(_WATCH_SECONDS, self._enforce_allowance, deadline)

    def _resident_bytes(self) -> int:
        try:
            with (
                descriptors.using_the_reserve(),
                open(f"/proc/{self.process.pid}/statm", "rb") as pages,
            ):
                return int(pages.read().split()[1]) * mmap.PAGESIZE
        except (FileNotFoundError, ProcessLookupError):
            # The process has just ended, or the system is not Linux.
            return 0
