"""A p-value is the level at which its own interval ends at 0."""

import subprocess
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from tests.support import ok

RNG = np.random.default_rng(8)
X = RNG.normal(size=(14, 2))
LIVES = np.exp(0.3 * X[:, 0]) * RNG.weibull(1.5, 14)
WINS = [0, 1, 0, 0, 1, 1, 0, 1, 1, 1, 0, 1, 0, 1]
LOGISTIC = {"family": "bernoulli", "observations": WINS, "predictors": X}
WEIBULL = {"family": "weibull", "observations": LIVES, "predictors": X}
STOPPED = WEIBULL | {"observations": np.minimum(LIVES, 1), "right_censored": LIVES > 1}


def summary(request, name):
    reply = ok("/v1/mle", request)
    return (reply["parameters"] | reply.get("derived", {}))[name]


def derived(family, observations, expression, **fields):
    return {"family": family, "observations": observations, "derived": {"g": expression}} | fields


@pytest.mark.parametrize(
    ("request_", "name", "method"),
    [
        (LOGISTIC, "coef[x1]", "profile"),
        (LOGISTIC | {"interval_method": "wald"}, "coef[x2]", "wald"),
        (WEIBULL, "coef[x1]", "profile"),
        (WEIBULL | {"interval_method": "profile"}, "coef[x1]", "profile"),
        (WEIBULL | {"interval_method": "bootstrap", "bootstrap": 500}, "coef[x1]", "bootstrap"),
        (WEIBULL | {"derived": {"g": "coef[x1] - coef[x2]"}}, "g", "profile"),
        (WEIBULL | {"family": "lognormal"}, "coef[x1]", "exact"),
        (STOPPED, "coef[x1]", "profile"),
        (derived("weibull", LIVES, "quantile(0.5) - 1.2"), "g", "profile"),
        (derived("laplace", LIVES, "loc - 1.2"), "g", "profile"),
        (derived("normal", LIVES, "sigma - 1"), "g", "exact"),
        (derived("poisson", [0, 0, 0], "rate - 1", interval_method="profile"), "g", "profile"),
    ],
)
def test_the_interval_holds_zero_at_every_smaller_alpha_and_no_larger(request_, name, method):
    p_value = summary(request_, name)["p_value"]
    for factor in (0.98, 1.02):
        found = summary(request_ | {"level": 1 - factor * p_value}, name)
        low, high = found["interval"]
        assert found["interval_method"] == method
        assert (low <= 0 <= high) == (factor < 1)


def test_a_profile_gives_the_likelihood_ratio_test():
    full, reduced = (sm.Logit(WINS, sm.add_constant(x)).fit(disp=0).llf for x in (X, X[:, 1]))
    expected = stats.chi2.sf(2 * (full - reduced), 1)
    found = summary(LOGISTIC | {"interval_method": "profile"}, "coef[x1]")
    assert found["p_value"] == pytest.approx(expected, rel=1e-4)


def test_the_default_corrects_a_logistic_test_towards_the_exact_conditional_one():
    """Given the margins of three strata, the treated arm's total is a sum of hypergeometrics."""
    events, trials = np.array([[1, 4], [2, 5], [3, 4]]), 8
    predictors = {"stratum": np.repeat(list("abc"), 2), "treated": [0, 1] * 3}
    request = {"family": "binomial", "observations": events.ravel(), "trials": trials}
    found, plain = (
        summary(request | {"predictors": predictors, "interval_method": method}, "coef[treated]")
        for method in ("auto", "profile")
    )
    chances = np.ones(1)
    for total in events.sum(axis=1):
        chances = np.convolve(chances, stats.hypergeom.pmf(np.arange(9), 16, total, trials))
    mid_p = 2 * chances[14:].sum() + chances[13]
    assert abs(found["p_value"] - mid_p) < abs(plain["p_value"] - mid_p) / 2


def test_the_profiles_of_many_coefficients_give_likelihood_ratio_tests():
    """With one level each, a coefficient is the log ratio of two counts."""
    counts = np.arange(3, 43)
    request = {"family": "poisson", "observations": counts, "interval_method": "profile"}
    reply = ok("/v1/mle", request | {"predictors": {"g": [f"g{count:02}" for count in counts]}})
    found = [reply["parameters"][f"coef[g=g{count:02}]"]["p_value"] for count in counts[1:]]
    expected = [stats.power_divergence([3, count], lambda_=0).pvalue for count in counts[1:]]
    assert found == pytest.approx(expected, rel=2e-3)


def test_an_exact_interval_gives_the_exact_test():
    found = summary(derived("binomial", [3], "p - 0.4", trials=20), "g")
    assert found["p_value"] == pytest.approx(2 * stats.binom.cdf(3, 20, 0.4), rel=1e-3)


def test_a_ratio_is_no_surer_than_its_denominator():
    rows = np.array([-1, 1, 2, -0.5, 0.3])
    found = summary(derived("normal", rows, "1 / mu"), "g")
    assert found["interval"] == [None, None]
    assert found["p_value"] == pytest.approx(stats.ttest_1samp(rows, 0).pvalue)


def test_a_positive_quantity_is_never_zero():
    assert summary(derived("weibull", LIVES, "mean()"), "g")["p_value"] == 0


def test_groups_have_the_p_values_that_they_would_have_alone():
    samples = RNG.poisson([[1], [2], [4]], (3, 6))
    request = derived("poisson", samples.ravel(), "rate - 2", groups=np.arange(3).repeat(6))
    groups = ok("/v1/groups/mle", request | {"include": ["p_value"]})["groups"].values()
    alone = [summary(derived("poisson", rows, "rate - 2"), "g")["p_value"] for rows in samples]
    assert [group["derived"]["g"]["p_value"] for group in groups] == pytest.approx(alone)


def test_a_tiny_p_value_is_still_the_likelihood_ratios():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, 400)
    y = rng.poisson(np.exp(1 - 0.8 * x))
    body = {"family": "poisson", "observations": y, "predictors": {"x": x}}
    reply = ok("/v1/mle", body | {"interval_method": "profile"})
    deviance = 2 * (reply["log_likelihood"] - stats.poisson.logpmf(y, y.mean()).sum())
    found = reply["parameters"]["coef[x]"]["p_value"]
    assert np.log(found) == pytest.approx(stats.chi2.logsf(deviance, 1), rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_profile_that_is_lost_far_out_still_bounds_p(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=25)
    body = {"family": "gev", "observations": 100 + x + rng.gumbel(size=25), "predictors": {"x": x}}
    assert ok("/v1/mle", body)["parameters"]["intercept"]["p_value"] < 1e-3


def test_a_search_and_a_separation_import_nothing():
    """An import outlasts the express lane's slice, and ends its worker each time."""
    program = """
import sys
from tests.support import call
loaded = set(sys.modules)
call("/v1/mle", {"family": "poisson", "observations": [3], "derived": {"d": "rate - 9"}})
call("/v1/mle", {"family": "bernoulli", "observations": [0, 1], "predictors": {"x": [1, 2]}})
print(*(name for name in set(sys.modules) - loaded if name.startswith("scipy")))
"""
    assert not subprocess.check_output([sys.executable, "-c", program]).split()
