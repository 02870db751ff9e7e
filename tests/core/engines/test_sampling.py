"""The samplers, on densities whose moments and integrals are known exactly."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from estimand.core.engines.sampling import bridge
from estimand.core.engines.sampling.coordinates import Unconstrained
from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.lattice import shifted_lattices
from estimand.core.engines.sampling.modes import at_modes, climb_to_modes
from estimand.core.engines.sampling.trajectory import State, standard_normals, transition
from estimand.core.engines.sampling.whitening import Whitened, Whitening
from estimand.core.errors import NotConverged
from tests.core.engines.targets import KNOWN, Known, log_gammas, normal, student


@pytest.mark.parametrize("name", KNOWN)
def test_moments_and_evidence_are_right_to_their_stated_errors(name):
    target = KNOWN[name]
    found = target.sample(seed=1)
    summary = found.summary
    assert (np.abs(summary.mean - target.mean) < 4.5 * summary.mcse).all()
    assert summary.sd == pytest.approx(target.sd, rel=0.08)
    assert abs(found.log_evidence) < 4.5 * found.log_evidence_error < 0.15
    assert summary.least_ess >= 2000
    assert found.weights.sum() == pytest.approx(1)
    assert np.isfinite(target.expand(found.points[found.weights == 0]).value).all()


@pytest.mark.parametrize(
    ("name", "sampler"),
    [
        ("correlated", "importance"),
        ("two modes", "mixture_importance"),
        ("banana", "mixture_importance"),
        ("skewed in 30 dimensions", "hmc"),
        ("near bounds in 14 dimensions", "importance"),
    ],
)
def test_the_cheapest_sampler_that_works_is_chosen(name, sampler):
    assert KNOWN[name].sample(seed=2).sampler == sampler


def test_a_spike_with_no_mass_gives_way_to_the_best_start():
    def spiked(x):
        """Infinite at 0, where it is as narrow as a power of the distance makes it."""
        return normal(x).sum(axis=1) - 2 * np.log(np.vecdot(x, x))

    known = Known(spiked, [[20.0] * 8, [0.7] * 8], [0] * 8, [1] * 8)
    target = Unconstrained(known, known.region, np.array(known.starts))
    climbs = climb_to_modes(target, np.zeros(2, dtype=np.intp))
    assert np.abs(climbs.point).max() < 1e-4
    after_long_climbs = replace(climbs, iterations=np.full(2, 60))
    assert at_modes(Density(target, 1.0), after_long_climbs).centres.tolist() == [[0.7] * 8]


def test_reported_errors_match_the_spread_over_seeds():
    target = KNOWN["skewed"]
    runs = [target.sample(seed) for seed in range(40)]
    misses = np.array([(run.summary.mean - target.mean) / run.summary.mcse for run in runs])
    assert 1 / 1.5 < np.sqrt(np.mean(misses**2)) < 1.5
    misses = np.array([run.log_evidence / run.log_evidence_error for run in runs])
    assert 1 / 1.5 < np.sqrt(np.mean(misses**2)) < 1.5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("df", [1, 2, 3, 5])
def test_a_moment_is_given_only_where_it_exists(df, seed):
    summary = student(df).sample(seed).summary
    assert np.isfinite(summary.mean[0]) == (df > 1)
    assert np.isfinite(summary.sd[0]) == (df > 2)
    three_errors = 3 * np.sqrt(0.025 * 0.975 / 2000)
    assert stats.t.cdf(summary.interval[0], df) == pytest.approx([0.025, 0.975], abs=three_errors)


def test_a_lognormal_tail_keeps_its_moments():
    standard = Known(lambda x: normal(x[:, 0]), [[0]], [0], [1])
    summary = standard.sample(0, values=lambda points: np.exp(1.2 * points)).summary
    assert summary.mean[0] == pytest.approx(stats.lognorm.mean(1.2), rel=0.02)
    assert summary.sd[0] == pytest.approx(stats.lognorm.std(1.2), rel=0.1)


@pytest.mark.parametrize("name", ["correlated", "skewed in 30 dimensions"])
def test_steps_constants_and_undefined_quantities_do_not_stall_sampling(name):
    target = KNOWN[name]

    def values(points):
        z = (points[:, 0] - target.mean[0]) / target.sd[0]
        infinite = np.where(z > 1, np.inf, z)
        return np.column_stack((z > 0, z < -3, z * 0 + 7, np.log(z), infinite, np.log(z + 40)))

    found = target.sample(3, values=values)
    summary = found.summary
    assert len(found.points) < 25_000
    assert summary.mean[2] == 7
    assert summary.sd[2] == 0
    assert np.isnan([summary.mean[3], summary.median[3], summary.sd[4]]).all()
    assert not np.isfinite(summary.mean[4])
    assert np.isfinite([summary.median[4], *summary.sd[[0, 1, 5]]]).all()


@pytest.mark.parametrize(("shape", "is_spared"), [(1e5, True), (3.0, False)])
def test_a_costly_density_is_interpolated_only_where_that_is_exact(shape, is_spared):
    plain, evaluated = log_gammas(2, shape), []

    def counted(points):
        evaluated.append(len(points))
        return plain.log_density(points)

    found = replace(plain, log_density=counted, starts=[plain.mean]).sample(0, cost=1e6)
    assert (sum(evaluated) < 400) == is_spared
    assert (np.abs(found.summary.mean - plain.mean) < 4.5 * found.summary.mcse).all()
    assert abs(found.log_evidence) < 4.5 * found.log_evidence_error


def test_annealed_evidence_is_right_to_its_stated_error(monkeypatch):
    monkeypatch.setattr(bridge, "_DIRECT_ERROR", 0.0)
    found = log_gammas(20, 1.0).sample(0, min_ess=500)
    assert found.sampler == "hmc"
    assert abs(found.log_evidence) < 4 * found.log_evidence_error < 0.6


@pytest.mark.parametrize("leaps", [1, 2, 3, 6])
def test_a_whitened_gaussian_accepts_steps_of_any_length(leaps):
    sds, rng = np.geomspace(0.1, 10, 50), np.random.default_rng(0)
    target = Known(lambda x: normal(x, 3, sds).sum(axis=1), [], [], [])
    whitened = Whitened(target, Whitening.of(np.full(50, 3.0), np.diag(sds), np.dtype(float)))
    state = State.at(whitened, rng.normal(size=(20, 50)))
    moved = transition(whitened, state, step=1.3, leaps=leaps, rng=rng)
    assert moved.acceptance == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("leaps", [2, 3, 5])
def test_a_transition_keeps_a_skewed_density(leaps):
    rng = np.random.default_rng(0)
    target = log_gammas(1, 1.0)
    state = State.at(target, np.log(rng.exponential(size=(50_000, 1))))
    moved = transition(target, state, step=0.8, leaps=leaps, rng=rng)
    assert 0.5 < moved.acceptance.mean() < 0.97
    assert stats.kstest(np.exp(moved.state.points[:, 0]), "expon").pvalue > 0.01


def test_normals_in_single_precision_are_normal_and_independent():
    normals = standard_normals((3, 33_333), np.dtype(np.float32), np.random.default_rng(0)).ravel()
    assert stats.kstest(normals, "norm").pvalue > 0.01
    cosines, sines = normals[:49_999], normals[50_000:]
    assert stats.pearsonr(cosines**2, sines**2).pvalue > 0.01


def test_smoothing_lowers_the_error_of_quantiles_and_leaves_counts_and_jumps_alone():
    def values(points):
        z = points.sum(axis=1) / np.sqrt(2)
        return np.column_stack((np.exp(z / 2), np.round(300 * z), z + (z > 2.2)))

    standard = Known(lambda x: normal(x).sum(axis=1), [[0.1, 0.1]], [0, 0], [1, 1])
    runs = [standard.sample(seed, values=values) for seed in range(40)]
    smooth = np.array([run.summary.interval for run in runs])
    plain = np.array(
        [
            np.quantile(run.values, [0.025, 0.975], 0, weights=run.weights, method="inverted_cdf").T
            for run in runs
        ]
    )
    truth = stats.lognorm.interval(0.95, 0.5)
    assert np.mean((smooth[:, 0] / truth - 1) ** 2) < 0.85 * np.mean((plain[:, 0] / truth - 1) ** 2)
    assert (smooth[:, 1] % 1 == 0).all()
    assert (smooth[:, 2, 1] == plain[:, 2, 1]).all()


def test_a_large_min_ess_is_met():
    assert KNOWN["skewed"].sample(0, min_ess=50_000).summary.least_ess >= 50_000


def test_a_density_that_is_nowhere_positive_is_refused():
    with pytest.raises(NotConverged):
        Known(lambda x: np.full(len(x), -np.inf), [[0]], [0], [1]).sample(0)


@pytest.mark.parametrize("name", ["piled on bounds", "simplex"])
def test_derivatives_in_free_coordinates_match_differences(name):
    target = KNOWN[name]
    free = Unconstrained(target, target.region, np.array(target.starts, dtype=float))
    point = np.array([[0.3, -0.6]])
    found = free.expand(point, 2)
    differenced = Known(lambda y: free.expand(y).value, [], [], []).expand(point, 2)
    assert found.gradient == pytest.approx(differenced.gradient, abs=1e-5)
    assert found.hessian == pytest.approx(differenced.hessian, abs=1e-3)


def test_each_lattice_has_one_point_in_every_slice_of_every_dimension():
    points = shifted_lattices(67, 3, 40, np.random.default_rng(0)).reshape(40, 3, 67)
    assert (np.sort((points * 67).astype(int), axis=2) == np.arange(67)).all()
