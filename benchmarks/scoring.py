"""Scoring from a stored logistic fit of 50 coefficients: one row, and 100,000.

    python -m benchmarks.scoring

One row goes through HTTP, beside a FastAPI route that does nothing. The many are scored in
process, with intervals, beside statsmodels' `get_prediction(...).summary_frame()`.
"""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from statistics import median

import numpy as np
import statsmodels.api as sm

from estimand.api.operations import OPERATIONS
from estimand.core.limits import Limits
from tests.harness import Client, encode, serve

SLOPES, TRAINING_ROWS, SCORED_ROWS = 49, 5_000, 100_000


def seconds(work, repeats):
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


@contextmanager
def empty_server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "uvicorn", "benchmarks.peers.empty:app", "--port", str(port)]
    with subprocess.Popen([*command, "--log-level", "error"]) as process:
        try:
            for _ in range(200):
                with suppress(ConnectionRefusedError), Client(port):
                    break
                time.sleep(0.1)
            yield port
        finally:
            process.terminate()


def round_trip(port, path, body):
    message = encode("POST", path, body)
    with Client(port) as client:
        assert client.send(message).status == 200
        return seconds(lambda: client.send(message), 500)


def named(x):
    return {f"x{j}": column for j, column in enumerate(x)}


def main():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(SLOPES, TRAINING_ROWS)), rng.normal(size=(SLOPES, SCORED_ROWS))
    y = 1.0 * (rng.normal(0, 0.2, SLOPES) @ x + rng.logistic(size=TRAINING_ROWS) > 0)
    request = {"family": "bernoulli", "observations": y, "predictors": named(x), "store": True}
    fit = OPERATIONS["/v1/mle"].run(request, Limits()).fit

    one = {"fit": fit, "predict": {"predictors": named(new[:, :1].tolist())}}
    with serve("--workers", 1) as server:
        ours = round_trip(server.port, "/v1/predict", one)
    with empty_server() as port:
        empty = round_trip(port, "/empty", {"family": "", "observations": [], "prior": {}})
    print(f"one row: {ours * 1e3:.2f} ms, empty {empty * 1e3:.2f} ms, ratio {ours / empty:.1f}")

    many = {"fit": fit, "predict": {"predictors": named(new)}}
    ours = seconds(lambda: OPERATIONS["/v1/predict"].run(many, Limits()), 3)
    peer = sm.GLM(y, sm.add_constant(x.T), sm.families.Binomial()).fit()
    exog = sm.add_constant(new.T)
    theirs = seconds(lambda: peer.get_prediction(exog).summary_frame(), 3)
    print(f"{SCORED_ROWS:,} rows: {ours * 1e3:.0f} ms, statsmodels {theirs * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
