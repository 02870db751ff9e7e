"""Results for many groups at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from estimand.core.errors import Refusal
from estimand.core.problem import PriorSpec
from estimand.core.results.common import ModelWarning, Result
from estimand.core.results.posterior import BayesResult, Marginal, SamplerDiagnostics

GroupResult = TypeVar("GroupResult", bound=Result)


@dataclass(frozen=True, slots=True, kw_only=True)
class Groups(Generic[GroupResult]):
    """One result for each group."""

    groups: Mapping[str, GroupResult | Refusal]
    """Each label's result, or the reason that it has none."""
    n_dropped: int | None = None
    """Rows that `drop_missing` left out."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """One group against the others, on the quantity that `compare` names."""

    probability_best: float
    """Posterior probability that this group is the best."""
    probability_best_mcse: float
    """Its Monte Carlo standard error."""
    expected_loss: float
    """E |best − this|: what choosing this group is expected to cost."""
    expected_loss_mcse: float
    """Its Monte Carlo standard error."""
    probability_beats_baseline: float | None = None
    """Posterior probability that this group is better than the baseline."""
    probability_beats_baseline_mcse: float | None = None
    """Its Monte Carlo standard error."""
    difference: Marginal | None = None
    """This group − the baseline."""
    lift: Marginal | None = None
    """`difference` / |the baseline|, so it has the sign of the difference."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BayesGroups(Groups[BayesResult]):
    """One posterior for each group, with what pooling and comparing add."""

    warnings: list[ModelWarning] | None = None
    """Whatever bears on `comparison` or `population`; absent where there is neither."""
    population: dict[str, Marginal] | None = None
    """Under partial pooling, the population's parameters."""
    prior: dict[str, PriorSpec] | None = None
    """Under partial pooling, the prior on them as used."""
    log_evidence: float | None = None
    """Under partial pooling, the evidence of the whole model."""
    log_evidence_error: float | None = None
    """Its Monte Carlo standard error."""
    draws: dict[str, list[float]] | None = None
    """Under partial pooling, the population's draws, in step with each group's."""
    diagnostics: SamplerDiagnostics | None = None
    """Under partial pooling, how the population's posterior was found."""
    comparison: dict[str, Comparison] | None = None
    """Each group against the others, where `compare` asks."""
