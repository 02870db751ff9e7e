"""Intervals where the likelihood levels off, or a quantity has a pole within reach."""

import numpy as np
import pytest
from scipy import optimize, stats

from tests.support import ok


def intervals(body, **fields):
    reply = ok("/v1/mle", body | fields)
    found = reply["parameters"] | reply.get("derived", {})
    return {name: each["interval"] for name, each in found.items()}


def test_a_shifted_gammas_shape_stays_near_its_profile():
    """r* adds at most 2 / √57 to the cut, so the textbook profile at that cut is no shorter."""
    x = stats.gamma(2, 5, 2).rvs(60 * 30, random_state=1)
    body = {"family": "gamma", "shift": True, "observations": x, "groups": np.arange(len(x)) // 60}
    level = 1 - 2 * stats.norm.sf(stats.norm.ppf(0.975) + 2 / np.sqrt(57))
    ours, widest = (
        [g["parameters"]["shape"]["interval"][1] for g in reply["groups"].values() if "n" in g]
        for reply in (
            ok("/v1/groups/mle", body),
            ok("/v1/groups/mle", body | {"interval_method": "profile", "level": level}),
        )
    )
    ratios = np.array(ours, float) / np.array(widest, float)
    assert np.isfinite(ratios).sum() > 20
    assert np.nanmax(ratios) < 1.01


def test_a_truncated_normals_intervals_miss_evenly():
    law, count, rows = stats.norm(5, 2), 800, 40
    x = law.ppf(np.random.default_rng(2).uniform(0.25, 1, count * rows))
    body = {"family": "normal", "observations": x, "truncation": {"lower": law.ppf(0.25)}}
    groups = ok("/v1/groups/mle", body | {"groups": np.arange(len(x)) // rows})["groups"].values()
    for name, truth in (("mu", 5), ("sigma", 2)):
        low, high = np.array([g["parameters"][name]["interval"] for g in groups], float).T
        assert max(np.mean(low > truth), np.mean(high < truth)) < 0.04


def test_a_regressions_mean_is_unbounded_where_its_shape_may_pass_1():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(30, 2))
    y = x[:, 0] + stats.genextreme(-0.6).rvs(30, random_state=rng)
    body = {"family": "gev", "observations": y, "predictors": x}
    reply = ok("/v1/mle", body | {"predict": {"predictors": [[0, 0]]}})
    shape = reply["parameters"]["shape"]
    assert shape["estimate"] < 1 < shape["interval"][1]
    assert reply["predictions"][0]["mean_interval"][1] is None


def test_a_quantiles_profile_leaves_an_infinite_df():
    x = stats.norm.ppf((np.arange(30) + 0.5) / 30)
    body = {"family": "student_t", "observations": x, "interval_method": "profile"}
    assert ok("/v1/mle", body)["parameters"]["df"]["estimate"] is None
    high = intervals(body, derived={"q": "quantile(0.99)"})["q"][1]

    def loss(point):
        df, scale = np.exp(point)
        return -stats.t.logpdf(x, df, high - scale * stats.t.ppf(0.99, df), scale).sum()

    least = min(optimize.minimize(loss, [start, 0], method="Nelder-Mead").fun for start in (1, 3))
    top = stats.norm.logpdf(x, 0, x.std()).sum()
    assert 2 * (top + least) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_an_edge_from_many_censored_rows_has_its_likelihoods_own_interval():
    rng = np.random.default_rng(0)
    x, limits = rng.uniform(0, 3, 60_000), rng.uniform(0, 4, 60_000)
    seen, censored = np.minimum(x, limits), x > limits
    body = {"family": "uniform", "observations": seen, "right_censored": censored}
    low, high = intervals(body, fixed={"lower": 0}, interval_method="profile")["upper"]

    def height(upper):
        return np.log(upper - seen[censored]).sum() - len(x) * np.log(upper)

    top = -optimize.minimize_scalar(lambda u: -height(u), bounds=(low, high)).fun
    assert max(top, height(low)) - height(high) == pytest.approx(-np.log(0.05), rel=1e-3)


def test_a_difference_of_means_is_unbounded_where_their_shape_may_pass_1():
    """The mean is scale / (1 − shape), so a positive slope's difference has a pole at 1."""
    rng = np.random.default_rng(5)
    dose = rng.normal(size=60)
    y = np.exp(dose) * stats.genpareto(0.8).rvs(60, random_state=rng)
    body = {"family": "generalized_pareto", "observations": y, "predictors": {"dose": dose}}
    reply = ok("/v1/mle", body | {"marginal_effects": ["dose"]})
    shape, slope = reply["parameters"]["shape"], reply["parameters"]["coef[dose]"]
    assert shape["estimate"] < 1 < shape["interval"][1]
    assert slope["interval"][0] > 0
    low, high = reply["marginal_effects"]["dose"]["difference"]["interval"]
    assert low > 0
    assert high is None


def truncated_rows(law, share, seed):
    return law.isf(np.random.default_rng(seed).random(40) * (1 - share)), law.ppf(share)


def test_a_quantiles_interval_takes_the_further_of_two_branches():
    """Near a shape of 0 the quantile falls far below the end that Newton's method reaches."""
    x, lower = truncated_rows(stats.gamma(2, scale=2), 0.2, seed=4)
    request = {"family": "gamma", "observations": x, "truncation": {"lower": lower}}
    asked = {"interval_method": "profile", "derived": {"high": "quantile(0.99)"}}
    reply = ok("/v1/mle", request | asked)
    low = reply["derived"]["high"]["interval"][0]

    def deviance(shape):
        law = stats.gamma(shape, scale=low / stats.gamma.ppf(0.99, shape))
        return 2 * (reply["log_likelihood"] - (law.logpdf(x) - law.logsf(lower)).sum())

    least = optimize.minimize_scalar(deviance, bounds=(0.002, 0.02), options={"xatol": 1e-9})
    assert low < 1
    assert least.fun == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_a_quantile_is_unbounded_along_the_ridge_that_opens_its_location():
    """Far below its truncation a Gumbel is an exponential, whatever its quantiles."""
    x, lower = truncated_rows(stats.gumbel_r(10, 2), 0.2, seed=6)
    request = {"family": "gumbel", "observations": x, "truncation": {"lower": lower}}
    asked = {"interval_method": "profile", "derived": {"high": "quantile(0.99)"}}
    reply = ok("/v1/mle", request | asked)
    plateau = stats.expon.logpdf(x, lower, x.mean() - lower).sum()
    p_value = stats.chi2.sf(2 * (reply["log_likelihood"] - plateau), 1)
    assert reply["derived"]["high"]["interval"][0] is None
    assert reply["derived"]["high"]["p_value"] == pytest.approx(p_value, rel=0.02)
