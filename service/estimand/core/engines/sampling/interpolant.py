"""A polynomial that stands in for a costly log density near its mode.

With n rows the term of degree d is of order n^(1 − d/2), so a low degree is exact to many digits,
and a few dozen evaluations fit it. Others, held out, must confirm that.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from estimand.core.engines.sampling.proposal import Proposal
from estimand.core.numerics.arrays import Array, Mask, blocks
from estimand.core.numerics.polynomials import monomials

# The highest that fits within `_MAX_TERMS` is used. Below 3 it would show no skew.
_DEGREES = (5, 4, 3)
# Each costs two evaluations to fit, and a product at every draw.
_MAX_TERMS = 130
MOST_DIMENSIONS = 7
"""In which a cubic has so few terms."""
# Points that the fit does not see, so that it cannot pass by overfitting.
_HELD_OUT = 24
# In log density: a weight is then right to 0.02%.
_TOLERANCE = 2e-4
# Few Gaussian draws fall further out, and those are evaluated exactly.
_SDS_PAST_THE_BULK = 4.5


@dataclass(frozen=True, slots=True)
class Interpolant:
    ball: Proposal
    """One component, whose unit ball is where the polynomial holds."""
    degree: int
    height: float
    coefficients: Array

    def values(self, points: Array) -> tuple[Mask, Array]:
        """Which points are inside the ball, and values that hold only for those."""
        whitened = self.ball.whiten(points)[0]
        inside = (whitened**2).sum(axis=0) <= 1
        values = np.empty(len(points))
        for part in blocks(len(points), values=4096):
            values[part] = self.coefficients @ monomials(whitened[:, part], self.degree)
        return inside, self.height + values


def interpolate(
    log_density: Callable[[Array], Array],
    guess: Proposal,
    rng: np.random.Generator,
    error: float = 0.0,
) -> Interpolant | None:
    """None where there are too many dimensions or modes, or the fit is not close enough.

    It need be no closer than the `error` that `log_density` has itself.
    """
    size = guess.size
    degree = next((d for d in _DEGREES if math.comb(size + d, d) <= _MAX_TERMS), None)
    if degree is None or len(guess) > 1:
        return None
    ball = guess.widened(math.sqrt(size) + _SDS_PAST_THE_BULK)
    whitened = rng.standard_normal((size, _HELD_OUT + 2 * math.comb(size + degree, degree)))
    whitened *= np.sqrt(rng.random(whitened.shape[1]) / (whitened**2).sum(axis=0))
    points = ball.centres + (ball.factors[0] @ whitened).T
    values = log_density(points)
    if not np.isfinite(values).all():
        return None
    terms, drops = monomials(ball.whiten(points)[0], degree).T, values - values.max()
    coefficients = np.linalg.lstsq(terms[_HELD_OUT:], drops[_HELD_OUT:])[0]
    if np.abs(terms @ coefficients - drops).max() > max(_TOLERANCE, error):
        return None
    return Interpolant(ball, degree, float(values.max()), coefficients)
