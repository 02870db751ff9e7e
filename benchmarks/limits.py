"""Each limit at its default, just under and just over, with memory and time capped.

python -m benchmarks.limits [SETTING ...]
"""

import dataclasses
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import psutil

from benchmarks import traffic
from estimand.core.limits import Limits
from tests.harness import encode, serve, watching_memory

MEMORY_CAP = 4 * 2**30
REFUSAL_SECONDS = 5
LIMITS = Limits()
COIN = traffic.COIN
# Counts of work have no size to straddle; `fuzz_costs` studies them.
COUNTED = ("max_work", "max_group_work")


@dataclass(frozen=True)
class Case:
    """`body(n)` asks for more as n grows, and is past the limit at `start`."""

    setting: str
    path: str
    body: Callable[[int], object]
    start: int | None = None
    status_under: int = 200


def zeros_and_ones(size):
    """The most values that a body of this size can hold."""
    opening = b'{"family":"bernoulli","observations":['
    return (opening + b"0,1," * ((size - len(opening) - 3) // 4) + b"1]}").ljust(size)


def normal(rows):
    return traffic.lifetimes(rows) | {"family": "normal"}


def with_levels(rows, levels):
    return normal(rows) | {"predictors": {"site": [f"s{row % levels}" for row in range(rows)]}}


def derived(expression):
    return COIN | {"derived": {"d": expression}}


def predictions(rows):
    new = {"predictors": [[row / rows] for row in range(rows)], "at": [0, 1] * 50}
    return traffic.logistic(100, 1) | {"predict": new}


def grouped(groups):
    labels = list(range(groups))
    return {"family": "poisson", "observations": [1 + g % 7 for g in labels], "groups": labels}


def multilevel(rows, *levels, slopes=0):
    """Normal rows, with a factor for each count of levels."""
    rng = np.random.default_rng(0)
    x = {f"x{j}": rng.normal(size=rows).round(3).tolist() for j in range(slopes)}
    labels = [rng.permutation(rows) % count for count in levels]
    y = rng.normal(size=rows) + sum(rng.normal(size=rows)[each] for each in labels)
    random = {
        f"g{j}": {"labels": each.tolist(), "slopes": list(x), "correlated": False}
        for j, each in enumerate(labels)
    }
    body = {"family": "normal", "observations": y.round(3).tolist(), "random": random}
    return body | ({"predictors": x} if x else {})


def humps(count):
    y = np.random.default_rng(0).normal(10 * np.arange(count), size=(500, count))
    return {"family": "normal", "observations": y.round(3).ravel().tolist(), "components": count}


CASES = [
    Case("max_body_bytes", "/v1/mle", zeros_and_ones),
    Case("max_nesting", "/v1/mle", lambda n: b"[" * n + b"]" * n, status_under=422),
    Case("max_keys", "/v1/mle", lambda n: dict.fromkeys(range(n), 0), status_under=422),
    Case("max_arrays", "/v1/mle", lambda n: b"[%b{}]" % (b"{}," * (n - 2)), status_under=422),
    Case(
        "max_label_length",
        "/v1/mle",
        lambda n: {"family": "categorical", "observations": ["x" * n, *["y"] * 1_000_000]},
    ),
    Case("max_parameters", "/v1/mle", lambda n: with_levels(5_000, n)),
    Case("max_design_cells", "/v1/mle", lambda n: with_levels(n, 100), start=1_100_000),
    Case("max_effects_per_level", "/v1/mle", lambda n: multilevel(3_000, 100, slopes=n - 1)),
    Case("max_levels", "/v1/mle", lambda n: multilevel(2 * n, n)),
    Case("max_crossed_effects", "/v1/mle", lambda n: multilevel(50_000, 5_000, n)),
    Case("max_components", "/v1/mle", humps),
    Case(
        "max_selection_cells",
        "/v1/select",
        lambda n: traffic.lifetimes(n) | {"family": None, "components": [1, 2]},
        start=300_000,
    ),
    Case(
        "max_categories",
        "/v1/bayes",
        lambda n: {"family": "categorical", "observations": list(range(n))},
    ),
    Case("max_groups", "/v1/groups/bayes", grouped),
    Case(
        "max_batch_items",
        "/v1/batch",
        lambda n: {"requests": [{"path": "/v1/bayes", "body": COIN}] * n},
    ),
    Case(
        "max_derived",
        "/v1/bayes",
        lambda n: COIN | {"derived": {f"d{k}": f"p+{k}" for k in range(n)}},
    ),
    Case("max_expression_length", "/v1/bayes", lambda n: derived("p*1.".ljust(n, "0"))),
    Case("max_expression_depth", "/v1/bayes", lambda n: derived("abs(" * n + "p" + ")" * n)),
    Case("max_prediction_cells", "/v1/bayes", predictions, start=10_000),
    Case("max_min_ess", "/v1/bayes", lambda n: traffic.lifetimes(200) | {"min_ess": n}),
    Case("max_draws", "/v1/bayes", lambda n: traffic.lifetimes(200) | {"draws": n}),
    Case(
        "max_bootstrap",
        "/v1/select",
        lambda n: (
            traffic.lifetimes(100) | {"family": None, "families": ["weibull"], "bootstrap": n}
        ),
    ),
    Case(
        "max_bootstrap_cells",
        "/v1/mle",
        lambda n: traffic.lifetimes(n) | {"interval_method": "bootstrap"},
        start=2_000_000,
    ),
    Case(
        "max_answer_values",
        "/v1/groups/bayes",
        lambda n: grouped(n) | {"draws": 10_000},
        start=1_100,
    ),
]


@dataclass(frozen=True)
class Trial:
    n: int
    status: int
    detail: str
    seconds: float
    megabytes: float

    def __str__(self):
        return f"n = {self.n:>11,}: {self.status} {self.seconds:5.2f} s {self.megabytes:5.0f} MB"

    def counted(self, setting):
        """The size that the service found past this limit, if that is why it refused."""
        found = re.search(rf"([\d,]+) is past .*ESTIMAND_{setting.upper()}\b", self.detail)
        return found and int(found[1].replace(",", ""))


def attempt(server, case, n):
    request = encode("POST", case.path, case.body(n))
    # A worker that the last request swelled would be charged to this one.
    while max(server.resident_megabytes()[1:], default=0) > 150:
        time.sleep(0.1)
    with watching_memory(server) as samples, server.client() as client:
        began = time.perf_counter()
        response = client.send(request)
        seconds = time.perf_counter() - began
    detail = "" if response.status == 200 else response.json()["detail"]
    return Trial(n, response.status, detail, seconds, max(map(max, samples)))


def straddle(server, case):
    """Trials within 1% of the limit on each side, found from the counts in the refusals."""
    limit = getattr(LIMITS, case.setting)
    under = attempt(server, case, case.start or limit + 1)
    while counted := under.counted(case.setting):
        under = attempt(server, case, min(under.n - 1, under.n * limit // counted))
    return under, attempt(server, case, under.n + max(1, under.n // 100))


def main(chosen):
    settings = [limit.name for limit in dataclasses.fields(Limits) if limit.name not in COUNTED]
    cases = {case.setting: case for case in CASES}
    missed = []
    print(f"address space capped at {MEMORY_CAP / 2**30:.0f} GiB, time at the default deadline")
    with serve("--workers", 1) as server:
        for process in [server.process, *server.process.children()]:
            process.rlimit(psutil.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        for setting in chosen or settings:
            under, over = straddle(server, cases[setting])
            print(f"{setting:22} under {under}   over {over}", flush=True)
            answered = under.status == cases[setting].status_under
            if not (answered and over.counted(setting) and over.seconds < REFUSAL_SECONDS):
                missed.append(setting)
                print(f"  missed; under: {under.detail[:200]!r}; over: {over.detail[:200]!r}")
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
