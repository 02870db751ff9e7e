"""Simulation-based calibration of every family and regression family (Talts and others, 2018).

Parameters are drawn from the prior and rows from the model, both by SciPy. If the posterior is
right, the share of it below the true value is uniform. Each design and parameter gets a
Kolmogorov–Smirnov test, and so do all designs pooled; Bonferroni's rule allows for their number.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from itertools import product
from unittest import mock

import numpy as np
from scipy import special, stats

from estimand.api.endpoints import answer
from estimand.core.limits import Limits
from estimand.core.model.model import Model

FALSE_ALARMS = 0.01
TRIALS = 12
LABELS = ["a", "b", "c"]
GRID = np.arange(1, 100) / 100


def normal(mu, sigma):
    return {"family": "normal", "mu": mu, "sigma": sigma}, stats.norm(mu, sigma)


def lognormal(mu, sigma):
    return {"family": "lognormal", "mu": mu, "sigma": sigma}, stats.lognorm(sigma, 0, np.exp(mu))


def gamma(shape, rate):
    return {"family": "gamma", "shape": shape, "rate": rate}, stats.gamma(shape, 0, 1 / rate)


def beta(alpha, other):
    return {"family": "beta", "alpha": alpha, "beta": other}, stats.beta(alpha, other)


def uniform(low, high):
    return {"family": "uniform", "lower": low, "upper": high}, stats.uniform(low, high - low)


LOC, SCALE, SHAPE, P = normal(1, 2), lognormal(0.3, 0.6), gamma(6, 3), beta(2, 3)
TAIL, SLOPE, INTERCEPT = uniform(-0.4, 0.6), normal(0, 0.7), normal(0.5, 1)

FAMILIES = {
    "bernoulli": ({"p": P}, stats.bernoulli),
    "binomial": ({"p": P}, lambda p: stats.binom(TRIALS, p)),
    "poisson": ({"rate": gamma(3, 1)}, stats.poisson),
    "geometric": ({"p": beta(4, 6)}, lambda p: stats.geom(p, -1)),
    "negative_binomial": (
        {"mu": gamma(4, 1), "dispersion": gamma(1, 2)},
        lambda mu, d: stats.nbinom(1 / d, 1 / (1 + d * mu)),
    ),
    "beta_binomial": ({"alpha": SHAPE, "beta": SCALE}, lambda a, b: stats.betabinom(TRIALS, a, b)),
    "normal": ({"mu": LOC, "sigma": SCALE}, stats.norm),
    "lognormal": ({"mu": LOC, "sigma": SCALE}, lambda mu, s: stats.lognorm(s, 0, np.exp(mu))),
    "student_t": (
        {"loc": LOC, "scale": SCALE, "df": gamma(3, 0.4)},
        lambda m, s, df: stats.t(df, m, s),
    ),
    "cauchy": ({"loc": LOC, "scale": SCALE}, stats.cauchy),
    "laplace": ({"loc": LOC, "scale": SCALE}, stats.laplace),
    "logistic": ({"loc": LOC, "scale": SCALE}, stats.logistic),
    "gumbel": ({"loc": LOC, "scale": SCALE}, stats.gumbel_r),
    "gev": (
        {"loc": LOC, "scale": SCALE, "shape": TAIL},
        lambda m, s, k: stats.genextreme(-k, m, s),
    ),
    "generalized_pareto": ({"scale": SCALE, "shape": TAIL}, lambda s, k: stats.genpareto(k, 0, s)),
    "exponential": ({"rate": SCALE}, lambda rate: stats.expon(0, 1 / rate)),
    "gamma": ({"rate": SCALE, "shape": SHAPE}, lambda rate, k: stats.gamma(k, 0, 1 / rate)),
    "inverse_gamma": ({"scale": SCALE, "shape": SHAPE}, lambda s, k: stats.invgamma(k, 0, s)),
    "weibull": ({"scale": SCALE, "shape": SHAPE}, lambda s, k: stats.weibull_min(k, 0, s)),
    "loglogistic": ({"scale": SCALE, "shape": SHAPE}, lambda s, k: stats.fisk(k, 0, s)),
    "pareto": ({"scale": SCALE, "shape": SHAPE}, lambda s, k: stats.pareto(k, 0, s)),
    "beta": ({"alpha": SHAPE, "beta": gamma(8, 2)}, stats.beta),
    "uniform": (
        {"lower": uniform(-3, 0), "upper": SHAPE},
        lambda low, high: stats.uniform(low, high - low),
    ),
}
"""Each family's priors, and SciPy's distribution as a function of those parameters."""

REGRESSIONS = {
    **dict.fromkeys(["normal", "lognormal", "student_t", "gumbel", "gev"], lambda eta, *_: eta),
    **dict.fromkeys(["logistic", "cauchy", "laplace"], lambda eta, *_: eta),
    **dict.fromkeys(["bernoulli", "binomial"], special.expit),
    **dict.fromkeys(
        ["poisson", "negative_binomial", "weibull", "loglogistic"], lambda eta, *_: np.exp(eta)
    ),
    "exponential": lambda eta: np.exp(-eta),
    "gamma": lambda eta, shape: shape * np.exp(-eta),
}
"""The first of those parameters, from the linear predictor and the others."""

LINKS = {"probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}


@dataclass(frozen=True)
class Design:
    family: str
    n: int
    regression: bool = False
    censored: bool = False
    link: str | None = None

    def __str__(self):
        notes = [self.link, self.regression and "regression", self.censored and "censored"]
        return " ".join([self.family, *filter(None, notes), f"n={self.n}"])

    def simulate(self, rng):
        """True parameters, and a request."""
        x = rng.standard_normal((2, self.n))
        body = {"family": self.family, "link": self.link}
        if self.regression:
            body["predictors"] = {"u": x[0], "v": x[1]}
        if self.family == "categorical":
            return self._labels(body, x, rng)
        priors, law = FAMILIES[self.family]
        if self.regression:
            others = dict(list(priors.items())[1:])
            priors = {"intercept": INTERCEPT, "coef[u]": SLOPE, "coef[v]": SLOPE} | others
        truth = {name: prior.rvs(random_state=rng) for name, (_, prior) in priors.items()}
        values = list(truth.values())
        if self.regression:
            first = LINKS[self.link] if self.link else REGRESSIONS[self.family]
            values = [first(values[0] + values[1:3] @ x, *values[3:]), *values[3:]]
        y = law(*values).rvs(self.n, random_state=rng)
        if self.censored:
            # Censoring times must not depend on the parameters.
            limit = rng.uniform(0.3, 0.9, self.n) * (1 if self.family == "beta" else 5)
            limit = np.floor(limit) + 1 if y.dtype.kind == "i" else limit
            body["right_censored"], y = y > limit, np.minimum(y, limit)
        if "binomial" in self.family and self.family != "negative_binomial":
            body["trials"] = TRIALS
        prior = {name: spec for name, (spec, _) in priors.items()}
        return truth, body | {"observations": y, "prior": prior}

    def _labels(self, body, x, rng):
        if self.regression:
            names = ["intercept[{}]", "coef[{},u]", "coef[{},v]"]
            lines = SLOPE[1].rvs((2, 3), random_state=rng)
            keys = [name.format(label) for label in LABELS[1:] for name in names]
            truth = dict(zip(keys, lines.ravel(), strict=True))
            logits = np.vstack([np.zeros(self.n), lines[:, :1] + lines[:, 1:] @ x])
            prior = {"intercept": SLOPE[0], "coef": SLOPE[0]}
        else:
            p = rng.dirichlet([1.5] * 3)
            truth = {f"p[{label}]": share for label, share in zip(LABELS, p, strict=True)}
            logits, prior = np.log(p)[:, None], {"p": {"family": "dirichlet", "alpha": 1.5}}
        y = np.take(LABELS, (logits + rng.gumbel(size=(3, self.n))).argmax(axis=0))
        return truth, body | {"observations": y, "categories": LABELS, "prior": prior}


@dataclass(frozen=True)
class WithZeros:
    """Another design's rows, some made 0. In a regression the chance of that has an equation."""

    plain: Design

    def __str__(self):
        return f"{self.plain} with zeros"

    def simulate(self, rng):
        truth, body = self.plain.simulate(rng)
        priors = {"p_zero": P}
        if self.plain.regression:
            priors = {"p_zero.intercept": SLOPE, "p_zero.coef[u]": SLOPE}
            body["equations"] = {"p_zero": ["u"]}
        own = {name: prior.rvs(random_state=rng) for name, (_, prior) in priors.items()}
        first, *slope = own.values()
        p_zero = special.expit(first + slope[0] * body["predictors"]["u"]) if slope else first
        kept = rng.random(self.plain.n) > p_zero
        for column in body.keys() & {"observations", "right_censored"}:
            body[column] = body[column] * kept
        body["prior"] |= {name: spec for name, (spec, _) in priors.items()}
        return truth | own, body | {"zeros": "inflated"}


