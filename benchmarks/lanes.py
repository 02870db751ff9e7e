"""Coin updates a second on every core, and their waits beside requests that are short but slow.

python -m benchmarks.lanes [SECONDS FOR EACH STUDY]
"""

import statistics
import sys
import time
from contextlib import ExitStack

import numpy as np

from benchmarks import traffic
from tests.harness import encode, free_port, repeating, run_server, serve

CONNECTIONS, ROUNDS = 64, 3
LEAST_RATIO, LONGEST_MS = 0.35, 50


def processor_seconds(server):
    """Of the listener, and of its workers."""
    own, *workers = (sum(p.cpu_times()[:2]) for p in [server.process, *server.process.children()])
    return np.array([own, sum(workers)])


def throughput(server, request, seconds):
    """Requests a second, and the microseconds that each cost the listener and the workers."""
    with ExitStack() as stack:
        clients = [stack.enter_context(server.client()) for _ in range(CONNECTIONS)]
        count, before, began = 0, processor_seconds(server), time.perf_counter()
        for client in clients:
            client.socket.sendall(request)
        while (elapsed := time.perf_counter() - began) < seconds:
            for client in clients:
                assert client.read().status == 200
                client.socket.sendall(request)
            count += CONNECTIONS
        for client in clients:
            client.read()
    return count / elapsed, *(1e6 * (processor_seconds(server) - before) / count)


def against_an_empty_endpoint(server, seconds):
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.peers.empty:app", "--port", port]
    with run_server([*command, "--no-access-log", "--no-proxy-headers"], port) as empty:
        contenders = {
            "a coin update": (server, traffic.conjugate()),
            "an empty endpoint": (empty, encode("POST", "/empty", traffic.COIN)),
        }
        rounds = [
            [throughput(*contender, seconds / ROUNDS) for contender in contenders.values()]
            for _ in range(ROUNDS)
        ]
    for name, (rate, listener, workers) in zip(contenders, np.median(rounds, axis=0), strict=True):
        print(f"{name}: {rate:.0f} a second; {listener:.0f} µs listening, {workers:.0f} working")
    ratio = statistics.median(ours[0] / theirs[0] for ours, theirs in rounds)
    print(f"  ratio {ratio:.2f}")
    return ratio >= LEAST_RATIO


def waits_beside(server, connections, seconds):
    """Whether the probes were prompt, and how the slow requests ended. Those retry at once."""
    probes = {"/healthz": encode("GET", "/healthz"), "a coin update": traffic.conjugate()}
    waits = {name: [] for name in probes}
    slow = [traffic.posterior(rows=20 + n, min_ess=100_000 + n) for n in range(connections)]
    with repeating(server.port, slow, connections) as outcomes, server.client() as client:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            for name, request in probes.items():
                began = time.perf_counter()
                served = client.send(request).status == 200
                waits[name].append(1000 * (time.perf_counter() - began) if served else np.inf)
                time.sleep(0.005)
    print(f"{connections} connections of short but slow requests, which ended as {dict(outcomes)}")
    tails = []
    for name, times in waits.items():
        median, tail, worst = np.percentile(times, [50, 99, 100], method="nearest")
        print(f"  {name}: median {median:.1f}, 99% {tail:.1f}, worst {worst:.1f} ms")
        tails.append(tail)
    return max(tails) < LONGEST_MS, outcomes


def main(seconds):
    with serve("--queue-requests", 32) as server:
        print(f"ready in {server.seconds_to_ready:.2f} s")
        fast = against_an_empty_endpoint(server, seconds)
        prompt, _ = waits_beside(server, 8, seconds)
        prompt_in_a_flood, outcomes = waits_beside(server, 150, seconds)
    held = fast and prompt and prompt_in_a_flood and outcomes.keys() == {200, 503}
    sys.exit(0 if held else "a target was missed")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 6)
