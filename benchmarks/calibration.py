"""Simulation-based calibration of every family and regression family, at full size.

python -m benchmarks.calibration [--size 100] [--only weibull] [--fault]
"""

import argparse
import sys
from contextlib import nullcontext

import numpy as np

from tests.core.inference.posterior.calibration import (
    FALSE_ALARMS,
    Study,
    designs,
    dropped_jacobian,
)

MOST_REFUSALS = 1 / 200


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=100, help="simulations of each design")
    parser.add_argument("--only", default="", help="run the designs whose name has this text")
    parser.add_argument("--fault", action="store_true", help="plant a fault, which must be caught")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    study, rng = Study(), np.random.default_rng(args.seed)
    chosen = [design for design in designs() if args.only in str(design)]
    with dropped_jacobian() if args.fault else nullcontext():
        for design in chosen:
            study.run(design, args.size, rng)
    p_values, failures = study.p_values(), study.failures()
    fits, refused = study.outcomes.total(), study.refusals.total()
    print(f"{len(chosen)} designs, {fits} fits: {dict(study.outcomes)}")
    print(f"refused: {refused} {dict(study.refusals)}")
    print(f"{len(p_values)} tests; {len(failures)} below {FALSE_ALARMS / len(p_values):.1e}")
    print(f"pooled p = {p_values['all designs pooled']:.3g}; the smallest:")
    for name in sorted(p_values, key=p_values.get)[:5]:
        print(f"  {p_values[name]:.2g}  {name}")
    if args.fault:
        return int(not failures)
    return int(bool(failures) or refused > MOST_REFUSALS * fits)


if __name__ == "__main__":
    sys.exit(main())
