"""Pooled posteriors by brute force: SciPy's densities on a fine grid over the population."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats


@dataclass
class Grid:
    values: list
    """Each population parameter at the nodes that matter."""
    weights: np.ndarray
    log_evidence: float
    conditional: object
    """group, *values -> the SciPy distribution of that group's parameter."""

    @staticmethod
    def of(axes, log_posterior, conditional):
        places = np.indices([axis.count for axis in axes], dtype=float).reshape(len(axes), -1)
        # Staggered means, or the narrow conditionals of small spreads would add up to steps.
        places[0] += np.arange(places.shape[1]) % places[0].searchsorted(1) * 0.6180339887 % 1
        values = [axis.at(place) for axis, place in zip(axes, places, strict=True)]
        lengths = [
            (a.at(p + 1e-4) - a.at(p - 1e-4)) / 2e-4 for a, p in zip(axes, places, strict=True)
        ]
        volumes = np.prod(lengths, axis=0)
        log = log_posterior(*values) + np.log(volumes)
        total = special.logsumexp(log)
        kept = log > total - 20
        return Grid([v[kept] for v in values], np.exp(log[kept] - total), total, conditional)

    def mean(self, group):
        return self.weights @ self.conditional(group, *self.values).mean()

    def sd(self, group):
        given = self.conditional(group, *self.values)
        return np.sqrt(self.weights @ (given.var() + (given.mean() - self.mean(group)) ** 2))

    def cdf(self, group, x):
        return self.conditional(group, *self.values).cdf(np.c_[x]) @ self.weights

    def shortest_width(self, group, level, low, high):
        x = np.linspace(low, high, 150)
        scores = special.ndtri(self.cdf(group, x).clip(1e-12, 1 - 1e-12))

        def width(below):
            return np.diff(np.interp(special.ndtri([below, below + level]), scores, x))[0]

        return optimize.minimize_scalar(width, bounds=(1e-9, 1 - level), method="bounded").fun


@dataclass
class Axis:
    """Nodes that are evenly spaced before `to_value`."""

    low: float
    high: float
    count: int
    to_value: object

    def at(self, place):
        return self.to_value(self.low + (self.high - self.low) * place / self.count)


def plain(low, high, count):
    return Axis(low, high, count, np.positive)


def logarithmic(low, high, count):
    return Axis(np.log(low), np.log(high), count, np.exp)


def logistic(low, high, count):
    return Axis(special.logit(low), special.logit(high), count, special.expit)


def binomial(successes, trials, mean_prior, concentration_prior, axes):
    def log_posterior(mean, size):
        rows = stats.betabinom.logpmf(
            np.c_[successes], np.c_[trials], mean * size, (1 - mean) * size
        )
        return rows.sum(axis=0) + mean_prior.logpdf(mean) + concentration_prior.logpdf(size)

    def conditional(g, mean, size):
        return stats.beta(mean * size + successes[g], (1 - mean) * size + trials[g] - successes[g])

    return Grid.of(axes, log_posterior, conditional)


def poisson(events, exposure, mean_prior, shape_prior, axes):
    def log_posterior(mean, shape):
        rows = stats.nbinom.logpmf(np.c_[events], shape, shape / (shape + mean * np.c_[exposure]))
        return rows.sum(axis=0) + mean_prior.logpdf(mean) + shape_prior.logpdf(shape)

    def conditional(g, mean, shape):
        return stats.gamma(shape + events[g], scale=1 / (shape / mean + exposure[g]))

    return Grid.of(axes, log_posterior, conditional)


def normal(groups, errors, priors, axes):
    """Each group's rows are jointly normal. A third axis is a sigma that multiplies `errors`."""

    def log_posterior(mean, sd, sigma=None):
        total = sum(p.logpdf(v) for p, v in zip(priors, (mean, sd, sigma), strict=False))
        sigma = np.ones_like(sd) if sigma is None else sigma
        for rows, own in zip(groups, errors, strict=True):
            covariance = sd[:, None, None] ** 2 + sigma[:, None, None] ** 2 * np.diag(
                np.square(own)
            )
            gaps = (np.array(rows) - mean[:, None])[:, :, None]
            total -= 0.5 * (gaps * np.linalg.solve(covariance, gaps)).sum(axis=(1, 2))
            total -= 0.5 * np.linalg.slogdet(2 * np.pi * covariance)[1]
        return total

    def conditional(g, mean, sd, sigma=1.0):
        own = np.array(errors[g]) ** -2.0
        precision = sd**-2 + own.sum() / sigma**2
        return stats.norm((mean / sd**2 + own @ groups[g] / sigma**2) / precision, precision**-0.5)

    return Grid.of(axes, log_posterior, conditional)
