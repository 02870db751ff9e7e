"""Every family × endpoint × kind of data × option, in process, ranked by cost against need.

    export OPENBLAS_NUM_THREADS=1
    python -m benchmarks.breadth --rows 30 1000 --share 0.2
    python -m benchmarks.breadth --rows 1000000 --share 0.005 --cap 60
    python -m benchmarks.breadth --families gev --endpoints mle --kinds censored --profile

A request's need is the CPU time to parse its data as JSON, plus 20 passes of SciPy's log density
over its rows. Sampling and refitting need more than that, so compare those with their own kind.
The run fails if a request raises, does not converge or is refused as invalid.
"""

import argparse
import cProfile
import io
import pstats
import signal
import sys
import time
import timeit
import traceback
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import orjson
from scipy import special, stats

from benchmarks.coverage import TRIALS, TRUTHS
from estimand.api.endpoints import answer
from estimand.core.families import FAMILIES
from estimand.core.limits import Limits

PASSES = 20
ENDPOINTS = {
    "mle": ("/v1/mle", {}),
    "map": ("/v1/map", {}),
    "bayes": ("/v1/bayes", {}),
    "monte_carlo": ("/v1/bayes", {"method": "monte_carlo"}),
    "estimate": ("/v1/estimate", {}),
    "select": ("/v1/select", {}),
    "batch": ("/v1/batch", {}),
    "groups_mle": ("/v1/groups/mle", {}),
    "groups_map": ("/v1/groups/map", {}),
    "groups_bayes": ("/v1/groups/bayes", {}),
    "pooled": ("/v1/groups/bayes", {"pooling": "partial"}),
    "compare": ("/v1/groups/bayes", {"compare": {"baseline": 0}}),
}
KINDS = ("plain", "censored", "binned", "truncated", "weighted", "csv", "regression")
INTERVALS = ("wald", "profile", "bootstrap")
OPTIONS = ("none", "derived", "predict", "curves", *INTERVALS, "robust", "loo")
EXPECTED = ("ok", "no_estimate", "too_large", "capped")


@dataclass(frozen=True)
class Case:
    rows: int
    family: str
    kind: str
    endpoint: str
    option: str

    def __str__(self):
        return f"{self.family} {self.endpoint} {self.kind} {self.option} n={self.rows}"

    def is_offered(self):
        family, endpoint, kind = FAMILIES[self.family], self.endpoint, self.kind
        if kind in ("censored", "binned", "truncated") and not family.takes_censoring:
            return False
        if kind == "regression" and (not family.regressed or endpoint in ("select", "compare")):
            return False
        if self.family == "categorical" and endpoint in ("select", "compare"):
            return False
        if endpoint == "pooled":
            pools = self.family in ("bernoulli", "binomial", "poisson", "normal")
            return pools and kind in ("plain", "weighted", "csv") and self.option in OPTIONS[:2]
        if endpoint in ("batch", "estimate", "select", "compare"):
            return self.option == "none" and (endpoint, kind) != ("batch", "csv")
        if self.option in ("wald", "robust", "loo") and self.family in ("pareto", "uniform"):
            return False
        if self.option in (*INTERVALS, "robust"):
            return endpoint.endswith("mle")
        return self.option != "loo" or endpoint in ("bayes", "monte_carlo")


@dataclass(frozen=True)
class Sample:
    fields: dict
    need: float


def _least_seconds(work):
    return min(timeit.repeat(work, timer=time.thread_time, number=1, repeat=3))


