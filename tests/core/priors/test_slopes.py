"""The default prior on slopes sees fitted values, and never how the predictors are written."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from estimand.core.families import FAMILIES
from tests.core.families.cases import MEMBERS, Case
from tests.support import ok

ROWS = 36
RNG = np.random.default_rng(0)
X, LEVEL = RNG.lognormal(size=ROWS), np.tile(["a", "b", "c"], ROWS // 3)
REGRESSED = [name for name, family in FAMILIES.items() if family.for_regression().regressed]
each_family = pytest.mark.parametrize("name", REGRESSED)


def outcomes(name):
    """Few enough that the prior matters. Least squares, which is flat, is avoided by censoring."""
    rng = np.random.default_rng(1)
    if FAMILIES[name].labels:
        return {"observations": rng.choice(["x", "y", "z"], ROWS), "categories": ["x", "y", "z"]}
    if name == "bernoulli":
        return {"observations": rng.random(ROWS) < special.expit(X - 1)}
    # With so few rows, a bounded tail has no regular maximum.
    case = Case(name, (3.0, 0.3) if name == "generalized_pareto" else MEMBERS[name][0])
    fields = {"observations": case.reference.rvs(ROWS, random_state=rng)}
    if "trials" in case.values:
        return fields | {"trials": case.values["trials"]}
    return fields | {"right_censored": np.arange(ROWS) < 2}


def fit(name, path="/v1/map", **fields):
    return ok(path, {"family": name, **outcomes(name)} | fields)


def log_likelihood(name, method="map", **fields):
    """As one group, so that no time goes on intervals."""
    reply = fit(name, f"/v1/groups/{method}", groups=["all"] * ROWS, include=["estimate"], **fields)
    return reply["groups"]["all"]["log_likelihood"]


def estimates(reply, key="estimate"):
    return {name: each[key] for name, each in reply["parameters"].items()}


@each_family
def test_the_fit_does_not_depend_on_how_predictors_are_written(name):
    """Fitted values would move the log likelihood to first order, since MAP is off its peak."""
    model = {"predictors": {"x": X, "g": LEVEL}, "interactions": [["x", "g"]]}
    expected = log_likelihood(name, **model)
    # A weak prior need not move a maximum that is at a corner.
    assert expected < log_likelihood(name, "mle", **model) - 1e-5 or not FAMILIES[name].smooth
    for change in (
        {"predictors": {"x": 1e-3 * X, "g": LEVEL}},
        {"predictors": {"g": LEVEL, "x": X + 2020}},
        {"levels": {"g": ["c", "a", "b"]}},
        {"intercept": FAMILIES[name].ordered},
    ):
        assert log_likelihood(name, **model | change) == pytest.approx(expected, abs=1e-6)


@each_family
def test_the_prior_can_be_sent_back(name):
    first = fit(name, predictors={"x": X, "g": LEVEL})
    again = fit(name, predictors={"x": X, "g": LEVEL}, prior=first["prior"])
    assert again["prior"] == first["prior"]
    assert estimates(again) == pytest.approx(estimates(first), rel=1e-5, abs=1e-7)


@each_family
def test_a_repeated_column_shares_the_slope(name):
    alone, twice = fit(name, predictors={"x": X}), fit(name, predictors={"x": X, "twin": 2 * X})
    for key, found in alone["parameters"].items():
        if "x]" in key:
            own, twin = estimates(twice)[key], estimates(twice)[key.replace("x]", "twin]")]
            assert own == pytest.approx(2 * twin, rel=1e-4, abs=1e-8)
            assert own + 2 * twin == pytest.approx(found["estimate"], abs=found["std_error"] / 2)


def test_softmax_does_not_depend_on_its_first_label():
    orders = (["x", "y", "z"], ["z", "x", "y"])
    first, second = (fit("categorical", predictors={"x": X}, categories=each) for each in orders)
    assert first["log_likelihood"] == pytest.approx(second["log_likelihood"], abs=1e-6)


def test_powers_of_a_year_are_those_of_its_distance_from_any_other():
    year = np.round(10 * X)
    cubics = ({f"p{k}": (year + origin) ** k for k in (1, 2, 3)} for origin in (0, 2000))
    near, far = (fit("bernoulli", predictors=each)["log_likelihood"] for each in cubics)
    assert far == pytest.approx(near, abs=1e-5)


def test_rows_may_be_written_out_weighted_or_summed():
    x, events, trials = np.array([0, 1, 5]), np.array([1, 4, 2]), np.array([9, 12, 3])
    both, flags = np.concatenate([events, trials - events]), np.repeat([1, 0], 3)
    forms = [
        {"family": "binomial", "observations": events, "trials": trials, "predictors": {"x": x}},
        {"observations": flags, "weights": both, "predictors": {"x": np.tile(x, 2)}},
        {"observations": flags.repeat(both), "predictors": {"x": np.tile(x, 2).repeat(both)}},
    ]
    summed, *others = (estimates(ok("/v1/map", {"family": "bernoulli"} | each)) for each in forms)
    assert others == [pytest.approx(summed, rel=1e-6)] * 2


def test_zellners_prior_is_the_normal_that_it_claims_to_be():
    """Over the slopes that are neither fixed nor given a prior of their own."""
    columns = np.array([X, X**2, np.arange(ROWS) / 10, np.arange(ROWS) % 2])
    request = {"predictors": dict(zip("abcd", columns, strict=True)), "fixed": {"coef[d]": 0.3}}
    request["prior"] = {
        "coef": {"family": "zellner", "scale": 0.7},
        "coef[c]": {"family": "normal", "mu": 1, "sigma": 2},
    }
    y = outcomes("bernoulli")["observations"]
    slopes = stats.multivariate_normal(cov=0.7**2 * np.linalg.inv(np.cov(columns[:2], bias=True)))

    def log_posterior(b):
        chance = special.expit(b[0] + np.append(b[1:], 0.3) @ columns)
        log_prior = slopes.logpdf(b[1:3]) + stats.norm.logpdf(b[3], 1, 2)
        return stats.bernoulli.logpmf(y, chance).sum() + log_prior

    best = optimize.minimize(lambda b: -log_posterior(b), np.zeros(4))
    reply = fit("bernoulli", **request)
    assert list(estimates(reply).values()) == pytest.approx(best.x, abs=1e-4)
    assert reply["log_posterior"] == pytest.approx(-best.fun)


@pytest.mark.parametrize("others", [0, 6])
@pytest.mark.parametrize("kind", ["skewed", "sharp"])
def test_a_steep_slope_is_not_held_back(kind, others):
    rng = np.random.default_rng(2)
    x = rng.lognormal(0, 2.5, 1000) - 1.5 if kind == "skewed" else rng.uniform(-15, 15, 1000)
    predictors = {"x": x} | {f"z{j}": rng.normal(size=1000) for j in range(others)}
    request = {"family": "bernoulli", "observations": rng.logistic(x) > 0, "predictors": predictors}
    mle = ok("/v1/mle", request)["parameters"]["coef[x]"]
    for path, key in (("/v1/map", "estimate"), ("/v1/bayes", "median")):
        found = ok(path, request)["parameters"]["coef[x]"][key]
        assert found == pytest.approx(mle["estimate"], abs=mle["std_error"] / 2)


AWKWARD = {
    "separation": {"observations": X > 1, "predictors": {"x": X, "g": LEVEL}},
    "a level without events": {
        "observations": (X > 1) & (LEVEL != "b"),
        "predictors": {"g": LEVEL},
        "intercept": False,
    },
    "a constant column": {"observations": X > 1, "predictors": {"k": [3] * ROWS, "g": LEVEL}},
    "more coefficients than rows": {
        "observations": [0, 1, 1, 0, 1],
        "predictors": RNG.normal(size=(5, 8)),
    },
}


@pytest.mark.parametrize("path", ["/v1/map", "/v1/bayes"])
@pytest.mark.parametrize("name", AWKWARD)
def test_rows_without_an_mle_get_a_finite_answer_and_a_warning(name, path):
    reply = ok(path, {"family": "bernoulli", **AWKWARD[name]})
    found = estimates(reply, "estimate" if path == "/v1/map" else "mean")
    assert all(abs(value) < 1000 for value in found.values())
    assert "prior_dominates" in [warning["code"] for warning in reply["warnings"]]
