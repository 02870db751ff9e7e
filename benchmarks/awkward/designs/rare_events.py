"""Many trials or much exposure, and only a handful of events."""

import numpy as np

from benchmarks.awkward.design import Replicate, design


@design()
def one_rate(rng):
    request = {"family": "binomial", "observations": [rng.binomial(10**6, 4e-6)], "trials": 10**6}
    return Replicate(request, {"p": 4e-6})


@design()
def two_equal_arms(rng):
    trials = np.array([200, 190])
    request = {"family": "binomial", "observations": rng.binomial(trials, 0.025), "trials": trials}
    return Replicate(request | {"predictors": {"treated": [0, 1]}}, {"coef[treated]": 0})


@design()
def unequal_exposures(rng):
    exposure = np.array([4000.0, 500.0])
    request = {
        "family": "poisson",
        "observations": rng.poisson(exposure * [0.003, 0.009]),
        "exposure": exposure,
        "predictors": {"exposed": [0, 1]},
    }
    return Replicate(request, {"coef[exposed]": np.log(3)})


@design()
def ten_events_four_predictors(rng):
    columns = dict(zip(("x", "noise", "u", "v"), rng.normal(size=(4, 400)), strict=True))
    observations = rng.logistic(-4 + 0.8 * columns["x"]) > 0
    request = {"family": "bernoulli", "observations": observations, "predictors": columns}
    return Replicate(request, {"coef[x]": 0.8, "coef[noise]": 0, "intercept": -4})
