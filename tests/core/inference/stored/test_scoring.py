"""Predictions from a stored fit, against those from its rows."""

import json
import re
from pathlib import Path

import httpx
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

from estimand.api.endpoints import answer
from estimand.api.operations import OPERATIONS
from estimand.core import work
from estimand.core.errors import NotConverged
from estimand.core.inference.stored import opening
from estimand.core.limits import Limits
from tests.core.inference.stored.models import (
    APPROXIMATE,
    ETA,
    EXACT,
    LIVES,
    G,
    X,
    numbers,
    stored,
    through_go,
)
from tests.support import call, ok

METHODS = ("mle", "map", "bayes")


def both(method, request, predict):
    direct = ok(f"/v1/{method}", request | {"predict": predict, "store": True, "level": 0.9})
    scored = ok("/v1/predict", {"fit": through_go(direct["fit"]), "predict": predict, "level": 0.9})
    return numbers(direct["predictions"]), numbers(scored["predictions"]), scored


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", EXACT)
def test_sufficient_statistics_give_the_very_same_predictions(name, method):
    direct, scored, reply = both(method, *EXACT[name])
    assert_allclose(scored, direct, rtol=1e-8, atol=1e-12)
    assert "interval_method" not in reply


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", APPROXIMATE)
def test_other_fits_come_close_and_name_their_intervals(name, method):
    direct, scored, reply = both(method, *APPROXIMATE[name])
    assert_allclose(scored, direct, rtol=0.03, atol=0.003)
    assert reply["interval_method"] == {"mle": "wald", "map": "laplace"}.get(method, "monte_carlo")


def test_a_stored_logistic_fit_scores_as_statsmodels_does():
    y = APPROXIMATE["logistic"][0]["observations"]
    fit = stored("mle", {"family": "bernoulli", "observations": y, "predictors": {"x": X}})
    asked = {"predict": {"predictors": {"x": [-2, 3]}}, "derived": {"odds": "exp(coef[x])"}}
    reply = ok("/v1/predict", {"fit": fit, **asked})
    peer = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit()
    expected = peer.get_prediction([[1, -2], [1, 3]]).conf_int()
    assert_allclose([each["mean_interval"] for each in reply["predictions"]], expected, 1e-5)
    assert_allclose(reply["derived"]["odds"]["interval"], np.exp(peer.conf_int()[1]), 1e-5)


@pytest.mark.parametrize("fixed", [{}, {"coef[x3]": 0.0}])
def test_many_rows_of_a_wide_logistic_fit_score_as_statsmodels_does(fixed):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 12_000, 30))
    y = 1.0 * (rng.logistic(x @ np.linspace(-0.6, 0.6, 30)) > 0)
    request = {"family": "bernoulli", "observations": y, "predictors": x, "fixed": fixed}
    fit = OPERATIONS["/v1/mle"].run(request | {"store": True}, Limits()).fit
    asked = {"fit": fit, "predict": {"predictors": new}}
    ours = OPERATIONS["/v1/predict"].run(asked, Limits()).predictions.columns
    x, new = (sm.add_constant(np.delete(own, [2] if fixed else [], axis=1)) for own in (x, new))
    peer = sm.GLM(y, x, sm.families.Binomial()).fit().get_prediction(new)
    assert_allclose(ours["mean_interval"], peer.conf_int(), 1e-4)

    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    logits = peer.linpred.predicted_mean[:, None] + np.outer(peer.linpred.se_mean, nodes)
    chance = special.expit(logits) @ weights / weights.sum()
    expected = np.column_stack([chance > 0.975, chance > 0.025])
    assert len(np.unique(expected, axis=0)) == 3
    assert np.array_equal(ours["interval"], expected)


@pytest.mark.parametrize("method", METHODS)
def test_powers_of_a_calendar_year_keep_their_digits(method):
    year, counts = 2005 + 8 * X, np.random.default_rng(0).poisson(np.exp(ETA))
    powers = lambda year: {f"y{power}": year**power for power in (1, 2, 3)}  # noqa: E731
    request = {"family": "poisson", "observations": counts, "predictors": powers(year)}
    direct, scored, _ = both(method, request, {"predictors": powers(np.array([2004.0]))})
    assert_allclose(scored, direct, rtol=0.01)


