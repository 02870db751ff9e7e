"""Which models are conjugate, and why an improper posterior is refused."""

import numpy as np
import pytest

from estimand.core.families import FAMILIES
from estimand.core.inference.conjugate import applies, describe, match
from estimand.core.problem import Truncation
from tests.core.inference.conjugate.cases import (
    BETA,
    CASES,
    GAMMA,
    MVN,
    NIG,
    NORMAL,
    VARIANCE,
    model_of,
)
from tests.support import call, ok

FLAT = {"family": "flat"}
FIRST = np.arange(6) == 0


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("bernoulli", {"prior": {"p": BETA["p"] | {"lower": 0.1}}}),
        ("bernoulli", {"prior": {"p": FLAT | {"upper": 0.5}}}),
        ("bernoulli", {"prior": {"p": NORMAL}}),
        ("bernoulli", {"prior": {}, "predictors": {"x": np.arange(6.0)}}),
        ("bernoulli", {"prior": {}, "fixed": {"p": 0.5}}),
        ("poisson", {"right_censored": FIRST}),
        ("poisson", {"truncation": Truncation(upper=50.0)}),
        ("exponential", {"right_censored": None, "left_censored": FIRST}),
        ("exponential", {"truncation": Truncation(lower=0.01)}),
        ("exponential", {"prior": {"scale": GAMMA}}),
        ("gamma", {"fixed": {}}),
        ("gamma", {"prior": {"shape": GAMMA}, "fixed": {"rate": 1}}),
        ("pareto", {"fixed": {}}),
        ("uniform", {"fixed": {"lower": 0.1}}),
        ("uniform", {"prior": {"upper": GAMMA}}),
        ("mean", {"fixed": {}}),
        ("mean", {"prior": {"mu": NORMAL | {"lower": 0}}}),
        ("variance", {"prior": {"sigma": VARIANCE["variance"]}}),
        ("variance", {"prior": {"variance": GAMMA}}),
        ("normal", {"prior": {"sigma": FLAT}}),
        ("normal", {"right_censored": FIRST}),
        ("known_sigma", {"fixed": {}}),
        ("independent", {"prior": {"coef": {"family": "laplace", "loc": 0, "scale": 1}}}),
    ],
    ids=str,
)
def test_what_is_not_conjugate(name, changes):
    model = model_of(CASES[name].body(CASES[name].draw(1, 6), **changes))
    assert not applies(model)
    assert match(model) is None


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("bernoulli", {"p": FLAT}, {"p": {"family": "beta", "alpha": 1, "beta": 1}}),
        ("exponential", {"rate": GAMMA}, {"scale": VARIANCE["variance"]}),
        ("poisson", {"rate": GAMMA}, {"rate": {"family": "gamma", "shape": 3, "scale": 0.5}}),
        ("normal", VARIANCE, {"joint": NIG | {"precision": 0}}),
        ("normal", {}, {"sigma": {"family": "gamma", "shape": 0, "rate": 0}}),
        ("mean", {"mu": NORMAL}, {"joint": {"family": MVN["family"], "mu": 1, "covariance": 4}}),
    ],
    ids=str,
)
def test_two_ways_to_write_one_prior(name, one, other):
    case = CASES[name]
    first, second = (model_of(case.body(case.draw(1, 6), prior=prior)) for prior in (one, other))
    assert applies(first)
    assert match(first).specs() == match(second).specs()
    np.testing.assert_allclose(match(first).log_evidence, match(second).log_evidence)


def test_every_family_with_a_pair_describes_it():
    assert {name for name in FAMILIES if describe(name)} == {c.family for c in CASES.values()}


HALDANE = {"p": {"family": "beta", "alpha": 0, "beta": 0}}
X, Y = [1, 2, 3, 5, 8], [0.3, 0.1, 0.9, 1.4, 1.1]
SINGULAR = NIG | {"mu": [0, 0, 0], "precision": np.diag([1, 0, 0])}


@pytest.mark.parametrize(
    ("family", "body", "cause"),
    [
        ("bernoulli", {"observations": [1, 1], "prior": HALDANE}, "no failures"),
        ("bernoulli", {"observations": [0], "prior": HALDANE}, "no successes"),
        ("poisson", {"observations": []}, "no observations"),
        ("exponential", {"observations": [3, 4], "right_censored": [1, 1]}, "right-censored"),
        ("exponential", {"observations": [0, 0]}, "lower end"),
        ("pareto", {"observations": [0.3, 0.3], "fixed": {"scale": 0.3}}, "lower end"),
        (
            "categorical",
            {
                "observations": ["a"],
                "categories": ["a", "b"],
                "prior": {"p": {"family": "dirichlet", "alpha": 0}},
            },
            "'b' is never seen",
        ),
        ("normal", {"observations": [], "fixed": {"sigma": 1}}, "no observations"),
        ("normal", {"observations": [4]}, "n = 1"),
        ("normal", {"observations": [0.1] * 7, "weights": [0.3] * 7}, "constant"),
        ("lognormal", {"observations": [0.1] * 3}, "constant"),
        ("normal", {"observations": [], "predictors": {"x": []}}, "no observations"),
        ("normal", {"observations": Y[:2], "predictors": {"x": X[:2]}}, "n = 2"),
        ("normal", {"observations": [1, 2], "predictors": [[1, 5], [2, 3]]}, "more coefficients"),
        ("normal", {"observations": np.multiply(X, 0.1), "predictors": {"x": X}}, "fit exactly"),
        ("normal", {"observations": X, "predictors": {"x": np.divide(X, 3) + 1e6}}, "fit exactly"),
        (
            "normal",
            {"observations": Y, "predictors": {"a": X, "b": Y[::-1], "c": np.multiply(X, 0.1)}},
            "coef[a], coef[c] are collinear",
        ),
        (
            "normal",
            {"observations": Y, "predictors": np.outer(X, [1, 0.1]), "prior": {"joint": SINGULAR}},
            "coef[x1], coef[x2] are collinear",
        ),
    ],
)
def test_an_improper_posterior_names_its_cause(family, body, cause):
    status, reply = call("/v1/bayes", {"family": family} | body)
    assert (status, reply["code"]) == (422, "no_estimate")
    assert cause in reply["detail"]
    assert "prior" in reply["detail"]


def test_a_prior_too_narrow_for_doubles_is_refused():
    body = {"family": "normal", "observations": [1], "prior": {"mu": NORMAL | {"sigma": 1e-170}}}
    status, reply = call("/v1/bayes", body | {"fixed": {"sigma": 1}})
    assert (status, reply["errors"][0]["pointer"]) == (422, "/prior/mu")


def test_a_limit_past_the_largest_double_is_null():
    prior = {"rate": {"family": "gamma", "shape": 0.001, "rate": 0.001}}
    body = {"family": "exponential", "observations": [5], "right_censored": [1], "prior": prior}
    reply = ok("/v1/bayes", body | {"predict": {}})
    assert reply["parameters"]["scale"]["interval"][1] is None
    assert reply["predictions"][0]["mean_interval"][1] is None


def test_a_single_label_is_certain():
    found = ok("/v1/bayes", {"family": "categorical", "observations": ["a", "a"]})
    assert found["parameters"]["p[a]"]["hdi"] == [1, 1]
    assert (found["parameters"]["p[a]"]["sd"], found["log_evidence"]) == (0, 0)
