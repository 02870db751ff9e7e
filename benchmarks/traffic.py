"""Seeded requests of several weights, for the studies of the service under load."""

import numpy as np

from tests.harness import encode

COIN = {
    "family": "bernoulli",
    "observations": [1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0],
    "prior": {"p": {"family": "beta", "alpha": 2, "beta": 2}},
}


def conjugate():
    return encode("POST", "/v1/bayes", COIN)


def lifetimes(rows, seed=0):
    values = 100 * np.random.default_rng(seed).weibull(1.5, rows) + 1
    return {"family": "weibull", "observations": values.round(3).tolist()}


def posterior(rows, min_ess=2_000):
    """A sampled posterior: a small body, and work in proportion to rows × `min_ess`."""
    return encode("POST", "/v1/bayes", lifetimes(rows) | {"min_ess": min_ess})


def large_upload(megabytes):
    values = b"101.2345678901234,98.76543210987654," * (megabytes * 10**6 // 36)
    return encode("POST", "/v1/mle", b'{"family":"normal","observations":[%b100]}' % values)


def logistic(rows, slopes, seed=0):
    generator = np.random.default_rng(seed)
    predictors = generator.normal(size=(rows, slopes)).round(3)
    outcomes = generator.logistic(size=rows) < predictors[:, 0]
    return {
        "family": "bernoulli",
        "observations": outcomes.tolist(),
        "predictors": predictors.tolist(),
    }
