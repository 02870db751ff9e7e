"""Whether a mixture's estimate is the highest regular maximum: `python -m benchmarks.mixtures`.

Each table is simulated from 2 to 4 normals, from overlapping to well apart, and a third are
rounded so that they have ties. The reference is the best regular end of 50 runs of EM from random
starts, written here without the service's code.
"""

import argparse
import time

import numpy as np

from estimand.api.operations import OPERATIONS
from estimand.core.errors import Refusal
from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Array, Mask

STARTS = 50
ROUGHLY, FULLY = (500, 1e-4), (5000, 1e-8)
"""EM's most steps and least gain. It can stall on the way to a spike, so where it seems to have
found a higher maximum it is run again, to the end."""
SLACK = 0.01
"""In log likelihood."""


def simulate(seed: int) -> tuple[Array, int]:
    rng = np.random.default_rng(seed)
    count, n = 2 + seed % 3, rng.choice([100, 200, 400])
    sds = np.exp(rng.uniform(-0.7, 0.7, count))
    means = np.cumsum(rng.uniform(2, 6, count) * (sds + np.roll(sds, 1)) / 2)
    labels = rng.choice(count, n, p=rng.dirichlet(np.full(count, 4.0)))
    x = rng.normal(means[labels], sds[labels])
    return (x.round(1) if rng.random() < 1 / 3 else x), count


def densities(x: Array, weights: Array, means: Array, sds: Array) -> Array:
    """(runs, components, rows), each times its weight."""
    z = (x - means[..., None]) / sds[..., None]
    return np.exp(-0.5 * np.minimum(z * z, 1200)) * (weights / sds / np.sqrt(2 * np.pi))[..., None]


def is_spike(x: Array, weights: Array, means: Array, sds: Array) -> Mask:
    """The rule in docs/internals.md, for each run."""
    parts, ratios = densities(x, weights, means, sds), sds / sds.max(axis=1, keepdims=True)
    others = (1 - np.eye(weights.shape[1])) @ parts / (1 - weights[..., None])
    gains = np.log(parts.sum(axis=1, keepdims=True) / others).sum(axis=2)
    accident = (weights * len(x) < np.where(ratios < 0.01, 5.5, 2.5)) | (gains < 2 * np.log(len(x)))
    return ((ratios < 0.1) & accident | ~(ratios > 1e-6)).any(axis=1)


def best_by_em(x: Array, count: int, seed: int, steps: int, least_gain: float) -> float:
    """Means start at random rows, and sds at a random share of the whole's."""
    rng = np.random.default_rng([seed, 1])
    weights, means = np.full((STARTS, count), 1 / count), rng.choice(x, (STARTS, count))
    sds = x.std() * rng.uniform(0.5 / count, 1, (STARTS, 1)) * np.ones(count)
    heights, live = np.full(STARTS, -np.inf), np.arange(STARTS)
    powers = np.stack([np.ones_like(x), x, x * x], axis=1)
    for _ in range(steps):
        parts = densities(x, weights[live], means[live], sds[live])
        total = parts.sum(axis=1, keepdims=True)
        mass, first, second = np.moveaxis((parts / total) @ powers, 2, 0)
        weights[live], means[live] = mass / len(x), first / mass
        sds[live] = np.sqrt(second / mass - means[live] ** 2)
        reached = np.log(total[:, 0]).sum(axis=1)
        gained, heights[live] = reached - heights[live], reached
        if not (live := live[gained > least_gain]).size:
            break
    return float(heights.max(where=~is_spike(x, weights, means, sds), initial=-np.inf))


def ours(x: Array, count: int) -> tuple[float, bool]:
    """The log likelihood, and whether it is at a spike; −inf for a refusal."""
    body = {"family": "normal", "observations": x, "components": count, "interval_method": "wald"}
    try:
        found = OPERATIONS["/v1/mle"].run(body, Limits())
    except Refusal:
        return -np.inf, False
    weights, means, sds = (
        np.array([[found.parameters[f"{name}[{k + 1}]"].estimate for k in range(count)]])
        for name in ("weight", "mu", "sigma")
    )
    return found.log_likelihood, bool(is_spike(x, weights, means, sds)[0])


@np.errstate(all="ignore")
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    gaps, spikes, seconds = [], 0, []
    for seed in range(options.first_seed, options.first_seed + options.tables):
        x, count = simulate(seed)
        began = time.process_time()
        height, spiked = ours(x, count)
        seconds.append(time.process_time() - began)
        reference = best_by_em(x, count, seed, *ROUGHLY)
        if height < reference - SLACK:
            reference = best_by_em(x, count, seed, *FULLY)
        gaps.append(0.0 if height == reference else height - reference)
        spikes += spiked
        if gaps[-1] < -SLACK:
            print(f"seed {seed}: {count} components of {len(x)} rows, lower by {-gaps[-1]:.2f}")
        if len(gaps) % 250 == 0:
            print(f"{len(gaps)} tables so far, with {spikes} spikes")
    as_high, higher = np.mean(np.array(gaps) >= -SLACK), np.mean(np.array(gaps) > SLACK)
    print(f"as high as EM in {as_high:.2%}, and higher in {higher:.2%}; {spikes} spikes")
    print(f"median {1e3 * np.median(seconds):.0f} ms a fit, longest {1e3 * max(seconds):.0f} ms")
    raise SystemExit(as_high < 0.99 or spikes > 0)


if __name__ == "__main__":
    main()
