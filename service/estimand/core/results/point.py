"""Results of maximum likelihood and MAP."""

from dataclasses import dataclass
from typing import Literal

from estimand.core.problem import PriorSpec
from estimand.core.results.common import Interval, MarginalEffect, Result

IntervalMethod = Literal["exact", "wald", "profile", "bootstrap", "laplace"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    """A parameter or derived quantity at the maximum. Only `include` leaves out the first four."""

    estimate: float | None = None
    """Its value; null where that is infinite."""
    std_error: float | None = None
    """Standard error; null on a boundary, at a lasso's zero and at an edge of the support."""
    interval: Interval | None = None
    """[low, high] at `level`; an unbounded end is null."""
    interval_method: IntervalMethod | None = None
    """How the interval was found."""
    p_value: float | None = None
    """Of a coefficient or a derived quantity: the largest α at which this interval holds 0."""
    ratio: float | None = None
    """exp(coefficient): an odds, rate or time ratio."""
    ratio_interval: Interval | None = None
    """Interval for that ratio."""


@dataclass(frozen=True, slots=True, kw_only=True)
class OptimiserDiagnostics:
    """How the maximum was found."""

    optimiser: Literal["closed_form", "newton", "search"]
    """A formula, Newton's method, or a grid search where the likelihood has corners."""
    iterations: int
    """Steps that the optimiser took."""
    seed: int | None = None
    """The seed of a bootstrap."""
    integration: Literal["exact", "quadrature", "laplace"] | None = None
    """How random effects were integrated out."""
    laplace_error: float | None = None
    """The most that Laplace's method moves a parameter, in standard errors; corrected past 0.2."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PointResult(Result):
    """What maximum likelihood and MAP both report."""

    parameters: dict[str, Estimate]
    """The free parameters, under each of their names."""
    derived: dict[str, Estimate] | None = None
    """The quantities that `derived` asks for."""
    marginal_effects: dict[str, MarginalEffect[Estimate]] | None = None
    """One for each number, and each level but the first, that `marginal_effects` names."""
    random_effects: dict[str, dict[str, dict[str, Estimate]]] | None = None
    """By factor, label and effect: the conditional mode of its departure from the coefficient."""
    log_likelihood: float
    """Log likelihood at the estimate, with every constant."""
    diagnostics: OptimiserDiagnostics
    """How the maximum was found."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MleResult(PointResult):
    """A maximum-likelihood fit."""

    method: Literal["mle"] = "mle"
    """Always `mle`."""
    aic: float
    """2k − 2 log likelihood, for k free parameters."""
    bic: float
    """k log n − 2 log likelihood."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MapResult(PointResult):
    """A posterior mode, with intervals that approximate the posterior's own."""

    method: Literal["map"] = "map"
    """Always `map`."""
    prior: dict[str, PriorSpec] | None = None
    """The prior as used, defaults included, in a form that can be sent back."""
    log_posterior: float
    """Log likelihood + log prior at the mode."""
