"""Improper posteriors are refused, and their nearest proper neighbours are not."""

import numpy as np
import pytest
from scipy import special, stats

from tests.support import call

FLAT = {"family": "flat"}
RECIPROCAL = {"family": "gamma", "shape": 0, "rate": 0}
WIDE = {"family": "normal", "mu": 0, "sigma": 5}
POSITIVE = {"family": "lognormal", "mu": 0, "sigma": 1}
HALF_CAUCHY = {"family": "half_cauchy", "scale": 1}
ROWS = [1.3, 2.9, 0.4, 2.2, 5.1, 1.8, 3.3, 0.9, 2.6, 1.1]
DOSES = {"dose": [-2, -1, -0.5, 0.5, 1, 2]}
SHIFTED = (10 + np.random.default_rng(0).exponential(2, 25)).tolist()


def body(family, observations, prior=None, **rest):
    return {"family": family, "observations": observations, "prior": prior, **rest}


# Each is an improper posterior, and the change that makes it proper.
PAIRS = {
    "flat sigma": (body("normal", ROWS[:2], {"sigma": FLAT}), {"observations": ROWS[:3]}),
    "flat variance": (body("normal", ROWS[:3], {"variance": FLAT}), {"observations": ROWS[:4]}),
    "one row": (body("logistic", ROWS[:1]), {"observations": ROWS[:2]}),
    "one row with corners": (body("laplace", ROWS[:1]), {"observations": ROWS[:3]}),
    "no rows": (body("gumbel", []), {"prior": {"loc": WIDE, "scale": POSITIVE}}),
    "as many coefficients as spare rows": (
        body("normal", ROWS[:3], {"sigma": FLAT}, predictors={"x": [1, 2, 4]}),
        {"observations": ROWS[:5], "predictors": {"x": [1, 2, 4, 5, 7]}},
    ),
    "constant rows under proper priors": (
        body("normal", [2.0] * 4, {"mu": WIDE, "sigma": HALF_CAUCHY}),
        {"prior": {"mu": WIDE, "sigma": POSITIVE}},
    ),
    "an exact fit": (
        body("normal", [1, 3, 5, 7, 9], {"sigma": HALF_CAUCHY}, predictors={"x": [0, 1, 2, 3, 4]}),
        {"observations": [1, 3, 5.5, 7, 9]},
    ),
    "every row censored": (
        body("weibull", ROWS, right_censored=[1] * 10),
        {"prior": {"scale": POSITIVE}},
    ),
    "one uncensored row": (
        body("lognormal", ROWS, right_censored=[0] + [1] * 9),
        {"right_censored": [0] * 4 + [1] * 6},
    ),
    "no events": (body("poisson", [0, 0, 0], {"rate": RECIPROCAL}), {"observations": [0, 1, 0]}),
    "all heads": (
        body("bernoulli", [1, 1, 1], {"p": {"family": "beta", "alpha": 0, "beta": 0}}),
        {"observations": [1, 0, 1]},
    ),
    "an unseen label": (
        body(
            "categorical",
            ["a", "b"],
            {"p": {"family": "dirichlet", "alpha": 0}},
            categories=["a", "b", "c"],
        ),
        {"observations": ["a", "b", "c"]},
    ),
    "one outcome and a flat intercept": (
        body("bernoulli", [1] * 6, predictors=DOSES),
        {"prior": {"intercept": WIDE}},
    ),
    "separation": (
        body("bernoulli", [0, 0, 0, 1, 1, 1], {"coef": FLAT}, predictors=DOSES),
        {"observations": [0, 0, 1, 0, 1, 1]},
    ),
    "separation by the only flat slope": (
        body("bernoulli", [0, 0, 0, 1, 1, 1], {"intercept": WIDE, "coef": FLAT}, predictors=DOSES),
        {"prior": {"intercept": WIDE, "coef": FLAT | {"upper": 0}}},
    ),
    "collinearity": (
        body(
            "poisson",
            [1, 0, 2, 4, 3, 6],
            {"coef": FLAT},
            predictors=DOSES | {"twin": DOSES["dose"]},
        ),
        {"prior": {"coef": WIDE}},
    ),
    "flat df": (body("student_t", ROWS, {"df": FLAT}), {"prior": {"df": FLAT | {"upper": 50}}}),
    "dispersion piled at 0": (
        body("negative_binomial", [1, 0, 2, 4, 3, 9], {"dispersion": RECIPROCAL}),
        {"prior": {"dispersion": POSITIVE}},
    ),
    "both ends of a uniform": (body("uniform", ROWS[:2]), {"observations": ROWS[:5]}),
    "a constant uniform": (body("uniform", [2.0] * 6), {"observations": ROWS[:6]}),
    "a constant gamma": (body("gamma", [2.0] * 6, {"shape": FLAT}), {"observations": ROWS[:6]}),
    "the binomial limit": (
        body("beta_binomial", [3, 5, 4, 6, 2, 8], {"alpha": FLAT, "beta": FLAT}, trials=10),
        {"prior": {"alpha": POSITIVE, "beta": POSITIVE}},
    ),
    "the exponential limit of a truncated normal": (
        body("normal", SHIFTED, {"mu": FLAT, "sigma": RECIPROCAL}, truncation={"lower": 10}),
        {"prior": {"mu": WIDE}},
    ),
}


