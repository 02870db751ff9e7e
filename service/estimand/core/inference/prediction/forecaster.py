"""What each method says of new rows, and how that becomes results."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from estimand.core.engines.diagnostics.tails import NO_MEAN
from estimand.core.expressions.features import Feature, mean_feature
from estimand.core.families.base.family import Family
from estimand.core.families.base.labelled import Labelled
from estimand.core.inference.posterior.moments import FarTails
from estimand.core.model.new_rows import NewRows, has_unknown_sigma
from estimand.core.numerics.arrays import Array, blocks
from estimand.core.results.prediction_columns import PredictionColumns

HELD_VALUES = 2**20
"""About how many numbers one run of rows may hold at a time."""


@dataclass(frozen=True, slots=True)
class Band:
    value: Array
    """(problems, rows, m)."""
    interval: Array
    """(problems, rows, m, 2)."""


@dataclass(frozen=True)
class Forecaster(ABC):
    """Arrays are (problems, rows, m), for m values of x or q."""

    rows: NewRows
    far_tails: FarTails | None = field(default=None, kw_only=True)
    """Of a posterior."""

    @property
    def family(self) -> Family:
        return self.rows.model.family

    @property
    def labelled(self) -> Labelled:
        """The family, where `probabilities` are asked of it."""
        assert isinstance(self.family, Labelled)
        return self.family

    @property
    def tails(self) -> Array:
        """The probabilities at the two ends of an interval."""
        level = self.rows.model.problem.level
        return np.array([1 - level, 1 + level]) / 2

    @property
    @abstractmethod
    def effort(self) -> int:
        """The draws, or numbers like them, behind one value of one row."""

    def if_it_exists(self, mean: Array) -> Array:
        """Each row's posterior `mean` (problems, rows); NaN where far tails rule it out."""
        if self.far_tails is None:
            return mean
        feature, arguments = mean_feature(self.family), self.rows.arguments
        shapes = self.far_tails.shapes(lambda at: carry(feature, None, arguments(at))[:, 0].T)
        return np.where(shapes.max(axis=0) > NO_MEAN, np.nan, mean)

    @abstractmethod
    def mean(self) -> Band:
        """Of one trial."""

    @abstractmethod
    def cdf(self, x: Array) -> Band: ...

    @abstractmethod
    def quantiles(self, q: Array) -> Band: ...

    @abstractmethod
    def probabilities(self) -> Band:
        """Of each label."""

    @abstractmethod
    def density(self, x: Array) -> Array: ...

    @abstractmethod
    def interval(self) -> Array:
        """For the observation itself: m is 2."""


def carry(feature: Feature, leading: Array | None, arguments: Sequence[Array]) -> Array:
    """A feature at arguments (…, N), for each of m `leading` values: (…, m, N)."""
    inputs = [argument[..., None, :] for argument in arguments]
    inputs = inputs if leading is None else [leading[:, None], *inputs]
    shape = np.broadcast_shapes(*(part.shape for part in inputs))
    values = feature.value(*inputs)
    return values if np.shape(values) == shape else np.broadcast_to(values, shape)


def check_effort(rows: NewRows, effort: int) -> None:
    cells = rows.model.n_problems * len(rows) * rows.values * effort
    what = "prediction rows × values asked of each × draws"
    rows.model.problem.limits.check("max_prediction_cells", cells, what)


@np.errstate(all="ignore")
def forecast(forecaster: Forecaster) -> list[PredictionColumns]:
    """For each stacked problem, each row's prediction."""
    rows, effort = forecaster.rows, forecaster.effort
    count = rows.model.n_problems
    check_effort(rows, effort)
    runs = blocks(len(rows), count * rows.values * effort, HELD_VALUES) if len(rows) else ()
    whole: dict[str, Array] = {}
    for run in runs:
        for name, part in _columns(replace(forecaster, rows=rows.take(run))).items():
            if name not in whole:
                whole[name] = np.empty((len(part), len(rows), *part.shape[2:]))
            whole[name][:, run] = part
    labels = rows.model.family.labels
    return [
        PredictionColumns({n: own[g] for n, own in whole.items()}, labels) for g in range(count)
    ]


def _columns(forecaster: Forecaster) -> dict[str, Array]:
    """Each field of `Prediction` that applies: (problems, rows, …), or one row for all."""
    rows, model = forecaster.rows, forecaster.rows.model
    if model.family.labels:
        band = forecaster.probabilities()
        return {"probabilities": band.value, "probability_intervals": band.interval}
    mean = forecaster.mean()
    trials = rows.trials[:, None] if model.family.counts_successes else 1.0
    columns = {
        "mean": (mean.value * trials)[..., 0],
        "mean_interval": mean.interval[:, :, 0] * trials,
    }
    if not has_unknown_sigma(model):
        columns["interval"] = forecaster.interval()
    if len(rows.at):
        band, density = forecaster.cdf(rows.at), forecaster.density(rows.at)
        columns |= {"density": density, "cdf": band.value, "cdf_intervals": band.interval}
    if len(rows.quantiles):
        band = forecaster.quantiles(rows.quantiles)
        columns |= {"quantiles": band.value, "quantile_intervals": band.interval}
    return columns
