"""A request as the core sees it: well typed, and not yet checked against its family."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NewType

from estimand.core.limits import Limits
from estimand.core.numerics.arrays import Array, Index

PriorSpec = dict[str, Any]
"""A distribution as callers write it, such as {"family": "beta", "alpha": 2, "beta": 2}."""

FitDocument = NewType("FitDocument", dict[str, Any])
"""A stored fit, as JSON values."""

Priors = Mapping[str, PriorSpec]
LinkName = Literal["logit", "probit", "cloglog"]
IntervalChoice = Literal["auto", "wald", "profile", "bootstrap"]
ZerosKind = Literal["inflated", "hurdle"]


@dataclass(frozen=True, slots=True)
class Labels:
    """A column of text: row i is `names[codes[i]]`, or missing where its code is −1."""

    codes: Index
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.codes)


Column = Array | Labels
"""Numbers are float64, with booleans as 0 or 1 and nulls as NaN."""


@dataclass(frozen=True, slots=True)
class Summary:
    n: Array | float
    mean: Array | float
    sd: Array | float


@dataclass(frozen=True, slots=True)
class Histogram:
    upper: Array
    counts: Array
    cumulative: bool | None = None


@dataclass(frozen=True, slots=True)
class Truncation:
    lower: Array | float | None = None
    upper: Array | float | None = None


@dataclass(frozen=True, slots=True)
class Predictors:
    columns: Mapping[str, Column]
    named: bool = True
    """False where they came as rows of a matrix, and were named x1, x2, …."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Random:
    labels: Labels
    slopes: Sequence[str] = ()
    intercept: bool = True
    correlated: bool = True
    within: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Data:
    observations: Column | None = None
    summary: Summary | None = None
    histogram: Histogram | None = None
    success: str | None = None
    failure: str | None = None
    """The label beside `success`, where a `fit` has seen it."""
    categories: Sequence[str] | None = None
    weights: Array | None = None
    sampling_weights: Array | None = None
    trials: Array | float | None = None
    exposure: Array | float | None = None
    std_errors: Array | float | None = None
    right_censored: Array | None = None
    left_censored: Array | None = None
    interval_upper: Array | None = None
    truncation: Truncation | None = None
    predictors: Predictors | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    interactions: Sequence[Sequence[str]] = ()
    intercept: bool | None = None
    offset: Array | float | None = None
    random: Mapping[str, Random] = field(default_factory=dict)
    clusters: Labels | None = None
    groups: Labels | None = None
    drop_missing: bool = False

    @property
    def is_regression(self) -> bool:
        """Random effects alone make one too, with only an intercept."""
        return self.predictors is not None or bool(self.random)


@dataclass(frozen=True, slots=True, kw_only=True)
class Predict:
    at: Sequence[float] = ()
    quantiles: Sequence[float] = ()
    predictors: Predictors | None = None
    trials: Array | float | None = None
    exposure: Array | float | None = None
    offset: Array | float | None = None
    random: Mapping[str, Labels] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Problem:
    family: str
    data: Data
    link: LinkName | None = None
    shift: bool = False
    components: int = 1
    shared: Sequence[str] = ()
    zeros: ZerosKind | None = None
    equations: Mapping[str, Sequence[str]] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    prior: Priors = field(default_factory=dict)
    level: float = 0.95
    derived: Mapping[str, str] = field(default_factory=dict)
    marginal_effects: Sequence[str] = ()
    predict: Predict | None = None
    random_effects: bool = False
    curves: bool = False
    store: bool = False
    fit: FitDocument | None = None
    """What to predict from or carry on from. It gives the model, and `family` may be blank."""
    seed: int | None = None
    limits: Limits = field(default_factory=Limits)

    # Maximum likelihood
    interval_method: IntervalChoice = "auto"
    bootstrap: int | None = None
    """Refits for `interval_method` "bootstrap"."""
    robust: bool = False
    reml: bool = False

    # Bayes
    method: Literal["auto", "conjugate", "monte_carlo"] = "auto"
    min_ess: int = 2000
    quantiles: Sequence[float] = ()
    draws: int = 0
    loo: bool = False
    max_sd: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Compare:
    quantity: str = "mean()"
    goal: Literal["max", "min"] = "max"
    baseline: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupsProblem:
    problem: Problem
    """What every group is asked; its data has the column `groups`."""
    group_priors: Mapping[str, Priors] = field(default_factory=dict)
    include: Sequence[str] | None = None
    pooling: Literal["none", "partial"] = "none"
    compare: Compare | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class SelectProblem:
    problem: Problem
    """What every family is asked; its own `family` is ignored."""
    families: Sequence[str] | None = None
    components: Sequence[int] | None = None
    criterion: Literal["aic", "aicc", "bic"] = "aic"
    bootstrap: int = 0
