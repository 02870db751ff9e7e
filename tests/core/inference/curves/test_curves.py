import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

from tests.support import ok

RNG = np.random.default_rng(5)
LIVES = 10 * RNG.weibull(2, 40)
RUNNING = RNG.random(40) < 0.3
COIN = {"family": "bernoulli", "observations": [1] * 5 + [0] * 7}


def curves(method, /, **body):
    found = ok(f"/v1/{method}", body | {"curves": True})["curves"]
    parts = found["parameters"] | ({"fit": found["fit"]} if "fit" in found else {})
    return {name: {k: np.array(v) for k, v in part.items()} for name, part in parts.items()}


def unit_area(x, log_height):
    height = np.exp(log_height - np.max(log_height))
    return height / np.trapezoid(height, x)


@pytest.mark.parametrize("method", ["map", "bayes"])
def test_a_coin(method):
    p = curves(method, **COIN, prior={"p": {"family": "beta", "alpha": 2, "beta": 3}})["p"]
    assert p["prior"] == pytest.approx(stats.beta.pdf(p["x"], 2, 3))
    assert p["likelihood"] == pytest.approx(stats.beta.pdf(p["x"], 6, 8), rel=2e-3)
    assert p["posterior"] == pytest.approx(stats.beta.pdf(p["x"], 7, 10), rel=2e-3)


def test_the_grid_spans_a_likelihood_and_a_posterior_that_disagree():
    prior = {"mu": {"family": "normal", "mu": 0, "sigma": 0.1}}
    mu = curves("bayes", family="normal", observations=[20], fixed={"sigma": 1}, prior=prior)["mu"]
    assert mu["likelihood"] == pytest.approx(stats.norm.pdf(mu["x"], 20), abs=1e-3)
    assert np.trapezoid(mu["posterior"], mu["x"]) == pytest.approx(1, abs=0.02)


def test_all_heads_rises_to_the_edge():
    p = curves("mle", family="bernoulli", observations=[1] * 8)["p"]
    assert p["x"][-1] > 0.999
    assert p["likelihood"] == pytest.approx(unit_area(p["x"], 8 * np.log(p["x"])))


def test_a_profile_maximises_over_the_other_parameter():
    shape = curves("mle", family="weibull", observations=LIVES)["shape"]
    k = shape["x"][:, None]
    scale = np.mean(LIVES**k, axis=1, keepdims=True) ** (1 / k)
    expected = unit_area(shape["x"], stats.weibull_min.logpdf(LIVES, k, scale=scale).sum(axis=1))
    assert shape["likelihood"] == pytest.approx(expected, rel=1e-3)


def test_a_profile_where_the_support_moves():
    upper = curves("mle", family="uniform", observations=LIVES)["upper"]
    expected = unit_area(upper["x"], -40 * np.log(upper["x"] - LIVES.min()))
    assert upper["likelihood"] == pytest.approx(expected)


def test_the_profile_of_an_intercept_far_from_the_data():
    year = 2000 + RNG.normal(size=40)
    wins = (RNG.random(40) < special.expit(year - 2000)).astype(int)
    found = curves("mle", family="bernoulli", observations=wins, predictors={"t": year})
    x, height = found["intercept"]["x"][::10], found["intercept"]["likelihood"][::10]

    def best(intercept):
        def loss(centre):
            eta = intercept + (centre - intercept) / 2000 * year
            return np.sum(np.logaddexp(0, eta) - wins * eta)

        return -optimize.minimize_scalar(loss).fun

    assert np.ptp(np.log(height) - [best(value) for value in x]) < 2e-3


def test_aliases_carry_their_jacobians():
    prior = {"joint": {"family": "normal_inverse_gamma", "mu": 8, "precision": 2, "shape": 3}}
    prior["joint"]["scale"] = 40
    found = curves("bayes", family="normal", observations=LIVES, prior=prior)
    law, sigma = stats.invgamma(3, scale=40), found["sigma"]["x"]
    assert found["variance"]["prior"] == pytest.approx(law.pdf(found["variance"]["x"]))
    assert found["sigma"]["prior"] == pytest.approx(2 * sigma * law.pdf(sigma**2))
    assert found["mu"]["prior"] == pytest.approx(
        stats.t.pdf(found["mu"]["x"], 6, 8, (20 / 3) ** 0.5)
    )


def test_a_joint_prior_on_the_main_equation_alone():
    x = np.linspace(-1, 1, 40)
    joint = {"family": "multivariate_normal", "names": ["intercept", "coef[x]"], "mu": [9, 0]}
    prior = {
        "joint": joint | {"covariance": [[4, 0], [0, 1]]},
        "sigma": {"family": "lognormal", "mu": 1, "sigma": 1},
    }
    body = {"family": "normal", "observations": LIVES, "predictors": {"x": x}, "prior": prior}
    found = curves("bayes", **body, equations={"sigma": ["x"]})
    assert found["intercept"]["prior"] == pytest.approx(
        stats.norm.pdf(found["intercept"]["x"], 9, 2)
    )
    assert set(found["sigma.intercept"]) >= {"x", "posterior"}


def test_sampled_densities_follow_the_exact_ones():
    body = {"family": "normal", "observations": LIVES, "predictors": RNG.normal(size=(40, 3))}
    exact, sampled = curves("bayes", **body), curves("bayes", **body, method="monte_carlo")
    for name, found in sampled.items():
        expected = np.interp(found["x"], exact[name]["x"], exact[name]["posterior"])
        assert found["posterior"] == pytest.approx(expected, abs=0.06 * expected.max()), name


