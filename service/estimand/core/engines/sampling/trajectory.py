"""One transition of Hamiltonian Monte Carlo, for many chains in lockstep.

The density is about standard normal, and under that a trajectory is a rotation of position and
momentum. So the integrator rotates exactly, and kicks by the residual force ∇ log p(z) + z alone.
Only the departure from a normal costs acceptance.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from estimand.core.engines.sampling.whitening import Differentiable
from estimand.core.numerics.arrays import Array, Mask

# An error of energy that only an unstable integrator makes. It is Stan's threshold too.
_DIVERGENCE = 1000.0
# The first and last steps, as a share of the others. Shorter ones would lengthen those too much.
_END_STEP = 0.8


@dataclass(frozen=True, slots=True)
class State:
    """Where each chain stands. The points' type sets the precision of the arithmetic."""

    points: Array
    values: Array
    gradients: Array

    @staticmethod
    def at(density: Differentiable, points: Array) -> "State":
        found = density.expand(points, 1)
        return State(points, found.value, found.gradient)

    def moved_to(self, other: "State", moved: Mask) -> "State":
        """`other`, in which the chains that have not `moved` are put back."""
        (stayed,) = (~moved).nonzero()
        for name in self.__slots__:
            getattr(other, name)[stayed] = getattr(self, name).take(stayed, axis=0)
        return other


@dataclass(frozen=True, slots=True)
class Transition:
    state: State
    acceptance: Array
    diverged: Mask


def standard_normals(
    shape: tuple[int, ...], kind: np.dtype[Any], rng: np.random.Generator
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
    density: Differentiable, state: State, step: float, leaps: int, rng: np.random.Generator
) -> Transition:
    """Integrate over `leaps` steps of mean length `step`, and accept or reject each end."""
    momenta = standard_normals(state.points.shape, state.points.dtype, rng)
    before = state.values - np.vecdot(momenta, momenta) / 2
    end = state
    for drift, kick, correction in _schedule(step, leaps):
        if drift:
            end = State.at(density, end.points + drift * momenta)
        momenta += kick * end.gradients
        if correction:
            momenta += correction * end.points
    gain = np.fmax(end.values - np.vecdot(momenta, momenta) / 2 - before, -np.inf)
    acceptance = np.exp(np.minimum(gain, 0))
    moved = rng.random(len(gain)) < acceptance
    return Transition(state.moved_to(end, moved), acceptance, gain < -_DIVERGENCE)


def _schedule(step: float, leaps: int) -> list[tuple[float, float, float]]:
    """For each node: the drift to it, and the multiples of ∇ log p and of z in its kick.

    A rotation by h is a drift of sin h between two kicks of −tan(h / 2) z. With ∇ log p for −z,
    those kicks sum the residual force by the trapezoid rule, whose error comes from its two ends.
    So the end steps are short, and a sixth of each end's weight moves to the next node, as in
    Gregory's rule. That halves the rejections.
    """
    is_long = leaps > 2
    lengths = [_END_STEP, *[1.0] * (leaps - 2), _END_STEP] if is_long else [1.0] * leaps
    scale = step * leaps / sum(lengths)
    angles = [0.0, *(scale * length for length in lengths), 0.0]
    corrections, shift = [0.0] * (leaps + 1), math.tan(angles[1] / 2) / 6
    if is_long:
        corrections[:2], corrections[-2:] = (-shift, shift), (shift, -shift)
    return [
        (math.sin(last), math.tan(last / 2) + math.tan(coming / 2) + correction, correction)
        for (last, coming), correction in zip(pairwise(angles), corrections, strict=True)
    ]
