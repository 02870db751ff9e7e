"""What families of counts share."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.families.base.family import Family
from estimand.core.families.base.support import COUNT
from estimand.core.numerics.arrays import Array, Index, Numeric, as_indices
from estimand.core.numerics.special import gamma_peak, patch

QUANTILE_SLACK = 1e-13
"""Relative. A probability that equals q in exact arithmetic must count as reaching it."""
# Bisection takes a step for each bit of the sd. Past this, secants are worth their own overhead.
_WIDE_SD = 200.0
# Secants only improve a guess: where so many have not settled it, strides and bisection do.
_MOST_SECANTS = 12
# Tails of counts in the billions are good to about this, so a search has nothing finer to go by.
_RESOLUTION = 1e-9


class Discrete(Family):
    """Whole numbers from 0 to `largest`."""

    support = COUNT

    @abstractmethod
    def log_tail(self, y: Array, upper: bool, *arguments: Any, **_: Any) -> Array:
        """log P(Y > y) if `upper`, else log P(Y ≤ y), for 0 ≤ y < `largest`."""

    def largest(self, *arguments: Any, **_: Any) -> Numeric:
        return np.inf

    def size_biased(self, *arguments: Any, **_: Any) -> Sequence[Numeric] | None:
        """The arguments under which P(y − 1) is y P(y) / E Y, where the family has them."""
        return None

    def log_cdf(self, y: Array, *arguments: Array) -> Array:
        return self._anywhere(y, False, arguments)

    def log_sf(self, y: Array, *arguments: Array) -> Array:
        return self._anywhere(y, True, arguments)

    def _anywhere(self, y: Array, upper: bool, arguments: Sequence[Numeric]) -> Array:
        below, above = y < 0, y >= self.largest(*arguments)
        inside = self.log_tail(np.where(below | above, 0, y), upper, *arguments)
        work.COUNT_TAIL.charge(inside.size)
        never, always = (above & ~below, below) if upper else (below, above)
        return np.where(never, -np.inf, np.where(always, 0.0, inside))

    def quantile(self, q: Array, *arguments: Any, **_: Any) -> Array:
        """Stride out from a normal approximation until the answer is bracketed, then bisect."""
        shape = np.broadcast_shapes(np.shape(q), *map(np.shape, arguments))
        q, *parts = (np.broadcast_to(part, shape).ravel() for part in (q, *arguments))
        goal = np.log(q) * (1 + QUANTILE_SLACK)

        def log_cdf(y: Array, cells: Index) -> Array:
            return self.log_cdf(y, *(part[cells] for part in parts))

        sd = np.nan_to_num(self.sd(*parts), nan=1.0)
        guess = np.nan_to_num(np.round(self.mean(*parts) + sd * special.ndtri(q)))
        low, high = np.full(len(q), -1.0), np.full(len(q), self.largest(*parts), dtype=float)
        high[q == 0] = 0
        high[np.isnan(goal + sum(parts))] = np.nan
        stride = np.ceil(sd / 16) + (sd == 0)
        live = np.flatnonzero((q < 1) & (high > 0))
        guess = np.clip(guess, 0, high - 1)
        if (wide := live[sd[live] > _WIDE_SD]).size:
            guess[wide], stride[wide] = _by_secants(log_cdf, wide, goal, guess, sd, high)
        trial = guess[live]
        while live.size:
            work.ROOT_STEP.charge(len(live))
            reached = log_cdf(trial, live) >= goal[live]
            high[live[reached]], low[live[~reached]] = trial[reached], trial[~reached]
            middle = np.floor(low[live] / 2 + high[live] / 2)
            down, up = trial - stride[live], trial + stride[live]
            trial = np.where(reached, np.maximum(down, middle), np.minimum(up, middle))
            stride[live] *= 2
            finest = np.maximum(_RESOLUTION * np.minimum(sd[live], high[live]), 1)
            open_ = (high[live] > low[live] + finest) & (middle > low[live]) & (trial < high[live])
            live, trial = live[open_], trial[open_]
        return high.reshape(shape)

    def limited_mean(self, x: Array, *arguments: Any, **_: Any) -> Array | None:
        biased = self.size_biased(*arguments)
        if biased is None:
            return None
        whole = np.floor(x)
        below = self.mean(*arguments) * np.exp(self._anywhere(whole - 1, False, biased))
        return below + x * np.exp(self.log_sf(whole, *arguments))


def _by_secants(
    log_cdf: Callable[[Array, Index], Array],
    cells: Index,
    goal: Array,
    guess: Array,
    sd: Array,
    largest: Array,
) -> tuple[Array, Array]:
    """Better guesses at the quantiles of `cells`, and about how far each may still be out.

    The normal score of F(y) is nearly linear in log((y + 1) / (largest − y)), even when skewed.
    """
    y, sd, top, wanted = guess[cells], sd[cells], largest[cells], special.ndtri_exp(goal[cells])
    step = np.ceil(sd / 16)
    last = np.where(y + step < top, y + step, np.maximum(y - step, 0))
    last_gap, live = special.ndtri_exp(log_cdf(last, cells)) - wanted, np.arange(len(cells))
    for _ in range(_MOST_SECANTS):
        here, before, room = y[live], last[live], top[live] - y[live]
        gap = special.ndtri_exp(log_cdf(here, cells[live])) - wanted[live]
        moved = np.log1p((here - before) / (before + 1)) + np.log1p((here - before) / room)
        growth = np.expm1(np.clip(moved * gap / (last_gap[live] - gap), -20, 20))
        trial = np.round(here + growth / ((1 + growth) / room + 1 / (here + 1)))
        # Where F is flat to rounding there is no secant, and the search goes on by strides.
        trial = np.where(np.isnan(trial), here, np.clip(trial, 0, top[live] - 1))
        last[live], last_gap[live], y[live] = here, gap, trial
        # The next error is about the product of the last two, in standard deviations.
        step[live] = np.where(np.isnan(growth), step[live], np.ceil(np.abs((trial - here) * gap)))
        live = live[step[live] > 1 + _RESOLUTION * np.minimum(sd[live], trial)]
        if not live.size:
            break
    return y, np.ceil(np.maximum(np.minimum(step, sd / 16), _RESOLUTION * np.minimum(sd, y + 1)))


def log_poisson_peak(y: Numeric) -> Array:
    """y log y − y − log y!: the log probability of y under a Poisson mean of y."""
    # With many rows and few distinct counts, a table is cheaper than log Γ of each.
    if isinstance(y, np.ndarray) and y.size > 1000:
        counts = as_indices(y, y.size / 4)
        if counts is not None:
            return log_poisson_peak(np.arange(counts.max() + 1.0)).take(counts)
    direct = special.xlogy(y, y) - y - special.gammaln(y + 1)
    return patch(direct, np.greater(y, 100), lambda y: gamma_peak(np.log(y), 0)[0] - np.log(y), y)


def log_or_zero(y: Numeric) -> Array:
    """log y, for a product in which y = 0 cancels it."""
    return np.log(y + np.equal(y, 0))


def log_poisson_ratio(y: Array, log_mean: Array, mean: Array | None = None) -> Array:
    """y log(mean / y) − mean + y: a Poisson log probability less `log_poisson_peak`."""
    if are_large(y):
        distance = log_mean - log_or_zero(y)
        work.SERIES.charge(2 * distance.size)
        return np.where(y > 0, y * (distance - np.expm1(distance)), -np.exp(log_mean))
    value = log_mean - (log_or_zero(y) - 1)
    value *= y
    value -= np.exp(log_mean) if mean is None else mean
    return value


def are_large(counts: Numeric) -> bool:
    """Whether y log y so dwarfs a log probability that forming it would cost too many digits."""
    counts = np.asarray(counts)
    # y log y is then 3e3 or 2e4: single precision keeps three decimals, and double eleven.
    return bool(counts.max(initial=0) > (500 if counts.dtype == np.float32 else 2_000))
