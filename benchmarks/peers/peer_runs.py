"""Runs of a peer's sampler.

As `python -m benchmarks.peers.peer_runs PEER ROW` it is a whole script for one posterior, and
prints the median of each scalar parameter as JSON.
"""

import json
import os
import sys
from importlib import import_module

import numpy as np

from benchmarks.peers.posteriors import EVERY, draw_groups
from benchmarks.peers.run import once

RUNS = 3

# XLA then compiles each loop whole, in place of dispatching its operations one by one.
_FUSE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"


def settings(peer, name):
    """Those worth trying. Chains in lockstep pay only where they share a matrix product."""
    if peer == "nutpie":
        return ["default"]
    body = EVERY[name].body
    return ["fused", "lockstep"] if "predictors" in body and "random" not in body else ["fused"]


def _sampler(peer, name, setting):
    """XLA reads its flags once, so each of NumPyro's settings needs a process of its own."""
    if peer == "nutpie":
        return import_module("benchmarks.peers.with_nutpie").sampler(EVERY[name])
    os.environ["XLA_FLAGS"] = _FUSE_LOOPS if setting == "fused" else ""
    module = import_module("benchmarks.peers.with_numpyro")
    return module.sampler(EVERY[name], lockstep=setting == "lockstep")


def timed_runs(peer, name, setting):
    """Timed draws by name, for each of a few seeds, after a run that compiles."""
    posterior, sample = EVERY[name], _sampler(peer, name, setting)

    def complete(seed):
        arrays = sample(seed)
        if posterior.integrated:
            arrays["group"] = draw_groups(posterior.body, arrays, np.random.default_rng(seed))
        return arrays

    complete(0)
    return [once(lambda seed=seed: complete(seed + 1)) for seed in range(RUNS)]


if __name__ == "__main__":
    peer, name = sys.argv[1:]
    draws = _sampler(peer, name, settings(peer, name)[0])(0)
    medians = {key: float(np.median(each)) for key, each in draws.items() if each.ndim == 2}
    print(json.dumps(medians), flush=True)
