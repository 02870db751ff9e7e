"""`predictions` for each method. Each is None where the request has no `predict`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from estimand.core.inference.conjugate.gaussian import GaussianPosterior
from estimand.core.inference.conjugate.posterior import WithPredictive
from estimand.core.inference.maximum.fit import Fit
from estimand.core.inference.posterior.moments import DRAWS_FOR_TAILS, FarTails
from estimand.core.inference.posterior.multilevel.effects import FactorDraws
from estimand.core.inference.prediction.at_maximum import AtMaximum, effort_at_maximum
from estimand.core.inference.prediction.conjugate import Conjugate
from estimand.core.inference.prediction.forecaster import check_effort, forecast
from estimand.core.inference.prediction.sampled import Sampled
from estimand.core.inference.prediction.with_effects import WithEffects
from estimand.core.model.model import Model
from estimand.core.model.new_rows import read_new_rows
from estimand.core.numerics.arrays import Array
from estimand.core.numerics.links import IDENTITY
from estimand.core.results.prediction_columns import PredictionColumns


def check_predictions(model: Model, draws: int | None = None) -> None:
    """Refuse a bad `predict` before a fit is paid for, or a sample of at least `draws`."""
    if (rows := read_new_rows(model)) is not None:
        check_effort(rows, effort_at_maximum(model) if draws is None else draws)


def point_predictions(fit: Fit) -> list[PredictionColumns] | None:
    """For each stacked problem."""
    rows = read_new_rows(fit.model)
    if rows is None:
        return None
    return forecast(WithEffects.of(rows, fit) if rows.levels else AtMaximum(rows, fit))


def exact_predictions(
    exact: WithPredictive, stream: Callable[[int], np.random.Generator]
) -> list[PredictionColumns] | None:
    """For each stacked problem. Only a lognormal's mean may not exist, as far tails tell."""
    if (rows := read_new_rows(exact.model)) is None:
        return None
    tails = None
    if isinstance(exact, GaussianPosterior) and exact.model.family.transform is not IDENTITY:
        points = np.zeros((len(exact.proper), DRAWS_FOR_TAILS, exact.model.layout.size))
        for g in np.flatnonzero(exact.proper).tolist():
            points[g] = exact.points(stream(g), DRAWS_FOR_TAILS, g)
        tails = FarTails(
            exact.model, np.arange(len(points)), points.mean(axis=1), points.std(axis=1)
        )
    return forecast(Conjugate(rows, exact, far_tails=tails))


def posterior_predictions(
    model: Model,
    points: Array,
    weights: Array,
    tails: FarTails | None = None,
    factors: Sequence[FactorDraws] = (),
) -> PredictionColumns | None:
    """From weighted draws."""
    rows = read_new_rows(model)
    if rows is None:
        return None
    return forecast(replace(Sampled.of(rows, points, weights, factors), far_tails=tails))[0]
