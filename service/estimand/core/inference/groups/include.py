"""What `include` keeps of a posterior's summaries."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from estimand.core.results.common import MarginalEffect
from estimand.core.results.posterior import BayesResult, Marginal


def trimmed(marginal: Marginal, include: Collection[str] | None) -> Marginal:
    """`precise` stays, since `max_sd` has asked for it."""
    if include is None:
        return marginal
    return Marginal(**{name: getattr(marginal, name) for name in (*include, "precise")})


def all_trimmed(
    found: Mapping[str, Marginal], include: Collection[str] | None
) -> dict[str, Marginal]:
    return {name: trimmed(marginal, include) for name, marginal in found.items()}


def trimmed_result(result: BayesResult, include: Collection[str]) -> BayesResult:
    """It also loses its covariance and its prior."""
    effects = result.marginal_effects and {
        name: MarginalEffect(
            trimmed(effect.difference, include), effect.ratio and trimmed(effect.ratio, include)
        )
        for name, effect in result.marginal_effects.items()
    }
    return replace(
        result,
        parameters=all_trimmed(result.parameters, include),
        derived=result.derived and all_trimmed(result.derived, include),
        marginal_effects=effects,
        covariance=None,
        prior=None,
    )
