"""The command line. It prints a Markdown table, and exits with 1 if a bound is broken."""

import argparse
import pkgutil
from importlib import import_module

import numpy as np

from benchmarks import awkward
from benchmarks.awkward import designs
from benchmarks.awkward.design import DESIGNS, METHODS
from benchmarks.awkward.study import study

COLUMNS = ("Design", "Method", "Truth", "Covers", "Too high", "Too low", "Rejects", "No interval")


def main():
    options = _read_options()
    for module in pkgutil.iter_modules(designs.__path__):
        import_module(f"{designs.__name__}.{module.name}")
    chosen = [d for d in DESIGNS if any(pattern in d.name for pattern in options.patterns)]
    if not chosen:
        raise SystemExit(f"No design matches. There are: {', '.join(d.name for d in DESIGNS)}")
    _print_row(COLUMNS)
    _print_row(["---"] * len(COLUMNS))
    failed = False
    for design in chosen:
        for method in (m for m in design.methods if m in options.methods.split(",")):
            scores, refusals = study(design, method, options.replicates, options.seed)
            for key, score in scores.items():
                _print_row([design.name, method, key, *_cells(score, refusals)])
                failed |= score.fails
    raise SystemExit(int(failed))


def _read_options():
    parser = argparse.ArgumentParser(description=awkward.__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def _cells(score, refusals):
    covers = f"{1 - score.missed.value:.1%} ± {100 * score.missed.error:.1f}"
    rates = (score.too_high, score.too_low, score.rejected)
    missing = {**refusals, "null": score.absent}
    return [
        covers + (" FAIL" if score.fails else ""),
        *("" if np.isnan(rate.value) else f"{rate.value:.1%}" for rate in rates),
        ", ".join(f"{count} {reason}" for reason, count in missing.items() if count),
    ]


def _print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
