"""Each shortcut against the generic path that it stands in for."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from estimand.core.families import FAMILIES
from estimand.core.families.base.distribution import arguments_of
from estimand.core.families.base.family import Family
from estimand.core.families.base.sample import Sample
from estimand.core.families.categorical import Categorical
from estimand.core.numerics.differences import differentiate
from tests.core.families.cases import CASES, Case, cases_where, every_case


def overrides(method):
    return lambda case: getattr(type(case.family), method) is not getattr(Family, method)


def assert_derivatives(family, function, found, arguments, bends=True):
    sizes = family.resolutions(*arguments)[: len(found.first)]
    steps = [2e-4 * size for size in sizes] + [None] * (len(arguments) - len(sizes))
    expected = differentiate(function, arguments, steps, 2)
    kept = np.isfinite(expected.value + sum(expected.first))
    assert kept.sum() >= 3

    def compare(ours, theirs, unit, tolerance):
        ours, theirs = (np.broadcast_to(part * unit, kept.shape)[kept] for part in (ours, theirs))
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)

    compare(found.value, expected.value, 1, 1e-10)
    for i, size in enumerate(sizes):
        compare(found.first[i], expected.first[i], size, 1e-6)
        for j in range(i + 1 if bends else 0):
            compare(found.second[i][j], expected.second[i][j], size * sizes[j], 2e-4)


@cases_where(overrides("derivatives"))
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives(case, order):
    family, y = case.family, case.y
    found = family.derivatives(y, case.columns, order)
    bends = order == 2 and case.name != "laplace"
    assert_derivatives(family, lambda *at: family.log_density(y, *at), found, case.columns, bends)


@cases_where(lambda case: case.family.tail_derivatives(case.y, case.columns, 2, True))
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("order", [1, 2])
def test_tail_derivatives(case, upper, order):
    family, y = case.family, case.y[:, 1 : None if case.family.smooth else -1]
    tail = family.log_sf if upper else family.log_cdf
    found = family.tail_derivatives(y, case.columns, order, upper)
    assert_derivatives(family, lambda *at: tail(y, *at), found, case.columns, order == 2)


@cases_where(lambda case: case.family.tail_derivatives(case.y, case.columns, 2, False))
def test_mass_derivatives(case):
    family, low, high = case.family, case.y[:, 1:-2], case.y[:, 2:-1]
    high = high + family.support.integer
    found = family.mass_derivatives(low, high, case.columns, 2)
    assert_derivatives(family, lambda *at: family.log_mass(low, high, *at), found, case.columns)


@pytest.mark.parametrize(
    ("family", "y", "arguments"),
    [
        (Categorical("abcd"), [0, 1, 2, 3], [0.3, -2, 1]),
        *(
            (FAMILIES[name].with_link(link), y, [z, *trials])
            for link in ("probit", "cloglog")
            for name, y, trials in (("bernoulli", [0, 1, 1], []), ("binomial", [0, 2, 9], [9]))
            for z in (-6, 0.4, 2.5)
        ),
    ],
)
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_of_regression_forms(family, y, arguments, order):
    y, arguments = np.array([y], float), [np.full((1, 1), float(a)) for a in arguments]
    found = family.derivatives(y, arguments, order)
    assert_derivatives(family, lambda *at: family.log_density(y, *at), found, arguments, order == 2)


def test_laplace_has_its_expected_curvature():
    case = Case("laplace", (1.0, 4.0))
    assert case.family.derivatives(case.y, case.columns, 2).second[0][0] == pytest.approx(1 / -16)


@cases_where(lambda case: not case.family.support.integer)
def test_the_generic_quantile(case):
    q = np.array([1e-6, 0.013, 0.5, 0.77, 0.999])
    with np.errstate(all="ignore"):
        y = Family.quantile(case.family, q, *case.ours.arguments)
    x, expected = case.family.transform.to_value(y), case.reference.ppf(q)
    assert_allclose(x, expected, rtol=1e-8, atol=1e-12 * (expected[3] - expected[1]))


@cases_where(lambda case: not case.family.support.integer)
def test_slopes(case):
    family, y = case.family, case.y[:, 1:-1]
    unit = min(y[0, 2] - y[0, 1], 1.0 if case.family.transform.range[0] == 0 else np.inf)
    expected = differentiate(lambda y: family.log_density(y, *case.columns), [y], [1e-3 * unit], 2)
    slope, curvature = family.derivatives_in_y(y, case.columns)
    assert_allclose((slope + 0 * y) * unit, expected.first[0] * unit, rtol=1e-6, atol=1e-6)
    assert_allclose(
        (curvature + 0 * y) * unit**2, expected.second[0][0] * unit**2, rtol=1e-4, atol=1e-5
    )


@every_case
def test_single_precision_is_kept(case):
    family, y = case.family, case.y.astype(np.float32)
    arguments = [np.repeat(column, 2, axis=0).astype(np.float32) for column in case.columns]
    exact = [argument.astype(float) for argument in arguments]
    for function in (family.log_density, family.log_cdf, family.log_sf):
        assert function(y, *arguments).dtype == np.float32
    if (found := family.derivatives(y, arguments, 1)) is not None:
        parts = (found.value, *found.first)
        assert {np.result_type(part, np.float32).name for part in parts} == {"float32"}
    expected = family.log_density(y.astype(float), *exact)
    assert_allclose(family.log_density(y, *arguments), expected, atol=2e-3)


def log_likelihood(family, sample, values):
    arguments = [np.reshape(argument, (-1, 1)) for argument in arguments_of(family, values)]
    if sample.trials is not None:
        arguments[-1] = sample.trials
    if sample.offset is not None:
        arguments[0] = arguments[0] + sample.offset
    rows = family.log_density(sample.y, *arguments)
    return sample.total(np.where(sample.weights > 0, rows, 0))


@cases_where(overrides("condense"))
def test_condensed_rows_have_the_same_likelihood(case):
    rng, sample = np.random.default_rng(2), case.sample(3, 40)
    sample = replace(sample, weights=rng.choice([0, 0.5, 3], sample.y.shape))
    if case.family.column == "exposure":
        sample = replace(sample, offset=rng.normal(size=sample.y.shape))
    few = case.family.condense(sample)
    assert few.y.shape[1] <= 2
    gaps = []
    for factors in ((1, 1), (0.9, 0.8), (0.7, 1.1)):
        values = {k: v * f for (k, v), f in zip(case.values.items(), factors, strict=False)}
        whole, short = (log_likelihood(case.family, rows, values) for rows in (sample, few))
        assert (np.isfinite(whole) == np.isfinite(short)).all()
        gaps.append(np.where(np.isfinite(whole), whole - short, gaps[0] if gaps else np.nan))
        assert_allclose(gaps[-1], gaps[0], rtol=1e-10, atol=1e-7)


def _fixings(case):
    names = [parameter.name for parameter in case.family.parameters]
    return [{}, *({name: case.values[name]} for name in names if len(names) > 1)]


WITH_FIXED = [(case, fixed) for case in CASES for fixed in _fixings(case)]


def _label(value):
    return str(value) if isinstance(value, Case) else "+".join(value) or "free"


@pytest.mark.parametrize(
    ("case", "fixed"),
    [(c, f) for c, f in WITH_FIXED if c.family.exact_intervals(c.sample(1, 5), f, 0.9)],
    ids=_label,
)
def test_exact_intervals_hold_their_level(case, fixed):
    limits = case.family.exact_intervals(case.sample(4000, 5), fixed, 0.9)
    assert set(limits) == {parameter.name for parameter in case.family.parameters} - set(fixed)
    for name, (low, high) in limits.items():
        covered = np.mean((low <= case.values[name]) & (case.values[name] <= high))
        is_coarse = case.family.support.integer and case.reference.std() < 10
        assert 0.882 < covered <= (1 if is_coarse else 0.918)


@pytest.mark.parametrize(
    ("name", "y", "trials", "expected"),
    [
        ("binomial", [4.0], [12.0], (0.0992461, 0.6511245)),
        ("binomial", [10.0], [10.0], (0.6915029, 1.0)),
        ("poisson", [10.0], None, (4.795389, 18.390356)),
        ("poisson", [0.0], None, (0.0, 3.688879)),
        ("geometric", [0.0, 0.0], None, (0.025**0.5, 1.0)),
    ],
)
def test_tabulated_limits_for_counts(name, y, trials, expected):
    sample = Sample(np.array([y]), np.ones((1, len(y))), trials and np.array([trials]))
    (limits,) = FAMILIES[name].exact_intervals(sample, {}, 0.95).values()
    assert_allclose(np.ravel(limits), expected, rtol=1e-6)


@pytest.mark.parametrize(("case", "fixed"), WITH_FIXED, ids=_label)
def test_the_first_start_is_close(case, fixed):
    """Per row, it gives up little likelihood against the truth, for each stacked problem."""
    family, sample = case.family, case.sample(3, 2000)
    names = [parameter.name for parameter in family.parameters]
    start = dict(zip(names, family.starts(sample, fixed)[0], strict=True)) | fixed
    if case.name == "pareto":
        start["scale"] = start["scale"] * (1 - 1e-14)
    loss = log_likelihood(family, sample, case.values) - log_likelihood(family, sample, start)
    assert (loss / 2000 < 0.05).all()


@pytest.mark.parametrize(
    "name", ["bernoulli", "poisson", "geometric", "normal", "exponential", "gamma", "weibull"]
)
def test_closed_form_starts_are_the_maximum(name):
    case = next(case for case in CASES if case.name == name)
    family, sample = case.family, case.sample(1, 50)
    links = {parameter.name: parameter.link for parameter in family.parameters}

    def loss(point):
        values = {
            name: link.to_value(at) for (name, link), at in zip(links.items(), point, strict=True)
        }
        return -log_likelihood(family, sample, values).item()

    (start,) = family.starts(sample, {})
    point = [link.to_coordinate(v).item() for link, v in zip(links.values(), start, strict=True)]
    assert loss(point) - optimize.minimize(loss, np.add(point, 0.2)).fun < 1e-8


def test_weighted_quantiles_are_those_of_repeated_rows():
    y, weights, levels = np.array([[5.0, 1, 9, 3]]), np.array([[2, 1, 0, 3]]), (0.1, 0.5, 4 / 6, 1)
    repeated = np.repeat(y, weights[0], axis=1)
    expected = np.quantile(repeated, levels, method="averaged_inverted_cdf")
    for sample in (Sample(y, weights * 1.0), Sample(repeated, np.ones_like(repeated))):
        assert_allclose(sample.quantiles(*levels)[:, 0], expected)
