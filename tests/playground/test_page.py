"""The playground's controls and messages, in Chromium."""

import json
import re
import shutil
import subprocess

import openpyxl
import pytest
from playwright.sync_api import expect

PUMPS = (
    "Pump trial, north site\r\nPump;Hours;Status\r\n"
    "A;1200,5;failed\r\nB;799,5;failed\r\nC;2500;running\r\nD;1500;failed\r\n"
)
DROP = """(name, text) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
API_WORDS = re.compile(r"[`{}]|-F |/v1|/observations|drop_missing")

expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser):
    yield browser.page
    browser.page.unroute_all(behavior="ignoreErrors")


def test_a_pasted_list_inherits_nothing_from_the_example(visitor):
    visitor.click("Lifetimes")
    visitor.enter(text="1,5\n2,5\n5")
    assert "numbers from 1.5 to 5, decimal comma" in visitor.text("#reading")
    assert visitor.estimates("mu") == pytest.approx([3, 3, 3])
    assert not re.search("prior|derived|censored", visitor.text("#curl"))
    assert visitor.form().keys() >= {"text", "task", "family"}
    assert not visitor.form().keys() & {"observations", "censored", "zeros", "random", "blanks"}


def test_an_edit_keeps_the_example_and_a_replacement_drops_its_priors(visitor):
    visitor.click("Lifetimes")
    text = visitor.form()["text"]
    visitor.enter(text=text + "700,failed\n")
    assert '"prior"' in visitor.text("#curl")
    visitor.enter(text="hours,status\n3,failed\n5,running\n9,failed\n4,failed")
    assert '"prior"' not in visitor.text("#curl")
    assert visitor.form().items() >= {"family": "weibull", "equals": "running"}.items()


def test_a_dropped_file_offers_its_columns_and_labels(visitor):
    visitor.browser.call(DROP, "pumps.csv", PUMPS)
    visitor.wait()
    assert visitor.options("observations") == ["Pump", "Hours", "Status"]
    visitor.enter(family="exponential", censored="Status")
    assert visitor.options("equals") == ["", "failed", "running"]
    visitor.enter(equals="running")
    assert visitor.estimates("scale")[0] == 6000 / 3


def test_an_examples_family_is_not_lent_to_another_kind_of_table(visitor):
    visitor.click("Lifetimes")
    visitor.enter(text="height,age\n171.5,30\n160.2,41\n180.9,25\n168.3,52")
    visitor.click("age")
    assert visitor.form()["family"] == "normal"
    assert not visitor.texts(".failure")


def test_a_baseline_among_numbered_groups_outlives_an_edit(visitor):
    text = "variant\tvisitors\torders\n10\t2.324\t51\n20\t2.410\t80"
    visitor.click("A/B test")
    visitor.enter(text=text, baseline="20")
    visitor.enter(text=text + "\n30\t2.290\t44")
    assert "visitors: numbers from 2290 to 2410" in visitor.text("#reading")
    assert visitor.table()["20"]["Group"] == "20\nbaseline"


def test_a_workbook_is_opened(visitor, tmp_path):
    book = openpyxl.Workbook()
    for row in (["answer"], ["pass"], ["fail"], ["fail"], ["fail"]):
        book.active.append(row)
    book.save(file := tmp_path / "marks.xlsx")
    visitor.open_file(file)
    assert (visitor.options("success"), visitor.estimates("p")[0]) == (["fail", "pass"], 0.25)


@pytest.mark.parametrize(
    ("text", "cause", "remedy", "mean"),
    [
        ("987\n1.234\n1.379", "line 2: '1.234' may mean 1234", "Decimal comma", 1200),
        ("g,x\na,13\nb,21\nc,44\nAll,78", "Line 5 holds the sum", "Leave totals out", 26),
        ("share\n10%\n20%\n60%", "line 2: '10%' is not a number", "Read 10% as 0.1", 0.3),
    ],
)
def test_a_way_out_is_a_button_in_the_pages_words(visitor, text, cause, remedy, mean):
    visitor.enter(text=text)
    assert cause in visitor.text(".mistake")
    assert not API_WORDS.search(visitor.text(".mistake, .notice"))
    visitor.click(remedy)
    visitor.enter(family="normal")
    assert visitor.estimates("mu")[0] == mean


def test_an_error_stands_at_its_field(visitor, page):
    visitor.click("Lifetimes")
    visitor.type('[aria-label="rate for shape"]', "-1")
    visitor.wait()
    assert visitor.each("[aria-invalid]", "it.ariaLabel") == ["rate for shape"]
    visitor.enter(text="3 -4 5", family="weibull")
    assert visitor.text(".mistake").startswith("Value 2:")
    visitor.click("Go to the field")
    expect(page.locator("[name=text]")).to_be_focused()


def test_a_typed_number_may_have_a_decimal_comma_unless_it_may_be_thousands(visitor):
    assert visitor.estimates("p") == pytest.approx([5 / 12, 6 / 14, 7 / 16], abs=6e-4)
    visitor.type('[aria-label="alpha for p"]', "10,5")
    visitor.wait()
    assert visitor.estimates("p") == pytest.approx([5 / 12, 14.5 / 22.5, 15.5 / 24.5], abs=6e-4)
    visitor.type('[aria-label="alpha for p"]', "1,000")
    visitor.wait()
    assert "Write 1000 or 1" in visitor.text(".mistake")


def test_a_predictor_can_be_marked_as_text(visitor):
    visitor.enter(text="y,dose\n1.5,10\n2.5,10\n7.5,20\n8.5,20\n2.5,5\n3.5,5", family="normal")
    visitor.click("dose")
    visitor.click("dose as text")
    assert visitor.estimates("coef[dose=20]")[0] == 5
    assert "20 against 5" in visitor.text(".methods")


def test_one_method_may_fail_while_the_others_answer(visitor):
    visitor.enter(text="y,x\n0,1\n0,2\n1,3\n1,4")
    visitor.click("x")
    assert "No MLE estimate" in visitor.text(".failure")
    assert len(visitor.estimates("coef[x]")) == 2


def test_the_interval_method_is_named_and_can_be_chosen(visitor):
    visitor.click("More options")
    visitor.enter(interval_method="profile")
    assert "profile intervals" in visitor.table()[""]["MLE"]
    visitor.enter(interval_method="wald")
    assert "Wald intervals" in visitor.table()[""]["MLE"]


def test_labels_are_only_ever_text(visitor):
    label = "<b id=made>x</b>"
    visitor.click("Compare groups")
    visitor.enter(text=f"y,{label}s\n1,{label}\n3,{label}\n2,{label}\n2,b\n4,b\n9,b\n5,__proto__")
    assert label in visitor.table()
    assert not visitor.each("#made", "1")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("source", ["long list", "pasted table", "file"])
def test_the_copied_curl_gets_the_same_answer(visitor, source, tmp_path):
    table = "it's; $HOME \\ `x`,END\n1,a\n2,b\n6,c\n"
    if source == "file":
        (file := tmp_path / "Ann's data; v2, final.csv").write_text(table)
        visitor.open_file(file)
    else:
        visitor.enter(text=table if source == "pasted table" else "1.0000001 2 5.9999999 " * 1000)
    visitor.enter(family="normal")
    visitor.click("Copy as curl")
    expect(visitor.browser.page.locator("#copy")).to_have_text("Copied")
    command = visitor.browser.call("() => navigator.clipboard.readText()")
    printed = subprocess.run(
        ["sh", "-c", command.replace("curl", "curl --noproxy '*'", 1)],
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    assert json.loads(printed.stdout)["mle"]["parameters"]["mu"]["estimate"] == pytest.approx(3)


def test_it_shows_progress_and_only_the_latest_answer(visitor, page):
    page.route("**/v1/select", lambda route: None)
    with page.expect_request("**/v1/select"):
        visitor.press("Which family?")
    assert visitor.text("#status") == "Working…"
    with page.expect_event("requestfailed"):
        visitor.click("Coin tosses")
    assert visitor.estimates("p")


def test_a_service_that_cannot_be_reached_is_named(visitor, page):
    page.route("**/v1/estimate", lambda route: route.abort())
    visitor.click("Run")
    assert "did not reach the service" in visitor.text(".failure")


def test_it_works_by_keyboard(visitor, page):
    def tab_to(control):
        element = control.element_handle()
        for _ in range(40):
            page.keyboard.press("Tab")
            if element.evaluate("(control) => control === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {control}")

    tab_to(page.get_by_role("button", name="Coin tosses"))
    page.keyboard.press("Enter")
    visitor.wait()
    tab_to(page.get_by_role("radio", name="Estimate"))
    page.keyboard.press("ArrowRight")
    visitor.wait()
    tab_to(page.get_by_role("button", name="poisson"))
    page.keyboard.press("Enter")
    visitor.wait()
    assert visitor.estimates("rate")[0] == pytest.approx(5 / 12, abs=6e-4)


def test_the_references_upload_form_works_as_it_stands(stranger, page, server):
    page.goto(f"{server}/docs")
    page.get_by_role("button", name="post /v1/mle", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_label("Request content type").select_option("multipart/form-data")
    link = page.get_by_role("link", name="signups.csv").evaluate("(link) => link.href")
    table = {"name": "signups.csv", "mimeType": "text/csv", "buffer": page.request.get(link).body()}
    page.locator("input[type=file]").set_input_files(table)
    expect(page.locator("[data-property-name=decimal] select")).to_have_value("")
    with page.expect_response("**/v1/mle") as reply:
        page.get_by_role("button", name="Execute").click()
    assert reply.value.json()["parameters"]["p"]["estimate"] == pytest.approx(396 / 7227)
