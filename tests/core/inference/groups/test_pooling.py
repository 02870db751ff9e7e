from functools import cache

import numpy as np
import pytest
from scipy import stats

from tests.core.inference.groups import quadrature as q
from tests.support import call, ok

PATH = "/v1/groups/bayes"
EFFECTS, ERRORS = [1.9, -0.4, 3.8, 0.7, 1.1, 6.0], [1.5, 1.0, 2.0, 0.8, 3.0, 2.5]
ROWS = [[5.1, 6.3, 4.4], [7.9, 8.4], [6.0], [3.2, 4.9, 4.1, 5.5]]
RARE = [0, 0, 0, 1, 0, 14, 0, 3], [40, 12, 300, 55, 9, 60, 75, 200]
EVENTS, HOURS = [0, 3, 11, 1, 40, 6], [2.0, 5.5, 4.0, 9.0, 12.0, 0.5]
_rng = np.random.default_rng(5)
TRIALS = _rng.integers(20, 90, 60)
WINS = _rng.binomial(TRIALS, _rng.beta(4, 16, 60))


def pooled(body, **more):
    rows = body.get("observations", body.get("summary", {}).get("n"))
    return {"pooling": "partial", "groups": np.arange(len(rows))} | body | more


STUDIES = pooled({"family": "normal", "observations": EFFECTS, "std_errors": ERRORS})
CLASSES = pooled(
    {"family": "normal", "observations": np.concatenate(ROWS)},
    groups=np.repeat(np.arange(4), [len(rows) for rows in ROWS]),
)
FAULTS = pooled({"family": "poisson", "observations": EVENTS, "exposure": HOURS})
GAMES = pooled({"family": "binomial", "observations": WINS, "trials": TRIALS})
WIDE_MEAN = {"family": "normal", "mu": 0, "sigma": 5}


def chances(successes, trials, axes):
    prior = {
        "population_mean": {"family": "beta", "alpha": 1, "beta": 1},
        "population_concentration": {"family": "inverse_gamma", "shape": 0.5, "scale": 0.5},
    }
    body = pooled({"family": "binomial", "observations": successes, "trials": trials}, prior=prior)
    return body, q.binomial(
        successes, trials, stats.uniform(), stats.invgamma(0.5, scale=0.5), axes
    )


def studies(mean_spec, mean_prior, axis):
    prior = {"population_mean": mean_spec, "population_sd": {"family": "half_cauchy", "scale": 2}}
    priors, axes = [mean_prior, stats.halfcauchy(0, 2)], [axis, q.logarithmic(1e-4, 300, 60)]
    return STUDIES | {"prior": prior}, q.normal(np.c_[EFFECTS], np.c_[ERRORS], priors, axes)


def faults():
    prior = {
        "population_mean": {"family": "lognormal", "mu": 0, "sigma": 1},
        "population_shape": {"family": "exponential", "rate": 0.5},
    }
    axes = [q.logarithmic(0.05, 200, 70), q.logarithmic(0.005, 40, 60)]
    return FAULTS | {"prior": prior}, q.poisson(
        EVENTS, HOURS, stats.lognorm(1), stats.expon(0, 2), axes
    )


def classes():
    prior = {
        "population_mean": WIDE_MEAN,
        "population_sd": {"family": "half_normal", "scale": 2},
        "sigma": {"family": "lognormal", "mu": 0, "sigma": 0.5},
    }
    priors = [stats.norm(0, 5), stats.halfnorm(0, 2), stats.lognorm(0.5)]
    axes = [q.plain(-3, 13, 60), q.logarithmic(1e-3, 12, 32), q.logarithmic(0.3, 5, 20)]
    return CLASSES | {"prior": prior}, q.normal(ROWS, [np.ones(len(r)) for r in ROWS], priors, axes)


CASES = {
    "studies": lambda: studies(WIDE_MEAN, stats.norm(0, 5), q.plain(-20, 20, 160)),
    "prior in conflict": lambda: studies(
        {"family": "normal", "mu": -12, "sigma": 3}, stats.norm(-12, 3), q.plain(-28, 8, 150)
    ),
    "heavy prior": lambda: studies(
        {"family": "cauchy", "loc": -6, "scale": 0.5}, stats.cauchy(-6, 0.5), q.plain(-25, 25, 250)
    ),
    "classes": classes,
    "faults": faults,
    "rare": lambda: chances(*RARE, [q.logistic(1e-3, 0.9, 70), q.logarithmic(0.02, 1e4, 60)]),
    "alike": lambda: chances(
        [21, 18, 25, 20, 17], [200] * 5, [q.logistic(0.01, 0.8, 130), q.logarithmic(0.1, 1e10, 70)]
    ),
    "sixty": lambda: chances(WINS, TRIALS, [q.logistic(0.12, 0.3, 40), q.logarithmic(4, 400, 40)]),
}


