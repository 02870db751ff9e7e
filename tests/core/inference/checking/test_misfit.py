"""`overdispersion` and `poor_fit`: raised where the model is wrong, and only there."""

import numpy as np
import pytest
from scipy import special, stats

from tests.core.families.cases import every_case
from tests.support import ok

METHODS = pytest.mark.parametrize(
    ("path", "options"),
    [("/v1/mle", {}), ("/v1/map", {}), ("/v1/bayes", {}), ("/v1/bayes", {"method": "monte_carlo"})],
)


def misfits(reply):
    found = {warning["code"]: warning["message"] for warning in reply["warnings"]}
    return {code: found[code] for code in ("overdispersion", "poor_fit") if code in found}


def judged(family, observations, path="/v1/mle", **fields):
    return misfits(ok(path, {"family": family, "observations": observations} | fields))


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def two_humps(rng, count):
    return rng.lognormal(rng.choice([0.0, 2.0], count), 0.25)


@every_case
def test_a_true_model_is_not_accused(case, rng):
    x = case.reference.rvs(400, random_state=rng)
    trials = {"trials": case.values["trials"]} if "trials" in case.values else {}
    assert judged(case.name, x, interval_method="wald", **trials) == {}


@METHODS
def test_every_method_reports_pearsons_ratio(path, options, rng):
    x = rng.negative_binomial(4, 0.2, 60)
    message = judged("poisson", x, path, **options)["overdispersion"]
    assert f"{x.var(ddof=1) / x.mean():.3g} times" in message
    assert "negative_binomial" in message


@METHODS
def test_every_method_finds_two_humps(path, options, rng):
    assert list(judged("lognormal", two_humps(rng, 200), path, **options)) == ["poor_fit"]


@pytest.mark.parametrize("method", ["mle", "map", "bayes"])
def test_each_group_is_judged_alone(method, rng):
    x = np.r_[rng.poisson(9, 50), rng.negative_binomial(1, 0.1, 60), rng.poisson(2, 40)]
    groups = np.repeat(["a", "b", "c"], [50, 60, 40])
    reply = ok(f"/v1/groups/{method}", {"family": "poisson", "observations": x, "groups": groups})
    assert [misfits(reply["groups"][label]) for label in "ac"] == [{}, {}]
    assert misfits(reply["groups"]["b"]) == judged("poisson", x[50:110]) != {}


@pytest.mark.parametrize(("tail", "is_flagged"), [(0.0009, True), (0.0011, False)])
@pytest.mark.parametrize("unit", [1e-40, 1.0])
def test_estimates_with_errors_are_held_to_cochrans_q(tail, is_flagged, unit, rng):
    errors, x = rng.uniform(0.1, 1, 8), rng.normal(size=8)
    x -= np.average(x, weights=errors**-2)
    x *= np.sqrt(stats.chi2.isf(tail, 7) / np.sum((x / errors) ** 2))
    found = judged("normal", x * unit, std_errors=errors * unit)
    assert ("overdispersion" in found) == is_flagged


def test_one_pair_among_rare_events_is_no_overdispersion():
    # Two of 3 events share one of 200 rows 1.5% of the time, yet X² has a χ² tail of 1e-8.
    assert judged("poisson", [0, 1, 2], weights=[198, 1, 1]) == {}
    assert "overdispersion" in judged("poisson", [0, 1, 2, 3], weights=[1850, 115, 25, 10])


def test_the_message_gives_the_share_seen_and_the_share_fitted(rng):
    x = rng.poisson(6, 1000) * (np.arange(1000) >= 200)
    seen, fitted = np.mean(x == 0), np.exp(-x.mean())
    expected = f"{100 * seen:.3g}% of them are 0, where it puts {round(100 * fitted, 3):.3g}%"
    assert expected in judged("poisson", x)["poor_fit"]


def test_earlier_rows_in_the_prior_are_no_misfit(rng):
    first = ok("/v1/bayes", {"family": "poisson", "observations": rng.poisson(3, 5000)})
    assert judged("poisson", rng.poisson(9, 200), "/v1/bayes", prior=first["posterior"]) == {}


def test_a_certain_gap_that_is_slight_passes(rng):
    x = rng.standard_t(10, 50_000)
    assert stats.normaltest(x).pvalue < 1e-50
    assert judged("normal", x) == {}
    assert "poor_fit" in judged("normal", rng.standard_t(2, 50_000))


def test_rounding_is_no_misfit(rng):
    assert judged("normal", np.round(rng.normal(20, 1.5, 5000))) == {}


def test_a_long_frequency_table_is_its_rows(rng):
    values, counts = np.unique(rng.geometric(0.0005, 100_000) - 1, return_counts=True)
    assert judged("geometric", values, weights=counts) == {}
    assert "poor_fit" in judged("geometric", values, weights=counts[::-1])


@pytest.mark.parametrize("is_wrong", [False, True])
@pytest.mark.parametrize("seen", ["censored", "binned", "truncated"])
def test_incomplete_rows(seen, is_wrong, rng):
    x = two_humps(rng, 800) if is_wrong else rng.lognormal(1, 1, 800)
    if seen == "censored":
        end = rng.uniform(0, 20, 800)
        x, fields = np.minimum(x, end), {"right_censored": x > end}
    elif seen == "binned":
        x, counts = np.unique(np.floor(x), return_counts=True)
        fields = {"interval_upper": x + 1, "weights": counts}
    else:
        entry = rng.uniform(0, 1.5, 800)
        x, fields = x[x > entry], {"truncation": {"lower": entry[x > entry]}}
    assert ("poor_fit" in judged("lognormal", x, **fields)) == is_wrong


def test_a_curve_that_a_logistic_regression_misses(rng):
    x = rng.normal(size=2000)
    y = rng.random(2000) < special.expit(1.5 * x * x - 1.5 + 0.5 * x)
    assert "quarter" in judged("bernoulli", y, predictors={"x": x})["poor_fit"]
    assert judged("bernoulli", y, predictors={"x": x, "square": x * x}) == {}


def test_levels_with_one_row_are_no_misfit(rng):
    levels = [f"level {min(i, 100)}" for i in range(300)]
    assert judged("normal", rng.normal(size=300), predictors={"g": levels}) == {}


def test_select_warns_of_the_best_of_bad_families(rng):
    request = {"observations": two_humps(rng, 200), "families": ["lognormal", "gamma"]}
    assert "poor_fit" in misfits(ok("/v1/select", request)["continuous"][0])
