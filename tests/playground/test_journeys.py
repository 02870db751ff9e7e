"""Ways in which a newcomer could be led to a wrong answer, or lose their work. In both browsers."""

import numpy as np
import pytest

from tests.playground.visitor import EXAMPLES, PATIENCE, number
from tests.runtime.jobs import eventually

pytestmark = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


def csv(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


def chance_that_b_earns_more(a, b):
    """By draws from the exact posteriors of a hurdle lognormal, with 1/σ and a uniform share."""
    rng, means = np.random.default_rng(0), []
    for revenue in (a, b):
        logs = np.log(revenue[revenue > 0])
        variance = len(logs) * logs.var() / rng.chisquare(len(logs) - 1, 200_000)
        mu = rng.normal(logs.mean(), np.sqrt(variance / len(logs)))
        buying = rng.beta(1 + len(logs), 1 + len(revenue) - len(logs), 200_000)
        means.append(buying * np.exp(mu + variance / 2))
    return 100 * np.mean(means[1] > means[0])


def test_revenue_that_is_mostly_zeros_leads_to_a_hurdle(visitor):
    arm, revenue = np.loadtxt(EXAMPLES / "revenue.csv", str, delimiter=",", skiprows=1)[:2000].T
    a, b = (revenue[arm == each].astype(float) for each in "AB")
    expected = pytest.approx(chance_that_b_earns_more(a, b), abs=1)
    visitor.enter(text=csv("arm,spent", arm, revenue))
    visitor.click("Compare groups")
    assert visitor.form()["zeros"] == "hurdle"
    assert number(visitor.table()["B"]["Is largest"]) == expected
    visitor.click("Rank families")
    assert all(name.startswith("hurdle") for name in visitor.table())
    visitor.click("hurdle lognormal")
    visitor.click("Compare groups")
    assert number(visitor.table()["B"]["Is largest"]) == expected


def test_blanks_may_count_as_zero(visitor):
    spent = {"few": [90, 110, 95, 105, 100] + [""] * 55, "many": [40, 50, 60] * 10 + [""] * 20}
    arms = [arm for arm, cells in spent.items() for _ in cells]
    visitor.click("Compare groups")
    visitor.enter(text=csv("arm,spent", arms, spent["few"] + spent["many"]))
    assert "blank in 75 of 110 rows" in visitor.text(".mistake")
    assert visitor.texts(".mistake button") == ["Count blanks as 0", "Drop such rows"]
    visitor.click("Count blanks as 0")
    assert visitor.verdict()[0] == "many"
    assert {arm: row["n"] for arm, row in visitor.table().items()} == {"many": "50", "few": "60"}
    assert "75 blanks counted as 0" in visitor.text("#reading")
    visitor.enter(blanks="drop")
    assert {arm: row["n"] for arm, row in visitor.table().items()} == {"few": "5", "many": "30"}


def test_conversions_out_of_visitors_are_proposed_as_binomial(visitor):
    visitor.enter(text="id,variant,visitors,conversions\n1,A,1000,50\n2,B,1100,80\n3,C,990,41")
    visitor.click("Compare groups")
    roles = {"observations": "conversions", "trials": "visitors", "groups": "variant"}
    assert visitor.form().items() >= (roles | {"family": "binomial"}).items()
    assert number(visitor.table()["B"]["mean()"]) == pytest.approx(81 / 1102, abs=1e-4)
    visitor.enter(trials="visitors", family="binomial", observations="visitors")
    assert "visitors" not in visitor.options("trials")
    assert not visitor.texts(".verdict")


def test_a_table_pasted_over_an_example_gets_the_same_question(visitor):
    visitor.click("A/B test")
    visitor.enter(text="mail,clicks,reach\nplain,30,900\nfancy,55,950")
    kept = {"task": "compare", "family": "binomial", "trials": "reach", "baseline": ""}
    assert visitor.form().items() >= kept.items()
    assert visitor.options("baseline") == ["", "plain", "fancy"]
    assert visitor.verdict()[0] == "fancy"


def test_every_one_of_200_pooled_servers_is_in_a_sortable_table(visitor):
    names = [f"web-{place}" for place in range(200)]
    errors = np.random.default_rng(3).poisson(10, 200)
    errors[[150, 170]] = 90, 45
    visitor.click("Compare groups")
    visitor.enter(text=csv("server,errors,requests", names, errors, [5000] * 200))
    assert visitor.form()["pooling"] is True
    table = visitor.table()
    rates = [number(row["mean()"]) for row in table.values()]
    assert (len(table), list(table)[:2]) == (200, ["web-150", "web-170"])
    assert rates == sorted(rates, reverse=True)
    assert table["web-150"]["Is largest"] == "> 99.9%"
    assert "best" not in visitor.text("#answer")
    visitor.click("mean()")
    assert list(visitor.table())[-2:] == ["web-170", "web-150"]
    visitor.click("Group")
    assert list(visitor.table()) == names


def test_what_is_pasted_is_read_as_it_was_meant(visitor):
    visitor.enter(text="unit hours\n1 200\n2 340")
    assert visitor.options("observations") == ["unit", "hours"]
    assert "hours: numbers from 200 to 340" in visitor.text("#reading")
    visitor.enter(text="HTTHTTHT")
    assert visitor.estimates("p")[0] == 3 / 8
    visitor.enter(text="town\tsales\nUlm\t2.324\nHof\t1.510\nAue\t3.366")
    assert "may mean 2324" in visitor.text(".mistake")
    assert not visitor.texts("table")
    visitor.click("Decimal comma")
    visitor.enter(family="normal")
    assert visitor.estimates("mu")[0] == 2400


def test_a_misspelt_label_is_named_with_its_line(visitor):
    visitor.enter(text="bought\nyse\nyes\nno\nno\nyes\nno")
    (mistake,) = visitor.texts(".mistake")
    assert "line 2: 'yse' may be a misspelling of 'yes'" in mistake
    assert "'no'" not in mistake


def test_a_file_waits_for_an_accepted_key_under_a_path_prefix(stranger, guarded, tmp_path):
    (file := tmp_path / "mine.csv").write_text("metres\n1.5\n2.5\n5\n")
    stranger.open(guarded)
    stranger.open_file(file)
    assert "Enter one of" in stranger.text(".mistake")
    stranger.enter(key="wrong-key")
    assert "not accepted" in stranger.text(".mistake")
    stranger.enter(key="right-key")
    assert "metres: numbers from 1.5 to 5" in stranger.text("#reading")
    assert stranger.table()
    curl = stranger.text("#curl")
    assert f"'{guarded}v1/estimate'" in curl
    assert "Bearer $ESTIMAND_API_KEY" in curl
    assert "right-key" not in curl + stranger.browser.call("() => JSON.stringify(history.state)")
    assert stranger.each("#reference", "it.href") == [f"{guarded}docs"]


def test_data_outlives_a_visit_to_the_reference_and_an_example(visitor, tmp_path):
    def wait_for(selector):
        eventually(lambda: visitor.texts(selector), PATIENCE)

    visitor.enter(text="2 4 9", family="exponential")
    visitor.click("Coin tosses")
    visitor.click("Back to my data")
    assert (visitor.form()["text"], visitor.estimates("scale")[0]) == ("2 4 9", 5)
    (file := tmp_path / "mine.csv").write_text("days\n3\n7\n11\n")
    visitor.open_file(file)
    visitor.browser.open(visitor.each("#reference", "it.href")[0])
    visitor.browser.back()
    wait_for("#file-name")
    visitor.wait()
    assert (visitor.text("#file-name"), visitor.estimates("scale")[0]) == ("mine.csv", 7)


def test_curl_copied_just_after_typing_is_the_request_on_screen(visitor):
    # In one step, so that the pause after typing cannot end in between.
    visitor.browser.call("""() => {
      const { text } = document.forms[0].elements;
      const type = () => {
        text.value = "11.5 12.5 17";
        text.dispatchEvent(new Event("input", { bubbles: true }));
      };
      addEventListener("click", type, { capture: true, once: true });
    }""")
    visitor.click("Copy as curl")
    eventually(lambda: visitor.text("#copy") == "Copied", PATIENCE)
    copied = visitor.browser.call("() => navigator.clipboard.readText()")
    assert "11.5 12.5 17" in copied
    assert copied == visitor.each("#curl", "it.textContent")[0]
