"""A bound on the processor time of one job, kept inside the process that runs it."""

import contextvars
import signal
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import TypeVar

SLICE_SECONDS = 0.005
"""Several times a small fit. A job that needs more has wasted this much, and delayed others."""
# Python runs a handler only between bytecodes, so a long call into C cannot be interrupted. The
# kernel then ends the process: late enough to be rare, soon enough to keep waits under 50 ms.
_FATAL_SECONDS = 0.015
_RECHECK_SECONDS = 0.001
# These build things that outlive the job, and must not be left half done.
_UNINTERRUPTIBLE = ("importlib", "_frozen_importlib", "pydantic")

Returned = TypeVar("Returned")


class SliceSpent(BaseException):
    """Not an `Exception`, so that no handler of the job's own faults catches it."""


class TimeSlice:
    def __init__(self) -> None:
        self._ends: float | None = None
        self._interrupted = False
        signal.signal(signal.SIGALRM, self._interrupt)
        signal.signal(signal.SIGPROF, signal.SIG_DFL)

    def run(self, job: Callable[[], Returned]) -> Returned:
        """The job's result, or `SliceSpent`."""
        self._ends, self._interrupted = time.thread_time() + SLICE_SECONDS, False
        try:
            signal.setitimer(signal.ITIMER_PROF, _FATAL_SECONDS)
            # Timers of processor time are only as fine as the kernel's tick, so the clock prompts.
            signal.setitimer(signal.ITIMER_REAL, SLICE_SECONDS, _RECHECK_SECONDS)
            # A job may be stopped between setting a context variable and arranging to reset it.
            return contextvars.copy_context().run(job)
        finally:
            self._ends = None
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_PROF, 0)
            # Whatever the job made of it: orjson turns one raised in a callback into a TypeError.
            if self._interrupted:
                raise SliceSpent

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        if self._ends is None or time.thread_time() < self._ends:
            return
        modules = []
        for caller, _line in traceback.walk_stack(frame):
            if caller.f_code is TimeSlice.run.__code__:
                break
            modules.append(caller.f_globals.get("__name__", ""))
        # With no frame above `run`, the job has ended and the timers are being cleared.
        if modules and not any(module.startswith(_UNINTERRUPTIBLE) for module in modules):
            self._interrupted = True
            raise SliceSpent
