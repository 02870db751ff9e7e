"""The objects within a request's fields. Each has a dataclass of its name in `core/problem.py`."""

from typing import Literal

from pydantic import Field

from estimand.api.fields import (
    BucketBounds,
    ByName,
    Label,
    LabelColumn,
    ListOf,
    Number,
    NumberOrColumn,
    Numbers,
    Predictors,
    Probability,
    ShortText,
)
from estimand.api.schema import Schema, optional


class Summary(Schema):
    """Sufficient statistics of one normal sample, or of several as columns."""

    n: NumberOrColumn = Field(description="Size of the sample.")
    mean: NumberOrColumn = Field(description="Its mean.")
    sd: NumberOrColumn = Field(description="Its standard deviation, dividing by n − 1.")


class Histogram(Schema):
    """How many values fell in each bucket. The lowest starts at the family's lower edge."""

    upper: BucketBounds = Field(
        description='Their greatest values, as in `le` labels. "+Inf" or a last null is open.'
    )
    counts: Numbers = Field(description="How many values each holds; fractions are allowed.")
    cumulative: bool | None = optional(
        "Whether each count includes the buckets below, as in Prometheus; false if omitted."
    )


class Truncation(Schema):
    """Only values with lower ≤ x ≤ upper could have been seen."""

    lower: NumberOrColumn | None = optional("The least value that could be seen.")
    upper: NumberOrColumn | None = optional("The greatest value that could be seen.")


class Random(Schema):
    """Normal effects on the main linear predictor, one set for each label."""

    labels: LabelColumn = Field(description="The level of each row.")
    slopes: ListOf[ShortText] | None = optional("The predictors whose slopes vary by level.")
    intercept: bool = optional("Whether the intercept varies by level.", True)
    correlated: bool = optional("Whether a level's effects are correlated.", True)
    within: ShortText | None = optional("Another entry, in whose labels these are nested.")


class Predict(Schema):
    """New observations to describe."""

    at: ListOf[Number] | None = optional("Values at which to give the density and the CDF.")
    quantiles: ListOf[Probability] | None = optional("Probabilities whose quantiles to give.")
    predictors: Predictors | None = optional("The new rows of a regression.")
    trials: NumberOrColumn | None = optional("Trials of each new row; 1 if omitted.")
    exposure: NumberOrColumn | None = optional("Exposure of each new row; 1 if omitted.")
    offset: NumberOrColumn | None = optional("Offset of each new row.")
    random: ByName[LabelColumn] | None = optional(
        "Each new row's level, by factor. One that is unseen, null or left out is a new level."
    )


class Compare(Schema):
    """How to compare the groups' posteriors."""

    quantity: str = optional("The expression to compare.", "mean()")
    goal: Literal["max", "min"] = optional("Whether the largest or smallest is best.", "max")
    baseline: Label | None = optional("The group that the others are measured against.")
