"""Lifetimes of which few are seen: stopped tests, detection limits and inspections."""

import numpy as np
from scipy import stats

from benchmarks.awkward.design import Replicate, design

WEIBULL = stats.weibull_min(1.5, scale=100)
WEIBULL_TRUTHS = {"shape": 1.5, "scale": 100, "b10": WEIBULL.ppf(0.1)}
LOGNORMAL = stats.lognorm(0.8, scale=np.e)
LOGNORMAL_TRUTHS = {"mu": 1, "sigma": 0.8, "b10": LOGNORMAL.ppf(0.1)}
B10 = {"derived": {"b10": "quantile(0.1)"}}


def _stopped(family, lifetimes, stop):
    seen = {"observations": np.minimum(lifetimes, stop), "right_censored": lifetimes > stop}
    return {"family": family, **seen}


@design()
def weibull_five_failures_expected(rng):
    request = _stopped("weibull", WEIBULL.rvs(50, random_state=rng), WEIBULL.ppf(0.1))
    return Replicate(request | B10, WEIBULL_TRUTHS)


@design()
def weibull_ten_failures_expected(rng):
    request = _stopped("weibull", WEIBULL.rvs(50, random_state=rng), WEIBULL.ppf(0.2))
    return Replicate(request | B10, WEIBULL_TRUTHS)


@design()
def weibull_half_censored(rng):
    request = _stopped("weibull", WEIBULL.rvs(14, random_state=rng), WEIBULL.median())
    return Replicate(request | B10, WEIBULL_TRUTHS)


@design()
def weibull_stopped_at_fifth_failure(rng):
    lifetimes = WEIBULL.rvs(30, random_state=rng)
    return Replicate(_stopped("weibull", lifetimes, np.sort(lifetimes)[4]) | B10, WEIBULL_TRUTHS)


@design()
def weibull_staggered_entry(rng):
    request = _stopped("weibull", WEIBULL.rvs(40, random_state=rng), rng.uniform(1, 60, 40))
    return Replicate(request | B10, WEIBULL_TRUTHS)


@design()
def lognormal_mostly_censored(rng):
    request = _stopped("lognormal", LOGNORMAL.rvs(40, random_state=rng), LOGNORMAL.ppf(0.2))
    return Replicate(request | B10, LOGNORMAL_TRUTHS)


@design()
def lognormal_detection_limit(rng):
    values, limit = LOGNORMAL.rvs(25, random_state=rng), LOGNORMAL.ppf(0.7)
    seen = {"observations": np.maximum(values, limit), "left_censored": values < limit}
    return Replicate({"family": "lognormal", **seen, **B10}, LOGNORMAL_TRUTHS)


@design()
def gamma_mostly_censored(rng):
    truth = stats.gamma(2, scale=10)
    request = _stopped("gamma", truth.rvs(40, random_state=rng), truth.ppf(0.25))
    return Replicate(request, {"shape": 2, "rate": 0.1})


@design()
def weibull_inspected_once(rng):
    times = np.repeat([35.0, 70, 140], 20)
    failed = WEIBULL.rvs(60, random_state=rng) <= times
    seen = {"observations": times, "left_censored": failed, "right_censored": ~failed}
    return Replicate({"family": "weibull", **seen, **B10}, WEIBULL_TRUTHS)


@design()
def weibull_inspected_regularly(rng):
    last_seen = np.minimum(WEIBULL.rvs(20, random_state=rng) // 50 * 50, 150)
    first, last = last_seen == 0, last_seen == 150
    seen = {
        "observations": np.where(first, 50, last_seen),
        "left_censored": first,
        "right_censored": last,
        "interval_upper": np.where(first | last, None, last_seen + 50),
    }
    return Replicate({"family": "weibull", **seen, **B10}, WEIBULL_TRUTHS)


@design()
def weibull_regression_mostly_censored(rng):
    x, noise = rng.normal(size=(2, 40))
    request = _stopped("weibull", WEIBULL.rvs(40, random_state=rng) * np.exp(0.5 * x), 45)
    request["predictors"] = {"x": x, "noise": noise}
    return Replicate(request, {"coef[x]": 0.5, "coef[noise]": 0, "shape": 1.5})


@design()
def weibull_fleet_with_few_failures(rng):
    """500 units, and four failures expected."""
    stop = WEIBULL.ppf(0.008)
    failures = max(rng.binomial(500, 0.008), 2)
    lifetimes = np.append(WEIBULL.ppf(rng.uniform(0, 0.008, failures)), np.inf)
    request = _stopped("weibull", lifetimes, stop) | {"weights": [1] * failures + [500 - failures]}
    return Replicate(request | B10, WEIBULL_TRUTHS)


@design()
def weibull_lightly_censored(rng):
    request = _stopped("weibull", WEIBULL.rvs(8, random_state=rng), WEIBULL.ppf(0.85))
    return Replicate(request | B10, WEIBULL_TRUTHS)


@design()
def weibull_regression_lightly_censored(rng):
    x, noise, other = rng.normal(size=(3, 15))
    request = _stopped("weibull", WEIBULL.rvs(15, random_state=rng) * np.exp(0.5 * x), 170)
    request["predictors"] = {"x": x, "noise": noise, "other": other}
    return Replicate(request, {"coef[x]": 0.5, "coef[noise]": 0, "shape": 1.5})


@design()
def weibull_delayed_entry(rng):
    """Units already in service when records began, and then watched for a short time."""
    age = rng.uniform(1, 80, 40)
    lifetimes = WEIBULL.isf(rng.random(40) * WEIBULL.sf(age))
    request = _stopped("weibull", lifetimes, age + 25) | {"truncation": {"lower": age}}
    return Replicate(request, {"shape": 1.5, "scale": 100})
