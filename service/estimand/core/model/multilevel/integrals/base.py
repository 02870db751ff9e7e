"""What each way of integrating over the random effects provides."""

from dataclasses import dataclass
from typing import Literal, Protocol

from estimand.core.model.multilevel.parametrisations import Covariances
from estimand.core.numerics.arrays import Array

Integration = Literal["exact", "quadrature", "laplace"]


@dataclass(frozen=True, slots=True)
class Integrated:
    """log ∫ p(rows | effects) N(effects; 0, Σ), as a function of a point and of Σ beside it."""

    value: Array
    gradient: Array
    """(B, k), with Σ held; from order 1."""
    by_covariance: Covariances
    """The symmetric Γ for which the value changes by tr(Γ dΣ); from order 1."""
    hessian: Array
    """(B, c, c), from order 2: over the whole point with each Σ linear in it, or if the integral
    cannot give that, over its `analytic` coordinates."""


@dataclass(frozen=True, slots=True)
class Conditional:
    """One factor's effects given the rows and the parameters, on its orthonormal columns."""

    mode: Array
    """(q, B, levels)."""
    covariance: Array
    """(q, q, B, levels), from the curvature there."""


class Integral(Protocol):
    @property
    def integration(self) -> Integration: ...

    @property
    def analytic(self) -> int:
        """For how many leading coordinates it always has second derivatives."""

    @property
    def cost(self) -> int:
        """About how many numbers one point's value passes through."""

    def evaluate(
        self, points: Array, covariances: Covariances, order: int, changes: Covariances = ()
    ) -> Integrated:
        """At order 2, `changes` are the gradients (q, q, B, k) of each Σ in the point."""

    def conditionals(self, points: Array, covariances: Covariances) -> list[Conditional]: ...
