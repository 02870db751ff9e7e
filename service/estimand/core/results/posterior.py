"""Results of Bayesian estimation."""

from dataclasses import dataclass
from typing import Literal

from estimand.core.problem import PriorSpec
from estimand.core.results.common import Interval, MarginalEffect, Result

Sampler = Literal["exact", "importance", "mixture_importance", "hmc"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Marginal:
    """The posterior of one quantity. Only `include` leaves out the first six summaries."""

    mean: float | None = None
    """Posterior mean; null where it is infinite or does not exist."""
    sd: float | None = None
    """Posterior standard deviation; null likewise."""
    variance: float | None = None
    """Posterior variance; null likewise."""
    median: float | None = None
    """Posterior median."""
    interval: Interval | None = None
    """Equal-tailed credible interval at `level`."""
    hdi: Interval | None = None
    """The shortest interval that holds `level` of the posterior."""
    quantiles: list[float] | None = None
    """The quantiles that `quantiles` asks for, in that order."""
    precise: bool | None = None
    """Whether `sd` is within the bound that `max_sd` sets."""
    mcse: float | None = None
    """Monte Carlo standard error of the mean."""
    ess_bulk: float | None = None
    """Effective sample size for the centre of the posterior."""
    ess_tail: float | None = None
    """Effective sample size for its 5% and 95% quantiles, whichever is smaller."""
    r_hat: float | None = None
    """Rank-normalised split R-hat: near 1 where independent runs agree."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SamplerDiagnostics:
    """How the posterior was found, and what was checked."""

    sampler: Sampler
    """`exact` under conjugacy; otherwise the cheapest sampler that passed its checks."""
    seed: int
    """The seed that repeats this answer."""
    n_draws: int | None = None
    """Draws behind the sampled summaries."""
    pareto_k: float | None = None
    """Tail shape of the importance weights."""
    divergences: int | None = None
    """HMC trajectories that diverged after warm-up."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Loo:
    """Leave-one-out cross-validation by Pareto-smoothed importance sampling."""

    elpd: float
    """Expected log predictive density, summed over rows."""
    std_error: float
    """Its standard error."""
    p_loo: float
    """Effective number of parameters."""
    max_pareto_k: float
    """The worst row's Pareto k; above 0.7 that row's term is unreliable."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BayesResult(Result):
    """A posterior."""

    method: Literal["conjugate", "monte_carlo"]
    """Whether the parameters' summaries are exact or sampled."""
    parameters: dict[str, Marginal]
    """The free parameters, under each of their names."""
    derived: dict[str, Marginal] | None = None
    """The quantities that `derived` asks for."""
    marginal_effects: dict[str, MarginalEffect[Marginal]] | None = None
    """One for each number, and each level but the first, that `marginal_effects` names."""
    prior: dict[str, PriorSpec] | None = None
    """The prior as used, defaults included, in a form that can be sent back."""
    posterior: dict[str, PriorSpec] | None = None
    """Under conjugacy, the posterior: send it as the next request's `prior`."""
    log_evidence: float | None = None
    """log ∫ likelihood × prior; null where a prior is improper or was scaled from the data."""
    log_evidence_error: float | None = None
    """Monte Carlo standard error of `log_evidence`; 0 when exact."""
    draws: dict[str, list[float]] | None = None
    """Equally weighted posterior draws of every parameter and derived quantity."""
    random_effects: dict[str, dict[str, dict[str, Marginal]]] | None = None
    """By factor, label and effect: each level's departures from the coefficients."""
    random_effect_draws: dict[str, dict[str, dict[str, list[float]]]] | None = None
    """With `random_effects` and `draws`: the i-th of each goes with the i-th of `draws`."""
    loo: Loo | None = None
    """Cross-validation, where `loo` asks for it."""
    diagnostics: SamplerDiagnostics
    """How the posterior was found."""
