"""A stored regression whose likelihood has a corner at every row."""

import numpy as np
import pytest
from scipy import stats

from tests.support import ok


@pytest.mark.parametrize("path", ["/v1/mle", "/v1/map"])
def test_a_stored_laplace_regression_predicts_with_intervals(path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    body = {"family": "laplace", "observations": x + rng.laplace(size=200), "predictors": {"x": x}}
    fitted = ok(path, body | {"store": True})
    new = {"fit": fitted["fit"], "predict": {"predictors": {"x": [0]}}}
    (found,) = ok("/v1/predict", new)["predictions"]
    intercept, scale = (fitted["parameters"][name] for name in ("intercept", "scale"))
    wald = stats.norm(intercept["estimate"], intercept["std_error"]).interval(0.95)
    plug_in = stats.laplace(intercept["estimate"], scale["estimate"]).interval(0.95)
    assert found["mean_interval"] == pytest.approx(wald, abs=1e-6)
    assert found["interval"] == pytest.approx(plug_in, rel=0.03)
