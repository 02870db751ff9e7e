"""Mixtures whose components are well apart, in 200 rows."""

import numpy as np
from scipy import stats

from benchmarks.awkward.design import Replicate, design

ROWS = 200


def _labels(rng, *weights):
    return rng.choice(len(weights), ROWS, p=weights)


@design()
def two_normals(rng):
    k = _labels(rng, 0.3, 0.7)
    x = rng.normal(np.take([0, 6], k), np.take([1, 1.5], k))
    request = {"family": "normal", "observations": x, "components": 2, "derived": {"m": "mean()"}}
    truths = {"weight[1]": 0.3, "mu[1]": 0.0, "mu[2]": 6, "sigma[1]": 1, "sigma[2]": 1.5, "m": 4.2}
    return Replicate(request, truths)


@design()
def three_lognormals_one_small(rng):
    k = _labels(rng, 0.6, 0.3, 0.1)
    x = rng.lognormal(np.take([-3, -1, 1.5], k), np.take([0.3, 0.4, 0.3], k))
    truths = {"weight[3]": 0.1, "mu[2]": -1, "mu[3]": 1.5, "sigma[1]": 0.3, "sigma[3]": 0.3}
    return Replicate({"family": "lognormal", "observations": x, "components": 3}, truths)


@design()
def two_poissons(rng):
    x = rng.poisson(np.take([1.5, 9], _labels(rng, 0.6, 0.4)))
    truths = {"weight[1]": 0.6, "rate[1]": 1.5, "rate[2]": 9}
    return Replicate({"family": "poisson", "observations": x, "components": 2}, truths)


@design()
def early_failures_and_wear_out(rng):
    k = _labels(rng, 0.3, 0.7)
    lives = stats.weibull_min.rvs(np.take([2, 5], k), 0, np.take([1, 10], k), random_state=rng)
    request = {"family": "weibull", "observations": np.minimum(lives, 11), "components": 2}
    truths = {"weight[1]": 0.3, "shape[1]": 2, "shape[2]": 5, "scale[1]": 1, "scale[2]": 10}
    return Replicate(request | {"right_censored": lives > 11}, truths)


@design()
def parallel_lines(rng):
    dose = rng.uniform(10, 20, ROWS)
    y = rng.normal(np.take([1, 6], _labels(rng, 0.4, 0.6)) + 0.5 * dose)
    request = {"family": "normal", "observations": y, "predictors": {"dose": dose}}
    truths = {"intercept[1]": 1, "intercept[2]": 6, "coef[dose]": 0.5, "sigma": 1}
    return Replicate(request | {"components": 2, "shared": ["sigma"]}, truths)
