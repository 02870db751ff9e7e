"""Fit every family to awkward samples, and hold each answer to SciPy's densities and optimiser.

    python -m benchmarks.sweep --fits 20000

Samples have 5 to 10,000 rows, extreme parameters and units from 1e-9 to 1e9; half are censored.
SciPy gets every advantage: it works in the original unit, and starts from the true parameters.
"""

import argparse
import json
from collections import Counter

from tests.core.families.sweep import FAULTS, draw_trial, sweep


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fits", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--most-rows", type=int, default=10_000)
    parser.add_argument("--grids", type=int, default=50, help="refusals to confirm by grid search")
    parser.add_argument("--show", type=int, help="print the request of this trial, and stop")
    options = parser.parse_args()
    if options.show is not None:
        print(json.dumps(draw_trial(options.seed, options.show, options.most_rows).request()))
        return
    tally = Counter()
    trials = sweep(range(options.fits), options.seed, options.most_rows, options.grids)
    for number, name, verdict in trials:
        tally[verdict] += 1
        if verdict in (*FAULTS, "not_converged"):
            print(f"trial {number}, {name}: {verdict}", flush=True)
    for verdict, count in tally.most_common():
        print(f"{count:>7}  {verdict}")
    failed = any(tally[fault] for fault in FAULTS) or 1000 * tally["not_converged"] >= tally.total()
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
