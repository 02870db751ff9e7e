"""Small simulated multilevel requests, and their models."""

import numpy as np

from estimand.core.model.model import build_model
from estimand.core.problem import Data, Labels, Predictors, Problem, Random

FACTORS = {
    "one intercept": {"a": {}},
    "one slope": {"a": {"slopes": ["x"]}},
    "uncorrelated": {"a": {"slopes": ["x"], "correlated": False}},
    "three effects": {"a": {"slopes": ["x", "u"]}},
    "crossed": {"b": {}, "a": {}},
    "crossed slopes": {"a": {"slopes": ["x"]}, "b": {"slopes": ["u"]}, "c": {}},
    "nested": {"c": {}, "b": {"within": "c"}},
}
LEVELS = {"a": 12, "b": 5, "c": 3}


def simulate(family, factors, n=150, seed=0, levels=LEVELS, **options):
    rng = np.random.default_rng(seed)
    x, u = rng.normal(1, 1, n), rng.normal(size=n)
    codes = {name: rng.permutation(n) % count for name, count in levels.items()}
    eta = 0.3 * x + sum(rng.normal(0, 0.7, levels[name])[codes[name]] for name in factors)
    columns = {}
    if family == "weibull":
        y = np.exp(eta) * rng.weibull(2, n)
        columns["right_censored"] = (y > 2.5) * 1.0
        y = np.minimum(y, 2.5)
    elif family == "normal":
        y = eta + rng.normal(size=n)
    else:
        y = rng.poisson(np.exp(eta)) * 1.0 if family == "poisson" else 1.0 * (rng.logistic(eta) > 0)
    random = {
        name: Random(labels=Labels(codes[name], tuple(map(str, range(levels[name])))), **entry)
        for name, entry in factors.items()
    }
    data = Data(observations=y, predictors=Predictors({"x": x, "u": u}), random=random, **columns)
    return build_model(Problem(family=family, data=data, **options), with_prior=False)


def inner_point(model, seed=1):
    """Every sd between 0.3 and 0.7, every correlation between −0.6 and 0.6."""
    rng, point = np.random.default_rng(seed), model.hierarchy.guess.copy()
    for j, place in enumerate(model.frame.owners):
        role = model.layout.parameters[place].role
        if role in ("effect_sd", "effect_correlation"):
            point[0, j] = rng.uniform(0.3, 0.7) if role == "effect_sd" else rng.uniform(-0.6, 0.6)
    return point
