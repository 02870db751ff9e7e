"""From draws of some quantities to their posterior summaries and Monte Carlo errors."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import cache

import numpy as np

from estimand.core import work
from estimand.core.engines.diagnostics.chains import chain_accuracy
from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.diagnostics.replicates import replicate_accuracy
from estimand.core.engines.diagnostics.smoothing import smoothed
from estimand.core.engines.diagnostics.tails import NO_MEAN, NO_VARIANCE, tail_shape
from estimand.core.engines.draws import Draws, DrawSummary
from estimand.core.numerics.arrays import Array, Mask, blocks
from estimand.core.numerics.special import expit

# Mass that a few thousand independent draws would not meet.
NEGLIGIBLE_MASS = 1e-5
# Mass that moves a 2.5% quantile by less than its Monte Carlo error at an ESS of 2,000.
_UNSEEN_BY_QUANTILES = 0.0025
_DOUBTFUL = (0.3, 1.5)  # shapes that noise could carry across either limit
# Moments leave out this much of each tail. Defensive draws reach so far that a weight of 1e-200 can
# meet a value of 1e300, as the mean of a Weibull does when its shape nears 0.
CLIPPED = 1e-6
# Pairs of probabilities: the ends of the bulk, of the tails, and of what moments take in.
_SCREEN = np.array([0.05, 0.95, 0.0005, 0.9995, CLIPPED, 1 - CLIPPED])
# The 0.05% quantile lies 2 times as far out as the 5% one if normal, and 3.0 if exponential.
_LIGHT_REACH = 3.5
# In widths of the bulk: how far out a draw must lie to be examined, and the most that one may move
# the mean. Nor may one make up half of the variance.
_FAR_DRAW, _MOST_INFLUENCE = 20.0, 0.1

# Summarised at a time: more would leave the cache, and fewer would repeat some 200 calls.
_BLOCK_VALUES = 2**16

# How the mass outside an HDI may be split between its tails.
_LOGITS = np.linspace(-8, 8, 129)
_SPLITS = expit(_LOGITS)
_SECTIONS = np.cumsum([3, len(_SCREEN), 2 * len(_SPLITS)]).tolist()


@np.errstate(all="ignore")
def summarise(
    values: Array,
    draws: Draws,
    level: float,
    quantiles: Sequence[float] = (),
    bounded: Mask | None = None,
    far_draws: Callable[[int], tuple[Array, Array]] | None = None,
) -> DrawSummary:
    """Summarise each column of `values` (N, m), leaving out moments that its tails rule out.

    Columns marked `bounded` keep their moments. `far_draws` gives a column's values and weights
    from further into the tails, and is called only where these draws leave a moment in doubt.
    """
    work.SUMMARY.charge(values.size)
    total, count = values.shape
    outside = 1 - level
    lows = outside * _SPLITS
    central = [0.5, outside / 2, 1 - outside / 2]
    probabilities = np.concatenate((central, _SCREEN, lows, lows + level, quantiles))
    bounded = np.zeros(count, dtype=bool) if bounded is None else bounded
    parts = []
    for part in blocks(max(count, 1), total, _BLOCK_VALUES):
        own = draws if draws.weights.ndim == 1 else replace(draws, weights=draws.weights[part])
        rows = np.ascontiguousarray(values.T[part], float)
        parts.append(_summarise(rows, own, probabilities, bounded[part]))
    found = parts[0]
    if len(parts) > 1:
        names = (field.name for field in fields(DrawSummary))
        found = DrawSummary(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in names)
        )
    shape = found.tail_shape
    if far_draws is not None:
        for column in np.flatnonzero((shape > _DOUBTFUL[0]) & (shape < _DOUBTFUL[1])).tolist():
            far, weights = far_draws(column)
            ranking = RankedDraws.of(without_strays(far[None], weights)[0], weights)
            (deeper,) = tail_shape(ranking, found.median[[column]], np.ones((1, 2), dtype=bool))
            shape[column] = shape[column] if np.isnan(deeper) else deeper
    return within_tails(found, shape)


def within_tails(found: DrawSummary, shape: Array) -> DrawSummary:
    """Without the moments that tails of this Pareto shape rule out."""
    no_variance = (shape > NO_VARIANCE) | ~np.isfinite(found.sd)
    return replace(
        found,
        mean=np.where(shape > NO_MEAN, np.nan, found.mean),
        sd=np.where(no_variance, np.nan, found.sd),
        mcse=np.where(no_variance, np.nan, found.mcse),
    )


def _summarise(values: Array, draws: Draws, probabilities: Array, bounded: Mask) -> DrawSummary:
    weights = draws.weights
    undefined: Array = np.zeros(len(values))
    if not np.isfinite(values.sum()):
        values, undefined = without_strays(values, weights)
    ranking = RankedDraws.of(values, weights)
    found = ranking.quantiles(probabilities)
    central, screen, candidates, asked = np.split(found, _SECTIONS, axis=1)
    median, bulk, tails, limits = central[:, :1], screen[:, :2], screen[:, 2:4], screen[:, 4:]
    centred = values.clip(limits[:, :1], limits[:, 1:])
    centred -= median
    excess = np.vecdot(centred, weights)
    centred -= excess[:, None]
    mean, sd = median[:, 0] + excess, np.sqrt(np.vecdot(centred * weights, centred))
    width, farthest = bulk[:, 1] - bulk[:, 0], np.abs(limits - median).max(axis=1)
    for row in np.flatnonzero((farthest > _FAR_DRAW * width) & (width > 0) & ~bounded):
        own = np.broadcast_to(weights, values.shape)[row]
        mean[row], sd[row] = _unless_one_draw_decides(
            mean[row], sd[row], centred[row], own, width[row]
        )
    mean[undefined > NEGLIGIBLE_MASS] = sd[undefined > NEGLIGIBLE_MASS] = np.nan
    may_be_heavy = np.abs(tails - median) > _LIGHT_REACH * np.abs(bulk - median)

    if draws.kind == "chains":
        accuracy = chain_accuracy(values, centred, ranking, draws)
    else:
        accuracy = replicate_accuracy(centred, ranking, draws)
    if draws.kind == "lattices":
        reported = np.delete(probabilities, np.s_[_SECTIONS[0] : _SECTIONS[2]])
        rough, ess = np.hstack((central, asked)), np.minimum(accuracy.ess_bulk, accuracy.ess_tail)
        central, asked = np.split(smoothed(ranking, reported, rough, ess), _SECTIONS[:1], axis=1)
    # An event that no draw met may still have the probability of one draw.
    one_draw = np.vecdot(weights, weights)
    summary = DrawSummary(
        mean=mean,
        sd=sd,
        median=central[:, 0],
        interval=central[:, 1:],
        hdi=_shortest(candidates.reshape(-1, 2, len(_SPLITS))),
        quantiles=asked,
        mcse=np.where(bounded & (sd == 0), one_draw, accuracy.mcse),
        ess_bulk=accuracy.ess_bulk,
        ess_tail=accuracy.ess_tail,
        r_hat=accuracy.r_hat,
        tail_shape=tail_shape(ranking, median[:, 0], may_be_heavy & ~bounded[:, None]),
    )
    if (void := undefined > _UNSEEN_BY_QUANTILES).any():
        for field in fields(DrawSummary):
            getattr(summary, field.name)[void] = np.nan
    return summary


def _unless_one_draw_decides(
    mean: float, sd: float, centred: Array, weights: Array, width: float
) -> tuple[float, float]:
    """A moment that rests on one far draw is unknown, whatever the shape of the tail before it."""
    influence = np.abs(centred) * weights
    if influence.max() > _MOST_INFLUENCE * width:
        return np.nan, np.nan
    return mean, np.nan if (influence * np.abs(centred)).max() > sd**2 / 2 else sd


def without_strays(values: Array, weights: Array) -> tuple[Array, Array]:
    """NaN, and infinities of negligible mass, replaced by a typical value; and NaN's mass."""
    missing, finite = np.isnan(values), np.isfinite(values)
    typical = values[np.arange(len(values)), (finite * weights).argmax(axis=1)]
    is_slight = np.vecdot(~finite, weights) < NEGLIGIBLE_MASS
    stray = missing | ~finite & is_slight[:, None] | (weights == 0)
    return np.where(stray, np.nan_to_num(typical)[:, None], values), np.vecdot(missing, weights)


def _shortest(ends: Array) -> Array:
    """The shortest of each row's candidate intervals, (m, 2, candidates).

    The least of many noisy widths lands far from the true one, so widths are smoothed first,
    unless they jump, as they do between modes or discrete values.
    """
    each, widths = np.arange(len(ends)), np.fmin(ends[:, 1] - ends[:, 0], 1e300)
    least = widths.min(axis=1)
    smooth = (np.minimum(widths, 3 * least[:, None]) @ _smoother()).argmin(axis=1)
    return ends[
        each, :, np.where(widths[each, smooth] <= 1.03 * least, smooth, widths.argmin(axis=1))
    ]


@cache
def _smoother() -> Array:
    """Local quadratic regression over the splits' logits, as a matrix."""
    gaps = np.subtract.outer(_LOGITS, _LOGITS)
    powers = gaps[:, None] ** np.arange(3)[:, None]
    weighted = powers * np.exp(-((gaps[:, None] / 0.8) ** 2) / 2)
    return np.linalg.solve(weighted @ powers.mT, weighted)[:, 0].T
