"""Monte Carlo error of Markov chains, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

Series are (m, chains, length) arrays, of an even length.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, special

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.diagnostics.replicates import Accuracy
from estimand.core.engines.draws import Draws
from estimand.core.numerics.arrays import Array, Mask

# For chains up to this length, all products of two draws cost less than Fourier transforms.
_SHORT = 48


def chain_accuracy(values: Array, centred: Array, ranking: RankedDraws, draws: Draws) -> Accuracy:
    """MCSE of the mean, bulk and tail ESS, and rank-normalised split R-hat, of (m, N) draws.

    R-hat compares nests, each the chains that set out from one point (Margossian and others,
    2024): between single chains it would stay high for as long as they are short.
    """
    count, total = values.shape
    halves = (count, 2 * draws.runs, -1)
    nested = (count, draws.runs // draws.nest, draws.nest, 2, -1)
    middle = ranking.values[:, (total - 1) // 2 : total // 2 + 1].mean(axis=1, keepdims=True)
    scores = _normal_scores(ranking)
    folded = _normal_scores(RankedDraws.of(np.abs(values - middle), draws.weights))
    r_hat = np.fmax(_r_hat(scores.reshape(nested)), _r_hat(folded.reshape(nested)))
    low, high = (
        effective_size((values <= ranking.values[:, [int(q * (total - 1))]]).reshape(halves))
        for q in (0.05, 0.95)
    )
    sd = np.sqrt(np.vecdot(centred, centred) / (total - 1))
    mcse = sd / np.sqrt(effective_size((centred / sd[:, None]).reshape(halves)))
    bulk = effective_size(scores.reshape(halves))
    return Accuracy(mcse, bulk, np.minimum(low, high), r_hat)


def effective_size(series: Array | Mask) -> Array:
    """N / (1 + 2 Σ ρₜ), summed over Geyer's initial monotone sequence; N for a constant."""
    count, chains, length = series.shape
    series = series.astype(np.float32)
    means = series @ np.full(length, 1 / length, dtype=np.float32)
    covariance = _lagged_products(series - means[:, :, None]) / (chains * length)
    pooled = covariance[:, :1] + means.var(axis=1, ddof=1)[:, None]
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / pooled
    rho[:, 0] = 1
    lags = (length - 1) // 2 * 2
    pairs = rho[:, :lags:2] + rho[:, 1:lags:2]
    ended = ~(pairs > 0)
    ended[:, -1] = True
    stop, each = ended.argmax(axis=1), np.arange(count)
    summed = np.arange(pairs.shape[1]) < stop[:, None]
    even = rho[each, 2 * stop]
    time = 2 * np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=summed) - 1
    time += np.where(pairs[each, stop] >= 0, even, np.maximum(even, 0))
    total = chains * length
    return np.where(pooled[:, 0] > 1e-12, total / np.maximum(time, 1 / np.log10(total)), total)


def _lagged_products(series: Array) -> Array:
    """Σ x[c, i] x[c, i + t] over chains c and places i, for each lag t."""
    count, _, length = series.shape
    if length <= _SHORT:
        products = (series.mT @ series).reshape(count, -1)
        lags = np.subtract.outer(np.arange(length), np.arange(length)).ravel()
        lags = np.where(lags < 0, length, lags) + (length + 1) * np.arange(count)[:, None]
        sums = np.bincount(lags.ravel(), products.ravel()).astype(float)
        return sums.reshape(count, -1)[:, :length]
    spectrum = fft.rfft(series, 2 * fft.next_fast_len(length, real=True)).view(np.float32)
    power = np.einsum("mcf,mcf->mf", spectrum, spectrum).astype(float)
    return fft.irfft(power[:, ::2] + power[:, 1::2])[:, :length]


def _r_hat(scores: Array) -> Array:
    """Between the first and second halves of each nest, for (m, nests, chains, 2, length)."""
    count, nests, chains, _, length = scores.shape
    size, flat = chains * length, scores.reshape(count, -1)
    means = (scores.reshape(-1, length) @ np.ones(length)).reshape(scores.shape[:4]).sum(axis=2)
    means = means.reshape(count, 2 * nests) / size
    within = (np.vecdot(flat, flat) / (2 * nests) - size * (means**2).mean(axis=1)) / (size - 1)
    return np.sqrt((size - 1) / size + means.var(axis=1, ddof=1) / np.maximum(within, 1e-12))


def _normal_scores(ranking: RankedDraws) -> Array:
    """Φ⁻¹((rank − ⅜) / (N + ¼)) in the draws' own order; equal values share their mean rank."""
    count, total = ranking.order.shape
    table, scores = _blom_scores(total), np.empty((count, total))
    for row, order in zip(scores, ranking.order, strict=True):
        row[order] = table[::2]
    if ranking.crowded.size:
        places = (ranking.mid_ranks()[ranking.crowded] * (2 * total) - 0.5).astype(np.intp)
        scores[ranking.crowded[:, None], ranking.order[ranking.crowded]] = table.take(places)
    return scores


@lru_cache(maxsize=1)
def _blom_scores(total: int) -> Array:
    """For the ranks 1, 1½, 2, …."""
    return special.ndtri((np.arange(2, 2 * total + 1) / 2 - 3 / 8) / (total + 1 / 4))
