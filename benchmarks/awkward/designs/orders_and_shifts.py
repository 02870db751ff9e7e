"""Ordered labels, lifetimes that start late, and rows that are known only by their buckets."""

import numpy as np
from scipy import stats

from benchmarks.awkward.design import Replicate, design

LATENT = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
SHIFTED = {
    "weibull": (stats.weibull_min(2, scale=50), {"shape": 2, "scale": 50}),
    "lognormal": (stats.lognorm(0.6, scale=np.exp(3)), {"mu": 3, "sigma": 0.6}),
    "gamma": (stats.gamma(3, scale=10), {"shape": 3, "rate": 0.1}),
    "loglogistic": (stats.fisk(3, scale=50), {"shape": 3, "scale": 50}),
    "exponential": (stats.expon(scale=50), {"rate": 0.02}),
}


def _register_ordinal(link, rows, slope, cuts):
    @design(f"ordinal_{link}_{rows}")
    def simulate(rng):
        x, *noise = rng.normal(size=(4, rows))
        latent = slope * x + LATENT[link].rvs(size=rows, random_state=rng)
        request = {"family": "ordinal", "link": link, "observations": np.digitize(latent, cuts)}
        request["categories"] = list(range(len(cuts) + 1))
        request["predictors"] = {"x": x, **{f"z{i}": own for i, own in enumerate(noise)}}
        truths = {"coef[x]": slope, "coef[z0]": 0, "cut[1]": cuts[0], "cut[2]": cuts[1]}
        return Replicate(request, truths)


_register_ordinal("logit", 40, 1.0, [-1.5, -0.3, 0.7, 1.8])
_register_ordinal("probit", 100, 2.0, [-3.0, -1.0, 1.0, 3.0])
_register_ordinal("cloglog", 200, 0.5, np.linspace(-2.5, 1.2, 11))


def _register_shift(name, family, law, truths, rows):
    @design(f"shifted_{name}", edges=["shift", "b1"] if family == "exponential" else [])
    def simulate(rng):
        observations = 100 + law.rvs(rows, random_state=rng)
        request = {"family": family, "shift": True, "observations": observations}
        request["derived"] = {"b1": "quantile(0.01)"}
        return Replicate(request, truths | {"shift": 100, "b1": 100 + law.ppf(0.01)})


for each, (distribution, values) in SHIFTED.items():
    _register_shift(each, each, distribution, values, 60)
_register_shift("weibull_near_1", "weibull", stats.weibull_min(1.3), {"shape": 1.3}, 100)


@design()
def latency_buckets(rng):
    law, upper = stats.lognorm(1, scale=0.08), [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1]
    counts = rng.multinomial(100, np.diff([0, *law.cdf(upper), 1])).cumsum()
    histogram = {"upper": [*upper, "+Inf"], "counts": counts, "cumulative": True}
    request = {"family": "lognormal", "histogram": histogram, "derived": {"p99": "quantile(0.99)"}}
    return Replicate(request, {"sigma": 1, "p99": law.ppf(0.99)})
