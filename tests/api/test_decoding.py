import gzip
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estimand.api.columns import as_list, labels
from estimand.api.decoding import decode_json, inflate
from estimand.api.operations import OPERATIONS
from estimand.api.problems import Malformed
from estimand.api.requests import GroupsMleRequest, MleRequest
from estimand.api.validation import validate
from estimand.core.errors import InvalidRequest, TooLarge
from estimand.core.limits import Limits
from tests.support import call

LONG = 30_000
VALUES = np.random.default_rng(0).normal(size=LONG).tolist()


def decode(body, **limits):
    return decode_json(body, Limits(**limits))


def fields(schema=MleRequest, **request):
    document = decode(json.dumps({"family": "normal", **request}).encode())
    return vars(validate(schema, document, Limits()))


def as_lists(node):
    if isinstance(node, dict):
        return {key: as_lists(value) for key, value in node.items()}
    if isinstance(node, list):
        return [as_lists(item) for item in node]
    return as_list(node)


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"separators": (",", ":")}])
@pytest.mark.parametrize(
    ("array", "kind"),
    [
        (VALUES, np.ndarray),
        ([0, 1, 255, 256, -1] * 5000, np.ndarray),
        (np.reshape(VALUES, (-1, 3)).tolist(), np.ndarray),
        (np.reshape(VALUES, (2, -1)).tolist(), np.ndarray),
        ([*VALUES[:9000], None, *VALUES[9000:], None], list),
        ([True, False] * 5000, np.ndarray),
        ([True, False, None] * 5000, list),
        ([2**53 + 1] * 5000, list),
        ([[1, 2], [3], [4, 5, 6]] * 5000, list),
    ],
    ids=range(9),
)
def test_long_arrays_are_read_without_changing_a_value(array, kind, layout):
    document = {"a": array, "b": [{"c": {"d": array}}], "e": 'text ] with } marks ": ['}
    decoded = decode(json.dumps(document, **layout).encode())
    assert type(decoded["a"]) is type(decoded["b"][0]["c"]["d"]) is kind
    assert as_lists(decoded) == document


@pytest.mark.parametrize(
    "value",
    [
        f": {VALUES}",
        f'": {VALUES}',
        [1, [2], *VALUES],
        [[1, [2]]] * LONG,
        {f"key {index}": index for index in range(LONG)},
    ],
    ids=range(5),
)
def test_what_only_resembles_a_long_array_is_read_as_it_is(value):
    assert decode(json.dumps({"a": value}).encode()) == {"a": value}


@pytest.mark.parametrize("path", ["/v1/groups/bayes", "/v1/select", "/v1/estimate"])
def test_a_long_array_in_a_field_that_takes_none_is_refused_by_name(path):
    for name in OPERATIONS[path].request.model_fields:
        body = {"observations": [], name: [[1.5, 2.5]] * 2000}
        status, reply = call(path, body | {"unknown": 1})
        assert status == 422, name
        assert "Value error" not in json.dumps(reply), name


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["1.5", "[1,2]", "true"]),
    st.sampled_from([0, 1, 2000, 5461, 5462, 6554, 8192, 8193, 9000]),
    st.text('[]{},":1 -.e', max_size=4) | st.sampled_from(["null,", "[[1],[2]],", "{},", "7,"]),
)
def test_a_damaged_long_array_reads_as_the_standard_parser_reads_it(item, place, damage):
    items = [f"{item},"] * 9000
    items.insert(place, damage)
    body = '{"a":[' + "".join(items) + item + "]}"
    try:
        expected = json.loads(body)
    except ValueError:
        with pytest.raises(Malformed):
            decode(body.encode())
    else:
        assert as_lists(decode(body.encode())) == expected


