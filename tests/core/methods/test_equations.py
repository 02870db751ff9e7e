"""`equations` from end to end, against SciPy's densities and optimiser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from tests.support import call, ok

RNG = np.random.default_rng(8)
X, SEX = RNG.normal(size=400), RNG.choice(["f", "m"], 400)
PREDICTORS = {"x": X, "sex": SEX}
LAWS = {
    ("normal", "sigma"): lambda eta, own: stats.norm(eta, np.exp(own)),
    ("weibull", "shape"): lambda eta, own: stats.weibull_min(np.exp(own), scale=np.exp(eta)),
    ("gamma", "shape"): lambda eta, own: stats.gamma(np.exp(own), scale=np.exp(eta - own)),
    ("negative_binomial", "dispersion"): lambda eta, own: stats.nbinom(
        np.exp(-own), special.expit(-eta - own)
    ),
}
SPREADING = {"family": "normal", "observations": RNG.normal(X, np.exp(0.4 * X))}
SPREADING |= {"predictors": PREDICTORS, "equations": {"sigma": ["x"]}}
COUNTS = {"family": "poisson", "zeros": "inflated", "equations": {"p_zero": ["x"]}}
COUNTS |= {"observations": RNG.poisson(3, 400) * (RNG.logistic(X) < 1), "predictors": PREDICTORS}


@pytest.mark.parametrize(("family", "name"), LAWS)
def test_the_maximum(family, name):
    def law(at):
        return LAWS[family, name](at[0] + at[1] * X, at[2] + at[3] * (SEX == "m"))

    truth = [1.5, 0.4, 0.2, -0.6]
    y = law(truth).rvs(random_state=np.random.default_rng(1))
    log_density = "logpmf" if family == "negative_binomial" else "logpdf"
    best = optimize.minimize(lambda at: -getattr(law(at), log_density)(y).sum(), truth)
    body = {"family": family, "observations": y, "predictors": PREDICTORS}
    body["predict"] = {"predictors": {"x": X[:1], "sex": SEX[:1]}, "quantiles": [0.9]}
    reply = ok("/v1/mle", body | {"equations": {"main": ["x"], name: ["sex"]}})

    found = reply["parameters"]
    assert list(found) == ["intercept", "coef[x]", f"{name}.intercept", f"{name}.coef[sex=m]"]
    assert_allclose([each["estimate"] for each in found.values()], best.x, atol=1e-4)
    assert reply["log_likelihood"] == pytest.approx(-best.fun)
    assert found[f"{name}.coef[sex=m]"]["ratio"] == pytest.approx(np.exp(best.x[3]), rel=1e-3)
    assert_allclose(reply["predictions"][0]["quantiles"], law(best.x).ppf(0.9)[0], rtol=1e-3)


def test_products_and_fixed_coefficients():
    """A spread for each sex, with a line for each: two separate least-squares fits."""
    body = SPREADING | {"equations": {"main": ["x", "sex", "x:sex"], "sigma": ["sex", "x:sex"]}}
    body |= {"fixed": {"sigma.coef[x:sex=m]": 0}}
    reply = ok("/v1/mle", body | {"derived": {"men": "exp(sigma.intercept + sigma.coef[sex=m])"}})
    x, y = X[SEX == "m"], SPREADING["observations"][SEX == "m"]
    residuals = y - np.polyval(np.polyfit(x, y, 1), x)
    assert reply["derived"]["men"]["estimate"] == pytest.approx(residuals.std())


def test_an_equation_with_no_predictors_is_the_plain_model():
    plain = ok("/v1/mle", COUNTS | {"equations": None, "robust": True})["parameters"]
    level = ok("/v1/mle", COUNTS | {"equations": {"p_zero": []}, "robust": True})["parameters"]
    assert special.expit(level["p_zero.intercept"]["estimate"]) == pytest.approx(
        plain["p_zero"]["estimate"]
    )
    assert_allclose(level["coef[x]"]["interval"], plain["coef[x]"]["interval"], rtol=1e-5)


def test_default_priors_ignore_origins_and_units_and_can_be_sent_back():
    first = ok("/v1/map", COUNTS)
    moved = ok("/v1/map", COUNTS | {"predictors": PREDICTORS | {"x": 2000 + 10 * X}})
    slopes = [each["parameters"]["p_zero.coef[x]"]["estimate"] for each in (first, moved)]
    assert slopes[0] == pytest.approx(10 * slopes[1], rel=1e-5)
    assert first["prior"]["p_zero"] == {"family": "beta", "alpha": 1, "beta": 1}
    again = ok("/v1/map", COUNTS | {"prior": first["prior"]})
    assert again["log_posterior"] == pytest.approx(first["log_posterior"])


def test_a_prior_on_the_parameter_holds_at_the_average_predictors():
    """With the slope fixed at 0, a hurdle's chance has the beta posterior of the plain model."""
    prior = {"p_zero": {"family": "beta", "alpha": 80, "beta": 20}}
    body = COUNTS | {"zeros": "hurdle", "prior": prior, "fixed": {"p_zero.coef[x]": 0}}
    found, zeros = ok("/v1/bayes", body)["parameters"], (COUNTS["observations"] == 0).sum()
    expected = stats.beta(80 + zeros, 420 - zeros).interval(0.95)
    assert_allclose(special.expit(found["p_zero.intercept"]["interval"]), expected, atol=0.003)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (SPREADING | {"predictors": None}, "add `predictors`"),
        (SPREADING | {"equations": {"mu": ["x"]}}, "name it `main`"),
        (SPREADING | {"equations": {"scale": ["x"]}}, "unknown parameter 'scale'"),
        (SPREADING | {"equations": {"sigma": ["age"]}}, "unknown predictor 'age'"),
        (SPREADING | {"fixed": {"variance": 2}}, "cannot go with a fixed variance"),
        (SPREADING | {"std_errors": 2}, "cannot go with `std_errors`"),
        (
            SPREADING
            | {"predictors": {"x": X, "z": 2 * X}, "equations": {"main": [], "sigma": ["x", "z"]}},
            "apart: sigma.coef[x], sigma.coef[z]",
        ),
        (
            COUNTS | {"zeros": "hurdle", "observations": (X > 0) * (1 + COUNTS["observations"])},
            "separated by p_zero.coef[x]",
        ),
        (COUNTS | {"observations": 2 * (np.abs(X) > 0.02)}, "p_zero goes to 0"),
    ],
)
def test_refusals(body, words):
    status, reply = call("/v1/mle", body)
    assert status == 422
    assert words in reply["detail"]


@pytest.mark.parametrize("family", ["gumbel", "laplace"])
def test_a_scale_that_shrinks_onto_a_few_rows_is_named(family):
    """The location can pass through five of these rows, whose densities then have no bound."""
    x, *columns = np.random.default_rng(5).normal(size=(5, 10))
    body = {"family": family, "observations": x, "equations": {"scale": ["a"]}}
    status, reply = call("/v1/mle", body | {"predictors": dict(zip("abcd", columns, strict=True))})
    assert (status, reply["code"]) == (422, "no_estimate")
    assert "scale goes to 0" in reply["detail"]
