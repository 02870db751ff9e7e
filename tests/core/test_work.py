"""The bound on work: the budget by itself, and as callers meet it."""

import json

import numpy as np
import pytest
from scipy import special

from estimand.api import allowance
from estimand.core import work
from estimand.core.errors import NotConverged, Refusal
from estimand.core.families import FAMILIES
from estimand.core.limits import Limits
from estimand.core.numerics.quantiles import beta_quantile
from estimand.core.problem import Labels
from tests.support import call, ok

STEP = work.Price(1)
SAMPLED = {"family": "weibull", "observations": [2.1, 5.4, 8.6, 11.3, 14.9, 3.3, 7.7, 9.4]}


def steps_until_refused(budget):
    count = 0
    with pytest.raises(NotConverged), budget:  # noqa: PT012
        while True:
            STEP.charge()
            count += 1
    return count


def work_of(path, body):
    with work.Budget(np.inf) as outer:
        ok(path, body)
    return outer.spent


def test_the_whole_allowance_is_worked_out_only_when_the_least_is_spent():
    with work.Budget(10, lambda: pytest.fail("asked")):
        work.Price(4, 2).charge(3)
    assert steps_until_refused(work.Budget(10, lambda: 25)) == 25


def test_a_hopeless_part_leaves_a_third_to_the_rest():
    with work.Budget(3, lambda: 100):
        assert steps_until_refused(work.share()) == 66
        assert steps_until_refused(work.share(is_last=True)) == 33


def test_a_step_that_may_fail_is_not_silently_left_out():
    with pytest.raises(NotConverged, match="no more"), work.Budget(0, reason="no more"):  # noqa: PT012
        try:
            STEP.charge()
        except (Refusal, Exception):
            pytest.fail("caught")


def test_a_count_does_not_depend_on_earlier_requests():
    fit = ok("/v1/bayes", SAMPLED | {"store": True, "seed": 5})["fit"]
    scoring = {"fit": fit, "predict": {"quantiles": [0.9]}}
    assert work_of("/v1/predict", scoring) == work_of("/v1/predict", scoring) > 0


def test_the_refusal_names_the_ways_out_and_they_work():
    need = work_of("/v1/bayes", SAMPLED)
    short = Limits(max_work=int(need) - 1)
    status, reply = call("/v1/bayes", SAMPLED, short)
    assert (status, reply["code"]) == (422, "not_converged")
    assert "`min_ess`" in reply["detail"]
    assert "ESTIMAND_MAX_WORK" in reply["detail"]
    ok("/v1/bayes", SAMPLED | {"min_ess": 3000}, short)
    assert ok("/v1/bayes", SAMPLED, Limits(max_work=int(need) + 1)) == ok("/v1/bayes", SAMPLED)


def test_refits_and_rows_buy_work():
    short = Limits(max_work=int(work_of("/v1/mle", SAMPLED) / 2))
    assert call("/v1/mle", SAMPLED, short)[0] == 422
    ok("/v1/mle", SAMPLED | {"interval_method": "bootstrap"}, short)
    rows = np.random.default_rng(0).weibull(2, 1_000)
    ok("/v1/mle", SAMPLED | {"observations": rows}, short)


def test_one_method_that_runs_out_leaves_the_others_their_answers():
    both = work_of("/v1/mle", SAMPLED) + work_of("/v1/map", SAMPLED)
    reply = ok("/v1/estimate", SAMPLED | {"loo": True}, Limits(max_work=int(1.5 * both)))
    assert "parameters" in reply["mle"]
    assert "parameters" in reply["map"]
    assert reply["bayes"]["error"]["code"] == "not_converged"


def test_families_are_not_skipped_for_coming_last():
    body = {"observations": SAMPLED["observations"]}
    status, reply = call("/v1/select", body, Limits(max_work=int(work_of("/v1/select", body)) - 1))
    assert (status, reply["code"]) == (422, "not_converged")


def test_a_sweep_of_every_family_buys_work_for_each_count_of_components():
    def bought(**fields):
        return allowance._bought({"components": [1, 2, 3, 3]} | fields)

    assert (bought(), bought(families=["normal"]), bought(components=3)) == (5, 1, 1)


def test_quantiles_that_would_take_minutes_are_refused_before_they_are_sought(monkeypatch):
    monkeypatch.setattr(special, "betaincinv", lambda *_: pytest.fail("sought"))
    with pytest.raises(NotConverged), work.Budget(Limits().max_work):
        beta_quantile(np.full((1_000, 1), 1e9), 1e15, np.linspace(0.01, 0.99, 100))


def test_a_batch_shares_one_allowance():
    limits = Limits(max_work=int(3 * work_of("/v1/bayes", SAMPLED)))
    batch = {"requests": [{"path": "/v1/bayes", "body": SAMPLED}] * 5}
    statuses = [item["status"] for item in ok("/v1/batch", batch, limits)["results"]]
    assert statuses == [200, 200, 422, 422, 422]


def test_a_length_is_about_that_of_the_json_whatever_holds_the_columns():
    rng = np.random.default_rng(0)
    counts, amounts = rng.poisson(30, 4_000), rng.normal(size=4_000).round(3)
    codes, names = rng.integers(2, size=4_000), ("north", "east")
    body = {"y": counts.tolist(), "x": amounts.tolist(), "g": [names[code] for code in codes]}
    text = json.dumps(body, separators=(",", ":"))
    assert allowance._length(body) == pytest.approx(len(text), rel=0.02)
    columns = {"y": counts * 1.0, "x": amounts, "g": Labels(codes, names)}
    assert allowance._length(columns) == pytest.approx(len(text), rel=0.02)


def test_a_selection_keeps_its_ranking_where_only_the_trials_with_zeros_run_out():
    body = {"observations": [0, 0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 7]}
    families = sorted(set(FAMILIES) - {"categorical", "ordinal"})
    allowance = int(work_of("/v1/select", body | {"families": families}))
    status, reply = call("/v1/select", body, Limits(max_work=allowance + 5_000))
    assert status == 200
    assert {"poisson", "geometric"} <= {fit["family"] for fit in reply["discrete"]}
    reasons = [entry["reason"] for entry in reply["skipped"] if "zeros" in entry]
    assert reasons
    assert all("ran out" in reason for reason in reasons)