def test_a_long_column_never_becomes_python_numbers():
    rows = 300_000
    body = json.dumps({"a": VALUES * (rows // LONG)}).encode()
    tracemalloc.start()
    decode(body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 8 * rows


def test_a_document_may_hold_numpy_columns():
    columns = {
        "observations": np.array([3, 1, 4, 1, 5, 9, 2, 6], np.int32),
        "right_censored": np.arange(8) == 5,
        "weights": np.array([1, 2, np.nan, 1, 1, 1, 2, 1], np.float32),
    }
    sites = np.array(list("abababba"))
    request = {"family": "weibull", "drop_missing": True}
    as_json = request | as_lists(columns) | {"predictors": {"site": sites.tolist()}}
    found = OPERATIONS["/v1/mle"].run(request | columns | {"predictors": {"site": sites}}, Limits())
    assert (found.n, found.n_dropped) == (9, 1)
    assert found.log_likelihood == call("/v1/mle", as_json)[1]["log_likelihood"]


def test_an_infinity_in_a_numpy_column_is_found_with_its_row():
    document = {"family": "normal", "observations": np.array([1, np.inf, 2])}
    with pytest.raises(InvalidRequest) as refusal:
        OPERATIONS["/v1/mle"].run(document, Limits())
    assert refusal.value.faults[0].path == ("observations", 1)


def test_gzip_inflates_up_to_the_limit_and_no_further():
    limits = Limits(max_body_bytes=10**6)
    assert inflate(gzip.compress(b" " * 10**6), limits) == b" " * 10**6
    bomb = gzip.compress(b" " * 10**6) * 1000
    tracemalloc.start()
    with pytest.raises(TooLarge):
        inflate(bomb, limits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 10**6


@pytest.mark.parametrize(
    "body", [b"{}", gzip.compress(b"{}")[:-1], gzip.compress(b"{}")[:10] + b"?"]
)
def test_damaged_gzip_is_malformed(body):
    with pytest.raises(Malformed, match="gzip"):
        inflate(body, Limits())


@pytest.mark.parametrize("rows", [10, LONG])
@pytest.mark.parametrize("bad", ["7", True, [1], {}, 1e101, -(10**400)])
def test_a_bad_item_is_found_with_its_row(rows, bad):
    with pytest.raises(InvalidRequest) as refusal:
        fields(weights=[*VALUES[: rows - 2], bad, 1.5])
    assert [fault.path for fault in refusal.value.faults] == [("weights", rows - 2)]


@pytest.mark.parametrize("rows", [10, LONG])
@pytest.mark.parametrize(("bad", "where"), [([1.5], ()), (3, ()), ([1.5, {}], (1,))])
def test_a_bad_row_of_a_matrix_is_found(rows, bad, where):
    with pytest.raises(InvalidRequest) as refusal:
        fields(predictors=[[1.5, 2.5]] * rows + [bad])
    assert refusal.value.faults[0].path == ("predictors", rows, *where)


@pytest.mark.parametrize("repeats", [1, 5000])
@pytest.mark.parametrize(
    ("items", "names", "codes"),
    [
        ([1, "1", 1.0, 2.5, None], ("1", "2.5"), [0, 0, 0, 1, -1]),
        ([7, 3.0, None, 7], ("7", "3"), [0, 1, -1, 0]),
        ([True, 1, False, 0, "true"], ("true", "1", "false", "0"), [0, 1, 2, 3, 0]),
        ([True, False], ("true", "false"), [0, 1]),
        ([2**53, 2**53 + 1], ("9007199254740992", "9007199254740993"), [0, 1]),
    ],
)
def test_labels_compare_as_text(items, names, codes, repeats):
    groups = fields(GroupsMleRequest, groups=items * repeats)["groups"]
    assert groups.names == names
    assert groups.codes.tolist() == codes * repeats


def test_a_label_that_would_lose_digits_is_refused():
    with pytest.raises(InvalidRequest, match="put it in quotes"):
        fields(clusters=[1, 10**20 + 1])


@pytest.mark.parametrize("rows", [2, LONG // 3])
def test_rows_become_named_columns(rows):
    matrix = np.reshape(VALUES[: 3 * rows], (rows, 3))
    predictors = fields(predictors=matrix.tolist())["predictors"]
    assert not predictors.named
    assert list(predictors.columns) == ["x1", "x2", "x3"]
    assert np.array_equal(np.column_stack(list(predictors.columns.values())), matrix)


def test_a_long_array_may_stand_where_no_column_does():
    assert fields(predict={"at": VALUES})["predict"].at == VALUES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_read(encoding):
    assert decode('{"a": "größe"}'.encode(encoding)) == {"a": "größe"}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"a": [1, NaN]}', "NaN and Infinity"),
        (b'{"a": -Infinity}', "NaN and Infinity"),
        (b'{"a": [1e999, NaN]}', "not JSON"),
        (b'{"a": 1,\n"b": }', "line 2"),
        (b"", "not JSON"),
        (b'{"a": "\xe9"}', "UTF-8"),
        (b'{"a": "\\ud800"}', "not JSON"),
        (b'{"a": 1, "a": 2}', "'a' appears twice"),
        (b'{"a": [{"b": {"c": 1, "c": 2}}]}', "'c' appears twice"),
        (b'{"a": %b, "a": 2}' % json.dumps(VALUES).encode(), "'a' appears twice"),
    ],
    ids=range(10),
)
def test_what_is_not_json_is_malformed(body, cause):
    with pytest.raises(Malformed, match=cause):
        decode(body)


def test_marks_inside_text_are_not_structure():
    document = {"a": '[[[[{{{{::::\\"[[[[', "b\\": "]:"}
    assert decode(json.dumps(document).encode(), max_nesting=1, max_keys=2) == document


def test_nesting_is_limited():
    assert decode(b"[" * 16 + b"]" * 16)
    for depth in (17, 100_000):
        with pytest.raises(TooLarge, match="nesting"):
            decode(b"[" * depth + b"]" * depth)


@pytest.mark.parametrize("values", [[3, 0, 3, 7, 0], [3, -1, 3, 7, -1], [3, 0.5, 3, 1e9, 0.5]])
def test_an_array_of_labels_is_named_in_the_order_of_its_rows(values):
    found = labels(np.array(values, dtype=float), Limits())
    assert found.codes.tolist() == [0, 1, 0, 2, 1]
    assert found.names == labels(values, Limits()).names
    assert found.names[0] == "3"


def test_a_file_sent_as_the_body_is_told_to_use_a_form():
    status, reply = call("/v1/mle", b"hours,running\n105,0\n")
    assert (status, reply["code"]) == (400, "malformed")
    assert "`table` and `request`" in reply["detail"]
