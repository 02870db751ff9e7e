"""Extreme requests that once met a fault."""

from tests.support import call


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
