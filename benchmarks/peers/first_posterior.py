"""A peer's whole script for one posterior: `python -m benchmarks.peers.first_posterior PEER ROW`.

It prints the median of each scalar parameter, as JSON.
"""

import json
import sys
from importlib import import_module

import numpy as np

from benchmarks.peers.posteriors import POSTERIORS

if __name__ == "__main__":
    peer, name = sys.argv[1:]
    draws = import_module(f"benchmarks.peers.with_{peer.lower()}").sampler(POSTERIORS[name])(0)
    medians = {key: float(np.median(each)) for key, each in draws.items() if each.ndim == 2}
    print(json.dumps(medians), flush=True)
