"""When `prior_dominates` comes, and when it does not."""

import numpy as np
import pytest

from tests.support import ok

ROUTES = [("/v1/map", {}), ("/v1/bayes", {}), ("/v1/bayes", {"method": "monte_carlo"})]
RNG = np.random.default_rng(0)
X = RNG.normal(size=210)
STREAMS = {
    "bernoulli": {"observations": RNG.random(210) < 0.3},
    "poisson": {"observations": RNG.poisson(4, 210)},
    "normal": {"observations": 1 + X + RNG.normal(size=210), "x": X},
}


def warns(path, request):
    return "prior_dominates" in [warning["code"] for warning in ok(path, request)["warnings"]]


def batch(family, rows):
    columns = {name: values[rows] for name, values in STREAMS[family].items()}
    predictors = {"predictors": {"x": columns.pop("x")}} if "x" in columns else {}
    return {"family": family, **columns, **predictors}


@pytest.mark.parametrize("method", ["auto", "monte_carlo"])
@pytest.mark.parametrize("fields", [{"family": "binomial", "trials": 50}, {"family": "poisson"}])
def test_a_rate_that_is_all_the_defaults_doing(fields, method):
    assert warns("/v1/bayes", fields | {"observations": [0], "method": method})
    assert not warns("/v1/bayes", fields | {"observations": [2], "method": method})


@pytest.mark.parametrize(("path", "fields"), ROUTES)
@pytest.mark.parametrize("family", STREAMS)
def test_a_stored_posterior_dominates_only_rows_that_are_at_odds_with_it(family, path, fields):
    stored = ok("/v1/bayes", batch(family, slice(200)))["posterior"]
    request = batch(family, slice(200, None)) | fields | {"prior": stored}
    assert not warns(path, request)
    changed = np.ones(10) if family == "bernoulli" else request["observations"] + 6
    assert warns(path, request | {"observations": changed})


@pytest.mark.parametrize("path", ["/v1/map", "/v1/bayes"])
def test_a_prior_with_most_of_the_precision(path):
    request = {"family": "weibull", "observations": [3, 5, 8, 12, 7]}
    tight = {"shape": {"family": "lognormal", "mu": 0.8, "sigma": 0.05}}
    assert not warns(path, request)
    assert warns(path, request | {"prior": tight})


@pytest.mark.parametrize("path", ["/v1/map", "/v1/bayes"])
def test_a_default_that_stands_in_for_an_infinite_slope(path):
    request = {"family": "binomial", "trials": [100_000, 5_000], "predictors": {"arm": ["a", "b"]}}
    assert warns(path, request | {"observations": [100, 0]})
    assert not warns(path, request | {"observations": [100, 20]})


@pytest.mark.parametrize(("path", "fields"), ROUTES)
@pytest.mark.parametrize("y", [[1, 2], [0.5, 1.52, 2.5]])
def test_a_batch_that_happens_to_lie_on_a_line_is_not_at_odds(y, path, fields):
    stored = ok("/v1/bayes", batch("normal", slice(200)))["posterior"]
    request = {"family": "normal", "observations": y, "predictors": {"x": np.arange(len(y))}}
    assert not warns(path, request | fields | {"prior": stored})
