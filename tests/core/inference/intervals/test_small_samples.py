"""Corrected profiles and MAP intervals, against exact answers and by their coverage."""

import numpy as np
import pytest
from scipy import stats

from tests.support import ok

TAILS = np.array([0.025, 0.975])
FIVE = np.array([4.1, 5.9, 3.2, 7.4, 5.0])


def test_map_on_five_normal_rows_is_near_the_exact_posterior():
    found = ok("/v1/map", {"family": "normal", "observations": FIVE})["parameters"]
    sigma = np.sqrt(4 * FIVE.var(ddof=1) / stats.chi2.isf(TAILS, 4))
    reach = np.array(found["mu"]["interval"]) - FIVE.mean()
    assert found["sigma"]["interval"] == pytest.approx(sigma, rel=0.04)
    assert reach == pytest.approx(stats.t.ppf(TAILS, 4) * stats.sem(FIVE), rel=0.04)


@pytest.mark.parametrize(
    ("family", "rows", "name", "prior", "posterior"),
    [
        ("poisson", [1, 0, 2], "rate", ("gamma", "shape", "rate"), stats.gamma(5, scale=1 / 6)),
        ("bernoulli", [1, 0, 0, 0], "p", ("beta", "alpha", "beta"), stats.beta(3, 6)),
    ],
)
def test_map_of_one_parameter_is_near_its_posterior(family, rows, name, prior, posterior):
    spec = {"family": prior[0], prior[1]: 2, prior[2]: 3}
    reply = ok("/v1/map", {"family": family, "observations": rows, "prior": {name: spec}})
    assert posterior.cdf(reply["parameters"][name]["interval"]) == pytest.approx(TAILS, abs=1e-3)


def test_a_map_interval_holds_a_mode_on_the_edge():
    request = {"family": "bernoulli", "observations": [1] * 12, "prior": {"p": {"family": "flat"}}}
    found = ok("/v1/map", request)["parameters"]["p"]["interval"]
    assert found == pytest.approx([stats.beta.ppf(0.025, 13, 1), 1], rel=5e-3)


def test_a_test_stopped_at_a_failure_is_corrected_as_complete_rows_are():
    """The shape's exact conditional distribution (Lawless), with the scale integrated out."""
    failures, survivors = np.array([11.0, 19, 26, 30, 41]), 25
    request = {"family": "weibull", "observations": [*failures, 41], "weights": [1] * 5 + [25]}
    found = ok("/v1/mle", request | {"right_censored": [0] * 5 + [1]})["parameters"]["shape"]
    shapes, logs = np.linspace(1e-3, 12, 12_000), np.log(failures / 41)
    total = np.exp(np.outer(shapes, logs)).sum(axis=1) + survivors
    cdf = np.cumsum(shapes**3 * np.exp(shapes * logs.sum()) / total**5)
    assert np.interp(found["interval"], shapes, cdf / cdf[-1]) == pytest.approx(TAILS, abs=4e-3)


def test_rows_inspected_once_miss_the_shape_evenly():
    count, times = 2000, np.array([35.0, 70, 140])
    chances = stats.weibull_min.cdf(times, 1.5, scale=100)
    failed = np.random.default_rng(0).binomial(20, chances, (count, 3))
    is_failed = np.tile(np.repeat([True, False], 3), count)
    request = {
        "family": "weibull",
        "observations": np.tile(times, 2 * count),
        "weights": np.hstack([failed, 20 - failed]).ravel(),
        "left_censored": is_failed,
        "right_censored": ~is_failed,
        "groups": np.arange(count).repeat(6),
        "include": ["interval"],
    }
    groups = ok("/v1/groups/mle", request)["groups"].values()
    ends = [each["parameters"]["shape"]["interval"] for each in groups if "error" not in each]
    low, high = np.array(ends, dtype=float).T
    assert [np.mean(low > 1.5), np.mean(high < 1.5)] == pytest.approx([0.025, 0.025], abs=0.012)
