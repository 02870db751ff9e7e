"""A family mixed over weighted values of its arguments: a predictive distribution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from estimand.core import work
from estimand.core.engines.target import of
from estimand.core.families.base.distribution import Distribution
from estimand.core.families.base.family import Family
from estimand.core.numerics.arrays import Array, Index, blocks

# Newton's method takes a few; the rest let a bracket grow and be bisected in a heavy tail.
_MAX_STEPS = 300
# A probability that equals q in exact arithmetic must count as reaching it.
_SLACK = 1e-12
# Where one count holds less than this share of a tail, the tail's rounding hides which one it is.
_RESOLUTION = 1e-8


@dataclass(frozen=True, slots=True)
class PredictiveMixture:
    """One mixture for each row. Methods take m values and return (rows, m)."""

    family: Family
    arguments: Sequence[Array]
    """Each broadcasts to (rows, N)."""
    weights: Array
    """(N,) or (rows, N), adding up to 1."""
    precision: float = 1e-3
    """A quantile's last step, in normal scores. What is left after it is about its square."""

    def density(self, x: Array) -> Array:
        return self._by_cell(x, lambda part, x: part._average(part._each.density(x)))

    def cdf(self, x: Array) -> Array:
        return np.minimum(self._by_cell(x, lambda part, x: part._average(part._each.cdf(x))), 1)

    def quantile(self, q: Array) -> Array:
        found = np.empty((self._rows, len(q)))
        for upper in (False, True):
            if (chosen := (q > 0.5) == upper).any():
                search = _QuantileSearch(upper)
                found[:, chosen] = self._by_cell(q[chosen], search.run)
        return self.family.transform.to_value(found)

    @property
    def _rows(self) -> int:
        return max(map(len, self.arguments))

    @property
    def _nodes(self) -> int:
        return self.weights.shape[-1]

    @property
    def _each(self) -> Distribution:
        return Distribution(self.family, self.arguments)

    def take(self, rows: Index) -> "PredictiveMixture":
        arguments = [of(argument, rows) for argument in self.arguments]
        return replace(self, arguments=arguments, weights=of(np.atleast_2d(self.weights), rows))

    def _average(self, values: Array) -> Array:
        return np.vecdot(np.broadcast_to(values, (len(values), self._nodes)), self.weights)

    def _by_cell(
        self, values: Array, function: Callable[["PredictiveMixture", Array], Array]
    ) -> Array:
        rows, columns = np.divmod(np.arange(self._rows * len(values)), len(values))
        found = np.empty(len(rows))
        for run in blocks(len(rows), self._nodes, 2**16):
            found[run] = function(self.take(rows[run]), values[columns[run], None])
        return found.reshape(self._rows, len(values))

    def typical(self) -> list[Array]:
        """Each row's average arguments, from which to start a search.

        All but the first are averaged as asinh, or a few vast draws of a dispersion would decide.
        """
        first, *others = self.arguments
        return [
            first[:, 0] if first.shape[1] == 1 else self._average(first),
            *(
                a[:, 0] if a.shape[1] == 1 else np.sinh(self._average(np.arcsinh(a)))
                for a in others
            ),
        ]

    def tail_and_density(self, y: Array, upper: bool) -> tuple[Array, Array]:
        """Of the family's own variable, at one y for each row."""
        family, y = self.family, y[:, None]
        trials = self.arguments[-1] if family.column == "trials" else None
        constant = family.log_constant(y, trials) + family.transform.log_jacobian(y)[0]
        density = self._average(
            np.fmax(np.exp(family.log_density(y, *self.arguments) + constant), 0)
        )
        work.DISTRIBUTION.charge(len(y) * self._nodes)
        if _is_binary(family) and not y.any():
            return (1 - density if upper else density), density
        tail = family.log_sf if upper else family.log_cdf
        return self._average(np.exp(tail(y, *self.arguments))), density


