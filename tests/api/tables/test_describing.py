import pytest

from tests.api.fuzzing import check_reply


def test_a_table_is_described(describe):
    reply = describe("Test 7\n\nuser_id,arm,revenue\n907,A,\n115,B,12.5\n342,A,3\n")
    check_reply("/v1/columns", 200, reply)
    user, arm, revenue = reply["columns"]
    assert [each["looks_like_id"] for each in reply["columns"]] == [True, False, False]
    assert (user["name"], arm["labels"]) == ("user_id", {"A": 2, "B": 1})
    assert (revenue["blanks"], revenue["minimum"], revenue["maximum"]) == (1, 3, 12.5)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("unit hours\n1 200\n2 340", ["unit", "hours"], 2),
        ("hours\n4 200\n2 340", ["hours"], 2),
        ("hours\n1 20\n2 340", ["hours"], 2),
        ("hours worked\n12\n31", ["hours worked"], 2),
        ("city\nNew York\nSan Jose", ["city"], 2),
        ("x\n1,5\n2,25", ["x"], 2),
        ("a;b\n1,5;2,5\n2,5;1,5", ["a", "b"], 2),
        ("HTTHTTHT", ["column 1"], 8),
        ("0110100", ["column 1"], 7),
        ("H T T H", ["column 1"], 4),
        ("1.5, 2, 4", ["column 1"], 3),
        ("[1,2,4,9]", ["column 1"], 4),
        ("1,5 2,5 4", ["column 1"], 3),
        ("c(1, 2,\n 4)", ["column 1"], 3),
        ("x,g,x\n1,a,5\n3,b,4", ["x (column 1)", "g", "x (column 3)"], 2),
        ("1 2 4\n8 9", ["column 1"], 5),
        ("12\n15\n11", ["column 1"], 3),
        ("yes\nno\nyes\nno", ["column 1"], 4),
        ("answer\nno\nyes\nno", ["answer"], 3),
        (",x\n0,1.5\n1,2.5", ["x"], 2),
        ("a\t12\nb\t15", ["column 1", "column 2"], 2),
        ("country,2019,2020\nFR,1.5,2.5\nDE,3.5,1.5", ["country", "2019", "2020"], 2),
    ],
)
def test_what_is_pasted_can_be_fitted_by_the_names_given(describe, upload, text, names, rows):
    reply = describe(text)
    assert ([column["name"] for column in reply["columns"]], reply["rows"]) == (names, rows)
    assert upload(text, {"family": "categorical", "observations": names[-1]})[1]["n"] == rows


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("g\tx\na\t2.324\nb\t1.518", "decimal", 2),
        ("g,x\na,yes\nb,yse\nc,no\nd,yes", "spelling", 3),
        ("g,x\na,Yes\nb,yes\nc,no\nd,yes", "spelling", 2),
        ("g,x\na,1.5\nb,2..5\nc,7", "kind", 3),
    ],
)
def test_a_doubt_is_a_question(describe, text, code, line):
    doubt = describe(text)["columns"][1]["ambiguity"]
    assert (doubt["code"], doubt["line"]) == (code, line)


def test_a_row_of_cells_from_a_spreadsheet_has_no_usual_decimal_mark(describe):
    assert describe("2.324\t1.518")["columns"][0]["ambiguity"]["code"] == "decimal"


def test_totals_are_a_question(describe):
    reply = describe("g,x\na,13\nb,21\nc,42\nAll,76")
    assert (reply["rows"], reply["ambiguities"][0]["code"]) == (3, "totals")


def test_columns_that_share_a_name_are_each_described_and_fitted(describe, upload):
    text = "Trial 4, north\nx,x,g\n1,10,a\n3,40,b\n8,70,a"
    assert [each.get("maximum") for each in describe(text)["columns"]] == [8, 70, None]
    _, reply = upload(text, {"family": "normal", "observations": "x (column 2)"})
    assert reply["parameters"]["mu"]["estimate"] == pytest.approx(40)


def test_zeros_are_counted_apart(describe):
    (column,) = describe("0,0,,12,90,20")["columns"]
    assert (column["zeros"], column["blanks"], column["nonzero_median"]) == (2, 1, 20)


def test_the_edges_of_buckets_are_numbers(describe):
    reply = describe("le,count\n0.1,5\n0.5,9\n+Inf,12")
    check_reply("/v1/columns", 200, reply)
    edges = reply["columns"][0]
    assert (edges["kind"], edges["minimum"], edges["maximum"]) == ("number", 0.1, None)
