"""Every family against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from estimand.core.families import FAMILIES
from estimand.core.families.base.distribution import Distribution, arguments_of
from estimand.core.families.categorical import Categorical
from tests.core.families.cases import MEMBERS, cases_where, every_case

continuous_cases = cases_where(lambda case: not case.family.support.integer)


def test_every_family_has_members():
    assert {*MEMBERS, "categorical", "ordinal"} == set(FAMILIES)


@every_case
def test_density_and_tails(case):
    ours, reference, x = case.ours, case.reference, case.x
    log_density = reference.logpmf if case.family.support.integer else reference.logpdf
    assert_allclose(ours.log_density(x), log_density(x), rtol=1e-9, atol=1e-10)
    assert_allclose(ours.cdf(x), reference.cdf(x), rtol=1e-9)
    assert_allclose(ours.sf(x), reference.sf(x), rtol=1e-8)


@every_case
def test_quantiles(case):
    q = np.array([1e-6, 0.013, 0.31, 0.51, 0.77, 0.999])
    assert_allclose(case.ours.quantile(q), case.reference.ppf(q), rtol=1e-8)
    low, high = case.reference.support()
    assert_allclose(case.ours.quantile(np.array([0.0, 1.0])), [low, high])


@every_case
def test_moments(case):
    ours = np.array([case.ours.mean(), case.ours.sd()])
    expected = np.array([case.reference.mean(), case.reference.std()])
    exists = np.isfinite(expected)
    if case.name == "loglogistic":  # SciPy continues the formulas past where the integrals diverge.
        exists = case.values["shape"] > np.array([1, 2])
    assert_array_equal(np.isfinite(ours), exists)
    assert_allclose(ours[exists], expected[exists], rtol=1e-9)


@every_case
def test_outside_the_support(case):
    low, high = case.reference.support()
    below, above = np.array([low - 1, low - 1e6, -np.inf]), np.array([high + 1, high + 1e6, np.inf])
    assert_array_equal(case.ours.log_density(np.concatenate([below, above])), -np.inf)
    assert_array_equal([case.ours.cdf(below), case.ours.sf(above)], 0)
    assert_array_equal([case.ours.sf(below), case.ours.cdf(above)], 1)
    if case.family.support.integer:
        assert case.ours.log_density(0.5) == -np.inf
        assert_array_equal(case.ours.cdf(case.x + 0.5), case.ours.cdf(case.x))


@continuous_cases
def test_limited_mean(case):
    reference, limits = case.reference, case.x[[1, 4]]
    if case.name == "cauchy" or case.values.get("df", 2) <= 1:
        assert_array_equal(case.ours.limited_mean(limits), -np.inf)
        return
    for limit, found in zip(limits, case.ours.limited_mean(limits), strict=True):
        low, median = reference.support()[0], min(reference.median(), limit)
        # E min(X, limit) = median − ∫ F below it + ∫ S above it.
        below = integrate.tanhsinh(reference.cdf, low, median, rtol=1e-12)
        above = integrate.tanhsinh(reference.sf, median, limit, rtol=1e-12)
        expected = median - below.integral + above.integral
        assert found == pytest.approx(expected, rel=1e-8, abs=0)


@cases_where(lambda case: case.family.support.integer)
def test_limited_mean_of_counts(case):
    limits = np.append(case.x, case.x[2] + 0.25)
    counts = np.arange(limits.max() + 1)[:, None]
    expected = limits - case.reference.pmf(counts[:, 0]) @ np.maximum(limits - counts, 0)
    assert_allclose(case.ours.limited_mean(limits), expected, rtol=1e-8, atol=1e-12)


@every_case
def test_limited_mean_far_from_the_data(case):
    if np.isfinite(case.ours.sd()):
        far = 1e12 * case.ours.sd()
        found = case.ours.limited_mean(np.array([-far, far, np.inf]))
        mean = case.reference.mean()
        assert_allclose(found, [-far, mean, mean], rtol=1e-8, atol=1e-8 * case.ours.sd())
    else:
        assert not np.isfinite(case.reference.std()) or case.name == "loglogistic"


@every_case
def test_draws_follow_the_distribution(case):
    draws = case.ours.draw(np.random.default_rng(1), (40, 500)).ravel()
    expected = case.reference.cdf(case.x)
    found = (draws[:, None] <= case.x).mean(axis=0)
    assert (np.abs(found - expected) <= 4.5 * np.sqrt(expected * (1 - expected) / 2e4) + 1e-9).all()


@every_case
def test_points_broadcast_against_rows(case):
    family, scales = case.family, np.array([[1.0], [1.0], [1.0]])
    many = Distribution(family, [argument * scales for argument in case.ours.arguments])
    q = np.array([0.2, 0.8])
    for method, at in (("log_density", case.x), ("sf", case.x), ("quantile", q)):
        expected = np.tile(getattr(case.ours, method)(at), (3, 1))
        assert_allclose(getattr(many, method)(at), expected, rtol=1e-12, strict=True)


def test_an_alias_names_the_same_distribution():
    gamma, normal = FAMILIES["gamma"], FAMILIES["normal"]
    assert Distribution(gamma, arguments_of(gamma, {"shape": 2, "scale": 4})).mean() == (
        pytest.approx(8)
    )
    assert Distribution(normal, arguments_of(normal, {"mu": 0, "variance": 9})).sd() == (
        pytest.approx(3)
    )


@pytest.mark.parametrize(
    ("link", "chance"), [("probit", special.ndtr), ("cloglog", lambda z: -np.expm1(-np.exp(z)))]
)
@pytest.mark.parametrize("trials", [None, 7, 50_000])
def test_other_links(link, chance, trials):
    family = FAMILIES["bernoulli" if trials is None else "binomial"].with_link(link)
    z = np.array([[-2.0], [0.3], [1.1]])
    ours = Distribution(family, [z] if trials is None else [z, np.array(float(trials))])
    reference, x = stats.binom(trials or 1, chance(z)), np.array([0, 1, (trials or 1) // 2])
    assert_allclose(ours.log_density(x), reference.logpmf(x), rtol=1e-9)
    assert_allclose(ours.cdf(x), reference.cdf(x), rtol=1e-9, atol=1e-240)
    assert_allclose(ours.sd(), reference.std())


def test_categorical():
    chances = np.array([0.2, 0.5, 0.05, 0.25])
    family, log_odds = Categorical("abcd"), list(np.log(chances[1:] / chances[0]))
    ours, labels = Distribution(family, log_odds), np.arange(4.0)
    assert_allclose(family.probabilities(*log_odds), chances)
    assert_allclose(ours.log_density(labels), np.log(chances))
    assert_allclose(ours.cdf(labels), chances.cumsum())
    assert_array_equal(ours.quantile(np.array([0.1, 0.6, 0.72, 0.9])), labels)
    steep = [np.array([[900.0]]), np.array([[-900.0]]), np.array([[0.0]])]
    assert_allclose(family.log_density(labels, *steep), [[-900, 0, -1800, -900]])
