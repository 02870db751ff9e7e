import numpy as np
import pytest

from estimand.api.endpoints import answer
from estimand.core.limits import Limits
from tests.support import ok

PUMPS = """\
pump,hours,status
A,1234.5,failed
B,980.25,failed
C,2500,running
D,412.5,failed
E,1620,failed
"""
HOURS = [1234.5, 980.25, 2500, 412.5, 1620]
LIFE = {
    "family": "weibull",
    "observations": "hours",
    "right_censored": {"column": "status", "equals": "running"},
}
MEAN = {"family": "normal", "observations": "x"}
EUROPEAN = PUMPS.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": PUMPS,
    "semicolons and decimal commas": EUROPEAN,
    "grouped thousands": EUROPEAN.replace("1234", "1.234").replace("2500", "2.500"),
    "quoted thousands": PUMPS.replace("1234.5", '"1,234.50"'),
    "spaced thousands": EUROPEAN.replace("1234", "1\u202f234"),
    "tabs": PUMPS.replace(",", "\t"),
    "byte-order mark": PUMPS.encode("utf-8-sig"),
    "utf-16": PUMPS.replace(",", "\t").encode("utf-16"),
    "windows text in an unused column": PUMPS.replace("A,", "Zürich,").encode("cp1252"),
    "crlf": PUMPS.replace("\n", "\r\n"),
    "cr": PUMPS.replace("\n", "\r"),
    "spaces": PUMPS.replace(",", " , "),
    "empty rows": "\n" + PUMPS.replace("\nC", "\n\n,,\n  \nC") + ",,\n",
    "title": "Pump hours, by status\nHours,,\n\n" + PUMPS,
    "excel's hint": "sep=;\n" + EUROPEAN,
    "letter case": PUMPS.replace("hours,status", "Hours,STATUS").replace("running", "Running"),
    "repeated header": PUMPS.replace("\nD", "\npump,hours,status\nD"),
    "trailing delimiters": PUMPS.replace("\n", ",\n"),
    "line break in a cell": PUMPS.replace("A,", '"A\nspare",'),
    "comment": PUMPS.replace("\nC", "\n# checked\nC"),
    "exponent": PUMPS.replace("2500", "+2.5E+03"),
}


def without_reading(response):
    status, reply = response
    assert status == 200, reply
    del reply["table"]
    return reply


