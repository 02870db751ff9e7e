"""Posterior modes, against algebra and against densities written out with SciPy."""

import numpy as np
import pytest
from scipy import optimize, stats

from tests.support import call, ok

X = np.random.default_rng(0).gamma(4, 0.5, 12)
PRIORS = [
    ({"family": "gamma", "shape": 3, "scale": 0.2}, stats.gamma(3, scale=0.2)),
    ({"family": "inverse_gamma", "shape": 3, "scale": 1}, stats.invgamma(3)),
    ({"family": "weibull", "shape": 3, "scale": 2}, stats.weibull_min(3, scale=2)),
    ({"family": "beta", "alpha": 3, "beta": 2}, stats.beta(3, 2)),
    ({"family": "pareto", "shape": 2, "scale": 0.3}, stats.pareto(2, scale=0.3)),
    ({"family": "laplace", "loc": 1.2, "scale": 0.02}, stats.laplace(1.2, 0.02)),
    ({"family": "gumbel", "loc": 1, "scale": 0.3}, stats.gumbel_r(1, 0.3)),
    ({"family": "half_student_t", "df": 4, "scale": 0.2}, stats.t(4, 0, 0.2)),
    ({"family": "normal", "mu": 2, "sigma": 1, "upper": 3}, stats.norm(2, 1)),
    ({"family": "uniform", "lower": 0.1, "upper": 5}, stats.uniform(0.1, 4.9)),
]


@pytest.mark.parametrize(("spec", "law"), PRIORS, ids=[spec["family"] for spec, _ in PRIORS])
@pytest.mark.parametrize("name", ["sigma", "variance"])
def test_the_mode_is_over_the_named_quantity_with_the_prior_renormalised(name, spec, law):
    mass = law.cdf(spec.get("upper", np.inf)) - law.cdf(0)

    def log_posterior(value):
        sigma = value if name == "sigma" else np.sqrt(value)
        return stats.norm.logpdf(X, 2, sigma).sum() + law.logpdf(value) - np.log(mass)

    grid = np.linspace(0.05, 3, 300)
    near = grid[np.argmax([log_posterior(value) for value in grid])]
    best = optimize.minimize_scalar(
        lambda v: -log_posterior(v), bounds=(near - 0.01, near + 0.01), options={"xatol": 1e-12}
    )
    request = {"family": "normal", "observations": X, "fixed": {"mu": 2}, "prior": {name: spec}}
    reply = ok("/v1/map", request)
    assert reply["parameters"][name]["estimate"] == pytest.approx(best.x, rel=1e-6)
    assert reply["log_posterior"] == pytest.approx(-best.fun, abs=1e-5)


@pytest.mark.parametrize("family", ["weibull", "gev", "poisson", "bernoulli"])
def test_the_reported_prior_can_be_sent_back(family):
    rng = np.random.default_rng(1)
    y = {"poisson": rng.poisson(3, 40), "bernoulli": rng.random(40) < 0.5}
    request = {
        "family": family,
        "observations": y.get(family, rng.gamma(4, 2, 40)),
        "predictors": {"x": rng.normal(50, 9, 40), "g": list("ab") * 20},
    }
    first = ok("/v1/map", request)
    again = ok("/v1/map", request | {"prior": first["prior"]})
    assert again["log_posterior"] == pytest.approx(first["log_posterior"], rel=1e-10)


def test_the_higher_of_two_modes_is_found_where_the_prior_fights_the_data():
    prior = {"mu": {"family": "cauchy", "loc": 0, "scale": 1e-4}}
    request = {"family": "normal", "observations": [4.0], "fixed": {"sigma": 1}, "prior": prior}
    assert abs(ok("/v1/map", request)["parameters"]["mu"]["estimate"]) < 1e-6


def test_a_lasso_meets_its_optimality_conditions_with_more_columns_than_rows():
    rng = np.random.default_rng(2)
    x = rng.normal(3, 2, (30, 80))
    y = x[:, :3] @ [2, -1, 1] + rng.normal(size=30)
    prior = {"coef": {"family": "laplace", "loc": 0, "scale": 0.1}}
    request = {"family": "normal", "observations": y, "predictors": x, "fixed": {"sigma": 1}}
    found = list(ok("/v1/map", request | {"prior": prior})["parameters"].values())
    intercept, *slopes = (p["estimate"] for p in found)
    pull, zero = x.T @ (y - intercept - x @ slopes), np.equal(slopes, 0)
    assert 50 < zero.sum() < 78
    assert (np.abs(pull[zero]) <= 10).all()
    np.testing.assert_allclose(pull[~zero], 10 * np.sign(slopes)[~zero], rtol=1e-7)
    assert [p["std_error"] is None for p in found[1:]] == zero.tolist()


def test_a_mode_at_a_priors_bound():
    prior = {"p": {"family": "beta", "alpha": 2, "beta": 2, "upper": 0.6}}
    reply = ok("/v1/map", {"family": "bernoulli", "observations": [1] * 8, "prior": prior})
    assert reply["parameters"]["p"]["estimate"] == pytest.approx(0.6)
    assert reply["warnings"][0]["code"] == "boundary"


def test_an_infinite_mode_has_a_null_log_posterior_and_an_interval_with_width():
    reply = ok("/v1/map", {"family": "poisson", "observations": [0] * 10})
    assert reply["log_posterior"] is None
    assert reply["parameters"]["rate"]["interval"] == pytest.approx([0, -np.log(0.025) / 10])


@pytest.mark.parametrize(
    ("prior", "pointer"),
    [
        ({"q": {"family": "flat"}}, "/prior/q"),
        ({"p": {"family": "beta", "alpha": -1, "beta": 2}}, "/prior/p/alpha"),
        ({"p": {"family": "uniform", "lower": 2, "upper": 3}}, "/prior/p"),
        ({"p": {"family": "dirichlet", "alpha": 1}}, "/prior/p/family"),
        ({"coef": {"family": "flat"}}, "/prior/coef"),
    ],
)
def test_a_bad_prior_is_refused_where_it_is(prior, pointer):
    status, reply = call("/v1/map", {"family": "bernoulli", "observations": [1], "prior": prior})
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)
