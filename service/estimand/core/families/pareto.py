"""The Pareto family: S(x) = (scale / x)^shape for x ≥ scale, so that log x is exponential."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from estimand.core.families.base.as_prior import Exponents, PriorTraits
from estimand.core.families.base.family import Start
from estimand.core.families.base.location_scale import SCALE, SHAPE, ShapeScale
from estimand.core.families.base.parameter import RECIPROCAL_PRIOR
from estimand.core.families.base.pivots import edge_reach, gamma_limits
from estimand.core.families.base.sample import Sample
from estimand.core.families.exponential import StandardExponential
from estimand.core.numerics.arrays import Array, Numeric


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
        edge, excess = _edge_and_excess(sample, fixed)
        return [(sample.n / excess, np.exp(edge))]

    def condense(self, sample: Sample) -> Sample:
        """The least row, and its mirror image in the mean."""
        edge, excess = _edge_and_excess(sample, {})
        y = np.stack([edge, edge + 2 * excess / sample.n], axis=1)
        return Sample(y, np.outer(sample.n / 2, np.ones(2)))

    def exact_intervals(
        self, sample: Sample, fixed: Mapping[str, float], level: Array
    ) -> Mapping[str, tuple[Array, Array]]:
        """shape × Σ log(x / edge) is gamma, and n shape log(least / scale) is exponential."""
        n, (edge, excess) = sample.n, _edge_and_excess(sample, fixed)
        low, high = gamma_limits(n - ("scale" not in fixed), level)
        if "shape" in fixed:
            reach = -np.log1p(-level) / (n * fixed["shape"])
        else:
            reach = edge_reach(n - 1, level) * excess / n
        limits = {
            "shape": (low / excess, high / excess),
            "scale": (np.exp(edge - reach), np.exp(edge)),
        }
        return {name: pair for name, pair in limits.items() if name not in fixed}


def _edge_and_excess(sample: Sample, fixed: Mapping[str, float]) -> tuple[Array, Array]:
    """log scale, known or estimated, and Σ log(x / scale)."""
    edge = sample.extremes()[0]
    if "scale" in fixed:
        edge = np.full_like(edge, np.log(fixed["scale"]))
    return edge, sample.total(sample.y - edge[:, None])
