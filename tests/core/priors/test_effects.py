"""Priors on random effects: their densities, and what is asked of every default."""

import numpy as np
import pytest
from scipy import integrate, stats

from tests.core.model.multilevel.designs import FACTORS, inner_point, simulate
from tests.support import call, ok

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def request(family, origin=0.0, unit=1.0, spread=0.8, levels=14, **entry):
    rng = np.random.default_rng(3)
    level, x = np.arange(12 * levels) % levels, rng.normal(size=12 * levels)
    effects = rng.normal(0, spread, (2, levels))
    eta = 0.5 + 0.4 * x + effects[0, level] + 0.6 * effects[1, level] * x
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.normal(eta)
    return {
        "family": family,
        "observations": np.exp(y) if family == "lognormal" else y,
        "predictors": {"x": origin + unit * x},
        "random": {"g": {"labels": level, "slopes": ["x"], **entry}},
    }


def under(model, prior):
    return model.under(model.read_prior(prior))


def test_lkj_is_a_power_of_the_determinant_and_adds_up_to_one():
    model = simulate("normal", FACTORS["three effects"])
    model = under(model, {"a.cor": {"family": "lkj", "eta": 2.5}})
    (lkj,), points = model.prior.effects, np.vstack([inner_point(model, s) for s in (1, 2)])
    p01, p02, p12 = points[:, -3:].T
    r12 = p12 * np.sqrt((1 - p01**2) * (1 - p02**2)) + p01 * p02
    determinant = 1 + 2 * p01 * p02 * r12 - p01**2 - p02**2 - r12**2
    over_matrices = lkj.density(model.frame, jacobian=False).expand(points).value
    assert np.diff(over_matrices) == pytest.approx(1.5 * np.diff(np.log(determinant)))
    betas = stats.beta([3, 3, 2.5], [3, 3, 2.5], -1, 2).logpdf(points[:, -3:]).sum(axis=1)
    assert lkj.density(model.frame, jacobian=True).expand(points).value == pytest.approx(betas)


def test_the_default_is_half_t_on_orthonormal_columns():
    model = under(simulate("poisson", FACTORS["one slope"]), {})
    point, x = inner_point(model), model.problem.data.predictors.columns["x"]
    a, b, r = point[0, -3:]
    at_the_mean = np.sqrt(a * a + 2 * r * a * b * x.mean() + (b * x.mean()) ** 2)
    expected = np.log(2 * stats.t(3, scale=2.5).pdf([at_the_mean, b * x.std()])).sum()
    density = model.prior.effects[0].density(model.frame, jacobian=False)
    assert density.expand(point).value == pytest.approx(expected)


@pytest.mark.parametrize("prior", [{}, {"a.cor": {"family": "lkj", "eta": 3}}])
def test_derivatives_add_up_to_the_density(prior):
    model = under(simulate("normal", FACTORS["three effects"]), prior)
    density = model.prior.effects[0].density(model.frame, jacobian=True)
    first, last = inner_point(model, 1), inner_point(model, 2)
    share, step = np.linspace(0, 1, 65), (last - first)[0]
    found = density.expand(first + share[:, None] * step, 2)
    for whole, slope in ((found.value, found.gradient), (found.gradient, found.hessian)):
        total = integrate.simpson(slope @ step, x=share, axis=0)
        assert total == pytest.approx(whole[-1] - whole[0], abs=1e-5)


def estimates(path, body):
    return {name: own["estimate"] for name, own in ok(path, body)["parameters"].items()}


