"""Processor time of least squares on 100,000 rows, without and with a sandwich."""

import time

import numpy as np

from estimand.core.methods.mle import mle
from estimand.core.problem import Data, Labels, Predictors, Problem

ROWS = 100_000
# Predictors, and clusters.
SHAPES = [(50, None), (50, 100), (50, 25_000), (5, 50_000), (5, ROWS)]


def milliseconds(problem):
    times = []
    for _ in range(3):
        start = time.process_time()
        with np.errstate(all="ignore"):
            mle(problem)
        times.append(time.process_time() - start)
    return 1000 * min(times)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for width, count in SHAPES:
        predictors = Predictors({f"x{j}": rng.normal(size=ROWS) for j in range(width)})
        data = {"observations": rng.normal(size=ROWS), "predictors": predictors}
        labels = count and Labels(rng.permutation(ROWS) % count, tuple(map(str, range(count))))
        plain = milliseconds(Problem(family="normal", data=Data(**data)))
        robust = Problem(family="normal", data=Data(**data, clusters=labels), robust=True)
        print(
            f"{width} predictors, {count} clusters: {plain:.0f} ms, {milliseconds(robust):.0f} ms"
        )