@pytest.mark.parametrize("table", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_json_answer(upload, table):
    columns = {"observations": HOURS, "right_censored": [0, 0, 1, 0, 0]}
    assert without_reading(upload(table, LIFE)) == ok("/v1/mle", LIFE | columns)


REFUSED = {
    "total": (PUMPS + "Total,6747.25,\n", "line 7 holds the sum"),
    "unlabelled total": (PUMPS + ",6747.25,failed\n", "line 7 holds the sum"),
    "subtotal": (PUMPS.replace("\nC", "\nSubtotal,2214.75,\nC") + "F,1,failed\n" * 9, "line 4"),
    "misspelt status": (PUMPS + "F,2500,runing\n", "line 7: 'runing' may be a misspelling"),
    "two columns of one name": (PUMPS.replace("pump", "hours"), "columns 1 and 2"),
    "missing column": (PUMPS.replace("hours", "hour"), "unknown column 'hours'"),
    "label that no row has": (PUMPS.replace("running", "runing"), "runing"),
    "text among numbers": (PUMPS.replace("980.25", "#REF!"), "column 'hours', line 3"),
    "two decimal marks": (EUROPEAN.replace("412,5", "412.5"), "line 5: '412.5' has another"),
    "unquoted decimal comma": (PUMPS.replace("412.5", "412,5"), "line 5 has 4 cells"),
    "stray quote": (PUMPS.replace("25,failed", '25,"failed'), "quote on or after line 3"),
    "outside the support": ("Title\n\n" + PUMPS.replace("\nD,", "\n\nD,-"), "'hours', line 8"),
    "after a tall cell": (PUMPS.replace("A,", '"A\n2",').replace("D,", "D,-"), "'hours', line 6"),
    "empty cell": (PUMPS.replace("412.5", ""), "column 'hours', line 5"),
    "too large": (PUMPS.replace("412.5", "1e999"), "line 5: must be finite"),
    "workbook": (b"PK\x03\x04\x14\x00\x06\x00", "damaged"),
    "empty": (" \n", "empty"),
}


@pytest.mark.parametrize(("table", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_file_is_refused_with_its_cause(upload, table, cause):
    status, reply = upload(table, LIFE)
    assert status in (400, 422)
    assert cause in reply["detail"]


@pytest.mark.parametrize(
    ("table", "parts", "mean"),
    [
        ("x\n1.234\n2.346\n", {}, 1.79),
        ("x\n1,5\n2,25\n", {}, 1.875),
        ("x,y\n1.234,a\n2.346,b\n", {}, 1.79),
        ("x;y\n1,234;a\n2,346;b\n", {}, 1.79),
        ("x;y\n1.234;0,5\n2.346;1\n", {}, None),
        ("x;y\n1.234;0.5\n2.346;1\n", {}, None),
        ("x;y\n1.234;a\n2.346;b\n", {"decimal": ","}, 1790),
        ("x;y\n1.234;a\n2.346;b\n", {"decimal": "."}, 1.79),
        ('x,y\n"$1,234.50",a\n-$34.50,b\n', {}, 600),
        ("x;y\n1.234;a\n2.346;b\n", {}, None),
        ('x,y\n"1,234",a\n"2,346",b\n', {}, None),
        ("x\n987\n1.234\n2.346\n", {}, None),
        ('x,y\n1.234,"1,2"\n2.346,3\n', {}, 1.79),
        ("x\ty\n1.234\ta\n2.346\tb\n", {}, None),
    ],
)
def test_three_digits_after_a_mark_are_never_guessed(upload, table, parts, mean):
    _, reply = upload(table, MEAN, **parts)
    if mean is None:
        assert "may mean 1234" in reply["detail"]
    else:
        assert reply["parameters"]["mu"]["estimate"] == pytest.approx(mean)


def test_a_regression_takes_numbers_booleans_labels_and_gaps(upload):
    table = (
        "y,area,garden,side,floor\n3.1,81.5,TRUE,n,1\n4.7,102,FALSE,s,2.0\n2.2,64,false,n,1\n"
        "6.3,140,True,s,2\n4.1,NA,TRUE,s,1\n5.2,118,TRUE,n,2\n3.3,90,,n,1\n3.9,95,FALSE,s,1\n"
        "4.4,99,FALSE,n,2\n"
    )
    columns = {
        "area": [81.5, 102, 64, 140, None, 118, 90, 95, 99],
        "garden": [True, False, False, True, True, True, None, False, False],
        "side": list("nsnssnnsn"),
        "floor": [1, 2, 1, 2, 1, 2, 1, 1, 2],
    }
    request = {"family": "normal", "drop_missing": True, "levels": {"floor": [2, 1]}}
    y = [3.1, 4.7, 2.2, 6.3, 4.1, 5.2, 3.3, 3.9, 4.4]
    expected = ok("/v1/mle", request | {"observations": y, "predictors": columns})
    assert expected["n_dropped"] == 2
    named = request | {"observations": "y", "predictors": [*columns]}
    assert without_reading(upload(table, named)) == expected


def test_percentages_do_not_become_levels(upload):
    _, reply = upload("x,z\n1,10%\n2,20%\n4,10%\n", MEAN | {"predictors": ["z"]})
    assert "column 'z', line 2: '10%' is not a number" in reply["detail"]


def test_labels_that_the_request_lists_may_differ_only_in_case(upload):
    request = {"family": "categorical", "observations": "g", "categories": ["AA", "Aa", "NA"]}
    _, reply = upload("g\nAA\nAa\nAa\nNA\n", request)
    assert reply["parameters"]["p[Aa]"]["estimate"] == pytest.approx(0.5)


def test_a_label_that_is_also_a_summary_word_is_data(upload):
    _, reply = upload("rating,x\naverage,1\ngood,2\naverage,6\n", MEAN)
    assert reply["parameters"]["mu"]["estimate"] == pytest.approx(3)


def test_columns_can_be_named_inside_objects_and_as_groups(upload):
    table = "arm,n,mean,sd\n007,10,5.5,1.5\nb,12,6.25,2\n"
    summary = {"n": [10, 12], "mean": [5.5, 6.25], "sd": [1.5, 2]}
    expected = ok(
        "/v1/groups/mle", {"family": "normal", "summary": summary, "groups": ["007", "b"]}
    )
    request = {"family": "normal", "summary": {name: name for name in summary}, "groups": "arm"}
    assert without_reading(upload(table, request, "/v1/groups/mle")) == expected


def test_a_long_file_keeps_its_values_and_its_line_numbers(upload):
    values = np.random.default_rng(1).gamma(2, size=20_000).tolist()
    rows = [f"{index},{value!r}" for index, value in enumerate(values)]
    rows.insert(5_000, "")
    table, request = "\n".join(["id,x", *rows]), {"family": "gamma", "observations": "x"}
    assert without_reading(upload(table, request)) == ok(
        "/v1/mle", request | {"observations": values}
    )
    assert "line 20003" in upload(table + "\n9,-1", request)[1]["detail"]


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("multipart/form-data", b""),
        ("multipart/form-data; boundary=b", b"not a form"),
        ("multipart/form-data; boundary=b", b"--b\r\n\r\n{}\r\n--b--\r\n"),
        (
            "multipart/form-data; boundary=b",
            b'--b\r\nContent-Disposition: form-data; name="request"\r\n\r\n{}\r\n--b--\r\n',
        ),
    ],
)
def test_a_broken_form_is_malformed(content_type, body):
    reply = answer("/v1/mle", body, content_type, Limits())
    assert (reply.status, reply.code) == (400, "malformed")
