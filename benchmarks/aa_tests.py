"""How often an A/A test on revenue, with 96% zeros, names a winner.

python -m benchmarks.aa_tests [--replicates 1000]

Two arms are drawn from one distribution and compared by mean(), under the default priors. A winner
is named where the 95% interval of the difference leaves out 0, which should happen in 5%.
"""

import argparse

import numpy as np
from scipy import stats

from tests.support import call

P_ZERO, NOMINAL = 0.96, 0.05
AMOUNTS = {"lognormal": stats.lognorm(1, scale=30), "exponential": stats.expon(scale=50)}
VISITORS = (250, 5_000)


def names_a_winner(family, visitors, rng):
    """None where an arm has too few orders for a posterior."""
    orders = rng.binomial(visitors, 1 - P_ZERO, 2)
    body = {
        "family": family,
        "zeros": "hurdle",
        "observations": np.append([0, 0], AMOUNTS[family].rvs(orders.sum(), random_state=rng)),
        "weights": np.append(visitors - orders, np.ones(orders.sum())),
        "groups": np.append(["a", "b"], np.repeat(["a", "b"], orders)),
        "compare": {"baseline": "a"},
        "include": ["interval"],
    }
    difference = (
        call("/v1/groups/bayes", body)[1].get("comparison", {}).get("b", {}).get("difference")
    )
    if difference is None:
        return None
    # A null end is an open one.
    low, high = np.array(difference["interval"], dtype=float)
    return low > 0 or high < 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=1000)
    replicates, rng, failed = parser.parse_args().replicates, np.random.default_rng(0), False
    print("| Amounts | Visitors an arm | Names a winner | Refused |\n| --- | --- | --- | --- |")
    for family in AMOUNTS:
        for visitors in VISITORS:
            found = [names_a_winner(family, visitors, rng) for _ in range(replicates)]
            answered = [each for each in found if each is not None]
            rate, error = np.mean(answered), (NOMINAL * (1 - NOMINAL) / len(answered)) ** 0.5
            cells = f"{rate:.1%} ± {100 * error:.1f} | {replicates - len(answered)}"
            print(f"| {family} | {visitors:,} | {cells} |", flush=True)
            failed |= rate > NOMINAL + 3 * error
    raise SystemExit(int(failed))


if __name__ == "__main__":
    main()
