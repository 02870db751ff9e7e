"""Start-up, probes while every worker is busy, and ten times the load that can be served.

python -m benchmarks.load [SECONDS FOR EACH STUDY]
"""

import asyncio
import resource
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import traffic
from estimand.runtime.settings import Settings
from tests.harness import encode, repeating, serve, watching_memory

SETTINGS = Settings.model_construct()
OVERLOAD = 10


def idle_memory(server, when):
    time.sleep(3)
    sizes = server.resident_megabytes()
    print(f"idle {when}: {', '.join(f'{size:.0f}' for size in sizes)} MB (listener, workers)")
    return max(sizes) < 150


def probes_during(server, name, request, seconds):
    probes = {"/healthz": encode("GET", "/healthz"), "conjugate": traffic.conjugate()}
    waits = {probe: [] for probe in probes}
    with (
        repeating(server.port, request, 2 * SETTINGS.workers) as outcomes,
        server.client() as client,
    ):
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            for probe, message in probes.items():
                began = time.perf_counter()
                assert client.send(message).status == 200
                waits[probe].append(1000 * (time.perf_counter() - began))
                time.sleep(0.005)
    print(f"every worker busy on {name}, which ended as {dict(outcomes)}")
    for probe, times in waits.items():
        median, tail, worst = np.percentile(times, [50, 99, 100])
        print(f"  {probe}: median {median:.1f}, 99% {tail:.1f}, worst {worst:.1f} ms")
    return outcomes[200] > 0 and all(np.percentile(times, 99) < 50 for times in waits.values())


async def arrivals(port, request, rate, seconds):
    """The outcomes of requests that arrive on a clock, whatever became of the earlier ones."""

    async def one():
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
        except (OSError, EOFError) as error:
            return type(error).__name__
        writer.close()
        return int(head.split()[1])

    began, tasks = time.perf_counter(), []
    for index in range(round(rate * seconds)):
        await asyncio.sleep(began + index / rate - time.perf_counter())
        tasks.append(asyncio.create_task(one()))
    print(f"  offered {len(tasks) / (time.perf_counter() - began):.0f} a second")
    return Counter(await asyncio.gather(*tasks))


def report_overload(outcomes, samples):
    listener, total = max(sizes[0] for sizes in samples), max(map(sum, samples))
    print(f"  outcomes {dict(outcomes)}; peak {listener:.0f} MB listening, {total:.0f} MB in all")
    return outcomes.keys() == {200, 503} and listener < 150 + SETTINGS.queue_bytes / 1e6


def too_many_requests(server, seconds):
    request = traffic.posterior(rows=2_000, min_ess=10_000)
    began = time.perf_counter()
    with repeating(server.port, request, 2 * SETTINGS.workers) as served:
        time.sleep(seconds / 4)
    capacity = served[200] / (time.perf_counter() - began)
    print(f"{OVERLOAD} times a capacity of {capacity:.0f} posteriors a second")
    with watching_memory(server) as samples:
        outcomes = asyncio.run(arrivals(server.port, request, OVERLOAD * capacity, seconds))
    return report_overload(outcomes, samples)


def too_many_bytes(server):
    request = traffic.large_upload(megabytes=100)
    uploads = OVERLOAD * SETTINGS.queue_bytes // len(request)

    def upload():
        with server.client() as client:
            return client.send(request).status

    print(f"{OVERLOAD} times the queue's bytes: {uploads} uploads of 100 MB at once")
    with watching_memory(server) as samples, ThreadPoolExecutor(uploads) as threads:
        outcomes = Counter(threads.map(lambda _: upload(), range(uploads)))
    return report_overload(outcomes, samples)


def main(seconds):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with serve() as server:
        print(f"ready in {server.seconds_to_ready:.2f} s, with {SETTINGS.workers} workers")
        held = [
            server.seconds_to_ready < 2,
            idle_memory(server, "at the start"),
            probes_during(server, "long fits", traffic.posterior(20_000, 50_000), seconds),
            probes_during(server, "100 MB bodies", traffic.large_upload(100), seconds),
            too_many_requests(server, seconds),
            too_many_bytes(server),
            idle_memory(server, "afterwards"),
        ]
    sys.exit(0 if all(held) else "a target was missed")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 20)
