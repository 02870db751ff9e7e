"""Every family × model × kind of data × endpoint × option, ranked by cost.

    export OPENBLAS_NUM_THREADS=1
    python -m benchmarks.breadth --rows 30 1000 --depth 2 --route http
    python -m benchmarks.breadth --rows 1000000 --share 0.001 --cap 60 --route http
    python -m benchmarks.breadth --families gev --endpoints mle --kinds censored --profile

Costs are in plain Weibull fits to as many rows, sent the same way, and against a request's need:
the time to parse its data as JSON, plus 20 passes of SciPy's log density over its rows. Sampling
and refitting need more than that, so compare those with their own kind. The run fails if a request
raises, does not converge or is refused as invalid.
"""

import argparse
import cProfile
import pstats
import sys
import time
from contextlib import nullcontext
from dataclasses import asdict
from itertools import product
from statistics import median

import numpy as np
import orjson

from benchmarks.breadth.cases import AXES, Case
from benchmarks.breadth.report import EXPECTED, Outcome, report_costs, report_failures
from benchmarks.breadth.requests import first_request, with_stored_fit
from benchmarks.breadth.routes import ROUTES
from benchmarks.breadth.samples import draw_sample

# The unit is timed this many times, spread through the sweep, since the machine's speed drifts.
UNIT_ROUNDS = 20


def attempt(case, seed, send):
    sample = draw_sample(case.family, case.model, case.kind, case.rows, seed)
    seconds, reply = send(first_request(case, sample))
    if case.option in ("score", "update") and "fit" in reply:
        sample = draw_sample(case.family, case.model, case.kind, case.rows, seed + 1)
        seconds, reply = send(with_stored_fit(case, sample, reply["fit"]))
    return Outcome.of(case, seconds, sample.need, reply)


def chosen_cases(rows, given, rng):
    """`select` takes no family, so there each family is one more source of rows."""
    every = (Case(rows, *each) for each in product(*(getattr(given, name) for name in AXES)))
    return [
        case
        for case in every
        if case.is_offered()
        and (case.endpoint, given.route) != ("batch", "python")
        and case.depth <= given.depth
        and case.option not in given.without
        and rng.random() < given.share
    ]


def sweep(cases, seed, send, log):
    """The outcomes, and the median seconds of a plain Weibull fit."""
    unit = Case(cases[0].rows, "weibull", "basic", "plain", "mle", "none")
    outcomes, units = [], []
    for part in np.array_split(np.array(cases), min(UNIT_ROUNDS, len(cases))):
        units.append(min(attempt(unit, seed, send).seconds for _ in range(3)))
        for case in part:
            outcomes.append(attempt(case, seed, send))
            if log:
                print(orjson.dumps(asdict(outcomes[-1])).decode(), file=log, flush=True)
    return outcomes, median(units)


def read_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", type=int, default=[40, 1_000])
    for name, values in AXES.items():
        parser.add_argument(f"--{name}", nargs="+", choices=values, default=values)
    parser.add_argument("--without", nargs="+", choices=AXES["options"], default=[])
    parser.add_argument("--route", choices=list(ROUTES), default="process")
    parser.add_argument("--depth", type=int, default=3, help=Case.depth.__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of the combinations, at random")
    parser.add_argument("--seed", type=int, default=0, help="of the data and of that choice")
    parser.add_argument("--cap", type=float, default=10.0, help="seconds for each request")
    parser.add_argument("--worst", type=int, default=25, help="how many requests to list")
    parser.add_argument("--log", type=argparse.FileType("w"), help="for each outcome, as JSON")
    parser.add_argument("--profile", action="store_true", help="say where the time went")
    return parser.parse_args()


def main():
    given = read_arguments()
    rng, outcomes = np.random.default_rng(given.seed), []
    profiler = cProfile.Profile(time.thread_time) if given.profile else nullcontext()
    with ROUTES[given.route](given.cap, profiler) as send:
        for endpoint in set(given.endpoints) - {"batch"}:  # Loads what each one imports.
            attempt(Case(30, "normal", "basic", "plain", endpoint, "none"), 0, send)
        for rows in given.rows:
            if cases := chosen_cases(rows, given, rng):
                found, weibull_seconds = sweep(cases, given.seed, send, given.log)
                report_costs(found, weibull_seconds, given.worst)
                sys.stdout.flush()
                outcomes += found
    report_failures(outcomes)
    if given.profile:
        pstats.Stats(profiler).sort_stats("cumulative").print_stats(60)
    sys.exit(any(each.status not in EXPECTED for each in outcomes))


if __name__ == "__main__":
    main()
