"""Multilevel maxima through HTTP, with all our intervals, against lme4 and glmmTMB in R.

The peers give profile intervals for sleepstudy and cbpp, and none for the rest. The four named data
sets come with lme4. The three largest rows run only lme4, which is the faster there by far.
"""

import json
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.peers import data
from benchmarks.peers.machine import our_server
from benchmarks.peers.run import answered, at_least, duration, gap, send, table, timed

ROWS, LEVELS = 200_000, 20_000
SCRIPT = Path(__file__).parents[1] / "multilevel" / "speed.R"


@dataclass(frozen=True)
class Row:
    formula: str
    family: str
    request: object
    """From the data's columns."""
    profile: bool = False
    target: int = 5
    peers: tuple = ("lme4", "glmmTMB")


def _request(family, y, columns, predictors, factors, **more):
    return {
        "family": family,
        "observations": y,
        "predictors": {name: columns[name] for name in predictors},
        "random": {name: {"labels": columns[name], **own} for name, own in factors.items()},
        **more,
    }


def _levels(columns, *names):
    """As R orders text."""
    return {name: sorted(set(columns[name])) for name in names}


def _large(family):
    return lambda c: _request(family, c["y"], c, ["x", "u"], {"level": {}})


MODELS = {
    "sleepstudy": Row(
        "Reaction ~ Days + (Days | Subject)",
        "gaussian",
        lambda c: _request("normal", c["Reaction"], c, ["Days"], {"Subject": {"slopes": ["Days"]}}),
        profile=True,
    ),
    "cbpp": Row(
        "cbind(incidence, size - incidence) ~ period + (1 | herd)",
        "binomial",
        lambda c: _request(
            "binomial",
            c["incidence"],
            c,
            ["period"],
            {"herd": {}},
            trials=c["size"],
            levels=_levels(c, "period"),
        ),
        profile=True,
    ),
    "VerbAgg": Row(
        "r2 == 'Y' ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)",
        "binomial",
        lambda c: _request(
            "bernoulli",
            c["r2"],
            c,
            ["Anger", "Gender", "btype", "situ"],
            {"id": {}, "item": {}},
            success="Y",
        ),
        peers=("lme4", "glmmTMB", "glmmTMB, profile = TRUE"),
    ),
    "InstEval": Row(
        "y ~ service * dept + (1 | s) + (1 | d)",
        "gaussian",
        lambda c: _request(
            "normal",
            c["y"],
            c,
            ["service", "dept"],
            {"s": {}, "d": {}},
            interactions=[["service", "dept"]],
            levels=_levels(c, "service", "dept"),
        ),
        target=20,
        peers=("lme4",),
    ),
    "large_normal": Row("y ~ x + u + (1 | level)", "gaussian", _large("normal"), peers=("lme4",)),
    "large_binary": Row(
        "y ~ x + u + (1 | level)", "binomial", _large("bernoulli"), peers=("lme4",)
    ),
}


def simulated(family):
    rng = np.random.default_rng(0)
    level, (x, u) = rng.integers(LEVELS, size=ROWS), rng.normal(size=(2, ROWS)).round(4)
    eta = -0.5 + 0.5 * x - 0.3 * u + rng.normal(0, 0.8, LEVELS)[level]
    y = rng.normal(eta).round(4) if family == "gaussian" else 1 * (rng.logistic(eta) > 0)
    return {"y": y.tolist(), "x": x.tolist(), "u": u.tolist(), "level": level.tolist()}


def in_r(name, peers):
    """The row's request, and what each of the peers made of the same data."""
    row = MODELS[name]
    task = {"name": name, "formula": row.formula, "family": row.family, "profile": row.profile}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "data.json")
        if name.startswith("large"):
            file.write_text(json.dumps(simulated(row.family)))
        command = ["Rscript", SCRIPT, json.dumps(task | {"peers": peers}), file]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        return row.request(json.loads(file.read_text())), json.loads(printed) or {}


def row_of(run, name, server):
    body, theirs = in_r(name, MODELS[name].peers)
    request = data.post("/v1/mle", body)
    ours = timed(lambda: answered(send(server, request)))
    best = min(theirs, key=lambda peer: theirs[peer]["seconds"])
    # Laplace's method, which the peers use, is biased by more than an error on this many levels.
    if name != "large_binary":
        run.check(name, gap(ours.result["parameters"], {"intercept": theirs[best]["intercept"]}))
    ratio = theirs[best]["seconds"] / ours.seconds
    times = [duration(ours.seconds), best, duration(theirs[best]["seconds"])]
    return ratio, [name, *times, *at_least(ratio, MODELS[name].target)]


def compare(run):
    if not (names := run.chosen(MODELS)):
        return
    with our_server() as server:
        ratios, rows = zip(*(row_of(run, name, server) for name in names), strict=True)
    mean = ["Geometric mean", "", "", "", *at_least(statistics.geometric_mean(ratios), 20)]
    header = ["Row", "Estimand", "Faster peer", "Its time", "Ratio", "Target"]
    table("Multilevel models", __doc__, header, [*rows, mean])
