"""One batch axis: stacked problems give the answers of single ones."""

from dataclasses import replace

import numpy as np
import pytest

from estimand.core.inference.point_results import point_results
from estimand.core.model.model import build_model
from estimand.core.problem import Data, Problem


def stacked_and_single(family, columns, count, **options):
    """Groups of unequal size, padded to one stack."""
    rng = np.random.default_rng(1)
    sizes = rng.integers(12, 31, count)
    starts = np.arange(count) * 30
    real = np.arange(30) < sizes[:, None]
    places = np.where(real, starts[:, None] + np.arange(30), starts[:, None])

    def model(rows):
        data = Data(**{name: column[rows] for name, column in columns.items()})
        return build_model(Problem(family=family, data=data, **options), with_prior=False)

    with np.errstate(all="ignore"):
        whole = model(slice(None))
        stacked = point_results(replace(whole, rows=whole.rows.stack(places, real)))
        singles = [point_results(model(places[g, real[g]]))[0] for g in range(count)]
    return stacked, singles


def numbers(result):
    found = [result.log_likelihood, *np.ravel(result.covariance.matrix)]
    for summary in (result.parameters | (result.derived or {})).values():
        found += [summary.estimate, summary.std_error, *summary.interval]
    return found


def test_a_thousand_stacked_fits_equal_a_thousand_single_ones():
    lives = np.random.default_rng(0).weibull(1.8, 30_000) * 50
    stacked, singles = stacked_and_single("weibull", {"observations": lives}, 1000)
    np.testing.assert_allclose(list(map(numbers, stacked)), list(map(numbers, singles)), rtol=1e-6)


@pytest.mark.parametrize("family", ["normal", "gamma", "loglogistic", "exponential"])
def test_stacks_hold_censoring_weights_and_derived_quantities(family):
    rng = np.random.default_rng(2)
    columns = {
        "observations": rng.gamma(3, 2, 900),
        "right_censored": (rng.random(900) < 0.08) * 1.0,
        "weights": rng.integers(1, 4, 900) * 1.0,
    }
    stacked, singles = stacked_and_single(family, columns, 30, derived={"q": "quantile(0.9)"})
    complete = [g for g, single in enumerate(singles) if single.n_censored == 0]
    assert 0 < len(complete) < 30
    for g, (ours, single) in enumerate(zip(stacked, singles, strict=True)):
        # Alone, a problem with nothing censored has exact intervals, which a mixed stack has not.
        compared = slice(1 if g in complete else None)
        np.testing.assert_allclose(numbers(ours)[compared], numbers(single)[compared], rtol=1e-5)
