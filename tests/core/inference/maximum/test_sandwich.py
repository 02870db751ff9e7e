"""Sandwich errors, against refits that leave each cluster out, and dense algebra."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import linalg, stats

from tests.support import call, codes, ok


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def fit(family, y, x=None, **fields):
    predictors = {} if x is None else {"predictors": x}
    return ok("/v1/mle", {"family": family, "observations": y} | predictors | fields)


def column(reply, field):
    named = reply["parameters"].items()
    return [p[field] for name, p in named if name.startswith(("intercept", "coef"))]


def jackknife_errors(design, y, labels):
    whole = np.linalg.lstsq(design, y)[0]
    moves = [np.linalg.lstsq(design[labels != g], y[labels != g])[0] - whole for g in set(labels)]
    return np.sqrt(np.square(moves).sum(axis=0) * (1 - 1 / len(moves)))


def satterthwaite(design, labels):
    """Of each coefficient, from the n × n matrices. Labels are sorted."""
    residual = np.eye(len(design)) - design @ np.linalg.pinv(design)
    members = labels == np.unique(labels)[:, None]
    inflation = linalg.block_diag(*(np.linalg.inv(residual[np.ix_(m, m)]) for m in members))
    forms = [(members * row) @ residual for row in np.linalg.pinv(design) @ inflation]
    return np.array([np.sum(f**2) ** 2 / np.sum((f @ f.T) ** 2) for f in forms])


@pytest.mark.parametrize("sizes", [[1] * 25, [1, 2, 3, 5, 8, 12, 30], [2] * 700])
def test_least_squares_gets_the_jackknife_and_its_degrees_of_freedom(sizes, rng):
    labels = np.arange(len(sizes)).repeat(sizes)
    x = rng.lognormal(sigma=0.7, size=(len(labels), 2))
    y, design = rng.normal(x[:, 0], x[:, 1]), sm.add_constant(x)
    reply = fit("normal", y, x, clusters=labels)
    errors, estimates = jackknife_errors(design, y, labels), np.array(column(reply, "estimate"))
    # Past about a thousand rows, clusters of little leverage are approximated.
    rtol = 1e-8 if len(y) < 1000 else 1e-3
    np.testing.assert_allclose(column(reply, "std_error"), errors, rtol=rtol)
    t = stats.t(satterthwaite(design, labels))
    reach = np.array(column(reply, "interval"))[:, 1] - estimates
    np.testing.assert_allclose(reach, t.ppf(0.975) * errors, rtol=rtol)
    if len(y) < 1000:
        expected = 2 * t.sf(np.abs(estimates) / errors)
        np.testing.assert_allclose(column(reply, "p_value"), expected, rtol=1e-5)


def test_equal_clusters_give_the_t_test_on_their_means(rng):
    y = rng.normal(size=(5, 4))
    mu = fit("normal", y.ravel(), clusters=np.arange(5).repeat(4))["parameters"]["mu"]
    assert mu["interval"] == pytest.approx(stats.ttest_1samp(y.mean(1), 0).confidence_interval())


@pytest.mark.parametrize("family", ["normal", "weibull", "poisson", "categorical"])
@pytest.mark.parametrize("clustered", [False, True])
def test_weights_are_the_rows_written_out(family, clustered, rng):
    x, y, weights = rng.normal(size=40), rng.integers(1, 4, 40), rng.integers(1, 5, 40)
    labels = np.arange(40) % 8

    def intervals(rows, **fields):
        fields |= {"clusters": labels[rows]} if clustered else {"robust": True}
        reply = fit(family, y[rows], {"x": x[rows]}, **fields)
        return [p["interval"] for p in reply["parameters"].values()]

    written_out = intervals(np.arange(40).repeat(weights))
    np.testing.assert_allclose(intervals(np.arange(40), weights=weights), written_out, rtol=1e-5)


def test_shares_get_the_error_of_a_mean_of_indicators(rng):
    y = rng.integers(3, size=50)
    found = [p["std_error"] for p in fit("categorical", y, robust=True)["parameters"].values()]
    assert found == pytest.approx([stats.sem(y == label) for label in range(3)])


def test_a_quantile_of_counts_follows_the_clustered_rate(rng):
    labels = np.arange(6).repeat(50)
    y = rng.poisson(rng.gamma(9, 10, 6)[labels])
    reply = fit("poisson", y, clusters=labels, derived={"top": "quantile(0.9)"})
    expected = stats.poisson.ppf(0.9, reply["parameters"]["rate"]["interval"])
    assert reply["derived"]["top"]["interval"] == expected.tolist()


def test_degrees_of_freedom_do_not_depend_on_units(rng):
    x, y = rng.lognormal(size=(15, 1)), rng.normal(size=15)
    small, plain = (
        column(fit("normal", y * unit, x, robust=True), "p_value") for unit in (1e-90, 1)
    )
    assert small == pytest.approx(plain)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_sampling_weights_on_any_scale(scale, rng):
    x, y, weights = rng.normal(size=(60, 2)), rng.normal(size=60), rng.uniform(0.5, 30, 60)
    peer = sm.WLS(y, sm.add_constant(x), weights).fit(cov_type="HC3")
    reply = fit("normal", np.r_[y, 99], np.r_[x, [[1, 1]]], sampling_weights=[*weights * scale, 0])
    assert reply["n"] == 60
    np.testing.assert_allclose(column(reply, "estimate"), peer.params, rtol=1e-9)
    np.testing.assert_allclose(column(reply, "std_error"), peer.bse * np.sqrt(59 / 60), rtol=1e-7)


def test_a_negative_sampling_weight_is_refused():
    request = {"family": "normal", "observations": [1, 2, 4], "sampling_weights": [1, -1, 2]}
    status, reply = call("/v1/mle", request)
    assert (status, "/sampling_weights/1" in reply["detail"]) == (422, True)


def test_each_group_has_its_own_sampling_weights(rng):
    y, weights = rng.normal(size=20), rng.uniform(1, 3, 20) * np.repeat([1e-6, 1.0], 10)
    request = {"family": "normal", "observations": y, "groups": np.repeat(["a", "b"], 10)}
    together = ok("/v1/groups/mle", request | {"sampling_weights": weights})["groups"]["a"]
    alone = fit("normal", y[:10], sampling_weights=weights[:10])
    assert together["aic"] == pytest.approx(alone["aic"])
    interval = alone["parameters"]["mu"]["interval"]
    assert together["parameters"]["mu"]["interval"] == pytest.approx(interval)


def test_a_saturated_model_has_no_sandwich():
    reply = fit("binomial", [412, 468], {"arm": ["a", "b"]}, trials=[8200, 8150], robust=True)
    assert column(reply, "std_error") == column(reply, "p_value") == [None, None]
    assert column(reply, "interval") == [[None, None]] * 2
    assert codes(reply) == ["no_residuals"]


@pytest.mark.parametrize("family", ["normal", "weibull"])
def test_only_what_a_lone_row_or_cluster_decides_is_null(family, rng):
    x, y = rng.normal(size=40), rng.lognormal(size=40)
    reply = fit(family, y, {"x": x, "g": ["a"] * 20 + ["b"] * 19 + ["c"]}, robust=True)
    assert [error is None for error in column(reply, "std_error")] == [False, False, False, True]
    assert "of coef[g=c], so" in reply["warnings"][0]["message"]
    assert reply["covariance"]["matrix"][3][3] is None

    sites = np.repeat(list("abcd"), 10)
    reply = fit(family, y, {"x": x, "site": sites}, clusters=sites)
    assert [error is None for error in column(reply, "std_error")] == [True, False, *[True] * 3]


def test_rows_that_agree_exactly_leave_no_residuals():
    reply = fit("poisson", [3, 3, 3, 1, 5, 9], {"g": list("aaabbb")}, robust=True)
    assert [error is None for error in column(reply, "std_error")] == [True, False]
    exact = fit("normal", [0.1, 0.2, 0.3, 0.4], {"x": [1, 2, 3, 4]}, robust=True)
    assert column(exact, "std_error") == [None, None]
