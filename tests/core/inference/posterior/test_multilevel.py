"""Multilevel posteriors by each route, against sums over fine grids."""

from functools import cache, partial

import numpy as np
import pytest
from scipy import special, stats

from estimand.core.inference.posterior.multilevel import integrated, sampling
from estimand.core.inference.posterior.multilevel.hmc import sample_joint
from estimand.core.inference.posterior.multilevel.joint_density import JointDensity
from estimand.core.inference.posterior.multilevel.pseudo_marginal import sample_pseudo_marginal
from estimand.core.model.multilevel.hierarchy import Hierarchy
from tests.core.model.multilevel.designs import FACTORS, inner_point, simulate
from tests.support import call, ok

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LEVEL = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4])
OUTCOMES = {
    "normal": np.array(
        [1.2, 0.4, 2.0, 1.1, -1.3, -0.2, -1.9, 0.3, 0.9, -0.6, 0.1, 0.5, 2.4, 1.7, -1]
    ),
    "poisson": np.array([3, 5, 2, 4, 0, 0, 0, 1, 2, 1, 0, 3, 7, 9, 2]),
}
INTERCEPTS, SDS = np.linspace(-4, 4.5, 35), (np.arange(55) + 0.5) * 0.08
EFFECTS = np.linspace(-6, 6, 121)


def request(family, **fields):
    return {
        "family": family,
        "observations": OUTCOMES[family],
        "random": {"g": {"labels": LEVEL}},
        "fixed": {"sigma": 0.8} if family == "normal" else {},
        "prior": {
            "intercept": {"family": "normal", "mu": 0, "sigma": 1.5},
            "g.sd": {"family": "half_normal", "scale": 1},
        },
        **fields,
    }


class Grid:
    """Over (intercept, sd, a level's standardised effect)."""

    def __init__(self, family):
        self.effects = SDS[:, None] * EFFECTS
        self.eta = INTERCEPTS[:, None, None] + self.effects
        law = (
            stats.norm(self.eta, 0.8).pdf
            if family == "normal"
            else stats.poisson(np.exp(self.eta)).pmf
        )
        self.rows = np.array([law(y) for y in OUTCOMES[family]])
        self.normal = stats.norm.pdf(EFFECTS) * (EFFECTS[1] - EFFECTS[0])
        self.levels = np.array([self.level(j == LEVEL) for j in range(5)])
        prior = np.outer(stats.norm(0, 1.5).pdf(INTERCEPTS), stats.halfnorm.pdf(SDS))
        mass = prior * self.levels.prod(axis=0) * np.ptp(INTERCEPTS[:2]) * np.ptp(SDS[:2])
        self.log_evidence, self.posterior = np.log(mass.sum()), mass / mass.sum()

    def level(self, rows, of=1.0):
        return (self.rows[rows].prod(axis=0) * of) @ self.normal + 1e-300

    def mean(self, level, of):
        return (self.posterior * self.level(level == LEVEL, of) / self.levels[level]).sum()

    def loo(self):
        places = np.arange(len(LEVEL))
        without = [self.level((j == LEVEL) & (places != i)) for i, j in enumerate(LEVEL)]
        held_out = -np.log((self.posterior * without / self.levels[LEVEL]).sum(axis=(1, 2))).sum()
        fitted = np.log([self.mean(j, row) for j, row in zip(LEVEL, self.rows, strict=True)]).sum()
        return held_out, fitted - held_out


grid_of = cache(Grid)


ROUTES = {
    "standardised": integrated.sample_standardised,
    "exact": integrated.sample_exact,
    "quadrature": integrated.sample_by_quadrature,
    "estimated": partial(sample_pseudo_marginal, with_effects=True),
    "joint": partial(sample_joint, with_effects=True),
}


def only_by(route, monkeypatch):
    monkeypatch.setattr(sampling, "_routes", lambda *_, **__: [ROUTES[route]])


