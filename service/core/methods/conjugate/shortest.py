"""The shortest interval under a beta or gamma density that has a peak.

Such a kernel is a rising factor times a falling one. At two points of equal density the first
gains what the second loses, a factor exp(t), and both points follow from t in closed form. That
leaves one equation in one unknown: the mass outside them is 1 − level.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from service.core.arrays import Array

_TOLERANCE = 1e-6
_MOST_STEPS = 80
_TINY = 1e-300


def beta_ends(alpha: Array, beta: Array, level: float) -> tuple[Array, Array]:
    """For 1 < alpha ≤ beta. With the peak in the lower half, neither end is lost to rounding."""
    rise, fall = alpha - 1, beta - 1

    def ends(t: Array) -> tuple[Array, Array]:
        down, up = -t / rise, -t / fall
        high = np.expm1(up) / np.expm1(up + down)
        return high * np.exp(down), high

    def outside(t: Array) -> Array:
        low, high = ends(t)
        return 1 - special.betainc(alpha, beta, high) + special.betainc(alpha, beta, low)

    total = rise + fall
    return ends(_solve(outside, rise * fall / total, total / (total + 1), level))


def gamma_log_ends(shape: Array, rise: Array, level: float) -> tuple[Array, Array]:
    """Logs of two points of a unit gamma that hold `level` and share a value of x^rise exp(−x)."""

    def log_ends(t: Array) -> tuple[Array, Array]:
        width = t / rise
        high = np.log(-t / np.expm1(-width))
        return high - width, high

    def outside(t: Array) -> Array:
        low, high = log_ends(t)
        return gamma_below(shape, low) + special.gammaincc(shape, np.exp(high))

    return log_ends(_solve(outside, rise, 1.0, level))


def gamma_below(shape: Array, log_x: Array) -> Array:
    """P(shape, x), which goes as x^shape where x itself would underflow."""
    beyond = (log_x + 600) * (log_x < -600)
    return special.gammainc(shape, np.exp(log_x - beyond)) * np.exp(shape * beyond)


def _solve(
    outside: Callable[[Array], Array], peak: Array, share: Array | float, level: float
) -> Array:
    """The t at which `outside` is 1 − level, by Newton steps with the slope of the last chord.

    The start joins the normal limit, t = 2 z √peak, to the exponential one. log(−log outside) is
    nearly a straight line in log t, so three or four steps reach ten digits.
    """
    depth, z = -math.log1p(-level), float(special.ndtri(0.5 + level / 2))
    t = np.sqrt(4 * z * z * peak * share + (depth * share) ** 2)
    miss = np.log(np.log(outside(t) + _TINY) / -depth)
    slope: Array | float = 1.5
    for _ in range(_MOST_STEPS):
        step = -miss / slope
        step = step / (1 + step * step) ** 0.5
        t = t * np.exp(step)
        if not np.count_nonzero(abs(step) > _TOLERANCE):
            break
        last, miss = miss, np.log(np.log(outside(t) + _TINY) / -depth)
        # A problem that has arrived, and so has no chord, keeps its slope.
        slope = (abs((miss - last) * step) + 1e-18 * slope) / (step * step + 1e-18)
    return t
