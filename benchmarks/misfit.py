"""How often true models are accused of misfit, and what the checks cost.

python -m benchmarks.misfit registry|known|regressions|awkward|cost [--replicates N]
"""

import argparse
import gc
import json
import pkgutil
import time
from collections import Counter
from contextlib import ExitStack
from importlib import import_module
from unittest import mock

import numpy as np

from benchmarks.awkward import designs
from benchmarks.awkward.design import DESIGNS
from estimand.api.endpoints import answer
from estimand.core.limits import Limits
from tests.core.families.cases import CASES
from tests.support import call, ok

SIZES = (8, 25, 100, 500)
CALLERS = (
    "estimand.core.inference.posterior_results.exact",
    "estimand.core.inference.posterior_results.sampled",
    "estimand.core.inference.checking.criticism",
)


def is_accused(result):
    return any(w["code"] in ("poor_fit", "overdispersion") for w in result.get("warnings", ()))


def registry(replicates, rng):
    """Each member of each family, as groups of one request."""
    accused, fitted = Counter(), Counter()
    for case in CASES:
        for size in SIZES:
            request = {
                "family": case.name,
                "observations": case.reference.rvs(replicates * size, random_state=rng),
                "groups": np.arange(replicates).repeat(size),
                "include": ["estimate"],
            }
            if "trials" in case.values:
                request["trials"] = case.values["trials"]
            results = ok("/v1/groups/mle", request)["groups"].values()
            accused[case.name] += sum(map(is_accused, results))
            fitted[case.name] += sum("warnings" in result for result in results)
    report(accused, fitted)


def known(replicates, rng):
    """The worst case: nothing is estimated, so the fit cannot lean towards the rows."""
    accused, fitted = Counter(), Counter()
    for size in SIZES:
        request = {
            "family": "normal",
            "observations": rng.normal(size=replicates * size),
            "groups": np.arange(replicates).repeat(size),
            "fixed": {"mu": 0, "sigma": 1},
        }
        results = ok("/v1/groups/mle", request)["groups"].values()
        accused[f"{size} rows"], fitted[f"{size} rows"] = sum(map(is_accused, results)), replicates
    report(accused, fitted)


def awkward(replicates, rng):
    """The coverage study's designs. Those with a sandwich are wrong on purpose, and left out."""
    for module in pkgutil.iter_modules(designs.__path__):
        import_module(f"{designs.__name__}.{module.name}")
    accused, fitted = Counter(), Counter()
    for design in (design for design in DESIGNS if "mle" in design.methods):
        for _ in range(replicates):
            request = {**design.simulate(rng).request, "interval_method": "wald"}
            if not request.keys().isdisjoint(("robust", "clusters", "sampling_weights")):
                break
            grouped = "groups" in request
            status, reply = call(f"/v1/{'groups/' * grouped}mle", request)
            if status == 200:
                results = reply["groups"].values() if grouped else [reply]
                accused[design.name] += sum(map(is_accused, results))
                fitted[design.name] += len(results)
    report(accused, fitted)


