"""Points that a client can draw."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class ParameterCurve:
    """Prior, likelihood and posterior over one parameter, on one grid."""

    x: list[float]
    """Values of the parameter, in increasing order."""
    prior: list[float] | None = None
    """Prior density; an improper one is scaled to unit area over the grid."""
    likelihood: list[float] | None = None
    """Profile likelihood, scaled to unit area over the grid."""
    posterior: list[float] | None = None
    """Marginal posterior density; for MAP, the profile of the posterior at unit area."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FitCurve:
    """The data's distribution against the fitted one, on one grid."""

    x: list[float]
    """Values of an observation, in increasing order."""
    empirical_cdf: list[float] | None = None
    """The data's distribution function: Kaplan–Meier where rows are censored."""
    edges: list[float] | None = None
    """For rows in buckets: the values of `x` at which they end, and the data's CDF is known."""
    cdf: list[float]
    """The fitted distribution function."""
    cdf_low: list[float]
    """Lower edge of its pointwise band, at `level`."""
    cdf_high: list[float]
    """Upper edge of that band."""
    density: list[float]
    """The fitted density, or probability."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Curves:
    """What a client needs to draw a result."""

    parameters: dict[str, ParameterCurve]
    """Curves over each parameter."""
    fit: FitCurve | None = None
    """The data against the fit."""
