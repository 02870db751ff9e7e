import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import estimand
from estimand.core import work
from estimand.core.limits import Limits
from tests.support import call, ok

RNG = np.random.default_rng(4)
COLUMNS = {
    "y": RNG.poisson(3, 60).tolist(),
    "x": RNG.normal(size=60).tolist(),
    "arm": RNG.choice(["b", "a", "c"], 60).tolist(),
    "flag": (RNG.random(60) < 0.5).tolist(),
    "site": [7, 3] * 30,
}
NAMED = {"observations": "y", "predictors": ["x", "arm", "flag"]}
INLINE = {"observations": COLUMNS["y"], "predictors": {n: COLUMNS[n] for n in NAMED["predictors"]}}
TABLES = {
    "lists": dict,
    "arrays": lambda columns: {name: np.array(each) for name, each in columns.items()},
    "pandas": lambda columns: pd.DataFrame(columns, index=np.arange(60)[::-1] * 3),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow_backed": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda columns: pd.DataFrame(columns).astype(object),
    "categories": lambda columns: pd.DataFrame(columns).astype(
        dict.fromkeys(("y", "arm", "site"), "category")
    ),
    "polars": pl.DataFrame,
    "polars_categories": lambda columns: pl.DataFrame(columns).cast({"arm": pl.Categorical}),
    "arrow": pa.table,
    "batch": pa.record_batch,
}
pytestmark = pytest.mark.filterwarnings("error")


def refusal(function, *table, **request):
    with pytest.raises(estimand.Refusal) as raised:
        function(*table, **request)
    return raised.value


@pytest.mark.parametrize("name", ["mle", "map", "bayes", "estimate", "select"])
def test_each_function_answers_as_http_does(name):
    request = {"observations": COLUMNS["y"]} | ({} if name == "select" else {"family": "poisson"})
    result = getattr(estimand, name)(**request)
    assert result.to_dict() == ok(f"/v1/{name}", request)
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    assert "poisson" in repr(result)


@pytest.mark.parametrize("name", ["mle", "map", "bayes"])
def test_groups_go_to_their_own_operation(name):
    result = getattr(estimand, name)(COLUMNS, family="poisson", observations="y", groups="site")
    request = {"family": "poisson", "observations": COLUMNS["y"], "groups": COLUMNS["site"]}
    assert result.to_dict() == ok(f"/v1/groups/{name}", request)
    assert result.groups["7"].to_dict() == result.to_dict()["groups"]["7"]
    assert "groups = 2" in repr(result)


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("with_nulls", [False, True])
def test_every_table_and_its_columns_give_the_same_answer(kind, with_nulls):
    columns = {name: list(each) for name, each in COLUMNS.items()}
    for row, each in enumerate(columns.values() if with_nulls else ()):
        each[row] = None
    if with_nulls and kind in ("pandas", "categories"):  # whose labels would otherwise be floats
        columns["site"] = COLUMNS["site"]
    table, rest = TABLES[kind](columns), {"family": "poisson", "drop_missing": True}

    def fields(source):
        predictors = {name: source[name] for name in NAMED["predictors"]}
        return rest | {
            "observations": source["y"],
            "predictors": predictors,
            "groups": source["site"],
        }

    wanted = ok("/v1/groups/mle", fields(columns))
    assert estimand.mle(table, **rest, **NAMED, groups="site").to_dict() == wanted
    assert estimand.mle(**fields(table)).to_dict() == wanted


def test_numpy_scalars_tuples_and_matrices_are_their_json_values():
    matrix = RNG.integers(0, 9, (60, 2))
    result = estimand.bayes(
        family=np.str_("normal"),
        observations=tuple(np.array(COLUMNS["x"])),
        predictors=matrix,
        weights=range(1, 61),
        level=np.float32(0.5),
        seed=np.int64(3),
        draws=np.uint8(2),
        quantiles=np.array([0.1, 0.9]),
        curves=np.False_,
        predict={"predictors": [matrix[0], (np.int8(1), 2)]},
    )
    plain = {"family": "normal", "observations": COLUMNS["x"], "predictors": matrix, "level": 0.5}
    plain |= {"weights": np.arange(1, 61), "seed": 3, "draws": 2, "quantiles": [0.1, 0.9]}
    assert result.to_dict() == ok(
        "/v1/bayes", plain | {"predict": {"predictors": [matrix[0], [1, 2]]}}
    )


@pytest.mark.parametrize(
    "values",
    [
        [1, float("nan"), 2.0, 6],
        [1, pd.NA, np.float32(2), np.int8(6)],
        np.ma.masked_array([1, 99, 2, 6], [0, 1, 0, 0]),
        np.array([1, None, 2, 6.0], object),
        pd.array([1, None, 2, 6], "Int8"),
        pl.Series([1, float("nan"), 2, 6], strict=False),
    ],
)
def test_every_kind_of_null_is_null(values):
    result = estimand.mle(family="normal", observations=values, drop_missing=True)
    assert (result.n_dropped, result.parameters["mu"].estimate) == (1, pytest.approx(3))
    assert "/observations/1" in str(refusal(estimand.mle, family="normal", observations=values))


