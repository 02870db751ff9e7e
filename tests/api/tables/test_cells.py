import pytest

MEAN = {"family": "normal", "observations": "x"}


def column(*cells, delimiter=";"):
    return "\n".join([f"i{delimiter}x", *(f"{i}{delimiter}{c}" for i, c in enumerate(cells))])


@pytest.mark.parametrize(
    ("cells", "least", "greatest"),
    [
        (["($35.00)", "$1,200.50", "$ -"], -35, 1200.5),
        (["$(35.00)", "$ 7.00"], -35, 7),
        (["(35,5 €)", "1 200 €"], -35.5, 1200),
        (["10,- €", "11,50 €"], 10, 11.5),
        (["Fr. 1'200.–", "Fr. 8.--"], 8, 1200),
        (["35,50-", "2"], -35.5, 2),
        (["CHF 1'200.50", "CHF -3.00"], -3, 1200.5),
        (["R$ 1.200,50", "-R$ 3,00"], -3, 1200.5),
        (["KES 1200", "KES 50", "-KES 3"], -3, 1200),
        (["UGX 500", "UGX 2000"] * 3, 500, 2000),
        (["12,5 zł", "0"], 0, 12.5),
        (["3.5 kg", "12kg", "NA"], 3.5, 12),
        (["−2", "１２"], -2, 12),
    ],
)
def test_amounts_are_numbers(describe, cells, least, greatest):
    read = describe(column(*cells))["columns"][1]
    assert (read["minimum"], read["maximum"]) == (least, greatest)


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+"],
        ["<25", "25-34", "35+"],
        ["1 year", "2 years", "monthly"],
        ["36 months", "60 months"] * 2,
        ["< 1 year", "1 year", "2 years", "10+ years"],
        ["1st", "2nd", "3rd"] * 2,
        ["E11.65", "I25.10", "J45.20"],
        ["Week 1", "Week 2", "Week 3"],
        ["STN 1", "STN 2", "STN 4"],
        ["SKU 1200", "SKU 1350", "SKU 4000"],
        ["SSP126", "SSP245"] * 2,
        ["PEN-12", "PEN-40", "PEN-77"],
        ["$0-$50", "$51-$99"],
        ["S", "M", "L", "42"],
    ],
)
def test_levels_with_digits_are_text(upload, cells):
    table = "y;x\n" + "".join(f"{y + 5};{cell}\n" for y, cell in enumerate(cells))
    reply = upload(table, {"family": "poisson", "observations": "y", "predictors": ["x"]})[1]
    assert len(reply["parameters"]) == len(set(cells))


def test_numbers_marked_as_text_are_levels_in_their_order(upload):
    request = {
        "family": "poisson",
        "observations": "y",
        "predictors": [{"column": "x", "as": "text"}],
    }
    reply = upload("y,x\n3,10\n5,9\n4,100\n", request)[1]
    assert list(reply["parameters"]) == ["intercept", "coef[x=10]", "coef[x=100]"]


@pytest.mark.parametrize(
    "cells",
    [
        ["0:11:00", "0:12:30", "0:11:00"],
        ["11:05", "12:30", "9:45"],
        ["2024-01-05", "2024-02-06", "2024-03-01"],
        ["0 days 00:11:00", "1 day, 0:12:30", "0 days 00:09:00"],
        ["5m 3s", "6m 10s", "7m 1s"],
        ["PT11M", "PT1H2M", "PT30S"],
        ["$1.2M", "$900K", "$3M"],
        ["RM10.50", "RM11.50", "RM1,200.00"],
        ["KES1200", "KES50", "KES975"],
        ["S/ 10.50", "S/ 11.50", "S/ 12.00"],
        ["3 kg", "500 g", "2 kg"],
        ["$3.50", "€4.00", "$1.00"],
        ["12", "15", "<5"],
        ["1.5", "2.5", "about 3"],
    ],
)
def test_doubtful_quantities_become_levels_only_when_asked(upload, cells):
    table = "y;x\n" + "".join(f"{y};{c}\n" for y, c in zip((1, 5, 2), cells, strict=True))
    request = {"family": "poisson", "observations": "y"}
    assert "column 'x', line" in upload(table, request | {"predictors": ["x"]})[1]["detail"]
    reply = upload(table, request | {"predictors": [{"column": "x", "as": "text"}]})[1]
    assert set(reply["table"]["columns"][1]["labels"]) == set(cells)


@pytest.mark.parametrize(
    ("cells", "mean"), [(["0:11:00", "1:00:30"], 2145), (["10%", "25%"], 0.175)]
)
def test_times_and_percentages_are_converted_when_asked(upload, cells, mean):
    reply = upload(column(*cells), MEAN | {"observations": {"column": "x", "as": "number"}})[1]
    assert reply["parameters"]["mu"]["estimate"] == pytest.approx(mean)


