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
from estimand.core.engines.sampling.trajectory import State, framed, standard_normals, transition
from estimand.core.engines.sampling.warmup import Tuning, fitted_frame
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
    """Its arrays have the chains' precision."""

    centre: Array
    factor: Array
    inverse: Array
    constant: float

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and the log density at each."""
        whitened = standard_normals((count, len(self.centre)), self.centre.dtype, rng)
        return self.centre + framed(whitened, self.factor.T), self._log_density(whitened)

    def _log_density(self, whitened: Array) -> Array:
        return self.constant - np.vecdot(whitened, whitened).astype(float) / 2

    def expand(self, points: Array, order: int = 0) -> Expansion:
        whitened = framed(points - self.centre, self.inverse.T)
        value = self._log_density(whitened)
        return Expansion(value, -framed(whitened, self.inverse)) if order else Expansion(value)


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
    density: Density, points: Array, values: Array, tuning: Tuning, rng: np.random.Generator
) -> tuple[float, float]:
    """log Z and its error, from chains (n, C, k) and their log densities; NaN if neither is sure.

    The start of each chain fits q and is then left out, as it would flatter the fit.
    """
    length, chains, size = points.shape
    gaussian = _fitted(density, points[: length // 4].reshape(-1, size), tuning.factor, rng)
    later = np.s_[length // 4 :: -(-chains * length // _MAX_DRAWS)]
    points, values = points[later].reshape(-1, size), values[later].ravel()
    own, fresh = np.empty_like(values), np.empty_like(values)
    for part in blocks(len(points), size, 2**19):
        own[part] = values[part] - gaussian.expand(points[part]).value
        fresh[part] = density.log_ratios(*gaussian.draw(part.stop - part.start, rng))
    log_evidence, error = _solve(own.reshape(-1, chains).T, fresh)
    if error < _DIRECT_ERROR:
        return log_evidence, error
    # The variance of a path's log ratio is about the gap between the two means over its stages.
    stages = int(np.clip(0.8 * (own.mean() - np.median(fresh)), *_STAGES))
    if density.affords(2 * _PATHS * stages * (tuning.leaps + 2)):
        paths = np.arange(_PATHS)
        times = paths * (len(points) // chains) // _PATHS
        starts = points[times * chains + paths * max(chains // _PATHS, 1) % chains]
        log_evidence, error = _solve(*_annealed(density, gaussian, starts, stages, tuning, rng))
        if error < _ANNEALED_ERROR:
            return log_evidence, error
    return np.nan, np.nan


def _fitted(density: Density, points: Array, factor: Array, rng: np.random.Generator) -> _Gaussian:
    size = points.shape[1]
    chosen = points[rng.permutation(len(points))[: 20 * len(factor) + 200]]
    factor, reach = fitted_frame(chosen, density.expand(chosen, 1).gradient, factor)
    factor = reach * factor
    constant = -np.linalg.slogdet(factor)[1] - size / 2 * math.log(2 * math.pi)
    centre, factor, inverse = (
        part.astype(points.dtype)
        for part in (points.mean(axis=0, dtype=float), factor, np.linalg.inv(factor))
    )
    return _Gaussian(centre, factor, inverse, constant)


def _annealed(
    density: Density,
    gaussian: _Gaussian,
    starts: Array,
    stages: int,
    tuning: Tuning,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Σ Δβ log(p / q) along paths from `starts` to q, and along as many from q to p."""
    kind, count = tuning.state.points.dtype, len(starts)
    points = np.concatenate((starts, gaussian.draw(count, rng)[0]))
    rising = np.linspace(0, 1, stages + 1) ** 1.5
    powers = np.column_stack((rising[::-1], rising)).repeat(count, axis=1)
    gathered, factor = np.zeros(2 * count), tuning.factor.astype(kind)
    for stage in range(1, stages + 1):
        log_ratios = density.values(points) - gaussian.expand(points).value
        gathered += np.abs(powers[stage] - powers[stage - 1]) * log_ratios
        if stage < stages:
            between = _Tempered(density, gaussian, powers[stage])
            state = State.at(between, points)
            points = transition(between, state, factor, tuning.step, tuning.leaps, rng).state.points
    return gathered[:count, None], gathered[count:]


def _solve(own: Array, fresh: Array) -> tuple[float, float]:
    """With r = p / q, Z solves mean_q r / (r + Z) = mean_p Z / (r + Z).

    `own` is log r at p's draws, in independent rows, and `fresh` at as many draws from q.
    """
    log_evidence = float(np.median(own))
    for _ in range(200):
        above, below = special.expit(fresh - log_evidence), special.expit(log_evidence - own)
        step = np.log(above.mean() / below.mean()) * min(1.0, 0.5 + above.mean())
        log_evidence += step
        if not abs(step) > 1e-5:
            break
    by_row = below.mean(axis=1) / below.mean()
    variance = above.var(ddof=1) / above.mean() ** 2 / len(above) + by_row.var(ddof=1) / len(own)
    return log_evidence, float(np.sqrt(variance))