def _dumps(document):
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def _fields(kind, law, rows, rng):
    x = law.rvs(rows, random_state=rng)
    if kind == "censored":
        ends = np.maximum(*law.rvs((2, rows), random_state=rng))
        return {"observations": np.minimum(x, ends), "right_censored": x > ends}
    if kind == "binned":
        # A third of the rows are only known to lie between two quartiles, or beyond the outer ones.
        edges, vague = np.unique(law.ppf([0.25, 0.5, 0.75])), rng.random(rows) < 1 / 3
        place = np.searchsorted(edges, x)
        left, right = vague & (place == 0), vague & (place == len(edges))
        upper = edges[np.minimum(place, len(edges) - 1)]
        return {
            "observations": np.where(vague, edges[np.maximum(place - 1, 0)], x),
            "left_censored": left,
            "right_censored": right,
            "interval_upper": np.where(vague & ~left & ~right, upper, np.nan),
        }
    if kind == "truncated":
        lower = float(law.ppf(0.2))
        while (unseen := x < lower).any():
            x[unseen] = law.rvs(unseen.sum(), random_state=rng)
        return {"observations": x, "truncation": {"lower": lower}}
    if kind == "weighted":
        return {"observations": x, "weights": rng.integers(1, 5, rows)}
    if kind == "regression":
        # Predictors that go with the ranks, so that no model is exactly right.
        score = special.ndtri(stats.rankdata(x) / (rows + 1))
        predictors = {
            "dose": 0.4 * score + rng.normal(size=rows),
            "age": rng.uniform(20, 80, rows),
            "site": rng.choice(["east", "north", "west"], rows).tolist(),
        }
        return {"observations": x, "predictors": predictors}
    return {"observations": x}


@lru_cache(maxsize=1)
def draw_sample(family, kind, rows, seed):
    rng = np.random.default_rng([seed, rows, list(TRUTHS).index(family), KINDS.index(kind)])
    law = TRUTHS[family][1]
    fields = _fields(kind, law, rows, rng)
    if FAMILIES[family].column == "trials":
        fields["trials"] = TRIALS
    text, density = _dumps(fields), law.logpmf if hasattr(law, "logpmf") else law.logpdf
    one_pass = _least_seconds(lambda: density(fields["observations"]))
    return Sample(fields, _least_seconds(lambda: orjson.loads(text)) + PASSES * one_pass)


def _asked(case):
    """The fields of the case's option. Each interval method gets a derived quantity to work on."""
    middle = float(TRUTHS[case.family][1].median())
    derived = {"high": "quantile(0.99)", "beyond": f"sf({middle})"}
    predict = {"at": [middle], "quantiles": [0.1, 0.9]}
    if case.family == "categorical":
        derived, predict = {"odds": "p[1] / p[0]"}, {}
    if case.kind == "regression":
        slope = "coef[1,dose]" if case.family == "categorical" else "coef[dose]"
        derived = {"ratio": f"exp(2 * {slope})"}
        predict["predictors"] = {"dose": [-1, 0, 2], "age": [30, 50, 70], "site": ["east"] * 3}
    return {
        "none": {},
        "derived": {"derived": derived},
        "predict": {"predict": predict},
        **{flag: {flag: True} for flag in ("curves", "robust", "loo")},
        **{method: {"interval_method": method, "derived": derived} for method in INTERVALS},
    }[case.option]


def _as_form(body):
    names = [name for name, value in body.items() if isinstance(value, np.ndarray)]
    table = io.BytesIO()
    columns = np.column_stack([body[name] for name in names])
    np.savetxt(table, columns, "%.12g", ",", header=",".join(names), comments="")
    part = b'--cut\r\nContent-Disposition: form-data; name="%b"%b\r\n\r\n%b\r\n'
    return (
        part % (b"table", b'; filename="table.csv"', table.getvalue())
        + part % (b"request", b"", _dumps(body | {name: name for name in names}))
        + b"--cut--\r\n"
    )


def build_request(case, sample):
    """The path, body and content type."""
    path, fields = ENDPOINTS[case.endpoint]
    body = sample.fields | fields | _asked(case)
    if case.endpoint != "select":
        body["family"] = case.family
    if path.startswith("/v1/groups"):
        body["groups"] = np.arange(case.rows) % max(2, round(case.rows**0.5 / 3))
    if case.endpoint == "compare" and case.family in ("cauchy", "student_t"):
        body["compare"] = body["compare"] | {"quantity": "loc"}
    if case.endpoint == "batch":
        body = {"requests": [{"path": "/v1/mle", "body": body}]}
    if case.kind == "csv":
        return path, _as_form(body), "multipart/form-data; boundary=cut"
    return path, _dumps(body), "application/json"


class Capped(BaseException):
    """Not an Exception, which a batch would catch."""


@contextmanager
def cpu_cap(seconds):
    def stop(*_):
        raise Capped

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@dataclass(frozen=True)
class Outcome:
    case: Case
    seconds: float
    need: float
    status: str
    detail: str

    @property
    def excess(self):
        return self.seconds / self.need


