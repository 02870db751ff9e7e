"""The warnings beside `groups`."""

import numpy as np
import pytest

from tests.support import codes, ok

PATH = "/v1/groups/bayes"
ASKED = [{"compare": {}}, {"pooling": "partial"}]


def counts(groups, rows, shape, **more):
    """Poisson counts with mean 20, whose rates are gamma with this shape."""
    rng = np.random.default_rng(0)
    observations = rng.poisson(rng.gamma(shape, 20 / shape, groups * rows))
    body = {"family": "poisson", "observations": observations, "include": []}
    return ok(PATH, body | {"groups": np.repeat(np.arange(groups), rows)} | more)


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
    body = {"family": "binomial", "observations": [20, 1], "trials": [100, 20], "groups": [*"ab"]}
    priors = {"b": {"p": {"family": "beta", "alpha": 50, "beta": 50}}}
    assert ok(PATH, body | {"compare": {}})["comparison"]["b"]["probability_best"] < 0.1
    reply = ok(PATH, body | {"group_priors": priors, "compare": {}})
    assert reply["comparison"]["b"]["probability_best"] > 0.99
    assert codes(reply) == ["prior_dominates"]
    assert "warnings" not in ok(PATH, body | {"group_priors": priors})


def test_earlier_batches_may_pick_the_winner_without_a_warning():
    body = {"family": "binomial", "groups": ["a", "b"], "compare": {}}
    earlier = ok(PATH, body | {"observations": [200, 500], "trials": 1000})["groups"]
    priors = {label: result["posterior"] for label, result in earlier.items()}
    assert (
        codes(ok(PATH, body | {"observations": [4, 3], "trials": 10, "group_priors": priors})) == []
    )


def test_a_comparison_says_which_groups_it_leaves_out():
    """One purchase cannot show a spread, and the other arm would seem a certain winner."""
    body = {"family": "lognormal", "zeros": "hurdle", "observations": [0, 12, 30, 8, 0, 0, 90]}
    reply = ok("/v1/groups/bayes", body | {"groups": list("aaaabbb"), "compare": {}})
    messages = {warning["code"]: warning["message"] for warning in reply["warnings"]}
    assert "'b'" in messages["groups_left_out"]