def test_labels():
    found = curves("bayes", family="categorical", observations=list("aaaabbc"))
    assert "fit" not in found
    b = found["p[b]"]
    assert b["prior"] == pytest.approx(stats.beta.pdf(b["x"], 1, 2))
    assert b["likelihood"] == pytest.approx(stats.beta.pdf(b["x"], 3, 6), rel=5e-3)


def test_no_maximum_means_no_likelihood():
    found = curves(
        "map", family="bernoulli", observations=[0, 0, 1, 1], predictors={"x": [1, 2, 3, 4]}
    )
    assert set(found["coef[x]"]) == {"x", "prior", "posterior"}


def test_many_parameters_are_not_all_drawn():
    found = curves(
        "mle",
        family="normal",
        observations=RNG.normal(size=90),
        predictors=RNG.normal(size=(90, 60)),
    )
    assert "sigma" in found
    assert len(found) == 25


@pytest.mark.parametrize("method", ["mle", "map", "bayes"])
def test_counts_with_weights(method):
    fit = curves(method, family="poisson", observations=[0, 1, 4], weights=[2, 5, 1])["fit"]
    assert fit["x"].tolist() == [0, 1, 2, 3, 4, 5]
    assert fit["empirical_cdf"] == pytest.approx(np.array([2, 7, 7, 7, 8, 8]) / 8)
    assert fit["cdf"] == pytest.approx(fit["density"].cumsum())
    assert ((fit["cdf_low"] < fit["cdf"]) & (fit["cdf"] < fit["cdf_high"])).all()


def test_the_band_of_an_exponential_is_exact():
    fit = curves("mle", family="exponential", observations=LIVES)["fit"]
    low, high = stats.gamma.ppf([0.025, 0.975], 40) / LIVES.sum()
    assert fit["cdf_low"] == pytest.approx(-np.expm1(-low * fit["x"]))
    assert fit["cdf_high"] == pytest.approx(-np.expm1(-high * fit["x"]))


@pytest.mark.parametrize("entry", [None, LIVES * RNG.random(40) * (np.arange(40) % 2)])
def test_kaplan_meier_matches_statsmodels(entry):
    truncation = None if entry is None else {"lower": entry}
    body = {"observations": LIVES, "right_censored": RUNNING, "truncation": truncation}
    fit = curves("mle", family="weibull", **body)["fit"]
    steps = sm.SurvfuncRight(LIVES, ~RUNNING, entry=entry)
    surviving = np.append(1, steps.surv_prob)[steps.surv_times.searchsorted(fit["x"], "right")]
    assert fit["empirical_cdf"] == pytest.approx(1 - surviving)


def test_left_censoring_matches_the_reversed_kaplan_meier():
    below = RUNNING & (LIVES.min() < LIVES)
    fit = curves("mle", family="lognormal", observations=LIVES, left_censored=below)["fit"]
    steps = sm.SurvfuncRight(-LIVES, ~below)
    expected = np.append(1, steps.surv_prob)[steps.surv_times.searchsorted(-fit["x"])]
    assert fit["empirical_cdf"] == pytest.approx(expected, abs=1e-4)


def test_binned_rows():
    body = {"observations": [0, 2, 5], "interval_upper": [2, 5, 9], "weights": [3, 5, 2]}
    fit = curves("mle", family="gamma", **body)["fit"]
    expected = np.array([0, 0.3, 0.8, 1])[np.searchsorted([2, 5, 9], fit["x"], "right")]
    assert fit["empirical_cdf"] == pytest.approx(expected)


def test_the_fit_is_conditional_on_truncation():
    seen = LIVES[(LIVES > 4) & (LIVES < 14)]
    body = {"family": "normal", "observations": seen, "truncation": {"lower": 4, "upper": 14}}
    body["fixed"] = {"sigma": 4}
    mu, fit = ok("/v1/mle", body)["parameters"]["mu"]["estimate"], curves("mle", **body)["fit"]
    law = stats.truncnorm((4 - mu) / 4, (14 - mu) / 4, mu, 4)
    assert fit["cdf"] == pytest.approx(law.cdf(fit["x"]))
    assert fit["density"][1:-1] == pytest.approx(law.pdf(fit["x"][1:-1]))


def test_rows_with_different_distributions_have_no_single_fit():
    assert "fit" not in curves("mle", family="poisson", observations=[1, 4], exposure=[1, 2])


def test_each_ranked_family_has_its_curve_on_the_same_data():
    body = {"observations": LIVES, "families": ["weibull", "gev"], "curves": True}
    ranked = ok("/v1/select", body)["continuous"]
    assert len(ranked) == 2
    for result in ranked:
        fit = result["curves"]["fit"]
        assert fit["empirical_cdf"] == pytest.approx(stats.ecdf(LIVES).cdf.evaluate(fit["x"]))


def test_a_histogram_is_drawn_at_its_edges_and_finely_enough_for_a_log_axis():
    histogram = {"upper": [2, 10, 100, 1000, None], "counts": [10, 40, 30, 15, 5]}
    fit = curves("mle", family="lognormal", histogram=histogram)["fit"]
    assert fit["edges"].tolist() == [2, 10, 100, 1000]
    shares = fit["empirical_cdf"][np.isin(fit["x"], fit["edges"])]
    assert shares == pytest.approx([0.1, 0.5, 0.8, 0.95], abs=1e-6)
    assert np.diff(np.log(fit["x"])).max() < 0.15
