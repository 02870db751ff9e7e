"""Special functions, in forms that keep their digits where the textbook formulas cancel.

Those that take an `order` return a list: the value, then that many derivatives.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyder
from numpy.typing import NDArray
from scipy import special

from estimand.core import work
from estimand.core.numerics.arrays import Array, Index, Mask, Numeric, anywhere, as_indices

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)

_EXP_IS_FINITE = 80.0  # in float32 too
_LOST_IN_A_SUM = -60.0  # the exponential of anything less is slow, and vanishes beside 1
_LEAST_DIVISOR = 1e-3  # of a rounding error of 6e-8, which then stays under 1e-4 in a row
_SHORT_TABLE = 48  # up to here a product with ones and zeros is faster than looking entries up
# Series, for where the direct formulas cancel: Stirling's, log1p(u) / u with its derivatives, and
# log Γ(1 + x).
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_LOG1P_RATIO = [polyder([(-1) ** k / (k + 1) for k in range(7)], n).tolist() for n in range(3)]
_LOG_GAMMA = [float((-1) ** k * special.zeta(k) / k) for k in range(2, 15)]


def patch(
    value: Array, where: Mask | bool, function: Callable[..., Numeric], *inputs: Numeric
) -> Array:
    """Overwrite `value` with `function(*inputs)`, which is evaluated only `where` it is needed."""
    if not anywhere(where):
        return value
    value = np.asarray(value)
    work.PATCH.charge(value.size * len(inputs))
    mask = _spread(where, value.shape)
    value[mask] = function(*(_spread(part, value.shape)[mask] for part in inputs))
    return value


def _spread(part: Mask | Numeric, shape: tuple[int, ...]) -> NDArray[Any]:
    """`np.broadcast_to` costs more than a small patch itself."""
    is_whole = isinstance(part, np.ndarray) and part.shape == shape
    return np.asarray(part) if is_whole else np.broadcast_to(part, shape)


def off_zero(x: Array) -> Array:
    """x, with 0 moved just far enough that f(x u) / x gives its limit."""
    x = np.asarray(x)
    return np.where(x == 0, 1e-15 if x.dtype == np.float32 else 1e-100, x)


def log1p(u: Array, divisor: Array | None = None) -> Array:
    """log(1 + u) in place of u, for a caller that may divide each row of it by a `divisor`.

    NumPy's is ten times slower than its `log` on most processors. Single precision is for terms of
    a log density, which can bear the rounding of 1 + u, unless a small divisor magnifies that.
    """
    if u.dtype != np.float32 or (divisor is not None and divisor.shape != (*u.shape[:-1], 1)):
        return np.log1p(u, out=u)
    if divisor is None or not anywhere(magnified := abs(divisor[..., 0]) < _LEAST_DIVISOR):
        return np.log(np.add(u, 1, out=u), out=u)
    exact = np.log1p(u[magnified])
    log1p(u)[magnified] = exact
    return u


def expit(x: Array) -> Array:
    """1 / (1 + e⁻ˣ), for many values: SciPy's does not use the processor's vector instructions."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


def softplus(x: Array) -> Array:
    """log(1 + eˣ), as a new array."""
    if not np.asarray(x).max(initial=0) < _EXP_IS_FINITE:
        return np.maximum(log1p(np.asarray(np.exp(np.minimum(x, _EXP_IS_FINITE)))), x)
    return log1p(np.asarray(np.exp(x)))


def softplus_derivatives(x: Array, order: int) -> list[Array]:
    """log(1 + eˣ), p = 1 / (1 + e⁻ˣ) and p (1 − p), from one exponential."""
    largest = _EXP_IS_FINITE if x.dtype == np.float32 else 700.0
    is_safe = x.max(initial=0) < largest
    odds = np.exp(x if is_safe else np.minimum(x, largest))
    total = odds + 1
    value = np.log(total) if x.dtype == np.float32 else np.log1p(odds)
    odds /= total
    found = [value if is_safe else np.maximum(value, x), odds]
    return found if order < 2 else [*found, found[1] / total]


