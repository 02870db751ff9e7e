"""Products and sums of a few variables, with their exact first and second derivatives."""

from dataclasses import dataclass

import numpy as np

from estimand.core.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class Jet:
    """A function of m variables at B points. With m = 0 it is only a value."""

    value: Array
    """(B,)."""
    gradient: Array
    """(B, m), or (1, m)."""
    hessian: Array
    """(B, m, m), or (1, m, m)."""

    @staticmethod
    def affine(values: Array, gradients: Array) -> list["Jet"]:
        """One for each column of `values` (B, n), whose constant `gradients` are (n, m)."""
        flat = np.zeros((1, gradients.shape[1], gradients.shape[1]))
        return [Jet(v, g[None], flat) for v, g in zip(values.T, gradients, strict=True)]

    def __add__(self, other: "Jet") -> "Jet":
        gradient, hessian = self.gradient + other.gradient, self.hessian + other.hessian
        return Jet(self.value + other.value, gradient, hessian)

    def __mul__(self, other: "Jet") -> "Jet":
        a, b = self.value[:, None], other.value[:, None]
        cross = self.gradient[:, :, None] * other.gradient[:, None]
        hessian = a[:, None] * other.hessian + b[:, None] * self.hessian + cross + cross.mT
        return Jet(self.value * other.value, a * other.gradient + b * self.gradient, hessian)

    def through(self, value: Array, first: Array, second: Array) -> "Jet":
        """f of this, given f, f′ and f″ at its value."""
        square = self.gradient[:, :, None] * self.gradient[:, None]
        hessian = first[:, None, None] * self.hessian + second[:, None, None] * square
        return Jet(value, first[:, None] * self.gradient, hessian)
