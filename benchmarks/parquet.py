"""A Parquet table of 1,000,000 × 20 through HTTP, against the same fit in process.

    python -m benchmarks.parquet

In process is `estimand.mle` on the Arrow table that the file was written from. The predictors
are stored as float32: as float64 they would pass the limit on a body's size.
"""

import io
import json
from collections.abc import Callable
from statistics import median
from time import perf_counter

import httpx
import numpy as np
import pyarrow as pa
from pyarrow import parquet
from threadpoolctl import threadpool_limits

import estimand
from tests.harness import Client, encode, serve

ROWS, PREDICTORS, REPEATS = 1_000_000, 19, 3


def seconds(work: Callable[[], object]) -> float:
    work()
    times = []
    for _ in range(REPEATS):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times)


def compare(port: int, family: str, outcome: np.ndarray, stored: dict[str, np.ndarray]) -> None:
    file, table = io.BytesIO(), pa.table({"y": outcome} | stored)
    parquet.write_table(table, file)
    request = {"family": family, "observations": "y", "predictors": list(stored)}
    files, data = {"table": file.getvalue()}, {"request": json.dumps(request)}
    form = httpx.Request("POST", "/", files=files, data=data)
    body, headers = form.read(), {"Content-Type": form.headers["Content-Type"]}
    in_process = seconds(lambda: estimand.mle(table, **request))
    message = encode("POST", "/v1/mle", body, headers)

    def post() -> None:
        with Client(port) as client:
            reply = client.send(message)
        assert reply.status == 200, reply.body

    http = seconds(post)
    print(
        f"{family}: {len(body) / 2**20:.0f} MiB, {in_process:.2f} s in process, "
        f"{http:.2f} s through HTTP, ratio {http / in_process:.2f}"
    )


def main() -> None:
    random = np.random.default_rng(0)
    x = random.standard_normal((PREDICTORS, ROWS), np.float32)
    stored = {f"x{place}": column for place, column in enumerate(x)}
    linear = random.normal(0, 0.2, PREDICTORS) @ x
    # A worker has one thread, so the fit in process gets one too.
    with serve("--workers", 1) as server, threadpool_limits(1):
        compare(server.port, "bernoulli", linear + random.logistic(size=ROWS) > 0, stored)
        compare(server.port, "normal", linear + random.normal(size=ROWS), stored)


if __name__ == "__main__":
    main()
