"""A corner among many rows, most of which are binned."""

import numpy as np
import pytest
from scipy import optimize

from tests.support import ok


def test_a_censored_laplace_has_its_formulas_and_its_own_profile():
    """Censored above the median, a row counts as |x − loc| with no log scale."""
    x = np.random.default_rng(0).laplace(1, 2, 30_001)
    limits = np.random.default_rng(1).uniform(2, 9, len(x))
    seen, censored = np.minimum(x, limits), x > limits
    body = {"family": "laplace", "observations": seen, "right_censored": censored}
    found = ok("/v1/mle", body | {"interval_method": "profile"})["parameters"]
    median, exact = np.median(seen), (~censored).sum()
    total = np.abs(seen - median).sum()

    def excess(loc):
        return 2 * exact * np.log(np.abs(seen - loc).sum() / total) - 3.841459

    ends = [optimize.brentq(excess, median, median + side) for side in (-1, 1)]
    assert found["loc"]["estimate"] == pytest.approx(median, abs=1e-8)
    assert found["scale"]["estimate"] == pytest.approx(total / exact, rel=1e-7)
    assert found["loc"]["interval"] == pytest.approx(ends, abs=1e-5)
