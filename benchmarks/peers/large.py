"""One large request through HTTP: a million values, or 100,000 × 50 for `logistic`."""

from benchmarks.peers import data
from benchmarks.peers.machine import our_server
from benchmarks.peers.run import answered, at_least, duration, figure, gap, send, table, timed
from benchmarks.peers.wrapper import their_server

TARGETS = {"weibull": 8, "student_t": 8, "gev": 8, "gamma": 2.5, "logistic": 2.5}


def row(run, name, ours, theirs):
    if name == "logistic":
        body = data.regression("bernoulli", 100_000, 50)
    else:
        body = data.sample(name, 1_000_000)
    request = data.post("/v1/mle", body)
    us = timed(lambda: answered(send(ours, request)))
    them = timed(lambda: answered(send(theirs, request)))
    run.check(f"large {name}", gap(us.result["parameters"], them.result))
    times = [duration(us.seconds), duration(them.seconds)]
    ratio = at_least(them.seconds / us.seconds, TARGETS[name])
    return [name, f"{figure(len(request) / 1e6)} MB", *times, *ratio]


def compare(run):
    if not (names := run.chosen(TARGETS)):
        return
    with our_server() as ours, their_server() as theirs:
        rows = [row(run, name, ours, theirs) for name in names]
    header = ["Row", "Body", "Estimand", "FastAPI around SciPy or statsmodels", "Ratio", "Target"]
    table("Large requests", __doc__, header, rows)
