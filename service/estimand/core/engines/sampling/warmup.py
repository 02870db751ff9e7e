"""Tuning HMC. Many chains show the acceptance rate and the posterior's shape in few iterations."""

import math
from dataclasses import dataclass

import numpy as np

from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.sampling.trajectory import State, framed, transition
from estimand.core.numerics.arrays import Array

# R-hat compares nests, so it needs several; each needs several chains.
_NESTS = 8
# So many chains show the frame in so few iterations. Fewer chains need more.
_AMPLE_CHAINS, _SHORT_WINDOW = 128, 3
# A step may be this much longer than the tuned one, where that saves a whole leap.
_STRETCH = 1.08
# A quarter turn, in one step, already leaves nothing of where a Gaussian's chain stood.
_LONGEST_STEP = 1.6


@dataclass(frozen=True, slots=True)
class Effort:
    windows: tuple[int, ...]
    """Iterations between one estimate of the frame and the next."""
    acceptance: tuple[float, float]
    """To aim at, with one leap and with the most. The cheaper a trajectory, the less a rejection
    saves beside the other costs of a draw."""
    duration: float
    """Of a trajectory, where π / 2 would make draws from a Gaussian independent."""
    max_leaps: int
    divergent_share: float
    """The share of trajectories that may diverge."""
    patience: float = math.inf
    """Draws for each effective one, past which better tuning is cheaper than more draws."""


@dataclass(frozen=True, slots=True)
class Tuning:
    state: State
    factor: Array
    step: float
    leaps: int


def first_tuning(density: Density, guess: Proposal, nest: int, rng: np.random.Generator) -> Tuning:
    """Nests spread over every mode, so that R-hat shows it if chains cannot cross between them.

    Coordinates past those of `guess` are taken to be standard normal.
    """
    nests = max(_NESTS, len(guess))
    homes = np.arange(nests) % len(guess)
    size = density.target.starts.shape[1]
    centres = np.pad(guess.centres[homes], ((0, 0), (0, size - guess.size)))
    offsets = rng.standard_normal((nests, size))
    for home, factor in enumerate(guess.factors):
        offsets[homes == home] = framed(offsets[homes == home], factor.T)
    lowest = density.values(centres) - 5 - size
    for _ in range(80):
        astray = ~(density.values(centres + offsets) > lowest)
        if not astray.any():
            break
        offsets[astray] *= 0.7
    points = centres + offsets
    state = State.at(density, points.astype(density.precision_at(points)).repeat(nest, axis=0))
    return Tuning(state, guess.factors[guess.shares.argmax()], size**-0.2, 1)


def warmed_up(density: Density, tuning: Tuning, effort: Effort, rng: np.random.Generator) -> Tuning:
    state, factor, step = tuning.state, tuning.factor, tuning.step
    kind, duration = state.points.dtype, effort.duration
    for window, least in enumerate(effort.windows, 1):
        visited, frame = [], factor.astype(kind)
        length = max(least, round(_SHORT_WINDOW * math.sqrt(_AMPLE_CHAINS / len(state.points))))
        for iteration in range(length):
            leaps = _leaps(duration, step, effort)
            moved = transition(density, state, frame, step, leaps, rng)
            aim = float(np.interp(leaps, (1, effort.max_leaps), effort.acceptance))
            # Rejections grow about as the square of the step.
            room = (1.01 - aim) / (1.01 - float(moved.acceptance.mean()))
            step = min(step * room ** (0.4 / math.sqrt(1 + iteration / 2)), _LONGEST_STEP)
            state = moved.state
            visited.append(state)
        if window < len(effort.windows):
            recent = visited[length // 3 :]
            points = np.concatenate([past.points for past in recent])
            gradients = np.concatenate([past.gradients for past in recent])
            factor, reach = fitted_frame(points, gradients, factor)
            duration = effort.duration * reach
    leaps = _leaps(duration, step, effort)
    return Tuning(state, factor, min(duration / leaps, _STRETCH * step), leaps)


def _leaps(duration: float, step: float, effort: Effort) -> int:
    return min(math.ceil(duration / (_STRETCH * step)), effort.max_leaps)


def fitted_frame(points: Array, gradients: Array, factor: Array) -> tuple[Array, float]:
    """A better factor, and the posterior's typical width in that factor's frame.

    The covariance Σ solves Σ Cov(∇ log p) Σ = Cov(x), which is exact for a Gaussian from any
    sample, and so needs far fewer draws than Cov(x) alone.
    """
    points, gradients = (rows[:, : len(factor)].astype(float) for rows in (points, gradients))
    whitened, slopes = (points - points.mean(axis=0)) @ np.linalg.inv(factor).T, gradients @ factor
    slopes -= slopes.mean(axis=0)
    count, size = points.shape
    ridge = np.eye(size) * (1 + size / 10)
    spread, stiffness = ((rows.T @ rows + ridge) / count for rows in (whitened, slopes))
    root = np.linalg.cholesky(stiffness + 1e-14 * stiffness.trace() * np.eye(size))
    squares, axes = np.linalg.eigh(root.T @ spread @ root)
    variances = np.sqrt(np.maximum(squares, 1e-12))
    change = np.linalg.solve(root.T, axes * np.sqrt(variances))
    return factor @ change, max(1.0, float(np.sqrt(variances.mean())))