def regressions(replicates, rng):
    """Rows that each have a distribution of their own: rare, censored, binned or truncated."""

    def simulate(size):
        x = rng.lognormal(sigma=0.6, size=size)
        life, end = rng.weibull(2, size) * np.exp(x / 3), rng.uniform(0, 1.5, size)
        exposure, trials = rng.lognormal(size=size), rng.integers(1, 6, size)
        errors, entry = rng.lognormal(size=size), end / 2
        delayed = np.hypot(entry, life)
        levels = [f"level {level}" for level in rng.integers(size // 8, size=size)]
        kinds = {
            "rare counts": ("poisson", rng.poisson(exposure / 20), {"exposure": exposure}),
            "counts": ("poisson", rng.poisson(np.exp(x / 3)), {}),
            "few trials": ("binomial", rng.binomial(trials, 0.1), {"trials": trials}),
            "binary": ("bernoulli", rng.logistic(size=size) < x - 2, {}),
            "estimates": ("normal", rng.normal(x, errors), {"std_errors": errors}),
            "many levels": ("normal", rng.normal(x), {"predictors": {"x": x, "g": levels}}),
            "censored": ("weibull", np.minimum(life, end), {"right_censored": life > end}),
            "binned": ("weibull", np.floor(life), {"interval_upper": np.floor(life) + 1}),
            "truncated": ("weibull", delayed, {"truncation": {"lower": entry}}),
        }
        for name, (family, y, fields) in kinds.items():
            request = {"family": family, "observations": y, "predictors": {"x": x}} | fields
            yield name, request | {"interval_method": "wald"}

    accused, fitted = Counter(), Counter()
    for size in (40, 400) * replicates:
        for name, request in simulate(size):
            status, reply = call("/v1/mle", request)
            accused[name] += is_accused(reply)
            fitted[name] += status == 200
    report(accused, fitted)


def report(accused, fitted):
    for name, count in fitted.items():
        print(f"{name:48} {accused[name]:4} of {count:6}  {accused[name] / count:.2%}")
    print(f"{'all':48} {accused.total():4} of {fitted.total():6}")


def cost(replicates, rng):
    """Processor time of whole requests, with the checks and without."""

    def sample(family, x, **fields):
        return {"family": family, "observations": x.tolist()} | fields

    def regression(family, count, width):
        x = rng.normal(size=(count, width))
        y = rng.poisson(np.exp(x[:, 0] / 3)) if family == "poisson" else rng.normal(x[:, 0])
        return sample(family, y, predictors={f"x{j}": x[:, j].tolist() for j in range(width)})

    groups = {"groups": np.arange(10_000).repeat(20).tolist()}
    requests = {
        "bernoulli, 100": ("bayes", sample("bernoulli", rng.integers(2, size=100))),
        "poisson, 10": ("bayes", sample("poisson", rng.poisson(4, 10))),
        "poisson, 100": ("bayes", sample("poisson", rng.poisson(4, 100))),
        "normal, 100": ("bayes", sample("normal", rng.normal(size=100))),
        "normal, 100,000": ("bayes", sample("normal", rng.normal(size=100_000))),
        "gamma, 100": ("mle", sample("gamma", rng.gamma(3, size=100))),
        "weibull, 1,000": ("mle", sample("weibull", rng.weibull(2, 1000))),
        "normal, 200 × 3": ("mle", regression("normal", 200, 3)),
        "poisson, 1,000 × 5": ("mle", regression("poisson", 1000, 5)),
        "poisson, 10,000 of 20": (
            "groups/bayes",
            sample("poisson", rng.poisson(4, 200_000)) | groups,
        ),
        "normal, 10,000 of 20": ("groups/mle", sample("normal", rng.normal(size=200_000)) | groups),
    }
    for name, (path, request) in requests.items():
        payload, times = json.dumps(request).encode(), []
        for _ in range(max(3, replicates * 1000 // (1000 + len(request["observations"])))):
            checked = seconds(f"/v1/{path}", payload)
            with ExitStack() as patches:
                for caller in CALLERS:
                    patches.enter_context(mock.patch(f"{caller}.misfit_warnings", no_warnings))
                times.append((checked, seconds(f"/v1/{path}", payload)))
        checked, bare = np.min(times, axis=0) * 1000
        print(f"{path:13} {name:24} {bare:8.2f} ms, and {checked / bare - 1:4.0%} more to check")


def no_warnings(*_, **__):
    return {}


def seconds(path, payload):
    gc.disable()
    start = time.process_time()
    answer(path, payload, "application/json", Limits())
    elapsed = time.process_time() - start
    gc.enable()
    return elapsed


if __name__ == "__main__":
    studies = {study.__name__: study for study in (registry, known, regressions, awkward, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--replicates", type=int, default=100)
    options = parser.parse_args()
    studies[options.study](options.replicates, np.random.default_rng(0))
