"""Pooling under the default priors, and normal groups with spreads of their own."""

import numpy as np
import pytest
from scipy import special, stats

from estimand.core.inference.groups.pooling.precision import LogPrecision
from estimand.core.numerics.interpolation import regressed
from tests.support import ok

PATH = "/v1/groups/bayes"
ROWS = [[5.1, 6.3, 4.4], [7.9, 8.4], [11.0], [-3.2, 14.9, 4.1, 9.5]]


def pooled(count, **body):
    return ok(PATH, {"pooling": "partial", "groups": np.arange(count)} | body)


def by_rows(rows, **body):
    groups = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
    return pooled(0, family="normal", observations=np.concatenate(rows), groups=groups, **body)


@pytest.mark.parametrize("rate", [1e-7, 1e-4, 0.1, 0.5, 1 - 1e-5])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_population_mean_follows_the_data_at_any_rate(family, rate):
    size = round(30 / min(rate, 1 - rate))
    events = round(rate * size) + np.array([-4, 5, 0, -1])
    column = {"trials" if family == "binomial" else "exposure": size}
    found = pooled(4, family=family, observations=events, **column)["population"]
    error = np.sqrt(rate * (1 - rate * (family == "binomial")) / (4 * size))
    assert found["population_mean"]["median"] == pytest.approx(rate, abs=error / 2)


def test_a_giant_group_does_not_set_the_prior_for_the_rest():
    events, trials = [10, 31, 18, 44, 25], [1e9, 100, 100, 100, 100]
    groups = pooled(5, family="binomial", observations=events, trials=trials)["groups"]
    found = [groups[g]["parameters"]["p"]["mean"] for g in "1234"]
    assert found == pytest.approx([0.31, 0.18, 0.44, 0.25], abs=0.01)


def test_two_precise_studies_give_the_population_mean_a_t_interval():
    reply = pooled(2, family="normal", observations=[0, 2], std_errors=1e-3, min_ess=50_000)
    # The prior sd^−1.05 adds 0.05 degrees of freedom.
    expected = stats.t(1.05, 1, 1.05**-0.5).interval(0.95)
    assert reply["population"]["population_mean"]["interval"] == pytest.approx(expected, rel=0.1)


def test_a_noisy_group_leans_on_the_others_unless_sigma_is_shared():
    n, means, sds = [5000] * 5 + [300], [1, 1.1, 0.9, 1.05, 0.95, 3], [5] * 5 + [40]
    body = {"family": "normal", "summary": {"n": n, "mean": means, "sd": sds}}
    own = pooled(6, **body)["groups"]["5"]["parameters"]
    assert own["mu"]["median"] == pytest.approx(1, abs=0.02)
    assert own["sigma"]["median"] == pytest.approx(40, rel=0.01)
    shared = pooled(6, prior={"sigma": {"family": "half_cauchy", "scale": 5}}, **body)
    assert list(shared["groups"]["5"]["parameters"]) == ["mu"]
    assert "sigma" in shared["population"]


def joint_density(rows, mean, sd, sigma, df):
    """Of the rows, mu and log sigma, on a grid of the last two."""
    mu, own = np.linspace(-25, 35, 1201)[:, None], np.geomspace(0.05, 400, 400)
    log = sum(stats.norm.logpdf(x, mu, own) for x in rows) + stats.norm.logpdf(mu, mean, sd)
    log += stats.invgamma.logpdf(own**2, df / 2, scale=df * sigma**2 / 2) + np.log(2 * own**2)
    return mu[:, 0], own, np.exp(log) * 0.05 * np.log(own[1] / own[0])


def test_own_spreads_match_quadrature():
    fixed = {"population_mean": 6, "population_sigma": 1.5, "population_sigma_df": 3}
    prior = {"population_sd": {"family": "lognormal", "mu": 0.5, "sigma": 0.5}}
    reply = by_rows(ROWS, fixed=fixed, prior=prior, draws=4000, seed=1, min_ess=100_000)
    scores, weights = special.roots_hermitenorm(9)
    grids = [[joint_density(r, 6, np.exp(0.5 + z / 2), 1.5, 3) for r in ROWS] for z in scores]
    (mu, sigma, _), joints = grids[0][0], np.array([[g[2] for g in row] for row in grids])
    evidences = joints.sum(axis=(2, 3))
    weights *= evidences.prod(axis=1) / np.sqrt(2 * np.pi)
    assert reply["log_evidence"] == pytest.approx(np.log(weights.sum()), abs=0.003)
    for group in range(4):
        joint = np.tensordot(weights / weights.sum() / evidences[:, group], joints[:, group], 1)
        result = reply["groups"][str(group)]
        for name, x, masses in (("mu", mu, joint.sum(axis=1)), ("sigma", sigma, joint.sum(axis=0))):
            found, below = result["parameters"][name], masses.cumsum() - masses / 2
            reached = np.interp([found["median"], *found["interval"]], x, below)
            assert reached == pytest.approx([0.5, 0.025, 0.975], abs=0.004)
            assert found["mean"] == pytest.approx(masses @ x, abs=0.01 * np.ptp(found["interval"]))
            drawn = np.interp(np.quantile(result["draws"][name], [0.1, 0.5, 0.9]), x, below)
            assert drawn == pytest.approx([0.1, 0.5, 0.9], abs=0.035)