@cache
def solved(case):
    body, grid = CASES[case]()
    return body, grid, ok(PATH, body | {"quantiles": [0.2, 0.99]})


def parameter(reply, group):
    return next(iter(reply["groups"][str(group)]["parameters"].values()))


@pytest.mark.parametrize("case", CASES)
def test_groups_match_quadrature(case):
    _, grid, reply = solved(case)
    for group in range(4):
        found, sd = parameter(reply, group), grid.sd(group)
        assert found["mean"] == pytest.approx(grid.mean(group), abs=4 * found["mcse"] + 1e-3 * sd)
        assert found["sd"] == pytest.approx(sd, rel=4 / np.sqrt(2 * found["ess_tail"]))
        levels = np.array([0.5, 0.025, 0.975, 0.2, 0.99])
        reached = grid.cdf(group, [found["median"], *found["interval"], *found["quantiles"]])
        ess = min(found["ess_bulk"], found["ess_tail"])
        assert ess > 2000
        assert (np.abs(reached - levels) < 4 * np.sqrt(levels * (1 - levels) / ess)).all()


@pytest.mark.parametrize("case", CASES)
def test_population_and_evidence_match_quadrature(case):
    _, grid, reply = solved(case)
    found = reply["population"]["population_mean"]
    assert found["mean"] == pytest.approx(grid.weights @ grid.values[0], abs=4 * found["mcse"])
    allowed = 4 * reply["log_evidence_error"] + 1e-3
    assert reply["log_evidence"] == pytest.approx(grid.log_evidence, abs=allowed)
    assert all(min(m["ess_bulk"], m["ess_tail"]) >= 2000 for m in reply["population"].values())


@pytest.mark.parametrize("case", ["studies", "faults"])
def test_hdi_is_the_shortest_interval(case):
    _, grid, reply = solved(case)
    found = parameter(reply, 2)
    assert np.diff(grid.cdf(2, found["hdi"]))[0] == pytest.approx(0.95, abs=0.003)
    ends = found["mean"] + np.array([-4, 5]) * found["sd"]
    assert np.ptp(found["hdi"]) == pytest.approx(grid.shortest_width(2, 0.95, *ends), rel=0.01)
    assert np.ptp(found["hdi"]) < np.ptp(found["interval"])


def test_mcse_of_a_group_is_the_spread_over_seeds():
    body = solved("studies")[0]
    found = [parameter(ok(PATH, body | {"seed": seed}), 5) for seed in range(40)]
    ratio = np.std([m["mean"] for m in found], ddof=1) / np.mean([m["mcse"] for m in found])
    assert 0.5 < ratio < 1.3


def test_evidence_counts_every_row_of_a_group():
    """Three rows of one rate are their total, times the multinomial chance of their split."""
    body = solved("faults")[0]
    split = body | {
        "observations": [*EVENTS[:2], 2, 2, 7, *EVENTS[3:]],
        "exposure": [*HOURS[:2], 1.0, 1.0, 2.0, *HOURS[3:]],
        "groups": [0, 1, 2, 2, 2, 3, 4, 5],
    }
    gap = stats.multinomial.logpmf([2, 2, 7], 11, [0.25, 0.25, 0.5])
    assert ok(PATH, split)["log_evidence"] - ok(PATH, body)["log_evidence"] == pytest.approx(gap)


def test_weighted_bernoulli_rows_are_binomial_counts():
    (wins, trials), groups = map(np.array, RARE), np.tile(np.arange(8), 2)
    weights = np.concatenate((wins, trials - wins))
    rows = pooled({"family": "bernoulli", "observations": [1] * 8 + [0] * 8}, groups=groups)
    prior = solved("rare")[0]["prior"]
    by_row, counted = ok(PATH, rows | {"weights": weights, "prior": prior}), solved("rare")[2]
    assert parameter(by_row, 5)["interval"] == pytest.approx(
        parameter(counted, 5)["interval"], 1e-3
    )
    orders = sum(stats.binom.logpmf(wins, trials, 0.5) + trials * np.log(2))
    assert counted["log_evidence"] - by_row["log_evidence"] == pytest.approx(orders)


def test_summaries_stand_for_their_rows():
    summary = {
        "n": [len(rows) for rows in ROWS],
        "mean": [np.mean(rows) for rows in ROWS],
        "sd": [np.std(rows, ddof=1) if len(rows) > 1 else 0 for rows in ROWS],
    }
    body, _, by_row = solved("classes")
    found = ok(PATH, pooled({"family": "normal", "summary": summary, "prior": body["prior"]}))
    assert found["log_evidence"] == pytest.approx(by_row["log_evidence"])
    assert parameter(found, 1)["mean"] == pytest.approx(parameter(by_row, 1)["mean"])


