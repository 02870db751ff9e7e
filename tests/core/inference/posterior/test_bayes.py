"""What /v1/bayes adds to a posterior, on the exact and the sampled route alike."""

import numpy as np
import pytest
from scipy import special, stats

from estimand.core.limits import Limits
from tests.core.inference.posterior.calibration import Design, Study, dropped_jacobian
from tests.support import call, ok

COIN = {
    "family": "bernoulli",
    "observations": [1] * 5 + [0] * 7,
    "prior": {"p": {"family": "beta", "alpha": 2, "beta": 2}},
}
POSTERIOR = stats.beta(7, 9)
both_routes = pytest.mark.parametrize("method", ["conjugate", "monte_carlo"])


@both_routes
def test_derived_quantities_and_their_precision(method):
    derived = {"odds": "p / (1 - p)", "heads": "p > 0.5"}
    body = {"derived": derived, "max_sd": {"p": 0.2, "odds": 0.1}, "quantiles": [0.9, 0.2]}
    reply = ok("/v1/bayes", COIN | body | {"method": method, "min_ess": 8000})
    odds, heads = reply["derived"]["odds"], reply["derived"]["heads"]
    assert odds["mean"] == pytest.approx(7 / 8, abs=4 * odds["mcse"])
    assert odds["quantiles"] == pytest.approx(stats.betaprime.ppf([0.9, 0.2], 7, 9), rel=0.03)
    assert heads["mean"] == pytest.approx(POSTERIOR.sf(0.5), abs=4 * heads["mcse"])
    assert min(odds["ess_bulk"], odds["ess_tail"], heads["ess_bulk"]) >= 8000
    assert (reply["parameters"]["p"]["precise"], odds["precise"]) == (True, False)
    assert "precise" not in heads


@both_routes
def test_draws_are_fresh_unless_seeded_and_follow_the_posterior(method):
    body = COIN | {"method": method, "draws": 3000, "derived": {"twice": "2 * p"}}
    first, second = ok("/v1/bayes", body), ok("/v1/bayes", body)
    assert first["draws"] != second["draws"]
    assert ok("/v1/bayes", body | {"seed": first["diagnostics"]["seed"]}) == first
    draws = ok("/v1/bayes", body | {"seed": 1})["draws"]
    assert draws["twice"] == pytest.approx(2 * np.array(draws["p"]))
    assert stats.kstest(draws["p"], POSTERIOR.cdf).pvalue > 0.01
    assert len(set(draws["p"])) > 0.95 * 3000
    assert abs(np.corrcoef(draws["p"][1:], draws["p"][:-1])[0, 1]) < 0.07


def test_answers_repeat_without_a_seed_and_differ_with_one():
    body = COIN | {"method": "monte_carlo"}
    assert ok("/v1/bayes", body) == ok("/v1/bayes", body)
    assert ok("/v1/bayes", body)["parameters"] != ok("/v1/bayes", body | {"seed": 5})["parameters"]


@both_routes
@pytest.mark.parametrize("weights", [None, [1, 3, 2, 1, 1, 4, 1, 2]])
def test_loo_matches_exact_refits(method, weights):
    counts = np.array([2, 4, 3, 0, 7, 3, 5, 1])
    prior = {"rate": {"family": "gamma", "shape": 2, "rate": 1}}
    body = {"family": "poisson", "observations": counts, "weights": weights, "prior": prior}
    loo = ok("/v1/bayes", body | {"method": method, "loo": True})["loo"]
    rows = counts.repeat(weights or 1)
    shape, rate = 2 + rows.sum(), 1 + len(rows)
    held_out = stats.nbinom.logpmf(rows, shape - rows, (rate - 1) / rate)
    fitted = stats.nbinom.logpmf(rows, shape, rate / (rate + 1))
    assert loo["elpd"] == pytest.approx(held_out.sum(), abs=0.06)
    assert loo["p_loo"] == pytest.approx((fitted - held_out).sum(), abs=0.06)
    assert loo["std_error"] == pytest.approx(held_out.std(ddof=1) * np.sqrt(len(rows)), rel=0.02)
    assert loo["max_pareto_k"] < 0.7


def test_loo_warns_of_a_row_that_it_cannot_leave_out():
    rows = [*np.random.default_rng(0).standard_normal(15), 40]
    reply = ok("/v1/bayes", {"family": "normal", "observations": rows, "loo": True})
    assert reply["loo"]["max_pareto_k"] > 0.7
    assert [warning["code"] for warning in reply["warnings"]] == ["influential_rows"]


def test_with_nothing_free_the_evidence_is_the_likelihood():
    body = {"family": "gamma", "observations": [1, 4], "fixed": {"shape": 2, "rate": 0.5}}
    reply = ok("/v1/bayes", body | {"derived": {"mean": "mean()"}})
    assert reply["log_evidence"] == pytest.approx(stats.gamma.logpdf([1, 4], 2, scale=2).sum())
    assert reply["derived"]["mean"]["interval"] == pytest.approx([4, 4])


