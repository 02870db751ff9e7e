import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from estimand.core.families import FAMILIES
from estimand.core.limits import Limits
from tests.core.families.cases import CASES
from tests.support import call, ok

LIFETIMES = stats.gamma(3, scale=40).rvs(80, random_state=1)
COUNTS = stats.nbinom(2, 0.3).rvs(300, random_state=2)


def only_fit(family, observations, **fields):
    reply = ok("/v1/select", {"families": [family], "observations": observations, **fields})
    (fit,) = reply["continuous"] + reply["discrete"]
    return fit


def goodness(family, observations, **fields):
    return only_fit(family, observations, **fields)["goodness_of_fit"]


def test_every_family_is_ranked_or_skipped():
    reply = ok("/v1/select", {"observations": COUNTS})
    listed = [
        entry["family"]
        for part in ("continuous", "discrete", "skipped")
        for entry in reply[part]
        if "zeros" not in entry
    ]
    assert sorted(listed) == sorted(set(FAMILIES) - {"categorical", "ordinal"})
    assert [fit["family"] for fit in reply["discrete"] if "zeros" not in fit] == [
        "negative_binomial",
        "geometric",
        "poisson",
    ]
    reasons = {entry["family"]: entry["reason"] for entry in reply["skipped"][::-1]}
    assert reasons["lognormal"].startswith(f"/observations/{np.argmin(COUNTS)} is outside")


@pytest.mark.parametrize(
    ("criterion", "penalty"),
    [
        ("aic", lambda k: 2 * k),
        ("bic", lambda k: k * np.log(80)),
        ("aicc", lambda k: 2 * k * 80 / (79 - k)),
    ],
)
def test_ranks_and_weights(criterion, penalty):
    peers = {"gamma": stats.gamma, "lognormal": stats.lognorm, "exponential": stats.expon}
    fitted = {name: peer.fit(LIFETIMES, floc=0) for name, peer in peers.items()}
    scores = {
        name: penalty(len(at) - 1) + 2 * peers[name].nnlf(at, LIFETIMES)
        for name, at in fitted.items()
    }
    body = {"observations": LIFETIMES, "families": [*peers, "gamma"], "criterion": criterion}
    ranked = ok("/v1/select", body)["continuous"]
    assert [fit["family"] for fit in ranked] == sorted(scores, key=scores.get)
    expected = np.sort(list(scores.values()))
    assert_allclose([fit[criterion] for fit in ranked], expected)
    odds = np.exp(-expected / 2)
    assert_allclose([fit["weight"] for fit in ranked], odds / odds.sum())


def test_a_ranked_fit_is_the_mle_result():
    fields = {
        "derived": {"b10": "quantile(0.1)"},
        "level": 0.9,
        "predict": {"at": [50]},
        "curves": True,
    }
    alone = ok("/v1/mle", {"family": "weibull", "observations": LIFETIMES, **fields})
    assert alone.items() <= only_fit("weibull", LIFETIMES, **fields).items()


@pytest.mark.parametrize(("statistic", "name"), [("ks", "ks"), ("ad", "anderson_darling")])
def test_statistics_with_ties_and_weights(statistic, name):
    values, weights = np.unique(LIFETIMES.round(-1), return_counts=True)
    rows = values.repeat(weights)
    known = {"loc": rows.mean(), "scale": rows.std()}
    expected = stats.goodness_of_fit(
        stats.norm, rows, known_params=known, statistic=statistic, n_mc_samples=1
    )
    assert goodness("normal", rows)[name] == pytest.approx(expected.statistic)
    assert goodness("normal", values, weights=weights)[name] == pytest.approx(expected.statistic)


def test_truncation_makes_the_test_conditional():
    """The exponential forgets a deductible, however far out it is."""
    floors = np.resize([0.0, 300.0, 700.0], 80)
    plain = goodness("exponential", LIFETIMES, bootstrap=400)
    shifted = goodness(
        "exponential", LIFETIMES + floors, truncation={"lower": floors}, bootstrap=400
    )
    assert shifted == pytest.approx(plain)
    far = goodness("exponential", LIFETIMES + 1e6, truncation={"lower": 1e6})
    assert far["anderson_darling"] == pytest.approx(plain["anderson_darling"], rel=1e-5)


