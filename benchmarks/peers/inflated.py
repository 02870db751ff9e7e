"""A zero-inflated negative binomial regression in process, against `zeroinfl` of R's pscl.

Both equations take every predictor. Our time includes intervals; pscl's includes its Hessian, and
leaves out starting R and reading the rows.
"""

import subprocess
import tempfile

import numpy as np

from benchmarks.peers import data
from benchmarks.peers.run import at_least, duration, table, timed
from estimand.core.methods.mle import mle
from estimand.core.problem import Data, Predictors, Problem

ROWS, SLOPES = 50_000, 10
SCRIPT = """
suppressMessages(library(pscl))
rows <- read.table(commandArgs(TRUE)[1])
seconds <- system.time(fit <- zeroinfl(V1 ~ . | ., rows, dist = "negbin"))[["elapsed"]]
cat(format(c(seconds, coef(fit), 1 / fit$theta), digits = 12))
"""


def our_fit(body):
    columns = dict(zip(body["equations"]["p_zero"], body["predictors"].T.copy(), strict=True))
    rows = Data(observations=body["observations"].astype(float), predictors=Predictors(columns))
    problem = Problem(
        family=body["family"], zeros="inflated", equations=body["equations"], data=rows
    )
    return np.errstate(all="ignore")(lambda: mle(problem))


def by_pscl(body):
    """Its time, and its estimates under our names."""
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, np.column_stack([body["observations"], body["predictors"]]))
        printed = subprocess.check_output(["Rscript", "-e", SCRIPT, file.name])
    seconds, *estimates = map(float, printed.split())
    main = data.coefficient_names(SLOPES)
    names = [*main, *(f"p_zero.{name}" for name in main), "dispersion"]
    return seconds, dict(zip(names, estimates, strict=True))


def compare(run):
    rows = []
    for name in run.chosen(["inflated_negative_binomial"]):
        body = data.inflated_regression("negative_binomial", ROWS, SLOPES)
        ours, (seconds, theirs) = timed(our_fit(body)), by_pscl(body)
        found = ours.result.parameters
        gaps = (abs(found[key].estimate - theirs[key]) / found[key].std_error for key in theirs)
        run.check(f"{name}, pscl", max(gaps))
        ratio = at_least(seconds / ours.seconds, 20)
        rows.append([name, duration(ours.seconds), duration(seconds), *ratio])
    header = ["Row", "Estimand", "pscl", "Ratio", "Target"]
    table(f"Zero inflation, {ROWS:,} × {SLOPES}", __doc__, header, rows)
