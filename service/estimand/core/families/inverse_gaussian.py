"""The inverse Gaussian family: f(x) = √(shape / (2π x³)) exp(−shape (x − mu)² / (2 mu² x)).

It is written on y = log x, and its arguments are log mu and log shape. It has only the methods that
every family must have, so it is the one to copy.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from scipy import special

from estimand.core.families.base.family import Family, Start
from estimand.core.families.base.parameter import RECIPROCAL_PRIOR, Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import POSITIVE
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import LOG
from estimand.core.numerics.special import LOG_ROOT_TWO_PI, log1mexp, patch

# Where the scores differ by less than this share, the upper tail's two terms leave only ten digits,
# and a slope gives as many.
_CANCELS = 1e-5
# Past this, the slope of erfcx cancels too, and two terms of its series give those ten digits.
_FAR_SCORE = 1e3


class InverseGaussian(Family):
    name = "inverse_gaussian"
    density = "√(shape / (2π x³)) exp(−shape (x − mu)² / (2 mu² x))"
    scipy = "invgauss(mu=mu / shape, scale=shape)"
    r = "statmod::dinvgauss(x, mean = mu, shape = shape)"
    parameters = (
        # Jeffreys's mu^(−3/2). The likelihood levels off as mu grows, so 1 / mu would be improper.
        Parameter(
            "mu", LOG, {"family": "inverse_gamma", "shape": 0.5, "scale": 0.0, "over": "log"}
        ),
        Parameter("shape", LOG, RECIPROCAL_PRIOR),
    )
    support = POSITIVE
    transform = LOG
    regressed = "mu"
    regression_link = "log"
    # A row far below its mean costs no more than shape / 2x, however far that is.
    tolerates_far_rows = levels_off = True

    def log_density(self, y: Array, log_mu: Array, log_shape: Array) -> Array:
        a, _ = _scores(y, log_mu, log_shape)
        return (log_shape - y - a * a) / 2 - LOG_ROOT_TWO_PI

    def log_cdf(self, y: Array, log_mu: Array, log_shape: Array) -> Array:
        return _log_tail(*_scores(y, log_mu, log_shape), upper=False)

    def log_sf(self, y: Array, log_mu: Array, log_shape: Array) -> Array:
        return _log_tail(*_scores(y, log_mu, log_shape), upper=True)

    def mean(self, log_mu: Array, log_shape: Array) -> Array:
        return np.exp(log_mu)

    def sd(self, log_mu: Array, log_shape: Array) -> Array:
        return np.exp((3 * log_mu - log_shape) / 2)

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """mu is the mean of x / e, weighted by 1 / e, where e is exp(offset).

        1 / shape is the mean of (x / (mu e) − 1)² / x.
        """
        x = np.exp(sample.y)
        inverse = np.ones_like(x) if sample.offset is None else np.exp(-sample.offset)
        mu = sample.total(x * inverse**2) / sample.total(inverse)
        mu = np.full_like(mu, fixed.get("mu", mu))
        return [(mu, 1 / sample.mean((x * inverse / mu[:, None] - 1) ** 2 / x))]


def _scores(y: Array, log_mu: Array, log_shape: Array) -> tuple[Array, Array]:
    """a, and log(b − a), where a and b = √(shape / x) (x / mu ∓ 1)."""
    log_root = (log_shape - y) / 2
    return np.exp(log_root) * np.expm1(y - log_mu), log_root + math.log(2)


def _log_tail(a: Array, log_gap: Array, upper: bool) -> Array:
    """F = Φ(a) + exp(2 shape / mu) Φ(−b).

    As b² − a² = 4 shape / mu, both terms share a factor exp(−a² / 2), which is taken out of the
    tail that lies away from the mean so that nothing overflows.
    """
    gap = np.exp(log_gap)
    first, second = (special.erfcx(np.abs(score) / math.sqrt(2)) for score in (a, a + gap))
    away = np.log(np.where(a > 0, np.maximum(first - second, 0), first + second) / 2) - a * a / 2
    found = np.where((a > 0) == upper, away, log1mexp(away))
    are_close = gap < _CANCELS * np.maximum(a, 1)
    return patch(found, are_close, partial(_tail_of_close_scores, upper), a, log_gap)


def _tail_of_close_scores(upper: bool, a: Array, log_gap: Array) -> Array:
    """The difference of the two terms, by the slope of erfcx midway between the scores."""
    z = (a + np.exp(log_gap) / 2) / math.sqrt(2)
    near = 2 - 2 * math.sqrt(math.pi) * z * special.erfcx(z)
    slope = np.where(z < _FAR_SCORE, near, (1 - 1.5 / z**2) / z**2)
    log_sf = log_gap + np.log(slope / 2) - LOG_ROOT_TWO_PI - a * a / 2
    return log_sf if upper else log1mexp(log_sf)
