"""Where bodies are held, how many bytes of them, and how workers keep their heap."""

import ctypes
import mmap
import platform
import resource
import sys

from service.runtime.failures import overloaded

_SMALL_BYTES = 2**16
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
    return memoryview(pages)


class ByteBudget:
    """Counts the bytes held for all requests in progress."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.held = 0

    def require(self, size: int) -> None:
        if self.held + size > self.capacity:
            raise overloaded("the queue holds all the bytes that ESTIMAND_QUEUE_BYTES allows")


def keep_freed_memory() -> None:
    """Stop glibc from giving NumPy's temporaries back, only to fault them in on the next call."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


def peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
