"""What a small request can cost: each is answered or refused within 2 s and 500 MB, with no 500.

python -m benchmarks.fuzz_costs 50000 > offenders.txt
python -m benchmarks.fuzz_costs --replay offenders.txt

Requests go one at a time to a real server. An offender is printed as one line of JSON. It takes
about half an hour; to use two cores, run 25000 under each of two seeds.
"""

import argparse
import json
import math
import select
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from benchmarks.fuzz_small_requests import small_requests
from tests.harness import encode, serve

MOST_SECONDS = 2
MOST_BYTES = 500 * 10**6
# A worker starts with under 100 MB, and the server itself refuses growth past this.
WORKER_BYTES = MOST_BYTES - 100 * 10**6
POLL_SECONDS = 0.25


def asks_for_work(body):
    """Whether it asks for more sampling or more refits than it would get unasked."""
    refits = body.get("bootstrap", 2000 if body.get("interval_method") == "bootstrap" else 0)
    return body.get("draws", 0) > 2000 or body.get("min_ess", 0) > 2000 or refits > 20


class WorkerClock:
    """The processor seconds of a server's workers, living and dead."""

    def __init__(self, server):
        self._listener, self._workers, self._listed = server.process, [], -math.inf

    def __call__(self):
        while True:
            dead = self._of_the_dead()
            # Listing them costs more than most requests. A new one is seen within a poll.
            if time.perf_counter() - self._listed > POLL_SECONDS:
                self._workers, self._listed = self._listener.children(), time.perf_counter()
            try:
                living = sum(sum(worker.cpu_times()[:2]) for worker in self._workers)
            except psutil.NoSuchProcess:
                self._listed = -math.inf
                continue
            # One that ended meanwhile would be in neither sum.
            if self._of_the_dead() == dead:
                return dead + living

    def _of_the_dead(self):
        times = self._listener.cpu_times()
        return times.children_user + times.children_system


def measure(server, clock, path, body):
    """The response, seconds and processor seconds. Work that has clearly failed is cut short."""
    before, began = clock(), time.perf_counter()
    with server.client() as client:
        client.socket.sendall(encode("POST", path, body))
        while not (answered := select.select([client.socket], [], [], POLL_SECONDS)[0]):
            if clock() - before > 1.25 * MOST_SECONDS:
                break
        response = client.read() if answered else None
        return response, time.perf_counter() - began, clock() - before


def offence(body, response, seconds, processor, by_the_clock):
    if response and response.status >= 500:
        return f"status {response.status}"
    if asks_for_work(body):
        return None
    if response and b"ESTIMAND_WORKER_BYTES" in response.body:
        return "memory"
    if processor > MOST_SECONDS:
        return "processor time"
    return "wall time" if by_the_clock and seconds > MOST_SECONDS else None


def study(requests, by_the_clock, shown_from):
    statuses, offences, costs = Counter(), Counter(), []
    with serve("--workers", 1, "--worker-bytes", WORKER_BYTES, "--log-level", "error") as server:
        clock = WorkerClock(server)
        for sent, (path, body) in enumerate(requests, 1):
            response, seconds, processor = measure(server, clock, path, body)
            status = response.status if response else "cut short"
            statuses[status] += 1
            if not asks_for_work(body):
                costs.append((seconds, processor))
            if kind := offence(body, response, seconds, processor, by_the_clock):
                offences[kind] += 1
            if kind or processor >= shown_from:
                spent = {"seconds": round(seconds, 2), "processor": round(processor, 2)}
                line = {"offence": kind, "status": status, **spent, "path": path, "body": body}
                print(json.dumps(line), flush=True)
            if sent % 1000 == 0:
                print(
                    f"{sent}: {clock():.0f} s, {dict(statuses)}, {dict(offences)}", file=sys.stderr
                )
        print(server.log.read_text(), end="", file=sys.stderr)
    print(f"{statuses.total()} requests: {dict(statuses)}", file=sys.stderr)
    for name, values in zip(("wall", "processor"), np.transpose(costs), strict=False):
        median, tail, worst = np.percentile(values, [50, 99, 100])
        print(f"{name}: median {median:.3f}, 99% {tail:.2f}, worst {worst:.2f} s", file=sys.stderr)
    print(f"offenders: {dict(offences) or 'none'}", file=sys.stderr)
    return offences


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int, nargs="?", default=50_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--replay", type=Path, help="send the offenders in this file again")
    parser.add_argument("--busy", action="store_true", help="on a busy machine: ignore wall time")
    parser.add_argument("--show", type=float, default=math.inf, help="print all that take so long")
    flags = parser.parse_args()
    if flags.replay:
        lines = map(json.loads, flags.replay.read_text().splitlines())
        requests = [(line["path"], line["body"]) for line in lines]
    else:
        requests = small_requests(flags.count, flags.seed)
    return int(bool(study(requests, not flags.busy, flags.show)))


if __name__ == "__main__":
    sys.exit(main())
