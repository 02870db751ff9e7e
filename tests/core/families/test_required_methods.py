"""The inverse Gaussian has only what every family must have, and needs no more anywhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from estimand.core.families.base.family import Family
from estimand.core.families.inverse_gaussian import InverseGaussian
from tests.support import ok


def test_it_has_only_the_required_methods():
    own = {name for name, value in vars(InverseGaussian).items() if callable(value)}
    assert own == Family.__abstractmethods__


@pytest.mark.parametrize("shape", [20.0, 1e7])
def test_censored_regression(shape):
    rng = np.random.default_rng(0)
    z = rng.normal(size=80)
    mean, spread = 3 * np.exp(0.4 * z), shape**-0.5
    x, stop = rng.wald(mean, shape), mean * (1 + 2 * spread)
    seen, censored = np.minimum(x, stop), x > stop

    def loss(point):
        own = np.exp(point[2])
        law = stats.invgauss(mean * np.exp(spread * (point[0] + point[1] * z)) / own, scale=own)
        return -np.where(censored, law.logsf(seen), law.logpdf(seen)).sum()

    best = optimize.minimize(loss, [0, 0, np.log(shape)])
    body = {"family": "inverse_gaussian", "observations": seen, "right_censored": censored}
    body["predictors"] = {"z": z}
    reply = ok("/v1/mle", body)
    slope = reply["parameters"]["coef[z]"]
    assert reply["log_likelihood"] == pytest.approx(-best.fun, abs=1e-6)
    assert slope["estimate"] == pytest.approx(0.4 + spread * best.x[1], abs=1e-3 * spread)
    median = ok("/v1/bayes", body)["parameters"]["coef[z]"]["median"]
    assert median == pytest.approx(slope["estimate"], abs=slope["std_error"] / 2)


def test_as_a_prior():
    prior = {"rate": {"family": "inverse_gaussian", "mu": 2, "shape": 5}}
    body = {"family": "poisson", "observations": [3, 4, 1], "prior": prior}
    rate = np.linspace(1e-3, 20, 200_000)
    density = stats.invgauss.pdf(rate, 2 / 5, scale=5) * rate**8 * np.exp(-3 * rate)
    mode = ok("/v1/map", body)["parameters"]["rate"]["estimate"]
    assert_allclose(mode, rate[density.argmax()], atol=1e-4)
    mean = ok("/v1/bayes", body)["parameters"]["rate"]["mean"]
    assert_allclose(mean, np.average(rate, weights=density), rtol=5e-3)
