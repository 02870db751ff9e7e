"""The warnings beside `groups`."""

import numpy as np
import pytest

from tests.support import ok

PATH = "/v1/groups/bayes"
ASKED = [{"compare": {}}, {"pooling": "partial"}]


def counts(groups, rows, shape, **more):
    """Poisson counts with mean 20, whose rates are gamma with this shape."""
    rng = np.random.default_rng(0)
    observations = rng.poisson(rng.gamma(shape, 20 / shape, groups * rows))
    body = {"family": "poisson", "observations": observations, "include": []}
    return ok(PATH, body | {"groups": np.repeat(np.arange(groups), rows)} | more)


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


@pytest.mark.parametrize("asked", ASKED)
def test_overdispersed_groups_are_named(asked):
    reply = counts(2, 40, 2, **asked)
    assert "overdispersion" in codes(reply["groups"]["1"])
    assert codes(reply)[0] == "overdispersion"
    assert "'1'" in reply["warnings"][0]["message"]


@pytest.mark.parametrize("asked", ASKED)
def test_groups_too_short_to_show_overdispersion_show_it_together(asked):
    assert codes(counts(300, 2, 40, **asked)) == ["overdispersion"]


@pytest.mark.parametrize("asked", ASKED)
@pytest.mark.parametrize(("groups", "rows"), [(2, 40), (2000, 2), (2000, 10)])
def test_sound_groups_bring_no_warning(groups, rows, asked):
    assert codes(counts(groups, rows, 1e9, **asked)) == []


@pytest.mark.parametrize(("sigma", "expected"), [(0.01, ["prior_dominates"]), (3, [])])
def test_a_prior_that_settles_the_population_mean(sigma, expected):
    prior = {"population_mean": {"family": "lognormal", "mu": 3, "sigma": sigma}}
    assert codes(counts(5, 1, 10, pooling="partial", prior=prior)) == expected


def test_a_prior_that_picks_the_winner_is_passed_on():
    body = {"family": "binomial", "observations": [5, 1], "trials": [100, 10], "groups": ["a", "b"]}
    priors = {"b": {"p": {"family": "beta", "alpha": 50, "beta": 50}}}
    assert codes(ok(PATH, body | {"group_priors": priors, "compare": {}})) == ["prior_dominates"]
    assert "warnings" not in ok(PATH, body | {"group_priors": priors})
