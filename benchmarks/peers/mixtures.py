"""Two normals by maximum likelihood, in process, with our errors and intervals included."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture

from benchmarks.peers import data
from benchmarks.peers.run import Timed, at_least, duration, table, timed
from estimand.core.methods.mle import mle
from estimand.core.problem import Data, Problem

ROWS = 100_000
SAME_LIKELIHOOD = 0.05
"""A shortfall in log likelihood: about that of an estimate a third of a standard error out."""
TOLERANCES = [10.0**-power for power in range(3, 11)]

_MCLUST = """
suppressMessages(library(mclust))
arguments <- commandArgs(TRUE)
x <- readBin(arguments[1], "double", 1e7)
for (tol in 10^-(3:10)) {
  fit <- function() me(x, "V", unmap(1 + (x > median(x))), control = emControl(tol = tol))
  if ((height <- fit()$loglik) > as.numeric(arguments[2])) break
}
cat(median(replicate(3, system.time(fit())[["elapsed"]])), sprintf("%.6f", height))
"""


def by_scikit_learn(x, wanted):
    """Timed at the loosest tolerance that reaches the `wanted` log likelihood."""
    column = x[:, None]
    for tol in TOLERANCES:
        peer = GaussianMixture(
            2, covariance_type="spherical", tol=tol, max_iter=9999, random_state=0
        )
        if (height := peer.fit(column).score(column) * len(x)) > wanted:
            break
    return Timed(timed(lambda: peer.fit(column), budget=0.3).seconds, height)


def by_mclust(x, wanted):
    """Likewise: its EM alone, from a split at the median."""
    with tempfile.TemporaryDirectory() as folder:
        x.tofile(path := Path(folder) / "x")
        command = ["Rscript", "-e", _MCLUST, str(path), repr(wanted)]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Timed(*map(float, printed.split()))


def compare(run):
    rows = []
    for name in run.chosen(["two_normals"]):
        x = data.two_normals(ROWS)["observations"]
        problem = Problem(family="normal", components=2, data=Data(observations=x))
        with np.errstate(all="ignore"):
            ours = timed(lambda problem=problem: mle(problem))
        wanted = ours.result.log_likelihood - SAME_LIKELIHOOD
        peers = {"scikit-learn": by_scikit_learn(x, wanted), "mclust": by_mclust(x, wanted)}
        for peer, found in peers.items():
            gap = abs(ours.result.log_likelihood - found.result)
            run.check(f"{name}, {peer}", np.sqrt(2 * gap), np.sqrt(2 * SAME_LIKELIHOOD))
        times = [found.seconds for found in peers.values()]
        ratio = at_least(min(times) / ours.seconds, 10)
        rows.append([name, *map(duration, [ours.seconds, *times]), *ratio])
    header = ["Row", "Estimand", "scikit-learn", "mclust", "Ratio", "Target"]
    table(f"A mixture of {ROWS:,} values", __doc__, header, rows)
