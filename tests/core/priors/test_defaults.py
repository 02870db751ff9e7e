"""Where the rows are informative, every family's default prior leaves the answer to them."""

import numpy as np
import pytest
from scipy import stats

from estimand.core.families import FAMILIES
from tests.core.families.cases import MEMBERS, Case
from tests.support import call, ok

EXTREMES = {
    "binomial": [(1e-7, 1e7), (0.5, 2)],
    "geometric": [(1e-7,)],
    "negative_binomial": [(1e8, 1e-6), (1e3, 20.0)],
    "beta_binomial": [(3.0, 3e7, 1e9), (1e6, 1e6, 1e9)],
    "beta": [(1e6, 1e6), (1e6, 1e13), (0.1, 1e6)],
    "generalized_pareto": [(1.0, 3.0)],
} | {
    name: [(1e6, 2.0), (0.1, 2.0)] for name in ("gamma", "inverse_gamma", "weibull", "loglogistic")
}
CASES = [
    Case(name, numbers)
    for name, members in MEMBERS.items()
    # Near a shape of −½ the MLE stops being regular, and no prior centres the posterior on it.
    for numbers in [members[name == "generalized_pareto"], *EXTREMES.get(name, [])]
]


def ideal_sample(case, rows):
    levels = (np.arange(rows) + 0.5) / rows
    if case.name == "beta_binomial" and case.values["trials"] > 1000:
        # SciPy's own quantile lists every count. With so many trials the beta's will do.
        return np.round(case.values["trials"] * stats.beta.ppf(levels, *case.numbers[:2]))
    return case.reference.ppf(levels)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_map_and_the_median_are_within_half_an_error_of_the_mle(case):
    """On an ideal sample, with 20 rows and 20 events or more for each parameter."""
    rows = 20 * len(case.family.parameters) * (4 if case.name == "bernoulli" else 1)
    request = {"family": case.name, "observations": ideal_sample(case, rows)}
    request |= {"trials": case.values["trials"]} if "trials" in case.values else {}
    mle, mode, posterior = (ok(f"/v1/{m}", request)["parameters"] for m in ("mle", "map", "bayes"))
    for parameter in case.family.parameters:
        if not parameter.edge_of_support:
            own = mle[parameter.name]
            expected = pytest.approx(own["estimate"], abs=own["std_error"] / 2)
            assert mode[parameter.name]["estimate"] == expected, parameter.name
            assert posterior[parameter.name]["median"] == expected, parameter.name


def test_a_mode_over_the_logarithm():
    """Under gamma(a, b), a rate has its mode at (a − 1 + k) / (b + n), and its log at one more."""
    prior = {"family": "gamma", "shape": 3, "rate": 2}
    for over, expected in (("value", 11 / 5), ("log", 12 / 5)):
        request = {"family": "poisson", "observations": [2, 3, 4]}
        reply = ok("/v1/map", request | {"prior": {"rate": prior | {"over": over}}})
        assert reply["parameters"]["rate"]["estimate"] == pytest.approx(expected)


TRUNCATED = [
    name
    for name, family in FAMILIES.items()
    if not family.support.integer and not any(p.edge_of_support for p in family.parameters)
]


@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize("name", TRUNCATED)
def test_thirty_truncated_rows_get_a_posterior_that_holds_the_truth(name, side):
    case = Case(name, MEMBERS[name][0])
    levels = (np.arange(30) + 0.5) / 30 * 0.6 + (0.4 if side == "lower" else 0)
    truncation = {side: case.reference.ppf(0.4 if side == "lower" else 0.6)}
    request = {"family": name, "observations": case.reference.ppf(levels), "truncation": truncation}
    for key, found in ok("/v1/bayes", request | {"min_ess": 400})["parameters"].items():
        if key in case.values:
            assert found["interval"][0] < case.values[key] < found["interval"][1], key


def test_a_truncated_posterior_is_that_of_the_prior_which_it_reports():
    x = stats.truncnorm(0, np.inf).rvs(30, random_state=0)
    reply = ok("/v1/bayes", {"family": "normal", "observations": x, "truncation": {"lower": 0}})
    location, scale = reply["prior"]["mu"], reply["prior"]["sigma"]
    mu, log_sigma = np.linspace(-30, 3, 1500)[:, None], np.linspace(-2, 3, 300)
    sigma = np.exp(log_sigma)
    squares = x.var() + (x.mean() - mu) ** 2
    log_density = -30 * (log_sigma + squares / (2 * sigma**2) + stats.norm.logcdf(mu / sigma))
    log_density += stats.t.logpdf(mu, location["df"], location["loc"], location["scale"])
    log_density += stats.norm.logpdf(log_sigma, scale["mu"], scale["sigma"])
    cdf = np.exp(log_density - log_density.max()).sum(axis=1).cumsum()
    median = np.interp(0.5, cdf / cdf[-1], mu[:, 0])
    assert reply["parameters"]["mu"]["median"] == pytest.approx(median, abs=0.05)
    assert reply["log_evidence"] is None


@pytest.mark.parametrize("intercept", [True, False])
def test_a_truncated_regression_gets_a_posterior(intercept):
    level, x = np.tile(["a", "b"], 15), stats.expon.rvs(size=30, random_state=0)
    request = {"family": "normal", "observations": x, "truncation": {"lower": 0}}
    request |= {"predictors": {"g": level}, "intercept": intercept}
    first = ok("/v1/bayes", request)
    again = ok("/v1/bayes", request | {"prior": first["prior"]})
    for name, found in first["parameters"].items():
        assert again["parameters"][name]["median"] == pytest.approx(
            found["median"], abs=found["sd"] / 5
        )


def test_truncation_does_not_excuse_too_few_rows():
    request = {"family": "normal", "observations": [1.5], "truncation": {"lower": 0}}
    assert call("/v1/bayes", request)[1]["code"] == "no_estimate"
