import json

import pytest

from estimand.api.endpoints import answer
from estimand.core.limits import Limits
from tests.support import call, ok

COIN = {"family": "bernoulli", "observations": [1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0]}
BETA = {"p": {"family": "beta", "alpha": 2, "beta": 2}}
JOINT = {"family": "multivariate_normal", "mu": 0, "covariance": 1}


@pytest.mark.parametrize(
    ("path", "change", "pointer", "words"),
    [
        ("mle", {"family": "bernouli"}, "/family", "bernoulli"),
        ("mle", {"family": None}, "/family", "required"),
        ("mle", {"family": []}, "/family", "name"),
        ("mle", {"wieghts": [1]}, "/wieghts", "did you mean 'weights'"),
        ("mle", {"a/b~": 1}, "/a~1b~0", "unknown field"),
        ("mle", {"prior": BETA}, "/prior", "/v1/bayes"),
        ("bayes", {"robust": True}, "/robust", "/v1/mle"),
        ("bayes", {"groups": [1]}, "/groups", "/v1/groups/"),
        ("select", {}, "/family", "cannot use"),
        ("groups/mle", {}, "/groups", "required"),
        ("groups/mle", {"groups": [1], "include": ["mean"]}, "/include/0", "estimate"),
        ("mle", {"level": 95}, "/level", "less than 1"),
        ("mle", {"level": "0.9"}, "/level", "must be a number"),
        ("mle", {"curves": 1}, "/curves", "true or false"),
        ("mle", {"seed": -1}, "/seed", "0"),
        ("mle", {"seed": 1.5}, "/seed", "integer"),
        ("mle", {"observations": "hours"}, "/observations", "table"),
        ("mle", {"observations": [[1, 0]]}, "/observations/0", "not an array"),
        ("mle", {"observations": [1, 0, 2]}, "/observations/2", ""),
        ("mle", {"trials": True}, "/trials", "not a boolean"),
        ("mle", {"predictors": [1, 2]}, "/predictors", "named columns"),
        ("mle", {"predictors": {"x": [1, {}]}}, "/predictors/x/1", "not an object"),
        ("mle", {"predictors": {"x": [1, 2], "z": [3, 1e200]}}, "/predictors/z/1", "finite"),
        ("mle", {"predictors": {"x": [1, 0], "z": [True, 2]}}, "/predictors/z/0", "boolean"),
        ("mle", {"predict": {"quantile": [0.5]}}, "/predict/quantile", "'quantiles'"),
        ("bayes", {"quantiles": [0.5, 1]}, "/quantiles/1", "less than 1"),
        ("bayes", {"prior": BETA["p"]}, "/prior/family", "such as"),
        ("bayes", {"prior": {"p": {"alpha": 1}}}, "/prior/p/family", "name"),
        ("bayes", {"prior": {"p": BETA["p"] | {"beta": 1e200}}}, "/prior/p/beta", "finite"),
        ("bayes", {"prior": {"p": BETA["p"] | {"beta": True}}}, "/prior/p/beta", "number"),
        ("bayes", {"prior": {"p": BETA["p"] | {"alpha": -1}}}, "/prior/p/alpha", ""),
        ("bayes", {"prior": {"p": {"family": "bata"}}}, "/prior/p/family", "beta"),
        ("bayes", {"prior": {"p": {"family": "beta", "alpha": 1}}}, "/prior/p/beta", "required"),
        ("bayes", {"prior": {"p": BETA["p"] | {"lowr": 0}}}, "/prior/p/lowr", "mean 'lower'"),
        ("bayes", {"prior": {"joint": JOINT | {"mu": [0, "1"]}}}, "/prior/joint/mu/1", "number"),
        ("bayes", {"prior": {"joint": JOINT | {"mu": "1"}}}, "/prior/joint/mu", "number"),
        ("bayes", {"prior": {"joint": JOINT | {"mu": 1e200}}}, "/prior/joint/mu", "finite"),
        ("bayes", {"prior": {"joint": JOINT | {"names": [1]}}}, "/prior/joint/names/0", "text"),
        ("bayes", {"prior": {"q": BETA["p"]}}, "/prior/q", ""),
    ],
)
def test_a_bad_field_is_refused_by_name(path, change, pointer, words):
    status, reply = call(f"/v1/{path}", COIN | change)
    assert (status, reply["status"], reply["code"]) == (422, 422, "invalid_request")
    assert reply["errors"][0]["pointer"] == pointer
    assert words in reply["detail"]


