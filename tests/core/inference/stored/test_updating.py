"""A posterior that is carried on batch by batch, against the one from all the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.core.inference.stored.models import (
    APPROXIMATE,
    EXACT,
    LIVES,
    MODEL_FIELDS,
    G,
    N,
    X,
    numbers,
    some_rows,
    stored,
    through_go,
)
from tests.support import call, ok


def in_batches(request, batches):
    reply = ok("/v1/bayes", some_rows(request, batches[0]) | {"store": True})
    for rows in batches[1:]:
        batch = some_rows(request, rows, without=MODEL_FIELDS)
        reply = ok("/v1/bayes", batch | {"fit": through_go(reply["fit"]), "store": True})
    return reply


def assert_close(found, whole):
    for name in whole["covariance"]["names"]:
        own, true = found["parameters"][name], whole["parameters"][name]
        assert abs(own["mean"] - true["mean"]) < 0.1 * true["sd"], name
        assert own["sd"] == pytest.approx(true["sd"], rel=0.06), name


@pytest.mark.parametrize("name", ["least_squares", "lognormal", "labels"])
def test_a_conjugate_update_is_exact(name):
    request = EXACT[name][0]
    found = in_batches(request, [slice(100), slice(100, 101), slice(101, N)])
    assert (found["method"], found["fit"]["n"]) == ("conjugate", N)
    assert_allclose(
        numbers(found["parameters"]), numbers(ok("/v1/bayes", request)["parameters"]), 1e-6
    )


@pytest.mark.parametrize("name", APPROXIMATE)
def test_a_sampled_update_ends_where_all_the_rows_do(name):
    request = APPROXIMATE[name][0]
    found = in_batches(request, [slice(100), slice(100, 101), slice(101, 200), slice(200, N)])
    assert_close(found, ok("/v1/bayes", request))


def test_ten_rows_of_censored_lifetimes_are_enough_to_start_from():
    request = APPROXIMATE["weibull"][0] | {"predictors": {"x": X}}
    found = in_batches(request, [slice(start, start + 10) for start in range(0, 100, 10)])
    assert_close(found, ok("/v1/bayes", some_rows(request, slice(100))))


def test_batches_may_lack_levels_and_the_default_prior_follows_them_all():
    """The first batch barely varies, so a prior that kept its shape would be another prior."""
    request = APPROXIMATE["logistic"][0] | {"levels": {"g": list("abc")}}
    first = (np.abs(X) < 0.5) & (G != "c")
    found = in_batches(request, [first, ~first & (G != "c"), G == "c"])
    whole = ok("/v1/bayes", request)
    assert_close(found, whole)
    assert found["prior"]["coef"]["scale"] == pytest.approx(
        whole["prior"]["coef"]["scale"], rel=0.05
    )


def test_a_conjugate_fit_takes_censored_rows():
    censored = (LIVES > 2) & (np.arange(N) >= 100)
    request = {"family": "lognormal", "observations": np.where(censored, 2, LIVES)}
    found = in_batches(request | {"right_censored": censored}, [slice(100), slice(100, N)])
    assert_close(found, ok("/v1/bayes", request | {"right_censored": censored}))


def test_a_shift_that_leaves_the_checked_region_is_refused():
    fit = stored("bayes", {"family": "weibull", "observations": LIVES})
    status, reply = call("/v1/bayes", {"fit": fit, "observations": 8 * LIVES})
    assert (status, reply["code"]) == (422, "not_converged")
    assert "Send all the rows" in reply["detail"]


def test_a_creeping_shift_is_followed_or_refused():
    rng = np.random.default_rng(0)
    batches = [np.exp(step / 5) * rng.weibull(2, 15) for step in range(25)]
    fit = stored("bayes", {"family": "weibull", "observations": batches[0]})
    for count, batch in enumerate(batches[1:], 2):
        status, reply = call("/v1/bayes", {"fit": fit, "observations": batch, "store": True})
        if status != 200:
            assert "all the rows" in reply["detail"]
            break
        so_far = np.concatenate(batches[:count])
        assert_close(reply, ok("/v1/bayes", {"family": "weibull", "observations": so_far}))
        fit = reply["fit"]
    assert count > 2


@pytest.mark.parametrize(
    ("change", "pointer", "words"),
    [
        ({"predictors": {"year": [2000], "g": ["d"]}}, "/predictors/g/0", "'d'"),
        ({"predictors": {"year": [2000]}}, "/predictors/g", "required"),
        ({"predictors": {"year": ["x"], "g": ["a"]}}, "/predictors/year", "text"),
        ({"predictors": {"year": [1], "g": ["a"], "z": [1]}}, "/predictors/z", "unknown"),
        ({"levels": {"g": ["a", "d"]}}, "/levels/g", "'d'"),
        ({"family": "poisson"}, "/family", "differs"),
        ({"link": "probit"}, "/link", "differs"),
        ({"prior": {"coef": {"family": "flat"}}}, "/prior", "takes its place"),
        ({"method": "conjugate"}, "/method", "not conjugate"),
    ],
)
def test_rows_that_are_not_of_the_stored_model_are_refused(logistic_fit, change, pointer, words):
    batch = {"observations": [1], "predictors": {"year": [2000], "g": ["a"]}}
    status, reply = call("/v1/bayes", batch | change | {"fit": logistic_fit})
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)
    assert words in reply["detail"]


@pytest.fixture(scope="module")
def logistic_fit():
    return stored("bayes", APPROXIMATE["logistic"][0])


@pytest.mark.parametrize(("method", "words"), [("mle", "no posterior"), ("bayes", "an edge")])
def test_a_fit_that_cannot_be_updated_says_why(method, words):
    fit = stored(method, {"family": "uniform", "observations": LIVES})
    status, reply = call("/v1/bayes", {"fit": fit, "observations": [1]})
    assert status == 422
    assert words in reply["detail"]
