"""Two to five pooled groups, under the default priors.

Each replicate draws its groups afresh from one population. `g0` is the smallest group.
"""

import numpy as np

from benchmarks.awkward.design import Replicate, design

SIZES = np.array([0.5, 1, 2, 1, 4])


def _replicate(request, count, name, members, population):
    labels = [f"g{place}" for place in range(count)]
    truths = {f"groups/g0/parameters/{name}": members[0]}
    truths |= {f"population/population_{key}": value for key, value in population.items()}
    return Replicate(request | {"groups": labels, "pooling": "partial"}, truths)


def binomial(count, mean, events, variation):
    """`events` are expected in an ordinary group; `variation` is the coefficient of variation."""
    concentration = (1 - mean) / (mean * variation**2) - 1
    trials = np.ceil(SIZES[:count] * events / mean)

    def simulate(rng):
        p = rng.beta(mean * concentration, (1 - mean) * concentration, count)
        rows = {"observations": rng.binomial(trials.astype(int), p), "trials": trials}
        population = {"mean": mean, "concentration": concentration}
        return _replicate({"family": "binomial"} | rows, count, "p", p, population)

    return simulate


def poisson(count, events, variation):
    shape, exposure = variation**-2, SIZES[:count] * events

    def simulate(rng):
        rates = rng.gamma(shape, 1 / shape, count)
        rows = {"observations": rng.poisson(rates * exposure), "exposure": exposure}
        population = {"mean": 1, "shape": shape}
        return _replicate({"family": "poisson"} | rows, count, "rate", rates, population)

    return simulate


def studies(count, sd):
    errors = SIZES[:count] ** -0.5

    def simulate(rng):
        mu = rng.normal(1, sd, count)
        rows = {"observations": rng.normal(mu, errors), "std_errors": errors}
        return _replicate({"family": "normal"} | rows, count, "mu", mu, {"mean": 1, "sd": sd})

    return simulate


def unequal_spreads(count, rows, sd, ratio):
    """The smallest group's sigma is `ratio` times the others'."""
    n, sigma = np.ceil(SIZES[:count] * rows), np.array([ratio, 1, 1, 1, 1])[:count]

    def simulate(rng):
        mu = rng.normal(1, sd, count)
        spreads = sigma * np.sqrt(rng.chisquare(n - 1) / (n - 1))
        summary = {"n": n, "mean": rng.normal(mu, sigma / np.sqrt(n)), "sd": spreads}
        request = {"family": "normal", "summary": summary}
        return _replicate(request, count, "mu", mu, {"mean": 1, "sd": sd})

    return simulate


for count in (2, 3, 5):
    for name, simulate in {
        "rare_chances": binomial(count, 1e-6, 10, 0.5),
        "even_chances": binomial(count, 0.5, 20, 0.3),
        "precise_chances": binomial(count, 0.05, 1000, 0.2),
        "few_events": poisson(count, 3, 0.5),
        "unlike_rates": poisson(count, 50, 1.0),
        "like_studies": studies(count, 0.5),
        "unlike_studies": studies(count, 2.0),
        "precise_studies": studies(count, 30.0),
        "equal_spreads": unequal_spreads(count, 6, 0.5, 1),
        "one_noisy_group": unequal_spreads(count, 20, 0.5, 8),
    }.items():
        design(f"{name}_{count}", methods=("bayes",))(simulate)
