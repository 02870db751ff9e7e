"""The shortest interval under a beta or gamma density that has a peak.

Such a kernel is a rising factor times a falling one. At two points of equal density the first
gains what the second loses, a factor exp(t), and both points follow from t in closed form. That
leaves one equation in one unknown: the mass outside them is 1 − level.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.numerics.arrays import Array, anywhere, special_for
from estimand.core.numerics.incomplete import beta_effort, log_gamma_tail
from estimand.core.numerics.quantiles import NORMAL_SHAPE

# SciPy's error in a gamma's far lower tail first shows in an interval's mass at this shape.
_ROUGH_SHAPE = 1e5
# The mass outside is good to 1e-16, so below this level the mass inside has under eleven digits.
_LEAST_LEVEL = 1e-5
# In log t. Convergence is superlinear, so the error after such a step is about 1e-10.
_TOLERANCE = 1e-6
# A step changes t by at most a factor of e, so this many reach any t that a start can miss by.
_MOST_STEPS = 80
_TINY = 1e-300  # keeps a logarithm finite


def beta_ends(alpha: Array, beta: Array, level: float) -> tuple[Array, Array]:
    """For 1 < alpha ≤ beta. With the peak in the lower half, neither end is lost to rounding."""
    rise, fall, below = alpha - 1, beta - 1, special_for(alpha).betainc

    def ends(t: Array) -> tuple[Array, Array]:
        down, up = -t / rise, -t / fall
        high = np.expm1(up) / np.expm1(up + down)
        return high * np.exp(down), high

    def outside(t: Array) -> Array:
        low, high = ends(t)
        work.BETA_TAIL.charge(2 * beta_effort(alpha, beta, t))
        return 1 - below(alpha, beta, high) + below(alpha, beta, low)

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
        return gamma_below(shape, low) + special_for(shape).gammaincc(shape, np.exp(high))

    return log_ends(_solve(outside, rise, 1.0, level))


def gamma_below(shape: Array, log_x: Array) -> Array:
    """P(shape, x), which goes as x^shape where x itself would underflow."""
    if anywhere(shape > _ROUGH_SHAPE):
        log_shape = np.log(np.atleast_1d(shape))
        below = np.exp(log_gamma_tail(log_shape, log_x - log_shape, upper=False))
        return below.reshape(np.broadcast(shape, log_x).shape)
    # exp(−600) is still a normal double.
    beyond = (log_x + 600) * (log_x < -600)
    return special_for(beyond + shape).gammainc(shape, np.exp(log_x - beyond)) * np.exp(
        shape * beyond
    )


def _solve(
    outside: Callable[[Array], Array], peak: Array, share: Array | float, level: float
) -> Array:
    """The t at which `outside` is 1 − level, by Newton steps with the slope of the last chord.

    The start joins the normal limit, t = 2 z √peak, to the exponential one. log(−log outside) is
    nearly a straight line in log t, so three or four steps reach ten digits.
    """
    if level < _LEAST_LEVEL:
        # So little mass is lost in the rounding of `outside`, but is in proportion to t.
        return _solve(outside, peak, share, _LEAST_LEVEL) * (level / _LEAST_LEVEL)
    depth, z = -math.log1p(-level), float(special.ndtri(0.5 - level / 2))
    t = start = np.sqrt(4 * z * z * peak * share + (depth * share) ** 2)
    if not anywhere(searched := peak <= NORMAL_SHAPE):
        return start
    miss = np.log(np.log(outside(t) + _TINY) / -depth)
    slope: Array | float = 1.5
    for _ in range(_MOST_STEPS):
        step = -miss / slope
        step = step / (1 + step * step) ** 0.5
        t = t * np.exp(step)
        if not anywhere((abs(step) > _TOLERANCE) & searched):
            break
        last, miss = miss, np.log(np.log(outside(t) + _TINY) / -depth)
        # A problem that has arrived, and so has no chord, keeps its slope.
        slope = (abs((miss - last) * step) + 1e-18 * slope) / (step * step + 1e-18)
    return np.where(searched, t, start) if t.ndim else t
