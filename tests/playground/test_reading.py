"""What the page makes of pasted text, before anything is sent."""

import pytest

READ_LIST = """async ([text, decimal]) => {
  const { readList } = await import("/playground/values.js");
  try { return readList(text, decimal, false).values; } catch (error) { return error.message; }
}"""
READ_NUMBER = """async (text) => {
  const { readNumber } = await import("/playground/values.js");
  try { return readNumber(text, ""); } catch (error) { return error.message; }
}"""
FIND_NAMES = """async ([text, line]) =>
  (await import("/playground/header.js")).findHeader(text, line)?.names ?? null"""
FORMAT_INTERVAL = 'async (ends) => (await import("/playground/format.js")).interval(ends)'


@pytest.fixture(scope="module")
def run(tab, server):
    tab.goto(f"{server}/healthz")
    return tab.evaluate


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1.5 2 -3e2", [1.5, 2, -300]),
        ("1.5, 2, −3", [1.5, 2, -3]),
        ("1,2,3", [1, 2, 3]),
        ("1.5,2.5", [1.5, 2.5]),
        ("[1, 2,\n 3, 4]", [1, 2, 3, 4]),
        ("1,2,\n3,4", [1, 2, 3, 4]),
        ("c(1, 2)", [1, 2]),
        ("1.5\r\n\r\n2.5\r\n", [1.5, 2.5]),
        ("1,5\n2,25\n3", [1.5, 2.25, 3]),
        ("1,5 2,25 3", [1.5, 2.25, 3]),
        ("1,5; 2,25; 3;", [1.5, 2.25, 3]),
        ("1,5\t2,25", [1.5, 2.25]),
        ("0,125\n1,250", [0.125, 1.25]),
        ("1.234,5\n987", [1234.5, 987]),
        ("1,234.5\n987", [1234.5, 987]),
        ("1\u00a0234,5\n987", [1234.5, 987]),
        ("1, NA, 3", [1, None, 3]),
        ("1,,3", [1, None, 3]),
        ("H T T", ["H", "T", "T"]),
        ("H,T,T", ["H", "T", "T"]),
        ("light blue\nred", ["light blue", "red"]),
        ("TRUE false", [True, False]),
    ],
)
def test_a_list_is_read_as_it_was_meant(run, text, values):
    assert run(READ_LIST, [text, ""]) == values


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,234\n2,500", "may mean 1234 or 1.234"),
        ("987\n1.234", "may mean 1.234 or 1234"),
        ("1,5", "inside numbers or between them"),
        ("1,05,2,50", "inside numbers or between them"),
        ("1, 2,3, 4", "has one inside"),
        ("1,5\n2.5", "another decimal mark"),
        ("1.5\t10\n2.5\t20", "holds several values"),
        ("987\n1 234", "holds several values"),
        ("1 234; 2 345", "“1 234” is not a number"),
        ("1,2,3\n4,5,6", "is not a number"),
        ("1 2 12%", "“12%” is not a number"),
        ("1 0x10", "“0x10” is not a number"),
        ("1 1e999", "“1e999” is not a number"),
        ("1 two 3", "“two” is not a number"),
    ],
)
def test_a_doubtful_list_is_refused_with_the_cause(run, text, cause):
    assert cause in run(READ_LIST, [text, ""])


@pytest.mark.parametrize(
    ("text", "decimal", "values"),
    [
        ("1,234\n2,500", ".", [1234, 2500]),
        ("1,234\n2,500", ",", [1.234, 2.5]),
        ("987\n1.234", ",", [987, 1234]),
        ("1,5, 2,5", ",", [1.5, 2.5]),
    ],
)
def test_a_stated_decimal_mark_settles_it(run, text, decimal, values):
    assert run(READ_LIST, [text, decimal]) == values


def test_a_typed_number_may_have_a_decimal_comma_unless_it_may_be_thousands(run):
    assert [run(READ_NUMBER, text) for text in ("2,5", " 1.250 ", "1e3")] == [2.5, 1.25, 1000]
    assert "Write 1000 or 1" in run(READ_NUMBER, "1,000")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("hours\n1,5\n2,5", ["hours"]),
        ("a,b\n1,2", ["a", "b"]),
        ("a\tb c\n1\t2", ["a", "b c"]),
        ("Pump trial, north site\n\nPump;Hours\nA;1,5\nB;2,5", ["Pump", "Hours"]),
        ('"size, mm","the ""big"" one"\n1,2', ["size, mm", 'the "big" one']),
        (",hours\n0,12\n1,15", ["hours"]),
        (",colour,size\nfirst,red,big\nsecond,blue,small", ["colour", "size"]),
        ("arm,2024,2025\nx,1,2\ny,3,4", ["arm", "2024", "2025"]),
        ("group,result\na,yes\nb,no", ["group", "result"]),
        ("1\n2\n3", None),
        ("NA\n2\n3", None),
        ("1\n2\noops\n3", None),
        ("H\nT\nH", None),
        ("H,T,T\nT,H,H", None),
        ("red, green, blue", None),
    ],
)
def test_the_names_offered_are_the_headers(run, text, names):
    assert run(FIND_NAMES, [text, ""]) == names


def test_the_header_can_be_stated(run):
    assert run(FIND_NAMES, ["Survey\ncolour\nred", "2"]) == ["colour"]
    assert run(FIND_NAMES, ["a\n1", "0"]) is None


@pytest.mark.parametrize(
    ("ends", "text"),
    [
        ([0.21267, 0.67713], "0.213 to 0.677"),
        ([1000.0012, 1000.0048], "1000.0012 to 1000.0048"),
        ([2.5e-9, 4e12], "2.50e−9 to 4.00e12"),
        ([-0.0184, 1.574], "−0.02 to 1.57"),
        ([0, None], "0 to ∞"),
    ],
)
def test_an_interval_keeps_the_digits_that_tell_its_ends_apart(run, ends, text):
    assert run(FORMAT_INTERVAL, ends) == text
