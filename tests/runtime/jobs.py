"""`estimand serve` with stand-in work, so that a test decides how long a request takes.

The body is JSON, perhaps followed by spaces: {"wait_for": path, "answer_bytes": n, ...}.
"""

import gc
import hashlib
import json
import os
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.harness import free_port, run_server

PATH = "/v1/select"


def answer(path, body, content_type, limits, gzipped=False):
    from estimand.api.endpoints import Reply

    order = json.loads(body)
    if "announce" in order:
        Path(order["announce"]).write_text(f"{os.getpid()}\n")
    while "wait_for" in order and not Path(order["wait_for"]).exists():
        time.sleep(0.005)
    if "spin" in order:
        ends = time.thread_time() + order["spin"]
        while time.thread_time() < ends:
            pass
    if "hash_rounds" in order:
        # One long call into C, which no signal handler can interrupt.
        hashlib.pbkdf2_hmac("sha256", b"", b"", order["hash_rounds"])
    if "raise" in order:
        raise {"value": ValueError, "memory": MemoryError}[order["raise"]](order["secret"])
    ballast = b"x" * order.get("ballast", 0)
    time.sleep(order.get("linger", 0))
    cycle = [ballast]
    cycle.append(cycle)
    if "answer_bytes" in order:
        return Reply(200, pattern(order["answer_bytes"]))
    seen = {"pid": os.getpid(), "sha": hashlib.sha256(body).hexdigest(), "ballast": len(ballast)}
    return Reply(200, json.dumps(seen).encode())


def pattern(size):
    return (bytes(range(251)) * (size // 251 + 1))[:size]


@contextmanager
def serve_jobs(*flags):
    port = free_port()
    command = [sys.executable, "-m", "tests.runtime.jobs", "serve", "--port", port, *flags]
    root = Path(__file__).parents[2]
    env = {"PYTHONPATH": f"{root / 'service'}{os.pathsep}{root}", "OPENBLAS_NUM_THREADS": "1"}
    with run_server(command, port, env=env, probe="/readyz") as server:
        yield server


def eventually(condition, seconds=20):
    """The first true value of `condition()`."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.005)
    return value


def metric(server, name):
    with server.client() as client:
        lines = client.get("/metrics").body.decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def assert_problem(response, status, code):
    assert (response.status, response.json().get("code")) == (status, code)
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json().keys() >= {"type", "title", "status", "detail"}


def log_live_exchanges(*_):
    count = sum(type(each).__name__ == "Exchange" for each in gc.get_objects())
    print(json.dumps({"exchanges": count}), file=sys.stderr, flush=True)


if __name__ == "__main__":
    from estimand.api import endpoints
    from estimand.cli import main

    signal.signal(signal.SIGUSR1, log_live_exchanges)
    endpoints.answer = answer
    endpoints.warm_up = lambda: None
    main()