def test_a_number_past_the_range_of_floats_has_a_pointer():
    status, reply = call("/v1/mle", b'{"family": "normal", "observations": [1, 1e999]}')
    assert (status, reply["errors"][0]["pointer"]) == (422, "/observations/1")


@pytest.mark.parametrize(
    "change", [{"weights": ["secret"] * 1000}, {f"field{i}": "secret" for i in range(1000)}]
)
def test_errors_are_few_and_echo_no_values(change):
    _, reply = call("/v1/mle", COIN | change)
    assert len(reply["errors"]) == 20
    assert "secret" not in json.dumps(reply)


def test_a_null_field_is_an_absent_one():
    nulls = {"prior": None, "level": None, "weights": None, "fixed": {"p": None}}
    assert ok("/v1/mle", COIN | nulls) == ok("/v1/mle", COIN)
    unbounded = {"p": BETA["p"] | {"lower": None}}
    assert ok("/v1/bayes", COIN | {"prior": unbounded}) == ok("/v1/bayes", COIN | {"prior": BETA})


def test_an_empty_fit_is_an_absent_one():
    assert ok("/v1/bayes", COIN | {"fit": {}}) == ok("/v1/bayes", COIN)


def test_an_empty_optional_list_is_an_absent_one():
    names = ("categories", "weights", "exposure", "right_censored", "interactions", "clusters")
    empty = {name: [] for name in names}
    assert ok("/v1/mle", COIN | empty) == ok("/v1/mle", COIN)
    summary = {"family": "normal", "summary": {"n": 10, "mean": 3, "sd": 2}}
    assert ok("/v1/mle", summary | empty | {"observations": []}) == ok("/v1/mle", summary)
    grouped = COIN | {"groups": [1, 2] * 6}
    assert ok("/v1/groups/mle", grouped | {"include": []}) == ok("/v1/groups/mle", grouped)


def test_a_request_may_still_have_no_rows():
    body = {"family": "binomial", "observations": [], "trials": [], "right_censored": []}
    assert ok("/v1/bayes", body | {"prior": BETA})["posterior"] == BETA


def test_a_whole_number_may_have_a_decimal_point():
    assert len(ok("/v1/bayes", COIN | {"draws": 1e1})["draws"]["p"]) == 10


def test_curls_default_content_type_is_read_as_json():
    body = json.dumps(COIN).encode()
    reply = answer("/v1/mle", body, "application/x-www-form-urlencoded", Limits())
    assert json.loads(reply.body)["parameters"]["p"]["estimate"] == pytest.approx(5 / 12)


def test_what_does_not_apply_is_left_out_and_what_does_not_exist_is_null():
    reply = ok("/v1/mle", {"family": "bernoulli", "observations": [1, 1, 1]})
    assert reply["parameters"]["p"]["std_error"] is None
    assert "p_value" not in reply["parameters"]["p"]
    assert "derived" not in reply