@pytest.mark.parametrize(
    ("family", "route"),
    [("normal", route) for route in ("standardised", "exact", "joint")]
    + [("poisson", route) for route in ("estimated", "quadrature", "joint")],
)
def test_every_part_of_the_answer_is_that_of_the_grid(family, route, monkeypatch):
    only_by(route, monkeypatch)
    predict = {"random": {"g": [1, "new"]}, "at": [1]}
    reply = ok("/v1/bayes", request(family, random_effects=True, loo=True, predict=predict))
    grid, sd = grid_of(family), reply["parameters"]["g.sd[intercept]"]
    assert reply["log_evidence"] == pytest.approx(grid.log_evidence, abs=0.04)
    assert sd["mean"] == pytest.approx(grid.posterior.sum(axis=0) @ SDS, abs=0.03)
    ends = np.interp([0.025, 0.975], grid.posterior.sum(axis=0).cumsum(), SDS + SDS[0])
    assert sd["interval"] == pytest.approx(ends, abs=0.12)
    for level in (1, 4):
        found, mean = (
            reply["random_effects"]["g"][str(level)]["intercept"],
            grid.mean(level, grid.effects),
        )
        assert found["mean"] == pytest.approx(mean, abs=0.06)
        assert found["variance"] == pytest.approx(
            grid.mean(level, (grid.effects - mean) ** 2), 0.12
        )
    assert (reply["loo"]["elpd"], reply["loo"]["p_loo"]) == pytest.approx(grid.loo(), abs=0.2)
    cdf = (
        special.ndtr((1 - grid.eta) / 0.8)
        if family == "normal"
        else special.pdtr(1, np.exp(grid.eta))
    )
    expected = [grid.mean(1, cdf), (grid.posterior * (cdf @ grid.normal)).sum()]
    assert [row["cdf"][0] for row in reply["predictions"]] == pytest.approx(expected, abs=0.02)


def crossed(origin=0.0, family="normal", **fields):
    rng = np.random.default_rng(5)
    a, b, x = np.arange(120) % 12, rng.integers(5, size=120), rng.normal(size=120)
    eta = rng.normal(0, 0.8, 12)[a] + rng.normal(0, 0.6, 5)[b] + rng.normal(0.5, 0.5, 12)[a] * x
    return {
        "family": family,
        "observations": rng.normal(eta, 0.7) if family == "normal" else rng.poisson(np.exp(eta)),
        "predictors": {"x": x + origin},
        "random": {"b": {"labels": b}, "a": {"labels": a, "slopes": ["x"]}},
        **fields,
    }


def assert_alike(first, second):
    assert first["median"] == pytest.approx(second["median"], abs=0.13 * first["sd"])
    assert first["interval"] == pytest.approx(second["interval"], abs=0.45 * first["sd"])


@pytest.mark.parametrize("route", ["estimated", "joint"])
def test_sampled_effects_give_what_the_exact_integral_gives(route, monkeypatch):
    prior = {
        "intercept": {"family": "normal", "mu": 0, "sigma": 3},
        "coef": {"family": "normal", "mu": 0, "sigma": 3},
        "sigma": {"family": "half_normal", "scale": 2},
        "a.cov": {"family": "whitened_half_t", "df": 4, "scale": 1},
        "b.sd": {"family": "exponential", "rate": 1},
    }
    exact = ok("/v1/bayes", crossed(prior=prior, random_effects=True))
    only_by(route, monkeypatch)
    joint = ok("/v1/bayes", crossed(prior=prior, random_effects=True))
    assert joint["log_evidence"] == pytest.approx(exact["log_evidence"], abs=0.08)
    for name, marginal in exact["parameters"].items():
        assert_alike(marginal, joint["parameters"][name])
    for factor, effect in (("a", "x"), ("a", "intercept"), ("b", "intercept")):
        assert_alike(*(reply["random_effects"][factor]["3"][effect] for reply in (exact, joint)))


@pytest.mark.parametrize("factors", ["three effects", "crossed slopes", "nested"])
def test_the_joint_densitys_gradient_is_that_of_its_values(factors):
    model = simulate("weibull", FACTORS[factors])
    joint = JointDensity.near(
        inner_point(model, 2), model.hierarchy.laplace(), model.hierarchy.forms
    )
    point = np.hstack([inner_point(model), np.random.default_rng(0).normal(size=(1, joint.size))])
    steps = 1e-6 * np.eye(point.size)
    slopes = (joint.expand(point + steps).value - joint.expand(point - steps).value) / 2e-6
    assert joint.expand(point, 1).gradient[0] == pytest.approx(slopes, rel=1e-5, abs=1e-5)


def test_the_default_posterior_does_not_depend_on_a_predictors_origin():
    def at(origin):
        predict = {"predictors": {"x": [origin + 1] * 2}, "random": {"a": [3, "new"]}}
        return ok("/v1/bayes", crossed(origin, predict=predict, min_ess=10_000))

    near, far = at(0), at(2000)
    assert not far["warnings"]
    for name in ("coef[x]", "a.sd[x]", "sigma"):
        assert_alike(near["parameters"][name], far["parameters"][name])
    for one, other in zip(near["predictions"], far["predictions"], strict=True):
        assert one["interval"] == pytest.approx(other["interval"], abs=0.15)