def test_a_categorical_predictor_keeps_its_order_even_of_numbers():
    frame = pd.DataFrame(COLUMNS)
    frame["arm"] = pd.Categorical(frame["arm"], ["c", "unused", "a", "b"])
    frame["site"] = frame["site"].astype("category")
    wanted = {"arm": ["c", "a", "b"], "site": ["3", "7"]}
    assert (
        estimand.mle(frame, family="normal", observations="x", predictors=wanted.keys()).levels
        == wanted
    )
    result = estimand.mle(family="normal", observations=frame["x"], predictors=frame[[*wanted]])
    assert result.levels == wanted


def test_series_that_are_not_aligned_are_refused():
    frame = pd.DataFrame(COLUMNS)
    fields = {"observations": frame["y"], "predictors": frame[["x"]].sort_values("x")}
    assert "another index" in str(refusal(estimand.mle, family="poisson", **fields))


def test_the_callers_data_is_left_as_it_was():
    frame = pd.DataFrame(COLUMNS).astype({"arm": "category"})
    request = {"family": "poisson", "derived": {"twice": "2 * intercept"}, **NAMED}
    before, asked = frame.copy(deep=True), json.dumps(request)
    weights = np.arange(60.0)
    estimand.estimate(frame, **request, weights=weights)
    pd.testing.assert_frame_equal(frame, before)
    assert json.dumps(request) == asked
    assert weights.flags.writeable
    assert (weights == np.arange(60)).all()


@pytest.mark.parametrize(
    "fields",
    [
        {"level": 95},
        {"famly": "normal"},
        {"observations": [1, "a", 2.5]},
        {"observations": []},
        {"family": "poisson", "observations": [1, -1]},
        {"family": "bernoulli", "observations": [0, 0, 1, 1], "predictors": {"x": [1, 2, 3, 4]}},
        {"interval_method": "bootstrap", "bootstrap": 10**6},
    ],
)
def test_refusals_are_those_of_http(fields):
    request = {"family": "normal", "observations": [1, 2, 4]} | fields
    found, (_, problem) = refusal(estimand.mle, **request), call("/v1/mle", request)
    assert found.code == problem["code"]
    assert str(found).splitlines()[0] in problem["detail"]
    copy = pickle.loads(pickle.dumps(found))
    assert (type(copy), copy.code, str(copy)) == (type(found), found.code, str(found))


@pytest.mark.parametrize(
    ("table", "fields", "words"),
    [
        (None, {"observations": [1, 2], "fixed": {"mu": np.nan}}, "/fixed/mu: is NaN"),
        (None, {"observations": [1, np.inf]}, "/observations/1: must be finite"),
        (None, {"observations": {1, 2}}, "is a set"),
        (None, {"observations": [1, 2j]}, "/observations/1: is of type complex"),
        (None, {"observations": pd.Series(pd.date_range("2020", periods=3))}, "dates or times"),
        ([1, 2], {}, "the table must be"),
        (COLUMNS, {"observations": "z"}, "unknown column 'z'"),
        ({"y": 3}, {"observations": "y"}, "must be a list"),
        ({"y": [1, None]}, {"observations": "y"}, "column 'y', row 2"),
    ],
)
def test_what_only_python_can_send_is_refused_by_name(table, fields, words):
    found = refusal(estimand.mle, table, family="normal", **fields)
    assert found.code == "invalid_request"
    assert words in str(found)


def test_the_limits_are_set_as_the_services_are(monkeypatch):
    monkeypatch.setenv("ESTIMAND_MAX_GROUPS", "1")
    found = refusal(estimand.mle, COLUMNS, family="poisson", observations="y", groups="site")
    assert found.code == "too_large"


def test_a_call_has_more_work_than_the_service_allows(monkeypatch):
    monkeypatch.setattr(work, "MODEL", work.Price(10 * Limits().max_work))
    assert estimand.mle(family="poisson", observations=[1, 2]).n == 2
    monkeypatch.setenv("ESTIMAND_MAX_WORK", str(Limits().max_work))
    assert (
        refusal(estimand.mle, None, family="poisson", observations=[1, 2]).code == "not_converged"
    )


def test_a_fit_and_a_posterior_can_be_passed_straight_back():
    frame = pd.DataFrame(COLUMNS)
    stored = estimand.mle(frame, family="poisson", **NAMED, store=True)
    scores = estimand.predict(frame[:3], fit=stored.fit)
    new = {"predictors": {name: each[:3] for name, each in INLINE["predictors"].items()}}
    assert scores.to_dict() == ok("/v1/predict", {"fit": stored.to_dict()["fit"], "predict": new})
    assert "mean_interval" in repr(scores)

    model = {"family": "normal", "observations": "x", "predictors": ["y", "arm"]}
    first, whole = estimand.bayes(frame[:30], **model, store=True), estimand.bayes(frame, **model)
    by_prior = estimand.bayes(frame[30:], **model, prior=first.posterior)
    by_fit = estimand.bayes(frame[30:], observations="x", fit=first.fit)
    for result in (by_prior, by_fit):
        assert result.parameters["sigma"].mean == pytest.approx(whole.parameters["sigma"].mean)


