"""Whether reported Monte Carlo errors match the spread of answers over seeds, on every sampler.

    python -m benchmarks.error_honesty [--seeds 200] [--only logistic]

Each ratio is the real standard deviation over the reported one; above 1, the report is too hopeful.
"""

import argparse
import sys
from collections import Counter

import numpy as np
import orjson
from scipy import special

from estimand.api.endpoints import answer
from estimand.core.limits import Limits

TOLERANCE = 1.5


def _normal(mu, sigma):
    return {"family": "normal", "mu": mu, "sigma": sigma}


def _lognormal(mu, sigma):
    return {"family": "lognormal", "mu": mu, "sigma": sigma}


def _logistic(rows, columns, slope, rng):
    x = rng.standard_normal((rows, columns))
    y = rng.random(rows) < special.expit(x @ rng.normal(0, slope, columns))
    prior = {"intercept": _normal(0, 2.5), "coef": _normal(0, 2.5)}
    return {"family": "bernoulli", "observations": y, "predictors": x, "prior": prior}


def cases():
    rng = np.random.default_rng(0)
    lifetimes = {"shape": _lognormal(0.4, 0.6), "scale": _lognormal(7, 2)}
    x = rng.standard_normal((50, 14))
    return {
        "weibull, 200 rows": {
            "family": "weibull",
            "observations": 900 * rng.weibull(1.7, 200),
            "prior": lifetimes,
        },
        "logistic, 1000 × 10": _logistic(1000, 10, 0.5, rng),
        "weibull, 3 failures in 50": {
            "family": "weibull",
            "observations": [180, 610, 790] + [1000] * 47,
            "right_censored": [0] * 3 + [1] * 47,
            "prior": lifetimes,
        },
        "gev, 12 rows": {
            "family": "gev",
            "observations": rng.gumbel(30, 5, 12),
            "prior": {"loc": _normal(30, 20), "scale": _lognormal(2, 1), "shape": _normal(0, 0.3)},
        },
        "cauchy, two modes": {
            "family": "cauchy",
            "observations": [-15.8, -15.1, -14.0, 13.6, 14.1, 14.9],
            "prior": {"loc": _normal(2, 20), "scale": _lognormal(0, 0.4)},
        },
        "lasso, 50 × 14": {
            "family": "normal",
            "observations": x[:, :3].sum(axis=1) + rng.standard_normal(50),
            "predictors": x,
            "prior": {
                "intercept": _normal(0, 5),
                "coef": {"family": "laplace", "loc": 0, "scale": 0.15},
                "sigma": {"family": "half_normal", "scale": 2},
            },
        },
        "logistic, 100 × 40": _logistic(100, 40, 0.5, rng),
        "logistic, 5000 × 2": _logistic(5000, 2, 0.5, rng),
        "student_t, 2000 rows": {
            "family": "student_t",
            "observations": rng.standard_t(3, 2000),
            "prior": {"df": _lognormal(2, 1), "loc": _normal(0, 5), "scale": _lognormal(0, 2)},
        },
        "logistic, 30000 × 8": _logistic(30_000, 8, 0.5, rng),
    }


def study(body, seeds):
    """The samplers used, each parameter's ratio for `mcse`, and that for `log_evidence_error`."""
    replies = []
    for seed in range(seeds):
        payload = orjson.dumps(body | {"seed": seed}, option=orjson.OPT_SERIALIZE_NUMPY)
        reply = answer("/v1/bayes", payload, "application/json", Limits())
        assert reply.status == 200, reply.body
        replies.append(orjson.loads(reply.body))

    def ratio(parts, value, error):
        pairs = np.array([(part[value], part[error]) for part in parts], dtype=float)
        values, errors = pairs[~np.isnan(pairs[:, 1])].T
        return values.std(ddof=1) / np.sqrt(np.mean(errors**2)) if len(values) > 1 else np.nan

    means = [
        ratio([reply["parameters"][name] for reply in replies], "mean", "mcse")
        for name in replies[0]["parameters"]
    ]
    samplers = Counter(reply["diagnostics"]["sampler"] for reply in replies)
    return samplers, np.array(means), ratio(replies, "log_evidence", "log_evidence_error")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--only", default="", help="run the cases whose name has this text")
    args = parser.parse_args()
    honest = True
    for name, body in cases().items():
        if args.only in name:
            samplers, means, evidence = study(body, args.seeds)
            low, high = np.nanmin(means), np.nanmax(means)
            print(
                f"{name:26} mcse {low:.2f} to {high:.2f}  evidence {evidence:.2f}  {dict(samplers)}"
            )
            honest &= all(1 / TOLERANCE < ratio < TOLERANCE for ratio in (low, high, evidence))
    return int(not honest)


if __name__ == "__main__":
    sys.exit(main())
