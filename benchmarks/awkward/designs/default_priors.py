"""Where a default prior is most tempted to overrule the rows. Only MAP and Bayes have one."""

import numpy as np
from scipy import stats

from benchmarks.awkward.design import Replicate, design

WITH_PRIORS = ("map", "bayes")


def _logistic(rng, predictors, linear_predictor):
    outcomes = rng.logistic(linear_predictor) > 0
    return {"family": "bernoulli", "observations": outcomes, "predictors": predictors}


def _noise(rng, count, rows):
    return {f"z{j}": rng.normal(size=rows) for j in range(count)}


@design(methods=WITH_PRIORS)
def very_skewed_among_five(rng):
    x = rng.lognormal(0, 2.5, 300)
    request = _logistic(rng, {"x": x, **_noise(rng, 4, 300)}, x - 1.5)
    return Replicate(request, {"coef[x]": 1, "coef[z0]": 0})


@design(methods=WITH_PRIORS)
def very_skewed_and_faint(rng):
    x = rng.lognormal(0, 2.5, 100)
    return Replicate(_logistic(rng, {"x": x}, 0.1 * x - 0.5), {"coef[x]": 0.1})


@design(methods=WITH_PRIORS)
def sharp_threshold(rng):
    dose = rng.uniform(0, 100, 400)
    return Replicate(_logistic(rng, {"dose": dose}, 0.5 * (dose - 40)), {"coef[dose]": 0.5})


@design(methods=WITH_PRIORS)
def ten_slopes(rng):
    predictors = _noise(rng, 10, 300)
    request = _logistic(rng, predictors, 1.5 * predictors["z0"] + 0.5 * predictors["z1"])
    return Replicate(request, {"coef[z0]": 1.5, "coef[z1]": 0.5, "coef[z2]": 0})


@design(methods=WITH_PRIORS)
def rare_level(rng):
    site = np.repeat(["common", "rare", "usual"], [300, 12, 100])
    request = _logistic(rng, {"site": site}, (site == "rare") - 1.0)
    return Replicate(request, {"coef[site=rare]": 1, "coef[site=usual]": 0})


@design(methods=WITH_PRIORS)
def cell_means_far_from_zero(rng):
    level = np.repeat(["a", "b"], 10)
    values = rng.normal(1013 + 8 * (level == "b"), 2)
    request = {
        "family": "normal",
        "observations": np.minimum(values, 1023),
        "right_censored": values > 1023,
        "predictors": {"g": level},
        "intercept": False,
    }
    return Replicate(request, {"coef[g=a]": 1013, "coef[g=b]": 1021, "sigma": 2})


@design(methods=WITH_PRIORS)
def events_in_millions(rng):
    x = np.linspace(0, 1, 6)
    events = rng.binomial(10**7, 3e-7 * np.exp(x))
    request = {"family": "binomial", "observations": events, "trials": 10**7}
    return Replicate(request | {"predictors": {"x": x}}, {"coef[x]": 1})


@design(methods=WITH_PRIORS)
def beta_binomial_in_millions(rng):
    events = rng.binomial(10**6, rng.beta(4, 4 / 2e-5 - 4, 20))
    request = {"family": "beta_binomial", "observations": events, "trials": 10**6}
    return Replicate(request | {"derived": {"mean": "mean()"}}, {"mean": 2e-5, "alpha": 4})


def _sample(name, family, truth, rows, truths, **truncation):
    @design(name, methods=("bayes",) if truncation else WITH_PRIORS)
    def simulate(rng):
        low, high = truth.cdf([truncation.get("lower", -np.inf), truncation.get("upper", np.inf)])
        request = {"family": family, "observations": truth.ppf(rng.uniform(low, high, rows))}
        return Replicate(request | ({"truncation": truncation} if truncation else {}), truths)


_sample("gamma_tiny_spread", "gamma", stats.gamma(1e6), 10, {"shape": 1e6})
_sample("gamma_huge_spread", "gamma", stats.gamma(0.05), 15, {"shape": 0.05, "rate": 1})
_sample("weibull_tiny_spread", "weibull", stats.weibull_min(1e4), 10, {"shape": 1e4, "scale": 1})
_sample("beta_tiny_spread", "beta", stats.beta(1e4, 1e6), 12, {"alpha": 1e4})
_sample("large_counts", "negative_binomial", stats.nbinom(1e3, 1e-3), 12, {"dispersion": 1e-3})
_sample("bursts", "negative_binomial", stats.nbinom(0.02, 1e-4), 100, {"dispersion": 50})
_sample("heavy_t", "student_t", stats.t(1), 40, {"df": 1, "scale": 1})
_sample("light_t", "student_t", stats.t(30), 30, {"loc": 0, "scale": 1})
_sample("heavy_excesses", "generalized_pareto", stats.genpareto(1.5), 30, {"shape": 1.5})
_sample("maxima", "gev", stats.genextreme(-0.1), 20, {"shape": 0.1, "scale": 1})

STANDARD = {"mu": 0, "sigma": 1}
_sample("truncated_below_the_mean", "normal", stats.norm(), 30, STANDARD, lower=-1)
_sample("truncated_at_the_mean", "normal", stats.norm(), 30, STANDARD, lower=0)
_sample("truncated_above_the_mean", "normal", stats.norm(), 30, STANDARD, lower=1)
_sample("truncated_on_both_sides", "normal", stats.norm(), 30, STANDARD, lower=-1, upper=2)
_sample("truncated_lognormal", "lognormal", stats.lognorm(1), 30, STANDARD, lower=0.5)
_sample("truncated_logistic", "logistic", stats.logistic(), 30, {"loc": 0, "scale": 1}, lower=-1)
_sample("truncated_weibull", "weibull", stats.weibull_min(2), 30, {"shape": 2}, upper=1.2)
