"""Regression against statsmodels, and against exact arithmetic where that loses digits."""

import mpmath
import numpy as np
import pytest
import statsmodels.api as sm

from tests.support import call, ok

links = sm.families.links
MODELS = {
    "normal": ({}, sm.families.Gaussian()),
    "bernoulli": ({}, sm.families.Binomial()),
    "probit": ({"family": "bernoulli", "link": "probit"}, sm.families.Binomial(links.Probit())),
    "cloglog": ({"family": "bernoulli", "link": "cloglog"}, sm.families.Binomial(links.CLogLog())),
    "poisson": ({}, sm.families.Poisson()),
}


def simulate(name, count, width, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, width)) + rng.normal(size=(count, 1))
    eta = x @ rng.normal(size=width) * 0.5 / np.sqrt(width)
    y = {"normal": eta + rng.normal(size=count) * (1 + eta**2), "poisson": rng.poisson(np.exp(eta))}
    y = y.get(name, rng.logistic(size=count) < eta) * 1.0
    return {"family": name, "observations": y, "predictors": x} | MODELS[name][0], x, y


def column(reply, field):
    return [p[field] for name, p in reply["parameters"].items() if "p_value" in p]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("clustered", [False, True])
def test_sandwich_errors_are_the_one_step_jackknifes(name, clustered):
    request, x, y = simulate(name, 300, 3)
    labels = np.arange(300) % (25 if clustered else 300)
    design = sm.add_constant(x)
    peer = sm.GLM(y, design, MODELS[name][1])
    best = peer.fit(method="newton").params
    scores, curvatures = peer.score_obs(best, scale=1), peer.hessian_factor(best, scale=1)
    rests = [labels != label for label in set(labels)]
    moves = [
        np.linalg.solve((design.T * curvatures * rest) @ design, rest @ scores) for rest in rests
    ]
    errors = np.sqrt(np.square(moves).sum(axis=0) * (1 - 1 / len(moves)))
    reply = ok("/v1/mle", request | ({"clusters": labels} if clustered else {"robust": True}))
    np.testing.assert_allclose(column(reply, "estimate"), best, rtol=1e-6)
    np.testing.assert_allclose(column(reply, "std_error"), errors, rtol=1e-5)


@pytest.mark.parametrize("name", ["bernoulli", "poisson"])
def test_shortcuts_for_many_rows_change_nothing(name):
    request, x, y = simulate(name, 30_000, 9)
    peer = sm.GLM(y, sm.add_constant(x), MODELS[name][1]).fit(tol=1e-12)
    reply = ok("/v1/mle", request)
    np.testing.assert_allclose(column(reply, "estimate"), peer.params, atol=1e-8)
    np.testing.assert_allclose(column(reply, "std_error"), peer.bse, rtol=2e-5)
    assert reply["log_likelihood"] == pytest.approx(peer.llf, rel=1e-11)


def test_a_sparse_design_with_an_offset_and_a_fixed_coefficient():
    rng = np.random.default_rng(2)
    level, x, z = rng.integers(60, size=3000), rng.normal(2020, 3, 3000), rng.normal(size=3000)
    y = rng.poisson(np.exp(1 + level / 100 + 0.05 * (x - 2020) + 0.2 * z))
    design = np.c_[np.ones(3000), np.eye(60)[level, 1:], x]
    peer = sm.GLM(y, design, sm.families.Poisson(), offset=0.2 * z + 0.1).fit(tol=1e-12)
    request = {
        "family": "poisson",
        "observations": y,
        "predictors": {"g": [f"{i:02}" + "g" for i in level], "x": x, "z": z},
        "fixed": {"coef[z]": 0.2},
        "offset": [0.1] * 3000,
    }
    reply = ok("/v1/mle", request)
    np.testing.assert_allclose(column(reply, "estimate"), peer.params, rtol=1e-6)
    np.testing.assert_allclose(column(reply, "std_error"), peer.bse, rtol=1e-5)


def test_an_ill_conditioned_polynomial_matches_exact_arithmetic():
    t = np.arange(40, 80)
    x = np.stack([t**power for power in range(1, 9)], axis=1)
    y = np.round(np.sin(t / 5) * 100 + np.random.default_rng(0).normal(size=40) * 5)
    with mpmath.workdps(80):
        design = mpmath.matrix([[1, *map(int, row)] for row in x.tolist()])
        exact = [float(v) for v in mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(y))]
    reply = ok("/v1/mle", {"family": "normal", "observations": y, "predictors": x})
    np.testing.assert_allclose(column(reply, "estimate"), exact, rtol=1e-6)


def test_text_columns_are_named_and_the_first_is_whole_without_an_intercept():
    rng = np.random.default_rng(3)
    request = {
        "family": "normal",
        "observations": rng.normal(size=24),
        "predictors": {"age": rng.normal(size=24), "sex": list("fm") * 12, "arm": list("cbaa") * 6},
        "interactions": [["age", "sex"]],
        "intercept": False,
    }
    expected = ["age", "sex=f", "sex=m", "arm=b", "arm=c", "age:sex=m"]
    assert list(ok("/v1/mle", request)["parameters"])[:6] == [f"coef[{n}]" for n in expected]


def test_overdispersion_is_flagged_only_where_it_is():
    request, _, y = simulate("poisson", 300, 2)
    noisy = y * np.random.default_rng(0).integers(0, 5, 300)
    assert ok("/v1/mle", request)["warnings"] == []
    warning, *_ = ok("/v1/mle", request | {"observations": noisy})["warnings"]
    assert warning["code"] == "overdispersion"


@pytest.mark.parametrize(
    ("fields", "status", "text"),
    [
        ({"predictors": {"x": [1, "two", 3]}}, 422, "/predictors/x"),
        ({"predictors": {"x": ["1", "2", "3"]}}, 422, "in quotes"),
        ({"predictors": {"x": list("abc")}, "levels": {"x": ["a", "b"]}}, 422, "/predictors/x/2"),
        ({"predictors": {"x": [1, 2, 4]}, "interactions": [["x", "y"]]}, 422, "/interactions/0/1"),
        (
            {"observations": [1] * 2000, "predictors": {"id": [f"r{i}" for i in range(2000)]}},
            413,
            "'id'",
        ),
    ],
)
def test_bad_predictors_are_refused_by_name(fields, status, text):
    found, reply = call("/v1/mle", {"family": "normal", "observations": [1, 2, 4]} | fields)
    assert found == status
    assert text in reply["detail"]
