"""What each kind of answer shows, on a dark phone screen, in Chromium."""

import re

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from tests.playground.visitor import EXAMPLES

PHONE = 360


@pytest.fixture
def example(stranger, server):
    """Opens a worked example, which must fit the screen and get no warning or refusal."""
    page = stranger.browser.page
    if page.url != f"{server}/":
        page.set_viewport_size({"width": PHONE, "height": 740})
        page.emulate_media(color_scheme="dark")
        stranger.open(server)

    def show(name):
        stranger.click(name)
        assert not stranger.texts(".notice")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE
        return stranger

    return show


def columns(name):
    return np.loadtxt(EXAMPLES / name, str, delimiter=",", skiprows=1).T


def axis(visitor, plot):
    """The place and value of each tick on a plot's x axis."""
    selector = f'svg[aria-label*="{plot}"] text[text-anchor=middle]:not(.title)'
    return np.array(visitor.each(selector, '[it.getAttribute("x"), it.textContent]'), float).T


def test_censored_lifetimes(example):
    visitor = example("Lifetimes")
    hours, status = columns("pumps.csv")
    lifetimes = stats.CensoredData.right_censored(hours.astype(float), status == "running")
    shape, _, scale = stats.weibull_min.fit(lifetimes, floc=0)
    assert visitor.estimates("shape")[0] == pytest.approx(shape, abs=0.006)
    assert visitor.estimates("scale")[0] == pytest.approx(scale, abs=1)
    assert len(visitor.estimates("quantile(0.1)")) == 3
    assert visitor.paths("Prior, Likelihood, Posterior of shape", "line") == 3
    assert "Kaplan–Meier" in visitor.text(".legend")
    (background,) = visitor.each("body", "getComputedStyle(it).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 64


def test_the_posterior_is_drawn_where_its_axis_says(example):
    visitor = example("Coin tosses")
    (path,) = visitor.each('[aria-label*="Posterior of p"] .line.first', 'it.getAttribute("d")')
    x, y = np.array(re.findall(r"([-\d.]+),([-\d.]+)", path), float).T
    peak = np.interp(x[y == y.min()].mean(), *axis(visitor, "Posterior of p"))
    assert peak == pytest.approx(6 / 14, abs=0.01)


def test_a_regression_shows_each_predictor_with_its_first_level(example):
    visitor = example("Regression")
    harvest, water, compost, soil, site = columns("harvest.csv")
    contrasts = [soil == "loam", soil == "sand", site == "shaded"]
    design = np.column_stack([water.astype(float), compost.astype(float), *contrasts, np.ones(60)])
    slope = np.linalg.lstsq(design, harvest.astype(float))[0][0]
    assert visitor.estimates("coef[water]")[0] == pytest.approx(slope, abs=0.006)
    assert visitor.texts('[aria-label="Effect of soil"] g text') == ["clay", "loam", "sand"]


def test_a_tiny_coefficient_is_shown_as_a_ratio_for_a_round_step(example):
    visitor, rng = example("Coin tosses"), np.random.default_rng(2)
    income = rng.integers(20_000, 90_000, 80)
    bought = (rng.logistic(size=80) < (income - 50_000) / 20_000).astype(int)
    rows = "\n".join(f"{a},{b}" for a, b in zip(income, bought, strict=True))
    visitor.enter(text=f"income,bought\n{rows}")
    visitor.click("income")
    slope = sm.Logit(bought, sm.add_constant(income)).fit(disp=0).params[1]
    assert f"up by 10\u202f000: × {np.exp(10_000 * slope):.2f}" in visitor.text("figcaption")


def test_families_are_ranked_by_aic_and_can_be_taken_up(example):
    visitor, times = example("Which family?"), np.loadtxt(EXAMPLES / "repairs.txt")
    log_likelihood = stats.lognorm.logpdf(times, *stats.lognorm.fit(times, floc=0)).sum()
    assert visitor.table()["lognormal"]["AIC"] == f"{4 - 2 * log_likelihood:.1f}"
    assert visitor.paths("Density", "line") == 3
    visitor.click("lognormal")
    assert visitor.estimates("mu")[0] == pytest.approx(np.log(times).mean(), abs=0.006)


def test_an_ab_test_names_the_best_group(example):
    visitor = example("A/B test")
    signups, visitors = np.array([[118, 151, 127], [2410, 2385, 2432]])
    draws = np.random.default_rng(0).beta(1 + signups, 1 + visitors - signups, (400_000, 3))
    chance = 100 * np.mean(draws.argmax(1) == 1)
    assert visitor.verdict() == ("short form", pytest.approx(chance, abs=0.5))
    assert visitor.paths("posterior of p", "line") == 3
    assert visitor.paths("Difference from current", "span") == 2


def test_a_warning_stands_by_the_verdict_with_its_way_out(example):
    visitor = example("Revenue")
    hurdle = visitor.verdict()
    visitor.enter(family="exponential", zeros="")
    warning = visitor.text(".verdict + .warning")
    assert "too many zeros" in warning
    assert not re.search(r'["`]|/v1', warning)
    visitor.click("Give zeros their own share")
    assert (visitor.form()["zeros"], visitor.verdict()[0]) == ("hurdle", hurdle[0])


def test_a_histogram_of_latency_has_two_components_on_a_log_axis(example):
    visitor = example("Latency")
    # The slowest 1% of all are the slowest 5% of the misses.
    percentile = stats.lognorm.ppf(0.95, 0.6, scale=np.exp(5))
    assert visitor.estimates("quantile(0.99)") == pytest.approx([percentile] * 3, rel=0.05)
    assert visitor.estimates("weight[2]")[0] == pytest.approx(0.2, abs=0.01)
    places, values = axis(visitor, "Cumulative")
    assert np.corrcoef(places, np.log(values))[0, 1] == pytest.approx(1)
    visitor.click("Log axis")
    assert np.corrcoef(*axis(visitor, "Cumulative"))[0, 1] == pytest.approx(1)


def test_repeated_measures_have_a_plot_of_the_effects(example):
    visitor = example("Repeated measures")
    # In a balanced design the maximum follows from each patient's own least squares.
    patient, _, grip = columns("grip.csv")
    design = sm.add_constant(np.arange(8.0))
    lines, squares, *_ = np.linalg.lstsq(design, grip.astype(float).reshape(16, 8).T)
    total = np.cov(lines, ddof=0)
    between = total - squares.sum() / (16 * 6) * np.linalg.inv(design.T @ design)
    shown = visitor.estimates("patient.sd[week]")[0]
    assert shown == pytest.approx(np.sqrt(between[1, 1]), abs=0.001)
    by_level = patient[::8][np.argsort((between @ np.linalg.solve(total, lines))[0])]
    labels = visitor.texts('[aria-label="Each patient\'s intercept"] g text')
    assert (len(labels), labels[0], labels[-1]) == (16, by_level[-1], by_level[0])
    assert visitor.paths("Each patient's week", "span") == 16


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
def test_an_interval_keeps_the_digits_that_tell_its_ends_apart(example, browser, ends, text):
    interval = 'async (ends) => (await import("/playground/format.js")).interval(ends)'
    assert browser.call(interval, ends) == text
