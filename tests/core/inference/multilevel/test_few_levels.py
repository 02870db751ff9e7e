"""Intervals with random effects, against the analysis of variance and against brute force."""

import numpy as np
import pytest
from scipy import optimize, stats

from tests.support import call, ok

SD = "g.sd[intercept]"
LEVELS, EACH = 6, 5
G = np.arange(LEVELS).repeat(EACH)


def balanced(seed=3, sd=1.5):
    rng = np.random.default_rng(seed)
    y = rng.normal(0, sd, LEVELS)[G] + 0.8 * (G % 2) + rng.normal(size=len(G))
    return {"family": "normal", "observations": y, "random": {"g": {"labels": G}}}


def restricted_deviance(y, x, covariance):
    inverse = np.linalg.inv(covariance)
    information = x.T @ inverse @ x
    residuals = y - x @ np.linalg.solve(information, x.T @ inverse @ y)
    logs = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    return logs + residuals @ inverse @ residuals


def cut(n, k):
    """On the deviance, where a spread is estimated."""
    return n * np.log1p(stats.t.ppf(0.975, n - k) ** 2 / (n - k))


@pytest.mark.parametrize("reml", [False, True])
def test_a_predictor_of_the_levels_gets_the_t_test_on_their_means(reml):
    body = balanced() | {"predictors": {"arm": G % 2}, "reml": reml}
    means = body["observations"].reshape(LEVELS, EACH).mean(axis=1)
    test = stats.ttest_ind(means[1::2], means[::2])
    found = ok("/v1/mle", body)["parameters"]["coef[arm]"]
    assert found["interval"] == pytest.approx(test.confidence_interval(), rel=3e-3)
    assert found["p_value"] == pytest.approx(test.pvalue, rel=5e-3)


def test_a_predictor_within_levels_gets_the_paired_t_test():
    rng, g, after = np.random.default_rng(0), np.arange(7).repeat(2), np.tile([0, 1], 7)
    y = rng.normal(0, 3, 7)[g] + after + rng.normal(size=14)
    body = {"observations": y, "predictors": {"after": after}, "random": {"g": {"labels": g}}}
    found = ok("/v1/mle", {"family": "normal", **body})["parameters"]["coef[after]"]
    assert found["p_value"] == pytest.approx(stats.ttest_rel(y[1::2], y[::2]).pvalue, rel=1e-2)


def test_an_intraclass_correlation_has_its_restricted_profile():
    body = balanced() | {"derived": {"icc": f"{SD}**2 / ({SD}**2 + sigma**2)"}}
    y, x = body["observations"], np.ones((len(G), 1))

    def profile(icc):
        shape = icc * (G[:, None] == G) + (1 - icc) * np.eye(len(G))
        return optimize.minimize_scalar(lambda s: restricted_deviance(y, x, np.exp(s) * shape)).fun

    least = optimize.minimize_scalar(profile, bounds=(0, 0.99)).fun
    ends = ok("/v1/mle", body)["derived"]["icc"]["interval"]
    assert [profile(end) - least for end in ends] == pytest.approx([cut(30, 3)] * 2, rel=5e-3)


def test_an_sd_of_0_is_a_boundary_with_room_above_it():
    body = balanced(sd=0) | {"derived": {"icc": f"{SD}**2 / ({SD}**2 + sigma**2)"}}
    body["observations"] -= body["observations"].reshape(LEVELS, EACH).mean(axis=1)[G]
    reply = ok("/v1/mle", body | {"random_effects": True})
    assert [warning["code"] for warning in reply["warnings"]] == ["boundary"]
    for found in (reply["parameters"][SD], reply["derived"]["icc"]):
        assert (found["estimate"], found["std_error"], found["interval"][0]) == (0, None, 0)
        assert found["interval"][1] > 0.05
    assert reply["random_effects"]["g"]["0"]["intercept"]["std_error"] > 0.1


def with_slopes(origin, slope_sd, slopes=("x",)):
    rng, g = np.random.default_rng(2), np.arange(12).repeat(6)
    x, u = rng.normal(size=(2, len(g)))
    effects = rng.normal(0, [1.0, slope_sd, 0.8], (12, 3))[g]
    y = effects[:, 0] + effects[:, 1] * x + effects[:, 2] * u * ("u" in slopes)
    return {
        "family": "normal",
        "observations": y + rng.normal(0, 0.6, len(g)),
        "predictors": {"x": x + origin, "u": u},
        "random": {"g": {"labels": g, "slopes": list(slopes)}},
    }