def test_censoring_leaves_no_statistic():
    found = goodness("weibull", LIFETIMES, right_censored=LIFETIMES > 150, bootstrap=50)
    assert set(found.values()) == {None}


def test_pearson_statistic():
    tallies = np.array([40, 70, 50, 40])
    expected = 200 * stats.binom(3, tallies @ np.arange(4) / 600).pmf(np.arange(4))
    found = goodness("binomial", np.arange(4), weights=tallies, trials=3)
    assert found["chi_square"] == pytest.approx(stats.chisquare(tallies, expected).statistic)


def test_p_value_allows_for_the_fitting():
    x = stats.t(8).rvs(60, random_state=7)
    expected = stats.goodness_of_fit(stats.norm, x, rng=np.random.default_rng(0)).pvalue
    assert 0.02 < expected < 0.9
    assert goodness("normal", x, bootstrap=4000)["p_value"] == pytest.approx(expected, abs=0.03)


def test_weights_of_a_billion_are_not_expanded():
    chances = stats.binom(3, 0.4).pmf(np.arange(4))
    tallies = np.round(1e9 * chances) + np.array([12_000, -12_000, -12_000, 12_000])
    found = goodness("binomial", np.arange(4), weights=tallies, trials=3, bootstrap=3000)
    assert found["p_value"] == pytest.approx(stats.chi2(2).sf(found["chi_square"]), abs=0.03)
    body = {"observations": [1, 2e8, 4e9], "weights": [1e7] * 3, "bootstrap": 2}
    reply = ok("/v1/select", body | {"families": ["normal", "geometric"]})
    assert reply["continuous"][0]["goodness_of_fit"]["p_value"] == 1 / 3
    assert "weights are so large" in reply["skipped"][0]["reason"]


def test_a_smaller_table_gives_the_p_value_of_a_heavily_weighted_one():
    values = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    found = goodness("normal", values, weights=[80] * 400, bootstrap=400)
    statistic = found["anderson_darling"]
    # D'Agostino and Stephens (1986), table 4.9, for a normal with both parameters estimated.
    assert 0.2 < statistic < 0.34
    expected = 1 - np.exp(-8.318 + 42.796 * statistic - 59.938 * statistic**2)
    assert found["p_value"] == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize("case", {case.name: case for case in CASES[::-1]}.values(), ids=str)
def test_every_family_accepts_its_own_draws(case):
    x = case.reference.rvs(150, random_state=3)
    fields = {"trials": case.values["trials"]} if "trials" in case.values else {}
    assert 0.01 < goodness(case.name, x, bootstrap=199, **fields)["p_value"] <= 1


@pytest.mark.parametrize("kind", ["exposure", "predictors", "truncation"])
def test_rows_with_distributions_of_their_own(kind):
    rng = np.random.default_rng(5)
    size = rng.uniform(1, 4, 400)
    fields = {"exposure": size, "predictors": {"x": np.log(size)}, "truncation": {"lower": 1}}
    means = 3 * size if kind != "truncation" else np.full(400, 2.0)

    def p_value(counts):
        counts = counts[counts > 0] if kind == "truncation" else counts
        return goodness("poisson", counts, bootstrap=199, **{kind: fields[kind]})["p_value"]

    assert p_value(rng.poisson(means)) > 0.02
    assert p_value(rng.poisson(means * rng.gamma(2, 0.5, 400))) == 1 / 200


def test_a_fault_in_the_request_is_not_a_skipped_family():
    status, reply = call("/v1/select", {"observations": [1, 2, 3], "weights": [1, -1, 1]})
    assert (status, reply["errors"][0]["pointer"]) == (422, "/weights/1")
    reply = ok("/v1/select", {"observations": [-1, 2, 3], "families": ["gamma"]})
    assert [entry["family"] for entry in reply["skipped"]] == ["gamma"]