@dataclass(frozen=True, slots=True)
class _QuantileSearch:
    """Newton's method on the normal score of one tail, kept inside a bracket."""

    upper: bool

    def run(self, mixture: PredictiveMixture, q: Array) -> Array:
        q, typical = q[:, 0], mixture.typical()
        whole, sign = mixture.family.support.integer, -1.0 if self.upper else 1.0
        goal, (low, high) = 1 - q if self.upper else q, _bracket(mixture, typical, q)
        y, reach = self._first_trial(mixture.family, typical, q, low, high)
        found, live = high.copy(), np.flatnonzero(high > low + whole)
        y, goal, low, high, reach = (part[live] for part in (y, goal, low, high, reach))
        for _ in range(_MAX_STEPS):
            if not live.size:
                return found
            tail, density = mixture.take(live).tail_and_density(y, self.upper)
            excess = sign * (tail - goal) + _SLACK * goal * whole
            is_low = excess < 0
            low, high = np.where(is_low, y, low), np.where(is_low, high, y)
            score = special.ndtri(np.minimum(tail, 1))
            gap = sign * (special.ndtri(goal) - score)
            step = gap * np.exp(-score * score / 2) / (np.sqrt(2 * np.pi) * density)
            if whole:
                # One probability back from y is the tail at y − 1.
                low = np.where((excess >= 0) & (excess < density), y - 1, low)
                step = np.where(is_low, np.maximum(np.ceil(step), 1), np.minimum(np.ceil(step), -1))
                settled = np.maximum(np.abs(excess), density) < _RESOLUTION * goal
                answer = np.where(settled, y, high)
            else:
                settled = np.abs(gap) < mixture.precision
                answer = np.where(settled & (np.abs(step) < reach), y + step, y)
            y, reach = _next_trial(y, step, np.where(is_low, reach, -reach), low, high)
            y = np.clip(np.floor(y), low + 1, high - 1) if whole else y
            done = settled | (y <= low) | (y >= high) | np.isnan(tail)
            found[live[done]] = np.where(np.isnan(tail), np.nan, answer)[done]
            live = live[~done]
            y, goal, low, high, reach = (part[~done] for part in (y, goal, low, high, reach))
        found[live] = np.nan
        return found

    def _first_trial(
        self, family: Family, typical: Sequence[Array], q: Array, low: Array, high: Array
    ) -> tuple[Array, Array]:
        """The quantile at the typical arguments, and its distance from the far quartile."""
        if _is_binary(family):
            return np.zeros(len(q)), np.ones(len(q))
        whole, levels = family.support.integer, [q, np.full_like(q, 0.75 - self.upper / 2)]
        y, quartile = family.quantile(np.stack(levels), *typical)
        if family.support.atom and not whole:
            y = np.where(y > 0, y, np.nan_to_num(family.mean(*typical), nan=1.0, posinf=1.0))
        y = np.clip(np.nan_to_num(y, posinf=1e300), low + whole, high - whole)
        return y, np.fmax(np.abs(y - quartile), 1.0 if whole else 1e-15 * np.abs(y) + 1e-300)


def _bracket(mixture: PredictiveMixture, typical: Sequence[Array], q: Array) -> tuple[Array, Array]:
    """What the support alone says of each quantile: it is in (low, high]."""
    family, whole = mixture.family, mixture.family.support.integer
    low, high = np.full(len(q), -1.0 if whole else -np.inf), np.full(len(q), np.inf)
    if family.counts_successes:
        high[:] = typical[-1] if family.column == "trials" else 1.0
    if family.support.atom and not whole:
        # Where the atom reaches q, the bracket closes on it at once.
        low[:], high[mixture.cdf(np.zeros(1))[:, 0] >= q * (1 - _SLACK)] = 0, 0
    return low, high


def _is_binary(family: Family) -> bool:
    """P(0) then settles every tail and quantile."""
    return family.support.integer and family.support.upper == 1


def _next_trial(
    y: Array, step: Array, reach: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """Newton's step if within `reach` and the bracket; else a stride, or the bracket's middle.

    Reach grows until there is a bracket and shrinks afterwards, so Newton cannot creep or cycle.
    """
    closed, newton = np.isfinite(high - low), y + step
    fallback = np.where(closed, low / 2 + high / 2, y + reach)
    trusted = (np.abs(step) <= np.abs(reach)) & (newton >= low) & (newton <= high)
    reach = np.where(closed, 0.7 * np.minimum(np.abs(reach), high - low), 4 * np.abs(reach))
    return np.where(trusted, newton, fallback), reach
