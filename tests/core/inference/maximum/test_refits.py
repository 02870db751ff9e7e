"""Resamples that share the rows have the maxima that they would have as tables of their own."""

import numpy as np
import pytest
from scipy import stats

from tests.support import call, ok

ROWS, REFITS = 200, 39


@pytest.mark.parametrize(
    ("family", "law", "fields"),
    [
        ("weibull", stats.weibull_min(1.7), {}),
        ("gamma", stats.gamma(2.5), {"truncation": {"lower": 0.01}}),
        ("beta", stats.beta(2, 5), {}),
        ("student_t", stats.t(2), {}),
        ("laplace", stats.laplace(), {}),
        ("gev", stats.genextreme(0.2), {}),
        ("negative_binomial", stats.nbinom(2, 0.25), {}),
        ("lognormal", stats.lognorm(0.6, 5), {"shift": True}),
    ],
)
def test_a_bootstraps_ends_are_those_of_separate_fits(family, law, fields):
    x, limits = law.rvs(ROWS, random_state=1), law.rvs((2, ROWS), random_state=2).max(axis=0)
    rows = {"observations": np.minimum(x, limits), "right_censored": x > limits}
    body = {"family": family} | fields
    resampled = {"interval_method": "bootstrap", "bootstrap": REFITS, "seed": 5}
    found = ok("/v1/mle", body | rows | resampled)["parameters"]
    drawn = np.random.default_rng(5).integers(ROWS, size=REFITS * ROWS)
    tables = {name: column[drawn] for name, column in rows.items()}
    tables |= {"groups": np.arange(len(drawn)) // ROWS, "interval_method": "wald"}
    groups = ok("/v1/groups/mle", body | tables)["groups"].values()
    for name, summary in found.items():
        refits = np.array([group["parameters"][name]["estimate"] for group in groups])
        for end in summary["interval"]:
            assert np.abs(refits - end).min() < 2e-3 * summary["std_error"]


def test_refits_that_equal_the_estimate_count_as_half_below_it():
    """A negative binomial's mean is that of its rows, so a resample often has just the same one."""
    x, refits = np.repeat([0, 1, 2, 3, 4], [170, 16, 7, 4, 3]), 999
    resampled = {"interval_method": "bootstrap", "bootstrap": refits, "seed": 5}
    found = ok("/v1/mle", {"family": "negative_binomial", "observations": x} | resampled)
    totals = np.sort(x[np.random.default_rng(5).integers(ROWS, size=(refits, ROWS))].sum(axis=1))
    below = (totals < x.sum()).sum() + (totals == x.sum()).sum() / 2
    bias = stats.norm.ppf((below + 0.5) / (refits + 1))
    shares = stats.norm.cdf(2 * bias + stats.norm.ppf([0.025, 0.975]))
    expected = totals[np.round(shares * (refits + 1)).astype(int) - 1] / ROWS
    assert found["parameters"]["mu"]["interval"] == pytest.approx(expected, rel=1e-3)


def test_a_bootstrap_is_refused_as_soon_as_too_many_resamples_have_no_estimate():
    """Most resamples of these rows have no regular shift, so the first 250 settle it."""
    x = stats.weibull_min(1.6).ppf(np.arange(1, 13) / 13)
    body = {"family": "weibull", "shift": True, "interval_method": "bootstrap"}
    status, reply = call("/v1/mle", body | {"observations": x})
    assert (status, reply["code"]) == (422, "not_converged")
    assert 100 < int(reply["detail"].split()[2]) <= 250
