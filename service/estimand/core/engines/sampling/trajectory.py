"""One transition of Hamiltonian Monte Carlo, for many chains in lockstep."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, Mask

# An error of energy that only an unstable integrator makes. It is Stan's threshold too.
_DIVERGENCE = 1000.0
# Each chain scales its step at random, so that no trajectory keeps returning to its start.
_JITTER = (0.6, 1.2)


class Smooth(Protocol):
    def expand(self, points: Array, order: int) -> Expansion: ...


@dataclass(frozen=True, slots=True)
class State:
    """Where each chain stands. The points' type sets the precision of the arithmetic."""

    points: Array
    values: Array
    gradients: Array

    @staticmethod
    def at(density: Smooth, points: Array) -> "State":
        found = density.expand(points, 1)
        return State(points, found.value, found.gradient.astype(points.dtype, copy=False))

    def where(self, moved: Mask, other: "State") -> "State":
        """`other` for the chains that moved."""
        return State(
            np.where(moved[:, None], other.points, self.points),
            np.where(moved, other.values, self.values),
            np.where(moved[:, None], other.gradients, self.gradients),
        )


@dataclass(frozen=True, slots=True)
class Transition:
    state: State
    acceptance: Array
    diverged: Mask


def framed(vectors: Array, matrix: Array) -> Array:
    """`vectors` @ `matrix`, which may cover only their first coordinates and leave the others."""
    if len(matrix) == vectors.shape[1]:
        return vectors @ matrix
    return np.hstack([vectors[:, : len(matrix)] @ matrix, vectors[:, len(matrix) :]])


def transition(
    density: Smooth, state: State, factor: Array, step: float, leaps: int, rng: np.random.Generator
) -> Transition:
    """Leapfrog in the frame x = factor @ z, then accept or reject each chain's end point.

    Each chain draws its own step size, which breaks resonance and lets some into narrow places.
    """
    kind = state.points.dtype
    steps: Array = (step * rng.uniform(*_JITTER, (len(state.points), 1))).astype(kind)
    momenta = rng.standard_normal(state.points.shape, dtype=kind)
    before = state.values - np.vecdot(momenta, momenta) / 2
    end = state
    for leap in range(leaps):
        momenta += (steps if leap else steps / 2) * framed(end.gradients, factor)
        end = State.at(density, end.points + framed(steps * momenta, factor.T))
    momenta += steps / 2 * framed(end.gradients, factor)
    gain = np.fmax(end.values - np.vecdot(momenta, momenta) / 2 - before, -np.inf)
    acceptance = np.exp(np.minimum(gain, 0))
    moved = rng.random(len(gain)) < acceptance
    return Transition(state.where(moved, end), acceptance, gain < -_DIVERGENCE)