def _with_zeros():
    names = ["poisson", "negative_binomial", "binomial", "lognormal", "gamma", "weibull"]
    forms = [(5, False, False), (100, False, True), (100, True, False)]
    return [WithZeros(Design(name, *form)) for name in names for form in forms]


MIXTURES = {
    "normal": ({"mu": normal(0, 12), "sigma": lognormal(0, 0.4)}, stats.norm),
    "poisson": ({"rate": lognormal(2, 1.5)}, stats.poisson),
    "weibull": (
        {"scale": lognormal(0, 3), "shape": gamma(12, 3)},
        lambda s, k: stats.weibull_min(k, 0, s),
    ),
}
"""Priors under which components are mostly well apart, though some draws overlap."""


@dataclass(frozen=True)
class Mixed:
    family: str
    n: int
    components: int = 2

    def __str__(self):
        return f"mixture of {self.components} {self.family} n={self.n}"

    def simulate(self, rng):
        priors, law = MIXTURES[self.family]
        values = np.array(
            [own.rvs(self.components, random_state=rng) for _, own in priors.values()]
        )
        values = values[:, np.lexsort((law(*values).mean(), law(*values).median()))]
        weights = rng.dirichlet([4.0] * self.components)
        y = law(*values[:, rng.choice(self.components, self.n, p=weights)]).rvs(random_state=rng)
        named = zip(["weight", *priors], [weights, *values], strict=True)
        truth = {f"{name}[{k}]": value for name, own in named for k, value in enumerate(own, 1)}
        prior = {name: spec for name, (spec, _) in priors.items()}
        prior["weight"] = {"family": "dirichlet", "alpha": 4}
        body = {"family": self.family, "components": self.components}
        return truth, body | {"observations": y, "prior": prior}


