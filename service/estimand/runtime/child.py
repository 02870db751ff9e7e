"""The inside of a worker process, and the frames that it exchanges with the pool.

The pool sends a batch of jobs in one frame, and gets a frame back for each job that is begun.
"""

import ctypes
import gc
import itertools
import multiprocessing
import os
import pickle
import signal
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from pathlib import Path

from threadpoolctl import ThreadpoolController

from estimand.api.problems import Reply
from estimand.runtime import memory
from estimand.runtime.failures import Unserved, internal_error
from estimand.runtime.logs import describe_fault
from estimand.runtime.timeslice import SLICE_SECONDS, SliceSpent, TimeSlice

FRAME = struct.Struct("=IQ")
"""A frame starts with two sizes: of a pickled head, and of the raw body that follows it."""
# A full collection walks every object, which takes longer than a small request.
_BATCHES_A_FULL_COLLECTION = 1_000
# Room for the fit of the largest table, which takes as long again if its pages are faulted in.
_MOST_KEPT_MEGABYTES = 1_024
# From <linux/prctl.h>.
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True, slots=True)
class Work:
    """What a worker does: `prepare()` once, then `answer` for each job."""

    prepare: Callable[[], None]
    answer: Callable[..., Reply]
    """Called as `answer(path, body, content_type, gzipped=...)`."""


def frame_start(head: object, body_size: int) -> bytes:
    pickled = pickle.dumps(head)
    return FRAME.pack(len(pickled), body_size) + pickled


def main(channel: socket.socket, work: Work, cap_bytes: int, sliced: bool) -> None:
    _leave_the_parent(channel)
    # What is kept counts against the cap, so most of the cap is left for the next job.
    memory.keep_freed_memory(megabytes=min(_MOST_KEPT_MEGABYTES, cap_bytes // 2**22))
    # There is a worker for each core, whatever BLAS was told in the program that hosts the app.
    ThreadpoolController().limit(limits=1)
    work.prepare()
    timeslice = TimeSlice() if sliced else None
    with channel.makefile("rb") as incoming, suppress(ConnectionError):
        channel.sendall(frame_start(None, 0))
        # The collector would walk a million parsed rows again and again while they are built, so
        # it runs only between batches.
        gc.disable()
        batches = itertools.count(1)
        while sizes := incoming.read(FRAME.size):
            _serve_batch(channel, incoming, sizes, work, timeslice)
            gc.collect(generation=0 if next(batches) % _BATCHES_A_FULL_COLLECTION else 2)


def _serve_batch(
    channel: socket.socket,
    incoming: BufferedReader,
    sizes: bytes,
    work: Work,
    timeslice: TimeSlice | None,
) -> None:
    head_size, _ = FRAME.unpack(sizes)
    together, heads = pickle.loads(incoming.read(head_size))
    jobs = [
        partial(work.answer, path, incoming.read(size), content_type, gzipped=gzipped)
        for path, content_type, gzipped, size in heads
    ]
    frames = _answers(jobs, timeslice)
    if together:
        channel.sendall(b"".join(itertools.chain.from_iterable(frames)))
        return
    for start, body in frames:
        _send(channel, start, body)


def _answers(
    jobs: Sequence[Callable[[], Reply]], timeslice: TimeSlice | None
) -> Iterator[tuple[bytes, bytes]]:
    """Once a batch has used a slice the rest is dropped, so that the pool can choose afresh."""
    ends = time.thread_time() + SLICE_SECONDS
    for job in jobs:
        try:
            reply, fault = _reply_to(partial(timeslice.run, job) if timeslice else job)
        except SliceSpent:
            yield frame_start(None, 0), b""
            return
        last = job is jobs[-1] or time.thread_time() > ends
        peak_bytes = memory.peak_resident_bytes() if last else 0
        head = (reply.status, reply.media_type, reply.code, fault, peak_bytes, last)
        yield frame_start(head, len(reply.body)), reply.body
        if last:
            return


def _reply_to(job: Callable[[], Reply]) -> tuple[Reply, str | None]:
    try:
        return job(), None
    except MemoryError as error:
        detail = "the request needs more memory than a worker has; send fewer rows or ask for less"
        return Unserved("too_large", detail).reply, describe_fault(error)
    except Exception as error:
        fault = describe_fault(error)
        return internal_error(fault).reply, fault


def _send(channel: socket.socket, start: bytes, body: bytes) -> None:
    sent = channel.sendmsg([start, body])
    if sent < len(start) + len(body):
        channel.sendall(start[sent:])
        channel.sendall(memoryview(body)[max(0, sent - len(start)) :])


def _leave_the_parent(channel: socket.socket) -> None:
    # Inherited objects are never collected: that would copy their pages and close their files.
    gc.freeze()
    signal.set_wakeup_fd(-1)
    # A terminal interrupts the whole group, and the parent then finishes what it has accepted.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux":
        _die_with_the_parent()
        # When memory runs out, Linux should end a worker and spare the process that replaces it.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
    # A copy of a client's socket would keep its connection open after the parent closes it.
    highest = max(map(int, os.listdir("/dev/fd")))
    os.closerange(3, channel.fileno())
    os.closerange(channel.fileno() + 1, highest + 1)


def _die_with_the_parent() -> None:
    """Otherwise a busy worker would learn of that death only when it had an answer to send."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    parent = multiprocessing.parent_process()
    if parent and parent.pid != os.getppid():
        os._exit(0)
