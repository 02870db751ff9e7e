"""Each level's effects, new rows, checks of fit and stored fits."""

import numpy as np
import pytest
from scipy import integrate, linalg, stats

from tests.support import call, ok

RNG = np.random.default_rng(4)
N = 240
A, B, X = np.arange(N) % 20, RNG.integers(8, size=N), RNG.normal(10, 2, N)
ETA = 0.1 * X - 0.5 + RNG.normal(0, 0.8, 20)[A]
NORMAL = {
    "family": "normal",
    "observations": ETA
    + (X - 10) * RNG.normal(0, 0.4, 20)[A]
    + RNG.normal(size=8)[B]
    + RNG.normal(size=N),
    "predictors": {"x": X},
    "random": {"b": {"labels": B}, "a": {"labels": A, "slopes": ["x"]}},
}
COUNTS = {
    "family": "poisson",
    "observations": RNG.poisson(np.exp(ETA)),
    "predictors": {"x": X},
    "random": {"a": {"labels": A}},
}
FIXED = {
    "sigma": 1.1,
    "b.sd[intercept]": 0.9,
    "a.sd[intercept]": 4.0,
    "a.sd[x]": 0.4,
    "a.cor[intercept,x]": -0.9,
}
OF_A = np.array([[16, -1.44], [-1.44, 0.16]])


def henderson():
    """The solution (intercept, slope, b's effects, a's in pairs) and its covariance."""
    of_a = (np.eye(20)[A][:, :, None] * np.c_[np.ones(N), X][:, None]).reshape(N, -1)
    design = np.c_[np.ones(N), X, np.eye(8)[B], of_a]
    prior = linalg.block_diag(np.zeros((2, 2)), np.eye(8) / 0.81, *[np.linalg.inv(OF_A)] * 20)
    covariance = np.linalg.inv(design.T @ design / 1.21 + prior)
    return covariance @ design.T @ NORMAL["observations"] / 1.21, covariance


def test_effects_and_their_errors_solve_hendersons_equations():
    found = ok("/v1/mle", NORMAL | {"fixed": FIXED, "random_effects": True})["random_effects"]
    listed = [found["b"][str(j)]["intercept"] for j in range(8)]
    listed += [found["a"][str(j)][name] for j in range(20) for name in ("intercept", "x")]
    solution, covariance = henderson()
    assert [each["estimate"] for each in listed] == pytest.approx(solution[2:], abs=1e-6)
    errors = np.sqrt(covariance.diagonal()[2:])
    assert [each["std_error"] for each in listed] == pytest.approx(errors, rel=1e-5)


def test_known_levels_are_predicted_with_the_covariance_between_factors():
    predict = {"predictors": {"x": [12, 12]}, "random": {"a": [3, None], "b": [5, 5]}, "at": [2]}
    known, new = ok("/v1/mle", NORMAL | {"fixed": FIXED, "predict": predict})["predictions"]
    (solution, covariance), row = henderson(), np.zeros(50)
    row[[0, 1, 2 + 5]] = 1, 12, 1
    spread = np.sqrt(1.21 + np.array([1, 12]) @ OF_A @ [1, 12])
    assert new["cdf"] == pytest.approx([stats.norm.cdf(2, row @ solution, spread)])
    row[[16, 17]] = 1, 12
    expected = stats.norm.interval(0.95, row @ solution, np.sqrt(row @ covariance @ row))
    assert known["mean_interval"] == pytest.approx(expected, rel=1e-5)


def test_a_new_level_is_averaged_over_the_population():
    reply = ok("/v1/mle", COUNTS | {"predict": {"predictors": {"x": [10]}, "at": [2]}})
    intercept, slope, sd = (each["estimate"] for each in reply["parameters"].values())
    (found,), centre = reply["predictions"], intercept + 10 * slope
    assert found["mean"] == pytest.approx(np.exp(centre + sd**2 / 2))
    below = integrate.quad(
        lambda z: stats.norm.pdf(z) * stats.poisson.cdf(2, np.exp(centre + sd * z)), -9, 9
    )[0]
    assert found["cdf"] == pytest.approx([below], rel=1e-6)
    assert found["cdf_intervals"][0][0] < below < found["cdf_intervals"][0][1]


