"""Monte Carlo error of Markov chains, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

Series are (m, chains, length) arrays, of an even length.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, special

from estimand.core.engines.diagnostics.ranking import RankedDraws
from estimand.core.engines.diagnostics.replicates import Accuracy
from estimand.core.engines.draws import Draws
from estimand.core.numerics.arrays import Array

# For chains up to this length, all products of two draws cost less than Fourier transforms.
_SHORT = 64
# From so many chains, the spread of their means shows what the autocorrelations of short ones miss.
_MANY_CHAINS = 32


def chain_accuracy(values: Array, centred: Array, ranking: RankedDraws, draws: Draws) -> Accuracy:
    """MCSE of the mean, bulk and tail ESS, and rank-normalised split R-hat, of (m, N) draws.

    R-hat compares nests, each the chains that set out from one point (Margossian and others,
    2024): between single chains it would stay high for as long as they are short.
    """
    count, total = values.shape
    nested = (count, draws.runs // draws.nest, draws.nest, 2, -1)
    middle = ranking.values[:, (total - 1) // 2 : total // 2 + 1].mean(axis=1, keepdims=True)
    sd = np.sqrt(np.vecdot(centred, centred) / (total - 1))
    series = np.empty((4, count, total), dtype=np.float32)
    series[0], series[1] = _normal_scores(ranking), centred / sd[:, None]
    series[2:] = values <= ranking.values.T[[int(q * (total - 1)) for q in (0.05, 0.95)], :, None]
    folded = _normal_scores(RankedDraws.of(np.abs(values - middle), draws.weights))
    r_hat = np.fmax(_r_hat(series[0].reshape(nested)), _r_hat(folded.reshape(nested)))
    sizes = effective_size(series.reshape(4 * count, 2 * draws.runs, -1))
    bulk, of_mean, low, high = sizes.reshape(4, count)
    mcse = sd / np.sqrt(of_mean)
    if draws.runs >= _MANY_CHAINS:
        means = centred.reshape(count, draws.runs, -1).mean(axis=2)
        mcse = np.maximum(mcse, means.std(axis=1, ddof=1) / np.sqrt(draws.runs))
    return Accuracy(mcse, bulk, np.minimum(low, high), r_hat)


def effective_size(series: Array) -> Array:
    """N / (1 + 2 Σ ρₜ), summed over Geyer's initial monotone sequence; N for a constant."""
    count, chains, length = series.shape
    means = series @ np.full(length, 1 / length, dtype=series.dtype)
    covariance = _lagged_products(series, means) / (chains * length)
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


def _lagged_products(series: Array, means: Array) -> Array:
    """Σ (x[c, i] − mean[c]) (x[c, i + t] − mean[c]) over chains c and places i, for each lag t."""
    count, _, length = series.shape
    if length <= _SHORT:
        products = (series.mT @ series).astype(float)
        products -= products.mean(axis=1, keepdims=True)
        products -= products.mean(axis=2, keepdims=True)
        # In rows of 2 length + 1, each diagonal of the padded products is a column.
        padded = np.zeros((count, length + 1, 2 * length))
        padded[:, :length, :length] = products
        skewed = padded.reshape(count, -1)[:, : length * (2 * length + 1)]
        return skewed.reshape(count, length, -1)[:, :, :length].sum(axis=1)
    padding = 2 * fft.next_fast_len(length, real=True)
    spectrum = fft.rfft(series - means[:, :, None], padding).view(np.float32)
    power = np.einsum("mcf,mcf->mf", spectrum, spectrum).astype(float)
    return fft.irfft(power[:, ::2] + power[:, 1::2])[:, :length]


def _r_hat(scores: Array) -> Array:
    """Between the first and second halves of each nest, for (m, nests, chains, 2, length)."""
    count, nests, chains, _, length = scores.shape
    size, flat = chains * length, scores.reshape(count, -1)
    totals = scores.reshape(-1, length) @ np.ones(length, dtype=scores.dtype)
    means = totals.reshape(scores.shape[:4]).sum(axis=2, dtype=float).reshape(count, -1) / size
    within = (np.vecdot(flat, flat) / (2 * nests) - size * (means**2).mean(axis=1)) / (size - 1)
    return np.sqrt((size - 1) / size + means.var(axis=1, ddof=1) / np.maximum(within, 1e-12))


def _normal_scores(ranking: RankedDraws) -> Array:
    """Φ⁻¹((rank − ⅜) / (N + ¼)) in the draws' own order; equal values share their mean rank."""
    count, total = ranking.order.shape
    table, scores = _blom_scores(total), np.empty((count, total), dtype=np.float32)
    of_whole_ranks = table[::2].copy()
    for row, order in zip(scores, ranking.order, strict=True):
        row[order] = of_whole_ranks
    if ranking.crowded.size:
        places = (ranking.mid_ranks()[ranking.crowded] * (2 * total) - 0.5).astype(np.intp)
        scores[ranking.crowded[:, None], ranking.order[ranking.crowded]] = table.take(places)
    return scores


@lru_cache(maxsize=1)
def _blom_scores(total: int) -> Array:
    """For the ranks 1, 1½, 2, …."""
    ranks = np.arange(2, 2 * total + 1) / 2
    return special.ndtri((ranks - 3 / 8) / (total + 1 / 4)).astype(np.float32)