def test_a_sandwich_keeps_its_errors_and_its_few_degrees_of_freedom():
    request = {"family": "normal", "observations": ETA, "clusters": np.arange(len(X)) % 5}
    direct, scored, _ = both("mle", request, {})
    assert_allclose(scored[2:], direct[2:], rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_each_group_has_its_own_fit(method):
    request = {"family": "gamma", "observations": LIVES, "groups": G, "predict": {}, "store": True}
    for label, group in ok(f"/v1/groups/{method}", request)["groups"].items():
        reply = ok("/v1/predict", {"fit": group["fit"]})
        assert reply["n"] == np.sum(label == G)
        assert_allclose(numbers(reply["predictions"]), numbers(group["predictions"]), rtol=0.02)


def test_pooled_groups_are_refused_by_name():
    request = {"family": "poisson", "observations": [1, 5, 3], "groups": list("abc")}
    status, reply = call("/v1/groups/bayes", request | {"pooling": "partial", "store": True})
    assert (status, reply["errors"][0]["pointer"]) == (422, "/store")


def test_a_table_is_the_new_rows():
    request, predict = APPROXIMATE["weibull"]
    asked = {"fit": stored("mle", request), "predict": {"at": [2], "quantiles": [0.9]}}
    table = b"id,g,year\n7,a,2000\n8,c,2001\n"
    form = httpx.Request("POST", "/", files={"table": table}, data={"request": json.dumps(asked)})
    reply = answer("/v1/predict", form.read(), form.headers["content-type"], Limits())
    expected = ok("/v1/predict", asked | {"predict": predict})["predictions"]
    assert json.loads(reply.body)["predictions"] == expected


def test_a_remembered_fit_answers_each_question_afresh():
    fit = stored("bayes", {"family": "gamma", "observations": LIVES})
    widths = [
        np.ptp(ok("/v1/predict", {"fit": fit, "level": level})["predictions"][0]["mean_interval"])
        for level in (0.5, 0.95, 0.5)
    ]
    assert widths[0] == widths[2] == pytest.approx(widths[1] * 0.6745 / 1.96, rel=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_ten_parameters_take_under_64_kb_however_many_rows(method):
    rng, sizes = np.random.default_rng(0), []
    for count in (200, 4000):
        x = rng.normal(size=(count, 9))
        request = {"family": "poisson", "observations": rng.poisson(1, count), "predictors": x}
        sizes.append(len(json.dumps(stored(method, request))))
    assert sizes[1] < 1.1 * sizes[0] < 64_000


def test_the_recipe_trains_scores_and_updates():
    page = (Path(__file__).parents[4] / "docs" / "recipes" / "nightly-model.md").read_text("utf-8")
    names, rng = {}, np.random.default_rng(0)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    amount, channel = rng.normal(size=900), rng.choice(["web", "app", "phone"], 900)
    late = 1 * (amount - 1 + rng.logistic(size=900) > 0)
    rows = lambda at: {"late": late[at], "amount": amount[at], "channel": channel[at]}  # noqa: E731
    fit = names["update"](call, names["train"](call, rows(slice(600))), rows(slice(600, None)))
    whole = names["train"](call, rows(slice(None)))
    assert fit["n"] == 900
    scores = [names["score"](call, each, 1.0, "app") for each in (fit, whole)]
    assert_allclose(*map(numbers, map(list, scores)), atol=0.005)
    flipped = rows(slice(None)) | {"late": 1 - late}
    assert names["update"](call, fit, flipped) is None


def test_an_ordinal_posterior_with_random_effects_is_scored():
    body = {
        "family": "ordinal",
        "observations": [1, 2, 1, 2, 3, 3, 1, 2, 3],
        "random": {"g": {"labels": list("aaabbbccc")}},
    }
    asked = {"predict": {"random": {"g": ["a", "b"]}}}
    fitted = ok("/v1/bayes", body | asked | {"store": True})
    scored = ok("/v1/predict", {"fit": fitted["fit"]} | asked)
    for own, theirs in zip(scored["predictions"], fitted["predictions"], strict=True):
        assert own["probabilities"] == pytest.approx(theirs["probabilities"], abs=0.02)


def refuse():
    raise NotConverged("too many evaluations")


def work_for_seconds():
    work.Price(3_000_000).charge()
    pytest.fail("nothing bounds this work")


# Each has a seed of its own, since a fit that was opened is remembered.
@pytest.mark.parametrize(("fail", "seed"), [(refuse, 0), (work_for_seconds, 1)])
def test_a_fit_that_passed_its_trial_scores_even_if_more_draws_fail(monkeypatch, fail, seed):
    request = {"family": "weibull", "observations": np.geomspace(1, 9, 31), "predict": {}}
    request["seed"] = seed
    fitted, sample = ok("/v1/bayes", request | {"store": True}), opening.sample_continued

    def only_the_trial(model, *rest):
        if model.problem.min_ess > opening.TRIAL_ESS:
            fail()
        return sample(model, *rest)

    monkeypatch.setattr(opening, "sample_continued", only_the_trial)
    (found,) = ok("/v1/predict", {"fit": fitted["fit"]})["predictions"]
    assert found["interval"] == pytest.approx(fitted["predictions"][0]["interval"], rel=0.03)