@pytest.mark.parametrize("family", ["loglogistic", "lognormal", "weibull"])
def test_truncation_that_leaves_a_clear_peak_needs_no_prior(family):
    rows = np.exp(np.random.default_rng(0).logistic(0, 0.3, 300))
    status, reply = call("/v1/bayes", body(family, rows[rows > 0.4], truncation={"lower": 0.4}))
    assert status == 200, reply


@pytest.mark.parametrize("name", PAIRS)
def test_an_improper_posterior_is_refused_and_a_proper_one_is_not(name):
    improper, change = PAIRS[name]
    improper = improper | {"method": "monte_carlo"}
    status, reply = call("/v1/bayes", improper)
    assert (status, reply.get("code")) == (422, "no_estimate"), reply
    assert "prior" in reply["detail"]
    status, reply = call("/v1/bayes", improper | change)
    assert status == 200, reply


@pytest.mark.parametrize("family", ["gumbel", "laplace", "logistic"])
def test_truncation_lets_a_flat_location_run_off(family):
    """The far tail of each is an exponential, whatever the location."""
    x = 1 + np.random.default_rng(3).weibull(1.3, 100)
    request = {"family": family, "observations": x, "truncation": {"lower": 1}}
    request["prior"] = {"loc": FLAT, "scale": RECIPROCAL}
    status, reply = call("/v1/bayes", request)
    assert (status, reply["code"]) == (422, "no_estimate")
    assert "loc is improper" in reply["detail"]


@pytest.mark.parametrize(
    "fields",
    [
        {"family": "student_t", "observations": [0] * 12 + [*np.linspace(-2, 2, 18)]},
        {"family": "normal", "observations": [-1], "interval_upper": [1], "fixed": {"mu": 0}},
    ],
)
def test_a_spread_that_can_shrink_onto_ties_or_into_a_bin(fields):
    status, reply = call("/v1/bayes", fields)
    assert (status, reply["code"]) == (422, "no_estimate")


def test_rows_that_differ_only_by_rounding_count_as_tied():
    rows = [0, 5e-324, -1.25, -43.2, 1, 5e-324, 45.2, 0.25, -0.01, 9e-280, -43.2, -5e-324]
    status, reply = call("/v1/bayes", {"family": "student_t", "observations": rows})
    assert status == 422
    assert "rows that are tied" in reply["detail"]


@pytest.mark.parametrize(("family", "edge"), [("uniform", "lower"), ("pareto", "scale")])
def test_an_edge_that_truncation_hides_is_refused_until_it_is_fixed(family, edge):
    request = {
        "family": family,
        "observations": np.linspace(2.1, 5, 30),
        "truncation": {"lower": 2},
    }
    status, reply = call("/v1/bayes", request)
    assert (status, reply["code"]) == (422, "no_estimate")
    assert f"{edge} is improper: the truncation hides" in reply["detail"]
    assert call("/v1/bayes", request | {"fixed": {edge: 2}})[0] == 200


@pytest.mark.parametrize("seed", range(3))
def test_the_rounding_of_a_far_window_is_not_taken_for_mass(seed):
    """At a rate of 1e30, a count and its window both have a log probability of about −1e30."""
    counts = np.array([3, 0, 5, 2, 1, 4, 2, 0, 3, 5, 1, 2, 4, 3, 2])
    prior = {"rate": {"family": "gamma", "shape": 0.5, "rate": 0}}
    request = body("poisson", counts, prior, truncation={"upper": 6}, seed=seed)
    status, reply = call("/v1/bayes", request)
    assert status == 200, reply
    rates = np.linspace(0.01, 12, 1200)
    rows = stats.poisson.logpmf(counts[:, None], rates) - stats.poisson.logcdf(6, rates)
    mean = special.softmax(rows.sum(axis=0) - np.log(rates) / 2) @ rates
    assert reply["parameters"]["rate"]["mean"] == pytest.approx(mean, abs=0.02)
