"""The ranking of families."""

from dataclasses import dataclass
from typing import Literal

from estimand.core.problem import ZerosKind
from estimand.core.results.point import MleResult

ListName = Literal["continuous", "discrete"]


@dataclass(frozen=True, slots=True, kw_only=True)
class GoodnessOfFit:
    """Distance between the data and a fit. Null under censoring; conditional under truncation."""

    ks: float | None = None
    """Kolmogorov–Smirnov statistic, for a continuous family."""
    anderson_darling: float | None = None
    """Anderson–Darling statistic, for a continuous family; null where it is infinite."""
    chi_square: float | None = None
    """Pearson's statistic, for a discrete family or a `histogram`."""
    degrees_of_freedom: int | None = None
    """For a `histogram`: its cells, less one, less the parameters."""
    p_value: float | None = None
    """Share of `bootstrap` refits with as large a Pearson or Anderson–Darling statistic (or
    Kolmogorov–Smirnov, where that is infinite); null where most refits have no estimate. For a
    `histogram` it is the χ² tail, and needs no refits."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RankedFit(MleResult):
    """A maximum-likelihood fit with its standing among the others."""

    components: int
    """How many of the family it mixes."""
    zeros: ZerosKind | None = None
    """How it gives 0 a chance of its own, where it does."""
    aicc: float
    """AIC + 2k(k + 1) / (n − k − 1)."""
    weight: float
    """exp(−criterion / 2), as a share of its list's total."""
    goodness_of_fit: GoodnessOfFit
    """How far the data is from this fit."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Skipped:
    """A family that could not be fitted."""

    family: str
    """Its name."""
    components: int
    """How many of it were to be mixed."""
    zeros: ZerosKind | None = None
    """The kind of `zeros` that it was tried with."""
    reason: str
    """Why not."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """Families ranked best first. Densities and probabilities do not compare, so stand apart."""

    criterion: Literal["aic", "aicc", "bic"]
    """What they are ranked by."""
    preferred: ListName | None = None
    """The list to read: that whose first fit gives the values, as rounded, the better criterion."""
    continuous: list[RankedFit]
    """Fits of continuous families."""
    discrete: list[RankedFit]
    """Fits of discrete families."""
    skipped: list[Skipped]
    """Families with no fit, and why."""