def test_a_slope_on_calendar_years_has_the_sd_and_interval_of_a_centred_one():
    centred, years = (ok("/v1/mle", with_slopes(origin, 0.7)) for origin in (0, 2010))
    assert years["log_likelihood"] == pytest.approx(centred["log_likelihood"], abs=1e-6)
    for name in ("g.sd[x]", "coef[x]", "sigma"):
        expected = centred["parameters"][name]["interval"]
        assert years["parameters"][name]["interval"] == pytest.approx(expected, rel=2e-3)


def test_a_correlation_may_be_anything_where_one_of_its_sds_may_be_0():
    found = ok("/v1/mle", with_slopes(50, 0.0))["parameters"]
    assert found["g.sd[x]"]["interval"][0] == 0
    assert found["g.cor[intercept,x]"]["interval"] == [-1, 1]


def test_three_effects_report_correlations_that_do_not_depend_on_their_order():
    body = with_slopes(0, 0.7, ("x", "u")) | {"derived": {"twice": "2 * g.cor[x,u]"}}
    reply, other = ok("/v1/mle", body), ok("/v1/mle", with_slopes(0, 0.7, ("u", "x")))
    found, expected = reply["parameters"]["g.cor[x,u]"], other["parameters"]["g.cor[u,x]"]
    assert found["interval"] == pytest.approx(expected["interval"], abs=2e-3)
    first, second, partial = (
        reply["parameters"][f"g.{name}"]["estimate"]
        for name in ("cor[intercept,x]", "cor[intercept,u]", "partial_cor[x,u]")
    )
    true = first * second + partial * np.sqrt((1 - first**2) * (1 - second**2))
    assert found["estimate"] == pytest.approx(true)
    assert reply["derived"]["twice"]["estimate"] == pytest.approx(2 * true)


def test_the_average_information_reaches_the_closed_form_of_many_levels():
    rng, levels = np.random.default_rng(0), 16_000
    y = rng.normal(0, 0.7, (levels, 1)) + rng.normal(size=(levels, 3))
    random = {"g": {"labels": np.arange(levels).repeat(3)}}
    found = ok("/v1/mle", {"family": "normal", "observations": y.ravel(), "random": random})
    within, between = y.var(axis=1, ddof=1).mean(), y.mean(axis=1).var()
    sd = np.sqrt(between - within / 3)
    error = np.sqrt((2 * between**2 + within**2 / 9) / levels) / (2 * sd)
    assert found["parameters"][SD]["estimate"] == pytest.approx(sd, rel=1e-5)
    assert found["parameters"][SD]["std_error"] == pytest.approx(error, rel=2e-3)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"robust": True}, "/robust"),
        ({"interval_method": "bootstrap"}, "/interval_method"),
        ({"components": 2}, "/random"),
        ({"random": None, "random_effects": True}, "/random_effects"),
        ({"predict": {"random": {"h": [1]}}}, "/predict/random/h"),
        ({"family": "bernoulli", "observations": G % 2}, "level of g has only successes"),
        ({"observations": G * 1.5}, "fit every row exactly"),
        ({"predictors": {"arm": G % 2}, "random": {"g": {"labels": G % 2}}}, "each level of g"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(change, named):
    status, reply = call("/v1/mle", balanced() | change)
    assert status == 422
    assert named in reply["detail"]


@pytest.mark.parametrize("levels", [30, 60, 120, 240])
@pytest.mark.parametrize("sd", [0.35, 0.5, 0.7])
def test_an_sd_has_walds_interval_only_where_its_own_ends_are_the_profiles(levels, sd):
    rng, g = np.random.default_rng(levels), np.arange(levels).repeat(3)
    y = rng.normal(0, sd, levels)[g] + rng.normal(size=len(g))
    body = {"family": "normal", "observations": y, "random": {"g": {"labels": g}}, "reml": True}
    default = ok("/v1/mle", body)["parameters"][SD]["interval"]
    low, high = ok("/v1/mle", body | {"interval_method": "profile"})["parameters"][SD]["interval"]
    assert default == pytest.approx([low, high], abs=0.04 * (high - low))
