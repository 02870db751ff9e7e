"""Regressions that have a mode for each subset of their rows."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats

from tests.support import ok

ROWS, SEEDS = 12, (7, 10, 16)


def skewed_table(seed):
    rng = np.random.default_rng(seed)
    columns, shape = rng.lognormal(size=(ROWS, 2)), 0.05
    means = np.exp(columns @ [0.3, -0.3])
    return columns, stats.invgauss(means / shape, scale=shape).rvs(random_state=rng)


def highest_inverse_gaussian(columns, x):
    """Its deviance is a sum of squares. SciPy polishes the best of the fits through three rows."""
    design = np.column_stack([np.ones(ROWS), columns])

    def residuals(coefficients):
        return (x * np.exp(np.minimum(-design @ coefficients, 50)) - 1) / np.sqrt(x)

    subsets = map(list, combinations(range(ROWS), 3))
    starts = [np.linalg.solve(design[rows], np.log(x[rows])) for rows in subsets]
    starts.sort(key=lambda start: np.linalg.norm(residuals(start)))
    shape = ROWS / 2 / min(optimize.least_squares(residuals, start).cost for start in starts[:6])
    return ROWS / 2 * (np.log(shape / (2 * np.pi)) - 1) - 1.5 * np.log(x).sum()


@pytest.mark.parametrize("zeros", [0, 4])
@pytest.mark.parametrize("seed", SEEDS)
def test_an_inverse_gaussian_finds_a_mode_on_its_outer_rows(seed, zeros):
    columns, x = skewed_table(seed)
    body = {
        "family": "inverse_gaussian",
        "observations": np.append(x, [0] * zeros),
        "predictors": np.vstack([columns, columns[:zeros]]),
        "interval_method": "wald",
    }
    reply = ok("/v1/mle", body | ({"zeros": "hurdle"} if zeros else {}))
    share = zeros / (ROWS + zeros)
    of_zeros = -(ROWS + zeros) * stats.bernoulli(share).entropy()
    expected = highest_inverse_gaussian(columns, x) + of_zeros
    assert reply["log_likelihood"] == pytest.approx(expected, abs=1e-4)


def test_groups_find_those_modes_too():
    tables = [skewed_table(seed) for seed in SEEDS]
    columns, x = map(np.concatenate, zip(*tables, strict=True))
    body = {"family": "inverse_gaussian", "observations": x, "predictors": columns}
    body |= {"groups": np.arange(len(x)) // ROWS, "interval_method": "wald"}
    found = [group["log_likelihood"] for group in ok("/v1/groups/mle", body)["groups"].values()]
    assert found == pytest.approx([highest_inverse_gaussian(*each) for each in tables], abs=1e-4)
