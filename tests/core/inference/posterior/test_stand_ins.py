"""Fewer rows and rounded corners spare the samplers work, and must leave the posterior as it is."""

import numpy as np
import pytest
from scipy import special, stats

from estimand.core.inference.posterior import fewer_rows
from estimand.core.model.model import build_model
from estimand.core.problem import Data, Problem
from tests.support import ok

WIDE = {"family": "normal", "mu": 0, "sigma": 5}


@pytest.fixture
def verdicts(monkeypatch):
    """Whether all the rows confirmed each stand-in that was sampled."""
    seen, confirmed = [], fewer_rows.StandIn.confirmed

    def watched(*arguments):
        seen.append((found := confirmed(*arguments)) is not None)
        return found

    monkeypatch.setattr(fewer_rows.StandIn, "confirmed", watched)
    return seen


def _matches_grid(reply, name, grid, log_density):
    """`log_density` is the joint one, along the only free parameter."""
    weights, found = special.softmax(log_density), reply["parameters"][name]
    mean = weights @ grid
    log_evidence = special.logsumexp(log_density) + np.log(grid[1] - grid[0])
    assert found["mean"] == pytest.approx(mean, abs=4 * found["mcse"])
    variance, fourth = (weights @ (grid - mean) ** power for power in (2, 4))
    error = np.sqrt((fourth - variance**2) / min(found["ess_bulk"], found["ess_tail"]))
    assert found["variance"] == pytest.approx(variance, abs=4 * error)
    assert reply["log_evidence"] == pytest.approx(log_evidence, abs=4 * reply["log_evidence_error"])


@pytest.mark.parametrize("scale", [1.0, 0.002])
def test_nodes_stand_in_for_rows_only_where_the_likelihood_is_smooth_between_them(scale, verdicts):
    y = np.random.default_rng(0).standard_cauchy(1500)
    body = {"family": "cauchy", "observations": y, "fixed": {"scale": scale}}
    reply = ok("/v1/bayes", body | {"prior": {"loc": WIDE}})
    grid = np.linspace(-0.3, 0.3, 2001)
    joint = stats.cauchy.logpdf(y, grid[:, None], scale).sum(axis=1) + stats.norm.logpdf(grid, 0, 5)
    _matches_grid(reply, "loc", grid, joint)
    assert verdicts == [True] * (scale == 1)


@pytest.mark.parametrize("is_broken", [False, True])
def test_a_sample_of_rows_is_used_only_if_all_of_them_confirm_it(is_broken, verdicts, monkeypatch):
    if is_broken:
        expand = fewer_rows.Corrected.expand
        monkeypatch.setattr(
            fewer_rows.Corrected, "expand", lambda own, x, *rest: expand(own, x + 0.002, *rest)
        )
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 1, 20_000)
    y = rng.random(20_000) < special.expit(0.5 * x - 2)
    body = {"family": "bernoulli", "observations": y, "predictors": {"x": x}}
    reply = ok("/v1/bayes", body | {"fixed": {"intercept": -2}, "prior": {"coef": WIDE}})
    grid = np.linspace(0.44, 0.56, 61)
    joint = special.log_expit((2 * y - 1) * (grid[:, None] * x - 2)).sum(axis=1)
    _matches_grid(reply, "coef[x]", grid, joint + stats.norm.logpdf(grid, 0, 5))
    assert verdicts == [not is_broken]


def test_hmc_gives_the_exact_lasso_though_it_steers_by_rounded_corners():
    """Each row has a coefficient of its own, so their posteriors are independent."""
    y = np.linspace(-3, 3, 30)
    prior = {"coef": {"family": "laplace", "loc": 0, "scale": 0.3}}
    body = {"family": "normal", "observations": y, "predictors": np.eye(30), "prior": prior}
    reply = ok("/v1/bayes", body | {"fixed": {"intercept": 0, "sigma": 1}, "min_ess": 10_000})
    grid = np.linspace(-6, 6, 6001)
    joint = stats.norm.logpdf(y[:, None], grid) + stats.laplace.logpdf(grid, 0, 0.3)
    weights = special.softmax(joint, axis=1)
    means, found = weights @ grid, reply["parameters"].values()
    sds = np.sqrt(weights @ grid**2 - means**2)
    assert reply["diagnostics"]["sampler"] == "hmc"
    assert (
        max(abs(each["mean"] - m) / each["mcse"] for each, m in zip(found, means, strict=True)) < 4
    )
    assert np.mean([each["sd"] for each in found] / sds) == pytest.approx(1, abs=0.006)
    log_evidence = (special.logsumexp(joint, axis=1) + np.log(0.002)).sum()
    assert reply["log_evidence"] == pytest.approx(log_evidence, abs=4 * reply["log_evidence_error"])


def test_a_long_batch_updates_a_fit_through_a_stand_in(verdicts):
    y = np.random.default_rng(2).logistic(0.3, 1, 1200)
    model = {"family": "logistic", "fixed": {"scale": 1}, "prior": {"loc": WIDE}}
    fit = ok("/v1/bayes", model | {"observations": y[:200], "store": True})["fit"]
    found = ok("/v1/bayes", {"fit": fit, "observations": y[200:]})["parameters"]["loc"]
    grid = np.linspace(0, 0.7, 701)
    weights = special.softmax(stats.logistic.logpdf(y, grid[:, None]).sum(axis=1) - grid**2 / 50)
    assert found["mean"] == pytest.approx(weights @ grid, abs=4 * found["mcse"] + 1e-4)
    assert verdicts == [True]


@pytest.mark.parametrize(("scale", "is_smooth"), [(1.0, True), (1e-4, False)])
def test_a_fit_is_stored_from_nodes_only_where_they_give_the_likelihood(scale, is_smooth):
    y = np.random.default_rng(3).standard_cauchy(40_000)
    problem = Problem(family="cauchy", data=Data(observations=y), fixed={"scale": scale})
    kernel, points = build_model(problem, with_prior=False).kernel, np.array([[-0.01], [0.02]])
    with np.errstate(all="ignore"):
        found = fewer_rows.on_nodes(kernel, points)
    assert (found.rows < 4_000) == is_smooth
    expected = stats.cauchy.logpdf(y, points, scale).sum(axis=1)
    assert found.expand(points).value == pytest.approx(expected, abs=1e-6)


def test_a_mixtures_stand_in_is_allowed_the_work_of_its_costly_tails(verdicts):
    rng = np.random.default_rng(0)
    x = rng.gamma(20, np.where(rng.random(1000) < 0.5, 0.1, 0.25))
    ends = rng.uniform(0, 8, 1000)
    body = {"observations": np.minimum(x, ends), "right_censored": x > ends, "components": 2}
    found = ok("/v1/bayes", body | {"family": "gamma"})["parameters"]
    assert verdicts == [True]
    assert found["weight[1]"]["mean"] == pytest.approx(0.5, abs=0.05)
