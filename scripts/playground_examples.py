"""Simulate the data of three worked examples: `python -m scripts.playground_examples`."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "service/estimand/playground/examples"


def revenue(rng: np.random.Generator) -> Iterable[str]:
    """B sells to more visitors, who spend a little less."""
    yield "checkout,revenue"
    for _ in range(2000):
        for checkout, buying, log_median in (("A", 0.035, 3.8), ("B", 0.045, 3.7)):
            spent = rng.lognormal(log_median, 0.8) * (rng.random() < buying)
            yield f"{checkout},{round(spent, 2):g}"


def latency(rng: np.random.Generator) -> Iterable[str]:
    """Cumulative buckets of milliseconds, where one request in five misses the cache."""
    misses = rng.random(20_000) < 0.2
    times = rng.lognormal(np.where(misses, 5.0, 2.5), np.where(misses, 0.6, 0.5))
    yield "le,requests"
    for edge in (2.5, 5, 10, 15, 25, 50, 75, 100, 150, 250, 500, 1000):
        yield f"{edge},{np.count_nonzero(times <= edge)}"
    yield f"+Inf,{len(times)}"


def grip(rng: np.random.Generator) -> Iterable[str]:
    """Kilograms, on a line of each patient's own."""
    yield "patient,week,grip"
    for patient in range(1, 17):
        level, slope = rng.normal([18, 1.2], [4, 0.5])
        for week in range(8):
            yield f"P{patient:02},{week},{rng.normal(level + slope * week, 1.5):.1f}"


if __name__ == "__main__":
    for simulate in (revenue, latency, grip):
        lines = simulate(np.random.default_rng(1))
        (FOLDER / f"{simulate.__name__}.csv").write_text("\n".join(lines) + "\n", "utf-8")
