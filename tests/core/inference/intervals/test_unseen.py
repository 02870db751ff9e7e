"""What depends on the chance of an outcome that no row has reaches that chance's exact limit."""

import numpy as np
import pytest

from tests.support import ok

COUNTS = [3, 4, 2, 5, 4, 3, 6, 4, 5, 3] * 3
LOAD = np.linspace(-1, 1, 30)
# Clopper and Pearson's limit for none in 30: (1 − p)³⁰ = 0.025.
LIMIT = 1 - 0.025 ** (1 / 30)


def predicted(family, zeros, **fields):
    new = {"predictors": {"load": [0]}, "at": [0], "quantiles": [0.1]}
    request = {"family": family, "zeros": zeros, "observations": COUNTS, "predict": new}
    return ok("/v1/mle", request | {"predictors": {"load": LOAD}} | fields)["predictions"][0]


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "gamma"])
def test_a_hurdles_chance_of_zero_has_the_binomial_limit(family):
    found = predicted(family, "hurdle")
    assert found["cdf_intervals"][0] == pytest.approx([0, LIMIT], rel=1e-3)
    assert found["quantile_intervals"][0][0] == 0


@pytest.mark.parametrize("fields", [{}, {"robust": True}, {"interval_method": "wald"}])
def test_an_inflation_adds_that_limit_to_the_familys_own_zeros(fields):
    found = predicted("negative_binomial", "inflated", **fields)
    highest = LIMIT + (1 - LIMIT) * found["cdf"][0]
    assert found["cdf_intervals"][0][1] == pytest.approx(highest, rel=1e-3)


def test_the_p_value_is_the_exact_one():
    request = {"family": "poisson", "zeros": "hurdle", "observations": COUNTS}
    found = ok("/v1/mle", request | {"derived": {"excess": "cdf(0) - 0.08"}})["derived"]["excess"]
    assert found["p_value"] == pytest.approx(2 * 0.92**30, rel=1e-3)


def test_unseen_labels_share_one_limit():
    request = {"family": "categorical", "observations": ["a", "b"] * 15, "categories": [*"abcd"]}
    found = ok("/v1/mle", request | {"derived": {"either": "p[c] + p[d]"}})["derived"]["either"]
    assert found["interval"] == pytest.approx([0, LIMIT], rel=1e-3)


def test_the_textbook_profile_is_left_alone():
    found = predicted("poisson", "hurdle", interval_method="profile")
    assert found["cdf_intervals"][0][1] == pytest.approx(1 - np.exp(-1.9207 / 30), rel=1e-3)


def test_a_stored_fit_keeps_the_exact_limit_of_an_unseen_category():
    request = {"family": "ordinal", "observations": [*"acd"] * 10, "categories": [*"abcd"]}
    fit = ok("/v1/mle", request | {"store": True})["fit"]
    (found,) = ok("/v1/predict", {"fit": fit})["predictions"]
    assert found["probability_intervals"]["b"] == pytest.approx([0, LIMIT], rel=0.1)


def test_an_unseen_category_of_a_regression_has_a_limit_without_a_profile():
    """Each row's share is about the same, so its limit is near that of the whole table."""
    request = {"family": "ordinal", "observations": [*"acd"] * 10, "categories": [*"abcd"]}
    request |= {"predictors": {"load": LOAD}, "predict": {"predictors": {"load": [-0.3, 0, 0.4]}}}
    robust, stored = (ok("/v1/mle", request | {field: True}) for field in ("robust", "store"))
    scored = ok("/v1/predict", {"fit": stored["fit"], "predict": request["predict"]})
    for found in robust["predictions"] + scored["predictions"]:
        assert found["probability_intervals"]["b"] == pytest.approx([0, LIMIT], rel=0.25)
