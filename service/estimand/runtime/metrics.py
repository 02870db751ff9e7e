"""Prometheus metrics. Every request passes through one process, so they cover all workers."""

from collections.abc import Callable, Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.registry import Collector

from estimand.runtime.memory import ByteBudget
from estimand.runtime.worker_pool import WorkerPool

MEDIA_TYPE = CONTENT_TYPE_PLAIN_0_0_4
# The buckets of a duration, from a small request's to a deadline's.
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics(Collector):
    def __init__(self, pool: WorkerPool, budget: ByteBudget) -> None:
        self._pool = pool
        self._budget = budget
        self._registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        requests = Counter(
            "estimand_requests", "Requests ended.", ["route", "status", "code"], registry=registry
        )
        durations = Histogram(
            "estimand_request_seconds",
            "Time from a request's headers to the end of its answer.",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )
        self._waits = Histogram(
            "estimand_queue_seconds", "Waits for a worker.", registry=registry, buckets=_SECONDS
        )
        # Looking labels up costs more than counting does.
        self._requests: Callable[[str, int, str], Counter] = cache(requests.labels)
        self._durations: Callable[[str], Histogram] = cache(durations.labels)

    def count(self, route: str, status: int, code: str | None, seconds: float) -> None:
        self._requests(route, status, code or "").inc()
        self._durations(route).observe(seconds)

    def count_wait(self, seconds: float) -> None:
        self._waits.observe(seconds)

    def collect(self) -> Iterator[Metric]:
        pool = self._pool
        yield GaugeMetricFamily("estimand_workers", "Worker processes.", pool.size)
        yield GaugeMetricFamily("estimand_busy_workers", "Workers on a request.", pool.busy)
        yield GaugeMetricFamily("estimand_queued_requests", "Requests in the queue.", pool.queued)
        yield GaugeMetricFamily("estimand_held_bytes", "Bytes of bodies held.", self._budget.held)
        yield CounterMetricFamily("estimand_replaced_workers", "Workers replaced.", pool.replaced)

    def render(self) -> bytes:
        return generate_latest(self._registry)
