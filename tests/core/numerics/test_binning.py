"""Bins stand in for the values in a sum of a smooth function."""

import numpy as np
import pytest

from estimand.core.numerics.binning import bin_values

COUNT = 50_000


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("equal", [True, False])
@pytest.mark.parametrize("draw", ["standard_cauchy", "standard_normal", "standard_exponential"])
def test_a_smooth_sum_survives_even_a_long_tail(draw, equal, sign):
    rng = np.random.default_rng(0)
    y = getattr(rng, draw)((1, COUNT))
    weights = sign * (np.ones((1, COUNT)) if equal else rng.integers(0, 4, (1, COUNT)) * 1.0)
    before = y.copy()
    values, shares = bin_values(y, weights, 256)
    for function in (np.ones_like, lambda x: np.log1p(x * x), lambda x: 1 / (1 + (x - 1) ** 2)):
        assert (shares * function(values)).sum() == pytest.approx(
            (weights * function(y)).sum(), rel=2e-5
        )
    assert (values.min(), values.max()) == (y[weights != 0].min(), y[weights != 0].max())
    assert np.array_equal(y, before)
