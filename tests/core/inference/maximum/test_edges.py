"""Maxima on an edge are results; where there is none, the cause is named."""

import numpy as np
import pytest
from scipy import stats

from tests.support import call, codes, ok

TIME = np.arange(10.0)


@pytest.mark.parametrize(
    ("request_", "name", "value"),
    [
        ({"family": "bernoulli", "observations": [0, 0, 0]}, "p", 0),
        ({"family": "geometric", "observations": [0, 0, 0]}, "p", 1),
        ({"family": "poisson", "observations": [1] * 9, "truncation": {"lower": 1}}, "rate", 0),
        ({"family": "negative_binomial", "observations": [3, 4, 4, 5]}, "dispersion", 0),
        ({"family": "beta_binomial", "observations": [4, 5, 5, 6], "trials": 12}, "alpha", None),
        ({"family": "student_t", "observations": TIME}, "df", None),
        ({"family": "categorical", "observations": ["a"], "categories": ["a", "b"]}, "p[b]", 0),
        ({"family": "normal", "observations": 1 + TIME, "predictors": {"t": TIME}}, "sigma", 0),
    ],
)
def test_an_edge_is_a_result(request_, name, value):
    reply = ok("/v1/mle", request_)
    found = reply["parameters"][name]
    assert (found["estimate"], found["std_error"], codes(reply)) == (value, None, ["boundary"])
    assert value in found["interval"]
    assert found["interval"][0] != found["interval"][1]


def test_at_an_edge_the_likelihood_is_the_limiting_familys():
    x = [4, 5, 5, 6]
    reply = ok("/v1/mle", {"family": "beta_binomial", "observations": x, "trials": 12})
    assert reply["log_likelihood"] == pytest.approx(stats.binom.logpmf(x, 12, 5 / 12).sum())


def test_an_edge_of_the_support_has_no_error_and_no_warning():
    reply = ok("/v1/mle", {"family": "uniform", "observations": [2, 9, 4], "fixed": {"lower": 0}})
    upper = reply["parameters"]["upper"]
    assert (upper["estimate"], upper["std_error"], codes(reply)) == (9, None, [])
    assert upper["interval"] == pytest.approx([9, 9 / 0.05 ** (1 / 3)])


@pytest.mark.parametrize(
    ("family", "x", "fields", "cause"),
    [
        ("normal", [], {}, "no rows"),
        ("weibull", [0.1] * 30, {}, "is the same"),
        (
            "laplace",
            [7] * 6,
            {"left_censored": [1, 0, 0, 0, 0, 0], "right_censored": [0, 1, 1, 1, 1, 0]},
            "censored so that it may be",
        ),
        ("normal", [1, 2], {"left_censored": [1, 1]}, "left-censored"),
        ("negative_binomial", [0, 0], {"weights": [22, 4], "right_censored": [0, 1]}, "each side"),
        ("gev", -(TIME**4), {}, "shape goes down to -1"),
        ("student_t", [0] * 20 + [1, -2, 3], {}, "scale shrinks"),
        ("normal", TIME**4, {"truncation": {"lower": 0}}, "mu shrinks"),
        ("bernoulli", TIME > 99, {"predictors": {"t": TIME}}, "never occurs"),
        ("categorical", list("aaabbbbccc"), {"predictors": {"t": TIME}}, "coef[c,t]"),
        ("poisson", [0, 0, 3, 1], {"predictors": {"g": list("bbaa")}}, "coef[g=b]"),
        (
            "weibull",
            1 + TIME,
            {"predictors": {"g": list("aaaaabbbbb")}, "right_censored": TIME > 4},
            "coef[g=b]",
        ),
        ("normal", TIME, {"predictors": {"c": [0.3] * 5 + [0.1 + 0.2] * 5}}, "coef[c]"),
        ("normal", [1, 2], {"predictors": [[1, 5], [2, 3]]}, "more coefficients"),
    ],
)
def test_no_estimate_names_its_cause(family, x, fields, cause):
    status, reply = call("/v1/mle", {"family": family, "observations": x} | fields)
    assert (status, reply["code"]) == (422, "no_estimate")
    assert cause in reply["detail"]


def test_separation_in_many_rows_names_only_the_columns_that_do_it():
    x = np.random.default_rng(0).normal(size=(5000, 6))
    request = {"family": "bernoulli", "observations": x[:, 1] + x[:, 4] > 0, "predictors": x}
    detail = call("/v1/mle", request)[1]["detail"]
    assert [j for j in range(1, 7) if f"coef[x{j}]" in detail] == [2, 5]


def test_weights_that_add_up_to_one_are_named():
    request = {"family": "normal", "observations": [1, 2, 4], "weights": [0.25, 0.25, 0.5]}
    reply = ok("/v1/mle", request)
    low, high = reply["parameters"]["sigma"]["interval"]
    assert low < 0.7 < 10 < (high or np.inf)
    assert codes(reply) == ["small_weights"]


def test_a_shape_beside_a_free_edge_has_a_regular_interval():
    """With S = Σ log(x / least), the shape's posterior is gamma(n − 1, S)."""
    x = 3 * (1 + np.random.default_rng(0).pareto(2, 200))
    body, total = {"family": "pareto", "observations": x}, np.log(x / x.min()).sum()
    exact = stats.gamma.interval(0.95, len(x) - 1, scale=1 / total)
    for path, more in [("/v1/map", {}), ("/v1/mle", {"interval_method": "profile"})]:
        found = ok(path, body | more)["parameters"]["shape"]["interval"]
        assert found == pytest.approx(exact, rel=0.01)


def test_steps_taken_on_a_few_of_many_rows_are_counted():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50_000, 8))
    body = {"family": "poisson", "observations": rng.poisson(np.exp(0.2 * x[:, 0]))}
    assert ok("/v1/mle", body | {"predictors": x})["diagnostics"]["optimiser"] == "newton"


def test_a_row_that_may_be_zero_does_not_bound_an_edge_of_the_support():
    """The row below 1 can only be a zero, so the Pareto's formulas hold for the rest."""
    amounts = np.array([3.0, 3.5, 4.2, 6.0, 11.0])
    body = {"family": "pareto", "zeros": "hurdle", "observations": [0, 0, 1, *amounts]}
    found = ok("/v1/mle", body | {"left_censored": np.arange(8) == 2})["parameters"]
    assert found["scale"]["estimate"] == pytest.approx(3)
    assert found["shape"]["estimate"] == pytest.approx(5 / np.log(amounts / 3).sum())
    assert found["p_zero"]["estimate"] == pytest.approx(3 / 8)


def test_an_equation_that_runs_to_a_spike_is_named():
    x = np.linspace(0, 1, 30)
    # The later rows pile up against a ceiling, as a shape below −1 makes them.
    y = 1 - np.random.default_rng(0).random(30) ** (1 + 4 * x)
    body = {"family": "generalized_pareto", "observations": y, "predictors": {"x": x}}
    status, reply = call("/v1/mle", body | {"equations": {"shape": ["x"]}})
    assert (status, reply["code"]) == (422, "no_estimate")
    assert "takes shape down past -1" in reply["detail"]
