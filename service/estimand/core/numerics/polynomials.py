"""Polynomials in several variables, with their derivatives, and fitted to gradients."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg

from estimand.core import work
from estimand.core.numerics.arrays import Array, Index, blocks


def count_monomials(size: int, degree: int) -> int:
    """Of at most this degree, the constant included."""
    return math.comb(size + degree, degree)


@dataclass(frozen=True, slots=True)
class _Monomials:
    """In order of degree, and then of their factors: 1, a, b, aa, ab, bb, aaa, …"""

    degrees: Index
    parents: Index
    """The monomial that is left without the last factor."""
    last: Index
    products: Index
    """(monomials, size): the place of each one times each variable."""
    powers: Array
    """The power of that variable in that product."""


@lru_cache(maxsize=32)
def _monomials(size: int, degree: int) -> _Monomials:
    """Up to `degree`, with products that go one further."""
    variables = range(size)
    every = [m for d in range(degree + 2) for m in combinations_with_replacement(variables, d)]
    place, own = {m: i for i, m in enumerate(every)}, every[: count_monomials(size, degree)]
    return _Monomials(
        degrees=np.array([len(m) for m in own]),
        parents=np.array([place[m[:-1]] for m in own]),
        last=np.array([m[-1] if m else 0 for m in own]),
        products=np.array([[place[tuple(sorted((*m, v)))] for v in variables] for m in own]),
        powers=np.array([[m.count(v) + 1.0 for v in variables] for m in own]),
    )


def monomials(variables: Array, degree: int) -> Array:
    """Every product of up to `degree` rows of `variables`."""
    size, table = len(variables), _monomials(len(variables), degree)
    terms = np.ones((len(table.last), variables.shape[1]))
    for power in range(1, degree + 1):
        at = slice(count_monomials(size, power - 1), count_monomials(size, power))
        np.multiply(terms[table.parents[at]], variables[table.last[at]], out=terms[at])
    work.MONOMIALS.charge(terms.size)
    return terms


@dataclass(frozen=True)
class Polynomial:
    size: int
    degree: int
    coefficients: Array
    """Of the monomials, in their order. The constant's is always 0."""

    @staticmethod
    def integral(field: Array, degree: int) -> "Polynomial":
        """∫₀¹ z · g(tz) dt, for a field g whose coefficients (monomials, size) are one degree less.

        Where g is a gradient, this is the polynomial that it is the gradient of.
        """
        size = field.shape[1]
        table = _monomials(size, degree - 1)
        shares = field / (table.degrees[:, None] + 1)
        total = np.bincount(table.products.ravel(), shares.ravel(), count_monomials(size, degree))
        return Polynomial(size, degree, total.astype(float))

    def minus(self, lower: "Polynomial") -> "Polynomial":
        """Less one of no higher degree."""
        padded = np.pad(lower.coefficients, (0, len(self.coefficients) - len(lower.coefficients)))
        return replace(self, coefficients=self.coefficients - padded)

    def at_multiple(self, factor: float) -> "Polynomial":
        """z ↦ p(factor × z)."""
        counts = np.diff([0, *(count_monomials(self.size, d) for d in range(self.degree + 1))])
        factors = np.repeat(factor ** np.arange(self.degree + 1), counts)
        return replace(self, coefficients=self.coefficients * factors)

    @cached_property
    def gradient(self) -> Array:
        """Its coefficients: (monomials, size)."""
        table = _monomials(self.size, self.degree - 1)
        return self.coefficients[table.products] * table.powers

    @cached_property
    def _radial(self) -> Array:
        """By Euler's theorem, the value is z · the field with these coefficients."""
        return self.gradient / (_monomials(self.size, self.degree - 1).degrees[:, None] + 1)

    @cached_property
    def _hessian(self) -> Array:
        table = _monomials(self.size, self.degree - 2)
        return self.gradient[table.products] * table.powers[:, :, None]

    def at(self, z: Array, terms: Array, order: int) -> list[Array]:
        """The value and `order` derivatives at points (N, size), given enough of their `terms`."""
        terms = terms[: len(self.gradient)]
        found = [np.vecdot(terms.T @ self._radial, z)]
        if order > 0:
            found.append(terms.T @ self.gradient)
        if order > 1:
            found.append(np.tensordot(terms[: len(self._hessian)], self._hessian, (0, 0)))
        return found

    def values(self, z: Array, order: int = 0) -> list[Array]:
        """As `at`, a block of points at a time."""
        runs = blocks(len(z), len(self.gradient), 2**17)
        parts = [self.at(z[run], monomials(z[run].T, self.degree - 1), order) for run in runs]
        return [np.concatenate(each) for each in zip(*parts, strict=True)]


class GradientFit:
    """Weighted least squares on gradients at points z, for polynomials up to `degree`.

    A gradient gives k numbers and has one degree less, so this takes far fewer points than values.
    """

    def __init__(self, z: Array, weights: Array, degree: int) -> None:
        self._size, self._roots = z.shape[1], np.sqrt(weights)
        self._terms = monomials(z.T, degree - 1) * self._roots
        work.POLYNOMIAL_FIT.charge(self._terms.size * len(self._terms))
        self._factor = np.linalg.cholesky(self._terms @ self._terms.T)

    def polynomial(self, gradients: Array, degree: int) -> Polynomial:
        """A fitted field need not be a gradient. What its integral loses is refitted lower down."""
        total = np.zeros(count_monomials(self._size, degree))
        residuals = gradients * self._roots[:, None]
        for own in range(degree, 0, -1):
            count = count_monomials(self._size, own - 1)
            terms, factor = self._terms[:count], self._factor[:count, :count]
            field = linalg.cho_solve((factor, True), terms @ residuals, check_finite=False)
            part = Polynomial.integral(field, own)
            total[: len(part.coefficients)] += part.coefficients
            residuals = residuals - terms.T @ part.gradient
        return Polynomial(self._size, degree, total)