@pytest.mark.parametrize("seed", range(4))
def test_draws_of_no_weight_cannot_spoil_a_moment(seed):
    """Γ(1 + 1/shape) overflows where the likelihood of 30 rows is all but 0."""
    rows = 10 * np.random.default_rng(0).weibull(2, 30)
    wide = {"family": "lognormal", "mu": 1, "sigma": 3}
    body = {"family": "weibull", "observations": rows, "prior": {"shape": wide, "scale": wide}}
    found = ok("/v1/bayes", body | {"derived": {"m": "mean()"}, "seed": seed})["derived"]["m"]
    shape, scale = np.geomspace(0.5, 6, 80)[:, None], np.geomspace(4, 30, 80)
    log_mass = sum(stats.weibull_min.logpdf(x, shape, scale=scale) for x in rows)
    mass = special.softmax(log_mass - ((np.log(shape) - 1) ** 2 + (np.log(scale) - 1) ** 2) / 18)
    means = scale * special.gamma(1 + 1 / shape)
    mean = (mass * means).sum()
    assert found["mean"] == pytest.approx(mean, abs=4 * found["mcse"])
    assert found["sd"] == pytest.approx(np.sqrt((mass * (means - mean) ** 2).sum()), rel=0.03)


@pytest.mark.parametrize(("rows", "columns"), [(10, 25), (14, 10), (60, 40)])
def test_regression_on_few_rows_matches_quadrature_over_sigma(rows, columns):
    """Given sigma the rows are jointly normal, so only sigma needs integrating."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns))
    y = x[:, :3].sum(axis=1) + rng.standard_normal(rows)
    prior = {
        "coef": {"family": "normal", "mu": 0.1, "sigma": 0.5},
        "sigma": {"family": "half_cauchy", "scale": 1},
    }
    body = {"family": "normal", "observations": y, "predictors": x, "intercept": False}
    reply = ok("/v1/bayes", body | {"prior": prior})
    sigmas, gap = np.arange(0.005, 8, 0.01), y - 0.1 * x.sum(axis=1)
    spread, axes = np.linalg.eigh(0.25 * x @ x.T)
    variances = spread + sigmas[:, None] ** 2
    log_mass = stats.norm.logpdf(gap @ axes, 0, np.sqrt(variances)).sum(axis=1)
    log_mass += stats.halfcauchy.logpdf(sigmas) + np.log(0.01)
    mass, error = special.softmax(log_mass), reply["log_evidence_error"]
    slopes = 0.1 + 0.25 * (mass @ (gap @ axes / variances)) @ axes.T @ x
    assert reply["log_evidence"] == pytest.approx(special.logsumexp(log_mass), abs=4 * error)
    for name, wanted in [("sigma", mass @ sigmas), ("coef[x1]", slopes[0])]:
        found = reply["parameters"][name]
        assert found["mean"] == pytest.approx(wanted, abs=4 * found["mcse"])


def test_evidence_is_null_under_an_improper_prior():
    reply = ok("/v1/bayes", {"family": "gumbel", "observations": [1, 4, 2, 6, 3, 3.5]})
    assert (reply["log_evidence"], reply["log_evidence_error"]) == (None, None)


@pytest.mark.parametrize(
    ("change", "pointer"),
    [
        ({"max_sd": {"q": 0.1}}, "/max_sd/q"),
        ({"method": "conjugate", "prior": {"p": {"family": "half_normal", "scale": 1}}}, "/method"),
        ({"loo": True, "observations": []}, "/loo"),
    ],
)
def test_a_bad_field_is_named(change, pointer):
    status, reply = call("/v1/bayes", COIN | change)
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)


def test_too_many_numbers_in_draws_are_refused():
    assert call("/v1/bayes", COIN | {"draws": 500}, Limits(max_answer_values=100))[0] == 413


def _by_quadrature(log_posterior, first, second):
    """The log evidence, and the marginal probabilities over each grid."""
    values = log_posterior(first[:, None], second[None, :])
    cell = (first[1] - first[0]) * (second[1] - second[0])
    mass = special.softmax(values)
    return special.logsumexp(values) + np.log(cell), mass.sum(axis=1), mass.sum(axis=0)


@pytest.mark.parametrize("centre", [9.0, 10.0, 11.0])
def test_a_prior_at_odds_with_the_data_has_both_its_modes_found(centre):
    rows = centre + np.random.default_rng(0).standard_normal(24)
    prior = {
        "mu": {"family": "normal", "mu": 0, "sigma": 1},
        "sigma": {"family": "half_cauchy", "scale": 1},
    }
    reply = ok("/v1/bayes", {"family": "normal", "observations": rows, "prior": prior})

    def log_posterior(mu, log_sigma):
        sigma = np.exp(log_sigma)
        likelihood = sum(stats.norm.logpdf(x, mu, sigma) for x in rows)
        return likelihood + stats.norm.logpdf(mu) + stats.halfcauchy.logpdf(sigma) + log_sigma

    mu = np.linspace(-5, 14, 400)
    log_evidence, mass, _ = _by_quadrature(log_posterior, mu, np.linspace(-2, 4, 150))
    found = reply["parameters"]["mu"]
    assert found["mean"] == pytest.approx(mass @ mu, abs=4 * found["mcse"])
    assert reply["log_evidence"] == pytest.approx(log_evidence, abs=4 * reply["log_evidence_error"])


@pytest.mark.parametrize("seed", range(6))
def test_every_cluster_of_rows_is_a_mode_that_is_weighed(seed):
    rng = np.random.default_rng(seed)
    rows = np.repeat(rng.uniform(-60, 60, 9), rng.integers(1, 4, 9))
    rows += rng.normal(0, 0.2, len(rows))
    prior = {"loc": {"family": "normal", "mu": 0, "sigma": 50}}
    body = {"family": "cauchy", "observations": rows, "fixed": {"scale": 0.1}, "prior": prior}
    reply = ok("/v1/bayes", body)
    grid = np.arange(-100, 100, 0.02)
    log_mass = stats.cauchy.logpdf(rows[:, None], grid, 0.1).sum(axis=0)
    wanted = special.logsumexp(log_mass + stats.norm.logpdf(grid, 0, 50)) + np.log(0.02)
    assert reply["log_evidence"] == pytest.approx(wanted, abs=4 * reply["log_evidence_error"])


def test_many_coefficients_under_a_lasso_prior_match_their_separate_integrals():
    """With one row for each coefficient and sigma known, the posterior is a product."""
    y = np.random.default_rng(0).normal(0, 2, 30)
    prior = {"coef": {"family": "laplace", "loc": 0, "scale": 0.4}}
    body = {"family": "normal", "observations": y, "predictors": np.eye(30), "intercept": False}
    reply = ok("/v1/bayes", body | {"fixed": {"sigma": 1}, "prior": prior})
    grid = np.linspace(-10, 10, 4001)
    joint = stats.norm.pdf(y[:, None], grid) * stats.laplace.pdf(grid, 0, 0.4) * 0.005
    means, errors = np.array([(p["mean"], p["mcse"]) for p in reply["parameters"].values()]).T
    assert (np.abs(means - joint @ grid / joint.sum(axis=1)) < 4.5 * errors).all()
    error = reply["log_evidence_error"]
    assert reply["log_evidence"] == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=4 * error)


@pytest.mark.parametrize("others", [1, 14])
def test_a_separating_slope_keeps_the_tail_of_its_cauchy_prior(others):
    """Six rows, all successes, have the flag. The rest pin every other coefficient near 0."""
    x = np.vstack([np.eye(others), -np.eye(others), np.zeros((1, others))])
    flag = np.arange(len(x)) == len(x) - 1
    cauchy = {"family": "cauchy", "loc": 0, "scale": 2.5}
    body = {
        "family": "binomial",
        "observations": np.where(flag, 6, 5000),
        "trials": np.where(flag, 6, 10_000),
        "predictors": np.column_stack([flag, x]),
        "prior": {"intercept": cauchy, "coef": cauchy},
    }
    found = ok("/v1/bayes", body)["parameters"]["coef[x1]"]
    grid = stats.cauchy.ppf((np.arange(20_000) + 0.5) / 20_000, 0, 2.5)
    reached = np.cumsum(special.expit(grid) ** 6)
    below = np.interp([found["median"], *found["interval"]], grid, reached / reached[-1])
    assert below[0] == pytest.approx(0.5, abs=0.04)
    assert below[1:] == pytest.approx([0.025, 0.975], abs=0.012)
    assert found["sd"] is None


def _calibrate(designs, size):
    study, rng = Study(), np.random.default_rng(0)
    for design in designs:
        study.run(design, size, rng)
    return study


def test_ranks_of_true_values_are_uniform():
    designs = [Design("weibull", 5, censored=True), Design("poisson", 100, True), Design("gev", 5)]
    study = _calibrate(designs, 30)
    assert not study.failures()
    assert not study.refusals


def test_calibration_catches_a_dropped_jacobian():
    with dropped_jacobian():
        assert _calibrate([Design("beta", 5)], 120).failures()


def test_a_sliver_without_a_mean_leaves_the_means_interval():
    request = {"family": "student_t", "observations": [2.1, 3.4, 1.9, 5.6, 4.2, 3.3, 2.8, 4.9]}
    request["prior"] = {"df": {"family": "gamma", "shape": 2, "rate": 0.1}}
    reply = ok("/v1/bayes", request | {"derived": {"mean": "mean()"}, "predict": {}})
    expected = pytest.approx(reply["parameters"]["loc"]["interval"], abs=0.03)
    assert reply["derived"]["mean"]["mean"] is None
    assert reply["derived"]["mean"]["interval"] == expected
    assert reply["predictions"][0]["mean_interval"] == expected


def test_moments_that_a_conjugate_posteriors_far_tail_rules_out():
    """E exp(σ² / 2) is infinite under an inverse gamma, though 4,000 draws do not show it."""
    request = {"family": "lognormal", "observations": [2.1, 3.4, 1.9, 5.6, 4.2, 3.3, 2.8, 4.9]}
    found = ok("/v1/bayes", request | {"derived": {"mean": "mean()", "twice": "2 * mu"}})["derived"]
    assert (found["mean"]["mean"], found["mean"]["sd"]) == (None, None)
    logs = np.log(request["observations"])
    assert found["twice"]["sd"] == pytest.approx(2 * stats.t(7, 0, stats.sem(logs)).std(), rel=0.05)


def test_a_rare_event_under_a_conjugate_posterior():
    derived = {"rare": "p > 0.017", "unseen": "p > 0.025"}
    request = {"family": "binomial", "observations": [5], "trials": 1000, "derived": derived}
    found, law = ok("/v1/bayes", request)["derived"], stats.beta(6, 996)
    assert found["rare"]["mean"] == pytest.approx(law.sf(0.017), abs=1 / 4000)
    assert found["unseen"]["mean"] == pytest.approx(law.sf(0.025), abs=found["unseen"]["mcse"])


def test_loo_is_refused_where_a_row_sets_the_support():
    request = {"family": "uniform", "observations": [1, 2, 3, 100], "fixed": {"lower": 0}}
    status, reply = call("/v1/bayes", request | {"loo": True})
    assert (status, reply["errors"][0]["pointer"]) == (422, "/loo")


def test_a_t_regression_on_few_rows_is_not_lost_on_a_spike():
    """Its density has no bound where it fits four rows exactly, but it has no mass there."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(10, 3))
    y = 1 + x @ rng.normal(size=3) + rng.standard_t(4, 10)
    prior = {"coef": {"family": "flat"}}
    reply = ok(
        "/v1/bayes", {"family": "student_t", "observations": y, "predictors": x, "prior": prior}
    )

    # Given each row's gamma precision the model is weighted least squares, which is conjugate.
    df = 1 / rng.gamma(0.5, size=(60_000, 1))
    precisions = np.maximum(rng.gamma(df / 2, 2 / df, (len(df), 10)), 1e-12)
    design = np.column_stack((np.ones(10), x))
    grams = design.T * precisions[:, None] @ design
    fits = np.linalg.solve(grams, ((precisions * y) @ design)[:, :, None])[:, :, 0]
    squares = np.vecdot(precisions, (y - fits @ design.T) ** 2)
    log_weights = np.log(precisions).sum(axis=1) - np.linalg.slogdet(grams)[1] - 6 * np.log(squares)
    scale = reply["parameters"]["scale"]
    marks = np.array([[scale["median"], *scale["interval"]]]).T
    reached = stats.chi2.sf(squares / marks**2, 6) @ special.softmax(log_weights / 2)
    assert reached[0] == pytest.approx(0.5, abs=0.04)
    assert reached[1:] == pytest.approx([0.025, 0.975], abs=0.012)


def test_loo_of_many_rows_matches_the_exact_predictive_of_each():
    rng = np.random.default_rng(0)
    x = np.column_stack((rng.lognormal(0, 1, 12_000), rng.normal(size=12_000)))
    y = x @ [1, 2] + rng.standard_t(5, 12_000)
    loo = ok("/v1/bayes", {"family": "normal", "observations": y, "predictors": x, "loo": True})[
        "loo"
    ]

    basis = np.linalg.qr(np.column_stack((np.ones(len(y)), x)))[0]
    leverages, residuals, df = (basis**2).sum(axis=1), y - basis @ (y @ basis), len(y) - 4
    variances = (residuals @ residuals - residuals**2 / (1 - leverages)) / df / (1 - leverages)
    exact = stats.t.logpdf(residuals / (1 - leverages), df, scale=np.sqrt(variances))
    assert loo["elpd"] == pytest.approx(exact.sum(), abs=0.3)
    assert loo["std_error"] == pytest.approx(exact.std(ddof=1) * np.sqrt(len(y)), rel=1e-3)
    assert loo["max_pareto_k"] < 0.7
