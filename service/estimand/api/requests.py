"""The body of each estimating operation."""

from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from estimand.api.fields import (
    ByName,
    Context,
    Count,
    FamilyName,
    FieldError,
    Flags,
    Label,
    LabelColumn,
    ListOf,
    Number,
    NumberOrColumn,
    Numbers,
    Observations,
    Positive,
    PositiveCount,
    Predictors,
    Probability,
    Seed,
    ShortText,
    UpperEnds,
    limited,
    summary_name,
)
from estimand.api.priors import Prior
from estimand.api.request_parts import Compare, Histogram, Predict, Random, Summary, Truncation
from estimand.api.schema import Schema, is_empty_list, optional
from estimand.api.stored_fits import fit_validator
from estimand.core.errors import InvalidRequest
from estimand.core.limits import Limits
from estimand.core.problem import FitDocument, IntervalChoice, LinkName, ZerosKind
from estimand.core.results.point import Estimate
from estimand.core.results.posterior import Marginal

Refits = Annotated[PositiveCount, limited("max_bootstrap", "bootstrap refits")]
Components = Annotated[PositiveCount, limited("max_components", "components")]
Derived = Annotated[ByName[str], limited("max_derived", "derived quantities", len)]
EstimateSummary = Annotated[str, summary_name(Estimate)]
MarginalSummary = Annotated[str, summary_name(Marginal)]

_IN_PLACE_OF_OBSERVATIONS = ("summary", "histogram")


class Request(Schema):
    """A whole request, which knows the limits that it was validated under."""

    # A slot, since Pydantic's private attributes would add a twentieth to a small request.
    __slots__ = ("_limits",)

    def model_post_init(self, context: Context) -> None:
        object.__setattr__(self, "_limits", context.limits)

    @property
    def limits(self) -> Limits:
        return object.__getattribute__(self, "_limits")


class DataFields(Request):
    observations: Observations | None = optional("The data: one entry a row.")
    summary: Summary | None = optional("For `normal`, in place of `observations`.")
    histogram: Histogram | None = optional("Counts in buckets, in place of `observations`.")
    success: Label | None = optional("For `bernoulli` with two labels: the one that counts as 1.")
    categories: ListOf[Label] | None = optional(
        "For `categorical` and `ordinal`: the labels in order, unseen ones too."
    )
    weights: Numbers | None = optional("Frequencies: 3 is the row three times, 0 leaves it out.")
    trials: NumberOrColumn | None = optional("For `binomial` and `beta_binomial`: the trials.")
    exposure: NumberOrColumn | None = optional("For counts: the time or size behind each row.")
    std_errors: NumberOrColumn | None = optional("For `normal`: each row's known sigma.")
    right_censored: Flags | None = optional("True where the value is above the observation.")
    left_censored: Flags | None = optional("True where the value is at most the observation.")
    interval_upper: UpperEnds | None = optional(
        'Where not null, observation < value ≤ this. Equal ends are exact, and "Infinity" is open.'
    )
    truncation: Truncation | None = optional("The range outside which nothing could be seen.")
    predictors: Predictors | None = optional(
        "Makes the model a regression: named columns, or rows whose columns are x1, x2, …."
    )
    levels: ByName[ListOf[Label]] | None = optional(
        "Predictors to treat as categorical, each with its levels; the first is the reference."
    )
    interactions: ListOf[ListOf[ShortText]] | None = optional("Products of predictors to add.")
    intercept: bool | None = optional("Whether a regression has an intercept; true if omitted.")
    offset: NumberOrColumn | None = optional("Added to the linear predictor.")
    link: LinkName | None = optional("For `ordinal`, and binomial regression; logit if omitted.")
    random: ByName[Random] | None = optional("Random effects, by the name of each factor.")
    drop_missing: bool = optional("Drop rows with a null, in place of refusing them.", False)

    @classmethod
    def kept_when_empty(cls, document: dict[str, Any]) -> Collection[str]:
        """A request may have no rows, and then these columns still say what its model is."""
        stand_ins = (document.get(name) for name in _IN_PLACE_OF_OBSERVATIONS)
        if is_empty_list(document.get("observations")) and all(each is None for each in stand_ins):
            return ("observations", "trials", "exposure", "std_errors", "offset")
        return ()


# A stored fit takes these three too.
_LEVEL = optional("The probability of every interval.", 0.95)
_DERIVED = optional("Expressions in the parameters, by name, to report like parameters.")
_PREDICT = optional("What to report about new observations.")


class ReportFields(Schema):
    level: Probability = _LEVEL
    derived: Derived | None = _DERIVED
    marginal_effects: ListOf[ShortText] | None = optional(
        "Predictors whose effects on the mean outcome to report, averaged over the rows."
    )
    predict: Predict | None = _PREDICT
    random_effects: bool = optional("With `random`: add each level's own effects.", False)
    curves: bool = optional("Add the points needed to draw the result.", False)
    seed: Seed | None = optional(
        "Seeds any simulation. If omitted it is 0, or fresh where `draws` are asked for."
    )


class FamilyFields(Schema):
    family: FamilyName = Field(description="The distribution of the observations.")
    fixed: ByName[Number] | None = optional("Parameters that are known, with their values.")
    shift: bool = optional("The family describes x − `shift`, which is estimated too.", False)
    components: Components = optional("Fit a mixture of this many, numbered by their medians.", 1)
    shared: ListOf[ShortText] | None = optional("Parameters with one value in all `components`.")
    zeros: ZerosKind | None = optional(
        "Give 0 a chance `p_zero`: on top of the family's (`inflated`), or in its place (`hurdle`)."
    )
    equations: ByName[ListOf[ShortText]] | None = optional(
        "Further parameters to predict, each with its predictors; `main` limits the main equation."
    )