def _problems(reply):
    """The reply if it is a problem; otherwise those of its parts."""
    parts = [reply.get(method, {}) for method in ("mle", "map", "bayes")]
    parts += reply.get("groups", {}).values()
    found = [reply, *(item["body"] for item in reply.get("results", ()))]
    return [each for each in found + [part.get("error", {}) for part in parts] if "code" in each]


def attempt(case, seed, cap, profiler):
    sample = draw_sample(case.family, case.kind, case.rows, seed)
    request, began = build_request(case, sample), time.thread_time()

    def outcome(ended, status, detail=""):
        return Outcome(case, ended - began, sample.need, status, detail)

    try:
        with cpu_cap(cap), profiler:
            reply = answer(*request, Limits())
    except Capped:
        return outcome(time.thread_time(), "capped")
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}:{frame.lineno}"
        return outcome(time.thread_time(), "exception", f"{where} {error!r}")
    ended, problems = time.thread_time(), _problems(orjson.loads(reply.body))
    if not problems:
        return outcome(ended, "ok")
    worst = min(problems, key=lambda problem: problem["code"] in EXPECTED)
    return outcome(ended, worst["code"], worst["detail"])


def _grouped(outcomes, key):
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return groups


def report_costs(outcomes, worst):
    print(f"\n## {outcomes[0].case.rows:,} rows: {len(outcomes):,} requests\n")
    print("| Costliest | CPU ms | × need | Status |\n| --- | --- | --- | --- |")
    for each in sorted(outcomes, key=lambda each: -each.excess)[:worst]:
        print(f"| {each.case} | {1e3 * each.seconds:,.1f} | {each.excess:,.1f} | {each.status} |")
    print("\n| Work | Median ms | Median × need | Worst × need | Which |\n|" + " --- |" * 5)
    by_work = _grouped(outcomes, lambda each: f"{each.case.endpoint} {each.case.option}")
    for work, alike in sorted(by_work.items()):
        top = max(alike, key=lambda each: each.excess)
        print(
            f"| {work} | {1e3 * median(each.seconds for each in alike):,.1f} "
            f"| {median(each.excess for each in alike):,.1f} | {top.excess:,.1f} "
            f"| {top.case.family} {top.case.kind} |"
        )


def report_failures(outcomes):
    failed = (each for each in outcomes if each.status != "ok")
    print("\n## Requests without a whole answer\n")
    for (status, detail), alike in sorted(_grouped(failed, lambda o: (o.status, o.detail)).items()):
        shown = alike[:3] if status in ("no_estimate", "too_large") else alike
        print(f"- {len(alike)} × `{status}` {detail}\n  {'; '.join(str(o.case) for o in shown)}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", type=int, default=[30, 1_000])
    axes = {"families": TRUTHS, "kinds": KINDS, "endpoints": ENDPOINTS, "options": OPTIONS}
    for name, values in axes.items():
        parser.add_argument(f"--{name}", nargs="+", choices=list(values), default=list(values))
    parser.add_argument("--share", type=float, default=1.0, help="of the combinations, at random")
    parser.add_argument("--seed", type=int, default=0, help="of the data and of that choice")
    parser.add_argument("--cap", type=float, default=10.0, help="CPU seconds for each request")
    parser.add_argument("--worst", type=int, default=25, help="how many requests to list")
    parser.add_argument("--profile", action="store_true", help="say where the time went")
    given = parser.parse_args()

    rng, outcomes = np.random.default_rng(given.seed), []
    profiler = cProfile.Profile(time.thread_time) if given.profile else nullcontext()
    for endpoint in given.endpoints:
        attempt(Case(30, "normal", "plain", endpoint, "none"), 0, given.cap, nullcontext())
    for rows in given.rows:
        every = (Case(rows, *each) for each in product(*(getattr(given, name) for name in axes)))
        cases = [case for case in every if case.is_offered() and rng.random() < given.share]
        if found := [attempt(case, given.seed, given.cap, profiler) for case in cases]:
            report_costs(found, given.worst)
            sys.stdout.flush()
        outcomes += found
    report_failures(outcomes)
    if given.profile:
        pstats.Stats(profiler).sort_stats("cumulative").print_stats(40)
    sys.exit(any(each.status not in EXPECTED for each in outcomes))


if __name__ == "__main__":
    main()
