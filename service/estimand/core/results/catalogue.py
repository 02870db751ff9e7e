"""What can be fitted, and what can serve as a prior."""

from dataclasses import dataclass
from typing import Literal

from estimand.core.problem import PriorSpec
from estimand.core.results.common import Interval


@dataclass(frozen=True, slots=True, kw_only=True)
class ParameterEntry:
    """One parameter of a family."""

    name: str
    """Its main name."""
    alias: str | None = None
    """Another name, accepted wherever the main one is."""
    alias_power: float | None = None
    """The alias is the parameter raised to this power."""
    range: Interval
    """[low, high]; an unbounded end is null."""
    default_prior: dict[str, PriorSpec]
    """Its prior where a request gives none, in the form of the request's `prior`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RegressionEntry:
    """What `predictors` does to a family."""

    replaces: str
    """The parameter whose place the intercept and the slopes take."""
    acts_on: str
    """What the coefficients act on, through the link: for a gamma its mean, not its rate."""
    links: list[str]
    """What the linear predictor is of `acts_on`; the default first."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FamilyEntry:
    """One family of distributions."""

    name: str
    """The value of `family` in a request."""
    kind: Literal["continuous", "discrete"]
    """Whether it gives densities or probabilities."""
    density: str
    """Its density or probability, as a formula."""
    support: str
    """The observations that it accepts."""
    parameters: list[ParameterEntry]
    """Its parameters."""
    column: Literal["trials", "exposure", "std_errors"] | None = None
    """The extra column that it takes."""
    takes_censoring: bool
    """Whether its rows may be censored or truncated."""
    regression: RegressionEntry | None = None
    """Left out where the family takes no `predictors`."""
    conjugate_priors: list[str]
    """The priors that give an exact posterior."""
    scipy: str
    """The same distribution in `scipy.stats`."""
    r: str
    """Its density in R."""


@dataclass(frozen=True, slots=True, kw_only=True)
class PriorEntry:
    """A distribution that can be a prior."""

    name: str
    """The value of `family` in a prior."""
    parameters: list[str]
    """The fields that it needs."""
    applies_to: Literal["parameter", "categorical", "slopes", "effects", "joint"]
    """One parameter; shares; the key `coef`; a factor of `random`; or the key `joint`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Catalogue:
    """Every family and every prior."""

    families: list[FamilyEntry]
    """The families that can be fitted."""
    priors: list[PriorEntry]
    """The distributions that can be priors: each continuous family, and some of their own."""
