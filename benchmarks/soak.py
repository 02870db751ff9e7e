"""Memory over many mixed requests, good and bad, no two in a row alike.

python -m benchmarks.soak [REQUESTS]
"""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import traffic
from tests.harness import encode, serve

STAGES = 10
CONNECTIONS = 4
ALLOWED_GROWTH = 1.05


def mixed_request(index):
    """A request and its due status. Names and numbers vary, to fill any cache that has no bound."""

    def post(path, body, status=200):
        return encode("POST", path, body), status

    name = f"n{index}"
    match index % 200:
        case 0:
            return post("/v1/bayes", traffic.lifetimes(50, index))
        case 1:
            return post("/v1/mle", traffic.lifetimes(5_000, index))
        case 2 | 3:
            return post("/v1/map", traffic.logistic(100, 3, index))
        case 4 | 5:
            counts = {"family": "poisson", "observations": [index, 3], "groups": [name, "b"]}
            return post("/v1/groups/bayes", counts)
        case 6 | 7:
            return post("/v1/mle", traffic.COIN | {"prior": None, "derived": {name: f"{index}*p"}})
        case 8 | 9:
            return post("/v1/batch", {"requests": [{"path": "/v1/bayes", "body": traffic.COIN}]})
        case 10:
            return encode("GET", "/metrics"), 200
        case slot if slot < 20:
            return encode("GET", f"/{name}"), 404
        case slot if slot < 30:
            return post("/v1/mle", b'{"%d' % index, 400)
        case slot if slot < 45:
            return post("/v1/mle", {"family": "poisson", "observations": [1], name: 1}, 422)
        case slot if slot < 65:
            return post("/v1/bayes", {"family": "categorical", "observations": [name, "b", "b"]})
        case slot if slot < 85:
            return post("/v1/mle", {"family": "normal", "observations": [index, 0.5, 2]})
        case _:
            return post("/v1/bayes", {"family": "poisson", "observations": [index, 3, 1]})


def send_all(server, indices):
    surprises = Counter()
    with server.client() as client:
        for index in indices:
            request, due = mixed_request(index)
            if (status := client.send(request).status) != due:
                surprises[f"{status} for request {index % 200} of the mix"] += 1
    return surprises


def main(requests):
    stage, surprises, totals = requests // STAGES, Counter(), []
    with serve() as server, ThreadPoolExecutor(CONNECTIONS) as threads:
        began = time.perf_counter()
        for start in range(0, stage * STAGES, stage):
            shares = [range(start + k, start + stage, CONNECTIONS) for k in range(CONNECTIONS)]
            surprises += sum(threads.map(lambda share: send_all(server, share), shares), Counter())
            sizes = server.resident_megabytes()
            totals.append(sum(sizes))
            elapsed = time.perf_counter() - began
            print(f"{start + stage:>9,} requests, {elapsed:4.0f} s: {np.round(sizes, 1)} MB")
        with server.client() as client:
            lines = client.get("/metrics").body.decode().splitlines()
    # A worker that had been replaced would have hidden its leak.
    print(next(line for line in lines if line.startswith("estimand_replaced_workers_total")))
    growth = totals[-1] / totals[1]
    print(f"growth after the first fifth: {growth - 1:+.1%}; surprises: {dict(surprises)}")
    sys.exit(0 if growth < ALLOWED_GROWTH and not surprises else "a target was missed")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000)
