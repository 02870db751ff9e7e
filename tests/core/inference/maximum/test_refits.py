"""Resamples that share the rows have the maxima that they would have as tables of their own."""

import numpy as np
import pytest
from scipy import stats

from tests.support import ok

ROWS, REFITS = 200, 39


@pytest.mark.parametrize(
    ("family", "law", "fields"),
    [
        ("weibull", stats.weibull_min(1.7), {}),
        ("gamma", stats.gamma(2.5), {"truncation": {"lower": 0.01}}),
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