class StoreFields(Schema):
    store: bool = optional("Add `fit`, from which to predict or carry on without the rows.", False)


StoredFit = Annotated[
    FitDocument, fit_validator(DataFields.model_fields | FamilyFields.model_fields, Random)
]


class PriorFields(Schema):
    prior: Prior | None = optional("A distribution for each parameter; others get weak defaults.")


class IntervalFields(Schema):
    interval_method: IntervalChoice = optional(
        "`auto` is exact where possible, Wald where that is accurate, and otherwise the profile.",
        "auto",
    )


class GroupFields(Schema):
    groups: Annotated[
        LabelColumn, limited("max_groups", "groups", lambda column: len(column.names))
    ] = Field(description="The label of each row's group.")


class GroupPriorFields(Schema):
    group_priors: Annotated[ByName[Prior], limited("max_groups", "groups", len)] | None = optional(
        "Priors by label, in place of `prior`. Such a group needs no rows."
    )


class MleRequest(StoreFields, IntervalFields, ReportFields, DataFields, FamilyFields):
    """A maximum-likelihood fit."""

    bootstrap: Refits | None = optional("Refits for `interval_method` `bootstrap`.")
    reml: bool = optional("For normal rows with `random`: use the restricted likelihood.", False)
    robust: bool = optional("Use sandwich errors, corrected for leverage, and t intervals.", False)
    sampling_weights: Numbers | None = optional("Survey weights, on any scale. Implies `robust`.")
    clusters: LabelColumn | None = optional("Labels by which to cluster sandwich errors.")


class MapRequest(StoreFields, ReportFields, PriorFields, DataFields, FamilyFields):
    """A posterior mode."""


class PosteriorFields(MapRequest):
    method: Literal["auto", "conjugate", "monte_carlo"] = optional(
        "`auto` is exact where the prior is conjugate, and samples otherwise.", "auto"
    )
    min_ess: Annotated[PositiveCount, limited("max_min_ess", "min_ess")] = optional(
        "Sample until every bulk and tail effective sample size reaches this.", 2000
    )
    quantiles: ListOf[Probability] | None = optional("Posterior quantiles to add to each summary.")
    draws: Annotated[Count, limited("max_draws", "draws")] = optional(
        "How many equally weighted posterior draws to return.", 0
    )
    loo: bool = optional("Add leave-one-out cross-validation (PSIS-LOO).", False)
    max_sd: ByName[Positive] | None = optional(
        "Bounds on posterior standard deviations; each named quantity gets `precise`."
    )


class BayesRequest(PosteriorFields):
    """A whole posterior."""

    family: FamilyName | None = optional("The distribution of the observations, unless in `fit`.")  # type: ignore[assignment]
    fit: StoredFit | None = optional(
        "A stored posterior to carry on from, in place of `family`, `prior` and the model's fields."
    )

    @model_validator(mode="before")
    @classmethod
    def _require_a_model(cls, document: Any) -> Any:
        if type(document) is not dict:
            return document
        # A generated Java client sends an empty map for one that was never set.
        if type(fit := document.get("fit")) is dict and not fit:
            document = document | {"fit": None}
        if document.get("family") is document.get("fit") is None:
            raise FieldError(InvalidRequest(("family",), "this field is required, or else `fit`"))
        return document


class PredictRequest(Request):
    """New rows to score, or quantities to derive, from a stored fit."""

    fit: StoredFit = Field(description="The `fit` that `store` returned.")
    predict: Predict | None = _PREDICT
    derived: Derived | None = _DERIVED
    level: Probability = _LEVEL
    seed: Seed | None = optional("Seeds the draws behind `derived`, for a conjugate fit.")


class EstimateRequest(PosteriorFields, MleRequest):  # type: ignore[misc]
    """All three methods on the same data, each taking the fields that it uses."""


class SelectRequest(IntervalFields, ReportFields, DataFields):
    """Fits of many families, to be ranked."""

    families: Annotated[ListOf[FamilyName], Field(min_length=1)] | None = optional(
        "The families to try; all that suit the data if omitted."
    )
    components: Annotated[ListOf[Components], Field(min_length=1)] | None = optional(
        "How many components to try each family with; if omitted 1, and 2 where that fits poorly."
    )
    zeros: ZerosKind | None = optional("As in /v1/mle; if omitted, tried where the rows have any.")
    criterion: Literal["aic", "aicc", "bic"] = optional("What to rank by.", "aic")
    bootstrap: Annotated[Count, limited("max_bootstrap", "bootstrap refits")] = optional(
        "Refits behind each goodness-of-fit `p_value`; 0 gives none.", 0
    )


class GroupsMleRequest(GroupFields, MleRequest):
    """A maximum-likelihood fit for each group."""

    include: ListOf[EstimateSummary] | None = optional("The only summaries to report.")


class GroupsMapRequest(GroupPriorFields, GroupFields, MapRequest):
    """A posterior mode for each group."""

    include: ListOf[EstimateSummary] | None = optional("The only summaries to report.")


class GroupsBayesRequest(GroupPriorFields, GroupFields, PosteriorFields):
    """A posterior for each group, pooled or compared if asked."""

    include: ListOf[MarginalSummary] | None = optional("The only summaries to report.")
    pooling: Literal["none", "partial"] = optional(
        "`partial` draws each group's parameter from a population that is estimated too.", "none"
    )
    compare: Compare | None = optional("Find which group is best, and by how much.")
