"""Importance sampling of the parameters, under an unbiased estimate of their marginal likelihood.

At each point the smaller factors' effects are drawn once from their normal approximation, and each
level of the largest is integrated on random nodes. Those random numbers are a hash of the point, so
that the effects which gave a draw its weight can be had again without being kept.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from estimand.core import work
from estimand.core.engines.draws import Goal, Posterior, capacity
from estimand.core.inference.posterior.multilevel.random_nodes import (
    Bits,
    RowsByLevel,
    falls_far_out,
    log_node_density,
    random_nodes,
    uniforms,
)
from estimand.core.inference.posterior.multilevel.standardised import HELD_VALUES, Standardised
from estimand.core.inference.posterior.multilevel.whitened import Whitened
from estimand.core.model.multilevel.shifted_rows import ShiftedRows
from estimand.core.numerics import small_matrices as small
from estimand.core.numerics.arrays import Array, blocks
from estimand.core.numerics.special import LOG_ROOT_TWO_PI

Words = NDArray[np.uint64]

# Fibonacci numbers, which make the best lattices in two dimensions.
_NODE_COUNTS = (2, 3, 5, 8, 13, 21, 34, 55, 89)
# Points at which the estimate is made twice: they give its variance to a fifth.
TRIALS = 48
# Variances of the log estimate. Below the first, more nodes would spare few draws. Above the
# second, under half of the draws are effective, and the rare large weights may go unseen.
_QUIET, _TOO_NOISY = 0.05, 0.8
# All that is done with a draw beside its nodes costs about as much as this many rows.
_DRAW_COST = 600
# In log density. It is half the Monte Carlo error at the default `min_ess`, even if systematic.
_SINGLE_PRECISION_SLIP = 0.01
# In sds of the effects: where the levels' likelihoods are looked at, far out.
_FAR_OUT = 10.0
# Falls in log likelihood there. A level within the first, of all zeros say, is *open*: it is as
# wide as the effects' own distribution, whatever its sites. Within the second, all levels together
# may be on a *plateau*, as truncated rows are, and a wide prior can put much of the mass there.
_OPEN_FALL, _PLATEAU_FALL = 4.0, 40.0
# Of the effects' own sd: that of a normal which is cut in half.
_OPEN_WIDTH = 0.6
# It makes the nodes' density about a standard normal's, but for its heavier tails.
_DEFENSIVE_STRETCH = 0.6
# At a time, however many the levels, or NumPy's cost for each call would be most of the work.
_FEWEST_POINTS = 32
# Exponentials of less are slow, and vanish beside 1.
_LEAST_LOG_MASS = -60.0


@dataclass(frozen=True, slots=True)
class _Nodes:
    """At B points. The estimate is exp(`log_factor`) × Π over levels of Σ exp(`log_masses`)."""

    log_factor: Array
    log_masses: Array
    """(nodes, levels, B)."""
    largest: Array
    """That factor's effects: (q, nodes, levels, B)."""
    smaller: list[Array]
    """The others': (q, levels, B)."""

    def log_estimate(self) -> Array:
        top, masses = self._relative()
        return self.log_factor + (top + np.log(masses.sum(axis=0))).sum(axis=0, dtype=float)

    def effects(self, rng: np.random.Generator) -> list[Array]:
        """With one node of each level, chosen by its mass."""
        reached = self._relative()[1].cumsum(axis=0)
        chosen = (reached[:-1] < reached[-1] * rng.random(reached.shape[1:])).sum(axis=0)
        return [np.take_along_axis(self.largest, chosen[None, None], 1)[:, 0], *self.smaller]

    def _relative(self) -> tuple[Array, Array]:
        top = self.log_masses.max(axis=0)
        return top, np.exp(np.maximum(self.log_masses - top, _LEAST_LOG_MASS))


