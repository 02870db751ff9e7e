"""Weighted sufficient statistics: one value for each problem of a stack."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from estimand.core.families.base.sample import Sample
from estimand.core.families.binomial import outcomes
from estimand.core.families.geometric import attempts
from estimand.core.families.poisson import total_exposure
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array, Numeric

_LOG_TWO_PI = math.log(2 * math.pi)


@dataclass(frozen=True, slots=True)
class Trials:
    """The log likelihood is successes log p + failures log(1 − p) + `log_constant`."""

    successes: Array
    failures: Array
    log_constant: Numeric


@dataclass(frozen=True, slots=True)
class Events:
    """The log likelihood is events log θ − exposure θ + `log_constant`."""

    events: Array
    exposure: Array
    log_constant: Numeric


@dataclass(frozen=True, slots=True)
class Spread:
    """The weighted sum of squares about mu is squares + precision (mean − mu)²."""

    precision: Array
    mean: Array
    squares: Array


def trials(model: Model) -> Trials:
    sample = model.sample
    if model.family.name == "geometric":
        return Trials(*attempts(sample), 0.0)
    if sample.trials is None:
        return Trials(*outcomes(sample), 0.0)
    orders = -np.log1p(sample.trials) - special.betaln(sample.y + 1, sample.trials - sample.y + 1)
    return Trials(*outcomes(sample), sample.total(orders))


def events(model: Model) -> Events:
    """For the rate of a poisson, an exponential or a gamma, and the shape of a pareto."""
    rows, name, fixed = model.rows, model.family.name, model.layout.fixed
    weights, total = rows.weights, np.vecdot(rows.weights, rows.x)
    if name == "poisson":
        constants = -special.gammaln(rows.x + 1)
        if rows.offset is not None:
            constants += rows.x * rows.offset
        return Events(total, total_exposure(model.sample), np.vecdot(weights, constants))
    if name == "exponential":
        seen = rows.n if rows.censored is None else np.vecdot(weights, ~rows.censored)
        return Events(seen, total, 0.0)
    log_total = np.vecdot(weights, np.log(rows.x))
    if name == "gamma":
        shape = fixed["shape"]
        return Events(shape * rows.n, total, (shape - 1) * log_total - rows.n * math.lgamma(shape))
    excess = np.log1p((rows.x - fixed["scale"]) / fixed["scale"])
    return Events(rows.n, np.vecdot(weights, excess), -log_total)


def precisions(model: Model) -> Array:
    """Each row's weight in a sum of squares."""
    rows = model.rows
    return rows.weights if rows.std_errors is None else rows.weights / rows.std_errors**2


def normal_constant(model: Model) -> Array:
    """The part of a normal or lognormal log likelihood that no parameter touches."""
    rows = model.rows
    constant = -0.5 * _LOG_TWO_PI * rows.n
    if rows.std_errors is not None:
        constant -= np.vecdot(rows.weights, np.log(rows.std_errors))
    if model.family.name == "lognormal":
        constant -= np.vecdot(rows.weights, model.sample.y)
    return constant


def spread(model: Model) -> Spread:
    """Measured from each problem's first row, so that constant data has no spread at all."""
    y, weights = model.sample.y, precisions(model)
    precision = weights.sum(axis=1)
    origin = y[:, :1] if y.size else np.zeros((len(y), 1))
    mean, sd = (np.where(precision > 0, m, 0.0) for m in Sample(y - origin, weights).moments())
    return Spread(precision, origin[:, 0] + mean, precision * sd * sd)
