"""The parts that results of every method share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from estimand.core.problem import FitDocument
from estimand.core.results.curves import Curves

Interval = list[float]
Summarised = TypeVar("Summarised")

WarningCode = Literal[
    "boundary",
    "overdispersion",
    "poor_fit",
    "no_residuals",
    "prior_dominates",
    "influential_rows",
    "small_weights",
    "fractional_counts",
    "groups_left_out",
]


@dataclass(frozen=True, slots=True)
class ModelWarning:
    """A criticism of the model. The numbers beside it are still right for that model."""

    code: WarningCode
    """The kind of criticism."""
    message: str
    """What was found, and what to consider."""


@dataclass(frozen=True, slots=True)
class Covariance:
    """Covariance of the free parameters."""

    names: list[str]
    """The parameters, in the order of the matrix."""
    matrix: list[list[float]]
    """One row for each name; null where a variance does not exist."""


@dataclass(frozen=True, slots=True)
class MarginalEffect(Generic[Summarised]):
    """The change in the mean outcome that goes with a predictor, averaged over the rows."""

    difference: Summarised
    """The mean at this level minus the mean at the first level; for a number, the mean's slope."""
    ratio: Summarised | None = None
    """For a level, the first of those two means over the second."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    """The distribution of a new observation."""

    mean: float | None = None
    """Its expected value; null where that is infinite or does not exist."""
    mean_interval: Interval | None = None
    """Interval for the expected value."""
    interval: Interval | None = None
    """Interval for the observation itself."""
    density: list[float] | None = None
    """Density, or probability, at each value of `predict.at`."""
    cdf: list[float] | None = None
    """Probability of being at most each value of `predict.at`."""
    cdf_intervals: list[Interval] | None = None
    """Interval for each of those probabilities."""
    quantiles: list[float] | None = None
    """The quantiles that `predict.quantiles` asks for."""
    quantile_intervals: list[Interval] | None = None
    """Interval for each quantile of the underlying distribution."""
    probabilities: dict[str, float] | None = None
    """Probability of each label, for `categorical` and `ordinal`."""
    probability_intervals: dict[str, Interval] | None = None
    """Interval for each label's probability."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """What every method reports."""

    family: str
    """The family that was fitted."""
    n: float
    """The sum of the rows' weights."""
    n_censored: float | None = None
    """The sum of the weights of censored rows."""
    n_dropped: int | None = None
    """Rows that `drop_missing` left out."""
    levels: dict[str, list[str]] | None = None
    """The levels of each categorical predictor, as used."""
    categories: list[str] | None = None
    """The labels of a `categorical` or `ordinal` outcome, as used."""
    warnings: list[ModelWarning]
    """Criticisms of the model."""
    covariance: Covariance | None = None
    """Covariance of the parameters. Left out of groups' results by `include`."""
    predictions: Sequence[Prediction] | None = None
    """One entry for each new row of `predict`."""
    curves: Curves | None = None
    """Points to draw, where `curves` asks for them."""
    fit: FitDocument | None = None
    """Where `store` asks for it: send it, unchanged, to /v1/predict or /v1/bayes."""