@dataclass(frozen=True, slots=True)
class Estimator:
    """Of the log posterior density at standardised points."""

    standardised: Standardised
    rows: RowsByLevel
    nodes: int
    keys: Words
    """Odd multipliers: one for each effect, and then one for each coordinate."""
    log_widths: list[Array]
    """For each factor, (levels, 1): the least `log_widths` of the nodes. −inf unless it is open."""
    is_defensive: bool
    """As many nodes again come from the effects' own distribution (Hesterberg, 1995). They bound
    the weights where a level's likelihood has a plateau, which its sites know nothing of."""
    dtype: Any = np.float64

    @staticmethod
    def of(view: Whitened, rng: np.random.Generator) -> "Estimator":
        effects = view.hierarchy.effects
        largest, count = effects.largest, effects.spans[-1].stop + view.starts.shape[1]
        others = effects.transposed[largest.size :].toarray()
        standardised = Standardised.of(view)
        falls = _falls(standardised)
        return Estimator(
            standardised,
            RowsByLevel.of(view.hierarchy.likelihood, largest, others),
            3 if largest.width == 1 else 8,
            random_words(count, rng) | np.uint64(1),
            _least_log_widths(standardised, falls),
            is_defensive=bool(falls[0].sum(axis=1).min() < _PLATEAU_FALL),
        )

    @property
    def cost(self) -> int:
        """Of one point, in rows."""
        return self.nodes * (1 + self.is_defensive) * self.standardised.shift.size

    def values(self, points: Array, seeds: Words | None = None) -> Array:
        return _log_estimates(self._by_block(points, seeds))

    def smooth(self, points: Array) -> Array:
        """With the same nodes at every point, and the smaller factors' effects at their mean."""
        return _log_estimates(self._by_block(points, self.keys[:1].repeat(len(points)), True))

    def effects(
        self, points: Array, rng: np.random.Generator, seeds: Words | None = None
    ) -> list[Array]:
        """For each factor, (q, B, levels). They go with the weights that `values` gave."""
        found = zip(*(nodes.effects(rng) for nodes in self._by_block(points, seeds)), strict=True)
        parts = [np.concatenate(each, axis=-1, dtype=float).mT for each in found]
        return self.standardised.approximation.effects.in_given_order(parts)

    def tuned(self, points: Array, rng: np.random.Generator) -> "Estimator | None":
        """The cheapest for each effective draw, judged at these points; None if all are noisy."""
        points = points.repeat(2, axis=0)
        seeds, tried = random_words(len(points), rng), []
        width = self.standardised.approximation.effects.largest.width
        # Nodes that cost less than all else that is done with a draw are as good as free.
        least = max(2 * width, _DRAW_COST / 4 / (self.cost / self.nodes))
        for nodes in [n for n in _NODE_COUNTS[:-1] if n >= min(least, 13)] + [_NODE_COUNTS[-1]]:
            values = (rule := replace(self, nodes=nodes)).values(points, seeds)
            gaps = values[::2] - values[1::2]
            # Capped, so that a single wild pair counts for little more than `_QUIET`.
            noise = np.minimum(gaps[~np.isnan(gaps)] ** 2 / 2, 4.0).mean()
            # Noise costs twice: it makes weights uneven, and a lattice cannot average it away.
            price = np.exp(2 * noise) * (rule.cost * (1 + 1 / nodes) + _DRAW_COST)
            tried.append((noise > _TOO_NOISY, price, rule, values))
            is_futile = len(tried) > 1 and price > tried[-2][1]
            if not noise > _QUIET or (is_futile and (noise < _TOO_NOISY or nodes >= 8 * width)):
                break
        is_noisy, _, rule, values = min(tried, key=lambda each: each[:2])
        if is_noisy or not (finite := np.flatnonzero(np.isfinite(values))[::4]).size:
            return None
        single = replace(rule, rows=self.rows.astype(np.float32), dtype=np.float32)
        slips = single.values(points[finite], seeds[finite]) - values[finite]
        return single if np.abs(slips).max() < _SINGLE_PRECISION_SLIP else rule

    def _by_block(
        self, points: Array, seeds: Words | None, is_smooth: bool = False
    ) -> Iterator[_Nodes]:
        approximation, count = self.standardised.approximation, len(self.keys) - points.shape[1]
        if seeds is None:
            # Without the last bits, in which two workings of one point may differ.
            seeds = (np.ascontiguousarray(points).view(np.uint64) >> 16) @ self.keys[count:]
        width = approximation.width + self.nodes * approximation.effects.largest.size // 2
        for at in blocks(len(points), min(width, HELD_VALUES // _FEWEST_POINTS), HELD_VALUES):
            yield self._nodes(points[at], self.keys[:count, None] * seeds[at], is_smooth)

    def _nodes(self, points: Array, words: Words, is_smooth: bool) -> _Nodes:
        standardised, dtype, bits = self.standardised, self.dtype, (words >> 32).astype(np.uint32)
        points, of_correlations = standardised.correlations.placed(points)
        effects, covariances = (
            standardised.approximation.effects,
            standardised.view.covariances(points),
        )
        largest, given = effects.largest, standardised.given(points, covariances)
        work.EFFECTS.charge(len(points) * self.nodes * largest.size)

        stretches = [
            np.exp(np.maximum(least - log_width, 0))
            for least, log_width in zip(self.log_widths, given.log_widths(), strict=True)
        ]

        z, log_weight = self._smaller_draws(bits[largest.size :], stretches[1:], is_smooth)
        x, log_factor = given.placed(np.vstack([z, points[:, : standardised.size].T]))
        whitened = standardised.with_coefficients(points, x)
        log_factor += standardised.log_prior(whitened)
        log_factor += log_weight + given.log_density_of_smaller(x)
        log_factor += small.log_diagonal(given.inverse_root).sum(axis=0)
        log_factor += of_correlations - largest.size * LOG_ROOT_TWO_PI

        shifts = bits[: largest.size].reshape(largest.width, largest.levels, -1)
        stretch, centres = stretches[0].astype(dtype), given.level_centres(x).astype(dtype)[:, None]
        t, log_masses = random_nodes(self.nodes, shifts, stretch)
        t += centres
        if self.is_defensive:
            t, log_masses = _with_defensive_nodes(t, centres, stretch, shifts, given.inverse_root)
        u, b = (
            small.times(small.transposed(matrix).astype(dtype)[:, :, None], t)
            for matrix in (given.inverse_root, given.half)
        )
        log_masses -= (u * u).sum(axis=0) / 2
        self.rows.add(log_masses, whitened.astype(dtype), b, x[: effects.rest].astype(dtype))
        return _Nodes(log_factor, log_masses, b, given.smaller_effects(x))

    def _smaller_draws(
        self, bits: Bits, stretches: list[Array], is_smooth: bool
    ) -> tuple[Array, Array]:
        """Standard normals, or a lone node at an open level; and minus their log density."""
        bits = np.full_like(bits, 2**31) if is_smooth else bits
        z = special.ndtri(uniforms(bits, np.float64))
        log_weights, start = z * z / 2 + LOG_ROOT_TWO_PI, 0
        others = self.standardised.approximation.effects.others
        for factor, least, stretch in zip(others, self.log_widths[1:], stretches, strict=True):
            levels = np.flatnonzero(least > -np.inf)
            for own in start + levels + factor.levels * np.arange(factor.width)[:, None]:
                nodes, weights = random_nodes(1, bits[None, own], stretch[levels])
                z[own], log_weights[own] = nodes[0, 0], weights[0]
            start += factor.size
        return z, log_weights.sum(axis=0)


def _with_defensive_nodes(
    t: Array, centres: Array, stretch: Array, shifts: Bits, inverse_root: Array
) -> tuple[Array, Array]:
    """More nodes t, for u = Rᵀ t about standard normal; and the weights of all, as one mixture."""
    count, root = t.shape[1], small.transposed(inverse_root).astype(t.dtype)[:, :, None]
    narrow = np.full_like(stretch, _DEFENSIVE_STRETCH)
    added = random_nodes(count, shifts, narrow)[0]
    to_t = small.transposed(small.lower_inverse(inverse_root)).astype(t.dtype)[:, :, None]
    t = np.hstack([t, small.times(to_t, added)])
    defensive = log_node_density(small.times(root, t), narrow) + small.log_diagonal(root)
    return t, -np.logaddexp(log_node_density(t - centres, stretch), defensive) - math.log(count)


def _falls(standardised: Standardised) -> list[Array]:
    """For each factor, the largest first."""
    view, start, found = standardised.view, standardised.view.starts[:1], []
    effects, covariances = view.hierarchy.effects, view.covariances(start)
    rows = ShiftedRows.at(view.hierarchy.likelihood, start)
    for f in effects.order:
        reach = _FAR_OUT * np.sqrt(np.trace(covariances[f]).item() + view.marginal.noise[f])
        found.append(falls_far_out(rows, standardised.shift, effects.factors[f], reach))
    return found


def _least_log_widths(standardised: Standardised, falls: list[Array]) -> list[Array]:
    start = standardised.view.starts[:1]
    log_widths = standardised.given(start, standardised.view.covariances(start)).log_widths()
    return [
        np.where(
            own.min(axis=0)[:, None] < _OPEN_FALL, width.clip(max=np.log(_OPEN_WIDTH)), -np.inf
        )
        for own, width in zip(falls, log_widths, strict=True)
    ]


def _log_estimates(parts: Iterator[_Nodes]) -> Array:
    total = np.concatenate([nodes.log_estimate() for nodes in parts])
    return np.where(total < np.inf, total, -np.inf)


def random_words(count: int, rng: np.random.Generator) -> Words:
    return rng.integers(2**64, size=count, dtype=np.uint64)


def sample_pseudo_marginal(
    view: Whitened, goal: Goal, rng: np.random.Generator, with_effects: bool
) -> Posterior | None:
    """None where the estimate is too noisy, or no proposal covers the posterior."""
    first = Estimator.of(view, rng)
    sampler = first.standardised.sampler(first.smooth)
    if (rule := first.tuned(sampler.spread_points(TRIALS, rng), rng)) is None:
        return None
    if rule.nodes > 2 * first.nodes:
        # Levels that need so many nodes have cliffs, which leave false modes under a few.
        sampler = first.standardised.sampler(replace(first, nodes=3 * rule.nodes).smooth)
    if (drawn := rule.standardised.sample(sampler, rule.values, rule.cost, goal, rng)) is None:
        return None
    found, points = drawn
    if not with_effects:
        return found
    has_room = len(points) <= capacity(len(rule.keys))
    return replace(found, latent=rule.effects(points, rng)) if has_room else None
