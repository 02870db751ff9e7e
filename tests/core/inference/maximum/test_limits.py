"""Maxima at an edge, at a corner or on a narrow ridge, against algebra, SciPy or a grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tests.support import call, ok

SURVIVORS = {"observations": [500, 800, 900, 1200], "right_censored": [1, 1, 1, 1]}


@pytest.mark.parametrize("path", ["/v1/mle", "/v1/map"])
def test_no_failures_bound_a_rate_as_no_events_do(path):
    rate = ok(path, {"family": "exponential"} | SURVIVORS)["parameters"]["rate"]
    assert rate["estimate"] == 0
    assert_allclose(rate["interval"], [0, stats.chi2.ppf(0.975, 2) / 2 / 3400])


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        ("weibull", stats.weibull_min),
        ("gamma", stats.gamma),
        ("loglogistic", stats.fisk),
        ("generalized_pareto", stats.genpareto),
    ],
)
def test_no_failures_bound_a_scale_under_a_known_shape(family, peer):
    reply = ok("/v1/mle", {"family": family, "fixed": {"shape": 2.5}} | SURVIVORS)
    least, most = reply["parameters"]["scale"]["interval"]
    assert most is None
    assert peer.sf(SURVIVORS["observations"], 2.5, scale=least).prod() == pytest.approx(0.025)


@pytest.mark.parametrize("family", ["weibull", "uniform"])
def test_no_failures_settle_no_second_parameter(family):
    assert call("/v1/mle", {"family": family} | SURVIVORS)[1]["code"] == "no_estimate"


def test_no_exposure_gives_no_events():
    body = {"family": "poisson", "observations": [0, 3, 5], "exposure": [0, 2, 3]}
    assert ok("/v1/mle", body)["parameters"]["rate"]["estimate"] == pytest.approx(8 / 5)
    for impossible in ({"observations": [1, 3, 5]}, {"right_censored": [1, 0, 0]}):
        assert call("/v1/mle", body | impossible)[1]["errors"][0]["pointer"] == "/exposure/0"


@pytest.mark.parametrize("open_end", ["Infinity", "+Inf", "inf", 1e308])
def test_equal_ends_are_exact_and_an_open_end_is_censored(open_end):
    body = {"family": "exponential", "observations": [3, 5, 8], "interval_upper": [3, open_end, 8]}
    reply = ok("/v1/mle", body)
    assert reply["parameters"]["rate"]["estimate"] == pytest.approx(2 / 16)
    assert reply["n_censored"] == 1


def _laplace_profile(x, locs, lower):
    scales = np.geomspace(0.1, 30, 2000)[:, None]
    rows = -np.abs(x[:, None] - locs).sum(axis=0) / scales - len(x) * np.log(2 * scales)
    return (rows - len(x) * stats.laplace.logsf(lower, locs, scales)).max(axis=0)


@pytest.mark.parametrize(("seed", "n"), [*((seed, 16) for seed in range(8)), (8, 400)])
def test_a_truncated_laplace_has_its_highest_corner(seed, n):
    x = stats.laplace.isf(np.random.default_rng(seed).uniform(0, stats.laplace.sf(-0.5), n))
    body = {"family": "laplace", "observations": x, "truncation": {"lower": -0.5}}
    reply = ok("/v1/mle", body | {"interval_method": "profile"})
    locs = np.r_[-0.5, x, np.linspace(-0.5, 2, 50)]
    profile = _laplace_profile(x, locs, -0.5)
    assert reply["parameters"]["loc"]["estimate"] == locs[profile.argmax()]
    assert reply["log_likelihood"] == pytest.approx(profile.max(), abs=1e-3)
    is_open = 2 * (profile.max() - profile[0]) < stats.chi2.ppf(0.95, 1)
    assert (reply["parameters"]["loc"]["interval"][0] is None) == is_open


def test_a_censored_laplace_location_counts_every_row():
    """Censoring above the median hides nothing of it, so its variance stays scale² / n."""
    x = np.random.default_rng(0).laplace(size=2000)
    body = {"family": "laplace", "observations": np.minimum(x, 0.3), "right_censored": x > 0.3}
    error = ok("/v1/mle", body)["parameters"]["loc"]["std_error"]
    assert error == pytest.approx(2000**-0.5, rel=0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_uniform_from_intervals(seed):
    rng = np.random.default_rng(seed)
    low = rng.uniform(size=5)
    high = low + 10 ** rng.uniform(-4, -1, 5)
    reply = ok("/v1/mle", {"family": "uniform", "observations": low, "interval_upper": high})
    a = np.linspace(low.min(), high.min(), 200, endpoint=False)[:, None, None]
    b = np.linspace(high.max(), low.max(), 200, endpoint=False)[:, None]
    best = np.log((np.minimum(b, high) - np.maximum(a, low)) / (b - a)).sum(axis=2).max()
    assert best - 1e-8 < reply["log_likelihood"] < best + 1e-3


@pytest.mark.parametrize("trials", [10**5, 56_535_141])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_beta_binomial_at_its_binomial_limit(trials, mirrored):
    x = np.array([2, 4, 3, 5, 4, 3, 3])
    body = {"family": "beta_binomial", "observations": trials - x if mirrored else x}
    reply = ok("/v1/mle", body | {"trials": trials})
    expected = stats.binom.logpmf(x, trials, x.mean() / trials).sum()
    assert reply["log_likelihood"] == pytest.approx(expected, abs=1e-5)
    assert "boundary" in [warning["code"] for warning in reply["warnings"]]


@pytest.mark.parametrize("family", ["gamma", "inverse_gamma"])
@pytest.mark.parametrize("spread", [1e-5, 1e-7, 1e-9, 1e-11])
def test_a_gamma_with_a_tiny_spread_is_a_normal(family, spread):
    x = 40 * (1 + spread * np.random.default_rng(0).normal(size=15))
    reply = ok("/v1/mle", {"family": family, "observations": x})
    assert reply["parameters"]["shape"]["estimate"] == pytest.approx(1600 / x.var(), rel=1e-3)


def test_map_of_an_exact_regression():
    body = {"family": "normal", "observations": [1, 3, 5, 9], "predictors": {"x": [0, 1, 2, 4]}}
    flat = {name: {"family": "flat"} for name in ("intercept", "coef", "sigma")}
    found = ok("/v1/map", body | {"prior": flat})["parameters"]
    assert_allclose([found[name]["estimate"] for name in ("intercept", "coef[x]")], [1, 2])
    assert found["sigma"]["estimate"] == 0
    held_off = {"variance": {"family": "inverse_gamma", "shape": 1, "scale": 2}}
    variance = ok("/v1/map", body | {"prior": held_off})["parameters"]["variance"]
    assert variance["estimate"] == pytest.approx(2 / (1 + 4 / 2 + 1))


@pytest.mark.parametrize(
    ("kept", "cell"), [(slice(6), "a=y and b=q"), (slice(2, 8), "a=x and b=p")]
)
def test_an_empty_cell_is_named(kept, cell):
    predictors = {"a": list("xxxxyyyy")[kept], "b": list("ppqqppqq")[kept]}
    body = {"family": "normal", "observations": [1, 2, 4, 3, 7, 5], "predictors": predictors}
    status, reply = call("/v1/mle", body | {"interactions": [["a", "b"]]})
    assert (status, reply["code"]) == (422, "no_estimate")
    assert f"no row with {cell}" in reply["detail"]


def test_rows_that_could_be_uniform_leave_a_truncated_sigma_unbounded():
    """As sigma grows the density tends to 1, so the profile never falls below 0."""
    y = np.random.default_rng(1).uniform(size=30)
    body = {"family": "normal", "observations": y, "truncation": {"lower": 0, "upper": 1}}
    reply = ok("/v1/mle", body)
    assert 2 * reply["log_likelihood"] < stats.chi2.ppf(0.95, 1)
    assert reply["parameters"]["sigma"]["interval"][1] is None
