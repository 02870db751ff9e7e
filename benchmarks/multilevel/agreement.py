"""Refusals, and the height of our maximum against lme4's and glmmTMB's, on simulated designs.

Each peer's estimate is put into our own integral, which must not be higher there than at ours.
For normal rows the peer's own log likelihood, which is the same integral, is compared too.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import linalg

from benchmarks.multilevel.designs import design
from estimand.api.endpoints import answer
from estimand.api.requests import MleRequest
from estimand.api.validation import to_problem, validate
from estimand.core.limits import Limits
from estimand.core.model.model import build_model

R_FAMILIES = {"normal": "gaussian", "bernoulli": "binomial", "poisson": "poisson"}
# The accuracy of a refined quadrature, and of the peers' arithmetic on uncentred predictors.
TOLERANCE = 2e-3


def as_json(value):
    return json.dumps(value, default=np.ndarray.tolist)


def peer_fits(seeds, cache):
    """By seed. Those that `cache` lacks are fitted, and added to it."""

    def known():
        lines = cache.read_text().splitlines() if cache.exists() else []
        return {each["seed"]: each["fits"] or {} for each in map(json.loads, lines)}

    if missing := sorted(set(seeds) - known().keys()):
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(as_json(for_peers(seed)) + "\n" for seed in missing)
            file.flush()
            script = Path(__file__).with_name("fits.R")
            subprocess.run(["Rscript", script, file.name, cache], check=True)
    return known()


def for_peers(seed):
    """glmmTMB has only Laplace's integral, so it is asked only where that is ours."""
    own = design(seed)
    shares_integral = own.family == "normal" or own.structure in ("crossed", "nested")
    return {
        "seed": seed,
        "family": R_FAMILIES[own.family],
        "formula": own.formula,
        "nodes": 25 if own.structure == "intercept" else 1,
        "peers": ["lme4", "glmmTMB"] if shares_integral else ["lme4"],
        "columns": own.columns,
    }


@np.errstate(all="ignore")
def height_at(model, fit):
    """Our log likelihood at a peer's estimate."""
    coordinates = [*fit["coefficients"], *[np.log(fit["sigma"])] * model.family.gaussian]
    for block, _ in model.layout.effect_blocks:
        parts = [part for name, part in fit["covariances"].items() if name[0] == block.name]
        covariance = linalg.block_diag(*(np.array(part, dtype=float) for part in parts))
        coordinates += block.values_of(covariance[..., None])[0].tolist()
    return model.log_likelihood(model.frame.points(np.array([coordinates]))).item()


def shortfall(payload, reply, fits):
    model = build_model(to_problem(validate(MleRequest, json.loads(payload), Limits())), False)
    heights = [height_at(model, fit) for fit in fits.values()]
    if model.family.gaussian:
        heights += [fit["value"] for fit in fits.values() if fit["value"] is not None]
    return np.fmax.reduce([-np.inf, *heights]) - reply["log_likelihood"]


def has_intervals(reply):
    """Each holds its estimate, and is more than a point."""
    for each in reply["parameters"].values():
        low, high = np.where(np.equal(each["interval"], None), [-np.inf, np.inf], each["interval"])
        if not (low < high and (each["estimate"] is None or low <= each["estimate"] <= high)):
            return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the first design's seed")
    parser.add_argument("--cache", type=Path, help="of the peers' answers; omit it to run no peer")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.designs)
    peers = peer_fits(seeds, options.cache) if options.cache else {}
    counts, seconds = Counter(), []
    for seed in seeds:
        own, began = design(seed), time.process_time()
        payload = as_json(own.request).encode()
        sent = answer("/v1/mle", payload, "application/json", Limits())
        seconds.append(time.process_time() - began)
        reply = json.loads(sent.body)
        outcome, detail = reply.get("code", "answered"), reply.get("detail", "")
        if sent.status == 200 and not has_intervals(reply):
            outcome = "faulty interval"
        gap = shortfall(payload, reply, peers[seed]) if sent.status == 200 and peers else 0
        if gap > TOLERANCE:
            outcome, detail = "lower than a peer", f"by {gap:.3g}"
        counts[outcome] += 1
        if outcome != "answered" or seconds[-1] > 1:
            print(f"{seed} ({own.note}), {seconds[-1]:.2f} s: {outcome} {detail[:110]}", flush=True)
    print(dict(counts))
    print(
        "Median, 90%, 99% and most ms:", (1e3 * np.percentile(seconds, [50, 90, 99, 100])).round()
    )


if __name__ == "__main__":
    main()
