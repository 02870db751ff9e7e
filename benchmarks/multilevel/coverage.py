"""Coverage of 95% intervals with few levels, of unequal sizes, for each kind of row."""

import argparse
import json
from itertools import product

import numpy as np

from benchmarks.multilevel.agreement import as_json
from benchmarks.multilevel.designs import outcomes
from estimand.api.endpoints import answer
from estimand.core.limits import Limits

SD = "g.sd[intercept]"
# Rows of a level on average, the intercept, and the variance that the correlation is taken against.
KINDS = {"normal": (8, 0.0, "sigma**2"), "bernoulli": (20, 0.0, "3.29"), "poisson": (8, 0.5, "1")}


def covered(rng, method, family, levels, sd):
    """For each quantity, whether its interval holds the truth; None if there is no estimate."""
    size, intercept, residual = KINDS[family]
    g = np.arange(levels).repeat(2 + rng.poisson((size - 2) * rng.gamma(3, 1 / 3, levels)))
    within, between, effects = rng.normal(size=len(g)), g % 2, rng.normal(0, sd, levels + 1)
    y = outcomes(rng, family, 0.3 * within + 0.4 * between + effects[g])
    request = {
        "family": family,
        "observations": y,
        "predictors": {"within": within, "between": between},
        "random": {"g": {"labels": g}},
        "derived": {"icc": f"{SD}**2 / ({SD}**2 + {residual})"},
        "random_effects": True,
        "predict": {"predictors": {"within": [0], "between": [0]}},
    }
    sent = answer(f"/v1/{method}", as_json(request).encode(), "application/json", Limits())
    if sent.status != 200:
        return None
    reply = json.loads(sent.body)
    found, icc = reply["parameters"], sd**2 / (sd**2 + (3.29 if family == "bernoulli" else 1))
    pairs = [
        (found["intercept"], intercept),
        (found["coef[within]"], 0.3),
        (found["coef[between]"], 0.4),
        (found[SD], sd),
        (reply["derived"]["icc"], icc),
        (reply["random_effects"]["g"]["0"]["intercept"], effects[0]),
        (reply["predictions"][0], outcomes(rng, family, effects[-1:])[0]),
    ]
    ends = np.array([each["interval"] for each, _ in pairs], dtype=float)
    truth = np.array([value for _, value in pairs])
    return (ends[:, 0] <= truth) & ~(ends[:, 1] < truth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["mle", "map"], default="mle")
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--families", nargs="+", default=list(KINDS))
    parser.add_argument("--levels", type=int, nargs="+", default=[6, 30])
    options = parser.parse_args()
    print(
        "| Rows | Levels | Intercept | Within | Between | sd | ICC | Effect | New row | Refused |"
    )
    print("| --- " * 10 + "|")
    for family, levels in product(options.families, options.levels):
        rng, sds = np.random.default_rng(levels), np.resize([0.2, 0.5, 1.0], options.tables)
        found = [covered(rng, options.method, family, levels, sd) for sd in sds]
        answered = [each for each in found if each is not None]
        shares = " | ".join(f"{100 * share:.1f}" for share in np.mean(answered, axis=0))
        print(f"| {family} | {levels} | {shares} | {len(found) - len(answered)} |", flush=True)


if __name__ == "__main__":
    main()