@dataclass(frozen=True)
class Multilevel:
    """Four rows a level. `form` may add a correlated slope, or a crossed factor of five levels."""

    family: str
    levels: int
    form: str = "intercepts"

    def __str__(self):
        return f"multilevel {self.family} {self.form} levels={self.levels}"

    def simulate(self, rng):
        count, sd = 4 * self.levels, gamma(2, 2.5)
        g, h, u = np.arange(count) % self.levels, rng.permutation(count) % 5, rng.normal(size=count)
        priors = {"intercept": INTERCEPT, "coef[u]": SLOPE, "g.sd[intercept]": sd}
        priors |= {"sigma": SCALE} if self.family == "normal" else {}
        priors |= {"slopes": {"g.sd[u]": sd}, "crossed": {"h.sd[intercept]": sd}}.get(self.form, {})
        truth = {name: prior.rvs(random_state=rng) for name, (_, prior) in priors.items()}
        prior, random = {name: spec for name, (spec, _) in priors.items()}, {"g": {"labels": g}}
        first, second = rng.normal(size=(2, self.levels))
        eta = truth["intercept"] + truth["coef[u]"] * u + truth["g.sd[intercept]"] * first[g]
        if self.form == "slopes":
            r = truth["g.cor[intercept,u]"] = 2 * rng.beta(2, 2) - 1
            eta += truth["g.sd[u]"] * (r * first + np.sqrt(1 - r * r) * second)[g] * u
            prior["g.cor"], random["g"]["slopes"] = {"family": "lkj", "eta": 2}, ["u"]
        if self.form == "crossed":
            eta += rng.normal(0, truth["h.sd[intercept]"], 5)[h]
            random["h"] = {"labels": h}
        others = [truth["sigma"]] if "sigma" in truth else []
        y = FAMILIES[self.family][1](REGRESSIONS[self.family](eta), *others).rvs(random_state=rng)
        body = {"family": self.family, "predictors": {"u": u}, "random": random, "min_ess": 500}
        return truth, body | {"observations": y, "prior": prior}


def _multilevel():
    families = ("normal", "bernoulli", "poisson")
    found = [Multilevel(name, levels) for name in families for levels in (6, 30)]
    return found + [
        Multilevel(name, 12, form) for name in families for form in ("slopes", "crossed")
    ]


@dataclass(frozen=True)
class Ordinal:
    link: str
    n: int

    def __str__(self):
        return f"ordinal {self.link} n={self.n}"

    def simulate(self, rng):
        cuts, slope = np.sort(INTERCEPT[1].rvs(3, random_state=rng)), SLOPE[1].rvs(random_state=rng)
        u, below = rng.standard_normal(self.n), LINKS.get(self.link, special.expit)
        y = (rng.random(self.n) > below(cuts[:, None] - slope * u)).sum(axis=0)
        truth = {f"cut[{j}]": cut for j, cut in enumerate(cuts, 1)} | {"coef[u]": slope}
        body = {"family": "ordinal", "link": self.link, "categories": [0, 1, 2, 3]}
        prior = {"cut": INTERCEPT[0], "coef": SLOPE[0]}
        return truth, body | {"observations": y, "predictors": {"u": u}, "prior": prior}


