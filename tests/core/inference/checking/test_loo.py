"""Rows that look alike are left out as one, and only those."""

import numpy as np
import pytest
from scipy import stats

from tests.support import ok

PRIOR = {"rate": {"family": "gamma", "shape": 2, "rate": 1}}


def elpd(family, rows, **fields):
    request = {"family": family, "observations": rows, "prior": PRIOR, "loo": True}
    return ok("/v1/bayes", request | fields)["loo"]["elpd"]


def test_equal_counts_differ_by_their_exposure():
    counts, exposure = np.tile([2, 2, 5, 5], 10), np.tile([1, 3], 20)
    shape, rate = 2 + counts.sum() - counts, 1 + exposure.sum() - exposure
    exact = stats.nbinom.logpmf(counts, shape, rate / (rate + exposure)).sum()
    assert elpd("poisson", counts, exposure=exposure) == pytest.approx(exact, abs=0.1)


def test_equal_lifetimes_differ_by_their_censoring():
    hours, running = np.tile([1.0, 1.0, 4.0, 4.0], 10), np.tile([False, True], 20)
    lomax = stats.lomax(2 + (~running).sum() - ~running, scale=1 + hours.sum() - hours)
    exact = np.where(running, lomax.logsf(hours), lomax.logpdf(hours)).sum()
    assert elpd("exponential", hours, right_censored=running) == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize("lower", [0.5, np.linspace(0, 0.9, 30)])
def test_each_row_is_divided_by_the_chance_of_its_own_window(lower):
    """An exponential forgets, so a row that was truncated below is its excess over the limit."""
    hours = np.linspace(1, 4, 30)
    excess = hours - lower
    exact = stats.lomax.logpdf(excess, 2 + 29, scale=1 + excess.sum() - excess).sum()
    assert elpd("exponential", hours, truncation={"lower": lower}) == pytest.approx(exact, abs=0.1)
