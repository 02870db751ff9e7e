"""Predictors that are skewed, far from 0, or powers of each other."""

import numpy as np

from benchmarks.awkward.design import Replicate, design


@design()
def skewed_logistic(rng):
    x, noise = rng.lognormal(0, 1.5, (2, 80))
    request = {"family": "bernoulli", "observations": rng.logistic(x - 1) > 0}
    request["predictors"] = {"x": x, "noise": noise}
    return Replicate(request, {"coef[x]": 1, "coef[noise]": 0})


@design()
def skewed_gamma(rng):
    x, noise = rng.lognormal(0, 1, (2, 15))
    request = {"family": "gamma", "observations": rng.gamma(2, np.exp(0.2 * x) / 2)}
    request["predictors"] = {"x": x, "noise": noise}
    return Replicate(request, {"coef[x]": 0.2, "coef[noise]": 0})


@design()
def calendar_years(rng):
    year, treated = np.tile(np.arange(2015, 2021), 2), np.repeat([0, 1], 6)
    request = {
        "family": "poisson",
        "observations": rng.poisson(np.exp(2 + 0.2 * treated * (year - 2018))),
        "predictors": {"year": year, "treated": treated},
        "interactions": [["year", "treated"]],
    }
    return Replicate(request, {"coef[year]": 0, "coef[year:treated]": 0.2})


@design()
def age_and_its_square(rng):
    age = rng.uniform(40, 80, 60)
    request = {
        "family": "bernoulli",
        "observations": rng.logistic(1 - 0.006 * (age - 60) ** 2) > 0,
        "predictors": {"age": age, "square": age**2},
    }
    return Replicate(request, {"coef[age]": 0.72, "coef[square]": -0.006})


@design()
def cubic_lifetimes(rng):
    heat = np.linspace(300, 400, 16)
    request = {
        "family": "weibull",
        "observations": np.exp(10 - 0.02 * heat) * rng.weibull(2, 16),
        "predictors": {"heat": heat, "square": heat**2, "cube": heat**3},
    }
    return Replicate(request, {"coef[heat]": -0.02, "coef[cube]": 0, "shape": 2})
