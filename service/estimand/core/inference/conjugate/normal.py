"""The normal and lognormal pairs without predictors."""

from dataclasses import dataclass

import numpy as np

from estimand.core.inference.conjugate.gaussian import PenalisedFit, conclude
from estimand.core.inference.conjugate.laws import GammaLaw
from estimand.core.inference.conjugate.posterior import ExactPosterior
from estimand.core.inference.conjugate.statistics import spread
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class NormalInverseGamma:
    """mu ~ normal(`mu`, variance / `precision`). What the model fixes is ignored here."""

    mu: Array
    precision: Array
    shape: Array
    scale: Array


def update_normal(model: Model, prior: NormalInverseGamma) -> ExactPosterior:
    """precision + n; the squares gain precision n / (precision + n) × (mean − mu)²."""
    seen, fixed = spread(model), model.layout.fixed
    variance = None if "sigma" in fixed else GammaLaw(prior.shape, prior.scale)
    if "mu" in fixed:
        squares = seen.squares + seen.precision * (seen.mean - fixed["mu"]) ** 2
        none = np.empty((len(squares), 0, 0))
        fit = PenalisedFit(none.sum(axis=1), none, squares, none, 0, 0.0, squares >= 0)
        return conclude(model, fit, variance)
    total = prior.precision + seen.precision
    own, other = prior.precision / total, seen.precision / total
    fit = PenalisedFit(
        centre=_between(prior.mu, own, seen.mean, other)[:, None],
        triangle=np.sqrt(total)[:, None, None],
        squares=seen.squares + own * seen.precision * (seen.mean - prior.mu) ** 2,
        prior_root=np.sqrt(prior.precision)[:, None, None],
        flat=1.0 * (prior.precision == 0),
        log_prior_determinant=np.log(prior.precision) / 2,
        determined=total > 0,
        precision=total,
    )
    return conclude(model, fit, variance)


def _between(first: Array, first_share: Array, second: Array, second_share: Array) -> Array:
    """A weighted mean, reached from the heavier end so that a far, light one costs no digits."""
    gap = second - first
    return np.where(first_share > 0.5, first + second_share * gap, second - first_share * gap)