@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_the_fit_does_not_depend_on_a_predictors_origin_or_unit(family):
    plain, moved = (estimates("/v1/map", request(family, *how)) for how in ((0, 1), (300, 20)))
    assert 20 * moved["g.sd[x]"] == pytest.approx(plain["g.sd[x]"], rel=1e-3)
    assert 20 * moved["coef[x]"] == pytest.approx(plain["coef[x]"], rel=1e-3)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_fit_does_not_depend_on_the_order_of_the_slopes(intercept):
    body, rng = request("normal", levels=8), np.random.default_rng(1)
    x, level = body["predictors"]["x"], body["random"]["g"]["labels"]
    z = 3 * x + 2 * rng.normal(size=len(x))
    y = body["observations"] + 0.3 * rng.normal(size=8)[level] * z

    def fitted(*slopes):
        entry = {"labels": level, "slopes": slopes, "intercept": intercept}
        rows = {"observations": y, "predictors": {name: {"x": x, "z": z}[name] for name in slopes}}
        found = estimates("/v1/map", {**body, **rows, "random": {"g": entry}})
        return [found[name] for name in ("g.sd[x]", "g.sd[z]", "sigma")]

    assert fitted("x", "z") == pytest.approx(fitted("z", "x"), rel=5e-4)


@pytest.mark.parametrize(("family", "spread"), [("normal", 500), ("lognormal", 20), ("poisson", 1)])
@pytest.mark.parametrize("correlated", [True, False])
def test_informative_rows_are_not_overruled(family, spread, correlated):
    body = request(family, spread=spread, correlated=correlated)
    found, likeliest = ok("/v1/map", body), ok("/v1/mle", body)["parameters"]
    for name, own in likeliest.items():
        assert abs(found["parameters"][name]["estimate"] - own["estimate"]) < own["std_error"] / 2
    assert not any("g.sd" in w["message"] for w in found["warnings"] if "prior" in w["code"])


@pytest.mark.parametrize(("family", "spread"), [("normal", 500), ("lognormal", 20), ("poisson", 1)])
def test_the_posterior_median_is_within_half_an_error_of_the_mle(family, spread):
    body = request(family, origin=40, unit=0.1, spread=spread, levels=60)
    found, likeliest = ok("/v1/bayes", body), ok("/v1/mle", body)["parameters"]
    for name, own in likeliest.items():
        assert abs(found["parameters"][name]["median"] - own["estimate"]) < own["std_error"] / 2
    assert "prior_dominates" not in [warning["code"] for warning in found["warnings"]]


def test_the_posterior_follows_the_outcomes_unit_and_origin():
    body = request("normal", levels=5)
    plain = ok("/v1/bayes", body)["parameters"]
    moved = ok("/v1/bayes", body | {"observations": 1e6 * (body["observations"] + 30)})[
        "parameters"
    ]
    for name in ("coef[x]", "g.sd[intercept]", "g.sd[x]", "sigma"):
        slack = 0.1 * plain[name]["sd"]
        assert moved[name]["median"] / 1e6 == pytest.approx(plain[name]["median"], abs=slack)


@pytest.mark.parametrize("given", [{}, {"g.sd[x]": {"family": "exponential", "rate": 2}}])
def test_the_prior_can_be_sent_back(given):
    body = request("normal")
    first = ok("/v1/map", {**body, "prior": given})
    again = estimates("/v1/map", {**body, "prior": first["prior"]})
    assert again == pytest.approx({n: p["estimate"] for n, p in first["parameters"].items()}, 1e-4)


def test_a_tight_prior_on_the_sds_is_said_to_dominate():
    prior = {"g.sd": {"family": "lognormal", "mu": -0.5, "sigma": 0.02}}
    warnings = ok("/v1/map", {**request("normal"), "prior": prior})["warnings"]
    assert any(w["code"] == "prior_dominates" and "g.sd[x]" in w["message"] for w in warnings)


@pytest.mark.parametrize(
    ("prior", "pointer"),
    [
        ({"g.cor": {"family": "lkj", "eta": 0}}, "/prior/g.cor/eta"),
        ({"g.sd": {"family": "lkj", "eta": 1}}, "/prior/g.sd/family"),
        ({"g.cov": {"family": "lkj", "eta": 1}}, "/prior/g.cov/family"),
        (
            {
                "g.cov": {"family": "whitened_half_t", "df": 3, "scale": 1},
                "g.cor": {"family": "lkj", "eta": 1},
            },
            "/prior/g.cov",
        ),
    ],
)
def test_a_misplaced_prior_is_refused(prior, pointer):
    status, reply = call("/v1/map", {**request("normal"), "prior": prior})
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)
