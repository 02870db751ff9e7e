"""The defaults that only a posterior takes."""

import numpy as np
import pytest
from scipy import stats

from tests.support import call, ok

TWO_RATES = {"family": "poisson", "observations": [2, 5], "predictors": {"arm": ["a", "b"]}}


def test_a_saturated_poisson_regression_has_a_gamma_posterior_for_each_rate():
    """|XᵀWX| is the product of the rates, so its power adds to each count."""
    prior = {"coef": {"family": "zellner", "scale": 1e4, "jeffreys": 0.5}}
    found = ok("/v1/bayes", TWO_RATES | {"prior": prior, "min_ess": 20_000})["parameters"]
    expected = np.log(stats.gamma(2.5).ppf([0.025, 0.975]))
    assert found["intercept"]["interval"] == pytest.approx(expected, abs=0.04)
    ratio = np.log(stats.betaprime(5.5, 2.5).median())
    assert found["coef[arm=b]"]["median"] == pytest.approx(ratio, abs=0.02)


def test_its_mode_is_firths_estimate():
    """In a saturated logistic regression, that adds a half to each count."""
    body = TWO_RATES | {"family": "binomial", "trials": [40, 9]}
    prior = {"coef": {"family": "zellner", "scale": 1e4, "jeffreys": 0.5}}
    found = ok("/v1/map", body | {"prior": prior})["parameters"]
    assert found["intercept"]["estimate"] == pytest.approx(np.log(2.5 / 38.5), abs=0.01)


def test_the_default_can_be_sent_back():
    first = ok("/v1/bayes", TWO_RATES)
    assert first["prior"]["coef"]["jeffreys"] > 0
    again = ok("/v1/bayes", TWO_RATES | {"prior": first["prior"]})
    for name, summary in first["parameters"].items():
        assert again["parameters"][name]["median"] == pytest.approx(summary["median"], abs=0.01)


def test_jeffreys_is_refused_beside_a_free_shape():
    prior = {"coef": {"family": "zellner", "scale": 1, "jeffreys": 0.5}}
    status, reply = call("/v1/bayes", TWO_RATES | {"family": "negative_binomial", "prior": prior})
    assert (status, reply["errors"][0]["pointer"]) == (422, "/prior/coef/jeffreys")


@pytest.mark.parametrize(("stop", "power"), [(10.0, 0.7 * 16 / 20), (9.0, None)])
def test_only_a_test_stopped_at_a_fixed_time_changes_the_shapes_default(stop, power):
    body = {"observations": [3, 5, 8, 9] + [stop] * 16, "right_censored": [0] * 4 + [1] * 16}
    used = ok("/v1/bayes", body | {"family": "weibull"})["prior"]["shape"]
    if power is None:
        assert used == ok("/v1/map", body | {"family": "weibull"})["prior"]["shape"]
    else:
        assert (used["family"], used["shape"]) == ("gamma", pytest.approx(power))


def test_censoring_leaves_the_default_on_a_regressions_tail_shape():
    x = stats.genpareto.rvs(0.3, size=300, random_state=0)
    body = {
        "family": "generalized_pareto",
        "observations": np.minimum(x, 3),
        "right_censored": x > 3,
    }
    found = ok("/v1/bayes", body | {"predictors": {"z": np.arange(300) % 2}})
    assert found["prior"]["shape"] == {"family": "cauchy", "loc": 0, "scale": 1, "lower": -1}
    low, high = found["parameters"]["shape"]["interval"]
    assert low < 0.3 < high < 1


@pytest.mark.parametrize(("family", "spread"), [("normal", "sigma"), ("weibull", "shape")])
def test_truncated_rows_with_equations_have_proper_defaults_that_can_be_sent_back(family, spread):
    rng = np.random.default_rng(0)
    z, x = rng.normal(50, 10, 80), rng.normal(10, 2, 80)
    body = {"family": family, "observations": x[x > 8], "truncation": {"lower": 8}}
    body |= {"predictors": {"z": z[x > 8]}, "equations": {spread: ["z"]}, "min_ess": 500}
    first = ok("/v1/bayes", body)
    assert first["prior"].keys() == {"joint", spread, f"{spread}.coef"}
    again = ok("/v1/bayes", body | {"prior": first["prior"]})
    for name in ("coef[z]", f"{spread}.coef[z]"):
        low, high = first["parameters"][name]["interval"]
        assert low < 0 < high
        assert again["parameters"][name]["interval"] == pytest.approx([low, high], rel=0.3)
