"""A polynomial that stands in for a costly log density near its mode.

With n rows the term of degree d is of order n^(1 − d/2), so a low degree is exact to many digits,
and a few dozen gradients fit it. The values there, and at other points, must confirm that.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.engines.target import Expansion
from estimand.core.numerics.arrays import Array, Mask
from estimand.core.numerics.polynomials import GradientFit, Polynomial, count_monomials, monomials

# Each is tried in turn, on more points. Below 3 it would show no skew.
_DEGREES = (3, 4, 5)
# Each costs a product at every draw. More are worth trying only for a numerical integral, which is
# dearer and need not be matched so closely.
_MAX_TERMS, _MAX_TERMS_FOR_AN_INTEGRAL = 130, 700
# Gradients for each of their own terms.
_OVERSAMPLING = 1.5
# Points that the fit does not see, so that it cannot pass by overfitting.
_HELD_OUT = 24
# In log density: a weight is then right to 0.02%.
_TOLERANCE = 2e-4
# An integral's error may grow as 1 / √(the mass beyond a point), down to this mass.
_LEAST_MASS = 1e-3
# Few Gaussian draws fall further out, and those are evaluated exactly.
_SDS_PAST_THE_BULK = 4.5


@dataclass(frozen=True, slots=True)
class Interpolant:
    ball: Proposal
    """One component, whose unit ball is where the polynomial holds."""
    height: float
    polynomial: Polynomial

    def values(self, points: Array) -> tuple[Mask, Array]:
        """Which points are inside the ball, and values that hold only for those."""
        whitened = self.ball.whiten(points)[0]
        return (whitened**2).sum(axis=0) <= 1, self.height + self.polynomial.values(whitened.T)[0]


def interpolate(
    expand: Callable[[Array, int], Expansion],
    guess: Proposal,
    rng: np.random.Generator,
    error: float = 0.0,
) -> Interpolant | None:
    """None where there are too many dimensions or modes, or the fit is not close enough.

    It need be no closer than the `error` that the log density has itself.
    """
    size, most = guess.size, _MAX_TERMS_FOR_AN_INTEGRAL if error else _MAX_TERMS
    degrees = [degree for degree in _DEGREES if count_monomials(size, degree) <= most]
    if not degrees or len(guess) > 1:
        return None
    ball = guess.widened(radius := math.sqrt(size) + _SDS_PAST_THE_BULK)
    counts = [math.ceil(_OVERSAMPLING * count_monomials(size, degree - 1)) for degree in degrees]
    z, squares = (
        rng.standard_normal((_HELD_OUT + counts[-1], size)),
        rng.random(_HELD_OUT + counts[-1]),
    )
    z *= np.sqrt(squares / np.vecdot(z, z))[:, None]
    beyond = special.chdtrc(size, radius**2 * squares).clip(_LEAST_MASS)
    allowed, points = (
        np.maximum(_TOLERANCE, error / np.sqrt(beyond)),
        ball.centres + z @ ball.factors[0].T,
    )

    values, gradients = expand(points[:_HELD_OUT], 0).value, np.empty((0, size))
    for degree, count in zip(degrees, counts, strict=True):
        found = expand(points[len(values) : _HELD_OUT + count], 1)
        values = np.append(values, found.value)
        gradients = np.vstack([gradients, found.gradient @ ball.factors[0]])
        if not np.isfinite(values.sum() + gradients.sum()):
            return None
        seen, fitted = slice(len(values)), slice(_HELD_OUT, len(values))
        height, polynomial = _fitted(z[fitted], values[fitted], gradients, allowed[fitted], degree)
        if (np.abs(height + polynomial.values(z[seen])[0] - values) < allowed[seen]).all():
            return Interpolant(ball, height, polynomial)
    return None


def _fitted(
    z: Array, values: Array, gradients: Array, allowed: Array, degree: int
) -> tuple[float, Polynomial]:
    """The values settle its height and tilt: a quadrature's gradient is not quite its value's."""
    polynomial = GradientFit(z, 1 / allowed, degree).polynomial(gradients, degree)
    excess, terms = polynomial.values(z)[0] - values, monomials(z.T, 1)
    affine = np.linalg.lstsq((terms / allowed).T, (excess - excess[0]) / allowed)[0]
    tilt = Polynomial(z.shape[1], 1, np.append(0.0, affine[1:]))
    return -float(affine[0] + excess[0]), polynomial.minus(tilt)
