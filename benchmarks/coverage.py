"""How often default 95% intervals cover the truth at n = 30.

    python -m benchmarks.coverage [--samples 4000] [FAMILY ...]

Samples and true values come from SciPy. Each family's samples are the groups of one request.
A cell fails where it misses the bar by more than two standard errors of the study itself.
"""

import argparse
from collections import Counter

import numpy as np
from scipy import stats

from tests.support import ok

ROWS = 30
TRIALS = 12
# family: (true parameters, the same distribution in SciPy)
TRUTHS = {
    "bernoulli": ({"p": 0.3}, stats.bernoulli(0.3)),
    "binomial": ({"p": 0.15}, stats.binom(TRIALS, 0.15)),
    "categorical": ({"p[0]": 0.25, "p[1]": 0.5, "p[2]": 0.25}, stats.binom(2, 0.5)),
    "poisson": ({"rate": 2.3}, stats.poisson(2.3)),
    "geometric": ({"p": 0.2}, stats.geom(0.2, loc=-1)),
    "negative_binomial": ({"mu": 6, "dispersion": 0.5}, stats.nbinom(2, 0.25)),
    "beta_binomial": ({"alpha": 2, "beta": 3}, stats.betabinom(TRIALS, 2, 3)),
    "normal": ({"mu": 5, "sigma": 2}, stats.norm(5, 2)),
    "lognormal": ({"mu": 1, "sigma": 0.8}, stats.lognorm(0.8, scale=np.e)),
    "student_t": ({"df": 4, "loc": 1, "scale": 2}, stats.t(4, 1, 2)),
    "cauchy": ({"loc": 1, "scale": 2}, stats.cauchy(1, 2)),
    "laplace": ({"loc": 1, "scale": 2}, stats.laplace(1, 2)),
    "logistic": ({"loc": 1, "scale": 2}, stats.logistic(1, 2)),
    "gumbel": ({"loc": 1, "scale": 2}, stats.gumbel_r(1, 2)),
    "gev": ({"loc": 10, "scale": 2, "shape": 0.1}, stats.genextreme(-0.1, 10, 2)),
    "generalized_pareto": ({"scale": 2, "shape": 0.2}, stats.genpareto(0.2, scale=2)),
    "exponential": ({"rate": 0.5}, stats.expon(scale=2)),
    "gamma": ({"shape": 2.5, "rate": 0.5}, stats.gamma(2.5, scale=2)),
    "inverse_gamma": ({"shape": 3, "scale": 2}, stats.invgamma(3, scale=2)),
    "weibull": ({"shape": 1.7, "scale": 100}, stats.weibull_min(1.7, scale=100)),
    "loglogistic": ({"shape": 3, "scale": 10}, stats.fisk(3, scale=10)),
    "pareto": ({"shape": 2.5, "scale": 3}, stats.pareto(2.5, scale=3)),
    "beta": ({"alpha": 2, "beta": 5}, stats.beta(2, 5)),
    "uniform": ({"lower": -1, "upper": 3}, stats.uniform(-1, 4)),
}


def study(family, samples, seed=0):
    """For each quantity, the shares of intervals wholly above and wholly below the truth."""
    truth, distribution = TRUTHS[family]
    request = {
        "family": family,
        "observations": distribution.rvs(samples * ROWS, random_state=seed),
        "groups": np.repeat(np.arange(samples), ROWS),
        "include": ["interval"],
    }
    if "binomial" in family and family != "negative_binomial":
        request["trials"] = TRIALS
    if hasattr(distribution, "pdf") and not isinstance(distribution.dist, stats.rv_discrete):
        request["derived"] = {"q10": "quantile(0.1)", "q99": "quantile(0.99)"}
        truth = truth | {"q10": distribution.ppf(0.1), "q99": distribution.ppf(0.99)}
    results = ok("/v1/groups/mle", request)["groups"].values()
    refusals = Counter(result["error"]["code"] for result in results if "error" in result)
    fits = [r["parameters"] | r.get("derived", {}) for r in results if "error" not in r]
    misses = {}
    for name, value in truth.items():
        low, high = np.array([fit[name]["interval"] for fit in fits], dtype=float).T
        misses[name] = (np.mean(low > value), np.mean(high < value))
    return misses, len(fits), refusals


def bar(family, name):
    return 0.91 if family in ("gev", "generalized_pareto") or name == "df" else 0.93


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", default=list(TRUTHS))
    parser.add_argument("--samples", type=int, default=4000)
    options = parser.parse_args()
    failures = 0
    for family in options.families:
        misses, count, refusals = study(family, options.samples)
        cells = []
        for name, (above, below) in misses.items():
            slack = 2 * np.sqrt(0.05 * 0.95 / count)
            short = 1 - above - below < bar(family, name) - slack
            failed = short or max(above, below) > 0.05 + slack
            failures += failed
            cells.append(
                f"{name} {1 - above - below:.1%} ({above:.1%}, {below:.1%}){' FAIL' * int(failed)}"
            )
        print(f"{family}: {'; '.join(cells)} {dict(refusals) or ''}", flush=True)
    raise SystemExit(int(failures > 0))


if __name__ == "__main__":
    main()
