"""`zeros` from end to end. Expected values come from algebra, or from SciPy's optimiser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from tests.support import call, ok

RNG = np.random.default_rng(4)
BOUGHT = RNG.random(120) < 0.3
REVENUE = BOUGHT * RNG.lognormal(3, 0.8, 120)
COUNTS = BOUGHT * RNG.poisson(2.5, 120)
SPENT, ZEROS = REVENUE[BOUGHT], int((~BOUGHT).sum())
HURDLE = {"family": "lognormal", "zeros": "hurdle", "observations": REVENUE}


def estimates(reply):
    return [summary["estimate"] for summary in reply["parameters"].values()]


def maximum(log_likelihood, start):
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxfev": 5000}
    found = optimize.minimize(
        lambda at: -log_likelihood(*at), start, method="Nelder-Mead", options=options
    )
    return found.x, -found.fun


@pytest.mark.parametrize("zeros", ["inflated", "hurdle"])
def test_counts_with_exposure(zeros):
    exposure = np.linspace(0.5, 2, len(COUNTS))

    def log_likelihood(rate, p):
        law = stats.poisson(rate * exposure)
        own = law.pmf(COUNTS) if zeros == "inflated" else law.pmf(COUNTS) / law.sf(0) * (COUNTS > 0)
        return np.log((1 - p) * own + p * (COUNTS == 0)).sum()

    body = {"family": "poisson", "zeros": zeros, "observations": COUNTS, "exposure": exposure}
    reply, (point, top) = ok("/v1/mle", body), maximum(log_likelihood, [2, 0.6])
    assert_allclose(estimates(reply), point, rtol=1e-6)
    assert reply["log_likelihood"] == pytest.approx(top)


def test_a_hurdle_has_the_exact_intervals_of_its_parts():
    found = ok("/v1/mle", HURDLE)["parameters"]
    assert_allclose(found["p_zero"]["interval"], stats.binomtest(ZEROS, 120).proportion_ci())
    assert_allclose(
        found["mu"]["interval"], stats.ttest_1samp(np.log(SPENT), 0).confidence_interval()
    )


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_amounts_in_any_unit(unit):
    reply = ok("/v1/mle", HURDLE | {"family": "gamma", "observations": REVENUE * unit})
    shape, _, scale = stats.gamma.fit(SPENT, floc=0)
    assert_allclose(estimates(reply), [shape, 1 / scale / unit, scale * unit, ZEROS / 120], 1e-6)


def test_censoring_holds_the_atom_only_below_a_limit():
    """Some rows are known to be at most 10, which a zero is; others to be above 0."""
    index = np.arange(120)
    left, right = (REVENUE <= 10) & (index % 2 == 0), BOUGHT & (index % 6 == 1)
    exact = ~(left | right)

    def log_likelihood(mu, sigma, p):
        law = stats.lognorm(sigma, scale=np.exp(mu))
        rows = np.where(REVENUE == 0, p, (1 - p) * law.pdf(REVENUE))[exact]
        censored = left.sum() * np.log(p + (1 - p) * law.cdf(10)) + right.sum() * np.log(1 - p)
        return np.log(rows).sum() + censored

    observations = np.where(left, 10, np.where(right, 0, REVENUE))
    body = {"observations": observations, "left_censored": left, "right_censored": right}
    reply = ok("/v1/mle", HURDLE | body | {"truncation": {"lower": 0}})
    point, top = maximum(log_likelihood, [3, 0.8, 0.7])
    assert_allclose(np.delete(estimates(reply), 2), point, rtol=1e-5)
    assert reply["log_likelihood"] == pytest.approx(top)


def test_too_few_zeros_are_a_boundary():
    reply = ok(
        "/v1/mle", {"family": "poisson", "zeros": "inflated", "observations": [0, 2, 2, 1, 2]}
    )
    assert estimates(reply) == [pytest.approx(1.4), 0]
    assert [warning["code"] for warning in reply["warnings"]] == ["boundary"]


def test_the_posterior_is_exact_and_can_be_sent_back():
    prior = {"rate": {"family": "gamma", "shape": 2, "rate": 30}}
    body = HURDLE | {"family": "exponential", "prior": prior}
    whole = ok("/v1/bayes", body)
    assert whole["posterior"] == {
        "rate": {
            "family": "gamma",
            "shape": 2 + len(SPENT),
            "rate": pytest.approx(30 + SPENT.sum()),
        },
        "p_zero": {"family": "beta", "alpha": 1 + ZEROS, "beta": 1 + len(SPENT)},
    }
    shape = 2 + len(SPENT)
    amounts = special.gammaln(shape) - shape * np.log(30 + SPENT.sum()) + 2 * np.log(30)
    assert whole["log_evidence"] == pytest.approx(amounts + special.betaln(1 + ZEROS, shape - 1))

    first = ok("/v1/bayes", HURDLE | {"observations": REVENUE[:50]})
    second = ok("/v1/bayes", HURDLE | {"observations": REVENUE[50:], "prior": first["posterior"]})
    for name, summary in ok("/v1/bayes", HURDLE)["parameters"].items():
        assert_allclose(second["parameters"][name]["interval"], summary["interval"])


def test_a_new_row_under_the_exact_posterior():
    """It is 0 with the mean of p_zero's beta, and otherwise its logarithm is Student's t."""
    (found,) = ok("/v1/bayes", HURDLE | {"predict": {"at": [0, 30], "quantiles": [0.5]}})[
        "predictions"
    ]
    logs, p = np.log(SPENT), (ZEROS + 1) / 122
    law = stats.t(len(logs) - 1, logs.mean(), logs.std(ddof=1) * np.sqrt(1 + 1 / len(logs)))
    assert_allclose(found["cdf"], [p, p + (1 - p) * law.cdf(np.log(30))], atol=0.003)
    assert_allclose(found["interval"], [0, np.exp(law.ppf(1 - 0.025 / (1 - p)))], rtol=0.02)
    assert found["quantiles"] == [0]


def test_groups_are_compared_by_their_means():
    groups, rng, draws = np.arange(120) % 2, np.random.default_rng(0), []
    for rows in (REVENUE[::2], REVENUE[1::2]):
        logs = np.log(rows[rows > 0])
        variance = logs.var() * len(logs) / rng.chisquare(len(logs) - 1, 400_000)
        mu = rng.normal(logs.mean(), np.sqrt(variance / len(logs)))
        share = rng.beta(len(logs) + 1, 61 - len(logs), len(mu))
        draws.append(share * np.exp(mu + variance / 2))
    body = HURDLE | {"groups": groups, "compare": {"baseline": "0"}}
    found, difference = ok("/v1/groups/bayes", body)["comparison"]["1"], draws[1] - draws[0]
    assert found["probability_best"] == pytest.approx((difference > 0).mean(), abs=0.01)
    expected = np.quantile(difference, [0.025, 0.975])
    assert_allclose(found["difference"]["interval"], expected, atol=0.03 * np.ptp(expected))


def test_stacked_groups_keep_their_own_priors_and_refusals():
    prior = {"rate": {"family": "gamma", "shape": 1, "rate": 9}}
    body = {"family": "exponential", "zeros": "hurdle", "observations": [0, 4, 0, 0, 0, 0]}
    body |= {"groups": list("aabbcc"), "group_priors": {"b": prior}}
    groups = ok("/v1/groups/bayes", body)["groups"]
    assert groups["a"]["posterior"]["rate"] == {"family": "gamma", "shape": 1, "rate": 4}
    assert groups["b"]["posterior"] == prior | {"p_zero": {"family": "beta", "alpha": 3, "beta": 1}}
    assert "no row is above 0" in str(groups["c"])


def test_misfit_suggests_zeros_and_then_falls_silent():
    body = {"family": "poisson", "observations": np.tile(COUNTS, 3)}
    assert '"zeros"' in ok("/v1/mle", body)["warnings"][-1]["message"]
    assert not ok("/v1/mle", HURDLE)["warnings"]
    assert not ok("/v1/mle", body | {"zeros": "inflated"})["warnings"]


@pytest.mark.parametrize(
    ("path", "change", "words"),
    [
        ("/v1/mle", {"zeros": None}, '"zeros": "hurdle"'),
        ("/v1/mle", {"family": "normal"}, "counts or of positive amounts"),
        ("/v1/mle", {"observations": [0, 0, 0]}, "Every observation is 0"),
        ("/v1/mle", {"family": "poisson", "zeros": "inflated", "observations": [0] * 9}, "is 0"),
        ("/v1/mle", {"observations": [0, 2, 2]}, "above 0 is the same"),
        ("/v1/mle", {"observations": [2, 3, 4], "truncation": {"lower": 1}}, "no zero to be seen"),
        ("/v1/bayes", {"family": "weibull", "observations": [0, 0, 3, 3]}, "rows are constant"),
        (
            "/v1/groups/bayes",
            {"family": "poisson", "observations": [0, 2], "groups": [1, 2], "pooling": "partial"},
            "cannot go with `zeros`",
        ),
    ],
)
def test_refusals(path, change, words):
    status, reply = call(path, HURDLE | change)
    assert status == 422
    assert words in reply["detail"]
