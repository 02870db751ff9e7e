"""A slice of benchmarks/sweep.py."""

from dataclasses import replace

import numpy as np

from estimand.core.families import FAMILIES
from tests.core.families import sweep


def test_no_fit_is_worse_than_scipys():
    found = list(sweep.sweep(range(2 * len(sweep.RANGES)), most_rows=200, grids=0))
    # SciPy has no ordinal family; test_ordinal.py holds it to its own references.
    assert {name for _, name, _ in found} == set(FAMILIES) - {"ordinal"}
    assert [entry for entry in found if entry[2] not in ("fitted", "no_estimate")] == []


def test_the_grid_tells_a_regular_maximum_from_none():
    spread = -np.log1p(-(np.arange(20) + 0.5) / 20)
    trial = sweep.Trial("generalized_pareto", np.array([1.0, 0.0]), 1, spread, spread, 1.0)
    assert sweep.has_maximum_on_a_grid(trial)
    crowded = np.array([0.5, 0.9, 0.95, 0.99, 1.0])
    assert not sweep.has_maximum_on_a_grid(replace(trial, low=crowded, high=crowded))
