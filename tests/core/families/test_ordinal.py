import numpy as np
import pytest
from scipy import optimize, special, stats

from estimand.core.model.model import build_model
from estimand.core.problem import Data, Predictors, Problem
from tests.support import call, ok

LAWS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
RNG = np.random.default_rng(3)
X = RNG.normal(size=(2, 150))
Y = np.digitize([1.0, -0.5] @ X + RNG.logistic(size=150), [-1.2, 0.0, 0.6, 1.8])
PLAIN = {"family": "ordinal", "observations": Y}
REGRESSION = {**PLAIN, "predictors": {"a": X[0], "b": X[1]}}


def chances(law, cuts, predictor):
    return np.diff(law.cdf(np.r_[-np.inf, cuts, np.inf] - np.c_[predictor]), axis=1)


def column(reply, field="estimate"):
    return np.array([own[field] for own in reply["parameters"].values()])


@pytest.mark.parametrize("link", LAWS)
def test_regression_is_at_the_maximum_of_the_textbook_likelihood(link):
    def loss(point):
        each = chances(LAWS[link], point[:4], point[4:] @ X)[np.arange(len(Y)), Y]
        return -np.log(np.maximum(each, 1e-300)).mean()

    best = optimize.minimize(loss, [-1, 0, 0.5, 1, 0, 0], jac="3-point", tol=1e-9)
    new = {"predictors": {"a": [1.0], "b": [2.0]}}
    reply = ok("/v1/mle", {**REGRESSION, "link": link, "predict": new})
    assert list(reply["parameters"]) == [*(f"cut[{j}]" for j in range(1, 5)), "coef[a]", "coef[b]"]
    assert column(reply) == pytest.approx(best.x, abs=1e-5)
    assert reply["log_likelihood"] == pytest.approx(-best.fun * len(Y))
    expected = chances(LAWS[link], best.x[:4], [best.x[4:] @ [1, 2]])[0]
    found = reply["predictions"][0]["probabilities"]
    assert list(found.values()) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("link", LAWS)
@pytest.mark.parametrize("with_predictors", [False, True])
def test_the_compact_chain_rule_matches_differences(link, with_predictors):
    predictors = Predictors({"a": X[0] + 9, "b": X[1]}) if with_predictors else None
    data = Data(observations=1.0 * Y, predictors=predictors, weights=1.0 + np.arange(150) % 3)
    model = build_model(Problem(family="ordinal", link=link, data=data), with_prior=False)
    point, steps = model.guesses[0] + 0.1, 1e-5 * np.eye(model.layout.size)
    found = model.likelihood.expand(point.repeat(2, axis=0), 2)
    above, below = (model.likelihood.expand(point + sign * steps, 1) for sign in (1, -1))
    assert found.gradient[1] == pytest.approx((above.value - below.value) / 2e-5, abs=1e-5)
    assert found.hessian[1] == pytest.approx((above.gradient - below.gradient) / 2e-5, abs=1e-4)


def test_numbers_order_themselves_and_text_does_not():
    assert ok("/v1/mle", {**PLAIN, "observations": [10, 2.5, -1]})["categories"] == [
        "-1",
        "2.5",
        "10",
    ]
    status, reply = call("/v1/mle", {**PLAIN, "observations": ["low", "high"]})
    assert (status, reply["errors"][0]["pointer"]) == (422, "/categories")


def test_an_unseen_inner_category_has_chance_zero_and_an_upper_limit():
    reply = ok("/v1/mle", {**PLAIN, "categories": [0, 1, 1.5, 2, 3, 4], "predict": {}})
    cuts = column(reply)
    assert cuts[1] == cuts[2] == pytest.approx(special.logit(np.mean(Y <= 1)))
    # Clopper and Pearson's limit, where (1 − p)ⁿ is 0.025.
    limit = 1 - 0.025 ** (1 / len(Y))
    found = reply["predictions"][0]["probability_intervals"]["1.5"]
    assert found == pytest.approx([0, limit], abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"categories": [-1, 0, 1, 2, 3, 4]}, "'-1'"),
        ({"predictors": {"a": X[0], "top": 1.0 * (Y == 4) * (X[1] > 0)}}, "coef[top]"),
    ],
)
def test_separation_is_named_and_the_default_prior_mends_it(changes, named):
    status, reply = call("/v1/mle", {**REGRESSION, **changes})
    assert (status, reply["code"]) == (422, "no_estimate")
    assert named in reply["detail"]
    assert np.isfinite(column(ok("/v1/map", {**REGRESSION, **changes}))).all()


