"""Beta tails of huge shapes, where SciPy is slow or has no value."""

import mpmath
import numpy as np
import pytest

from estimand.core.numerics.incomplete import log_beta_tail


def by_quadrature(a, b, log_odds):
    """The density of logit x, integrated over the stretch below `log_odds` that holds its mass."""
    with mpmath.workdps(60):
        a, b, end = map(mpmath.mpf, (a, b, log_odds))

        def log_kernel(y):
            return a * y - (a + b) * mpmath.log1p(mpmath.exp(y))

        slope, top = mpmath.diff(log_kernel, end), log_kernel(end)
        mass = mpmath.quad(lambda u: mpmath.exp(log_kernel(end - u / slope) - top), [0, 5, 60])
        log_beta = mpmath.loggamma(a) + mpmath.loggamma(b) - mpmath.loggamma(a + b)
        return float(top + mpmath.log(mass / slope) - log_beta)


@pytest.mark.parametrize(
    ("a", "b", "below_mean"),
    [(2e7, 3e7, 0.011), (2e7, 3e7, 2.0), (1e12, 1e15, 9e-5), (1e12, 1e15, 2e-4), (1e18, 2e7, 0.5)],
)
@np.errstate(all="ignore")
def test_a_tail_far_from_the_mean(a, b, below_mean):
    log_odds = np.array([np.log(a / b) - below_mean])
    assert log_beta_tail(a, b, log_odds) == pytest.approx(by_quadrature(a, b, log_odds[0]), 1e-9)
    assert -1e-250 < log_beta_tail(b, a, -log_odds) <= 0


@np.errstate(all="ignore")
def test_a_distribution_narrower_than_rounding_has_tails_of_0_and_1():
    a, b = 2.1420002440507756e99, 7.857999755949225e99
    tails = np.exp(log_beta_tail(a, b, np.log(a / b) + np.array([-5e-16, 5e-16])))
    assert tails.tolist() == [0, 1]
