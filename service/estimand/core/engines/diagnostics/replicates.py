"""Monte Carlo error of weighted draws that come in independent runs."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.draws import Draws
from estimand.core.numerics.arrays import Array

# Ranks are binned for speed. Forty bins put an edge at 5% and at 95%, where tail ESS is measured.
_BINS = 40
_RANKS = (np.arange(_BINS) + 0.5) / _BINS
_NORMAL_SCORES = special.ndtri(_RANKS)
_FOLDED_SCORES = special.ndtri(np.abs(2 * _RANKS - 1))
_SCORES = np.stack((_NORMAL_SCORES, _FOLDED_SCORES, _RANKS < 0.05, _RANKS > 0.95), axis=1)
# A variance of scores below this is rounding: the quantity is constant.
_TINY = 1e-12


@dataclass(frozen=True, slots=True)
class Accuracy:
    """For each of m quantities."""

    mcse: Array
    ess_bulk: Array
    ess_tail: Array
    r_hat: Array


def error_variance(run_totals: Array, if_independent: Array, draws: Draws) -> Array:
    """Variance of a weighted mean, from each run's Σ w (f − f̄), on the last axis.

    The runs' own variance is raised by its standard error, so that luck cannot stop a sampler,
    and capped by Σ w² (f − f̄)², which is what independent draws would give.
    """
    if draws.kind == "independent":
        return if_independent
    freedom = draws.runs - 1
    between = np.vecdot(run_totals, run_totals) * draws.runs / freedom
    return np.minimum(between * (1 + np.sqrt(2 / freedom)), if_independent)


def replicate_accuracy(centred: Array, ranking: RankedDraws, draws: Draws) -> Accuracy:
    """MCSE of the mean, and the ESS and R-hat of ranks: ESS = variance / error variance.

    Ranks are binned, so that every figure comes from one small table of weights by run and bin.
    """
    count, length = centred.shape
    run = np.arange(length) * draws.runs // length
    starts = run.searchsorted(np.arange(draws.runs))
    terms = centred * draws.weights
    totals = np.add.reduceat(terms, starts, axis=1)
    mcse = np.sqrt(error_variance(totals, np.vecdot(terms, terms), draws))

    bins = (ranking.mid_ranks() * (_BINS - 1e-6)).astype(np.intp)
    bins += np.arange(0, count * _BINS, _BINS)[:, None]
    squares = np.bincount(bins.ravel(), (ranking.weights**2).ravel(), count * _BINS)
    squares = squares.reshape(count, _BINS)
    bins += (run * (count * _BINS)).take(ranking.order)
    table = np.bincount(bins.ravel(), ranking.weights.ravel(), draws.runs * count * _BINS)
    table = table.reshape(draws.runs, count, _BINS).transpose(1, 0, 2)
    mass = table.sum(axis=1)
    scores = _SCORES - (mass @ _SCORES)[:, None]
    spread = scores**2
    variance = np.vecmat(mass, spread)
    totals = (table @ scores).mT
    if_independent = np.vecmat(squares, spread)
    error = error_variance(totals, if_independent, draws)
    # No lattice places a quantile better than to about one draw in each run.
    ess = np.minimum(variance / error, length**2 / draws.runs)
    ess = np.where(variance > _TINY, ess, np.nan)
    bulk = np.where(variance[:, 0] > _TINY, ess[:, 0], 1 / squares.sum(axis=1))
    tail = np.fmin(ess[:, 2], ess[:, 3])

    between = (totals**2 / np.maximum(table.sum(axis=2)[:, None], _TINY)).sum(axis=2)
    within = variance - between + draws.runs * if_independent
    r_hat = np.where(variance > _TINY, np.sqrt(variance / within), 1.0)[:, :2].max(axis=1)
    return Accuracy(mcse, bulk, np.where(np.isnan(tail), bulk, tail), r_hat)