def test_a_nested_label_is_known_only_under_its_own_outer_one():
    random = {"a": {"labels": A % 4}, "b": {"labels": A // 4, "within": "a"}}
    body = {"family": "normal", "observations": NORMAL["observations"], "random": random}
    predict = {"random": {"a": [1, 1, 9], "b": [2, 9, 2]}}
    reply = ok("/v1/mle", body | {"predict": predict, "random_effects": True})
    intercept, effects = reply["parameters"]["intercept"]["estimate"], reply["random_effects"]
    outer, inner = (effects[f][j]["intercept"]["estimate"] for f, j in (("a", "1"), ("b", "1:2")))
    means = [each["mean"] - intercept for each in reply["predictions"]]
    assert means == pytest.approx([outer + inner, outer, 0], abs=1e-9)


def test_checks_of_fit_judge_the_rows_given_their_effects():
    assert ok("/v1/mle", NORMAL)["warnings"] == ok("/v1/mle", COUNTS)["warnings"] == []
    wider = np.random.default_rng(0).negative_binomial(1, 1 / (1 + 3 * np.exp(ETA)))
    warnings = ok("/v1/mle", COUNTS | {"observations": wider})["warnings"]
    assert "overdispersion" in [each["code"] for each in warnings]


def test_heavy_tails_are_refused_where_only_laplaces_method_is_in_reach():
    y = ETA + np.random.default_rng(0).standard_cauchy(N)
    body = COUNTS | {"family": "cauchy", "observations": y}
    assert ok("/v1/mle", body)["diagnostics"]["integration"] == "quadrature"
    _, reply = call("/v1/mle", body | {"random": {"a": {"labels": A}, "b": {"labels": B}}})
    assert "too heavy" in reply["detail"]


@pytest.mark.parametrize(("path", "body"), [("/v1/mle", NORMAL), ("/v1/map", COUNTS)])
def test_a_stored_fit_scores_known_and_new_levels_as_the_fit_did(path, body):
    labels = {name: [3, "new"] for name in body["random"]}
    predict = {"predictors": {"x": [9, 12]}, "random": labels, "at": [1]}
    reply = ok(path, body | {"predict": predict, "store": True})
    scored = ok("/v1/predict", {"fit": reply["fit"], "predict": predict})["predictions"]
    for found, expected in zip(scored, reply["predictions"], strict=True):
        for name in ("mean", "mean_interval", "interval", "cdf"):
            assert found[name] == pytest.approx(expected[name], rel=1e-6)
    reply["fit"]["belief"]["effects"]["modes"].pop()
    _, refusal = call("/v1/predict", {"fit": reply["fit"], "predict": predict})
    assert refusal["errors"][0]["pointer"] == "/fit/belief/effects/modes"


def test_an_inner_categorys_interval_is_about_that_of_the_fit_without_effects():
    """Far from the origin the cuts' errors exceed their gaps, but they move together."""
    rng = np.random.default_rng(2)
    x = np.tile([0.0, 1.0], 40)
    ratings = np.digitize(3 * x + rng.logistic(size=80), [-1.5, 1.5, 3.0, 3.9, 5.0])
    body = {"family": "ordinal", "observations": ratings, "predictors": {"x": x}}
    body |= {"predict": {"predictors": {"x": [1.0]}}}
    levels = {"random": {"a": {"labels": np.arange(80) // 4}}, "fixed": {"a.sd[intercept]": 0.01}}
    plain, found = (
        ok("/v1/mle", each)["predictions"][0]["probability_intervals"]
        for each in (body, body | levels)
    )
    for label, interval in plain.items():
        assert found[label] == pytest.approx(interval, abs=0.05)


def test_an_inflation_that_may_be_zero_leaves_predictions_about_as_wide_as_without_effects():
    counts = np.repeat(np.arange(7), [31, 50, 54, 36, 18, 8, 3])
    body = {"family": "poisson", "zeros": "inflated", "observations": counts}
    body |= {"predict": {"at": [0]}}
    levels = {"random": {"a": {"labels": np.arange(200) % 50}}, "fixed": {"a.sd[intercept]": 0.01}}
    plain, found = (ok("/v1/mle", each)["predictions"][0] for each in (body, body | levels))
    assert found["mean_interval"] == pytest.approx(plain["mean_interval"], abs=0.08)
    assert found["cdf_intervals"][0] == pytest.approx(plain["cdf_intervals"][0], abs=0.03)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("crossed", [{}, {"b": {"labels": np.arange(200) % 7}}])
def test_too_few_zeros_leave_the_inflation_on_its_edge(family, crossed):
    rng, labels = np.random.default_rng(8), np.arange(200) // 8
    counts = rng.binomial(6, stats.logistic.cdf(rng.normal(0, 0.5, 25)[labels]))
    body = {"family": family, "observations": counts, "random": {"a": {"labels": labels}} | crossed}
    plain, found = ok("/v1/mle", body), ok("/v1/mle", body | {"zeros": "inflated"})
    assert found["log_likelihood"] == pytest.approx(plain["log_likelihood"], abs=1e-3)
    p_zero = found["parameters"]["p_zero"]
    assert p_zero["estimate"] == p_zero["interval"][0] == 0
    # With no zeros at all the end is 1.92 / n, and each zero raises it.
    assert 1.92 / 200 < p_zero["interval"][1] < stats.beta.ppf(0.975, 1 + sum(counts == 0), 200)
