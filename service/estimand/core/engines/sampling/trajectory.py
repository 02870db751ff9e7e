"""One transition of Hamiltonian Monte Carlo, for many chains in lockstep."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, Mask

# An error of energy that only an unstable integrator makes. It is Stan's threshold too.
_DIVERGENCE = 1000.0
# Each chain scales its step at random, so that no trajectory keeps returning to its start.
_JITTER = (0.75, 1.25)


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

    def moved_to(self, other: "State", moved: Mask) -> "State":
        """`other`, in which the chains that have not `moved` are put back."""
        stayed = np.flatnonzero(~moved)
        for name in self.__slots__:
            getattr(other, name)[stayed] = getattr(self, name)[stayed]
        return other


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


def standard_normals(
    shape: tuple[int, int], kind: np.dtype[Any], rng: np.random.Generator
) -> Array:
    """In single precision, Box and Muller's transform takes a quarter of the generator's time."""
    if kind != np.float32:
        return rng.standard_normal(shape)
    count = math.prod(shape)
    pairs = rng.random((2, (count + 1) // 2), dtype=np.float32)
    radii, angles = np.sqrt(-2 * np.log(1 - pairs[0])), math.tau * pairs[1]
    np.cos(angles, out=pairs[0])
    np.sin(angles, out=pairs[1])
    pairs *= radii
    return pairs.ravel()[:count].reshape(shape)


def transition(
    density: Smooth, state: State, factor: Array, step: float, leaps: int, rng: np.random.Generator
) -> Transition:
    """Leapfrog in the frame x = factor @ z, then accept or reject each chain's end point.

    A step h drifts by sin h between two kicks of tan(h / 2). Those three shears are a rotation,
    which is exact for a standard normal, so only the departure from that costs acceptance.
    Each chain draws its own h, which breaks resonance and lets some into narrow places.
    """
    kind, back = state.points.dtype, np.ascontiguousarray(factor.T)
    angles: Array = (step * rng.uniform(*_JITTER, (len(state.points), 1))).astype(kind)
    drifts = np.sin(angles)
    kicks = (2 * np.tan(angles / 2) * drifts).repeat(state.points.shape[1], axis=1)
    momenta = standard_normals(kicks.shape, kind, rng)
    before = state.values - np.vecdot(momenta, momenta) / 2
    end, moves = state, drifts * momenta + kicks / 2 * framed(state.gradients, factor)
    for leap in range(1, leaps + 1):
        end = State.at(density, end.points + framed(moves, back))
        moves += (kicks if leap < leaps else kicks / 2) * framed(end.gradients, factor)
    after = end.values - np.vecdot(moves, moves) / (2 * drifts[:, 0] ** 2)
    gain = np.fmax(after - before, -np.inf)
    acceptance = np.exp(np.minimum(gain, 0))
    moved = rng.random(len(gain)) < acceptance
    return Transition(state.moved_to(end, moved), acceptance, gain < -_DIVERGENCE)