def log_sum_exp(terms: Array, axis: int = -1) -> Array:
    """log Σ exp(terms). SciPy's spends 100 µs on its checks, which samplers cannot afford."""
    work.LOG_SUM.charge(terms.size)
    top = terms.max(axis=axis, keepdims=True)
    shifted = terms - np.where(np.isfinite(top), top, 0)
    np.maximum(shifted, _LOST_IN_A_SUM, out=shifted)
    return top.squeeze(axis) + np.log(np.exp(shifted, out=shifted).sum(axis=axis))


def log1mexp(x: Array) -> Array:
    """log(1 − eˣ), for x ≤ 0."""
    # Each form keeps its digits on its own side of −log 2.
    return np.where(x > -0.7, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log1p_ratio(u: Array, order: int) -> list[Array]:
    """L(u) = log(1 + u) / u, which is smooth through u = 0."""
    inverse = 1 / u
    found: list[Array] = [np.asarray(log1p(np.array(u)) * inverse)]
    work.SERIES.charge(found[0].size * (1 + order))
    if order > 0:
        shrink = 1 / (1 + u)
        found.append(np.asarray((shrink - found[0]) * inverse))
        if order > 1:
            found.append(np.asarray((shrink * shrink + 2 * found[1]) * -inverse))
    # Within this, the derivatives' cancellation costs more than the series' truncation.
    near = np.flatnonzero(np.abs(u) < (0.05 if found[0].dtype == np.float32 else 2e-3))
    if near.size:
        small = np.take(u, near)
        for part, series in zip(found, _LOG1P_RATIO, strict=False):
            part.put(near, _polynomial(small, series))
    return found


def log_gamma_remainder(x: Array) -> Array:
    """(log Γ(1 + x) + γ x) / x², which is smooth through x = 0."""
    direct = (special.gammaln(1 + x) + np.euler_gamma * x) / (x * x)
    # Within this, thirteen terms of the series are exact and the direct form is not.
    return patch(direct, np.abs(x) < 0.05, lambda x: _polynomial(x, _LOG_GAMMA), x)


def stirling_remainder(v: Array, order: int) -> list[Array]:
    """D(v) = log Γ(x) − (x − ½) log x + x − log √(2π) at x = 1 / v; D(0) = 0."""
    v = np.asarray(v)
    work.SERIES.charge(4 * v.size * (1 + order))
    # Below x = 10, seven terms of Stirling's series no longer give every digit.
    past_series = v > 0.1
    if past_series.all():
        return _remainder_from_gamma(1 / v, order)
    square = v * v
    odd = [(2 * k + 1, term) for k, term in enumerate(_STIRLING)]
    found: list[Array] = [v * _polynomial(square, _STIRLING)]
    if order > 0:
        found.append(_polynomial(square, [n * term for n, term in odd]))
    if order > 1:
        found.append(v * _polynomial(square, [n * (n - 1) * term for n, term in odd[1:]]))
    if past_series.any():
        exact = _remainder_from_gamma(1 / v[past_series], order)
        for part, replacement in zip(found, exact, strict=True):
            part[past_series] = replacement
    return found


def _remainder_from_gamma(x: Array, order: int) -> list[Array]:
    log_x = np.log(x)
    found = [special.gammaln(x) - (x - 0.5) * log_x + x - LOG_ROOT_TWO_PI]
    if order > 0:
        slope = x * (special.digamma(x) - log_x) + 0.5
        found.append(-x * slope)
        if order > 1:
            found.append(x * x * (x * x * special.zeta(2, x + 1) - x + 0.5 + 2 * slope))
    return found


def gamma_peak(log_a: Array, order: int) -> list[Array]:
    """a log a − a − log Γ(a), with derivatives in log a: the top of `log_gamma_kernel`."""
    v = np.exp(-log_a)
    remainder = stirling_remainder(v, order)
    found = [0.5 * log_a - LOG_ROOT_TWO_PI - remainder[0]]
    if order > 0:
        found.append(0.5 + v * remainder[1])
    if order > 1:
        found.append(-v * (remainder[1] + v * remainder[2]))
    return found


def gamma_fall(a: Array, distance: Array, excess: Array) -> Array:
    """a (distance − `excess`), for excess = exp(distance) − 1: the kernel's fall from its top."""
    value = (distance - excess) * a
    # The difference has a noise of 1e-16 √a, which past this shape disturbs a Newton step.
    if not anywhere(a > 1e12):
        return value
    series = -a * distance * distance * (1 + distance / 3 + distance * distance / 12) / 2
    return np.where(np.abs(distance) < 1e-5, series, value)


def log_gamma_kernel(log_a: Array, distance: Array) -> Array:
    """log(xᵃ e⁻ˣ / Γ(a)) at x = a exp(distance): the log density of log x."""
    value = gamma_fall(np.exp(log_a), distance, np.expm1(distance))
    value += gamma_peak(log_a, 0)[0]
    return value


def log_beta_kernel(log_a: Array, log_b: Array, log_odds: Array) -> Array:
    """log(xᵃ (1 − x)ᵇ / B(a, b)) at logit x = `log_odds`: the log density of logit x."""
    lift_a, lift_b = softplus(log_b - log_a), softplus(log_a - log_b)
    value = log_gamma_kernel(log_a, lift_a - softplus(-log_odds))
    value += log_gamma_kernel(log_b, lift_b - softplus(log_odds))
    value -= gamma_peak(log_a + lift_a, 0)[0]
    return value


def rising_remainder(y: Numeric, d: Array, order: int) -> list[Array]:
    """D(d / (1 + y d)) − D(d) − ½ log(1 + y d), in d: the small part of `log_rising`."""
    shrink = 1 / (1 + y * d)
    far, near = stirling_remainder(d * shrink, order), stirling_remainder(d, order)
    found = [far[0] - near[0] - 0.5 * np.log1p(y * d)]
    if order > 0:
        share, square = y * shrink, shrink * shrink
        found.append(far[1] * square - near[1] - 0.5 * share)
        if order > 1:
            curvature = (far[2] * square - 2 * share * far[1]) * square
            found.append(curvature - near[2] + 0.5 * share * share)
    return found


def log_rising(y: Numeric, d: Array, order: int) -> list[Array]:
    """Σ log(1 + j d) over 0 ≤ j < y, which is log(dʸ Γ(1/d + y) / Γ(1/d)), in d ≥ 0."""
    if isinstance(y, np.ndarray) and y.ndim and np.shape(d)[-1:] in ((), (1,)):
        counts = as_indices(y, 4 * y.shape[-1] + 65)
        if counts is not None:
            return _rising_from_table(counts, int(counts.max()), np.atleast_1d(d), order)
    if not order and isinstance(y, float) and d.dtype == np.float32:
        # Its few lost digits are past single precision, and it is a few calls in place of sixty.
        size = 1 / np.maximum(d, 1e-8, dtype=float)
        value = special.gammaln(size + y) - special.gammaln(size) - y * np.log(size)
        return [value.astype(np.float32)]
    u = y * d
    found, ratio = rising_remainder(y, d, order), log1p_ratio(u, order)
    found[0] = found[0] + y * ((1 + u) * ratio[0] - 1)
    if order > 0:
        found[1] = found[1] + y * y * (ratio[1] + 1 / (1 + u))
    if order > 1:
        found[2] = found[2] + y * y * y * (ratio[2] - (1 + u) ** -2)
    return found


def _rising_from_table(counts: Index, top: int, d: Array, order: int) -> list[Array]:
    steps = np.maximum(np.arange(-1, top, dtype=d.dtype), 0)
    terms = [log1p(steps * d)]
    work.SERIES.charge(terms[0].size * (1 + order))
    if order > 0:
        terms.append(steps / (1 + steps * d))
    if order > 1:
        terms.append(-terms[1] * terms[1])
    if counts.size == counts.shape[-1] and counts.ndim <= d.ndim:
        if top < min(d.size, _SHORT_TABLE):
            chosen = (np.arange(top + 1)[:, None] <= counts.ravel()).astype(d.dtype)
            return [term @ chosen for term in terms]
        return [term.cumsum(axis=-1).take(counts.ravel(), axis=-1) for term in terms]
    places = counts + (top + 1) * np.arange(d.size).reshape(d.shape)
    return [term.cumsum(axis=-1).take(places) for term in terms]


def _polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Horner's rule, lowest power first, in the precision of x."""
    value = coefficients[-1] * x + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        value *= x
        value += coefficient
    return value
