import pytest

from tests.support import ok

ROWS = "s,x,y\n" + "".join(
    f"{s},{x},{10 * s + x + (s * x) % 3}\n" for s in range(1, 6) for x in range(4)
)
MODEL = {"family": "normal", "observations": "y", "predictors": ["x"], "store": True}


@pytest.mark.parametrize(("table", "random"), [("x,s\n1,5\n", {"s": [5]}), ("x,z\n1,5\n", None)])
def test_a_factor_is_the_column_of_its_name_if_there_is_one(upload, table, random):
    fit = upload(ROWS, MODEL | {"random": {"s": {"labels": "s"}}})[1]["fit"]
    expected = ok(
        "/v1/predict", {"fit": fit, "predict": {"predictors": {"x": [1]}, "random": random}}
    )
    assert upload(table, {"fit": fit}, "/v1/predict")[1]["predictions"] == expected["predictions"]


def test_a_fit_without_its_model_is_named(upload):
    assert upload(ROWS, {"fit": {"format": 1}}, "/v1/predict")[1]["detail"].startswith("/fit")


@pytest.mark.parametrize("batches", [["sí\nno\nno"], ["sí\nsí", "no\nno", "sí\nsí"]])
def test_an_update_knows_both_labels(upload, batches):
    request, model = {"observations": "y", "store": True}, {"family": "bernoulli", "success": "sí"}
    for batch in batches:
        model = {"fit": upload(f"y\n{batch}", request | model, "/v1/bayes")[1]["fit"]}
    refused = upload("y\nyes\nyes", request | model, "/v1/bayes")[1]
    assert "line 2: is neither 'sí' nor 'no'" in refused["detail"]
    updated = upload("y\nNo\nNo", request | model, "/v1/bayes")[1]["fit"]
    assert updated["prior"]["p"]["beta"] == model["fit"]["prior"]["p"]["beta"] + 2
