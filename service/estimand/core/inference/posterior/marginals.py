"""Summaries of draws, as the `Marginal`s of a result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from estimand.core.engines.draws import DrawSummary
from estimand.core.results.posterior import Marginal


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
