"""Tuning HMC. Many chains show the acceptance rate and the posterior's shape in few iterations."""

import math
from dataclasses import dataclass

import numpy as np

from estimand.core.engines.sampling.density import Density
from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.sampling.trajectory import State, transition
from estimand.core.engines.sampling.whitening import Whitened, Whitening, times_leading
from estimand.core.numerics.arrays import GOLDEN

# R-hat compares nests, so it needs several; each needs several chains.
_NESTS = 8
# So many chains show the covariance in so few iterations. Fewer chains need more.
_AMPLE_CHAINS, _SHORT_WINDOW = 128, 3
# A step may be this much longer than the tuned one, where that saves a whole leap.
_STRETCH = 1.08
# A quarter turn, in one step, already leaves nothing of where a Gaussian's chain stood.
_LONGEST_STEP = 1.6


@dataclass(frozen=True, slots=True)
class Effort:
    windows: tuple[int, ...]
    """Iterations between one fit of the whitening and the next."""
    acceptance: tuple[float, float]
    """To aim at, with one leap and with the most. The cheaper a trajectory, the less a rejection
    saves beside the other costs of a draw."""
    duration: float
    """Of a trajectory, where π / 2 would make draws from a Gaussian independent."""
    jitter: float
    """The share by which steps vary. That keeps long trajectories from returning to their start,
    and lets some into narrow places, at the cost of more rejections."""
    max_leaps: int
    divergent_share: float
    """The share of trajectories that may diverge."""
    patience: float = math.inf
    """Draws for each effective one, past which better tuning is cheaper than more draws."""


@dataclass(frozen=True, slots=True)
class Tuning:
    state: State
    """In the whitened coordinates."""
    whitening: Whitening
    step: float
    leaps: int
    jitter: float = 0.0

    def step_at(self, iteration: int) -> float:
        """Any run of iterations covers the range of the jitter evenly."""
        return self.step * (1 + self.jitter * (2 * (iteration * GOLDEN % 1) - 1))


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
        offsets[homes == home] = times_leading(offsets[homes == home], factor.T)
    lowest = density.values(centres) - 5 - size
    for _ in range(80):
        astray = ~(density.values(centres + offsets) > lowest)
        if not astray.any():
            break
        offsets[astray] *= 0.7
    points = centres + offsets
    kind, main = density.precision_at(points), guess.shares.argmax()
    whitening = Whitening.of(centres[main], guess.factors[main], kind)
    starts = whitening.to_whitened(points.astype(kind)).repeat(nest, axis=0)
    return Tuning(State.at(Whitened(density, whitening), starts), whitening, size**-0.2, 1)


def warmed_up(density: Density, tuning: Tuning, effort: Effort, rng: np.random.Generator) -> Tuning:
    """Every iteration adapts the step, and every window but the last refits the whitening."""
    state, whitening, step, duration = tuning.state, tuning.whitening, tuning.step, effort.duration
    for window, least in enumerate(effort.windows, 1):
        visited, whitened = [], Whitened(density, whitening)
        length = max(least, round(_SHORT_WINDOW * math.sqrt(_AMPLE_CHAINS / len(state.points))))
        for iteration in range(length):
            leaps = _leaps(duration, step, effort)
            moved = transition(whitened, state, step, leaps, rng)
            aim = float(np.interp(leaps, (1, effort.max_leaps), effort.acceptance))
            # Rejections grow about as the square of the step.
            room = (1.01 - aim) / (1.01 - float(moved.acceptance.mean()))
            step = min(step * room ** (0.4 / math.sqrt(1 + iteration / 2)), _LONGEST_STEP)
            state = moved.state
            visited.append(state)
        if window < len(effort.windows):
            recent = visited[length // 3 :]
            better, spread = whitening.refitted(
                np.concatenate([past.points for past in recent]),
                np.concatenate([past.gradients for past in recent]),
            )
            points = better.to_whitened(whitening.to_points(state.points))
            state, whitening = State.at(Whitened(density, better), points), better
            duration = effort.duration * spread
    leaps = _leaps(duration, step, effort)
    return Tuning(state, whitening, min(duration / leaps, _STRETCH * step), leaps, effort.jitter)


def _leaps(duration: float, step: float, effort: Effort) -> int:
    return min(math.ceil(duration / (_STRETCH * step)), effort.max_leaps)
