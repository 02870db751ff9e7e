"""The log probabilities of rows."""

import numpy as np

from estimand.core.model.model import build_model
from estimand.core.problem import Data, Problem, Truncation


def test_a_point_whose_truncated_density_is_all_rounding_is_ruled_out():
    """With a shift of −1e22, a row's log density and its tail's are both about −1e108."""
    rows = 120 + 100 * np.random.default_rng(0).weibull(2, 40)
    data = Data(observations=rows, truncation=Truncation(lower=120.0))
    model = build_model(Problem(family="weibull", data=data, shift=True))
    shifts = -np.geomspace(1e20, 1e24, 50)
    points = np.column_stack((np.full(50, 1.5), np.zeros(50), shifts))
    with np.errstate(all="ignore"):
        assert (model.likelihood.expand(points).value == -np.inf).all()