def test_blanks_may_count_as_zero(upload):
    named = {"column": "x", "blank": 0, "missing": ["?"]}
    reply = upload(column("", "9", "?", "3"), MEAN | {"observations": named})[1]
    assert (reply["n"], reply["parameters"]["mu"]["estimate"]) == (4, 3)
    assert reply["table"]["columns"] == [
        {"name": "x", "kind": "number", "blanks": 2, "minimum": 3, "maximum": 9, "whole": True}
    ]


def test_only_used_columns_settle_the_decimal_mark(upload):
    table = "x;w\n1.200;0,5\n2.400;0,5\n"
    assert "may mean 1200" in upload(table, MEAN)[1]["detail"]
    assert upload(table, MEAN | {"weights": "w"})[1]["table"]["columns"][0]["maximum"] == 2400
    counts = upload(table, MEAN | {"family": "poisson"})[1]
    assert counts["table"]["columns"][0]["maximum"] == 2400


@pytest.mark.parametrize(
    ("table", "is_label"),
    [
        ("g,x\nEMEA,1\nEMEA,2\nNA,5\nNA,7", True),
        ("g,x\nLatAm,1\nLatAm,2\nNA,5\nNA,7", True),
        ('g,x\nEurope,1\nEurope,2\n"NA",5\n"NA",7', True),
        ('"g","x"\n"EU",1\n"EU",2\nNA,5\nNA,7', False),
        ("g,x\nEurope,1\nEurope,2\nNA,5\nNA,7", True),
        ("g,x\neu-west-1,1\neu-west-1,2\nNA,5\nNA,7", True),
        ("g,x\nAsia,1\nAsia,2\nAmericas,3\nAmericas,4\nNA,5\nNA,7", False),
        ("g,x\nAsian,1\nAsian,2\nNA,5\nNA,7", False),
        ("g,x\nmale,1\nmale,2\nNA,5\nNA,7", False),
        ('"g","x"\n"male","1"\n"male","2"\n"NA","5"\n"NA","7"', False),
    ],
)
def test_na_is_a_label_in_quotes_or_among_codes(upload, table, is_label):
    reply = upload(table, MEAN | {"groups": "g", "drop_missing": True}, "/v1/groups/mle")[1]
    assert ("NA" in reply["groups"]) == is_label


@pytest.mark.parametrize(
    ("meant", "other", "is_slip"),
    [
        ("running", "runnning", True),
        ("censored", "Censroed", True),
        ("still alive", "still alve", True),
        ("running", "runin", True),
        ("running", "running?", True),
        ("in service", "(in-service)", True),
        ("censored", "uncensored", False),
        ("included", "excluded", False),
        ("HER2+", "HER2-", False),
        ("A", "A*", False),
        ("arm A", "arm B", False),
        ("stage1", "stage2", False),
        ("type II", "type III", False),
    ],
)
def test_a_slip_beside_the_named_label_is_refused(upload, meant, other, is_slip):
    table = f"x,s\n5,failed\n9,{meant}\n7,{other}\n"
    flags = {"column": "s", "equals": meant}
    reply = upload(table, MEAN | {"right_censored": flags})[1]
    assert f"line 4: {other!r}" in reply["detail"] if is_slip else reply["n_censored"] == 1
    listed = upload(table, MEAN | {"right_censored": flags | {"levels": [other]}})[1]
    assert listed["n_censored"] == 1


def test_a_common_label_two_letters_away_is_meant(upload):
    table = "x,s\n" + "5,Austria\n9,Australia\n7,Chile\n" * 3
    flags = {"column": "s", "equals": "Australia"}
    assert upload(table, MEAN | {"right_censored": flags})[1]["n_censored"] == 3


@pytest.mark.parametrize("slip", ["yse", "noo", "maybe"])
def test_a_stray_label_is_blamed_on_its_own_line(upload, slip):
    request = {"family": "bernoulli", "observations": "x", "success": "yes"}
    reply = upload(column("yes", slip, "no", "No", "Yes", "no"), request)[1]
    assert [error["pointer"] for error in reply["errors"]] == ["/observations/1"]
    assert "line 3" in reply["detail"]


def test_infinity_is_an_open_end(upload):
    request = {"family": "exponential", "observations": "x", "interval_upper": "u"}
    reply = upload("x,u\n1,\n2,Inf\n6,\n", request)[1]
    assert reply["parameters"]["scale"]["estimate"] == pytest.approx(9 / 2)
