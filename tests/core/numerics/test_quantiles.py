"""Each inverse against a distribution function that it does not use."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from estimand.core.numerics.quantiles import (
    beta_quantile,
    gamma_quantile,
    log_gamma_quantile,
    logit_beta_quantile,
    solve_quantile,
    t_quantile,
)
from tests.support import ok

WHOLE = np.arange(1.0, 3001)
LEVELS = np.array([[1e-10], [0.025], [0.5], [0.975]])


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("other", [2.0, 1000.0, 9091.0, 2e8])
def test_beta_at_every_whole_shape(other):
    """The root is within 1e-8 of x. SciPy's `betainc` is no better than that at 2e8 trials."""
    lower, upper = (beta_quantile(WHOLE, other, LEVELS, side) for side in (False, True))
    for tail, x in ((special.betainc, lower), (special.betaincc, upper)):
        around = x * (1 - 1e-8), np.minimum(x * (1 + 1e-8), 1)
        before, after = (tail(WHOLE, other, end) - LEVELS for end in around)
        assert (before * after < 0).all()
    mirrored = special.expit(-logit_beta_quantile(other, WHOLE, LEVELS))
    assert_allclose(mirrored, upper, rtol=1e-8)


def test_gamma_and_t_at_every_whole_shape():
    expected = LEVELS + 0 * WHOLE
    assert_allclose(special.gammainc(WHOLE, gamma_quantile(WHOLE, LEVELS)), expected, rtol=2e-9)
    upper = gamma_quantile(WHOLE, LEVELS, upper=True)
    assert_allclose(special.gammaincc(WHOLE, upper), expected, rtol=2e-9)
    assert_allclose(special.stdtr(WHOLE, t_quantile(WHOLE, LEVELS)), expected, rtol=2e-9)


def test_999_successes_in_10090():
    body = {"family": "binomial", "observations": [999], "trials": 10090}
    low, high = ok("/v1/mle", body)["parameters"]["p"]["interval"]
    assert_allclose([stats.binom.sf(998, 10090, low), stats.binom.cdf(999, 10090, high)], 0.025)
    credible = ok("/v1/bayes", body)["parameters"]["p"]["interval"]
    assert_allclose(special.betainc(1000, 9092, credible), [0.025, 0.975])


@pytest.mark.parametrize("q", [1e-30, 0.025, 0.9])
def test_huge_shapes_reach_their_limits(q):
    z = stats.norm.ppf(q)
    assert log_gamma_quantile(1e18, q) == pytest.approx(z * 1e-9, rel=1e-6)
    assert logit_beta_quantile(1e18, 1e18, q) == pytest.approx(z * 2**0.5 * 1e-9, rel=1e-6)
    for shape in (0.5, 3.0, 1000.0):
        assert beta_quantile(shape, 1e18, q) * 1e18 == pytest.approx(stats.gamma.ppf(q, shape))


@pytest.mark.parametrize(("shape", "q"), [(1e-3, 0.3), (0.1, 1e-50), (1e6, 1e-9), (2e5, 1e-200)])
def test_gamma_where_scipy_underflows_or_is_rough(shape, q):
    x = shape * mpmath.exp(float(log_gamma_quantile(shape, q)))
    log_front = shape * mpmath.log(x) - x - mpmath.loggamma(shape + 1)
    below = mpmath.exp(log_front) * mpmath.hyp1f1(1, shape + 1, x, maxterms=10**6)
    assert float(below / q) == pytest.approx(1, rel=1e-7)


@pytest.mark.parametrize(("df", "q"), [(3.0, 1e-300), (0.1, 1e-16), (0.5, 1e-100), (1.0, 1e-300)])
def test_t_far_out(df, q):
    t = mpmath.mpf(float(t_quantile(df, q)))
    below = mpmath.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
    assert t < 0
    assert float(below / q) == pytest.approx(1, rel=1e-9)


def test_the_ends():
    ends = np.array([0.0, 1.0])
    assert_array_equal(beta_quantile(2e10, 3e10, ends), [0, 1])
    assert_array_equal(gamma_quantile(1e6, ends), [0, np.inf])
    assert_array_equal(t_quantile(3.0, ends), [-np.inf, np.inf])


@pytest.mark.parametrize("law", [stats.cauchy(), stats.gumbel_r(), stats.uniform(3, 0.01)])
def test_the_solver_needs_no_good_start(law):
    q = np.array([1e-12, 0.01, 0.5, 0.8, 1 - 1e-9])
    found = solve_quantile(
        lambda y, upper: law.logsf(y) if upper else law.logcdf(y), law.logpdf, q, 500.0, 1e-3, []
    )
    assert_allclose(found, law.ppf(q), rtol=1e-7, atol=1e-12)
