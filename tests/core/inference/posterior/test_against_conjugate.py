"""Forced Monte Carlo agrees with every conjugate answer, evidence included."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ok


def _requests(n, a, b, unit, rng):
    beta = {"family": "beta", "alpha": a, "beta": b}
    gamma = {"family": "gamma", "shape": a, "rate": b * unit}
    variance = {"family": "inverse_gamma", "shape": a, "scale": b * unit**2}
    joint = {"family": "normal_inverse_gamma", "shape": a, "scale": b * unit**2}
    real, positive = unit * rng.normal(1, 1, n), unit * rng.gamma(2, 1, n)
    x = {"predictors": {"x": rng.normal(3, 1, n)}}
    names = {"names": ["intercept", "coef[x]"], "mu": [unit, 0]}
    matrix = np.array([[2, -0.3], [-0.3, 0.5]])
    return {
        "bernoulli": (rng.random(n) < 0.3, {"p": beta}, {}),
        "binomial": (rng.binomial(9, 0.7, n), {"p": beta}, {"trials": 9}),
        "geometric": (rng.geometric(0.3, n) - 1, {"p": beta}, {}),
        "categorical": (
            rng.choice(list("abcd"), n),
            {"p": {"family": "dirichlet", "alpha": a}},
            {"categories": list("abcd")},
        ),
        "poisson": (rng.poisson(2, n), {"rate": gamma}, {"exposure": positive}),
        "exponential": (positive, {"rate": gamma}, {"right_censored": rng.random(n) < 0.3}),
        "gamma": (positive, {"rate": gamma}, {"fixed": {"shape": 2.5}}),
        "pareto": (unit + positive, {"shape": gamma | {"rate": b}}, {"fixed": {"scale": unit}}),
        "uniform": (
            positive,
            {"upper": {"family": "pareto", "shape": a, "scale": b * unit}},
            {"fixed": {"lower": 0}},
        ),
        "normal, sigma known": (
            real,
            {"mu": {"family": "normal", "mu": 0, "sigma": a * unit}},
            {"fixed": {"sigma": unit}},
        ),
        "normal, mean known": (real, {"variance": variance}, {"fixed": {"mu": unit}}),
        "normal": (real, {"joint": joint | {"mu": 0, "precision": b}}, {}),
        "lognormal": (positive, {"joint": joint | {"mu": 0, "precision": b, "scale": b}}, {}),
        "normal, regression": (real, {"joint": joint | names | {"precision": matrix}}, x),
        "normal, regression with sigma known": (
            real,
            {"joint": {"family": "multivariate_normal", "covariance": matrix * unit**2} | names},
            x | {"fixed": {"sigma": unit}},
        ),
    }


@pytest.mark.parametrize("pair", _requests(1, 1, 1, 1, np.random.default_rng(0)))
@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(
    n=st.integers(5, 300),
    a=st.floats(0.5, 8),
    b=st.floats(0.5, 8),
    unit=st.sampled_from([1.0, 1e-6, 1e6]),
    seed=st.integers(0, 1000),
)
def test_monte_carlo_agrees_with_the_exact_posterior(pair, n, a, b, unit, seed):
    observations, prior, rest = _requests(n, a, b, unit, np.random.default_rng(seed))[pair]
    body = {"family": pair.split(",")[0], "observations": observations, "prior": prior, **rest}
    exact = ok("/v1/bayes", body | {"method": "conjugate"})
    sampled = ok("/v1/bayes", body | {"method": "monte_carlo", "seed": seed})
    assert sampled["method"] == "monte_carlo"
    error = sampled["log_evidence_error"]
    assert abs(sampled["log_evidence"] - exact["log_evidence"]) < 5 * error < 0.1
    assert sampled["covariance"]["names"] == exact["covariance"]["names"]
    assert list(sampled["parameters"]) == list(exact["parameters"])
    for name, wanted in exact["parameters"].items():
        found, width = sampled["parameters"][name], np.ptp(wanted["interval"])
        assert found["median"] == pytest.approx(wanted["median"], abs=0.03 * width)
        assert found["interval"] == pytest.approx(wanted["interval"], abs=0.12 * width)
        assert found["hdi"] == pytest.approx(wanted["hdi"], abs=0.12 * width)
        if found["sd"] is not None:
            assert abs(found["mean"] - wanted["mean"]) < 5 * found["mcse"]
            assert found["sd"] == pytest.approx(wanted["sd"], rel=0.1)
        else:
            assert wanted["sd"] is None or wanted["sd"] > wanted["mean"]
