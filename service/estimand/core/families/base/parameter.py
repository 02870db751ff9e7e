"""A family's parameter: its names, range, role and default prior."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from estimand.core.numerics.links import IDENTITY, Link
from estimand.core.problem import PriorSpec

FLAT: PriorSpec = {"family": "flat"}
RECIPROCAL_PRIOR: PriorSpec = {"family": "gamma", "shape": 0.0, "rate": 0.0, "over": "log"}
"""Density 1/θ: the same in any unit. It is flat over log θ, so MAP is the MLE."""
SHAPE_PRIOR: PriorSpec = {"family": "inverse_gamma", "shape": 0.25, "scale": 0.01, "over": "log"}
"""For a positive shape. The slope of its log density over log θ is within ±¼ from θ = 0.02 upwards,
so it moves log θ by at most a quarter of its variance, however large θ is."""

Role = Literal[
    "scalar",
    "mean",
    "sd",
    "atom",
    "inflation",
    "share",
    "intercept",
    "cut",
    "shift",
    "slope",
    "effect_sd",
    "effect_correlation",
]
"""`mean` and `sd` are those of a y that is normal: least squares and joint priors need them.
An `atom` is the whole chance of a zero, and an `inflation` is added to the family's own.
A `cut` rises from the intercept. A `shift` stays below every row, near which it makes a spike."""


@dataclass(frozen=True, slots=True)
class Alias:
    """Another name for a positive parameter: alias = parameter ** power."""

    name: str
    power: float
    prior_key: str | None = None
    """A key of `prior` that covers this name and others like it."""


@dataclass(frozen=True, slots=True, eq=False)
class Parameter:
    name: str
    link: Link
    default_prior: PriorSpec
    alias: Alias | None = None
    prior_on_alias: bool = False
    """The default prior is a density over the alias."""
    prior_from_zero: tuple[str, PriorSpec] | None = None
    """Another parameter, and the default once that is fixed at 0 and so makes this a scale."""
    attains: tuple[bool, bool] = (False, False)
    """Whether the family has a limit at the low and the high edge of the range, as for p = 0."""
    regular_above: float = -np.inf
    """At or below this value the likelihood has no regular maximum."""
    edge_of_support: bool = False
    """The estimate is an extreme of the data, so it has no Wald error."""
    role: Role = "scalar"
    prior_key: str | None = None
    """A key of `prior` that covers this parameter and others like it, such as `coef`."""
    label: str | None = None
    """The label of the outcome, or the number of the component, that it belongs to."""
    component: int | None = None
    """Which of a mixture's components it belongs to, from 0."""

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,) if self.alias is None else (self.name, self.alias.name)

    @property
    def has_limit_at_infinity(self) -> bool:
        """It attains an edge that its coordinate never reaches, as logit p does p = 0."""
        return any(self.attains) and self.link.bounds == IDENTITY.bounds

    @property
    def is_coefficient(self) -> bool:
        return self.role in ("intercept", "slope")
