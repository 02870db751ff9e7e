"""Summaries of draws, in the form that a result gives them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from estimand.core.engines.diagnostics.summaries import summarise, within_tails
from estimand.core.engines.draws import Draws, DrawSummary, Posterior
from estimand.core.engines.quantity import Quantity
from estimand.core.inference.posterior.goal import bounded, values_of
from estimand.core.inference.posterior.moments import FarTails
from estimand.core.model.model import Model
from estimand.core.numerics.arrays import Array
from estimand.core.results.posterior import Marginal, SamplerDiagnostics


def marginals(summary: DrawSummary) -> list[Marginal]:
    """One for each row of the summary."""
    columns = zip(
        summary.mean.tolist(),
        summary.sd.tolist(),
        summary.median.tolist(),
        summary.interval.tolist(),
        summary.hdi.tolist(),
        summary.quantiles.tolist(),
        summary.mcse.tolist(),
        summary.ess_bulk.tolist(),
        summary.ess_tail.tolist(),
        summary.r_hat.tolist(),
        strict=True,
    )
    return [
        Marginal(
            mean=mean,
            sd=sd,
            variance=sd * sd,
            median=median,
            interval=interval,
            hdi=hdi,
            quantiles=quantiles or None,
            mcse=mcse,
            ess_bulk=bulk,
            ess_tail=tail,
            r_hat=r_hat,
        )
        for mean, sd, median, interval, hdi, quantiles, mcse, bulk, tail, r_hat in columns
    ]


def named_marginals(names: Sequence[str], summary: DrawSummary) -> dict[str, Marginal]:
    return dict(zip(names, marginals(summary), strict=True))


def with_precision(found: dict[str, Marginal], max_sd: Mapping[str, float]) -> dict[str, Marginal]:
    """Say of each quantity that `max_sd` bounds whether its sd exists and is within the bound."""
    return found | {
        name: replace(marginal, precise=marginal.sd is not None and bool(marginal.sd <= bound))
        for name, bound in max_sd.items()
        if (marginal := found.get(name))
    }


def names_of(quantities: Sequence[Quantity]) -> list[str]:
    return [name for quantity in quantities for name in quantity.names]


def marginals_of(
    model: Model,
    quantities: Sequence[Quantity],
    points: Array,
    draws: Draws,
    tails: FarTails | None,
) -> dict[str, Marginal]:
    values, problem = values_of(quantities, points), model.problem
    summary = summarise(values, draws, problem.level, problem.quantiles, bounded(quantities))
    if tails is not None:
        summary = within_tails(summary, far_shapes(tails, quantities))
    return named_marginals(names_of(quantities), summary)


def far_shapes(tails: FarTails, quantities: Sequence[Quantity]) -> Array:
    """The Pareto shape of each quantity's heavier tail."""
    return np.concatenate([[], *(tails.shapes_of(each).max(axis=0)[0] for each in quantities)])


def covariance_of(values: Array, weights: Array) -> Array:
    centred = values.T - values[weights.argmax()][:, None]
    centred -= (centred @ weights)[:, None]
    centred *= np.sqrt(weights)
    return centred @ centred.T


def diagnostics_of(found: Posterior, seed: int) -> SamplerDiagnostics:
    return SamplerDiagnostics(
        sampler=found.sampler,
        seed=seed,
        n_draws=len(found.points),
        pareto_k=found.pareto_k,
        divergences=found.divergences,
    )
