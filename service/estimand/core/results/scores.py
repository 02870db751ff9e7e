"""What a stored fit says of new rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from estimand.core.results.common import Prediction
from estimand.core.results.point import Estimate
from estimand.core.results.posterior import Marginal

StandIn = Literal["wald", "laplace", "monte_carlo"]


@dataclass(frozen=True, slots=True, kw_only=True)
class PredictResult:
    """Predictions and derived quantities from a stored fit."""

    method: Literal["mle", "map", "bayes"]
    """The method that made the fit."""
    family: str
    """Its family."""
    n: float
    """The rows that it has seen, by weight."""
    interval_method: StandIn | None = None
    """Left out where intervals are the very ones that the rows gave. Otherwise they come from the
    normal approximation at the maximum or the mode, or from draws of the stored posterior."""
    derived: dict[str, Estimate | Marginal] | None = None
    """The quantities that `derived` asks for, as the fit's own method reports them."""
    predictions: Sequence[Prediction] | None = None
    """One entry for each new row of `predict`."""
