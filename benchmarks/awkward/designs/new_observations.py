"""Intervals for the next observation, from few rows."""

import numpy as np
from scipy import stats

from benchmarks.awkward.design import Replicate, design
from benchmarks.awkward.designs.small_samples import sample_of
from benchmarks.coverage import TRUTHS

NEXT = "predictions/0"


def _register(family, rows):
    @design(f"{family}_{rows}_rows")
    def simulate(rng):
        request = sample_of(family, rows, rng)
        predict = {"trials": request["trials"]} if "trials" in request else {}
        return Replicate(request | {"predict": predict}, {NEXT: TRUTHS[family][1]})


for name in sorted(TRUTHS.keys() - {"categorical"}):
    # Below 15 rows the likelihood of a tail's shape often has no maximum.
    _register(name, 15 if name in ("gev", "generalized_pareto") else 8)


def _register_regression(family, given_line):
    """12 rows and three predictors; the new row is as far out as the furthest of them."""

    @design(f"{family}_regression")
    def simulate(rng):
        x, noise, other = rng.normal(size=(3, 12))
        request = {
            "family": family,
            "observations": given_line(1 + 0.5 * x).rvs(random_state=rng),
            "predictors": {"x": x, "noise": noise, "other": other},
            "predict": {"predictors": {"x": [1.5], "noise": [-1.0], "other": [0.5]}},
        }
        return Replicate(request, {NEXT: given_line(1.75)})


_register_regression("normal", lambda line: stats.norm(line, 2))
_register_regression("gumbel", lambda line: stats.gumbel_r(line, 2))
_register_regression("student_t", lambda line: stats.t(4, line, 2))
_register_regression("weibull", lambda line: stats.weibull_min(1.5, scale=np.exp(line)))
_register_regression("gamma", lambda line: stats.gamma(3, scale=np.exp(line) / 3))
_register_regression("exponential", lambda line: stats.expon(scale=np.exp(line)))
_register_regression("poisson", lambda line: stats.poisson(np.exp(line)))
_register_regression("negative_binomial", lambda line: stats.nbinom(2, 2 / (2 + np.exp(line))))


@design()
def weibull_half_censored(rng):
    truth = stats.weibull_min(1.5, scale=100)
    lifetimes, stop = truth.rvs(15, random_state=rng), truth.median()
    seen = {"observations": np.minimum(lifetimes, stop), "right_censored": lifetimes > stop}
    return Replicate({"family": "weibull", **seen, "predict": {}}, {NEXT: truth})