def test_labels_are_categorical():
    reply = ok("/v1/select", {"observations": ["a", "b", "c", "a"]})
    assert [fit["family"] for fit in reply["discrete"]] == ["categorical"]
    separated = {"observations": ["a", "a", "b", "b"], "predictors": {"x": [1, 2, 3, 4]}}
    reasons = {e["family"]: e["reason"] for e in ok("/v1/select", separated)["skipped"]}
    assert "separated" in reasons["categorical"]


def humps(rng, n=300):
    return np.where(rng.random(n) < 0.35, rng.normal(10, 1, n), rng.normal(17, 1.5, n))


def test_a_list_of_components_is_tried():
    body = {"families": ["normal"], "components": [1, 2, 3], "criterion": "bic"}
    ranking = ok("/v1/select", body | {"observations": humps(np.random.default_rng(0))})
    assert [fit["components"] for fit in ranking["continuous"]] == [2, 3, 1]
    assert '"components": 2' in ranking["continuous"][2]["warnings"][0]["message"]


def test_two_components_are_tried_only_where_one_fits_poorly():
    first = ok("/v1/select", {"observations": humps(np.random.default_rng(1))})["continuous"][0]
    assert (first["components"], first["warnings"]) == (2, [])
    ranking = ok("/v1/select", {"observations": LIFETIMES})
    assert {fit["components"] for fit in ranking["continuous"] + ranking["skipped"]} == {1}


def test_a_hurdle_is_not_ranked_beside_a_density_at_zero():
    rng = np.random.default_rng(2)
    spent = rng.lognormal(3, 1, 100).round(2)
    reply = ok("/v1/select", {"observations": np.append(spent, np.zeros(400))})
    assert {fit["zeros"] for fit in reply["continuous"]} == {"hurdle"}
    (fit,) = (fit for fit in reply["continuous"] if fit["family"] == "lognormal")
    fitted = stats.lognorm(*stats.lognorm.fit(spent, floc=0))
    assert_allclose(fit["goodness_of_fit"]["ks"], stats.kstest(spent, fitted.cdf).statistic)


def test_zeros_that_rounding_explains_take_no_hurdle():
    waits = np.random.default_rng(3).exponential(2, 300).round(1)
    assert (waits == 0).any()
    assert all(
        "zeros" not in fit for fit in ok("/v1/select", {"observations": waits})["continuous"]
    )


def test_excess_zeros_among_counts_are_found():
    rng = np.random.default_rng(4)
    reply = ok("/v1/select", {"observations": rng.poisson(4, 500) * (rng.random(500) < 0.6)})
    first = reply["discrete"][0]
    assert (reply["preferred"], first["family"], first["zeros"]) == (
        "discrete",
        "poisson",
        "inflated",
    )


def test_whole_numbers_are_told_which_list_to_read():
    rng = np.random.default_rng(5)
    claims = np.ceil(rng.lognormal(4, 1, 500))
    assert ok("/v1/select", {"observations": claims})["preferred"] == "continuous"
    reply = ok("/v1/select", {"observations": rng.poisson(0.7, 500)})
    assert reply["preferred"] == "discrete"


def test_many_rows_of_a_regression_each_expect_their_own_counts():
    """Each cell's expected count is a sum over bins of the linear predictor, not over rows."""
    x = np.random.default_rng(0).normal(size=20_000)
    y = np.random.default_rng(1).binomial(2, special.expit(x))
    fit = only_fit("binomial", y, trials=2, predictors={"x": x})
    a, b = (fit["parameters"][name]["estimate"] for name in ("intercept", "coef[x]"))
    expected = stats.binom.pmf(np.arange(3)[:, None], 2, special.expit(a + b * x)).sum(axis=1)
    statistic = stats.chisquare(np.bincount(y), expected).statistic
    assert fit["goodness_of_fit"]["chi_square"] == pytest.approx(statistic, rel=1e-6)


def test_mixtures_of_every_family_are_refused_past_their_limit_and_those_of_a_few_are_not():
    body = {"observations": LIFETIMES, "components": [1, 2]}
    limits = Limits(max_selection_cells=2 * len(LIFETIMES))
    status, reply = call("/v1/select", body, limits)
    assert (status, reply["code"]) == (413, "too_large")
    assert call("/v1/select", body | {"families": ["normal"]}, limits)[0] == 200
