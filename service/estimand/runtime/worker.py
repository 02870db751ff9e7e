"""The event loop's handle on one worker process."""

import asyncio
import multiprocessing
import pickle
import socket
import sys
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from typing import Any, Self

from estimand.runtime import child, memory

# A fork has everything imported already, so it starts in milliseconds. It is safe on Linux only.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
_READ_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class Job:
    path: str
    content_type: str
    body: bytes | memoryview


@dataclass(frozen=True, slots=True)
class Outcome:
    """A `Reply` whose body may lie outside the heap, with the fault behind it, if any."""

    status: int
    body: memoryview
    media_type: str
    code: str | None
    fault: str | None


class WorkerLost(Exception):
    """The process died with a job in hand, which it may not even have begun."""

    def __init__(self, began: bool) -> None:
        super().__init__()
        self.began = began


class Worker:
    def __init__(
        self, process: BaseProcess, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.process = process
        self.peak_bytes = 0
        self.alive = True
        self._reader = reader
        self._writer = writer
        self._pending: asyncio.Future[Outcome] | None = None

    @classmethod
    async def start(cls, work: child.Work) -> Self:
        # Workers are replaced after heavy traffic, and would inherit the heap that it left.
        memory.return_freed_memory()
        ours, theirs = socket.socketpair()
        with theirs:
            reader, writer = await asyncio.open_connection(sock=ours, limit=_READ_BYTES)
            process = _CONTEXT.Process(target=child.main, args=(theirs, work))
            try:
                process.start()
            except OSError:
                writer.close()
                raise
        return cls(process, reader, writer)

    async def prepared(self) -> None:
        """Wait until the process can take a job; EOFError if it died instead."""
        await self._read_frame()

    async def run(self, job: Job) -> Outcome:
        if self._writer.is_closing():
            raise WorkerLost(began=False)
        self._pending = asyncio.get_running_loop().create_future()
        start = child.frame_start((job.path, job.content_type), len(job.body))
        self._writer.writelines([start, job.body])
        try:
            return await self._pending
        finally:
            self._pending = None

    async def listen(self) -> None:
        """Hand each outcome to the request that waits for it, until the process is gone."""
        try:
            while True:
                await self._relay_outcome()
        except ConnectionError:
            # A socket is reset, rather than ended, if it closes with bytes still unread.
            self._fail(WorkerLost(began=False))
        except (EOFError, OSError):
            self._fail(WorkerLost(began=True))

    def kill(self) -> None:
        self.alive = False
        self.process.kill()
        self._writer.transport.abort()

    async def ended(self) -> None:
        while self.process.exitcode is None:
            await asyncio.sleep(0.002)

    def _fail(self, loss: WorkerLost) -> None:
        if self._pending and not self._pending.done():
            self._pending.set_exception(loss)

    async def _relay_outcome(self) -> None:
        (status, media_type, code, fault, self.peak_bytes), body = await self._read_frame()
        if self._pending and not self._pending.done():
            self._pending.set_result(Outcome(status, body, media_type, code, fault))

    async def _read_frame(self) -> tuple[Any, memoryview]:
        head_size, body_size = child.FRAME.unpack(await self._reader.readexactly(child.FRAME.size))
        head = pickle.loads(await self._reader.readexactly(head_size))
        body = memory.allocate(body_size)
        for start in range(0, body_size, _READ_BYTES):
            end = min(start + _READ_BYTES, body_size)
            body[start:end] = await self._reader.readexactly(end - start)
        return head, body
