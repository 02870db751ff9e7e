"""The evidence from posterior draws, by bridge sampling (Meng and Wong, 1996).

The bridge joins the posterior p to a fitted Gaussian q. Where the two hardly overlap, draws are
first carried from each to the other through p^β q^(1 − β), and the same equation holds for the
log ratios that they gather on the way (Crooks, 2000).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.trajectory import State, standard_normals, transition
from estimand.core.engines.sampling.warmup import Tuning
from estimand.core.engines.sampling.whitening import Whitened, Whitening
from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, blocks

# Each needs a fresh evaluation to pair with, and more would hardly lower the error.
_MAX_DRAWS = 16_384
# Annealed paths each way: enough for their spread to give an error.
_PATHS = 64
# Of a path. Too few leave the two ends apart, and the most bounds the work.
_STAGES = (30, 400)
# Past these errors too few draws overlap for the error formula itself to be trusted.
_DIRECT_ERROR, _ANNEALED_ERROR = 0.2, 0.7


@dataclass(frozen=True, slots=True)
class _Gaussian:
    """The law of `whitening`'s points, for standard normal z."""

    whitening: Whitening
    constant: float

    @staticmethod
    def fitted(
        density: Density, whitened: Array, whitening: Whitening, rng: np.random.Generator
    ) -> "_Gaussian":
        """To draws in the coordinates of `whitening`. Twenty gradients for each axis suffice."""
        chosen = whitened[rng.permutation(len(whitened))[: 20 * len(whitening.factor) + 200]]
        gradients = Whitened(density, whitening).expand(chosen, 1).gradient
        better, spread = whitening.refitted(chosen, gradients)
        centre = whitening.to_points(whitened.mean(axis=0, dtype=float, keepdims=True))[0]
        factor = spread * better.factor
        constant = -np.linalg.slogdet(factor)[1] - len(centre) / 2 * math.log(2 * math.pi)
        return _Gaussian(Whitening.of(centre, factor, whitened.dtype), constant)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and the log density at each."""
        centre = self.whitening.centre
        whitened = standard_normals((count, len(centre)), centre.dtype, rng)
        return self.whitening.to_points(whitened), self._log_density(whitened)

    def _log_density(self, whitened: Array) -> Array:
        return self.constant - np.vecdot(whitened, whitened).astype(float) / 2

    def expand(self, points: Array, order: int = 0) -> Expansion:
        whitened = self.whitening.to_whitened(points)
        value = self._log_density(whitened)
        if not order:
            return Expansion(value)
        return Expansion(value, -self.whitening.point_gradients(whitened))


@dataclass(frozen=True, slots=True)
class _Tempered:
    """p^β q^(1 − β), with a β for each point."""

    density: Density
    gaussian: _Gaussian
    powers: Array

    def expand(self, points: Array, order: int) -> Expansion:
        p, q = self.density.expand(points, 1), self.gaussian.expand(points, 1)
        gradient = q.gradient + self.powers[:, None] * (p.gradient - q.gradient)
        return Expansion(q.value + self.powers * (p.value - q.value), gradient)


def bridge_evidence(
    density: Density, draws: Array, values: Array, tuning: Tuning, rng: np.random.Generator
) -> tuple[float, float]:
    """log Z and its error, or NaN if neither is sure.

    `draws` are whitened chains (length, chains, k), and `values` their log densities. The start of
    each chain fits q and is then left out, as it would flatter the fit.
    """
    (length, chains, size), whitening = draws.shape, tuning.whitening
    gaussian = _Gaussian.fitted(density, draws[: length // 4].reshape(-1, size), whitening, rng)
    later = np.s_[length // 4 :: -(-chains * length // _MAX_DRAWS)]
    draws, values = draws[later].reshape(-1, size), values[later].ravel()
    own, fresh = np.empty_like(values), np.empty_like(values)
    for part in blocks(len(draws), size, 2**19):
        own[part] = values[part] - gaussian.expand(whitening.to_points(draws[part])).value
        fresh[part] = density.log_ratios(*gaussian.draw(part.stop - part.start, rng))
    log_evidence, error = _solve(own.reshape(-1, chains).T, fresh)
    if error < _DIRECT_ERROR:
        return log_evidence, error
    # The variance of a path's log ratio is about the gap between the two means over its stages.
    stages = int(np.clip(0.8 * (own.mean() - np.median(fresh)), *_STAGES))
    if density.affords(2 * _PATHS * stages * (tuning.leaps + 2)):
        paths = np.arange(_PATHS)
        times = paths * (len(draws) // chains) // _PATHS
        starts = draws[times * chains + paths * max(chains // _PATHS, 1) % chains]
        log_evidence, error = _solve(*_annealed(density, gaussian, starts, stages, tuning, rng))
        if error < _ANNEALED_ERROR:
            return log_evidence, error
    return np.nan, np.nan


def _annealed(
    density: Density,
    gaussian: _Gaussian,
    starts: Array,
    stages: int,
    tuning: Tuning,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Σ Δβ log(p / q) along paths from `starts` to q, and along as many from q to p."""
    whitening, count = tuning.whitening, len(starts)
    whitened = np.concatenate((starts, whitening.to_whitened(gaussian.draw(count, rng)[0])))
    rising = np.linspace(0, 1, stages + 1) ** 1.5
    powers = np.column_stack((rising[::-1], rising)).repeat(count, axis=1)
    gathered = np.zeros(2 * count)
    for stage in range(1, stages + 1):
        points = whitening.to_points(whitened)
        log_ratios = density.values(points) - gaussian.expand(points).value
        gathered += np.abs(powers[stage] - powers[stage - 1]) * log_ratios
        if stage < stages:
            between = Whitened(_Tempered(density, gaussian, powers[stage]), whitening)
            state, step = State.at(between, whitened), tuning.step_at(stage)
            whitened = transition(between, state, step, tuning.leaps, rng).state.points
    return gathered[:count, None], gathered[count:]


def _solve(own: Array, fresh: Array) -> tuple[float, float]:
    """With r = p / q, Z solves mean_q r / (r + Z) = mean_p Z / (r + Z).

    `own` is log r at p's draws, in independent rows, and `fresh` at as many draws from q.
    """
    log_evidence = float(np.median(own))
    for _ in range(200):
        above, below = special.expit(fresh - log_evidence), special.expit(log_evidence - own)
        # Newton's method on the log of the two sides' ratio, with no step longer than that log.
        slope = 2 - np.vdot(above, above) / above.sum() - np.vdot(below, below) / below.sum()
        step = np.log(above.mean() / below.mean()) / max(slope, 1.0)
        log_evidence += step
        if not abs(step) > 1e-5:
            break
    by_row = below.mean(axis=1) / below.mean()
    variance = above.var(ddof=1) / above.mean() ** 2 / len(above) + by_row.var(ddof=1) / len(own)
    return log_evidence, float(np.sqrt(variance))
