"""Intervals against their definitions, and a slice of the coverage study."""

import numpy as np
import pytest
from scipy import optimize, stats

from tests.support import call, ok

LIVES = np.random.default_rng(5).weibull(1.6, 25) * 40
DROP = stats.chi2.ppf(0.95, 1) / 2


def profile_ends(log_likelihood, estimate, nuisance):
    """Nested optimisation: log_likelihood(value, nuisance) falls by DROP at each end."""

    def at(value):
        search = optimize.minimize_scalar(
            lambda other: -log_likelihood(value, other),
            bounds=nuisance,
            method="bounded",
            options={"xatol": 1e-10},
        )
        return -search.fun

    top = at(estimate)
    return [
        optimize.brentq(lambda v: top - at(v) - DROP, estimate, estimate * far, xtol=1e-12)
        for far in (0.1, 5)
    ]


def test_the_profile_of_a_derived_quantity():
    request = {"family": "weibull", "observations": LIVES, "derived": {"b10": "quantile(0.1)"}}
    b10 = ok("/v1/mle", request | {"interval_method": "profile"})["derived"]["b10"]

    def log_likelihood(value, shape):
        scale = value / (-np.log(0.9)) ** (1 / shape)
        return stats.weibull_min.logpdf(LIVES, shape, scale=scale).sum()

    assert b10["interval"] == pytest.approx(profile_ends(log_likelihood, b10["estimate"], (0.2, 9)))


def test_the_profile_of_a_likelihood_with_corners():
    request = {"family": "laplace", "observations": LIVES, "interval_method": "profile"}
    loc = ok("/v1/mle", request)["parameters"]["loc"]
    expected = profile_ends(
        lambda at, scale: stats.laplace.logpdf(LIVES, at, scale).sum(), loc["estimate"], (1, 300)
    )
    assert loc["interval"] == pytest.approx(expected, rel=1e-5)


def test_the_profile_from_an_edge():
    request = {"family": "bernoulli", "observations": [1] * 8, "derived": {"odds": "p / (1 - p)"}}
    reply = ok("/v1/mle", request | {"interval_method": "profile"})
    least = np.exp(-DROP / 8)
    assert reply["parameters"]["p"]["interval"] == pytest.approx([least, 1])
    assert reply["derived"]["odds"]["estimate"] is None
    assert reply["derived"]["odds"]["interval"] == [pytest.approx(least / (1 - least)), None]


def test_a_mean_that_may_be_infinite_has_no_upper_end():
    x = stats.genpareto.ppf((np.arange(12) + 0.5) / 12, 0.6)
    request = {"family": "generalized_pareto", "observations": x, "derived": {"m": "mean()"}}
    reply = ok("/v1/mle", request)
    assert (
        reply["parameters"]["shape"]["estimate"] < 1 < reply["parameters"]["shape"]["interval"][1]
    )
    assert reply["derived"]["m"]["interval"][1] is None


def test_a_function_of_one_parameter_inherits_its_exact_interval():
    request = {"family": "binomial", "observations": [3], "trials": 20}
    reply = ok("/v1/mle", request | {"derived": {"failure": "1 - p", "spread": "p * (1 - p)"}})
    low, high = stats.binomtest(3, 20).proportion_ci()
    assert reply["parameters"]["p"]["interval"] == pytest.approx([low, high])
    assert reply["derived"]["failure"]["interval"] == pytest.approx([1 - high, 1 - low])
    assert reply["derived"]["spread"]["interval_method"] == "exact"


def test_the_default_interval_of_a_normal_quantile_is_close_to_the_noncentral_t():
    x = np.random.default_rng(1).normal(size=12)
    request = {"family": "normal", "observations": x, "derived": {"q": "quantile(0.99)"}}
    factors = stats.nct.ppf([0.025, 0.975], 11, stats.norm.ppf(0.99) * np.sqrt(12)) / np.sqrt(12)
    exact = x.mean() + factors * x.std(ddof=1)
    assert ok("/v1/mle", request)["derived"]["q"]["interval"] == pytest.approx(exact, rel=0.02)


def test_auto_takes_wald_only_where_the_profile_agrees():
    lives = np.random.default_rng(2).weibull(1.6, 40_000)
    few, many, profiled = (
        ok("/v1/mle", {"family": "weibull", "observations": x, "interval_method": method})
        for x, method in [(lives[:20], "auto"), (lives, "auto"), (lives, "profile")]
    )
    assert few["parameters"]["shape"]["interval_method"] == "profile"
    shape = many["parameters"]["shape"]
    assert shape["interval_method"] == "wald"
    expected = profiled["parameters"]["shape"]["interval"]
    assert shape["interval"] == pytest.approx(expected, abs=0.06 * shape["std_error"])


def test_the_bootstrap_agrees_with_scipy_and_repeats():
    x = np.random.default_rng(3).gamma(3, 2, 200)
    request = {"family": "exponential", "observations": x, "interval_method": "bootstrap"}
    scale = ok("/v1/mle", request)["parameters"]["scale"]
    expected = stats.bootstrap((x,), np.mean, rng=0).confidence_interval
    assert scale["interval_method"] == "bootstrap"
    assert scale["interval"] == pytest.approx(expected, abs=0.2 * stats.sem(x))
    assert ok("/v1/mle", request)["parameters"]["scale"] == scale
    assert ok("/v1/mle", request | {"seed": 9})["parameters"]["scale"] != scale


