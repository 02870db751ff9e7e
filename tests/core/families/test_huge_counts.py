"""Tails and quantiles of counts so large that they take shortcuts."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from estimand.core.families import FAMILIES
from estimand.core.numerics.incomplete import log_beta_tail

LEVELS = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 0.9999])

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(("a", "b"), [(2e7, 2e7), (1.1e7, 1e11), (5e9, 2e7)])
def test_the_beta_tail_of_huge_shapes(a, b):
    scores = np.array([-30, -8, -2, -0.1, 0, 1, 4])
    log_odds = np.log(a / b) + scores * np.sqrt(1 / a + 1 / b)
    expected = np.log(special.betainc(a, b, special.expit(log_odds)))
    assert_allclose(log_beta_tail(a, b, log_odds), expected, rtol=1e-8)


@pytest.mark.parametrize(("a", "b"), [(0.7, 3.0), (12.0, 40.0), (4e7, 9e7)])
def test_beta_binomial_tails_are_sums_of_probabilities(a, b):
    trials = 200_000
    k = np.arange(trials)
    ratios = np.log((trials - k) * (k + a) / ((k + 1) * (trials - k - 1 + b)))
    summed = special.softmax(np.append(0, ratios.cumsum())).cumsum()
    counts = summed.searchsorted(LEVELS)
    family, arguments = FAMILIES["beta_binomial"], np.array([np.log(a), np.log(b), trials])[:, None]
    assert_allclose(np.exp(family.log_cdf(counts * 1.0, *arguments)), summed[counts], rtol=1e-7)
    assert_allclose(family.quantile(LEVELS, *arguments), counts, rtol=0)


def test_a_beta_binomial_of_endless_trials_is_a_beta():
    found = FAMILIES["beta_binomial"].quantile(LEVELS, np.log(2.0), np.log(5.0), np.array(1e15))
    assert_allclose(found, 1e15 * stats.beta(2, 5).ppf(LEVELS), rtol=1e-7)


@pytest.mark.parametrize("size", [0.02, 1.0, 300.0])
def test_quantiles_of_a_wide_negative_binomial_are_exact(size):
    found = FAMILIES["negative_binomial"].quantile(LEVELS, np.log(1e6), np.array(1 / size))
    assert_allclose(found, stats.nbinom(size, size / (size + 1e6)).ppf(LEVELS), rtol=0)


@pytest.mark.parametrize(("a", "b"), [(0.3, 2e3), (4.0, 900.0), (900.0, 0.5), (2.0, 2.0)])
def test_beta_binomial_tails_near_either_end_of_many_trials(a, b):
    trials, counts = 20_000, np.array([0, 3, 40, 499, 500, 19_499, 19_500, 19_990, 19_999])
    terms = stats.betabinom(trials, a, b).logpmf(np.arange(trials + 1))
    family, arguments = FAMILIES["beta_binomial"], np.array([np.log(a), np.log(b), trials])[:, None]
    below = [special.logsumexp(terms[: count + 1]) for count in counts]
    above = [special.logsumexp(terms[count + 1 :]) for count in counts]
    assert_allclose(family.log_cdf(counts * 1.0, *arguments), below, rtol=1e-8, atol=1e-7)
    assert_allclose(family.log_sf(counts * 1.0, *arguments), above, rtol=1e-8, atol=1e-7)


@pytest.mark.parametrize(
    ("count", "a", "b", "trials", "expected"),
    [
        # One minus the sum of the first probabilities, to 60 digits by mpmath.
        (0, 1e-12, 10.0, 1e15, 3.22870238053227e-11),
        (2, 1e-15, 1.0, 1e18, 4.05237473387935e-14),
        (11, 2e-6, 1e5, 1e15, 4.00111598207771e-5),
    ],
)
def test_a_beta_binomial_that_is_nearly_all_zeros(count, a, b, trials, expected):
    at = np.array([[count], [np.log(a)], [np.log(b)], [trials]])
    assert_allclose(np.exp(FAMILIES["beta_binomial"].log_sf(*at)), expected, rtol=1e-9, atol=2e-15)


@pytest.mark.parametrize("log_mean", [-900.0, -45.0, -20.0, 0.5, 30.0, 800.0])
@pytest.mark.parametrize("d", [1e-12, 0.7, 1e9])
@np.errstate(all="ignore")
def test_a_negative_binomials_tails_at_zero(log_mean, d):
    with mpmath.workdps(50):
        below = -mpmath.log1p(d * mpmath.exp(log_mean)) / d
        above = mpmath.log(-mpmath.expm1(below))
    at = np.zeros(2), np.array([log_mean]), np.array([d])
    family = FAMILIES["negative_binomial"]
    assert_allclose(family.log_cdf(*at), [float(below)] * 2, rtol=1e-12, atol=1e-300)
    assert_allclose(family.log_sf(*at), [float(above)] * 2, rtol=1e-12, atol=1e-40)
