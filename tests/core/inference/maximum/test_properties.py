"""What must not change an answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ok

quick = settings(max_examples=12, deadline=None, derandomize=True)
seeds = st.integers(0, 10_000)
FAMILIES = ["normal", "gamma", "weibull", "gumbel", "laplace", "negative_binomial"]


def draw(family, rng, count=25):
    return rng.negative_binomial(2, 0.2, count) if "binomial" in family else rng.gamma(4, 2, count)


def table(reply, fields=("estimate", "std_error")):
    return np.array([[p[f] for f in fields] for p in reply["parameters"].values()], dtype=float)


@quick
@given(seeds, st.sampled_from(FAMILIES), st.sampled_from(["/v1/mle", "/v1/map"]))
def test_weights_equal_repeated_rows_in_any_order(seed, family, path):
    rng = np.random.default_rng(seed)
    x, weights = draw(family, rng), rng.integers(0, 4, 25)
    weights[0] += 1 - weights.sum() % 2  # An odd total gives the Laplace one median.
    weighted = ok(path, {"family": family, "observations": x, "weights": weights})
    repeated = ok(path, {"family": family, "observations": rng.permutation(x.repeat(weights))})
    assert weighted["n"] == repeated["n"]
    assert weighted["log_likelihood"] == pytest.approx(repeated["log_likelihood"], rel=1e-8)
    np.testing.assert_allclose(table(weighted), table(repeated), rtol=1e-5)


@quick
@given(
    seeds,
    st.sampled_from(["normal", "logistic", "gumbel", "cauchy", "student_t"]),
    st.sampled_from([1e-9, 1e-3, 1e9]),
    st.sampled_from(["/v1/mle", "/v1/map"]),
)
def test_units_and_offsets_do_not_matter(seed, family, unit, path):
    x = np.random.default_rng(seed).standard_t(3, 80)
    plain = ok(path, {"family": family, "observations": x})["parameters"]
    moved = ok(path, {"family": family, "observations": (x + 1e6) * unit})["parameters"]
    for name, before in plain.items():
        factor = {"df": 1, "variance": unit**2}.get(name, unit)
        shift = 1e6 if name in ("mu", "loc") else 0
        after = np.array([moved[name]["estimate"], *moved[name]["interval"]], dtype=float)
        expected = np.array([before["estimate"], *before["interval"]], dtype=float)
        np.testing.assert_allclose(after / factor - shift, expected, rtol=1e-4, atol=1e-6)


OUTCOMES = {
    "normal": lambda rng, eta: eta + rng.normal(size=len(eta)),
    "bernoulli": lambda rng, eta: rng.logistic(size=len(eta)) < eta,
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "weibull": lambda rng, eta: np.exp(eta) * rng.weibull(2, len(eta)),
}


@quick
@given(seeds, st.sampled_from([1e-6, 3.0, 1e6]), st.sampled_from([0.0, 2020.0, 1e7]))
@pytest.mark.parametrize("family", OUTCOMES)
def test_moving_a_predictor_changes_what_algebra_says(family, seed, unit, shift):
    rng = np.random.default_rng(seed)
    x, other = rng.normal(size=(2, 80))
    request = {"family": family, "observations": OUTCOMES[family](rng, 0.3 + 0.5 * x)}
    before = ok("/v1/estimate", request | {"predictors": {"x": x, "z": other}})
    after = ok("/v1/estimate", request | {"predictors": {"x": (x + shift) * unit, "z": other}})
    for method, centre, spread in [
        ("mle", "estimate", "std_error"),
        ("map", "estimate", "std_error"),
        ("bayes", "mean", "sd"),
    ]:
        old, new = before[method]["parameters"], after[method]["parameters"]
        for name, factor in [("coef[x]", unit), ("coef[z]", 1)]:
            noise = 5 * np.hypot(old[name].get("mcse", 0), new[name].get("mcse", 0) * factor)
            assert new[name][centre] * factor == pytest.approx(old[name][centre], abs=1e-6 + noise)
            assert new[name][spread] * factor == pytest.approx(old[name][spread], abs=1e-6 + noise)
        level = new["intercept"][centre] + new["coef[x]"][centre] * shift * unit
        noise = 7 * old["intercept"].get("mcse", 0)
        assert level == pytest.approx(old["intercept"][centre], abs=1e-5 + noise)
