"""Fuzz the service: no 500, no reply outside the schema, no NaN, no hang.

python -m benchmarks.fuzz extremes --requests 100000   valid-looking requests, in this process
python -m benchmarks.fuzz spec --requests 10000        Schemathesis, against a real server
"""

import argparse
import sys

from estimand.api.endpoints import PATHS
from tests.api.fuzzing import fuzz_extremes, fuzz_spec
from tests.harness import serve


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["extremes", "spec"])
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=1)
    flags = parser.parse_args()
    if flags.kind == "spec":
        with serve() as server:
            run = fuzz_spec(server.url, flags.requests // len(PATHS), flags.seed)
        print(run.stdout)
        return run.returncode
    tally = fuzz_extremes(flags.requests, flags.seed)
    for kind, request in tally.faults.items():
        print(f"{kind}\n    {request}")
    print(dict(tally.statuses))
    return int(bool(tally.faults))


if __name__ == "__main__":
    sys.exit(main())
