"""Bins stand in for the values in a sum of a smooth function."""

import numpy as np
import pytest

from estimand.core.numerics.binning import bin_values, gauss_rule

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


@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_a_gauss_rule_keeps_every_moment_below_twice_its_nodes(decimals):
    rng = np.random.default_rng(0)
    values, weights = rng.standard_t(4, 2000).round(decimals), -rng.integers(0, 4, 2000) / 2
    (nodes,), (shares,) = gauss_rule(values, weights, bins=24, nodes=4)
    powers = np.arange(8)[:, None]
    assert len(nodes) <= min(96, len(set(values)))
    assert (shares < 0).all()
    assert nodes**powers @ shares == pytest.approx(values**powers @ weights, rel=1e-8)
