"""Far tails, huge counts and the edges of parameters' ranges, against 60-digit arithmetic."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from estimand.core.families import FAMILIES
from tests.core.families.cases import Case


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(60):
        yield


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


LOG_DENSITIES = {
    "poisson": lambda x, m: x * mp.log(m) - m - mp.loggamma(x + 1),
    "binomial": lambda x, p, n: log_choose(n, x) + x * mp.log(p) + (n - x) * mp.log1p(-p),
    "negative_binomial": lambda x, m, d: (
        log_choose(x + 1 / d - 1, x) + x * mp.log(d * m) - (x + 1 / d) * mp.log1p(d * m)
    ),
    "beta_binomial": lambda x, a, b, n: (
        log_choose(n, x) + log_beta(x + a, n - x + b) - log_beta(a, b)
    ),
    "gamma": lambda x, a, r: a * mp.log(r * x) - r * x - mp.loggamma(a) - mp.log(x),
    "beta": lambda x, a, b: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
    "student_t": lambda x, df, *_: (
        -log_beta(df / 2, 0.5) - mp.log(df) / 2 - (df + 1) / 2 * mp.log1p(x * x / df)
    ),
}


def exact(name, numbers):
    return lambda x: LOG_DENSITIES[name](mp.mpf(x), *map(mp.mpf, numbers))


@pytest.mark.parametrize(
    ("name", "numbers", "x"),
    [
        ("poisson", (1e9,), 1e9 + 30_000),
        ("poisson", (1e-100,), 1e9),
        ("binomial", (0.3, 1e9), 3e8 + 9_000),
        ("binomial", (1e-9, 1e9), 0),
        ("binomial", (1e-100, 7), 0),
        ("negative_binomial", (1e9, 0.3), 7e8),
        ("negative_binomial", (1e9, 1e-10), 1e9 + 40_000),
        ("negative_binomial", (1e-100, 2.0), 5_000),
        ("negative_binomial", (1e20, 2.0), 5_000),
        ("negative_binomial", (6.0, 1e-13), 9),
        ("negative_binomial", (6.0, 1e6), 1_500),
        ("beta_binomial", (2.0, 5.0, 1e9), 2e8),
        ("beta_binomial", (2e12, 5e12, 1e9), 285_720_000),
        ("beta_binomial", (2e20, 5e20, 30), 11),
        ("beta_binomial", (1e-8, 1e-9, 30), 11),
        ("gamma", (1e12, 1e12), 1 + 2e-6),
        ("gamma", (0.01, 1.0), 1e-250),
        ("beta", (3e9, 1e9), 0.75001),
        ("student_t", (1e13, 0, 1), 3.0),
        ("student_t", (0.01, 0, 1), 1e60),
    ],
)
def test_log_density(name, numbers, x):
    found = Case(name, numbers).ours.log_density(x)
    assert found == pytest.approx(float(exact(name, numbers)(x)), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("name", "numbers", "x", "upper"),
    [
        ("poisson", (3.0,), 400, True),
        ("poisson", (2000.0,), 30, False),
        ("poisson", (1e5,), 1e5 + 14_000, True),
        ("poisson", (1e5,), 1e5 - 1_500, False),
        ("binomial", (0.01, 1000), 600, True),
        ("binomial", (0.6, 5000), 900, False),
        ("binomial", (1e-8, 1e9), 500, True),
        ("binomial", (1 - 2**-20, 1e9), 1e9 - 3_000, False),
        ("negative_binomial", (2.0, 0.5), 2_000, True),
        ("negative_binomial", (5000.0, 0.001), 100, False),
        ("negative_binomial", (5.0, 1e-14), 300, True),
        ("negative_binomial", (5.0, 1e-14), 3, False),
        ("beta_binomial", (900.0, 2.0, 480), 3, False),
        ("beta_binomial", (2.0, 5.0, 1e9), 40, False),
        ("beta_binomial", (0.05, 0.3, 1e9), 0, False),
        ("beta_binomial", (3.0, 0.02, 1e9), 1e9 - 30, True),
        ("beta_binomial", (4e3, 2e3, 3000), 2_600, True),
        ("beta_binomial", (4e25, 2e25, 3000), 1_900, False),
    ],
)
def test_tails_of_counts(name, numbers, x, upper):
    log_probability, total = exact(name, numbers), mp.mpf(0)
    count, last = (
        x + upper,
        numbers[-1] if name.endswith("binomial") and "neg" not in name else 1e99,
    )
    while 0 <= count <= last:
        total += (term := mp.exp(log_probability(count)))
        count += 1 if upper else -1
        if term < 1e-13 * total:
            break
    ours = Case(name, numbers).ours
    assert ours.log_tail(x, upper) == pytest.approx(float(mp.log(total)), rel=1e-9)
    assert ours.log_tail(x, not upper) == pytest.approx(float(mp.log1p(-total)), rel=1e-7, abs=0)


@pytest.mark.parametrize(
    ("name", "numbers", "x", "upper"),
    [
        ("gamma", (2.0, 1.0), 800.0, True),
        ("gamma", (300.0, 1.0), 2.0, False),
        ("gamma", (0.001, 1.0), 900.0, True),
        ("gamma", (1e12, 1e12), 1 - 5e-6, False),
        ("gamma", (1e12, 1e12), 1 + 5e-6, True),
        ("gamma", (1e9, 1e9), 1 - 2e-3, False),
        ("beta", (900.0, 3.0), 0.1, False),
        ("beta", (2.0, 1e12), 1e-9, True),
        ("student_t", (400.0, 0, 1), -300.0, False),
        ("student_t", (1e9, 0, 1), 50.0, True),
    ],
)
def test_continuous_tails(name, numbers, x, upper):
    log_density, edge = exact(name, numbers), exact(name, numbers)(x)
    reach = -1 / mp.diff(log_density, x, h=abs(x) * mp.mpf(10) ** -25)
    area = mp.quad(lambda t: mp.exp(log_density(x + t * reach) - edge), [0, 1, 4, 12, 40])
    expected = float(edge + mp.log(area * abs(reach)))
    assert Case(name, numbers).ours.log_tail(x, upper) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "numbers", "x", "upper", "expected"),
    [
        ("weibull", (4.0, 1.0), 1e-200, False, -800 * np.log(10)),
        ("gumbel", (0.0, 1.0), 900.0, True, -900.0),
        ("logistic", (0.0, 1.0), -900.0, False, -900.0),
        ("laplace", (0.0, 1.0), 900.0, True, -900 - np.log(2)),
        ("cauchy", (0.0, 1.0), 1e200, True, -np.log(np.pi * 1e200)),
        ("gev", (0.0, 1.0, 0.1), 1e101, True, -1000 * np.log(10)),
        ("student_t", (2.0, 0.0, 1.0), -1e200, False, -400 * np.log(10) - np.log(2)),
        ("student_t", (np.inf, 0.0, 1.0), 60.0, True, stats.norm.logsf(60)),
    ],
)
def test_tails_with_a_closed_form(name, numbers, x, upper, expected):
    assert Case(name, numbers).ours.log_tail(x, upper) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("poisson", (1e9,)),
        ("binomial", (0.3, 1e9)),
        ("negative_binomial", (1e9, 3.0)),
        ("negative_binomial", (50.0, 400.0)),
        ("beta_binomial", (0.5, 4.0, 1e9)),
    ],
)
def test_quantiles_of_huge_counts(name, numbers):
    ours, q = Case(name, numbers).ours, np.array([1e-12, 0.025, 0.5, 0.999])
    x = ours.quantile(q)
    assert (ours.cdf(x - 1) < q).all()
    assert (ours.cdf(x) >= q * (1 - 1e-12)).all()


@pytest.mark.parametrize(("name", "numbers"), [("gamma", (1e10, 1.0)), ("beta", (0.01, 0.02))])
def test_quantiles_invert_the_tails(name, numbers):
    case, q = Case(name, numbers), np.array([1e-14, 1e-7, 0.3, 0.9])
    y = case.family.quantile(q, *case.ours.arguments)
    assert_allclose(case.family.log_cdf(y, *case.ours.arguments), np.log(q), rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "numbers", "limit"),
    [
        ("negative_binomial", (4.0, 0.0), stats.poisson(4)),
        ("negative_binomial", (3e4, 0.0), stats.poisson(3e4)),
        ("student_t", (np.inf, 1.0, 2.0), stats.norm(1, 2)),
        ("beta_binomial", (3e99, 1e99, 14), stats.binom(14, 0.75)),
        ("beta_binomial", (3e99, 1e99, 9000), stats.binom(9000, 0.75)),
    ],
)
def test_an_edge_is_the_limiting_family(name, numbers, limit):
    ours, q = Case(name, numbers).ours, np.array([0.01, 0.4, 0.9])
    x = limit.ppf(q)
    log_density = limit.logpdf if name == "student_t" else limit.logpmf
    assert_allclose(ours.log_density(x), log_density(x), rtol=1e-9)
    assert_allclose(ours.cdf(x), limit.cdf(x), rtol=1e-9)
    assert_allclose(ours.quantile(q), x, rtol=1e-10)
    assert_allclose([ours.mean(), ours.sd()], [limit.mean(), limit.std()])


@pytest.mark.parametrize("edge", [0.0, 1e-12, 1e-7, 1e-4, 3e-3, 0.2])
@pytest.mark.parametrize(
    ("name", "y", "others"),
    [
        ("negative_binomial", 7.0, (4.0,)),
        ("negative_binomial", 1e9, (0.9999e9,)),
        ("student_t", 2.5, ()),
    ],
)
def test_derivatives_at_and_near_an_edge(name, y, others, edge):
    def log_density(v):
        return exact(name, (*others, v) if others else (1 / v,))(y)

    with mp.workdps(200):
        at, step = mp.mpf(edge) + mp.mpf(10) ** -40, mp.mpf(10) ** -45
        expected = [float(mp.diff(log_density, at, n, h=step)) for n in (1, 2)]
    arguments = [np.full((1, 1), a) for a in (*(np.log(others) if others else (0.0, 0.0)), edge)]
    found = FAMILIES[name].derivatives(np.array([[y]]), arguments, 2)
    assert_allclose([found.first[-1].item(), found.second[-1][-1].item()], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "y", "arguments", "value", "slope"),
    [
        ("bernoulli", 1, (230,), -np.exp(-230), np.exp(-230)),
        ("bernoulli", 0, (230,), -230, -1),
        ("binomial", 0, (-230, 5), -5 * np.exp(-230), -5 * np.exp(-230)),
        ("binomial", 1e9, (230, 1e9), -1e9 * np.exp(-230), 1e9 * np.exp(-230)),
        ("geometric", 0, (230,), -np.exp(-230), np.exp(-230)),
        ("poisson", 0, (-230,), -np.exp(-230), -np.exp(-230)),
        ("negative_binomial", 0, (-230, 0.5), -np.exp(-230), -np.exp(-230)),
        ("beta_binomial", 3, (230, 230, 4), np.log(0.25), 1),
    ],
)
def test_coordinates_that_stand_for_an_edge(name, y, arguments, value, slope):
    family, y = FAMILIES[name], np.full((1, 1), float(y))
    arguments = [np.full((1, 1), float(argument)) for argument in arguments]
    constant = family.log_constant(y, arguments[-1] if family.column == "trials" else None)
    found = family.derivatives(y, arguments, 2)
    for ours in (found.value, family.log_density(y, *arguments)):
        assert_allclose(ours + constant, value, rtol=1e-10)
    assert_allclose(found.first[0], slope, rtol=1e-10)
    assert found.second[0][0] < 0


@pytest.mark.parametrize("x", [0.5, 5.0])
@pytest.mark.parametrize(
    ("mu", "log_shape"),
    [(2, -10), (2, -22), (2, -26), (2, -80), (2, -1600), (1e-20, -145), (1e-20, -90), (1e-20, -76)],
)
def test_an_inverse_gaussians_upper_tail_keeps_its_digits_as_the_shape_vanishes(x, mu, log_shape):
    """A truncated sample divides by this tail, so too small a value would make a false mode."""
    with mp.workdps(400):
        shape = mp.exp(log_shape)
        a, b = (mp.sqrt(shape / x) * (mp.mpf(x) / mu + sign) for sign in (-1, 1))
        expected = float(mp.log(mp.ncdf(-a) - mp.exp(2 * shape / mu) * mp.ncdf(-b)))
    arguments = np.log([x]), np.log([mu]), np.array([log_shape], dtype=float)
    with np.errstate(all="ignore"):
        found = FAMILIES["inverse_gaussian"].log_sf(*arguments)
    assert found == pytest.approx(expected, rel=1e-13, abs=1e-9)


@pytest.mark.parametrize("dispersion", [1e-12, 0.3, 50.0])
@pytest.mark.parametrize("mean", [1e-9, 0.7, 12.0, 1e40])
def test_a_negative_binomials_tails_keep_their_digits_at_small_counts(mean, dispersion):
    y = np.array([0.0, 1.0, 5.0, 16.0])
    with mp.workdps(250):
        size, odds = 1 / mp.mpf(dispersion), mp.mpf(mean) * dispersion
        masses = [mp.rf(size, x) / mp.factorial(x) * (odds / (1 + odds)) ** x for x in range(17)]
        lower = [mp.log(mp.fsum(masses[: int(x) + 1])) - size * mp.log1p(odds) for x in y]
        expected = np.array([(each, mp.log1p(-mp.exp(each))) for each in lower], dtype=float).T
    family, arguments = FAMILIES["negative_binomial"], (np.log([mean]), np.array([dispersion]))
    with np.errstate(all="ignore"):
        found = family.log_cdf(y, *arguments), family.log_sf(y, *arguments)
    assert np.array(found) == pytest.approx(expected, rel=1e-9, abs=1e-300)