def test_by_default_the_shares_are_dirichlet():
    alpha = np.bincount(Y) + 1
    reply = ok("/v1/bayes", {**PLAIN, "predict": {}})
    below = alpha.cumsum()[:-1]
    means = special.digamma(below) - special.digamma(alpha.sum() - below)
    assert column(reply, "mean") == pytest.approx(means, abs=0.015)
    found = reply["predictions"][0]["probabilities"]
    assert list(found.values()) == pytest.approx(alpha / alpha.sum(), abs=0.003)
    evidence = special.gammaln([*alpha, len(alpha)]).sum() - special.gammaln(alpha.sum())
    assert reply["log_evidence"] == pytest.approx(evidence, abs=0.03)


def test_priors_that_differ_by_cut_have_a_mass_of_one_in_order():
    prior = {f"cut[{j}]": {"family": "normal", "mu": -j / 2, "sigma": j} for j in (1, 2, 3)}
    body = {**PLAIN, "observations": [], "categories": [1, 2, 3, 4], "prior": prior}
    assert ok("/v1/bayes", body)["log_evidence"] == pytest.approx(0, abs=0.03)


def test_the_default_prior_ignores_the_origin_of_a_predictor():
    moved = {**REGRESSION, "predictors": {"a": X[0] + 1e6, "b": X[1]}}
    near, far = (column(ok("/v1/map", body)) for body in (REGRESSION, moved))
    assert far[4:] == pytest.approx(near[4:], rel=1e-6)
    assert far[:4] - 1e6 * far[4] == pytest.approx(near[:4], abs=1e-5)


def test_two_categories_with_random_effects_are_bernoulli():
    random = {"g": {"labels": np.digitize(X[1], np.linspace(-2, 2, 9))}}
    body = {"observations": 1 * (Y > 1), "predictors": {"a": X[0]}, "random": random}
    ours, binary = (ok("/v1/mle", {**body, "family": name}) for name in ("ordinal", "bernoulli"))
    assert column(ours) == pytest.approx(column(binary) * [-1, 1, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({"fixed": {"cut[2]": 0}}, "/fixed/cut[2]"),
        ({"equations": {"cut[2]": ["a"]}}, "/equations/cut[2]"),
        ({"prior": {"cut": {"family": "uniform", "lower": -5, "upper": 5}}}, "/prior/cut"),
        ({"observations": 0 * Y}, "/categories"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(changes, pointer):
    status, reply = call("/v1/map", {**REGRESSION, **changes})
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)


def test_the_mean_is_of_the_categories_own_values():
    stars = np.array([-2, 0, 1, 2, 10])[Y]
    derived = {"mean": "mean()", "sd": "sd()"}
    found = ok("/v1/mle", {**PLAIN, "observations": stars, "derived": derived})["derived"]
    assert found["mean"]["estimate"] == pytest.approx(stars.mean())
    assert found["mean"]["std_error"] == pytest.approx(stats.sem(stars, ddof=0), rel=1e-5)
    assert found["sd"]["estimate"] == pytest.approx(stars.std())


def test_a_stored_fit_carries_on_as_all_the_rows_would():
    def rows(part):
        return {"observations": Y[part], "predictors": {"a": X[0, part] + 50}}

    fit = ok("/v1/bayes", {**PLAIN, **rows(slice(120)), "store": True})["fit"]
    found = ok("/v1/bayes", {"fit": fit, **rows(slice(120, None))})
    whole = ok("/v1/bayes", {**PLAIN, **rows(slice(None))})
    assert (abs(column(found, "mean") - column(whole, "mean")) < 0.15 * column(whole, "sd")).all()