@dataclass(frozen=True)
class Shifted:
    plain: Design

    def __str__(self):
        return f"{self.plain} shifted"

    def simulate(self, rng):
        (truth, body), shift = self.plain.simulate(rng), LOC[1].rvs(random_state=rng)
        body["prior"]["shift"] = LOC[0]
        body |= {"shift": True, "observations": body["observations"] + shift}
        return truth | {"shift": shift}, body


def _ordered_and_shifted():
    lifetimes = ("weibull", "gamma", "lognormal", "loglogistic", "exponential")
    found = [Shifted(Design(name, 40)) for name in lifetimes]
    return found + [Ordinal(link, n) for link in ("logit", *LINKS) for n in (5, 100)]


@dataclass(frozen=True)
class Wide:
    """So few rows for its slopes that HMC runs. Only three of those are tested."""

    family: str
    n: int
    slopes: int
    is_lasso: bool = False

    def __str__(self):
        return f"wide {self.family}{' lasso' * self.is_lasso} {self.n} × {self.slopes}"

    def simulate(self, rng):
        (_, *others), law = FAMILIES[self.family][0].items(), FAMILIES[self.family][1]
        lasso = {"family": "laplace", "loc": 0, "scale": 0.4}, stats.laplace(0, 0.4)
        slope = lasso if self.is_lasso else normal(0, 2 if self.family == "bernoulli" else 0.3)
        priors = {"intercept": INTERCEPT, **dict(others)}
        truth = {name: prior.rvs(random_state=rng) for name, (_, prior) in priors.items()}
        x, slopes = (
            rng.normal(size=(self.n, self.slopes)),
            slope[1].rvs(self.slopes, random_state=rng),
        )
        intercept, *values = truth.values()
        y = law(REGRESSIONS[self.family](intercept + x @ slopes), *values).rvs(random_state=rng)
        prior = {name: spec for name, (spec, _) in priors.items()} | {"coef": slope[0]}
        truth |= {f"coef[x{j + 1}]": slopes[j] for j in range(3)}
        return truth, {"family": self.family, "observations": y, "predictors": x, "prior": prior}


def designs():
    kinds = [(name, False) for name in [*FAMILIES, "categorical"]]
    kinds += [(name, True) for name in [*REGRESSIONS, "categorical"]]
    found = [
        Design(name, n, regression, censored)
        for (name, regression), n, censored in product(kinds, (5, 100), (False, True))
        if not (censored and name in ("bernoulli", "categorical"))
    ]
    found += _with_zeros() + _multilevel() + _ordered_and_shifted()
    found += [Wide("bernoulli", 40, 20), Wide("negative_binomial", 30, 20)]
    found += [Wide("normal", 15, 25, is_lasso=True)]
    found += [Design(name, 1000, censored=True) for name in ("student_t", "gev", "gamma")]
    found += [Mixed(name, 200) for name in MIXTURES] + [Mixed("normal", 200, 3)]
    return found + [Design("bernoulli", n, True, link=link) for link in LINKS for n in (5, 100)]


@dataclass
class Study:
    ranks: dict = field(default_factory=dict)
    pooled: list = field(default_factory=list)
    outcomes: Counter = field(default_factory=Counter)
    refusals: Counter = field(default_factory=Counter)

    def run(self, design, size, rng):
        for _ in range(size):
            truth, body = design.simulate(rng)
            body |= {"method": "monte_carlo", "quantiles": GRID, "seed": rng.integers(2**31)}
            payload = json.dumps(body, default=lambda value: value.tolist()).encode()
            reply = json.loads(answer("/v1/bayes", payload, "application/json", Limits()).body)
            self.outcomes[reply.get("code") or reply["diagnostics"]["sampler"]] += 1
            if "code" in reply:
                self.refusals[str(design)] += 1
                continue
            # One parameter of each fit goes in the pool, since those of one fit are dependent.
            chosen = rng.choice(list(truth))
            for name, value in truth.items():
                below = np.searchsorted(reply["parameters"][name]["quantiles"], value)
                rank = (below + rng.random()) / (len(GRID) + 1)
                self.ranks.setdefault(f"{design}: {name}", []).append(rank)
                self.pooled += [rank] * (name == chosen)

    def p_values(self):
        samples = self.ranks | {"all designs pooled": self.pooled}
        return {name: stats.kstest(ranks, "uniform").pvalue for name, ranks in samples.items()}

    def failures(self):
        found = self.p_values()
        return {name: p for name, p in found.items() if p < FALSE_ALARMS / len(found)}


def dropped_jacobian():
    """The planted fault: priors on positive parameters lose the Jacobian of the logarithm."""
    return mock.patch.object(Model, "log_prior_of_points", property(lambda model: model.log_prior))
