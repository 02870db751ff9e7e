"""Where bodies are held, how many bytes of them, and how a process keeps its heap."""

import ctypes
import mmap
import platform
import resource
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress

from estimand.runtime.failures import Unserved, overloaded

UNCOUNTED_BYTES = 2**18
"""Bodies up to this size are outside the budget, so that large ones cannot lock them out."""
# The listener with its connections, and the express workers, whose jobs are too short to grow.
_OVERHEAD_BYTES = 200 * 2**20
# A worker is measured every few milliseconds, and may pass its cap in between.
_USABLE_FRACTION = 0.9
# Below this, ordinary fits would be refused; so small a container needs fewer workers.
_LEAST_WORKER_BYTES = 64 * 2**20
# Up to here the heap is cheaper than a mapping of its own.
_SMALL_BYTES = 2**16
_HUGE_PAGE_BYTES = 2**21
# A fast upload's next pieces, in each of the buffers between its socket and its room.
_IN_TRANSIT_BYTES = 2**21
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def allocate(size: int) -> memoryview:
    """Room for a body.

    Large ones stay off the heap, so that they cost only the pages written, go back to the system
    when dropped, and are not inherited by a worker forked meanwhile.
    """
    if size <= _SMALL_BYTES:
        return memoryview(bytearray(size))
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux":
        pages.madvise(mmap.MADV_DONTFORK)
        if size > _HUGE_PAGE_BYTES:
            # Fewer page faults, for a body that really gets this far; not every kernel offers it.
            with suppress(OSError):
                pages.madvise(mmap.MADV_HUGEPAGE, _HUGE_PAGE_BYTES)
    return memoryview(pages)


def cost(room: memoryview, written: int) -> int:
    """The memory that an upload may take, once the first bytes of its `room` are written."""
    if written <= _HUGE_PAGE_BYTES:
        return written
    return min(written + _HUGE_PAGE_BYTES + _IN_TRANSIT_BYTES, len(room))


class ByteBudget:
    """Counts the bytes held for all requests in progress."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.held = 0
        self._answers = 0

    def require(self, size: int) -> None:
        if self.held + size > self.capacity:
            raise overloaded("the queue holds all the bytes that ESTIMAND_QUEUE_BYTES allows")

    def room_for_answer(self, size: int) -> tuple[memoryview, Callable[[], object]]:
        """Counted room for a large answer, and the call that stops counting it.

        Its reader decides how long it stays. So beside another answer it may take only half of
        what is free, which leaves room for smaller requests however many readers are slow.
        """
        if size > self.capacity:
            raise Unserved(
                "too_large",
                f"the answer has {size:,} bytes and the limit is {self.capacity:,}; ask for less,"
                " or have the operator raise ESTIMAND_QUEUE_BYTES or the container's memory",
            )
        self.require(2 * size if self._answers else size)
        room = allocate(size)
        self.held += size
        self._answers += 1
        # A finalizer runs once: when it is called, or else when the pages are dropped.
        return room, weakref.finalize(room.obj, self._release_answer, size)

    def _release_answer(self, size: int) -> None:
        self.held -= size
        self._answers -= 1


def worker_share(container_bytes: int, queue_bytes: int, workers: int) -> int:
    """How far each worker may grow, so that all of them at once still fit in the container."""
    spare = _USABLE_FRACTION * (container_bytes - queue_bytes - _OVERHEAD_BYTES)
    return max(int(spare / workers), _LEAST_WORKER_BYTES)


def keep_freed_memory(megabytes: int) -> None:
    """Stop glibc from giving large temporaries back, only to fault them in again at once."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, megabytes * 2**20)


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