def test_the_quadrature_over_a_groups_precision():
    rng = np.random.default_rng(0)
    shape, half_df = np.exp(rng.uniform(-3, 8, 60)), rng.choice([0, 0.5, 2, 50, 5000], 60)
    ratio = np.exp(rng.uniform(-6, 12, 60))
    parts = shape, half_df, half_df * np.exp(rng.normal(0, 1, 60)), ratio
    density = LogPrecision(*parts, (1 + ratio) * rng.normal(0, 2, 60) ** 2 / 2)
    u = np.linspace(-70, 8, 20_000)[:, None].repeat(60, axis=1)
    expected = special.logsumexp(density.log_density(u), axis=0) + np.log(u[1] - u[0])
    assert density.log_integral() == pytest.approx(expected, abs=5e-4)


def test_the_errors_of_many_like_groups_do_not_add_up():
    """Each of three rows, with next to no spread between their means."""
    density = LogPrecision(*np.array([[3.0], [1.0], [1.2], [0.01], [0.4]]))
    u = np.linspace(-70, 8, 20_000)[:, None]
    expected = special.logsumexp(density.log_density(u)) + np.log(u[1] - u[0])
    assert 20_000 * abs(density.log_integral(20_000) - expected) < 0.02


def test_many_groups_yield_to_a_far_prior_where_that_is_the_higher_mode():
    """At the groups' mean the prior costs 1,800; at its own, their spread costs about 1,000."""
    rng = np.random.default_rng(2)
    prior = {"population_mean": {"family": "normal", "mu": 60, "sigma": 1}}
    reply = by_rows(rng.normal(rng.normal(size=(250, 1)), 1, (250, 6)), prior=prior)
    assert reply["population"]["population_mean"]["median"] == pytest.approx(55.5, abs=1)


def test_many_groups_recover_the_population_of_their_spreads():
    rng = np.random.default_rng(1)
    n, sigma = rng.integers(2, 9, 400), 2 * np.sqrt(6 / rng.chisquare(6, 400))
    mu = rng.normal(10, 1.5, 400)
    reply = by_rows([rng.normal(*each) for each in zip(mu, sigma, n, strict=True)], level=0.9)
    truths = {"mean": 10, "sd": 1.5, "sigma": 2, "sigma_df": 6}
    for name, truth in truths.items():
        found = reply["population"][f"population_{name}"]
        assert abs(found["median"] - truth) < 3 * found["sd"]
    for name, truth in (("mu", mu), ("sigma", sigma)):
        low, high = np.array(
            [g["parameters"][name]["interval"] for g in reply["groups"].values()]
        ).T
        assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(("distance", "n", "groups"), [(500, 3, 60), (500, 30, 60), (12, 10, 300)])
def test_a_distant_group_is_not_taken_for_a_noisy_one(distance, n, groups):
    rng = np.random.default_rng(0)
    rows = [rng.normal(rng.normal(), rng.lognormal(0, 0.4), n) for _ in range(groups)]
    found = by_rows([distance + np.linspace(-1, 1, n), *rows])["groups"]["0"]["parameters"]
    assert found["mu"]["median"] == pytest.approx(distance, rel=0.05)
    assert found["sigma"]["median"] < 2


def test_a_constant_group_does_not_drag_sigma_to_zero():
    found = by_rows([[3.0] * 5 + [(0.1 + 0.2) * 10], [2, 4, 3, 5], [1, 3, 2, 4]])["groups"]["0"][
        "parameters"
    ]
    assert 0.5 < found["sigma"]["median"] < 3


@pytest.mark.parametrize("function", [lambda x: -(x**2).sum(axis=0) + x[0] ** 3 * x[1], np.abs])
def test_a_polynomial_stands_in_only_where_it_fits(function):
    points = np.random.default_rng(0).normal(size=(3, 2000))

    def values(x):
        return np.atleast_2d(function(x))[0]

    assert regressed(values, points, points) == pytest.approx(values(points), abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_a_prediction_has_its_rates_own_interval(seed):
    rows = {"observations": [0, 14, 9, 41, 3, 22], "exposure": [0.5, 6, 8, 12, 4, 9]}
    group = pooled(6, family="poisson", predict={}, seed=seed, **rows)["groups"]["0"]
    rate, (prediction,) = group["parameters"]["rate"], group["predictions"]
    assert prediction["mean_interval"] == pytest.approx(rate["interval"], rel=0.01)
    assert prediction["mean"] == pytest.approx(rate["mean"], rel=0.002)
