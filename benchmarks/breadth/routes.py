"""Three ways to send a request. Each is a function from a request to its seconds and its reply."""

import signal
import time
import traceback
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import orjson

import estimand
from estimand.api.endpoints import answer
from estimand.core.limits import Limits
from tests.harness import encode, serve


class Capped(BaseException):
    """Not an Exception, which a batch would catch."""


@contextmanager
def _cpu_cap(seconds):
    def stop(*_):
        raise Capped

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _timed_here(work, read, cap, profiler):
    """The processor time of `work`, and its result as a document."""
    began = time.thread_time()
    try:
        with _cpu_cap(cap), profiler:
            result = work()
    except Capped:
        problem = {"code": "deadline_exceeded", "detail": ""}
    except estimand.Refusal as refusal:
        problem = {"code": refusal.code, "detail": str(refusal)}
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}:{frame.lineno}"
        problem = {"code": "internal_error", "detail": f"{where} {error!r}"}
    else:
        return time.thread_time() - began, read(result)
    return time.thread_time() - began, problem


@contextmanager
def in_process(cap, profiler):
    """From bytes to bytes, as a worker does it."""

    def send(request):
        work = partial(answer, request.path, *request.encode(), Limits())
        return _timed_here(work, lambda reply: orjson.loads(reply.body), cap, profiler)

    yield send


@contextmanager
def from_python(cap, profiler):
    """`import estimand`, with NumPy columns."""

    def send(request):
        table, fields = request.split() if request.as_table else (None, request.fields)
        work = partial(getattr(estimand, request.path.rpartition("/")[2]), table, **fields)
        return _timed_here(work, lambda result: result.to_dict(), cap, profiler)

    yield send


def _processor_seconds(server):
    """By process, from the clock that Linux gives as `clock_getcpuclockid(pid)`."""
    seconds = {}
    for process in [server.process, *server.process.children()]:
        with suppress(OSError):  # A worker that passed its deadline has gone.
            seconds[process.pid] = time.clock_gettime(~process.pid << 3 | 2)
    return seconds


@contextmanager
def over_http(cap, _profiler):
    """A server of one worker on loopback, and the processor time of all its processes."""
    with serve("--workers", 1, env={"ESTIMAND_DEADLINE_SECONDS": str(cap)}) as server:

        def send(request):
            body, content_type = request.encode()
            message = encode("POST", request.path, body, {"Content-Type": content_type})
            with server.client() as client:
                before = _processor_seconds(server)
                reply = orjson.loads(client.send(message).body)
                after = _processor_seconds(server)
            if reply.get("code") == "deadline_exceeded":
                return float(cap), reply
            return sum(after[pid] - before[pid] for pid in before.keys() & after), reply

        yield send


ROUTES = {"process": in_process, "python": from_python, "http": over_http}
