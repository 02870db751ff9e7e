"""The evidence from posterior draws, by bridge sampling (Meng and Wong, 1996)."""

import numpy as np
from scipy import special

from service.core.arrays import Array, blocks
from service.core.engines.sampling.density import Density
from service.core.engines.sampling.mixture import Mixture

_MAX_DRAWS = 16_384
# Past this the two samples hardly overlap, and the error formula itself cannot be trusted.
_LARGEST_ERROR = 0.5


def bridge_evidence(
    density: Density, proposal: Mixture, points: Array, values: Array, rng: np.random.Generator
) -> tuple[float, float]:
    """log Z and its standard error, from chains of points (C, n, k) and their log densities.

    With r = p / q and equal sample sizes, Z solves mean_q r / (r + Z) = mean_p Z / (r + Z).
    The proposal q must have been fitted to other draws than these.
    """
    chains, length, size = points.shape
    stride = -(-chains * length // _MAX_DRAWS)
    points, values = points[:, ::stride].reshape(-1, size), values[:, ::stride].ravel()
    own, fresh = np.empty_like(values), np.empty_like(values)
    for part in blocks(len(points), size, 2**19):
        own[part] = values[part] - proposal.log_density(points[part])
        drawn = proposal.draw(rng.random((size + 1, part.stop - part.start)))
        fresh[part] = density.log_ratios(drawn, proposal.log_density(drawn))
    log_evidence = float(np.median(own))
    for _ in range(200):
        above, below = special.expit(fresh - log_evidence), special.expit(log_evidence - own)
        step = np.log(above.mean() / below.mean())
        log_evidence += step
        if not abs(step) > 1e-5:
            break
    by_chain = below.reshape(chains, -1).mean(axis=1)
    error = np.sqrt(
        above.var() / above.mean() ** 2 / len(above)
        + by_chain.var(ddof=1) / below.mean() ** 2 / chains
    )
    return (log_evidence, float(error)) if error < _LARGEST_ERROR else (np.nan, np.nan)
