"""Densities whose moments and integrals are known, written without the service's families."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from estimand.core.engines.draws import Goal
from estimand.core.engines.sampling.ladder import sample
from estimand.core.engines.target import Expansion, Region


@dataclass(frozen=True)
class Known:
    """A normalised log density, with derivatives by central differences."""

    log_density: object
    starts: list
    mean: list
    sd: list
    lower: object = -np.inf
    upper: object = np.inf
    simplex: float | None = None

    def expand(self, points, order=0, problems=None):
        value = np.nan_to_num(self.log_density(points), nan=-np.inf, neginf=-np.inf, posinf=np.inf)
        if order == 0:
            return Expansion(value)
        gradient = _differences(self.log_density, points)
        if order == 1:
            return Expansion(value, gradient)
        hessian = _differences(lambda x: _differences(self.log_density, x), points)
        return Expansion(value, gradient, (hessian + hessian.mT) / 2)

    @property
    def region(self):
        ones = np.ones((1, len(self.mean)))
        return Region(ones * self.lower, ones * self.upper, ones, simplex=self.simplex)

    def sample(self, seed, min_ess=2000, values=lambda points: points, cost=1):
        starts, rng = np.array(self.starts, dtype=float), np.random.default_rng(seed)
        return sample(self, starts, self.region, Goal(values, min_ess), rng, cost)


def _differences(function, points, step=1e-5):
    count, size = points.shape
    moves = step * np.eye(size)
    ahead, behind = (function((points[:, None] + s * moves).reshape(-1, size)) for s in (1, -1))
    return (ahead - behind).reshape(count, size, *ahead.shape[1:]) / (2 * step)


def normal(x, mean=0.0, sd=1.0):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


def student(df):
    constant = -np.log(df) / 2 - special.betaln(0.5, df / 2)
    sd = np.sqrt(df / (df - 2)) if df > 2 else np.nan
    return Known(
        lambda x: constant - (df + 1) / 2 * np.log1p(x[:, 0] ** 2 / df), [[0.3]], [0.0], [sd]
    )


def log_gammas(size, shape):
    """Independent logarithms of gamma variables: skewed in every direction."""
    return Known(
        lambda x: (shape * x - np.exp(x) - special.gammaln(shape)).sum(axis=1),
        [[0.0] * size],
        [special.digamma(shape)] * size,
        [np.sqrt(special.polygamma(1, shape))] * size,
    )


_NEAR_ZERO = stats.truncnorm(-2.5, np.inf, loc=2.5)
_ALPHA = np.array([2.0, 0.7, 5.0])

KNOWN = {
    "correlated": Known(
        lambda x: normal(x[:, 0], 3, 2) + normal(x[:, 1], 5 * x[:, 0], 0.1),
        [[0, 0]],
        [3, 15],
        [2, np.sqrt(100.01)],
    ),
    "skewed": log_gammas(3, 8.0),
    "piled on bounds": Known(
        lambda x: np.log(30) + (x[:, 0] - 2) + 29 * np.log(x[:, 1]),
        [[2, 1]],
        [1, 30 / 31],
        [1, np.sqrt(30 / 31**2 / 32)],
        lower=np.array([-np.inf, 0]),
        upper=np.array([2, 1]),
    ),
    "simplex": Known(
        lambda x: (
            np.log(np.column_stack((x, 1 - x.sum(axis=1)))) @ (_ALPHA - 1)
            + special.gammaln(_ALPHA.sum())
            - special.gammaln(_ALPHA).sum()
        ),
        [[0.3, 0.3]],
        _ALPHA[:2] / 7.7,
        np.sqrt(_ALPHA[:2] * (7.7 - _ALPHA[:2]) / 7.7**2 / 8.7),
        lower=0.0,
        upper=1.0,
        simplex=1.0,
    ),
    "corner": Known(
        lambda x: -np.abs(x[:, 0] - 1) / 3 - np.log(6) + normal(x[:, 1]),
        [[1, 1]],
        [1, 0],
        [3 * np.sqrt(2), 1],
    ),
    "cliff": Known(
        lambda x: np.where(x[:, 1] > x[:, 0], np.log(2) + normal(x).sum(axis=1), -np.inf),
        [[-1, 1]],
        [-1 / np.sqrt(np.pi), 1 / np.sqrt(np.pi)],
        [np.sqrt(1 - 1 / np.pi)] * 2,
    ),
    "banana": Known(
        lambda x: normal(x[:, 0]) + normal(x[:, 1], x[:, 0] ** 2, 0.3),
        [[0.5, 0.5]],
        [0, 1],
        [1, np.sqrt(2.09)],
    ),
    "funnel": Known(
        lambda x: normal(x[:, 0]) + normal(x[:, 1:], 0, np.exp(x[:, :1] / 2)).sum(axis=1),
        [[0, 1, 1]],
        [0, 0, 0],
        [1, np.exp(0.25), np.exp(0.25)],
    ),
    "two modes": Known(
        lambda x: np.logaddexp(
            np.log(0.9) + normal(x[:, 0], -20), np.log(0.1) + normal(x[:, 0], 30, 0.2)
        ),
        [[-15], [29]],
        [-15],
        [np.sqrt(0.9 + 0.004 + 0.09 * 2500)],
    ),
    "skewed in 30 dimensions": log_gammas(30, 1.5),
    "near bounds in 14 dimensions": Known(
        lambda x: normal(x, [2.5, -2.5, *[0] * 12]).sum(axis=1) - 2 * special.log_ndtr(2.5),
        [[1, -1, *[0] * 12]],
        [_NEAR_ZERO.mean(), -_NEAR_ZERO.mean(), *[0] * 12],
        [_NEAR_ZERO.std()] * 2 + [1] * 12,
        lower=np.array([0, *[-np.inf] * 13]),
        upper=np.array([np.inf, 0, *[np.inf] * 12]),
    ),
}
