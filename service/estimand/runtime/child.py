"""The inside of a worker process, and the frames that it exchanges with the pool."""

import gc
import itertools
import os
import pickle
import signal
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from estimand.api.endpoints import Reply
from estimand.runtime import memory
from estimand.runtime.failures import Unserved, internal_error
from estimand.runtime.logs import describe_fault

FRAME = struct.Struct("=IQ")
"""A frame starts with two sizes: of a pickled head, and of the raw body that follows it."""
_JOBS_A_FULL_COLLECTION = 1_000


@dataclass(frozen=True, slots=True)
class Work:
    """What a worker does: `prepare()` once, then `answer(path, body, content_type)` for ever."""

    prepare: Callable[[], None]
    answer: Callable[[str, bytes, str], Reply]


def frame_start(head: object, body_size: int) -> bytes:
    pickled = pickle.dumps(head)
    return FRAME.pack(len(pickled), body_size) + pickled


def main(channel: socket.socket, work: Work) -> None:
    _leave_the_parent(channel)
    memory.keep_freed_memory(megabytes=256)
    work.prepare()
    with channel.makefile("rb") as incoming, suppress(ConnectionError):
        channel.sendall(frame_start(None, 0))
        # The collector would walk a million parsed rows again and again while they are built, so
        # it runs only between jobs.
        gc.disable()
        jobs = itertools.count(1)
        while sizes := incoming.read(FRAME.size):
            _serve_one(channel, incoming, sizes, work)
            gc.collect(generation=0 if next(jobs) % _JOBS_A_FULL_COLLECTION else 2)


def _serve_one(channel: socket.socket, incoming: BufferedReader, sizes: bytes, work: Work) -> None:
    head_size, body_size = FRAME.unpack(sizes)
    path, content_type = pickle.loads(incoming.read(head_size))
    body = incoming.read(body_size)
    fault = None
    try:
        reply = work.answer(path, body, content_type)
    except MemoryError as error:
        detail = "the request needs more memory than a worker has; send fewer rows or ask for less"
        reply, fault = Unserved("too_large", detail).reply, describe_fault(error)
    except Exception as error:
        fault = describe_fault(error)
        reply = internal_error(fault).reply
    head = (reply.status, reply.media_type, reply.code, fault, memory.peak_resident_bytes())
    start = frame_start(head, len(reply.body))
    sent = channel.sendmsg([start, reply.body])
    if sent < len(start) + len(reply.body):
        channel.sendall(start[sent:])
        channel.sendall(memoryview(reply.body)[max(0, sent - len(start)) :])


def _leave_the_parent(channel: socket.socket) -> None:
    # Inherited objects are never collected: that would copy their pages and close their files.
    gc.freeze()
    # A terminal or a supervisor signals the whole group; the parent decides when work ends.
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # A copy of a client's socket would keep its connection open after the parent closes it.
    highest = max(map(int, os.listdir("/dev/fd")))
    os.closerange(3, channel.fileno())
    os.closerange(channel.fileno() + 1, highest + 1)
    # When memory runs out, Linux should end a worker and spare the process that can replace it.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
