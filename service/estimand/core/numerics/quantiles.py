"""Inverses of distribution functions: the only place that asks SciPy for one.

SciPy's are quick but not always right: its beta inverse fails at a shape of exactly 1000, and all
fail far enough out. So each answer goes back through the distribution function, and the few that
do not return are solved for again, on a logarithmic scale.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.numerics.arrays import Array, Mask, Numeric, anywhere, special_for
from estimand.core.numerics.incomplete import (
    ROUGH_SHAPE,
    ROUGH_TAIL,
    UNDERFLOW,
    beta_effort,
    log_beta_tail,
    log_gamma_tail,
)
from estimand.core.numerics.special import log_beta_kernel, log_gamma_kernel, patch

NORMAL_SHAPE = 1e10
"""From here on a normal limit, corrected for skewness, is closer than the incomplete functions."""

# Relative to the nearer tail. A right answer misses by up to 1e-10, from its own rounding.
_ROUND_TRIP = 1e-9
# Newton's method squares the error, so one more step from this gap in log probability is exact.
_LAST_GAP = 1e-7
# Enough to stride out to 1e150 times the first guess's spread, and to bisect back.
_MOST_STEPS = 320


def beta_quantile(a: Numeric, b: Numeric, q: Numeric, upper: bool = False) -> Array:
    """The x with Iₓ(a, b) = q, or with 1 − Iₓ(a, b) = q if `upper`."""
    tried = a * 1.0, b * 1.0
    if anywhere(huge := (a > NORMAL_SHAPE) & (b > NORMAL_SHAPE)):
        # SciPy is slow there as well as wrong, so it is not asked.
        tried = np.where(huge, 1.0, a)[()], np.where(huge, 1.0, b)[()]
    work.BETA_INVERSE.charge(beta_effort(*tried, q))
    functions = special_for(a + b + q)
    x: Any = np.float64((functions.betainccinv if upper else functions.betaincinv)(*tried, q * 1.0))
    wrong = _misses((functions.betaincc if upper else functions.betainc)(*tried, x), q, a, b)
    wrong = wrong | (huge & _is_inside(q)) if anywhere(huge) else wrong
    return patch(x, wrong, lambda a, b, q: special.expit(_solve_beta(a, b, q, upper)), a, b, q)


def logit_beta_quantile(a: Numeric, b: Numeric, q: Numeric) -> Array:
    """logit x, which keeps its digits where x rounds to 0 or 1."""
    x = beta_quantile(a, b, q)
    # Above 0.99, 1 − x has lost two digits or more, so it is found from the mirror image.
    rest = patch(1 - x, x > 0.99, partial(beta_quantile, upper=True), b, a, q)
    underflowed = _is_inside(q) & (np.minimum(x, rest) < UNDERFLOW)
    return patch(np.log(x / rest), underflowed, partial(_solve_beta, upper=False), a, b, q)


def gamma_quantile(shape: Numeric, q: Numeric, upper: bool = False) -> Array:
    """The x with P(shape, x) = q, or with Q(shape, x) = q if `upper`."""
    x, wrong = _try_gamma(shape, q, upper)
    return patch(x, wrong, lambda a, q: a * np.exp(_solve_gamma(a, q, upper)), shape, q)


def log_gamma_quantile(shape: Numeric, q: Numeric, upper: bool = False) -> Array:
    """log(x / shape), which goes on where x underflows."""
    x, wrong = _try_gamma(shape, q, upper)
    return patch(np.log(x / shape), wrong, partial(_solve_gamma, upper=upper), shape, q)


def t_quantile(df: Numeric, q: Numeric) -> Array:
    """The t that Student's distribution falls below with probability q."""
    functions = special_for(df + q)
    t: Any = np.float64(functions.stdtrit(df, q))
    work.INVERSE.charge(t.size)
    wrong = _misses(functions.stdtr(df, t), q, df)
    return patch(patch(t, wrong, _solve_t, df, q), q == 0, lambda: -np.inf)


def _is_inside(q: Numeric) -> Mask:
    return np.greater(q, 0) & np.less(q, 1)


def _misses(returned: Array, q: Numeric, *shapes: Numeric) -> Mask | bool:
    """Whether a round trip from q failed. Near 1, a probability is only good to a few roundings."""
    missed = (abs(returned - q) > q * (_ROUND_TRIP * (1 - q) + 5e-16)) | (returned != returned)
    for shape in shapes if anywhere(missed) else ():
        missed = missed & _is_inside(q) & (shape > 0)
    return missed


def _try_gamma(shape: Numeric, q: Numeric, upper: bool) -> tuple[Array, Mask | bool]:
    """SciPy's quantile, and where it is not to be trusted."""
    functions = special_for(shape + q)
    x: Any = np.float64((functions.gammainccinv if upper else functions.gammaincinv)(shape, q))
    work.INVERSE.charge(x.size)
    wrong = _misses((functions.gammaincc if upper else functions.gammainc)(shape, x), q, shape)
    # Where SciPy's own lower tail is rough, a round trip proves nothing.
    if anywhere(large := shape > ROUGH_SHAPE):
        wrong = wrong | (large & ((1 - q if upper else q) < ROUGH_TAIL) & _is_inside(q))
    return x, wrong


