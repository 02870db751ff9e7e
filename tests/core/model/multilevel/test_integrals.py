"""Each integral against a slow, direct one; and its derivatives against differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from estimand.core.model.model import build_model
from estimand.core.model.multilevel.integrals.expectation_propagation import ExpectationPropagation
from estimand.core.problem import Data, Labels, Problem, Random, Truncation
from tests.core.model.multilevel.designs import FACTORS, inner_point, simulate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def correlation_of(partials, size):
    """By the Cholesky factor of a C-vine, where the code under test uses a recursion."""
    factor, pairs = np.zeros((size, size)), zip(*np.triu_indices(size, 1), strict=True)
    given = dict(zip(pairs, partials, strict=False))
    for j in range(size):
        for i in range(j + 1):
            left = np.sqrt(1 - factor[j] @ factor[j])
            factor[j, i] = left if i == j else given.get((i, j), 0.0) * left
    return factor @ factor.T


def written_out(model, point):
    """X, β, the parameters by name, and Z Σ Zᵀ, all in the caller's own units."""
    values = dict(zip(model.parameters.names, model.parameters.values(point)[0], strict=True))
    data, n = model.problem.data, len(model.rows)
    columns = {"intercept": np.ones(n), **data.predictors.columns}
    covariance = np.zeros((n, n))
    for name, entry in data.random.items():
        effects = ["intercept", *entry.slopes]
        sds = np.array([values[f"{name}.sd[{effect}]"] for effect in effects])
        partials = [v for key, v in values.items() if key.startswith(name) and "cor[" in key]
        z = np.array([columns[effect] for effect in effects]).T * sds
        same = entry.labels.codes[:, None] == entry.labels.codes
        if entry.within:
            outer = data.random[entry.within].labels.codes
            same &= outer[:, None] == outer
        covariance += same * (z @ correlation_of(partials, len(sds)) @ z.T)
    beta = np.array([values["intercept"], values["coef[x]"], values["coef[u]"]])
    return np.array(list(columns.values())).T, beta, values, covariance


@pytest.mark.parametrize("factors", FACTORS)
@pytest.mark.parametrize("reml", [False, True])
def test_normal_rows_have_the_multivariate_normal_likelihood(factors, reml):
    model = simulate("normal", FACTORS[factors], reml=reml)
    point = inner_point(model)
    x, beta, values, covariance = written_out(model, point)
    covariance += values["variance"] * np.eye(len(x))
    expected = stats.multivariate_normal(x @ beta, covariance).logpdf(model.rows.x[0])
    if reml:
        expected -= np.linalg.slogdet(x.T @ np.linalg.solve(covariance, x) / (2 * np.pi))[1] / 2
    assert model.log_likelihood(point).item() == pytest.approx(expected, abs=1e-8)


def test_many_sparsely_crossed_levels_have_it_too():
    levels = {"a": 400, "b": 100, "c": 3}
    model = simulate("normal", FACTORS["crossed slopes"], n=1200, levels=levels)
    point = inner_point(model)
    x, beta, values, covariance = written_out(model, point)
    root = np.linalg.cholesky(covariance + values["variance"] * np.eye(len(x)))
    whitened = np.linalg.solve(root, model.rows.x[0] - x @ beta)
    expected = stats.norm.logpdf(whitened).sum() - np.log(root.diagonal()).sum()
    assert model.log_likelihood(point).item() == pytest.approx(expected, abs=1e-7)
    assert_derivatives(model.kernel, point)