def test_a_bootstrap_whose_resamples_separate_is_refused():
    request = {
        "family": "bernoulli",
        "observations": [0, 0, 0, 1, 0, 1, 1, 1],
        "predictors": {"x": list(range(8))},
        "interval_method": "bootstrap",
        "bootstrap": 200,
    }
    status, reply = call("/v1/mle", request)
    assert (status, reply["code"]) == (422, "not_converged")


@pytest.mark.parametrize(
    ("family", "truth", "law", "least"),
    [
        ("weibull", {"shape": 1.7, "scale": 100}, stats.weibull_min(1.7, scale=100), 0.93),
        ("generalized_pareto", {"scale": 2, "shape": 0.2}, stats.genpareto(0.2, scale=2), 0.91),
        ("negative_binomial", {"mu": 6, "dispersion": 0.5}, stats.nbinom(2, 0.25), 0.93),
    ],
)
def test_default_intervals_hold_their_level(family, truth, law, least):
    request = {"family": family, "observations": law.rvs(600 * 30, random_state=0)}
    request |= {"groups": np.arange(600).repeat(30), "include": ["interval"]}
    if hasattr(law, "pdf") and not hasattr(law.dist, "pmf"):
        request["derived"] = {"q10": "quantile(0.1)", "q99": "quantile(0.99)"}
        truth = truth | {"q10": law.ppf(0.1), "q99": law.ppf(0.99)}
    groups = ok("/v1/groups/mle", request)["groups"].values()
    fits = [each["parameters"] | each.get("derived", {}) for each in groups if "error" not in each]
    noise = 3 * np.sqrt(0.05 * 0.95 / len(fits))
    for name, value in truth.items():
        low, high = np.array([fit[name]["interval"] for fit in fits], dtype=float).T
        above, below = np.mean(low > value), np.mean(high < value)
        assert least - noise <= 1 - above - below < 0.99
        assert max(above, below) <= 0.05 + noise


@pytest.mark.parametrize("method", ["auto", "profile", "bootstrap"])
def test_a_denominator_that_may_be_zero_leaves_a_ratio_unbounded(method):
    derived = {"inverse": "1 / mu", "cv": "sigma / mu", "power": "mu ** -2", "log": "log(mu)"}
    request = {"family": "normal", "observations": [-1, 1, 2, -0.5, 0.3], "interval_method": method}
    found = ok("/v1/mle", request | {"derived": derived | {"size": "abs(mu)"}})["derived"]
    assert found["inverse"]["interval"] == found["cv"]["interval"] == [None, None]
    assert found["power"]["interval"][0] > 0
    assert found["power"]["interval"][1] is None
    assert found["log"]["interval"][0] is None
    assert found["size"]["interval"][0] == 0


@pytest.mark.parametrize("dead", [[0, 1, 0, 0, 1, 1, 0, 1], [0, 1, 1, 0, 1, 1, 1, 1]])
def test_no_median_dose_is_ruled_out_where_the_dose_may_do_nothing(dead):
    request = {"family": "bernoulli", "observations": dead, "predictors": {"d": np.arange(1, 9)}}
    reply = ok("/v1/mle", request | {"derived": {"ld50": "-intercept / coef[d]"}})
    assert reply["derived"]["ld50"]["interval"] == [None, None]


@pytest.mark.parametrize("slope", [0.25, 0.35, 0.7])
def test_a_ratio_has_fiellers_interval(slope):
    """The root of a line with known sigma, whose two estimates are 0 and `slope`."""
    x = np.arange(-4.0, 5.0) * 1.1
    request = {"family": "normal", "observations": slope * x, "predictors": {"x": x}}
    request |= {"fixed": {"sigma": 1}, "derived": {"root": "-intercept / coef[x]"}}
    z = stats.norm.ppf(0.975)
    reach = z / np.sqrt(len(x) * (slope**2 - z**2 / (x @ x)))
    found = ok("/v1/mle", request)["derived"]["root"]["interval"]
    assert found == pytest.approx([-reach, reach], rel=1e-3)


def test_a_turning_point_has_an_interval():
    request = {"family": "bernoulli", "observations": [0, 1] * 10, "derived": {"v": "p * (1 - p)"}}
    # The likelihood is (p (1 − p))¹⁰.
    expected = [np.exp(-DROP / 10) / 4, 1 / 4]
    found = ok("/v1/mle", request | {"interval_method": "profile"})["derived"]["v"]
    assert found["interval"] == pytest.approx(expected, rel=1e-3)


def test_an_sd_is_unbounded_where_df_may_be_below_two():
    request = {"family": "student_t", "observations": [2.1, 3.4, 1.9, 5.6, 4.2, 3.3, 2.8, 4.9]}
    reply = ok("/v1/mle", request | {"derived": {"sd": "sd()"}, "predict": {}})
    assert reply["parameters"]["df"]["interval"][0] < 2
    assert reply["derived"]["sd"]["interval"][1] is None
    # Least squares predicts 3.525 ± 3.27.
    assert reply["predictions"][0]["interval"] == pytest.approx([0.25, 6.8], abs=0.5)


def test_an_end_that_truncation_leaves_open_is_null():
    """As mu falls, a truncated normal becomes an exponential, and that fits these rows well."""
    x = 1 + stats.weibull_min.ppf((np.arange(30) + 0.5) / 30, 1.2)
    reply = ok("/v1/mle", {"family": "normal", "observations": x, "truncation": {"lower": 1}})
    assert reply["log_likelihood"] - stats.expon.logpdf(x, 1, x.mean() - 1).sum() < DROP
    assert reply["parameters"]["mu"]["interval"][0] is None
    assert reply["parameters"]["sigma"]["interval"][1] is None
