"""What an engine sees of a model: a batched log density, and the region it is defined on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from estimand.core.numerics.arrays import Array, Index, Mask

ABSENT = np.empty(0)
"""Stands for a derivative that was not asked for."""


@dataclass(frozen=True, slots=True)
class Expansion:
    """A function at B points. Derivatives past the order asked for are empty."""

    value: Array
    """(B,); −inf outside the support, never NaN."""
    gradient: Array = field(default_factory=lambda: ABSENT)
    """(B, k)."""
    hessian: Array = field(default_factory=lambda: ABSENT)
    """(B, k, k)."""

    def take(self, kept: Index) -> "Expansion":
        parts = (self.value, self.gradient, self.hessian)
        return Expansion(*(part if part is ABSENT else part[kept] for part in parts))

    def put(self, places: Index | slice, other: "Expansion") -> None:
        for name in self.__slots__:
            if (part := getattr(self, name)) is not ABSENT:
                part[places] = getattr(other, name)

    @staticmethod
    def zeros(count: int, size: int, order: int, kind: DTypeLike = float) -> "Expansion":
        """Only the gradient takes the precision `kind`: values are compared by difference."""
        gradient = np.zeros((count, size), kind) if order > 0 else ABSENT
        hessian = np.zeros((count, size, size)) if order > 1 else ABSENT
        return Expansion(np.zeros(count), gradient, hessian)


class Target(Protocol):
    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        """The log density at `points` (B, k), with its first `order` derivatives.

        Where data is stacked, point i belongs to problem `problems[i]` (by default, problem i).
        Shared data ignores `problems`.
        """


@dataclass(frozen=True, slots=True)
class Sum:
    """The sum of log densities, such as a likelihood and a prior, and a constant."""

    parts: Sequence[Target]
    constant: float = 0.0

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        total = Expansion.zeros(len(points), points.shape[1], order, points.dtype)
        value, gradient, hessian = total.value, total.gradient, total.hessian
        value += self.constant
        for part in self.parts:
            found = part.expand(points, order, problems)
            value += found.value
            if order > 0:
                gradient += found.gradient
            if order > 1:
                hessian += found.hessian
        return total


@dataclass(frozen=True, slots=True)
class Constants:
    """One for each stacked problem."""

    values: Array

    def expand(self, points: Array, order: int = 0, problems: Index | None = None) -> Expansion:
        found = Expansion.zeros(len(points), points.shape[1], order)
        found.value[:] = self.values if problems is None else self.values[problems]
        return found


@dataclass(frozen=True, slots=True)
class Kinks:
    """Corners of the form −slope × |coordinate − at|, as a Laplace prior makes.

    The target's gradient counts sign(0) as 0. Coordinates without a corner have slope 0.
    """

    at: Array
    slope: Array


@dataclass(frozen=True, slots=True)
class Region:
    """Closed bounds on each coordinate. Arrays are (1, k), or (problems, k) where they differ."""

    lower: Array
    upper: Array
    unit: Array
    """A step that changes the model appreciably, so that no rule depends on units."""
    kinks: Kinks | None = None
    simplex: float | None = None
    """Where set, the coordinates at `shares` are probabilities that add up to less than this."""
    shares: slice = field(default_factory=lambda: slice(None))

    def take(self, problems: Index) -> "Region":
        if len(self.lower) == len(self.upper) == len(self.unit) == 1:
            return self
        lower, upper, unit = (of(part, problems) for part in (self.lower, self.upper, self.unit))
        return replace(self, lower=lower, upper=upper, unit=unit)

    def on_bound(self, points: Array) -> Mask:
        return (points <= self.lower) | (points >= self.upper)

    def holds(self, points: Array, gradient: Array) -> Mask:
        """Coordinates on a bound that the gradient presses against."""
        return ((points <= self.lower) & (gradient <= 0)) | (
            (points >= self.upper) & (gradient >= 0)
        )

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.lower), self.upper)


def of(stacked: Array, problems: Index | slice) -> Array:
    """The rows of `stacked` for `problems`; a single row is shared by all."""
    return stacked if len(stacked) == 1 else stacked[problems]
