"""The lognormal family: log x is normal, with mean mu and standard deviation sigma."""

import numpy as np
from scipy import special

from estimand.core.families.base.support import POSITIVE
from estimand.core.families.normal import Normal
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import LOG


class Lognormal(Normal):
    name = "lognormal"
    density = "exp(−(log x − mu)² / (2 sigma²)) / (x sigma √(2π))"
    scipy = "lognorm(s=sigma, scale=exp(mu))"
    r = "dlnorm(x, meanlog = mu, sdlog = sigma)"
    support = POSITIVE
    transform = LOG
    column = None
    own_fields = ()

    def mean(self, mu: Array, log_sigma: Array, *_: Array) -> Array:
        return np.exp(mu + np.exp(2 * log_sigma) / 2)

    def sd(self, mu: Array, log_sigma: Array, *_: Array) -> Array:
        return self.mean(mu, log_sigma) * np.sqrt(np.expm1(np.exp(2 * log_sigma)))

    def limited_mean(self, x: Array, mu: Array, log_sigma: Array, *_: Array) -> Array:
        sigma = np.exp(log_sigma)
        z = (np.log(x) - mu) / sigma
        return np.exp(mu + sigma**2 / 2 + special.log_ndtr(z - sigma)) + x * special.ndtr(-z)