@pytest.mark.parametrize(
    ("path", "body", "setting", "size"),
    [
        ("mle", COIN, "max_body_bytes", len(json.dumps(COIN))),
        ("bayes", COIN | {"prior": BETA}, "max_nesting", 3),
        ("bayes", COIN | {"prior": BETA}, "max_keys", 7),
        ("bayes", COIN | {"prior": BETA}, "max_arrays", 4),
        ("mle", COIN | {"derived": {"odds": "p/(1-p)"}}, "max_label_length", 4),
        ("groups/mle", COIN | {"groups": ["north", "a"] * 6}, "max_label_length", 5),
        ("groups/mle", COIN | {"groups": [1, 2, 3] * 4}, "max_groups", 3),
        ("mle", COIN | {"derived": {"a": "p", "b": "1-p"}}, "max_derived", 2),
        ("bayes", COIN | {"draws": 5}, "max_draws", 5),
        ("bayes", COIN | {"min_ess": 500}, "max_min_ess", 500),
        ("mle", COIN | {"interval_method": "bootstrap", "bootstrap": 200}, "max_bootstrap", 200),
        ("batch", {"requests": [{"path": "/v1/mle", "body": COIN}] * 3}, "max_batch_items", 3),
    ],
)
def test_each_limit_admits_its_value_and_names_its_setting_past_it(path, body, setting, size):
    ok(f"/v1/{path}", body, Limits(**{setting: size}))
    status, reply = call(f"/v1/{path}", body, Limits(**{setting: size - 1}))
    assert (status, reply["code"]) == (413, "too_large")
    assert f"ESTIMAND_{setting.upper()}" in reply["detail"]


def test_estimate_gives_each_method_its_own_fields():
    for_mle, for_bayes = {"interval_method": "wald"}, {"prior": BETA, "quantiles": [0.1]}
    assert ok("/v1/estimate", COIN | for_mle | for_bayes) == {
        "mle": ok("/v1/mle", COIN | for_mle),
        "map": ok("/v1/map", COIN | {"prior": BETA}),
        "bayes": ok("/v1/bayes", COIN | for_bayes),
    }


def test_estimate_fails_part_by_part():
    reply = ok("/v1/estimate", COIN | {"prior": {"q": BETA["p"]}})
    assert reply["mle"]["method"] == "mle"
    assert reply["map"]["error"]["code"] == reply["bayes"]["error"]["code"] == "invalid_request"


def test_estimate_refuses_once_a_fault_that_all_three_find():
    status, reply = call("/v1/estimate", COIN | {"observations": [1, 2]})
    assert status == 422
    assert [error["pointer"] for error in reply["errors"]] == ["/observations/1"]


def test_a_batch_answers_in_order_and_fails_one_by_one():
    items = [("/v1/mle", COIN), ("/v1/map", COIN | {"level": 2}), ("/v1/bayes", COIN)]
    items += [("/v1/mle", [])]
    requests = [{"path": path, "body": body} for path, body in items]
    results = ok("/v1/batch", {"requests": requests})["results"]
    assert [(each["status"], each["body"]) for each in results] == [call(*item) for item in items]
    assert results[1]["body"]["errors"][0]["pointer"] == "/level"


@pytest.mark.parametrize("path", ["/v1/batch", "/healthz"])
def test_a_batch_holds_only_estimates(path):
    (result,) = ok("/v1/batch", {"requests": [{"path": path, "body": {"requests": []}}]})["results"]
    assert (result["status"], result["body"]["code"]) == (404, "not_found")


def test_a_batchs_answers_count_together():
    item = {"path": "/v1/bayes", "body": COIN | {"draws": 400}}
    limits = Limits(max_answer_values=1000)
    assert ok("/v1/batch", {"requests": [item] * 2}, limits)["results"][1]["status"] == 200
    assert call("/v1/batch", {"requests": [item] * 3}, limits)[0] == 413


def test_estimate_gives_no_unweighted_answer_beside_a_weighted_one():
    body = {"family": "normal", "observations": [1, 2, 3, 10], "sampling_weights": [1, 1, 1, 7]}
    reply = ok("/v1/estimate", body)
    assert reply["mle"]["parameters"]["mu"]["estimate"] == pytest.approx(7.6)
    for method in ("map", "bayes"):
        assert reply[method]["error"]["errors"][0]["pointer"] == "/sampling_weights"
