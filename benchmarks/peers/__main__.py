"""The command line."""

import argparse
import sys
import time
import warnings
from importlib import import_module

from benchmarks import peers
from benchmarks.peers import machine
from benchmarks.peers.run import Run

SECTIONS = {
    "samplers": "samplers",
    "cold": "cold",
    "requests": "throughput",
    "large": "large",
    "fits": "fits",
    "groups": "groups",
    "multilevel": "multilevel",
    "inflated": "inflated",
    "mixtures": "mixtures",
    "ordinal": "ordinal",
}


def main():
    parser = argparse.ArgumentParser(
        description=peers.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--rows", nargs="+", metavar="NAME", help="only rows with these names")
    parser.add_argument("--seeds", type=int, default=200, help="behind our effective sample sizes")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; use {', '.join(SECTIONS)}")

    # Libraries count their threads as they load, which is why the sections are imported late.
    machine.confine()
    warnings.simplefilter("ignore")
    print(machine.describe(), flush=True)
    run, began = Run(options.rows, options.seeds), time.perf_counter()
    for section in options.sections or SECTIONS:
        import_module(f"benchmarks.peers.{SECTIONS[section]}").compare(run)
    if unknown := set(options.rows or ()) - run.offered:
        parser.error(f"no row {', '.join(sorted(unknown))}; use {', '.join(sorted(run.offered))}")
    print(f"\nTook {time.perf_counter() - began:.0f} s.")
    if run.disagreements:
        sys.exit("Answers disagree:\n" + "\n".join(run.disagreements))
    print("All answers agree.")


if __name__ == "__main__":
    main()