def test_a_fixed_sigma_is_a_common_standard_error():
    fixed, given = (ok(PATH, CLASSES | x) for x in ({"fixed": {"variance": 4}}, {"std_errors": 2}))
    assert list(fixed["population"]) == ["population_mean", "population_sd"]
    assert parameter(fixed, 0)["interval"] == pytest.approx(parameter(given, 0)["interval"])


def test_a_fixed_spread_has_a_closed_form():
    reply = ok(PATH, STUDIES | {"fixed": {"population_sd": 1.5}})
    precision = 1 / (np.square(ERRORS) + 1.5**2)
    found = reply["population"]["population_mean"]
    assert found["mean"] == pytest.approx(np.average(EFFECTS, weights=precision), abs=0.01)
    assert found["sd"] == pytest.approx(precision.sum() ** -0.5, rel=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_normal_defaults_do_not_depend_on_units(scale, shift):
    moved = ok(PATH, CLASSES | {"observations": np.concatenate(ROWS) * scale + shift})
    ends = (np.array(parameter(moved, 1)["interval"]) - shift) / scale
    assert ends == pytest.approx(parameter(ok(PATH, CLASSES), 1)["interval"], rel=1e-4)
    assert moved["log_evidence"] is None


def test_poisson_defaults_do_not_depend_on_units():
    by_hour, by_second = ok(PATH, FAULTS), ok(PATH, FAULTS | {"exposure": np.array(HOURS) * 3600})
    assert parameter(by_second, 0)["hdi"][1] * 3600 == pytest.approx(
        parameter(by_hour, 0)["hdi"][1]
    )
    assert by_hour["log_evidence"] is None


def test_the_returned_prior_can_be_sent_back():
    first = ok(PATH, CLASSES)
    again = ok(PATH, CLASSES | {"prior": first["prior"]})
    assert parameter(again, 0) == parameter(first, 0)


@pytest.mark.parametrize(
    "body",
    [
        {"family": "binomial", "observations": [0, 0, 0], "trials": 50},
        {"family": "binomial", "observations": [50, 50, 0], "trials": 50},
        {"family": "binomial", "observations": [3], "trials": 10},
        {"family": "binomial", "observations": [1e6, 1e6 + 900, 1e6 - 700], "trials": 1e12},
        {"family": "bernoulli", "observations": [0, 1, 1, 0, 1]},
        {"family": "poisson", "observations": [0, 0, 0, 0]},
        {"family": "poisson", "observations": [0, 0, 0, 5000]},
        {"family": "poisson", "observations": [7, 7, 7, 7]},
        {"family": "normal", "observations": [2.0, 2.0], "std_errors": 1},
        {"family": "normal", "observations": [0, 1e4, 5], "std_errors": [1e-3, 1e-3, 1e5]},
    ],
)
def test_defaults_work_unaided(body):
    for found in (parameter(ok(PATH, pooled(body)), g) for g in range(len(body["observations"]))):
        low, high = found["interval"]
        assert low <= found["median"] <= high
        assert found["sd"] > 0
        assert found["hdi"][1] - found["hdi"][0] <= (high - low) * 1.001


def test_a_group_without_rows_is_a_new_member_of_the_population():
    body, grid, _ = solved("studies")
    more = {"observations": [*EFFECTS, 99], "std_errors": [*ERRORS, 1], "weights": [1] * 6 + [0]}
    reply = ok(PATH, body | more | {"groups": np.arange(7), "min_ess": 10_000})
    reached = stats.norm(*grid.values).cdf(np.c_[parameter(reply, 6)["interval"]]) @ grid.weights
    assert reached == pytest.approx([0.025, 0.975], abs=0.006)
    assert reply["groups"]["6"]["n"] == 0


def test_derived_quantities_draws_and_predictions():
    body, grid, _ = solved("faults")
    extras = {"derived": {"high": "rate > 2.5"}, "draws": 4000, "seed": 1, "max_sd": {"rate": 0.5}}
    reply = ok(PATH, body | extras | {"predict": {"exposure": 10}})
    group, above = reply["groups"]["2"], 1 - grid.cdf(2, [2.5])[0]
    assert group["derived"]["high"]["mean"] == pytest.approx(above, abs=0.025)
    assert np.array_equal(np.array(group["draws"]["rate"]) > 2.5, group["draws"]["high"])
    assert np.mean(group["draws"]["high"]) == pytest.approx(above, abs=0.035)
    assert group["predictions"][0]["mean"] == pytest.approx(10 * grid.mean(2), rel=0.02)
    assert [parameter(reply, g)["precise"] for g in (1, 2)] == [grid.sd(g) < 0.5 for g in (1, 2)]


def test_curves_are_each_groups_density():
    body, grid, _ = solved("faults")
    curve = ok(PATH, body | {"curves": True})["groups"]["2"]["curves"]["parameters"]["rate"]
    density = grid.conditional(2, *grid.values).pdf(np.c_[curve["x"]]) @ grid.weights
    assert curve["posterior"] == pytest.approx(density, abs=0.01 * density.max())


def test_draws_of_groups_are_in_step_with_the_populations():
    body, grid, _ = solved("studies")
    reply = ok(PATH, body | {"draws": 4000, "seed": 2})
    means, given = grid.values[0], grid.conditional(4, *grid.values).mean()
    covariance = grid.weights @ ((means - grid.weights @ means) * given)
    drawn = np.cov(reply["draws"]["population_mean"], reply["groups"]["4"]["draws"]["mu"])
    assert drawn[0, 1] == pytest.approx(covariance, rel=0.15)


def test_many_groups_recover_their_population():
    rng = np.random.default_rng(3)
    trials, rates = rng.integers(1, 5000, 1500), rng.beta(0.7, 69.3, 1500)
    body = {"family": "binomial", "observations": rng.binomial(trials, rates), "trials": trials}
    reply = ok(PATH, pooled(body, include=["mean", "sd", "interval"], level=0.9))
    for name, truth in (("population_mean", 0.01), ("population_concentration", 70)):
        assert (
            abs(reply["population"][name]["mean"] - truth) < 3.5 * reply["population"][name]["sd"]
        )
    low, high = np.array([parameter(reply, g)["interval"] for g in range(1500)]).T
    assert np.mean((low < rates) & (rates < high)) == pytest.approx(0.9, abs=0.025)
    assert set(parameter(reply, 0)) == {"mean", "sd", "interval"}


FLAT, RECIPROCAL = {"family": "flat"}, {"family": "gamma", "shape": 0, "rate": 0}
TWO_STUDIES = pooled({"family": "normal", "observations": [1, 2], "std_errors": 1})


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (GAMES | {"prior": {"population_concentration": FLAT}}, "population_concentration"),
        (FAULTS | {"prior": {"population_shape": RECIPROCAL}}, "population_shape"),
        (FAULTS | {"prior": {"population_mean": FLAT}}, "population_mean"),
        (STUDIES | {"prior": {"population_sd": RECIPROCAL}}, "population_sd"),
        (TWO_STUDIES | {"prior": {"population_sd": FLAT}}, "population_sd"),
        (pooled({"family": "normal", "observations": EFFECTS}), "std_errors"),
        (CLASSES | {"observations": CLASSES["groups"] * 0.1}, "sigma"),
        (pooled({"family": "poisson", "observations": []}), "no observations"),
    ],
)
def test_an_improper_posterior_is_refused(body, named):
    status, reply = call(PATH, body)
    assert (status, reply["code"]) == (422, "no_estimate")
    assert named in reply["detail"]


