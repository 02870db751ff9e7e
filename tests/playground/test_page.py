"""The playground's main paths, as a user takes them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy import stats

from tests.harness import serve

EXAMPLES = Path(__file__).parents[2] / "service" / "estimand" / "playground" / "examples"
PUMPS = (
    "Pump trial, north site\r\nPump;Hours;Status\r\n"
    "A;1200,5;failed\r\nB;799,5;failed\r\nC;2500;running\r\nD;1500;failed\r\n"
)
DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def field(page, name):
    return page.locator(f"[name={name}]")


def settled(page):
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")


def open_example(page, name):
    page.get_by_role("button", name=name).click()
    expect(page.get_by_role("status")).to_contain_text("Answered")


def submit(page, **values):
    for name, value in values.items():
        control = field(page, name)
        is_select = control.evaluate("(control) => control.matches('select')")
        control.select_option(value) if is_select else control.fill(value)
    page.get_by_role("button", name="Run").click()
    settled(page)


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=name, exact=True))


def estimates(page, name):
    """The MLE, MAP and posterior mean that are shown for a parameter."""
    return [
        float(text.replace("−", "-")) for text in row(page, name).locator("b").all_inner_texts()
    ]


def plot(page, name):
    return page.get_by_role("img", name=name)


def test_it_opens_on_censored_lifetimes_with_every_plot(blank, server):
    page = blank
    page.goto(server)
    settled(page)
    hours, status = np.loadtxt(EXAMPLES / "pumps.csv", str, delimiter=",", skiprows=1).T
    lifetimes = stats.CensoredData.right_censored(hours.astype(float), status == "running")
    shape, _, scale = stats.weibull_min.fit(lifetimes, floc=0)
    assert estimates(page, "shape")[0] == pytest.approx(shape, abs=0.006)
    assert estimates(page, "scale")[0] == pytest.approx(scale, abs=1)
    assert len(estimates(page, "quantile(0.1)")) == 3
    expect(plot(page, "Prior, Likelihood, Posterior of shape").locator("path.line")).to_have_count(
        3
    )
    expect(plot(page, "Cumulative probability").locator("path")).to_have_count(3)
    expect(page.get_by_text("Kaplan–Meier")).to_be_visible()


def test_the_three_methods_follow_the_prior(page):
    open_example(page, "Coin tosses")
    assert estimates(page, "p") == pytest.approx([5 / 12, 6 / 14, 7 / 16], abs=6e-4)
    page.get_by_label("alpha for p").fill("10,5")
    settled(page)
    assert estimates(page, "p") == pytest.approx([5 / 12, 14.5 / 22.5, 15.5 / 24.5], abs=6e-4)


def test_the_posterior_is_drawn_where_its_axis_says(page):
    open_example(page, "Coin tosses")
    figure = plot(page, "Posterior of p")
    path = figure.locator("path.line.first").get_attribute("d")
    x, y = np.array(re.findall(r"([-\d.]+),([-\d.]+)", path), float).T
    ticks = figure.locator("text:not(.title)").all()
    places, values = np.array([(t.get_attribute("x"), t.text_content()) for t in ticks], float).T
    peak = np.interp(x[y == y.min()].mean(), places, values)
    assert peak == pytest.approx(6 / 14, abs=0.01)


def test_pasted_numbers_inherit_nothing_from_the_example(page):
    submit(page, text="1,5\n2,5\n5")
    expect(page.locator("#reading")).to_have_text("3 numbers from 1.5 to 5, with decimal commas")
    assert estimates(page, "mu") == pytest.approx([3, 3, 3])
    assert not re.search("prior|derived|censored", page.locator("#curl").inner_text())


@pytest.mark.parametrize("text", ["987\n1.234\n1.379", "hours\n987\n1.234\n1.379"])
def test_a_doubtful_mark_is_put_to_the_user(page, text):
    submit(page, text=text)
    expect(field(page, "text")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_role("table")).to_have_count(0)
    page.get_by_role("button", name="Decimal comma").click()
    settled(page)
    assert estimates(page, "mu")[0] == 1200
    expect(page.locator(".mistake")).to_have_count(0)


def test_a_first_row_is_not_taken_for_names_unasked(page):
    submit(page, text="arm,2024\nb,2\nc,4\nd,1\ne,5")
    expect(page.locator(".mistake")).to_contain_text("add a line of column names")
    page.get_by_role("button", name="Line 1 names the columns").click()
    settled(page)
    assert estimates(page, "mu")[0] == 3


def test_pasted_labels_lead_to_a_family_that_takes_them(page):
    submit(page, text="red green red red")
    page.get_by_role("button", name="Use categorical").click()
    settled(page)
    assert estimates(page, "p[red]") == pytest.approx([3 / 4, 3 / 4, 4 / 6], abs=6e-4)


def test_a_dropped_file_is_read_by_the_service(page):
    with page.expect_request("**/v1/estimate") as sent:
        page.evaluate(DROP, ["pumps.csv", PUMPS])
    assert sent.value.headers["content-type"].startswith("multipart/form-data")
    expect(field(page, "observations").locator("option")).to_have_text(["Pump", "Hours", "Status"])
    submit(page, family="exponential", censored="Status", equals="running")
    assert estimates(page, "scale")[0] == 6000 / 3


def test_an_error_stands_at_its_field(page):
    submit(page, equals="runing")
    expect(field(page, "equals")).to_have_attribute("aria-invalid", "true")
    expect(page.locator(".mistake")).to_contain_text("running")
    page.get_by_role("button", name="Go to the field").click()
    expect(field(page, "equals")).to_be_focused()
    page.get_by_label("rate for shape").fill("-1")
    submit(page, equals="running")
    expect(page.get_by_label("rate for shape")).to_have_attribute("aria-invalid", "true")
    expect(field(page, "equals")).not_to_have_attribute("aria-invalid", "true")


def test_a_bad_cell_is_named_by_its_line(page):
    submit(page, text="hours\n3\n-4\n5", family="weibull")
    expect(page.locator(".mistake")).to_contain_text("column 'hours', line 3")


def test_one_method_may_fail_while_the_others_answer(page):
    submit(page, text="y,x\n0,1\n0,2\n1,3\n1,4", family="bernoulli")
    page.get_by_role("checkbox", name="x", exact=True).check()
    settled(page)
    expect(page.locator(".failure")).to_contain_text("No MLE estimate")
    assert len(estimates(page, "coef[x]")) == 2


def test_regression_has_a_coefficient_plot(page):
    open_example(page, "Regression")
    harvest, water, compost, soil, site = np.loadtxt(
        EXAMPLES / "harvest.csv", str, delimiter=",", skiprows=1
    ).T
    contrasts = [soil == "loam", soil == "sand", site == "shaded"]
    design = np.column_stack([water.astype(float), compost.astype(float), *contrasts, np.ones(60)])
    slope = np.linalg.lstsq(design, harvest.astype(float))[0][0]
    assert estimates(page, "coef[water]")[0] == pytest.approx(slope, abs=0.006)
    expect(plot(page, "Coefficients").locator("path.span")).to_have_count(5 * 3)


def test_a_ranked_family_can_be_taken_up(page):
    open_example(page, "Which family?")
    times = np.loadtxt(EXAMPLES / "repairs.txt")
    log_likelihood = stats.lognorm.logpdf(times, *stats.lognorm.fit(times, floc=0)).sum()
    expect(row(page, "lognormal")).to_contain_text(f"−{-log_likelihood:.2f}")
    expect(plot(page, "Density").locator("path.line")).to_have_count(3)
    page.get_by_role("button", name="lognormal").click()
    settled(page)
    assert estimates(page, "mu")[0] == pytest.approx(np.log(times).mean(), abs=0.006)


def test_an_ab_test_names_the_best_group(page):
    open_example(page, "A/B test")
    signups, visitors = np.array([[118, 151, 127], [2410, 2385, 2432]])
    draws = np.random.default_rng(0).beta(1 + signups, 1 + visitors - signups, (400_000, 3))
    label, probability = page.locator(".verdict b").all_inner_texts()
    assert label == "short form"
    assert float(probability[:-1]) == pytest.approx(100 * np.mean(draws.argmax(1) == 1), abs=0.5)
    expect(plot(page, "posterior of p").locator("path.line")).to_have_count(3)
    expect(plot(page, "Difference from current").locator("path.span")).to_have_count(2)


def test_labels_are_only_ever_text(page):
    label = "<b id=made>x</b>"
    page.get_by_text("Compare groups").click()
    table = f"y,{label}s\n1,{label}\n3,{label}\n2,{label}\n5,{label}\n2,b\n4,b\n9,b\n5,b"
    submit(page, text=table, groups=f"{label}s")
    expect(page.get_by_role("rowheader", name=label)).to_be_visible()
    expect(page.locator("#made")).to_have_count(0)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize("source", ["list", "long list", "pasted table", "file"])
def test_the_copied_curl_gets_the_same_answer(page, source, tmp_path):
    table = "it's; $HOME \\ `x`,END\n1,a\n2,b\n6,c\n"
    if source == "file":
        (file := tmp_path / "Ann's data; v2, final.csv").write_text(table)
        page.locator("#picker").set_input_files(file)
        settled(page)
    else:
        lists = {"list": "1 2 6", "long list": "1.0000001 2 5.9999999 " * 1000}
        submit(page, text=lists.get(source, table))
    page.get_by_role("button", name="Copy as curl").click()
    command = page.evaluate("navigator.clipboard.readText()")
    printed = subprocess.run(
        ["sh", "-c", command.replace("curl", "curl --noproxy '*'", 1)],
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    assert json.loads(printed.stdout)["mle"]["parameters"]["mu"]["estimate"] == pytest.approx(3)


def test_it_shows_progress_and_only_the_latest_answer(page):
    held = []
    page.route("**/v1/select", lambda route: held.append(route))
    with page.expect_request("**/v1/select"):
        page.get_by_role("button", name="Which family?").click()
    expect(page.get_by_role("status")).to_have_text("Working…")
    with page.expect_event("requestfailed"):
        open_example(page, "Coin tosses")
    expect(row(page, "p")).to_be_visible()


def test_it_works_by_keyboard(page):
    def tab_to(control):
        element = control.element_handle()
        for _ in range(40):
            page.keyboard.press("Tab")
            if element.evaluate("(control) => control === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {control}")

    tab_to(page.get_by_role("button", name="Coin tosses"))
    page.keyboard.press("Enter")
    expect(row(page, "p")).to_be_visible()
    tab_to(page.get_by_role("radio", name="Estimate"))
    page.keyboard.press("ArrowRight")
    tab_to(page.get_by_role("button", name="Run"))
    settled(page)
    tab_to(page.get_by_role("button", name="poisson"))
    page.keyboard.press("Enter")
    settled(page)
    assert estimates(page, "rate")[0] == pytest.approx(5 / 12, abs=6e-4)


def test_every_example_fits_a_narrow_dark_screen(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for name in page.locator("#examples button").all_inner_texts():
        open_example(page, name)
        expect(page.locator(".plot svg").first).to_be_visible()
        expect(page.locator(".failure")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 64


def test_it_asks_for_a_key_and_never_shows_it(blank):
    with serve("--workers", 1, "--api-keys", "a-key-for-this-test") as guarded:
        blank.goto(guarded.url)
        expect(field(blank, "key")).to_have_attribute("aria-invalid", "true")
        submit(blank, key="a-key-for-this-test")
        assert len(estimates(blank, "shape")) == 3
    expect(blank.locator("#curl")).to_contain_text("Bearer $ESTIMAND_API_KEY")
    expect(blank.locator("#curl")).not_to_contain_text("a-key-for-this-test")
    submit(blank)
    expect(blank.locator(".failure")).to_contain_text("did not reach the service")


def test_the_api_reference_renders_with_no_network(blank, server):
    blank.goto(f"{server}/docs")
    expect(blank.get_by_text("/v1/estimate").first).to_be_visible()
