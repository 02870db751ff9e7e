"""From draws of some quantities to their posterior summaries and Monte Carlo errors."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from service.core.arrays import Array, Mask, blocks
from service.core.engines.sampling.chains import chain_accuracy
from service.core.engines.sampling.draws import Draws, Summary
from service.core.engines.sampling.ranking import Ranking
from service.core.engines.sampling.replicates import replicate_accuracy
from service.core.engines.sampling.tails import tail_shape

# Mass that a few thousand independent draws would not meet.
_NEGLIGIBLE = 1e-5
# A little under 1 and ½, since the commonest heavy tails lie exactly there.
_NO_MEAN, _NO_VARIANCE = 0.8, 0.43
_SCREEN = np.array([0.0005, 0.05, 0.95, 0.9995])
_LIGHT_REACH = 3.5

# How the mass outside an HDI may be split between its tails. Widths are smoothed over this grid,
# since the least of many noisy widths lands far from the true one.
_LOGITS = np.linspace(-8, 8, 81)
_SPLITS = 1 / (1 + np.exp(-_LOGITS))
_SMOOTHER = np.exp(-((np.subtract.outer(_LOGITS, _LOGITS) / 0.4) ** 2) / 2).round(4)
_SMOOTHER /= _SMOOTHER.sum(axis=0)


@np.errstate(all="ignore")
def summarise(
    values: Array,
    draws: Draws,
    level: float,
    quantiles: Sequence[float] = (),
    bounded: Mask | None = None,
) -> Summary:
    """Summarise each column of `values` (N, m); those marked `bounded` keep their moments."""
    total, count = values.shape
    outside = 1 - level
    lows = outside * _SPLITS
    central = [0.5, outside / 2, 1 - outside / 2]
    probabilities = np.concatenate((central, _SCREEN, lows, lows + level, quantiles))
    bounded = np.zeros(count, dtype=bool) if bounded is None else bounded
    parts = [
        _summarise(np.ascontiguousarray(values.T[part], float), draws, probabilities, bounded[part])
        for part in blocks(max(count, 1), total, 2**14)
    ]
    if len(parts) == 1:
        return parts[0]
    names = (field.name for field in fields(Summary))
    return Summary(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def _summarise(values: Array, draws: Draws, probabilities: Array, bounded: Mask) -> Summary:
    weights = draws.weights
    undefined = np.zeros(len(values), dtype=bool)
    if not np.isfinite(values.sum()):
        values, undefined = _without_strays(values, weights)
    ranking = Ranking.of(values, weights)
    found = ranking.quantiles(probabilities)
    median, ends = found[:, 0], 7 + 2 * len(_SPLITS)
    centred = values - median[:, None]
    excess = centred @ weights
    centred -= excess[:, None]
    sd = np.sqrt(np.vecdot(centred * weights, centred))
    if draws.kind == "chains":
        accuracy = chain_accuracy(values, centred, ranking, draws.runs)
    else:
        accuracy = replicate_accuracy(centred, ranking, draws)
    shape = _heavier_tail(ranking, median, found[:, 3:7], bounded)
    has_variance = (shape < _NO_VARIANCE) & np.isfinite(sd)
    summary = Summary(
        mean=np.where(shape < _NO_MEAN, median + excess, np.nan),
        sd=np.where(has_variance, sd, np.nan),
        median=median,
        interval=found[:, 1:3],
        hdi=_shortest(found[:, 7:ends].reshape(-1, 2, len(_SPLITS))),
        quantiles=found[:, ends:],
        mcse=np.where(has_variance, accuracy.mcse, np.nan),
        ess_bulk=accuracy.ess_bulk,
        ess_tail=accuracy.ess_tail,
        r_hat=accuracy.r_hat,
    )
    if undefined.any():
        for field in fields(Summary):
            getattr(summary, field.name)[undefined] = np.nan
    return summary


def _without_strays(values: Array, weights: Array) -> tuple[Array, Mask]:
    """Replace NaN, and infinities of negligible mass, by a typical value.

    A quantity that is NaN on more than negligible mass has no posterior, and is marked so.
    """
    missing, finite = np.isnan(values), np.isfinite(values)
    typical = values[np.arange(len(values)), (finite * weights).argmax(axis=1)]
    stray = missing | ~finite & (~finite @ weights < _NEGLIGIBLE)[:, None] | (weights == 0)
    return np.where(stray, np.nan_to_num(typical)[:, None], values), missing @ weights > _NEGLIGIBLE


def _shortest(ends: Array) -> Array:
    """The shortest of each row's candidate intervals, (m, 2, candidates)."""
    widths = np.fmin(ends[:, 1] - ends[:, 0], 1e300)
    return ends[np.arange(len(ends)), :, (widths @ _SMOOTHER).argmin(axis=1)]


def _heavier_tail(ranking: Ranking, median: Array, marks: Array, bounded: Mask) -> Array:
    """The Pareto shape of the heavier tail; 0 where the far quantiles show both to be light."""
    reach = np.abs(marks - median[:, None])
    suspect = (reach[:, [0, 3]] > _LIGHT_REACH * reach[:, 1:3]) & ~bounded[:, None]
    shape = np.zeros(len(median))
    if not suspect.any():
        return shape
    outer = ranking.values.shape[1] // 4
    for side, inwards in enumerate((np.s_[:outer], np.s_[: -outer - 1 : -1])):
        rows = np.flatnonzero(suspect[:, side])
        if rows.size:
            distances = np.abs(ranking.values[rows, inwards] - median[rows, None])
            found = tail_shape(distances, ranking.weights[rows, inwards])
            shape[rows] = np.maximum(shape[rows], found)
    return shape
