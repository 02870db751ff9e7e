import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit

from estimand.core.families import FAMILIES
from tests.core.families.test_shortcuts import assert_derivatives
from tests.support import call, ok

ROWS = 90
X = np.random.default_rng(0).normal(size=ROWS)
# Each family at a linear predictor and its other parameter, with a value for that.
LAWS = {
    "beta": (lambda at, size: stats.beta(size * expit(at), size * expit(-at)), [8.0]),
    "beta_binomial": (lambda at, s: stats.betabinom(20, s * expit(at), s * expit(-at)), [6.0]),
    "geometric": (lambda at: stats.geom(expit(-at), loc=-1), []),
    "generalized_pareto": (lambda at, shape: stats.genpareto(shape, scale=np.exp(at)), [0.2]),
    "inverse_gamma": (lambda at, shape: stats.invgamma(shape, scale=shape * np.exp(at)), [3.0]),
    "logistic": (stats.logistic, [2.0]),
    "cauchy": (stats.cauchy, [0.5]),
}


@pytest.mark.parametrize("name", LAWS)
def test_a_censored_regression_is_at_scipys_maximum(name):
    law, others = LAWS[name]
    y = law(0.4 + 0.7 * X, *others).rvs(random_state=np.random.default_rng(1))
    limit = np.sort(y)[-8]
    censored, y = y > limit, np.minimum(y, limit)

    def loss(point):
        own = law(point[0] + point[1] * X, *point[2:])
        exact = own.logpmf(y) if FAMILIES[name].support.integer else own.logpdf(y)
        tails = law(point[0] + point[1] * X[censored], *point[2:]).logsf(limit)
        return -exact[~censored].sum() - tails.sum()

    near = [(0, 1), (0, 2), *((value / 4, value * 4) for value in others)]
    best = optimize.minimize(loss, [0.4, 0.7, *others], bounds=near, tol=1e-11)
    body = {"family": name, "observations": y, "right_censored": censored, "predictors": {"x": X}}
    reply = ok("/v1/mle", body | ({"trials": 20} if FAMILIES[name].column == "trials" else {}))
    found = [own["estimate"] for own in reply["parameters"].values()]
    assert found == pytest.approx(best.x, rel=1e-3)
    assert reply["log_likelihood"] == pytest.approx(-best.fun)


@pytest.mark.parametrize(
    ("name", "y", "arguments"),
    [
        ("beta", [-2.0, 0.3, 4.0], [0.6, 1.5]),
        ("beta_binomial", [0.0, 7.0, 9.0], [0.6, 1.5, 9.0]),
        ("geometric", [0.0, 1.0, 4.0], [0.8]),
        ("generalized_pareto", [0.2, 1.0, 5.0], [0.5, 0.3]),
    ],
)
def test_derivatives(name, y, arguments):
    family, y = FAMILIES[name].for_regression(), np.array([y])
    columns = [np.full((1, 1), argument) for argument in arguments]
    found = family.derivatives(y, columns, 2)
    assert_derivatives(family, lambda *at: family.log_density(y, *at), found, columns)


@pytest.mark.parametrize("seed", range(12))
def test_an_inverse_gaussian_finds_the_highest_of_its_modes(seed):
    """Given the slope, the intercept and the shape have formulas, so a scan finds the maximum."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=30)
    y, inverse = rng.wald(2, 0.1, 30), np.exp(-np.outer(np.linspace(-12, 12, 4801), x))
    mu = ((y * inverse**2).sum(axis=1) / inverse.sum(axis=1))[:, None] / inverse
    shape = 1 / ((y / mu - 1) ** 2 / y).mean(axis=1)
    highest = np.nanmax(15 * (np.log(shape / (2 * np.pi)) - 1)) - 1.5 * np.log(y).sum()
    body = {"family": "inverse_gaussian", "observations": y, "predictors": {"x": x}}
    assert ok("/v1/mle", body | {"interval_method": "wald"})["log_likelihood"] > highest - 1e-6


@pytest.mark.parametrize("name", ["pareto", "uniform"])
def test_an_edge_of_the_support_takes_no_predictors(name):
    body = {"family": name, "observations": np.exp(X), "predictors": {"x": X}}
    assert "edge of the support" in call("/v1/mle", body)[1]["detail"]


@pytest.mark.parametrize("rounding", [0, 9])
def test_a_laplace_regression_has_the_least_absolute_deviations(rounding):
    """Against the dual linear program. Whole numbers tie, and leave a level face."""
    x, y = np.round([X, X + np.random.default_rng(2).laplace(size=ROWS)], rounding)
    least = -optimize.linprog(-y, A_eq=[np.ones(ROWS), x], b_eq=[0, 0], bounds=(-1, 1)).fun
    reply = ok("/v1/mle", {"family": "laplace", "observations": y, "predictors": {"x": x}})
    intercept, slope, scale = (own["estimate"] for own in reply["parameters"].values())
    assert np.abs(y - intercept - slope * x).sum() == pytest.approx(least)
    assert scale == pytest.approx(least / ROWS, rel=1e-5)


@pytest.mark.parametrize("seed", [1, 2, 3, 4])
def test_an_inverse_gaussian_with_many_slopes_does_as_well_as_restarts(seed):
    """Its coefficients minimise Σ y (1 / mu − 1 / y)², which SciPy climbs from 40 starts."""
    rng = np.random.default_rng([seed, 120, 14])
    z = rng.normal(size=(120, 14))
    y, columns = rng.wald(np.exp(0.5 + z @ rng.normal(0, 0.2, 14)), 0.3), np.c_[np.ones(120), z]

    def residuals(slopes):
        return np.sqrt(y) * (np.exp(np.minimum(-columns @ slopes, 100)) - 1 / y)

    def jacobian(slopes):
        return -(residuals(slopes) + y**-0.5)[:, None] * columns

    starts = rng.normal(0, 0.7, (40, 15)) + 3 * np.eye(15)[0]
    least = min(optimize.least_squares(residuals, s, jacobian, method="lm").cost for s in starts)
    highest = 60 * (np.log(60 / (2 * np.pi * least)) - 1) - 1.5 * np.log(y).sum()
    body = {"family": "inverse_gaussian", "observations": y, "predictors": z}
    assert ok("/v1/mle", body | {"interval_method": "wald"})["log_likelihood"] > highest - 1e-4
