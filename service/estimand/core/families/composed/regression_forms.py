"""Families rewritten for regression, so that the first argument is what predictors should move."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import special

from estimand.core.families.base.family import Family, Start
from estimand.core.families.base.parameter import FLAT, Parameter
from estimand.core.families.base.sample import Sample
from estimand.core.families.composed.reparameterised import Partials, Reparameterised
from estimand.core.numerics.arrays import Array, Numeric
from estimand.core.numerics.links import LOGIT
from estimand.core.numerics.special import softplus


class RegressionForm(Reparameterised):
    """An argument's unit is the least of those of the base's arguments that it moves."""

    def units(self, *arguments: Array) -> Sequence[Numeric]:
        return self._finest(self.base.units(*self.base_arguments(arguments)), arguments)

    def resolutions(self, *arguments: Array) -> Sequence[Numeric]:
        return self._finest(self.base.resolutions(*self.base_arguments(arguments)), arguments)

    def _finest(self, of_base: Sequence[Numeric], arguments: Sequence[Array]) -> list[Numeric]:
        moves, _ = self._jacobian(arguments)
        own = [reduce(np.minimum, (of_base[a] for a in each)) for each in moves]
        return [*own, *of_base[self.base_size :]]


class Rearranged(RegressionForm):
    """The base's arguments are `matrix` @ these, for the same parameters."""

    def __init__(self, base: Family, matrix: Sequence[Sequence[float]]) -> None:
        super().__init__(base)
        self._matrix, self.scale_sign = matrix, 0.0
        self.argument_matrix = (np.transpose(matrix) @ base.loadings).tolist()

    def base_arguments(self, arguments: Sequence[Array]) -> list[Array]:
        zero = np.zeros((1,) * np.ndim(arguments[0]), np.result_type(arguments[0]))
        rows = (zip(row, arguments, strict=True) for row in self._matrix)
        return [sum((weight * own for weight, own in row if weight), zero) for row in rows]

    def _jacobian(self, arguments: Sequence[Array]) -> tuple[Partials, Partials]:
        columns = zip(*self._matrix, strict=True)
        slopes = [{a: weight for a, weight in enumerate(column) if weight} for column in columns]
        return slopes, [{}] * len(slopes)


class MeanAndPrecision(RegressionForm):
    """For a base in log alpha and log beta: alpha = mu × precision, beta = (1 − mu) × precision."""

    def __init__(self, base: Family) -> None:
        super().__init__(base)
        precision = replace(base.parameters[0], name="precision")
        self.parameters = (Parameter("mu", LOGIT, FLAT), precision)
        self.regressed, self.regression_link, self.linked = "mu", "logit", "mean"

    def base_arguments(self, arguments: Sequence[Array]) -> list[Array]:
        log_odds, log_precision, *trials = arguments
        return [log_precision - softplus(-log_odds), log_precision - softplus(log_odds), *trials]

    def _jacobian(self, arguments: Sequence[Array]) -> tuple[Partials, Partials]:
        p, q = special.expit(arguments[0]), special.expit(-arguments[0])
        return [{0: q, 1: -p}, {0: 1.0, 1: 1.0}], [dict.fromkeys((0, 1), -p * q), {}]

    def starts(self, sample: Sample, fixed: Mapping[str, float]) -> Sequence[Start]:
        return [(a / (a + b), a + b) for a, b in self.base.starts(sample, {})]
