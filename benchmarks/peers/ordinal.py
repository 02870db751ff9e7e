"""An ordinal regression with five categories in process, against `clm` of R's ordinal.

Our time includes intervals; clm's includes its Hessian, and leaves out starting R and reading rows.
"""

import subprocess
import tempfile

import numpy as np

from benchmarks.peers.run import at_least, duration, table, timed
from estimand.core.methods.mle import mle
from estimand.core.problem import Data, Predictors, Problem

ROWS, SLOPES, CUTS = 50_000, 10, [-1.5, -0.3, 0.7, 2.0]
SCRIPT = """
suppressMessages(library(ordinal))
rows <- read.table(commandArgs(TRUE)[1])
rows$V1 <- ordered(rows$V1)
fit <- clm(V1 ~ ., data = rows)
seconds <- median(replicate(3, system.time(clm(V1 ~ ., data = rows))[["elapsed"]]))
cat(format(c(seconds, coef(fit)), digits = 12))
"""


def by_clm(y, columns):
    """Its time, then its cuts and slopes."""
    with tempfile.NamedTemporaryFile() as file:
        np.savetxt(file.name, np.column_stack([y, *columns]))
        printed = subprocess.check_output(["Rscript", "-e", SCRIPT, file.name])
    return map(float, printed.split())


def compare(run):
    rows = []
    for name in run.chosen(["ordinal_regression"]):
        rng = np.random.default_rng(0)
        columns = rng.normal(size=(SLOPES, ROWS))
        latent = np.linspace(-0.5, 0.5, SLOPES) @ columns + rng.logistic(size=ROWS)
        y = np.digitize(latent, CUTS).astype(float)
        predictors = Predictors({f"x{i}": column for i, column in enumerate(columns, 1)})
        problem = Problem(family="ordinal", data=Data(observations=y, predictors=predictors))
        with np.errstate(all="ignore"):
            ours = timed(lambda problem=problem: mle(problem))
        seconds, *theirs = by_clm(y, columns)
        pairs = zip(ours.result.parameters.values(), theirs, strict=True)
        run.check(f"{name}, clm", max(abs(own.estimate - x) / own.std_error for own, x in pairs))
        ratio = at_least(seconds / ours.seconds, 4)
        rows.append([name, duration(ours.seconds), duration(seconds), *ratio])
    header = ["Row", "Estimand", "clm", "Ratio", "Target"]
    table(f"Ordinal regression, {ROWS:,} × {SLOPES}", __doc__, header, rows)
