"""Each law against SciPy, and each shortest interval against its definition."""

import numpy as np
import pytest
from scipy import integrate, stats

from estimand.core.inference.conjugate import summarise
from estimand.core.inference.conjugate.dirichlet import Share
from estimand.core.inference.conjugate.laws import (
    BetaLaw,
    GammaLaw,
    NormalLaw,
    ParetoLaw,
    StudentTLaw,
)

LEVELS = [0.01, 0.5, 0.9, 0.95, 0.999999]


def one(*values):
    return [np.array([float(value)]) for value in values]


def sigma_law(shape, rate):
    return stats.gengamma(shape, -2, scale=np.sqrt(rate))


LAWS = [
    (BetaLaw(*one(7, 9)), stats.beta(7, 9)),
    (BetaLaw(*one(30, 1.5)), stats.beta(30, 1.5)),
    (BetaLaw(*one(0.5, 3)), stats.beta(0.5, 3)),
    (Share(*one(3, 4), 0.25), stats.beta(3, 4, scale=0.25)),
    (GammaLaw(*one(4.5, 300)), stats.gamma(4.5, scale=1 / 300)),
    (GammaLaw(*one(0.5, 2)), stats.gamma(0.5, scale=0.5)),
    (GammaLaw(*one(6, 20), -1), stats.invgamma(6, scale=20)),
    (GammaLaw(*one(6, 20), -0.5), sigma_law(6, 20)),
    (GammaLaw(*one(52, 20), -0.5), sigma_law(52, 20)),
    (NormalLaw(*one(-3, 2)), stats.norm(-3, 2)),
    (StudentTLaw(*one(5.5, 10, 3)), stats.t(5.5, 10, 3)),
    (ParetoLaw(*one(7, 3)), stats.pareto(7, scale=3)),
]


@pytest.mark.parametrize(("law", "reference"), LAWS, ids=repr)
def test_a_law_is_scipys(law, reference):
    q = np.array([[0.001], [0.3], [0.5], [0.99]])
    x = np.vstack([reference.ppf(q), [[-1e3], [1e9]]])
    assert law.mean() == pytest.approx(reference.mean(), rel=1e-12)
    assert law.sd() == pytest.approx(reference.std(), rel=1e-10)
    assert law.quantile(q) == pytest.approx(reference.ppf(q), rel=1e-10)
    assert law.cdf(x) == pytest.approx(reference.cdf(x), rel=1e-10)
    assert law.density(x) == pytest.approx(reference.pdf(x), rel=1e-10)
    assert stats.kstest(law.draw(np.random.default_rng(1), 5000)[:, 0], reference.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("law", "reference"), LAWS, ids=repr)
def test_no_interval_is_shorter_than_the_hdi(law, reference):
    low, high = summarise(law, 0.9)[0].hdi
    below = np.linspace(0, 0.1, 2001)
    assert reference.cdf(high) - reference.cdf(low) == pytest.approx(0.9, abs=1e-9)
    assert high - low <= np.nanmin(reference.ppf(below + 0.9) - reference.ppf(below)) * (1 + 1e-9)


@pytest.mark.parametrize("level", LEVELS)
def test_beta_hdis_over_many_sizes(level):
    sizes = 1 + 10.0 ** np.arange(-9, 10.7, 0.7)
    alpha, beta = (grid[np.triu_indices(len(sizes))] for grid in np.meshgrid(sizes, sizes)[::-1])
    low, high = BetaLaw(alpha, beta).hdi(level)
    reference = stats.beta(alpha, beta)
    outside = reference.cdf(low) + reference.sf(high)
    assert outside == pytest.approx(1 - level, rel=2e-7, abs=1e-12)
    seen = (low > 1e-200) & (high < 1 - 1e-8)
    assert reference.pdf(low)[seen] == pytest.approx(reference.pdf(high)[seen], rel=1e-6)
    mirrored = BetaLaw(beta, alpha).hdi(level)
    assert mirrored[0][alpha < beta] == pytest.approx(1 - high[alpha < beta], abs=1e-15)


@pytest.mark.parametrize("size", [1e12, 1e20])
def test_a_huge_beta_has_the_normal_hdi(size):
    low, high = summarise(BetaLaw(*one(size, size)), 0.95)[0].hdi
    reach = stats.norm.ppf(0.975) / 2 / np.sqrt(2 * size)
    assert [0.5 - low, high - 0.5] == pytest.approx([reach, reach], rel=1e-5, abs=0)


def test_the_series_for_huge_shapes_agree_with_scipy_where_both_hold():
    q = np.array([[0.001], [0.4], [0.999]])
    for law, reference in [
        (BetaLaw(*one(2e10, 9e10)), stats.beta(2e10, 9e10)),
        (GammaLaw(*one(2e5, 1)), stats.gamma(2e5)),
        (GammaLaw(*one(2e5, 1), -1), stats.invgamma(2e5)),
    ]:
        assert reference.cdf(law.quantile(q)) == pytest.approx(q, abs=1e-9)


def test_the_far_lower_tail_of_a_huge_gamma():
    """The cube root of a gamma is normal, to within about 1 / shape (Wilson and Hilferty)."""
    (found,) = summarise(GammaLaw(*one(1e9, 1)), 1 - 1e-7)
    root = stats.norm(1 - 1 / 9e9, 1 / np.sqrt(9e9))
    assert found.interval == pytest.approx(1e9 * root.ppf([5e-8, 1 - 5e-8]) ** 3, abs=0.01)
    low, high = np.cbrt(np.divide(found.hdi, 1e9))
    assert root.cdf(low) + root.sf(high) == pytest.approx(1e-7, rel=1e-5)


