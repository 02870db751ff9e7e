"""What the sections share: the choice of rows, timing, agreement and tables."""

import statistics
import time
from dataclasses import dataclass, field
from typing import Any

TOLERANCE = 0.25
"""How many standard errors two estimates may differ by: the peers' optimisers stop early."""


@dataclass
class Run:
    rows: list[str] | None
    seeds: int
    offered: set[str] = field(default_factory=set)
    disagreements: list[str] = field(default_factory=list)

    def chosen(self, names):
        self.offered.update(names)
        return [name for name in names if self.rows is None or name in self.rows]

    def check(self, what, gap, tolerance=TOLERANCE):
        """Record a disagreement unless `gap`, in standard errors, is within the tolerance."""
        if not gap <= tolerance:
            self.disagreements.append(f"{what}: {gap:.3g} standard errors apart")


@dataclass(frozen=True)
class Timed:
    seconds: float
    result: Any


def once(work):
    began = time.perf_counter()
    result = work()
    return Timed(time.perf_counter() - began, result)


def timed(work, budget=1.0):
    """The median of three or more calls after a first; the first alone if it takes over 3 s."""
    first = once(work)
    if first.seconds > 3:
        return first
    repeats = max(3, min(50, int(budget / first.seconds)))
    return Timed(statistics.median(once(work).seconds for _ in range(repeats)), first.result)


def send(server, request):
    with server.client(timeout=600) as client:
        return client.send(request)


def answered(response):
    if response.status != 200:
        raise RuntimeError(f"status {response.status}: {response.body[:500].decode()}")
    return response.json()


def gap(parameters, estimates):
    """The farthest of a peer's `estimates` from our `parameters`, in our standard errors."""
    return max(
        abs(parameters[name]["estimate"] - value) / parameters[name]["std_error"]
        for name, value in estimates.items()
    )


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds):
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(1e3 * seconds)} ms"


def at_least(value, target):
    """Two cells: a figure, and whether it meets its target, if it has one."""
    if target is None:
        return [figure(value), ""]
    return [figure(value), f"≥ {target}: {'met' if value >= target else '**missed**'}"]


def under(value, limit):
    return [figure(value), f"< {limit}: {'met' if value < limit else '**missed**'}"]


def table(title, note, header, rows):
    if not rows:
        return
    print(f"\n### {title}\n\n{note}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|", flush=True)
