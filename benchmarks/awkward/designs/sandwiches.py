"""Robust errors from few clusters, and from small samples whose spread is not the model's."""

import numpy as np
from scipy import special

from benchmarks.awkward.design import Replicate, design

SIZES = {
    "5": [10] * 5,
    "7_unequal": [2, 3, 5, 8, 12, 30, 60],
    "10": [15] * 10,
    "30": [8] * 30,
}
# Cluster effects are independent of the predictors, so the true slopes are 0 under any link.
OUTCOMES = {
    "normal": lambda rng, effect: rng.normal(effect),
    "poisson": lambda rng, effect: rng.poisson(np.exp(1 + effect / 2)),
    "bernoulli": lambda rng, effect: rng.random(len(effect)) < special.ndtr(effect / 2),
}
NULLS = {"coef[between]": 0.0, "coef[within]": 0.0}


def clustered(family, sizes):
    """One predictor is the same within a cluster. The other's slope varies between clusters."""

    def simulate(rng):
        labels = np.arange(len(sizes)).repeat(sizes)
        between, level, slope = rng.normal(size=(3, len(sizes)))[:, labels]
        within = rng.normal(size=len(labels))
        request = {
            "family": family,
            "observations": OUTCOMES[family](rng, level + slope * within / 2),
            "predictors": {"between": between, "within": within},
            "clusters": labels,
        }
        return Replicate(request, NULLS)

    return simulate


for family in OUTCOMES:
    for name, sizes in SIZES.items():
        design(f"{family}_in_{name}", methods=["mle"])(clustered(family, sizes))


@design(methods=["mle"])
def three_treated_of_twelve(rng):
    labels = np.arange(12).repeat(10)
    treated = labels < 3
    y = rng.normal(rng.normal(size=12)[labels]) * (1 + treated)
    request = {"family": "normal", "observations": y, "predictors": {"treated": treated}}
    return Replicate(request | {"clusters": labels}, {"coef[treated]": 0.0})


@design(methods=["mle"])
def spread_grows_with_a_skewed_predictor(rng):
    x = rng.lognormal(size=25)
    request = {"family": "normal", "observations": rng.normal(1, x), "predictors": {"x": x}}
    return Replicate(request | {"robust": True}, {"intercept": 1.0, "coef[x]": 0.0})


@design(methods=["mle"])
def twenty_rows_of_uneven_spread(rng):
    x, z = rng.exponential(size=20), rng.normal(size=20)
    y = rng.normal(z, 0.5 + x)
    request = {"family": "normal", "observations": y, "predictors": {"x": x, "z": z}}
    return Replicate(request | {"robust": True}, {"coef[x]": 0.0, "coef[z]": 1.0})


@design(methods=["mle"])
def overdispersed_counts(rng):
    x = rng.exponential(size=25)
    y = rng.poisson(5 * rng.gamma(2, 0.5, 25))
    request = {"family": "poisson", "observations": y, "predictors": {"x": x}}
    return Replicate(request | {"robust": True}, {"intercept": np.log(5), "coef[x]": 0.0})


@design(methods=["mle"])
def binary_rows(rng):
    x = rng.exponential(size=25)
    request = {"family": "bernoulli", "observations": rng.random(25) < 0.5, "predictors": {"x": x}}
    return Replicate(request | {"robust": True}, {"intercept": 0.0, "coef[x]": 0.0})


@design(methods=["mle"])
def uneven_sampling_weights(rng):
    x = rng.normal(size=40)
    request = {"family": "normal", "observations": rng.normal(size=40), "predictors": {"x": x}}
    weights = {"sampling_weights": rng.lognormal(size=40)}
    return Replicate(request | weights, {"intercept": 0.0, "coef[x]": 0.0})
