"""Rows with many zeros, and parameters that vary from row to row."""

import numpy as np
from scipy import special, stats

from benchmarks.awkward.design import Replicate, design

ROWS = 200
MEAN = {"mean": "mean()"}


def _thinned(rng, values, p_zero):
    return values * (rng.random(len(values)) > p_zero)


@design()
def inflated_poisson(rng):
    observations = _thinned(rng, rng.poisson(2, ROWS), 0.3)
    request = {"family": "poisson", "zeros": "inflated", "observations": observations}
    return Replicate(request | {"derived": MEAN}, {"rate": 2, "p_zero": 0.3, "mean": 1.4})


@design()
def inflated_negative_binomial(rng):
    observations = _thinned(rng, rng.negative_binomial(2, 1 / 3, ROWS), 0.3)
    request = {"family": "negative_binomial", "zeros": "inflated", "observations": observations}
    truths = {"mu": 4, "dispersion": 0.5, "p_zero": 0.3, "mean": 2.8}
    return Replicate(request | {"derived": MEAN}, truths)


@design()
def inflated_regression(rng):
    x, noise = rng.normal(size=(2, ROWS))
    observations = _thinned(rng, rng.poisson(np.exp(1 + 0.4 * x)), special.expit(0.8 * x - 0.5))
    request = {"family": "poisson", "zeros": "inflated", "observations": observations}
    request |= {"predictors": {"x": x, "noise": noise}, "equations": {"p_zero": ["x", "noise"]}}
    truths = {"coef[x]": 0.4, "p_zero.coef[x]": 0.8, "p_zero.intercept": -0.5}
    return Replicate(request, truths | {"p_zero.coef[noise]": 0})


def _register_hurdle(family, amounts, p_zero):
    @design(f"hurdle_{family}_{p_zero:.0%}")
    def simulate(rng):
        observations = _thinned(rng, amounts.rvs(ROWS, random_state=rng), p_zero)
        request = {"family": family, "zeros": "hurdle", "observations": observations}
        return Replicate(request | {"derived": MEAN}, {"mean": (1 - p_zero) * amounts.mean()})


for share in (0.7, 0.96):
    _register_hurdle("lognormal", stats.lognorm(1, scale=30), share)
    _register_hurdle("gamma", stats.gamma(1.5, scale=30), share)


@design()
def growing_spread(rng):
    x, noise = rng.normal(size=(2, 30))
    observations = rng.normal(x, np.exp(0.5 * x))
    request = {"family": "normal", "observations": observations}
    request |= {"predictors": {"x": x, "noise": noise}, "equations": {"sigma": ["x", "noise"]}}
    request |= {"predict": {"predictors": {"x": [1], "noise": [0]}}}
    truths = {"coef[x]": 1, "coef[noise]": 0, "sigma.intercept": 0, "sigma.coef[x]": 0.5}
    return Replicate(request, truths | {"predictions/0": stats.norm(1, np.exp(0.5))})


@design()
def two_weibull_shapes(rng):
    treated = np.arange(24) % 2
    observations = np.exp(0.5 * treated) * rng.weibull(1.5 * 2.0**treated)
    request = {"family": "weibull", "observations": observations}
    request |= {"predictors": {"treated": treated}, "equations": {"shape": ["treated"]}}
    truths = {"coef[treated]": 0.5, "shape.intercept": np.log(1.5)}
    return Replicate(request, truths | {"shape.coef[treated]": np.log(2)})
