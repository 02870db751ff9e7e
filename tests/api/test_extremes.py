"""Extreme requests that once met a fault."""

import numpy as np
import pytest

from estimand.core.limits import Limits
from tests.support import call, ok


def test_robust_errors_with_no_rows_and_nothing_free():
    body = {"family": "bernoulli", "observations": [], "robust": True, "fixed": {"p": 0.5}}
    status, reply = call("/v1/mle", body)
    assert (status, reply["parameters"]) == (200, {})


def test_a_predictor_too_small_to_have_a_reciprocal():
    body = {
        "family": "normal",
        "observations": [11, 9, 10, 21, 18, 24, 17, 36, 25],
        "predictors": {"load": [k * 1e-309 for k in (1, 1, 1, 2, 2, 2, 3, 3, 3)]},
        "equations": {"sigma": ["load"]},
    }
    status, reply = call("/v1/mle", body)
    assert status == 422
    assert "extreme values" in reply["detail"]


@pytest.mark.parametrize("path", ["/v1/map", "/v1/bayes"])
@pytest.mark.parametrize("prior", [{}, {"g.sd[x]": {"family": "half_normal", "scale": 0.2}}])
@pytest.mark.parametrize("unit", [1e-170, 1e-300, 5e-324])
def test_a_random_slope_whose_square_underflows(path, prior, unit):
    body = {
        "family": "normal",
        "observations": [4, 9, 2, 6, 1, 3, 7, 8, 5, 5, 2, 9],
        "predictors": {"x": [0, unit, 2 * unit] * 4},
        "random": {"g": {"labels": list("aaabbbcccddd"), "slopes": ["x"]}},
        "prior": prior,
    }
    assert call(path, body, Limits(max_work=100_000))[0] in (200, 422)


def test_groups_with_too_many_parameters_for_a_hessian_at_each_end():
    labels, rng = list(range(80)), np.random.default_rng(0)
    counts = rng.integers(2, 9, (2, 80))
    body = {"family": "ordinal", "interval_method": "profile"}
    rows = {"observations": labels * 2, "weights": counts.ravel(), "groups": [0] * 80 + [1] * 80}
    together = ok("/v1/groups/mle", body | rows)["groups"]["1"]["parameters"]
    alone = ok("/v1/mle", body | {"observations": labels, "weights": counts[1]})["parameters"]
    for name, own in alone.items():
        assert together[name]["interval"] == pytest.approx(own["interval"], abs=1e-3)


def test_pooling_rows_whose_precisions_underflow():
    rows = {"observations": [1, 2], "std_errors": 1e14, "weights": [1e-300] * 2, "groups": [1, 2]}
    status, reply = call("/v1/groups/bayes", {"family": "normal", "pooling": "partial", **rows})
    assert (status, reply["code"]) == (422, "no_estimate")


def test_pooling_rows_of_next_to_no_weight_leaves_the_prior():
    body = {
        "family": "normal",
        "observations": [-0.42, -0.11, -0.65],
        "std_errors": [0.21, 0.12, 0.33],
        "weights": [1e-300] * 3,
        "groups": ["a", "b", "c"],
        "pooling": "partial",
        "prior": {
            "population_mean": {"family": "normal", "mu": 3, "sigma": 1},
            "population_sd": {"family": "half_normal", "scale": 0.5},
        },
    }
    status, reply = call("/v1/groups/bayes", body)
    assert status == 200, reply
    mu = reply["groups"]["a"]["parameters"]["mu"]
    assert (mu["mean"], mu["variance"]) == pytest.approx((3, 1 + 0.5**2), rel=0.05)
