"""Maxima of many rows, which are approached through a few of them."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

from estimand.core.model.likelihood import Likelihood
from tests.support import call, ok

ROWS = 20_000
X = np.random.default_rng(0).normal(size=(ROWS, 2))
DESIGN = sm.add_constant(X)


@pytest.fixture
def hessians(monkeypatch):
    """Gains an entry for each Hessian over all the rows."""
    counted, expand = [], Likelihood.expand

    def counting(self, points, order=0, problems=None):
        counted.extend(points if order == 2 and self.rows >= ROWS else ())
        return expand(self, points, order, problems)

    monkeypatch.setattr(Likelihood, "expand", counting)
    return counted


def fitted(family, y, **fields):
    body = {"family": family, "observations": y, "predictors": X, "interval_method": "wald"}
    reply = ok("/v1/mle", body | fields)
    found = {name: each["estimate"] for name, each in reply["parameters"].items()}
    return np.array([found[name] for name in ("intercept", "coef[x1]", "coef[x2]")]), found, reply


def test_a_censored_laplace_has_its_formulas_and_its_own_profile():
    """Censored above the median, a row counts as |x − loc| with no log scale."""
    x = np.random.default_rng(0).laplace(1, 2, 30_001)
    limits = np.random.default_rng(1).uniform(2, 9, len(x))
    seen, censored = np.minimum(x, limits), x > limits
    body = {"family": "laplace", "observations": seen, "right_censored": censored}
    found = ok("/v1/mle", body | {"interval_method": "profile"})["parameters"]
    median, exact = np.median(seen), (~censored).sum()
    total = np.abs(seen - median).sum()

    def excess(loc):
        return 2 * exact * np.log(np.abs(seen - loc).sum() / total) - 3.841459

    ends = [optimize.brentq(excess, median, median + side) for side in (-1, 1)]
    assert found["loc"]["estimate"] == pytest.approx(median, abs=1e-8)
    assert found["scale"]["estimate"] == pytest.approx(total / exact, rel=1e-7)
    assert found["loc"]["interval"] == pytest.approx(ends, abs=1e-5)


def test_a_laplace_regression_has_a_zero_subgradient(hessians):
    """Three rows are fitted exactly, and signs in [−1, 1] for those balance all the others."""
    y = DESIGN @ [1, 2, -1] + np.random.default_rng(1).exponential(size=ROWS)
    residuals = y - DESIGN @ fitted("laplace", y)[0]
    nearest, others = np.split(np.argsort(np.abs(residuals)), [3])
    signs = np.linalg.solve(DESIGN[nearest].T, -np.sign(residuals[others]) @ DESIGN[others])
    assert np.abs(residuals[nearest]).max() < 1e-7
    assert np.abs(signs).max() <= 1
    assert len(hessians) < 30


def test_rows_at_the_end_of_the_support_hold_a_regression_back(hessians):
    y = np.exp(DESIGN @ [1, 0.3, -0.2]) * stats.genpareto(-0.6).rvs(ROWS, random_state=1)
    coefficients, found, reply = fitted("generalized_pareto", y)

    def loss(point):
        return -stats.genpareto.logpdf(y, point[3], 0, np.exp(DESIGN @ point[:3])).sum()

    top = np.append(coefficients, found["shape"])
    steps = 1e-6 * np.vstack([np.eye(4), -np.eye(4)])
    assert reply["log_likelihood"] == pytest.approx(-loss(top), abs=1e-6)
    assert all(loss(top + step) > loss(top) for step in steps)
    assert len(hessians) < 10


@pytest.mark.parametrize("seed", range(6))
def test_zeros_are_inflated_exactly_where_their_score_is_positive(seed, hessians):
    """At a true share of 0, a sample of the rows and all of them often disagree on its sign."""
    y = np.random.default_rng(seed).poisson(np.exp(DESIGN @ [0.5, 0.3, -0.2]))
    plain = sm.GLM(y, DESIGN, sm.families.Poisson()).fit(tol=1e-12)
    coefficients, found, reply = fitted("poisson", y, zeros="inflated")
    if ((y == 0) * np.exp(plain.mu) - 1).sum() < 0:
        assert found["p_zero"] < 1e-99
        np.testing.assert_allclose(coefficients, plain.params, atol=1e-8)
    else:
        chances = stats.poisson.pmf(y, np.exp(DESIGN @ coefficients))
        scores = ((y == 0) - chances) / (
            found["p_zero"] * (y == 0) + (1 - found["p_zero"]) * chances
        )
        assert scores.sum() == pytest.approx(0, abs=1e-3)
        assert reply["log_likelihood"] > plain.llf
    assert len(hessians) < 25


def test_a_shape_below_minus_one_is_refused_without_a_crawl_over_all_rows(hessians):
    y = np.random.default_rng(1).beta(2, 1, ROWS)
    body = {"family": "generalized_pareto", "observations": y, "predictors": X[:, :1]}
    status, reply = call("/v1/mle", body)
    assert (status, reply["code"]) == (422, "no_estimate")
    assert "as shape goes down to -1" in reply["detail"]
    assert not hessians


def test_a_tail_with_no_mean_does_not_decide_the_starting_slopes():
    noise = stats.genextreme(-2).rvs(ROWS, random_state=1)
    coefficients, found, reply = fitted("gev", DESIGN @ [1, 0.3, -20] + noise)
    assert reply["log_likelihood"] > stats.genextreme(-2).logpdf(noise).sum()
    assert [*coefficients, found["shape"]] == pytest.approx([1, 0.3, -20, 2], abs=0.05)
