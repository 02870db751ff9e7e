"""Quantiles that borrow from their neighbours, where the quantile function is smooth enough.

A lattice integrates a step poorly, so a plain quantile is its least accurate result. Against the
normal score of its probability, a quantile is close to a parabola, and one that is fitted over a
window has about two thirds of the variance.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.numerics.arrays import Array

# In normal scores. This wide, a parabola is off by 0.001 for a lognormal whose sigma is 1.
_WINDOW = np.linspace(-0.8, 0.8, 17)
# Epanechnikov's weights, and the matrix that fits a parabola with them.
_KERNEL = 1 - (_WINDOW / 0.85) ** 2
_KERNEL /= _KERNEL.sum()
_POWERS = _WINDOW[:, None] ** np.arange(3)
_FIT = np.linalg.solve(_POWERS.T * _KERNEL @ _POWERS, _POWERS.T * _KERNEL)
# Residuals, in standard errors of the plain quantile. Noise mostly leaves less than the first. A
# corner or a gap that leaves the second would bias the parabola by more than it could gain.
_TRUSTED, _REJECTED = 0.6, 1.0
# Effective draws for each draw, as in one dimension, past which there is little noise to remove.
_PRECISE = 10
# Effective draws beyond the window, with fewer of which its end is a single draw's luck.
_BEYOND = 5


def smoothed(ranking: RankedDraws, probabilities: Array, plain: Array, ess: Array) -> Array:
    """The (m, q) quantiles, given the `plain` ones and each row's effective size."""
    marks, noise, beyond = _windows(tuple(probabilities.tolist()))
    near = ranking.quantiles(marks).reshape(*plain.shape, -1) - plain[:, :, None]
    coefficients = near @ _FIT.T
    residuals = near - coefficients @ _POWERS.T
    standard_errors = coefficients[:, :, 1] * noise / np.sqrt(ess)[:, None]
    misfit = np.sqrt(residuals**2 @ _KERNEL) / standard_errors
    trust = np.minimum((_REJECTED - misfit) / (_REJECTED - _TRUSTED), 1)
    is_used = (trust > 0) & (standard_errors > 0) & (beyond * ess[:, None] > _BEYOND)
    is_used &= ess[:, None] < _PRECISE * ranking.values.shape[1]
    # A count's quantile must remain a count.
    found = np.where(is_used, ranking.nearest(plain + trust * coefficients[:, :, 0]), plain)
    # Two close quantiles, of which one is trusted more, must not cross.
    order = probabilities.argsort()
    found[:, order] = np.maximum.accumulate(found[:, order], axis=1)
    return found


@lru_cache(maxsize=4)
def _windows(probabilities: tuple[float, ...]) -> tuple[Array, Array, Array]:
    """Their probabilities, the error in normal score of one draw, and the mass beyond each."""
    p = np.array(probabilities)
    scores = special.ndtri(p)
    noise = np.sqrt(2 * np.pi * p * (1 - p)) * np.exp(scores**2 / 2)
    marks = special.ndtr(scores[:, None] + _WINDOW).ravel()
    return marks, noise, special.ndtr(-np.abs(scores) - _WINDOW[-1])