def test_a_flat_prior_on_the_sd_is_proper_with_enough_groups():
    axes = [q.plain(-40, 40, 400), q.logarithmic(1e-4, 300, 60)]
    level = stats.uniform(-1e3, 2e3)
    grid = q.normal(np.c_[EFFECTS], np.c_[ERRORS], [level, level], axes)
    reply = ok(PATH, STUDIES | {"prior": {"population_sd": FLAT}})
    assert parameter(reply, 5)["mean"] == pytest.approx(grid.mean(5), abs=0.02)


@pytest.mark.parametrize(
    ("change", "pointer"),
    [
        ({"family": "geometric", "exposure": None}, "/pooling"),
        ({"predictors": {"x": HOURS}}, "/predictors"),
        ({"right_censored": [0, 0, 0, 0, 0, 1]}, "/right_censored"),
        ({"group_priors": {"0": {"rate": FLAT}}}, "/group_priors"),
        ({"method": "conjugate"}, "/method"),
        ({"loo": True}, "/loo"),
        ({"prior": {"rate": FLAT}}, "/prior/rate"),
        ({"fixed": {"rate": 1}}, "/fixed/rate"),
        ({"fixed": {"sigma": 1}}, "/fixed/sigma"),
        ({"fixed": {"population_mean": 1, "population_shape": 2}}, "/fixed"),
        ({"max_sd": {"mu": 1}}, "/max_sd/mu"),
        ({"derived": {"rate": "1"}}, "/derived/rate"),
    ],
)
def test_what_pooling_cannot_use_is_refused_by_name(change, pointer):
    status, reply = call(PATH, FAULTS | change)
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)


def test_rows_of_no_weight_to_speak_of_leave_the_prior():
    rows = {"observations": [1, 5, 7, 0], "trials": [9, 20, 30, 8], "weights": [1e-300] * 4}
    request = {"family": "binomial", **rows, "groups": list("aabc"), "pooling": "partial"}
    p = ok(PATH, {**request, "seed": 1})["groups"]["a"]["parameters"]["p"]
    assert p["mean"] == pytest.approx(0.5, abs=0.03)
