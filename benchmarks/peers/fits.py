"""Maximum likelihood in process, from arrays, with our standard errors and intervals included."""

import tracemalloc
from dataclasses import asdict

import numpy as np

from benchmarks.peers import data, routes
from benchmarks.peers.run import TOLERANCE, at_least, duration, figure, gap, table, timed, under
from estimand.core.methods.mle import mle
from estimand.core.problem import Data, Predictors, Problem

ROWS, SLOPES = 100_000, 50
SAMPLES = ("weibull", "censored_weibull", "student_t", "gev", "negative_binomial")
REGRESSIONS = {
    name + suffix: (family, correlation)
    for name, family in (("linear", "normal"), ("logistic", "bernoulli"), ("poisson", "poisson"))
    for suffix, correlation in (("", 0.0), ("_correlated", 0.9))
}


def our_fit(body):
    columns = {k: v.astype(float) for k, v in body.items() if k not in ("family", "predictors")}
    if "predictors" in body:
        named = {f"x{j + 1}": column for j, column in enumerate(body["predictors"].T.copy())}
        columns["predictors"] = Predictors(named, named=False)
    problem = Problem(family=body["family"], data=Data(**columns))

    def fit():
        with np.errstate(all="ignore"):
            return mle(problem)

    return fit


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def against_fastest(run, name, ours, calls, target=None):
    """A row against the fastest of the peer's `calls` that reaches the same answer."""
    parameters = {key: asdict(value) for key, value in ours.result.parameters.items()}
    tried = {route: timed(call, budget=0.3) for route, call in calls.items()}
    gaps = {route: gap(parameters, theirs.result) for route, theirs in tried.items()}
    agreeing = [route for route in tried if gaps[route] <= TOLERANCE]
    best = min(agreeing or tried, key=lambda route: tried[route].seconds)
    run.check(f"{name}, {best}", gaps[best])
    others = [
        f"{route} {duration(tried[route].seconds)}{'' if route in agreeing else ' (disagrees)'}"
        for route in tried
        if route != best
    ]
    seconds = tried[best].seconds
    ratio = at_least(seconds / ours.seconds, target)
    return [name, duration(ours.seconds), best, duration(seconds), *ratio, ", ".join(others)]


def growth(name):
    fits = [our_fit(data.sample(name, rows)) for rows in (ROWS // 10, ROWS, ROWS * 10)]
    seconds = [duration(timed(fit, budget=0.2).seconds) for fit in fits]
    return [name, *seconds, *(f"{figure(peak_bytes(fit) / 1e6)} MB" for fit in fits)]


def compare(run):
    header = ["Row", "Estimand", "Fastest peer", "Its time", "Ratio", "Target", "Also tried"]
    names, rows = run.chosen(SAMPLES), []
    for name in names:
        body = data.sample(name, ROWS)
        rows.append(against_fastest(run, name, timed(our_fit(body)), routes.for_sample(body), 10))
    table(f"Fits of {ROWS:,} values", __doc__, header, rows)
    sizes = [f"{what}, n = 10{power}" for what in ("Time", "Memory") for power in "⁴⁵⁶"]
    note = "Ours alone. Memory is the peak beyond the data, by tracemalloc."
    table("Growth with n", note, ["Row", *sizes], [growth(name) for name in names])

    rows, memory = [], []
    for name in run.chosen(REGRESSIONS):
        family, correlation = REGRESSIONS[name]
        body = data.regression(family, ROWS, SLOPES, correlation)
        fit = our_fit(body)
        ours = timed(fit)
        rows.append(against_fastest(run, name, ours, routes.by_statsmodels(body), 4))
        rows.append(against_fastest(run, name, ours, routes.by_scikit_learn(body), 1.5))
        if family == "normal":
            rows.append(against_fastest(run, name, ours, routes.by_normal_equations(body)))
        memory.append([name, *under(peak_bytes(fit) / body["predictors"].nbytes, 3)])
    note = (
        "In process; each side has the predictors in its own layout, ours by column. "
        "Correlated predictors have 0.9 between each pair. "
        "statsmodels gives standard errors too; scikit-learn does not."
    )
    table(f"Regressions of {ROWS:,} × {SLOPES}", note, header, rows)
    note = "Our peak by tracemalloc, over the size of the predictor matrix."
    table("Memory of those regressions", note, ["Row", "Multiple", "Target"], memory)