def test_users_text_is_printed_as_text():
    labels = ["<script>x</script>"] * 3 + ["\x1b[2J\n"] * 3 + ["<b>"]
    result = estimand.mle(family="gamma", observations=[1, 2, 4, 2, 3, 7, 1], groups=labels)
    assert result.groups["<b>"].code == "no_estimate"
    html, text = result._repr_html_(), str(result)
    assert "&lt;script&gt;" in html
    assert not any(raw in html for raw in ("<script>", "<b>", "\x1b"))
    assert r"\x1b[2J\n" in text
    assert "no_estimate" in text


SCRIPT = """
import logging, os, sys, threading, warnings
sys.modules["pandas"] = sys.modules["polars"] = None
import estimand
assert "numpy" not in sys.modules
import numpy as np, scipy.special, scipy.sparse
np.seterr(all="raise")
warnings.simplefilter("error")

def state():
    root = logging.getLogger()
    settings = np.geterr(), dict(os.environ), list(warnings.filters), root.level
    return *settings, list(root.handlers), threading.active_count()

before = state()
print(estimand.estimate({"y": [0, 0, 0]}, family="bernoulli", observations="y"))
assert state() == before
assert not {"fastapi", "uvicorn", "pyarrow"} & set(sys.modules)
"""


def test_it_loads_late_needs_no_frames_and_changes_no_setting():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, capture_output=False)


def test_bins_and_a_named_index_serve_as_labels():
    frame = pd.DataFrame(COLUMNS).set_index("site")
    frame["bin"] = pd.cut(frame["x"], [-9, 0, 9])
    result = estimand.mle(
        frame, family="poisson", observations="y", predictors="bin", groups="site"
    )
    assert result.groups["7"].levels == {"bin": ["(-9, 0]", "(0, 9]"]}
    inline = estimand.mle(family="poisson", observations=frame["y"], predictors=frame[["x"]])
    assert list(inline.parameters) == ["intercept", "coef[x]"]


def test_new_rows_may_be_a_frame_with_other_columns():
    frame = pd.DataFrame({"y": [2, 3, 7], "x": [0, 1, 2], "day": pd.date_range("2025", periods=3)})
    model = {"family": "normal", "observations": "y", "predictors": ["x"]}
    found = estimand.mle(frame, **model, predict={"predictors": frame.tail(1)}, store=True)
    scored = estimand.predict(fit=found.fit, predict={"predictors": frame.tail(1)})
    assert found.predictions[0].mean == pytest.approx(6.5) == scored.predictions[0].mean


def test_a_frame_of_new_rows_keeps_a_predictor_that_is_named_with_options():
    frame = pd.DataFrame({"y": [1, 2, 13, 14], "x": [0, 1, 2, 3], "zip": [7, 7, 9, 9]})
    model = {"family": "poisson", "observations": "y", "predictors": ["x", {"column": "zip"}]}
    found = estimand.mle(frame, **model, predict={"predictors": frame})
    assert sum(row.mean for row in found.predictions) == pytest.approx(frame["y"].sum())


def test_a_ranking_prints_the_list_to_read_first_and_tells_zeros_apart():
    printed = str(estimand.select(observations=range(6), weights=[368, 368, 184, 61, 15, 3]))
    assert "read the discrete one" in printed
    assert printed.index("\ndiscrete") < printed.index("inflated") < printed.index("\ncontinuous")


def test_what_was_asked_for_is_printed():
    rows = {"family": "poisson", "observations": [0, 9, 1, 22, 30, 3, 41, 0]}
    wards = ["east", "west"] * 4
    printed = str(estimand.mle(**rows, random={"ward": {"labels": wards}}, random_effects=True))
    assert "ward    west" in printed
    assert "Try negative_binomial." in printed  # and not `robust`, which `random` refuses
    assert "mean_interval" in str(estimand.mle(**rows, groups=wards, predict={}))
    assert "elpd" in str(estimand.bayes(**rows, loo=True))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"family": "gaussian"}, "use one such as normal "),
        ({"censored": [0, 0, 1]}, "'left_censored' or 'right_censored'"),
        ({"predictors": {"day": pd.date_range("2025", periods=3)}}, "/day/0: holds dates"),
        ({"truncation": 0}, "must be an object, not a number; its fields are lower, upper"),
        ({"family": "gamma", "observations": [0] * 9}, "\nThere are more"),
    ],
)
def test_a_first_attempt_is_told_the_way_out(fields, words):
    with pytest.raises(estimand.Refusal, match=words):
        estimand.mle(**{"family": "normal", "observations": [1, 2, 4]} | fields)
