"""The Pareto family: S(x) = (scale / x)^shape for x ≥ scale, so that log x is exponential."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from estimand.core.families.base.as_prior import Exponents, PriorTraits
from estimand.core.families.base.family import Start
from estimand.core.families.base.location_scale import SCALE, SHAPE, ShapeScale
from estimand.core.families.base.parameter import RECIPROCAL_PRIOR
from estimand.core.families.base.pivots import edge_and_excess, rate_and_edge_limits
from estimand.core.families.base.sample import Sample
from estimand.core.families.exponential import StandardExponential
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.links import LOG


class Pareto(ShapeScale):
    name = "pareto"
    density = "shape scale^shape / x^(shape + 1), for x ≥ scale"
    scipy = "pareto(b=shape, scale=scale)"
    r = "actuar::dpareto1(x, shape = shape, min = scale)"
    as_prior = PriorTraits(edges=("scale", None), exponents=lambda v: Exponents(-v["shape"]))
    standard = StandardExponential()
    parameters = (
        replace(SHAPE, default_prior=RECIPROCAL_PRIOR),
        replace(SCALE, edge_of_support=True),
    )
    regression_hint = (
        "an edge of the support that moved with them would rest on a few rows, and have no regular"
        " errors; subtract the threshold, and use generalized_pareto"
    )
    smooth = False

    def mean(self, loc: Array, log_scale: Array, *_: Array) -> Array:
        return np.where(log_scale < 0, -np.exp(loc) / np.expm1(log_scale), np.inf)

    def sd(self, loc: Array, log_scale: Array, *_: Array) -> Array:
        power = np.exp(log_scale)
        return self.mean(loc, log_scale) * power / np.sqrt(np.maximum(1 - 2 * power, 0))

    def limited_mean(self, x: Array, loc: Array, log_scale: Array, *_: Array) -> Array:
        span = np.log(x) - loc
        inside = np.exp(loc) * (1 + span * special.exprel(-span * np.expm1(-log_scale)))
        return np.where(span > 0, inside, x)

    def data_bounds(self, least: Array, greatest: Array) -> Mapping[str, tuple[Numeric, Numeric]]:
        return {"scale": (0.0, least)}

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        edge, excess = edge_and_excess(sample, _log_scale(fixed))
        return [(sample.n / excess, np.exp(edge))]

    def condense(self, sample: Sample) -> Sample:
        """The least row, and its mirror image in the mean."""
        edge, excess = edge_and_excess(sample, None)
        return sample.halved_between(edge, edge + 2 * excess / sample.n)

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        rate, edge = rate_and_edge_limits(sample, fixed.get("shape"), _log_scale(fixed), level)
        limits = {"shape": rate, "scale": LOG.to_values(*edge)}
        return {name: pair for name, pair in limits.items() if name not in fixed}


def _log_scale(fixed: Mapping[str, float]) -> float | None:
    return np.log(fixed["scale"]) if "scale" in fixed else None
