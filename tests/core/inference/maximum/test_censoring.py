"""Censored and truncated fits, against likelihoods written out with SciPy."""

import numpy as np
import pytest
from scipy import optimize, stats

from tests.support import call, ok


def test_a_right_censored_normal_matches_scipy():
    x = np.random.default_rng(0).normal(10, 3, 60)
    seen, censored = np.minimum(x, 12), x > 12
    mu, sigma = stats.norm.fit(
        stats.CensoredData.right_censored(seen, censored),
        optimizer=lambda f, x0, **_: optimize.fmin(f, x0, _.get("args", ()), 1e-10, 1e-12, disp=0),
    )
    reply = ok("/v1/mle", {"family": "normal", "observations": seen, "right_censored": censored})
    assert reply["parameters"]["mu"]["estimate"] == pytest.approx(mu, rel=1e-6)
    assert reply["parameters"]["sigma"]["estimate"] == pytest.approx(sigma, rel=1e-6)
    assert reply["n_censored"] == censored.sum()


CASES = {
    "gamma": (("shape", "rate"), lambda a, b: stats.gamma(a, scale=1 / b), (3, 0.4)),
    "lognormal": (("mu", "sigma"), lambda a, b: stats.lognorm(b, scale=np.exp(a)), (1.8, 0.6)),
    "laplace": (("loc", "scale"), stats.laplace, (7, 3)),
    "negative_binomial": (
        ("mu", "dispersion"),
        lambda m, d: stats.nbinom(1 / d, 1 / (1 + d * m)),
        (7, 0.3),
    ),
}


@pytest.mark.parametrize("family", CASES)
def test_every_kind_of_censoring_under_truncation(family):
    names, make, truth = CASES[family]
    rng, discrete = np.random.default_rng(3), family == "negative_binomial"
    x = make(*truth).rvs(400, random_state=rng)
    entry = rng.integers(0, 3, 400)
    kept = (x >= entry) & (x <= 20)
    x, entry = x[kept], entry[kept]
    right, left, binned = x > 13, x <= 3, (x > 5) & (x <= 8) & (rng.random(len(x)) < 0.5)
    seen = np.select([right, left, binned], [13, 3, 5], x)
    floor = entry - discrete

    def log_likelihood(values):
        law = make(*values)
        exact = law.logpmf(seen) if discrete else law.logpdf(seen)
        high, low = np.select([right, left], [20, 3], 8), np.where(left, floor, seen)
        with np.errstate(all="ignore"):
            terms = np.where(right | left | binned, np.log(law.cdf(high) - law.cdf(low)), exact)
        return (terms - np.log(law.cdf(20) - law.cdf(floor))).sum()

    reply = ok(
        "/v1/mle",
        {
            "family": family,
            "observations": seen,
            "right_censored": right,
            "left_censored": left,
            "interval_upper": [8 if row else None for row in binned],
            "truncation": {"lower": entry, "upper": 20},
        },
    )
    ours = [reply["parameters"][name]["estimate"] for name in names]
    best = optimize.minimize(
        lambda v: -log_likelihood(v), truth, method="Nelder-Mead", options={"xatol": 1e-7}
    )
    assert reply["log_likelihood"] == pytest.approx(log_likelihood(ours), rel=1e-10)
    assert reply["log_likelihood"] >= -best.fun - 1e-8
    np.testing.assert_allclose(ours, best.x, rtol=1e-4)


@pytest.mark.parametrize(
    ("fields", "pointer"),
    [
        ({"right_censored": [0, 2, 0]}, "/right_censored/1"),
        ({"right_censored": [0, 1, 0], "left_censored": [0, 1, 0]}, "/left_censored/1"),
        ({"interval_upper": [None, 0.5, None]}, "/interval_upper/1"),
        ({"truncation": {"lower": 1.5}}, "/observations/0"),
        ({"truncation": {"lower": 3, "upper": 1}}, "/truncation/upper"),
        ({"weights": [1, -1, 1]}, "/weights/1"),
        ({"exposure": 2}, "/exposure"),
        ({"observations": [None, 2, -3], "drop_missing": True}, "/observations/2"),
        ({"observations": [0, 2, 3], "left_censored": [1, 0, 0]}, "/observations/0"),
    ],
)
def test_bad_rows_are_refused_where_they_are(fields, pointer):
    status, reply = call("/v1/mle", {"family": "weibull", "observations": [1, 2, 3]} | fields)
    assert (status, reply["errors"][0]["pointer"]) == (422, pointer)