def _solve_beta(a: Array, b: Array, q: Array, upper: bool) -> Array:
    """logit x."""

    def log_tail(y: Array, upper: bool, a: Array, b: Array) -> Array:
        return log_beta_tail(b, a, -y) if upper else log_beta_tail(a, b, y)

    def log_density(y: Array, a: Array, b: Array) -> Array:
        return log_beta_kernel(np.log(a), np.log(b), y)

    def solve(q: Array, start: Array, spread: Array, *shapes: Array) -> Array:
        return solve_quantile(log_tail, log_density, q, start, spread, shapes, upper)

    start, spread = _normal_limit(a, b, q, upper)
    start += np.log(a) - np.log(b)
    return patch(start, np.minimum(a, b) <= NORMAL_SHAPE, solve, q, start, spread, a, b)


def _solve_gamma(shape: Array, q: Array, upper: bool) -> Array:
    """log(x / shape)."""

    def solve(q: Array, start: Array, spread: Array, log_shape: Array) -> Array:
        return solve_quantile(
            lambda y, upper, log_a: log_gamma_tail(log_a, y, upper),
            lambda y, log_a: log_gamma_kernel(log_a, y),
            *(q, start, spread, [log_shape], upper),
        )

    start, spread = _normal_limit(shape, np.inf, q, upper)
    return patch(start, shape <= NORMAL_SHAPE, solve, q, start, spread, np.log(shape))


def _solve_t(df: Array, q: Array) -> Array:
    """df / (df + t²) is beta(df / 2, ½)."""
    logit = _solve_beta(df / 2, np.full_like(df, 0.5), 2 * np.minimum(q, 1 - q), upper=False)
    return np.sign(q - 0.5) * np.exp((np.log(df) - logit) / 2)


def _normal_limit(a: Array, b: Numeric, q: Array, upper: bool) -> tuple[Array, Array]:
    """Cornish and Fisher's quantile of log(A / a) − log(B / b), for gamma A and B; and its sd."""
    z, variance = special.ndtri(q) * (-1 if upper else 1), 1 / a + 1 / b
    return z * variance**0.5 - (z * z + 2) * (1 / a - 1 / b) / 6, np.hypot(variance**0.5, variance)


@np.errstate(all="ignore")
def solve_quantile(
    log_tail: Callable[..., Array],
    log_density: Callable[..., Array],
    q: Array,
    start: Numeric,
    spread: Numeric,
    arguments: Sequence[Array],
    upper: bool = False,
) -> Array:
    """The y at which a continuous distribution has a tail of q, for 0 < q < 1.

    The functions are `log_tail(y, upper, *arguments)` and `log_density(y, *arguments)`. `start`
    and `spread` need only be rough.
    """

    def in_nearer_tail(side: bool) -> Callable[..., Array]:
        return lambda q, start, spread, *parts: _newton(
            log_tail, log_density, side, np.log(np.minimum(q, 1 - q)), start, spread, parts
        )

    given = (q, start, spread, *arguments)
    found = np.full(np.broadcast_shapes(*map(np.shape, given)), np.nan)
    found = patch(found, _is_inside(q) & (q <= 0.5), in_nearer_tail(upper), *given)
    return patch(found, _is_inside(q) & (q > 0.5), in_nearer_tail(not upper), *given)


def _newton(
    log_tail: Callable[..., Array],
    log_density: Callable[..., Array],
    upper: bool,
    goal: Array,
    y: Array,
    stride: Array,
    arguments: Sequence[Array],
) -> Array:
    """Solve log tail = `goal`. Steps are cut to a growing stride until the root is bracketed.

    From then on, a step that would leave the bracket, or fails to halve, gives way to bisection.
    """
    found, live = np.full(len(y), np.nan), np.arange(len(y))
    low, high, last = (np.full(len(y), end) for end in (-np.inf, np.inf, np.inf))
    for _ in range(_MOST_STEPS):
        work.ROOT_STEP.charge(len(y))
        tail = log_tail(y, upper, *arguments)
        gap = goal - tail if upper else tail - goal
        low, high = np.where(gap < 0, y, low), np.where(gap > 0, y, high)
        step = -gap * np.exp(tail - log_density(y, *arguments))
        arrived, bracketed = np.abs(gap) < _LAST_GAP, np.isfinite(high - low)
        sound = (np.abs(step) <= np.where(bracketed, last / 2, stride)) & (step * gap < 0)
        sound &= (y + step >= low) & (y + step <= high)
        fallback = np.where(bracketed, (low + high) / 2 - y, -np.sign(gap) * stride)
        step = np.where(sound, step, np.where(arrived, 0.0, fallback))
        found[live] = moved = y + step
        going = ~arrived & (moved != y) & np.isfinite(moved)
        if not going.any():
            break
        state = (live, goal, moved, low, high, np.abs(step), 3 * stride, *arguments)
        live, goal, y, low, high, last, stride, *arguments = (part[going] for part in state)
    return found