def test_draws_of_effects_go_with_those_of_the_parameters():
    icc = "g.sd[intercept]**2 / (g.sd[intercept]**2 + 0.64)"
    body = request("normal", random_effects=True, draws=2000, seed=1, derived={"icc": icc})
    reply = ok("/v1/bayes", {**body, "curves": True})
    draws, grid = reply["draws"], grid_of("normal")
    totals = np.add(draws["intercept"], reply["random_effect_draws"]["g"]["2"]["intercept"])
    variance = grid.mean(2, (grid.eta - grid.mean(2, grid.eta)) ** 2)
    assert totals.var() == pytest.approx(variance, rel=0.12)
    expected = grid.posterior.sum(axis=0) @ (SDS**2 / (SDS**2 + 0.64))
    assert reply["derived"]["icc"]["mean"] == pytest.approx(expected, abs=0.015)
    assert "g.sd[intercept]" in reply["curves"]["parameters"]


def test_a_stored_fit_predicts_known_and_new_levels():
    predict = {"predictors": {"x": [1, 1, -1]}, "random": {"a": [3, "new", 7], "b": [0, 0, None]}}
    fitted = ok("/v1/bayes", crossed(predict=predict, store=True, min_ess=8000))
    later = ok("/v1/predict", {"fit": fitted["fit"], "predict": predict})
    for one, other in zip(fitted["predictions"], later["predictions"], strict=True):
        slack = 0.08 * np.ptp(one["mean_interval"])
        assert one["mean_interval"] == pytest.approx(other["mean_interval"], abs=slack)


def test_a_stored_effect_keeps_what_is_left_when_it_cancels_with_the_intercept():
    y = 1000.0 * LEVEL**2 + OUTCOMES["normal"]
    fit = ok("/v1/bayes", request("normal", observations=y, prior={}, store=True))["fit"]
    (row,) = ok("/v1/predict", {"fit": fit, "predict": {"random": {"g": [2]}}})["predictions"]
    expected = stats.norm(y[LEVEL == 2].mean(), 0.8 / 5**0.5).interval(0.95)
    assert row["mean_interval"] == pytest.approx(expected, abs=0.08)
    fit["belief"]["factors"][0]["residuals"] += "é"
    status, reply = call("/v1/predict", {"fit": fit, "predict": {"random": {"g": [2]}}})
    assert (status, reply["errors"][0]["pointer"]) == (422, "/fit/belief/factors/0/residuals")


@pytest.mark.parametrize(
    ("family", "y"),
    [("gamma", 2 + np.exp(OUTCOMES["normal"])), ("poisson", 1 + OUTCOMES["poisson"])],
)
def test_truncated_rows_get_a_posterior_by_weights(family, y):
    body = {"family": family, "observations": y, "truncation": {"lower": 1}}
    reply = ok("/v1/bayes", body | {"random": {"g": {"labels": LEVEL}}})
    assert reply["prior"]["intercept"]["family"] == "student_t"
    assert reply["diagnostics"]["sampler"] != "hmc"


HALF_NORMAL = {"family": "half_normal", "scale": 1}


@pytest.mark.parametrize(
    ("labels", "prior", "named"),
    [
        (LEVEL, {"g.sd": {"family": "gamma", "shape": 0, "rate": 0}}, "g.sd[intercept]"),
        (LEVEL % 2, {"g.sd": {"family": "flat"}}, "g.sd[intercept]"),
        (np.arange(15), {"g.sd": HALF_NORMAL}, "sigma"),
    ],
    ids=["1 / sd", "flat on two levels", "one row a level"],
)
def test_an_improper_posterior_is_refused(labels, prior, named):
    body = request("normal", fixed={}, prior=prior, random={"g": {"labels": labels}})
    status, reply = call("/v1/bayes", body)
    assert (status, reply["code"]) == (422, "no_estimate")
    assert f"posterior of {named} is improper" in reply["detail"]


def test_rows_that_are_constant_within_each_level_leave_sigma_improper():
    status, reply = call("/v1/bayes", request("normal", fixed={}, prior={}, observations=LEVEL**2))
    assert (status, reply["code"]) == (422, "no_estimate")


def test_a_flat_prior_on_an_sd_is_proper_with_enough_levels():
    reply = ok("/v1/bayes", request("normal", fixed={}, prior={"g.sd": {"family": "flat"}}))
    assert reply["parameters"]["g.sd[intercept]"]["median"] > 1


@pytest.mark.parametrize("family", OUTCOMES)
def test_a_known_population_gives_each_level_its_posterior(family):
    body, grid, at = (
        request(family, prior={}, random_effects=True, loo=True),
        grid_of(family),
        (18, 12),
    )
    body["fixed"] |= {"intercept": INTERCEPTS[at[0]], "g.sd[intercept]": SDS[at[1]]}
    reply = ok("/v1/bayes", body | {"predict": {"random": {"g": [1]}}, "derived": {"one": "1"}})
    assert reply["log_evidence"] == pytest.approx(np.log(grid.levels[:, *at]).sum(), abs=0.01)
    mean = grid.level(LEVEL == 1, grid.effects)[at] / grid.levels[1][at]
    assert reply["random_effects"]["g"]["1"]["intercept"]["mean"] == pytest.approx(mean, abs=0.03)