def logistic_by_sampling(model, point, draws=40_000):
    """Laplace's approximation by dense algebra, and the integral by importance sampling from it."""
    x, beta, _, covariance = written_out(model, point)
    values, vectors = np.linalg.eigh(covariance)
    z, y = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-9], model.rows.x[0]

    def log_joint(u):
        return special.log_expit((2 * y - 1) * (x @ beta + u @ z.T)).sum(-1) - (u * u).sum(-1) / 2

    mode = np.zeros(z.shape[1])
    for _ in range(30):
        p = special.expit(x @ beta + z @ mode)
        curvature = np.eye(len(mode)) + (z.T * p * (1 - p)) @ z
        mode += np.linalg.solve(curvature, z.T @ (y - p) - mode)
    root = np.linalg.cholesky(curvature)
    half = np.random.default_rng(0).standard_normal((draws // 2, len(mode)))
    normal = np.vstack([half, -half])
    ratios = log_joint(mode + normal @ np.linalg.inv(root)) + (normal * normal).sum(axis=1) / 2
    volume = -np.log(root.diagonal()).sum()
    return log_joint(mode) + volume, special.logsumexp(ratios) - np.log(draws) + volume


@pytest.mark.parametrize("factors", ["one intercept", "one slope", "three effects"])
def test_quadrature_matches_importance_sampling(factors):
    model = simulate("bernoulli", FACTORS[factors])
    point = inner_point(model)
    expected = logistic_by_sampling(model, point)[1]
    assert model.log_likelihood(point).item() == pytest.approx(expected, abs=0.01)


def one_level_twice(family, y, fixed, **columns):
    """The log integral over one level's rows `y`, by the rule that intervals take on few rows."""
    random = {"g": Random(labels=Labels(np.arange(2).repeat(len(y)), ("a", "b")))}
    data = Data(observations=np.tile(y, 2), random=random, **columns)
    model = build_model(Problem(family=family, data=data, fixed=fixed), with_prior=False)
    target = model.hierarchy.first_target()
    target = replace(target, integral=replace(target.integral, nodes=61))
    return target.expand(np.empty((1, 0))).value.item() / 2


def log_integral(log_likelihood, sd):
    b, step = np.linspace(-8 * sd, 8 * sd, 8001, retstep=True)
    heights = log_likelihood(b[:, None]).sum(axis=1) + stats.norm.logpdf(b, 0, sd)
    return special.logsumexp(heights) + np.log(step)


def test_a_level_with_two_modes_is_integrated_about_the_higher():
    y = np.array([0, 0.1, -0.1, 3, 3.1, 2.9, 3.05, 2.95])
    found = one_level_twice("cauchy", y, {"intercept": 0, "scale": 0.2, "g.sd[intercept]": 5})
    expected = log_integral(lambda b: stats.cauchy.logpdf(y, b, 0.2), 5)
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_truncated_level_keeps_the_mass_of_its_plateau():
    y, fixed = (
        np.array([0.3, 0.9, 1.4, 2.0, 3.1]),
        {"intercept": 0, "scale": 1, "g.sd[intercept]": 6},
    )
    found = one_level_twice("gumbel", y, fixed, truncation=Truncation(lower=0.0))
    law = stats.gumbel_r
    expected = log_integral(lambda b: law.logpdf(y, b) - law.logsf(0, b), 6)
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("factors", ["crossed", "crossed slopes", "nested"])
def test_propagation_removes_the_error_of_laplaces_approximation(factors):
    model = simulate("bernoulli", FACTORS[factors], levels={"a": 40, "b": 15, "c": 3})
    point, target = inner_point(model), model.hierarchy.first_target()
    laplace, exact = logistic_by_sampling(model, point)
    assert target.expand(point).value.item() == pytest.approx(laplace, abs=1e-6)
    corrected = (
        replace(target, integral=ExpectationPropagation.after(target.integral)).expand(point).value
    )
    assert abs(corrected.item() - exact) < abs(laplace - exact) / 4


def assert_derivatives(target, point, analytic=0):
    """The first `analytic` coordinates have the sites' information, which is not exact."""
    here, steps = target.expand(point, 2), 1e-4 * np.eye(point.shape[1])
    up, down = target.expand(point + steps, 1), target.expand(point - steps, 1)
    assert here.gradient[0] == pytest.approx((up.value - down.value) / 2e-4, rel=1e-3, abs=2e-3)
    hessian = (up.gradient - down.gradient) / 2e-4
    scale = np.sqrt(np.abs(np.outer(hessian.diagonal(), hessian.diagonal())))
    error = np.abs(here.hessian[0] - hessian) / (scale + 1)
    assert error[analytic:].max() < 5e-3
    assert error.max() < 0.1


@pytest.mark.parametrize("factors", FACTORS)
@pytest.mark.parametrize("family", ["normal", "bernoulli", "poisson", "weibull"])
def test_derivatives_match_differences(family, factors):
    model = simulate(family, FACTORS[factors], reml=family == "normal" and "slope" in factors)
    target = model.hierarchy.first_target()
    if target.integral.integration == "quadrature":
        target = replace(target, integral=replace(target.integral, nodes=17))
    is_laplace = target.integral.integration == "laplace"
    assert_derivatives(target, inner_point(model), 3 * is_laplace)
    if is_laplace:
        corrected = replace(target, integral=ExpectationPropagation.after(target.integral))
        assert_derivatives(corrected, inner_point(model), 3)
