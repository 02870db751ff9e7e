"""The generalised Pareto family: S(x) = (1 + shape x / scale)^(−1 / shape), for excesses x ≥ 0."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimand.core.families.base.extremes import (
    TAIL_SHAPE,
    Generalised,
    from_reduced,
    held_inside,
    shapes_to_try,
    to_reduced,
)
from estimand.core.families.base.family import Family, Start
from estimand.core.families.base.location_scale import SCALE, LocationScale
from estimand.core.families.base.sample import Sample
from estimand.core.families.base.support import NON_NEGATIVE_REAL
from estimand.core.families.composed.regression_forms import Rearranged
from estimand.core.families.exponential import StandardExponential
from estimand.core.numerics.arrays import Array

# Equal steps on the exponential scale that stay within the bulk: levels 0.70 and 0.91.
_SPACING = 1.2
_LEVELS = [-math.expm1(-_SPACING), -math.expm1(-2 * _SPACING)]


class StandardExcess(Generalised):
    base = StandardExponential()

    def moments(self, shape: Array) -> tuple[Array, Array]:
        mean = 1 / np.maximum(1 - shape, 0)
        return mean, mean / np.sqrt(np.maximum(1 - 2 * shape, 0))

    def limited_mean(self, z: Array, shape: Array) -> Array:
        return from_reduced(to_reduced(z, shape), shape - 1)


class GeneralizedPareto(LocationScale):
    name = "generalized_pareto"
    density = "(1 + shape x / scale)^(−1 / shape − 1) / scale"
    scipy = "genpareto(c=shape, scale=scale)"
    r = "evd::dgpd(x, loc = 0, scale = scale, shape = shape)"
    standard = StandardExcess()
    parameters = (SCALE, TAIL_SHAPE)
    support = NON_NEGATIVE_REAL
    argument_matrix = ((0.0, 0.0), (1.0, 0.0), (0.0, 1.0))
    additive = False
    unimodal = False
    regressed = "scale"
    regression_link = "log"

    def for_regression(self) -> Family:
        """Without the location, which is always 0."""
        return Rearranged(self, [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        """Two quantiles give the shape; other tails, and the exponential, are tried too."""
        middle, high = sample.quantiles(*_LEVELS)
        greatest, rarest = sample.extremes()[1], np.log(sample.n + 3)
        shapes = shapes_to_try(np.log(high / middle - 1) / _SPACING, sample, 1.0)
        if "shape" in fixed:
            shapes = np.full_like(shapes[:1], fixed["shape"])
        scale = np.where(middle > 0, middle, greatest) / from_reduced(_SPACING, shapes)
        if "scale" in fixed:
            shapes = np.maximum(shapes, -0.9 * fixed["scale"] / greatest)
        scale = greatest / held_inside(greatest / scale, shapes, rarest)
        starts = list(zip(scale, shapes, strict=True))
        return starts if fixed else [*starts, (sample.mean(sample.y), 0.0)]
