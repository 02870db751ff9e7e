"""Few rows of each family, with and without predictors."""

import numpy as np
from scipy import stats

from benchmarks.awkward.design import Replicate, design
from benchmarks.coverage import TRIALS, TRUTHS

# Fewer rows than these say next to nothing of a tail's shape or of an excess of variance.
ROWS = {"student_t": 20, "gev": 20, "generalized_pareto": 20}
ROWS |= {"negative_binomial": 12, "beta_binomial": 12, "bernoulli": 12, "categorical": 12}
EDGES = {"pareto": ["scale"], "uniform": ["lower", "upper"]}


def sample_of(family, rows, rng):
    request = {"family": family, "observations": TRUTHS[family][1].rvs(rows, random_state=rng)}
    if family == "categorical":
        return request | {"categories": ["0", "1", "2"]}
    return request | ({"trials": TRIALS} if family in ("binomial", "beta_binomial") else {})


def _register(family, rows):
    @design(f"{family}_{rows}_rows", edges=EDGES.get(family, ()))
    def simulate(rng):
        return Replicate(sample_of(family, rows, rng), TRUTHS[family][0])


for name in TRUTHS:
    _register(name, ROWS.get(name, 8))
_register("normal", 5)
_register("weibull", 5)


def _three_predictors(rng, rows):
    """Only `x` has an effect."""
    x, noise, other = rng.normal(size=(3, rows))
    return {"x": x, "noise": noise, "other": other}, 0.5 * x


@design()
def normal_regression(rng):
    predictors, line = _three_predictors(rng, 10)
    request = {"family": "normal", "observations": rng.normal(line, 2), "predictors": predictors}
    return Replicate(request, {"coef[x]": 0.5, "coef[noise]": 0, "sigma": 2})


@design()
def gamma_regression(rng):
    predictors, line = _three_predictors(rng, 12)
    observations = rng.gamma(2, np.exp(line) / 2)
    request = {"family": "gamma", "observations": observations, "predictors": predictors}
    return Replicate(request, {"coef[x]": 0.5, "coef[noise]": 0, "shape": 2})


@design()
def weibull_regression(rng):
    predictors, line = _three_predictors(rng, 12)
    observations = np.exp(line) * rng.weibull(1.5, 12)
    request = {"family": "weibull", "observations": observations, "predictors": predictors}
    return Replicate(request, {"coef[x]": 0.5, "coef[noise]": 0, "shape": 1.5})


@design()
def logistic_regression(rng):
    predictors, line = _three_predictors(rng, 25)
    observations = stats.logistic.rvs(2 * line, random_state=rng) > 0
    request = {"family": "bernoulli", "observations": observations, "predictors": predictors}
    return Replicate(request, {"coef[x]": 1, "coef[noise]": 0})


@design()
def negative_binomial_regression(rng):
    predictors, line = _three_predictors(rng, 20)
    observations = rng.poisson(rng.gamma(2, 5 * np.exp(line) / 2))
    request = {"family": "negative_binomial", "observations": observations}
    truths = {"coef[x]": 0.5, "coef[noise]": 0, "dispersion": 0.5}
    return Replicate(request | {"predictors": predictors}, truths)
