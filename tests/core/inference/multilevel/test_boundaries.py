"""Maxima with random effects at which some parameter is on a bound, or a support has an edge."""

import numpy as np
import pytest
from scipy import stats

from tests.support import call, ok

RNG = np.random.default_rng(1)
N = 200
G, X = np.arange(20).repeat(10), RNG.normal(size=N)
ETA = RNG.normal(0, 0.4, 20)[G] + 0.2 * X
PLAIN = {"predictors": {"x": X}}
RANDOM = PLAIN | {"random": {"g": {"labels": G}}}
AMOUNTS = {"family": "gamma", "zeros": "hurdle", "observations": RNG.gamma(3, np.exp(ETA))}
COUNTS = {"family": "poisson", "zeros": "inflated", "observations": RNG.poisson(30 * np.exp(ETA))}


def clopper_pearson(zeros):
    return list(stats.binomtest(zeros, N).proportion_ci())


@pytest.mark.parametrize("model", [PLAIN, RANDOM])
@pytest.mark.parametrize(("body", "zeros"), [(AMOUNTS, 0), (AMOUNTS, 3), (COUNTS, 0)])
def test_zeros_that_are_binomial_have_the_exact_interval(model, body, zeros):
    rows = {"observations": body["observations"] * (np.arange(N) >= zeros)}
    found = ok("/v1/mle", body | model | rows)["parameters"]["p_zero"]
    assert found["interval"] == pytest.approx(clopper_pearson(zeros))


def test_a_prediction_allows_for_a_parameter_on_its_edge():
    predict = {"predictors": {"x": [0]}, "at": [0]}
    (found,) = ok("/v1/mle", AMOUNTS | RANDOM | {"predict": predict})["predictions"]
    assert found["cdf"] == [0]
    assert found["cdf_intervals"][0] == pytest.approx(clopper_pearson(0))


@pytest.mark.parametrize("levels", [2, 4])
@pytest.mark.parametrize("left", [0.0, 0.3])
def test_an_sd_of_0_leaves_the_intercept_the_degrees_of_freedom_of_its_levels(levels, left):
    y = np.random.default_rng(0).normal(size=(levels, 5))
    y -= (1 - left) * y.mean(axis=1, keepdims=True)
    random = {"g": {"labels": np.arange(levels).repeat(5)}}
    reply = ok("/v1/mle", {"family": "normal", "observations": y.ravel(), "random": random})
    assert reply["parameters"]["g.sd[intercept]"]["estimate"] == 0
    expected = stats.t(levels - 1, y.mean(), stats.sem(y, axis=None)).interval(0.95)
    assert reply["parameters"]["intercept"]["interval"] == pytest.approx(expected, rel=2e-3)


def test_a_slopes_sd_fixed_at_0_gives_the_model_without_that_slope():
    body = {"family": "normal", "observations": ETA + np.random.default_rng(0).normal(size=N)}
    slopes = {"random": {"g": {"labels": G, "slopes": ["x"]}}, "fixed": {"g.sd[x]": 0}}
    expected = ok("/v1/mle", body | RANDOM)["log_likelihood"]
    assert ok("/v1/mle", body | PLAIN | slopes)["log_likelihood"] == pytest.approx(expected)


def test_a_singular_fit_with_a_dispersion_is_stored_and_opened():
    y = np.tile([0, 1, 1, 2, 3, 4, 6, 9, 14, 20], 20)
    body = {"family": "negative_binomial", "observations": y, "random": RANDOM["random"]}
    predict = {"predict": {"random": {"g": [3]}}}
    reply = ok("/v1/mle", body | predict | {"store": True})
    assert reply["parameters"]["g.sd[intercept]"]["estimate"] == 0
    (found,) = ok("/v1/predict", {"fit": reply["fit"], **predict})["predictions"]
    assert found["mean_interval"] == pytest.approx(reply["predictions"][0]["mean_interval"])


def excesses(shape, seed):
    y = stats.genpareto.rvs(shape, scale=np.exp(ETA), random_state=seed)
    return {"family": "generalized_pareto", "observations": y} | RANDOM


def test_a_short_tail_has_the_profile_of_fits_with_its_shape_fixed():
    body = excesses(-0.3, 0) | {"interval_method": "profile"}
    reply = ok("/v1/mle", body)
    for end in reply["parameters"]["shape"]["interval"]:
        there = ok("/v1/mle", body | {"fixed": {"shape": end}, "interval_method": "wald"})
        drop = reply["log_likelihood"] - there["log_likelihood"]
        assert 2 * drop == pytest.approx(stats.chi2(1).ppf(0.95), abs=0.1)


def test_a_tail_too_short_to_integrate_is_refused_by_name():
    status, reply = call("/v1/mle", excesses(-0.9, 0))
    assert (status, reply["code"]) == (422, "not_converged")
    assert "tail is so short" in reply["detail"]
