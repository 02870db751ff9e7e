"""Monte Carlo error of Markov chains, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

Series are (m, chains, length) arrays, of an even length.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, special

from service.core.arrays import Array, Mask
from service.core.engines.sampling.ranking import Ranking
from service.core.engines.sampling.replicates import Accuracy


def chain_accuracy(values: Array, centred: Array, ranking: Ranking, chains: int) -> Accuracy:
    """MCSE of the mean, bulk and tail ESS, and rank-normalised split R-hat, of (m, N) draws."""
    count, total = values.shape
    halves = (count, 2 * chains, -1)
    middle = ranking.values[:, (total - 1) // 2 : total // 2 + 1].mean(axis=1, keepdims=True)
    folded = Ranking.of(np.abs(values - middle), ranking.weights[0])
    scores = _normal_scores(ranking).reshape(halves)
    r_hat = np.fmax(_r_hat(scores), _r_hat(_normal_scores(folded).reshape(halves)))
    low, high = (
        effective_size((values <= ranking.values[:, [int(q * (total - 1))]]).reshape(halves))
        for q in (0.05, 0.95)
    )
    sd = np.sqrt(np.vecdot(centred, centred) / (total - 1))
    mcse = sd / np.sqrt(effective_size((centred / sd[:, None]).reshape(halves)))
    r_hat = np.where(np.isnan(r_hat), 1.0, r_hat)
    return Accuracy(mcse, effective_size(scores), np.minimum(low, high), r_hat)


def effective_size(series: Array | Mask) -> Array:
    """N / (1 + 2 Σ ρₜ), summed over Geyer's initial monotone sequence; N for a constant."""
    count, chains, length = series.shape
    series = series.astype(np.float32)
    means = series.mean(axis=2)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(series - means[:, :, None], padded).view(np.float32)
    power = np.einsum("mcf,mcf->mf", spectrum, spectrum).astype(float)
    covariance = fft.irfft(power[:, ::2] + power[:, 1::2], padded)[:, :length] / (chains * length)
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


def _r_hat(series: Array) -> Array:
    length = series.shape[2]
    means = series.sum(axis=2) / length
    within = (np.vecdot(series, series) - length * means**2).mean(axis=1) / (length - 1)
    return np.sqrt((length - 1) / length + means.var(axis=1, ddof=1) / within)


def _normal_scores(ranking: Ranking) -> Array:
    """Φ⁻¹((rank − ⅜) / (N + ¼)) in the draws' own order; equal values share their mean rank."""
    count, total = ranking.order.shape
    ordered = _blom_scores(total).take((ranking.mid_ranks() * (2 * total) - 0.5).astype(np.intp))
    scores = np.empty(count * total)
    scores[ranking.order + np.arange(0, count * total, total)[:, None]] = ordered
    return scores


@lru_cache(maxsize=1)
def _blom_scores(total: int) -> Array:
    """For the ranks 1, 1½, 2, …."""
    return special.ndtri((np.arange(2, 2 * total + 1) / 2 - 3 / 8) / (total + 1 / 4))