def test_an_sd_has_its_whole_tail_where_levels_are_all_successes_or_all_failures():
    successes, sds = np.array([0, 5, 0, 5, 5, 0, 0, 5, 2, 0]), np.geomspace(0.5, 300, 200)
    eta = np.linspace(-1200, 1200, 9601)
    rows = stats.binom.pmf(successes[:, None], 5, special.expit(eta.clip(-30, 30)))
    likelihood = (rows @ stats.norm.pdf(eta[:, None], 0, sds)).prod(axis=0)
    mass = likelihood * stats.t(3, scale=2.5).pdf(sds) * sds
    body = {"family": "binomial", "observations": successes, "trials": 5, "quantiles": [0.5, 0.99]}
    body |= {"random": {"g": {"labels": np.arange(10)}}, "fixed": {"intercept": 0}}
    found = ok("/v1/bayes", body)["parameters"]["g.sd[intercept]"]["quantiles"]
    reached = np.interp(found, sds, (mass.cumsum() - mass / 2) / mass.sum())
    assert reached == pytest.approx([0.5, 0.99], abs=0.003)


def test_truncated_rows_with_a_free_sigma_are_sampled_along_their_ridge():
    y = stats.truncnorm.rvs(-0.3, np.inf, 0.3, size=(5, 4), random_state=1)
    means, sigmas, sds = np.arange(-30, 8, 0.1), np.geomspace(0.2, 8, 60), np.arange(0.1, 4, 0.1)
    rows = stats.norm(means[:, None], sigmas)
    levels = np.exp(rows.logpdf(y[..., None, None]).sum(axis=1) - 4 * rows.logsf(0))
    spreads = stats.norm.pdf(means[::2, None], means, np.append(1e-3, sds)[:, None, None])
    spreads /= spreads.sum(axis=2, keepdims=True)
    prior = np.outer(stats.halfnorm.pdf(np.append(0, sds)), stats.norm.pdf(means[::2], 0, 5))
    prior[0] /= 2
    mass = np.tensordot(prior, (spreads @ levels[:, None]).prod(axis=0))
    mass *= stats.halfnorm.pdf(sigmas, scale=2) * sigmas
    body = {"family": "normal", "observations": y.ravel(), "truncation": {"lower": 0}}
    body["random"] = {"g": {"labels": np.arange(20) // 4}}
    body["prior"] = {
        "intercept": {"family": "normal", "mu": 0, "sigma": 5},
        "sigma": {"family": "half_normal", "scale": 2},
        "g.sd": {"family": "half_normal", "scale": 1},
    }
    found = ok("/v1/bayes", body)["parameters"]["sigma"]
    assert found["mean"] == pytest.approx(sigmas @ mass / mass.sum(), abs=0.05)


def test_truncated_rows_keep_the_mass_of_the_plateau_where_they_are_exponential():
    y = np.array([[0.4, 1.1, 1.5, 2.6], [0.9, 1.3, 1.9, 3.0], [0.2, 0.8, 1.2, 1.7]])
    means, sds = np.arange(-60, 12, 0.1), np.arange(0.05, 4, 0.1)
    rows = stats.logistic(means)
    levels = np.exp(rows.logpdf(y[..., None]).sum(axis=1) - 4 * rows.logsf(0))
    intercepts = means[100:-40:2]
    spreads = stats.norm.pdf(intercepts[:, None], means, sds[:, None, None])
    likelihood = (spreads @ levels.T / spreads.sum(axis=2, keepdims=True)).prod(axis=2)
    mass = stats.halfnorm.pdf(sds) @ likelihood * stats.norm.pdf(intercepts, 0, 12)
    body = {"family": "logistic", "observations": y.ravel(), "truncation": {"lower": 0}}
    body |= {"random": {"g": {"labels": np.arange(12) // 4}}, "fixed": {"scale": 1}}
    body["prior"] = {
        "intercept": {"family": "normal", "mu": 0, "sigma": 12},
        "g.sd": {"family": "half_normal", "scale": 1},
    }
    found = ok("/v1/bayes", body)["parameters"]["intercept"]
    assert found["mean"] == pytest.approx(intercepts @ mass / mass.sum(), abs=0.5)


def test_too_many_effects_are_refused_before_any_fitting(monkeypatch):
    monkeypatch.setattr(Hierarchy, "first_target", None)
    rows = np.arange(600)
    random = {"a": {"labels": rows % 200}, "b": {"labels": rows // 4}}
    body = {"family": "poisson", "observations": rows % 3, "random": random, "min_ess": 100_000}
    status, reply = call("/v1/bayes", body)
    assert (status, reply["errors"][0]["pointer"]) == (422, "/min_ess")
