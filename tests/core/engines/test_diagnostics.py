"""Summaries against closed forms, and diagnostics against ArviZ."""

import warnings

import numpy as np
import pytest
from scipy import optimize, signal, stats

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.diagnostics.summaries import summarise
from estimand.core.engines.diagnostics.tails import pareto_k
from estimand.core.engines.draws import Draws

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)
    import arviz


def _chains(kind, rng):
    noise = rng.standard_normal((8, 300))
    return {
        "independent": noise,
        "sticky": signal.lfilter([1], [1, -0.9], noise),
        "antithetic": signal.lfilter([1], [1, 0.5], noise),
        "one chain apart": noise + (np.arange(8) == 0)[:, None],
        "one chain wider": noise * (1 + 3 * (np.arange(8) == 0))[:, None],
        "tied": np.round(signal.lfilter([1], [1, -0.5], noise)),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["independent", "sticky", "antithetic", "one chain apart", "one chain wider", "tied"]
)
def test_chain_diagnostics_match_arviz(kind):
    chains = _chains(kind, np.random.default_rng(0))
    draws = Draws(np.full(chains.size, 1 / chains.size), len(chains), "chains")
    found = summarise(chains.reshape(-1, 1), draws, 0.95, bounded=np.array([True]))
    assert found.r_hat[0] == pytest.approx(arviz.rhat(chains), rel=1e-4)
    assert found.ess_bulk[0] == pytest.approx(arviz.ess(chains, method="bulk"), rel=1e-3)
    assert found.ess_tail[0] == pytest.approx(arviz.ess(chains, method="tail"), rel=1e-4)
    assert found.mcse[0] == pytest.approx(arviz.mcse(chains), rel=1e-4)


@pytest.mark.parametrize("spread", [0.3, 1.0, 2.5])
def test_pareto_k_matches_arviz(spread):
    log_weights = spread * np.random.default_rng(0).standard_normal(4000)
    (shape,) = pareto_k(np.exp(log_weights)[None])
    assert shape == pytest.approx(arviz.psislw(log_weights)[1], abs=1e-6)


@pytest.mark.parametrize("shape", [0.7, 2.0, 30.0])
def test_weighted_summaries_match_the_gamma_distribution(shape):
    law, proposal = stats.gamma(shape), stats.gamma(shape, scale=1.3)
    x = proposal.rvs(200_000, random_state=0)
    weights = law.pdf(x) / proposal.pdf(x)
    found = summarise(x[:, None], Draws(weights / weights.sum(), 16, "lattices"), 0.9, [0.8, 0.1])
    below = optimize.minimize_scalar(lambda p: law.ppf(p + 0.9) - law.ppf(p), bounds=(0, 0.1)).x
    close = {"abs": 0.04 * law.std()}
    assert [found.mean[0], found.sd[0]] == pytest.approx([law.mean(), law.std()], rel=0.01)
    assert found.interval[0] == pytest.approx(law.interval(0.9), **close)
    assert found.quantiles[0] == pytest.approx(law.ppf([0.8, 0.1]), **close)
    assert found.hdi[0] == pytest.approx(law.ppf([below, below + 0.9]), **close)


def test_runs_that_disagree_show_in_r_hat():
    values = np.random.default_rng(0).standard_normal((16, 200))
    draws = Draws(np.full(values.size, 1 / values.size), 16, "lattices")
    assert summarise(values.reshape(-1, 1), draws, 0.95).r_hat[0] < 1.005
    values[0] += 2
    assert summarise(values.reshape(-1, 1), draws, 0.95).r_hat[0] > 1.05


def test_independent_draws_count_in_full_at_any_offset():
    values = 1e9 + np.random.default_rng(0).standard_normal((4001, 1))
    found = summarise(values, Draws.independent(4001), 0.95)
    assert found.least_ess == pytest.approx(4001)
    assert found.sd[0] == pytest.approx((values - 1e9).std())
    assert found.mcse[0] == pytest.approx(found.sd[0] / np.sqrt(4001))


def test_resampling_takes_each_draw_in_proportion_to_its_weight():
    weights = np.random.default_rng(0).dirichlet(np.ones(50))
    chosen = Draws(weights, 1, "lattices").resample(1000, np.random.default_rng(1))
    assert np.abs(np.bincount(chosen, minlength=50) - 1000 * weights).max() < 1


def test_ranking_orders_any_floats_as_a_plain_sort_does():
    rng = np.random.default_rng(0)
    values = rng.standard_normal((4, 5000)) * [[1], [1e-200], [1e-5], [1]] + [[0], [0], [1e9], [0]]
    values[3, :40] = np.tile([np.inf, -np.inf, np.nan, 0.0], 10)
    ranking = RankedDraws.of(values, np.full(5000, 1 / 5000))
    np.testing.assert_array_equal(ranking.values, np.sort(values))


def test_the_error_of_many_short_chains_counts_what_stays_with_each():
    rng = np.random.default_rng(0)
    # Autocorrelations that alternate end Geyer's sum before the slow part has been added.
    chains = signal.lfilter([1], [1, 0.3, 0.5], rng.standard_normal((128, 40)))
    chains += 0.3 * rng.standard_normal((128, 1))
    draws = Draws(np.full(chains.size, 1 / chains.size), 128, "chains")
    error = np.sqrt((0.3**2 + 1 / 1.8**2 / 40) / 128)
    assert summarise(chains.reshape(-1, 1), draws, 0.95).mcse[0] == pytest.approx(error, rel=0.15)
    assert arviz.mcse(chains) < 0.6 * error
