"""The parts of a stored likelihood, against differences and algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from estimand.core.inference.stored.opening import sample_stored
from estimand.core.inference.stored.rescaling import RescaledDensity
from estimand.core.numerics.polynomials import GradientFit
from estimand.core.problem import Data, Problem
from tests.core.inference.stored.models import APPROXIMATE, some_rows, stored


def test_a_polynomial_is_recovered_from_its_gradients():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(60, 2))
    a, b = z.T
    gradients = np.column_stack([3 * a * a * b + 2, a**3 - 2 * b])
    found = GradientFit(z, rng.random(60), 4).polynomial(gradients, 4)
    value, _, hessian = found.values(z, 2)
    assert_allclose(value, a**3 * b + 2 * a - b * b, atol=1e-9)
    assert_allclose(hessian[:, 0], np.column_stack([6 * a * b, 3 * a * a]), atol=1e-9)


@pytest.mark.parametrize("name", ["weibull", "on_a_bound"])
@np.errstate(all="ignore")
def test_derivatives_pass_through_margins_and_rescaling(name):
    fit = stored("bayes", some_rows(APPROXIMATE[name][0], slice(30)))
    model, found = sample_stored(fit, Problem(family="", data=Data()))
    point, chart = (found.weights @ found.points)[None], model.stored.chart
    assert_allclose(chart.to_points(chart.to_standard(point)), point, atol=1e-8)
    steps = 1e-5 * np.eye(point.size)
    for target in (model.stored, RescaledDensity(model.stored, chart.rescaling.inverse)):
        here, above, below = (target.expand(point + move, 2) for move in (0, steps, -steps))
        assert_allclose((above.value - below.value) / 2e-5, here.gradient[0], 1e-3, 1e-4)
        assert_allclose((above.gradient - below.gradient) / 2e-5, here.hessian[0], 1e-3, 1e-3)
