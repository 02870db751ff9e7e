"""Slopes on calendar years, whose sds and correlation make a narrow and curved ridge."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize

from tests.core.inference.multilevel.test_few_levels import cut, restricted_deviance
from tests.support import ok

FIRST, SLOPE, COR = "g.sd[intercept]", "g.sd[x]", "g.cor[intercept,x]"
LEVELS, EACH = 12, 6
G = np.arange(LEVELS).repeat(EACH)


def table(family, origin, slope_sd=0.7):
    rng = np.random.default_rng(2)
    x, effects = rng.normal(size=len(G)), rng.normal(0, [1.0, slope_sd], (LEVELS, 2))[G]
    eta = effects[:, 0] + (0.5 + effects[:, 1]) * x
    y = rng.normal(eta, 0.6) if family == "normal" else 1 * (rng.logistic(eta) > 0)
    random = {"g": {"labels": G, "slopes": ["x"]}}
    return {"family": family, "observations": y, "predictors": {"x": x + origin}, "random": random}


def variance_at(x):
    return f"{FIRST}**2 + 2 * {x} * {COR} * {FIRST} * {SLOPE} + {x}**2 * {SLOPE}**2"


@cache
def least_deviance(variance=None):
    """Restricted, by dense algebra; optionally with this variance between levels at x = 1."""
    body = table("normal", 0)
    x = np.c_[np.ones(len(G)), body["predictors"]["x"] - 1]

    def deviance(p):
        z = x @ [[p[0] if variance is None else variance**0.5, 0], [p[1], p[2]]]
        covariance = (G[:, None] == G) * (z @ z.T) + p[3] ** 2 * np.eye(len(G))
        return restricted_deviance(body["observations"], x, covariance)

    return optimize.minimize(deviance, [1.0, 0.3, 0.5, 0.6]).fun


def test_the_variance_in_one_year_has_its_restricted_profile():
    found = ok("/v1/mle", table("normal", 2010) | {"derived": {"v": variance_at(2011)}})
    drops = [least_deviance(end) - least_deviance() for end in found["derived"]["v"]["interval"]]
    assert drops == pytest.approx([cut(len(G), 6)] * 2, rel=5e-3)


def test_a_p_value_is_the_level_at_which_an_end_is_the_null():
    body = table("normal", 2010) | {"derived": {"v": f"{variance_at(2011)} - 0.8"}}
    p = ok("/v1/mle", body)["derived"]["v"]["p_value"]
    ends = ok("/v1/mle", body | {"level": 1 - p})["derived"]["v"]["interval"]
    assert min(np.abs(ends)) < 2e-3


def test_map_does_not_depend_on_the_origin():
    centred, years = (
        ok("/v1/map", table("bernoulli", at) | {"derived": {"v": variance_at(at + 1)}})
        for at in (0, 2010)
    )
    for part, name in (("parameters", SLOPE), ("derived", "v")):
        expected = centred[part][name]["interval"]
        assert years[part][name]["interval"] == pytest.approx(expected, rel=5e-3, abs=1e-6)
    assert years["warnings"] == centred["warnings"]


@pytest.mark.parametrize("method", ["mle", "map"])
def test_beside_an_sd_that_may_be_0_a_correlation_and_a_ratio_may_be_anything(method):
    derived = {"twice": f"2 * {COR}", "ratio": f"sigma / {SLOPE}"}
    reply = ok(f"/v1/{method}", table("normal", 2010, 0.12) | {"derived": derived})
    assert reply["parameters"][SLOPE]["interval"][0] == 0
    assert reply["parameters"][COR]["interval"] == [-1, 1]
    assert reply["derived"]["twice"]["interval"] == [-2, 2]
    assert reply["derived"]["ratio"]["interval"][1] is None


def test_a_marginal_effect_does_not_depend_on_the_origin():
    centred, years = (
        ok("/v1/mle", table("bernoulli", at) | {"marginal_effects": ["x"]})["marginal_effects"]
        for at in (0, 2010)
    )
    for name in ("estimate", "std_error", "interval", "p_value"):
        expected = centred["x"]["difference"][name]
        assert years["x"]["difference"][name] == pytest.approx(expected, rel=5e-3)
