"""The posteriors that the samplers are compared on. Both sides read each prior from its body."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from benchmarks.peers import data

CHAINS, WARM_UP, DRAWS = 4, 400, 1_000


@dataclass(frozen=True)
class Posterior:
    source: dict | Callable[[], dict]
    """The request, or a function that makes it, where its data must come from R."""
    dense: bool = False
    """NumPyro adapts a dense mass matrix, as these few parameters are correlated."""
    integrated: bool = False
    """The peers get the groups integrated out by hand, and draw them exactly afterwards."""
    target: float = 5
    """The least that our effective draws a second should be, over the faster peer's."""
    centred: bool = False
    """The peers sample the random intercepts themselves, as the rows pin them down."""

    @cached_property
    def body(self):
        return self.source() if callable(self.source) else self.source

    @property
    def path(self):
        return "/v1/groups/bayes" if "groups" in self.body else "/v1/bayes"


def _normal(sigma):
    return {"family": "normal", "mu": 0.0, "sigma": sigma}


def _lognormal(mu, sigma):
    return {"family": "lognormal", "mu": mu, "sigma": sigma}


def _regression(family, rows, slopes, signal=1.0, **others):
    prior = {"intercept": _normal(2.5), "coef": _normal(2.5), **others}
    return Posterior(data.regression(family, rows, slopes, signal=signal) | {"prior": prior})


def _with_prior(body, **prior):
    return body | {"prior": prior}


_BOTH_EQUATIONS = ("intercept", "coef", "p_zero.intercept", "p_zero.coef")
POSTERIORS = {
    "weibull": Posterior(
        _with_prior(data.sample("weibull", 200), shape=_lognormal(0.5, 2), scale=_lognormal(0, 5)),
        dense=True,
    ),
    "student_t": Posterior(
        _with_prior(
            data.sample("student_t", 500),
            df={"family": "gamma", "shape": 2.0, "rate": 0.1},
            loc=_normal(10.0),
            scale=_lognormal(0, 2),
        ),
        dense=True,
    ),
    "logistic_1000x10": _regression("bernoulli", 1_000, 10),
    "logistic_3000x50": _regression("bernoulli", 3_000, 50),
    "logistic_100x40": _regression("bernoulli", 100, 40),
    "negative_binomial_2000x8": _regression(
        "negative_binomial", 2_000, 8, signal=0.5, dispersion=_lognormal(0, 2)
    ),
    "inflated_poisson_2000x5": Posterior(
        data.inflated_regression("poisson", 2_000, 5)
        | {"prior": dict.fromkeys(_BOTH_EQUATIONS, _normal(2.5))},
        dense=True,
        target=15,
    ),
    "two_normals_500": Posterior(
        _with_prior(
            data.two_normals(500),
            weight={"family": "dirichlet", "alpha": 2.0},
            mu=_normal(10.0),
            sigma=_lognormal(0, 1),
        ),
        dense=True,
        target=15,
    ),
    "eight_schools": Posterior(
        _with_prior(
            data.eight_schools(),
            population_mean=_normal(5.0),
            population_sd={"family": "half_cauchy", "scale": 5.0},
        )
    ),
    "binomial_70_groups": Posterior(
        _with_prior(
            data.binomial_groups(70),
            population_mean={"family": "beta", "alpha": 1.0, "beta": 1.0},
            population_concentration={"family": "inverse_gamma", "shape": 0.5, "scale": 0.5},
        )
    ),
}
# Few rows for their coefficients, so that no proposal covers them and HMC runs. The lasso's prior
# keeps sigma from 0, where the peers would meet a funnel.
WIDE = {
    name: replace(posterior, target=10)
    for name, posterior in {
        "logistic_300x100": _regression("bernoulli", 300, 100),
        "lasso_30x60": _regression(
            "normal",
            30,
            60,
            signal=2.0,
            coef={"family": "laplace", "loc": 0.0, "scale": 0.2},
            sigma=_lognormal(0, 0.5),
        ),
        "negative_binomial_200x30": _regression(
            "negative_binomial", 200, 30, signal=0.5, dispersion=_lognormal(0, 2)
        ),
    }.items()
}
POOLED = [name for name, posterior in POSTERIORS.items() if "groups" in posterior.body]
INTEGRATED = {f"{name}_integrated": replace(POSTERIORS[name], integrated=True) for name in POOLED}


def _multilevel(rows, centred=False, unit=1.0):
    """`rows` makes the request. `unit` is a large change in the linear predictor."""

    def with_priors():
        body, half_normal = rows(), {"family": "half_normal", "scale": 2.0 * unit}
        prior = {"intercept": _normal(2.5 * unit), "coef": _normal(2.5 * unit)}
        for name, entry in body["random"].items():
            prior |= {f"{name}.sd[{each}]": half_normal for each in ("intercept", *entry["slopes"])}
            if entry["slopes"]:
                uniform = {"family": "uniform", "lower": -1.0, "upper": 1.0}
                prior[f"{name}.cor[intercept,x1]"] = uniform
        prior |= {"sigma": half_normal} if body["family"] == "normal" else {}
        return body | {"prior": prior}

    return Posterior(with_priors, target=3, centred=centred)


MULTILEVEL = {
    "sleepstudy": _multilevel(data.sleepstudy, unit=100.0),
    "cbpp": _multilevel(data.cbpp),
    "poisson_1000_levels": _multilevel(lambda: data.multilevel("poisson", 1_000, 10), centred=True),
    "logistic_100x20_crossed": _multilevel(lambda: data.multilevel("bernoulli", 100, 20, 20)),
}
EVERY = POSTERIORS | WIDE | INTEGRATED | MULTILEVEL


def multilevel_predictor(posterior, at, normals):
    """`normals(name, mean, sd, count)` gives a peer's own vector of normal variables."""
    body = posterior.body
    x = body["predictors"][:, 0]
    eta = sum(at["coef"][j] * column for j, column in enumerate(body["predictors"].T))
    eta += 0 if posterior.centred else at["intercept"]
    for name, entry in body["random"].items():
        codes, sd = entry["labels"], at[f"{name}.sd[intercept]"]
        count = int(codes.max()) + 1
        if posterior.centred:
            eta += normals(name, at["intercept"], sd, count)[codes]
            continue
        first = normals(name, 0.0, 1.0, count)
        eta += (sd * first)[codes]
        if entry["slopes"]:
            r, second = (
                at[f"{name}.cor[intercept,x1]"],
                normals(f"{name}2", 0.0, 1.0, count),
            )
            eta += (at[f"{name}.sd[x1]"] * (r * first + (1 - r * r) ** 0.5 * second))[codes] * x
    return eta


def hyperparameters(spec):
    return [float(value) for key, value in spec.items() if key != "family"]


def draw_groups(body, population, rng):
    """Each group's parameter, given each draw of the population: a conjugate update."""
    y, mean = body["observations"], population["population_mean"][..., None]
    if body["family"] == "binomial":
        size = population["population_concentration"][..., None]
        return rng.beta(mean * size + y, (1 - mean) * size + body["trials"] - y)
    between, within = population["population_sd"][..., None] ** 2, body["std_errors"] ** 2
    share = between / (between + within)
    return rng.normal(mean + share * (y - mean), (share * within) ** 0.5)