def test_an_hdi_of_almost_no_mass_is_at_the_mode():
    assert summarise(GammaLaw(*one(6.5, 2)), 1e-17)[0].hdi == pytest.approx([2.75, 2.75])


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("power", [1, -1, -0.5])
def test_gamma_hdis_over_many_sizes(power, level):
    shape = 10.0 ** np.arange(-1.5, 5.5, 0.1) + (power > 0)
    low, high = GammaLaw(shape, np.ones_like(shape), power).hdi(level)
    reference = stats.gengamma(shape, 1 / power)
    seen = (low > 1e-200) & (high < 1e100)
    assert (reference.cdf(low) + reference.sf(high))[seen] == pytest.approx(1 - level, rel=1e-7)
    assert reference.logpdf(low)[seen] == pytest.approx(reference.logpdf(high)[seen], abs=1e-6)
    assert seen.mean() > 0.85


def test_the_hdi_of_a_vague_inverse_gamma_starts_where_its_density_has_fallen_as_far():
    """With shape 0.001 the upper end is near exp(2996), past any double; 1 / low solves for it."""
    low, high = summarise(GammaLaw(*one(0.001, 1), -1), 0.95)[0].hdi
    log_high = -(np.log(0.05) + np.log(0.9994238)) / 0.001
    assert high == np.inf
    assert stats.invgamma(0.001).logpdf(low) == pytest.approx(
        np.log(0.001 / 0.9994238) - 1.001 * log_high, rel=1e-6
    )


@pytest.mark.parametrize(
    ("alpha", "beta", "expected"),
    [
        (13, 1, [0.05 ** (1 / 13), 1]),
        (1, 13, [0, 1 - 0.05 ** (1 / 13)]),
        (0.3, 0.6, [0, stats.beta(0.3, 0.6).ppf(0.95)]),
        (0.6, 0.3, [stats.beta(0.6, 0.3).ppf(0.05), 1]),
        (1, 1, [0.025, 0.975]),
    ],
)
def test_a_beta_without_a_peak_has_its_hdi_at_the_edge(alpha, beta, expected):
    stacked = BetaLaw(np.array([alpha, 4.0]), np.array([beta, 3.0]))
    assert summarise(BetaLaw(*one(alpha, beta)), 0.95)[0].hdi == pytest.approx(expected, rel=1e-12)
    assert summarise(stacked, 0.95)[0].hdi == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("law", "has_mean", "has_sd"),
    [
        (GammaLaw(*one(1, 2), -1), False, False),
        (GammaLaw(*one(0.4, 2), -1), False, False),
        (GammaLaw(*one(2, 2), -1), True, False),
        (GammaLaw(*one(1.5, 2), -1), True, False),
        (GammaLaw(*one(2.01, 2), -1), True, True),
        (GammaLaw(*one(0.5, 2), -0.5), False, False),
        (GammaLaw(*one(0.2, 2), -0.5), False, False),
        (GammaLaw(*one(1, 2), -0.5), True, False),
        (GammaLaw(*one(0.7, 2), -0.5), True, False),
        (GammaLaw(*one(1.01, 2), -0.5), True, True),
        (StudentTLaw(*one(1, 0, 1)), False, False),
        (StudentTLaw(*one(2, 3, 1)), True, False),
        (StudentTLaw(*one(1.5, 3, 1)), True, False),
        (ParetoLaw(*one(1, 3)), False, False),
        (ParetoLaw(*one(0.5, 3)), False, False),
        (ParetoLaw(*one(2, 3)), True, False),
        (ParetoLaw(*one(1.5, 3)), True, False),
    ],
    ids=repr,
)
def test_moments_exist_exactly_where_they_should(law, has_mean, has_sd):
    (found,) = summarise(law, 0.95)
    exist = np.isfinite([found.mean, found.sd, found.variance]).tolist()
    assert exist == [has_mean, has_sd, has_sd]


@pytest.mark.parametrize("shape", [1e3, 1e7, 1e12])
def test_the_sd_of_sigma_keeps_its_digits_for_many_rows(shape):
    """log sigma has variance ψ′(shape) / 4, which gives the sd to within about 1 / shape."""
    (found,) = summarise(GammaLaw(*one(shape, shape), -0.5), 0.95)
    assert found.sd == pytest.approx(0.5 / np.sqrt(shape), rel=1.5 / shape, abs=0)


def test_draws_of_a_tiny_shape_do_not_underflow():
    logs = GammaLaw(*one(0.001, 1)).coordinates(np.random.default_rng(2), 20_000)
    mass = integrate.quad(stats.loggamma(0.001).pdf, -30_000, -1500)[0]
    assert (logs < -1500).mean() == pytest.approx(mass, abs=0.01)


def test_only_what_is_included_is_given():
    for law in (BetaLaw(*one(2, 3)), BetaLaw(np.array([2.0, 5.0]), np.array([3.0, 1.0]))):
        found = summarise(law, 0.95, [0.5], ["variance", "quantiles"])[0]
        assert found.variance == pytest.approx(0.04)
        assert found.quantiles == pytest.approx([stats.beta(2, 3).median()])
        assert (found.mean, found.sd, found.median, found.interval, found.hdi) == (None,) * 5
