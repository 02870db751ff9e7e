"""A reserve of file descriptors, which connections cannot use up.

It is the gap between the soft limit and the hard one: only the pool ever lifts the first.
"""

import resource
from collections.abc import Iterator
from contextlib import contextmanager

# A worker takes three, and three more while it starts; the rest covers one not yet cleared away.
_FILES_A_WORKER = 10
_reserved = 0


def reserve_for(workers: int) -> None:
    global _reserved
    _reserved = max(_reserved, _FILES_A_WORKER * workers)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, hard - _reserved), hard))


@contextmanager
def using_the_reserve() -> Iterator[None]:
    """The block must not await, or connections would be accepted into the reserve."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    lifted = soft + _reserved
    if hard != resource.RLIM_INFINITY:
        lifted = min(lifted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (lifted, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
