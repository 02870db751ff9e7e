"""What must not change an answer, asked through the endpoint."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.core.inference.conjugate.cases import CASES, assert_close, take
from tests.support import ok

quick = settings(
    max_examples=8,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
seeds = st.integers(0, 2**32)
each_pair = pytest.mark.parametrize("name", CASES)


def bayes(body):
    reply = ok("/v1/bayes", body)
    assert reply["method"] == "conjugate"
    return reply


def assert_same(found, expected, keys=("parameters", "covariance", "posterior", "log_evidence")):
    assert_close(*({key: reply[key] for key in keys} for reply in (found, expected)))


@each_pair
@quick
@given(seed=seeds, first=st.integers(0, 12), second=st.integers(0, 12))
def test_two_updates_equal_one(name, seed, first, second):
    case = CASES[name]
    columns = case.draw(seed, first + second)
    early = bayes(case.body(take(columns, slice(first))))
    late = bayes(case.body(take(columns, slice(first, None)), prior=early["posterior"]))
    late["log_evidence"] += early["log_evidence"]
    assert_same(late, bayes(case.body(columns)))


@each_pair
def test_two_updates_equal_one_from_the_default_prior(name):
    case = CASES[name]
    columns = case.draw(1, 14)
    early = bayes(case.body(take(columns, slice(8)), prior={}))
    late = bayes(case.body(take(columns, slice(8, None)), prior=early["posterior"]))
    assert_same(late, bayes(case.body(columns, prior={})), ("parameters", "posterior"))


@each_pair
@quick
@given(seed=seeds, weights=st.lists(st.integers(0, 4), min_size=1, max_size=10))
def test_weights_equal_repeated_rows_in_any_order(name, seed, weights):
    case = CASES[name]
    columns = case.draw(seed, len(weights))
    rows = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(weights)), weights))
    assert_same(bayes(case.body(columns, weights=weights)), bayes(case.body(take(columns, rows))))


@pytest.mark.parametrize(
    ("name", "columns", "parameter", "power"),
    [
        ("poisson", ["exposure"], "rate", -1),
        ("exponential", ["observations"], "scale", 1),
        ("gamma", ["observations"], "rate", -1),
        ("uniform", ["observations"], "upper", 1),
        ("std_errors", ["observations", "std_errors"], "mu", 1),
        ("normal", ["observations"], "sigma", 1),
        ("lognormal", ["observations"], "sigma", 0),
        ("linear", ["observations", "offset"], "coef[z]", 1),
        ("linear", ["x"], "coef[x]", -1),
    ],
)
@quick
@given(seed=seeds, exponent=st.floats(-12, 12))
def test_units_do_not_matter(name, columns, parameter, power, seed, exponent):
    case, unit = CASES[name], 10.0**exponent
    plain = case.draw(seed, 15)
    scaled = plain | {column: plain[column] * unit for column in columns}
    before, after = (
        bayes(case.body(c, prior={}))["parameters"][parameter] for c in (plain, scaled)
    )
    for key in ("mean", "sd", "median", "interval", "hdi"):
        assert np.divide(after[key], unit**power) == pytest.approx(before[key], rel=1e-9)


def test_a_summary_is_its_rows():
    case = CASES["normal"]
    x = case.draw(1, 11)["observations"]
    summary = {"n": 11, "mean": x.mean(), "sd": x.std(ddof=1)}
    assert_same(bayes(case.body({"summary": summary})), bayes(case.body({"observations": x})))


@pytest.mark.parametrize("fixed", [{}, {"sigma": 2}])
@pytest.mark.parametrize(("x_offset", "y_offset"), [(1e4, 0), (1e9, 0), (0, 1e9), (1e9, 1e9)])
def test_a_stored_regression_survives_an_offset(x_offset, y_offset, fixed):
    """Eighths are exact at 1e9, so the shifted rows are the same data."""
    case = CASES["linear"]
    plain = {key: np.round(8 * column) / 8 for key, column in case.draw(2, 30).items()}
    moved = plain | {"x": plain["x"] + x_offset, "observations": plain["observations"] + y_offset}
    expected = bayes(case.body(plain, prior={}, fixed=fixed))["parameters"]
    reply = {"posterior": {}}
    for start in (0, 10, 20):
        rows = take(moved, slice(start, start + 10))
        reply = bayes(case.body(rows, prior=reply["posterior"], fixed=fixed))
    for parameter in expected.keys() - {"intercept"}:
        assert_close(reply["parameters"][parameter], expected[parameter], 1e-6, 1e-6)


def test_a_stored_mean_survives_an_offset():
    case = CASES["normal"]
    x = np.round(8 * case.draw(3, 20)["observations"]) / 8
    early = bayes(case.body({"observations": x[:7] + 1e9}, prior={}))
    late = bayes(case.body({"observations": x[7:] + 1e9}, prior=early["posterior"]))
    assert late["posterior"]["joint"]["scale"] == pytest.approx(10 * x.var(), rel=1e-7)
    assert late["parameters"]["mu"]["mean"] - 1e9 == pytest.approx(x.mean(), abs=2e-7)


def exact_least_squares(x, y):
    """The normal equations, eliminated in rational numbers."""
    rows = np.array([[Fraction(value) for value in row] for row in np.column_stack([x, y])])
    system = rows[:, :-1].T @ rows
    for i in range(len(system)):
        pivot = system[i] / system[i, i]
        system = system - np.outer(system[:, i], pivot)
        system[i] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize("cuts", [[40], [20, 40], [10, 11, 25, 40]])
def test_a_polynomial_in_years_keeps_its_digits(cuts):
    rng = np.random.default_rng(4)
    years = rng.permutation(np.arange(1980.0, 2020))
    x, y = years[:, None] ** np.arange(4), np.sin(years / 7) + rng.normal(0, 0.1, 40)
    reply = {"posterior": {}}
    for rows in np.split(np.arange(40), cuts[:-1]):
        body = {"family": "normal", "observations": y[rows], "predictors": x[rows, 1:]}
        reply = bayes(body | {"prior": reply["posterior"]})
    assert reply["posterior"]["joint"]["mu"] == pytest.approx(exact_least_squares(x, y), rel=1e-6)


def test_a_vague_prior_alone_separates_identical_columns():
    """The data says nothing of their difference, so each keeps half of the prior's variance."""
    x = CASES["linear"].draw(5, 50)["x"]
    prior = {"coef": {"family": "normal", "mu": 0, "sigma": 1e7}}
    body = {"family": "normal", "observations": 3 * x, "predictors": {"a": x, "b": x}}
    found = bayes(body | {"prior": prior, "fixed": {"sigma": 1}})["parameters"]
    assert found["coef[a]"]["sd"] == pytest.approx(1e7 / np.sqrt(2), rel=1e-6)
    assert found["coef[a]"]["mean"] + found["coef[b]"]["mean"] == pytest.approx(3, rel=1e-7)


@each_pair
def test_forced_monte_carlo_agrees(name):
    body = CASES[name].body(CASES[name].draw(6, 20))
    exact, sampled = bayes(body), ok("/v1/bayes", body | {"method": "monte_carlo"})
    for parameter, found in sampled["parameters"].items():
        assert found["mean"] == pytest.approx(
            exact["parameters"][parameter]["mean"], abs=5 * found["mcse"]
        )
    assert sampled["log_evidence"] == pytest.approx(
        exact["log_evidence"], abs=5 * sampled["log_evidence_error"]
    )
